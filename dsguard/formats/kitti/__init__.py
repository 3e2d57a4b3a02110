"""KITTI object labels."""

from dsguard.core.boxes import XYXY
from dsguard.formats.base import Format
from dsguard.formats.kitti import edit, read, write
from dsguard.formats.kitti.fields import DONT_CARE

KITTI = Format(
    "kitti",
    XYXY,
    detect=read.detect,
    read=read.read,
    check=read.check_row_order,
    copy_labels=edit.copy_labels,
    writer=write.WRITER,
    edit=edit.KittiEditor.apply,
    image_suffix=".png",
    region_name=DONT_CARE,
)
