"""Small valid datasets in the formats whose rows have fixed columns, and ways to look at what is read from them."""

import json
from functools import partial

from dsguard.core.options import ReadOptions
from dsguard.loading import load_dataset
from dsguard.parallel import Runner
from tests import builders as b

DOTA, DET, VID = "train/labelTxt/a.txt", "VisDrone-val/annotations/a.txt", "annotations/clip.txt"
MOT, INI, TRACKING = "train/walk/gt/gt.txt", "train/walk/seqinfo.ini", "training/label_02/0000.txt"
TEXTS = {
    DOTA: "imagesource:GoogleEarth\ngsd:0.25\n30 10.5 50 30 31 52 10 30 plane 0\n90 80 70 80 70 60 90 60 ship 1\n",
    DET: "10,20,30,40,1,4,0,1\n50.5,60,7,8,0,0,0,0\n70,10,20,20,1,1,1,2\n",
    VID: "1,0,10,20,30,40,1,4,0,1\n3,0,12.5,20,30,40,1,4,0,0\n3,5,70,10,20,20,0,0,0,0\n",
    MOT: "1,1,11,21,30,40,1,1,0.5\n3,1,13.5,21,30,40,1,1,1\n1,2,71,11,20,20,0,7,1\n",
    TRACKING: "0 -1 DontCare -1 -1 -10 70 10 90 30 -1000 -1000 -1000 -10 -1 -1 -1\n"
    "0 0 Car 0 1 -1.5 10.5 20 40 60 1.5 1.6 3.9 -4.5 1.8 13.4 -1.8\n"
    "2 0 Car 2 0 -1.5 0 20 40 60 1.5 1.6 3.9 -5.5 1.8 12.4 -1.9\n",
}
FORMAT_OF = {DOTA: "dota", DET: "visdrone", VID: "visdrone", MOT: "mot", TRACKING: "kitti-tracking"}
SETTINGS = f"[Sequence]\nname=walk\nimDir=img1\nframeRate=30\nseqLength=4\nimWidth={b.W}\nimHeight={b.H}\nimExt=.jpg\n"

_WALK = {MOT: TEXTS[MOT], INI: SETTINGS}
ROW_SAMPLES = {
    "dota": ("dota", DOTA, {DOTA: TEXTS[DOTA]}),
    "visdrone": ("visdrone", DET, {DET: TEXTS[DET]}),
    "visdrone-sequence": ("visdrone", VID, {VID: TEXTS[VID]}),
    "mot": ("mot", MOT, _WALK),
    "mot-settings": ("mot", INI, _WALK),
    "kitti-tracking": ("kitti-tracking", TRACKING, {TRACKING: TEXTS[TRACKING]}),
}


def build(root, files, images=()):
    b.put_all(root, files)
    for number, path in enumerate(images):
        b.put(root / path, b.encoded(number, "PNG" if path.endswith(".png") else "JPEG"))
    return root


_IMAGES = {
    DOTA: ["train/images/a.png"],
    DET: ["VisDrone-val/images/a.jpg"],
    MOT: [f"train/walk/img1/00000{frame}.jpg" for frame in (1, 2, 3)],
    TRACKING: [f"training/image_02/0000/00000{frame}.png" for frame in (0, 1, 2)],
}
ROW_BUILDERS = {
    FORMAT_OF[path]: partial(build, files={path: TEXTS[path]}, images=each) for path, each in _IMAGES.items()
}


def load(root, files, **options):
    """With its faults, and before any rule has looked at it."""
    return load_dataset(build(root, files), ReadOptions(labels_only=True, **options), Runner(1))


def attributes(record):
    return json.loads(record["extra"] or "{}").get("attributes", {})


def objects(data):
    """Each one's class, or None for an ignore region; its corners; and its attributes."""
    names = data.class_names
    return [
        (
            None if row["ignore_region"] else names[row["category"]],
            [row[side] for side in ("x0", "y0", "x1", "y1")],
            attributes(row),
        )
        for row in data.annotations.to_pylist()
    ]


def faults(data):
    return [(found.case.name, found.line, found.message) for found in data.source.diagnostics]
