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
}
