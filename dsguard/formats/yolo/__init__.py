"""YOLO text labels, in the layouts of Ultralytics and Darknet."""
