"""COCO JSON."""

from dsguard.formats.base import Format
from dsguard.formats.coco import details, detect, edit, read, write

FORMAT = Format(detect.detect, read.read, details.copy_labels, write.WRITER, detect.stated_images, edit=edit.edit)
