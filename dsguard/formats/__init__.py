"""The formats. A new one is a package like these, and a line in the table."""

from dsguard.formats import cvat, label_studio, labelme, parquet
from dsguard.formats.base import Format
from dsguard.formats.coco import FORMAT as COCO
from dsguard.formats.kitti import FORMAT as KITTI
from dsguard.formats.voc import FORMAT as VOC
from dsguard.formats.yolo import FORMAT as YOLO

FORMATS = {
    "coco": COCO,
    "kitti": KITTI,
    "voc": VOC,
    "yolo": YOLO,
    "parquet": Format(parquet.detect, parquet.read, writer=parquet.WRITER, stated_images=parquet.stated_images),
    "cvat": Format(cvat.detect, cvat.read, stated_images=cvat.stated_images),
    "labelme": Format(labelme.detect, labelme.read, add_images=labelme.use_embedded_images),
    "labelstudio": Format(label_studio.detect, label_studio.read, stated_images=label_studio.stated_images),
}
