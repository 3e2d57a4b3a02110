"""The formats. A new one is a package like these, and a line in the table."""

from dsguard.formats.base import Format
from dsguard.formats.coco import details as coco_details
from dsguard.formats.coco import detect as coco_detect
from dsguard.formats.coco import read as coco_read
from dsguard.formats.coco import write as coco_write
from dsguard.formats.kitti import read as kitti_read
from dsguard.formats.kitti import write as kitti_write
from dsguard.formats.voc import read as voc_read
from dsguard.formats.voc import write as voc_write
from dsguard.formats.yolo import backgrounds as yolo_backgrounds
from dsguard.formats.yolo import config as yolo_config
from dsguard.formats.yolo import copying as yolo_copying
from dsguard.formats.yolo import read as yolo_read
from dsguard.formats.yolo import write as yolo_write

FORMATS = {
    "coco": Format(
        coco_detect.detect,
        coco_read.read,
        coco_details.copy_labels,
        coco_write.WRITER,
        coco_detect.stated_images,
    ),
    "kitti": Format(kitti_read.detect, kitti_read.read, kitti_read.copy_labels, kitti_write.WRITER),
    "voc": Format(voc_read.detect, voc_read.read, voc_read.copy_labels, voc_write.WRITER),
    "yolo": Format(
        yolo_read.detect,
        yolo_read.read,
        yolo_copying.copy_labels,
        yolo_write.WRITER,
        add_backgrounds=yolo_backgrounds.add_backgrounds,
        configured_folder=yolo_config.configured_folder,
    ),
}
