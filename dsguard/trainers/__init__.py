"""The trainers that `--target` names. A new one is a module like these, and a name in the table.

docs/trainers.md says what the claims about each rest on.
"""

from dsguard.core.lazy_table import LazyTable
from dsguard.core.trainer import Trainer

_NAMES = ("torchvision", "detectron2", "mmdet", "ultralytics", "detr", "yolox", "rtdetr", "rfdetr")
TRAINERS = LazyTable[Trainer]({name: f"{__name__}.{name}:{name.upper()}" for name in _NAMES})
