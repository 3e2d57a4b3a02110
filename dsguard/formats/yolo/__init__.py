"""YOLO text labels, in the layouts of Ultralytics and Darknet."""

from dsguard.formats.base import Format
from dsguard.formats.yolo import backgrounds, copying, edit, read, rows, write

YOLO = Format(
    "yolo",
    rows.BOXES,
    detect=read.detect,
    read=read.read,
    add_images=backgrounds.add_backgrounds,
    configured_folder=read.configured_folder,
    copy_labels=copying.copy_labels,
    writer=write.WRITER,
    edit=edit.YoloEditor.apply,
    has_backgrounds=True,
    has_one_shape_per_file=True,
    valid_range=(-rows.SLACK, 1 + rows.SLACK),
)
