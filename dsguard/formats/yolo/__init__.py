"""YOLO text labels, in the layouts of Ultralytics and Darknet."""

from dsguard.formats.base import Format
from dsguard.formats.yolo import backgrounds, config, copying, edit, read, write

FORMAT = Format(
    read.detect,
    read.read,
    copying.copy_labels,
    write.WRITER,
    add_images=backgrounds.add_backgrounds,
    configured_folder=config.configured_folder,
    edit=edit.edit,
)
