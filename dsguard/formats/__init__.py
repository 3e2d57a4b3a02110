"""The formats. A new one is a module like these, and a row in the table."""

from dsguard.core.lazy_table import LazyTable
from dsguard.formats.base import Format, Tree, Writer

# Where each is declared, and the suffixes without which its `detect` finds nothing.
_TABLE = {
    "coco": ("coco:COCO", ".json"),
    "kitti": ("kitti:KITTI", ".txt"),
    "voc": ("voc:VOC", ".xml"),
    "yolo": ("yolo:YOLO", ".txt .yaml .yml .data"),
    "parquet": ("parquet:PARQUET", ".parquet"),
    "cvat": ("cvat:CVAT", ".xml"),
    "labelme": ("labelme:LABELME", ".json"),
    "labelstudio": ("label_studio:LABEL_STUDIO", ".json"),
    "csv": ("csv:CSV", ".csv .tsv"),
    "openimages": ("openimages:OPEN_IMAGES", ".csv .tsv"),
    "huggingface": ("huggingface:HUGGING_FACE", ".jsonl .parquet"),
    "createml": ("createml:CREATE_ML", ".json"),
    "dota": ("dota:DOTA", ".txt"),
    "visdrone": ("visdrone:VISDRONE", ".txt"),
    "mot": ("mot:MOT", ".txt"),
    "kitti-tracking": ("kitti_tracking:KITTI_TRACKING", ".txt"),
    "bdd100k": ("bdd100k:BDD100K", ".json"),
}
_WRITTEN = ("coco", "kitti", "voc", "yolo", "parquet", "cvat", "csv", "huggingface", "dota")

FORMATS = LazyTable[Format]({name: f"{__name__}.{home}" for name, (home, _) in _TABLE.items()})
WRITERS = LazyTable[Writer]({name: f"{__name__}.{_TABLE[name][0]}.writer" for name in _WRITTEN})


def may_be_in(tree: Tree, name: str) -> bool:
    """Whether a format is worth importing, to look for its labels."""
    return name not in _TABLE or bool(tree.config_file or tree.candidates(*_TABLE[name][1].split()))
