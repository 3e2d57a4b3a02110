"""Pascal VOC XML."""

from dsguard.formats.base import Format
from dsguard.formats.voc import edit, read, write

FORMAT = Format(read.detect, read.read, edit.copy_labels, write.WRITER, edit=edit.edit)
