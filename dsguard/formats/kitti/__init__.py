"""KITTI object labels."""

from dsguard.formats.base import Format
from dsguard.formats.kitti import edit, read, write

FORMAT = Format(read.detect, read.read, read.copy_labels, write.WRITER, edit=edit.edit)
