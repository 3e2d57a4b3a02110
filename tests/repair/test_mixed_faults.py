"""Seeded mixes of faults. The files are read here with the standard library, so dsguard does not judge itself."""

import json
import random
import re

import pytest

import dsguard
from tests import builders as b

IMAGES = 12
FAULTS = {
    "inverted": lambda c, x, y, w, h: [(c, x + w, y, -w, h)],
    "crossing": lambda c, x, y, w, h: [(c, -6, y, w, h)],
    "empty": lambda c, x, y, w, h: [(c, x, y, 0, h)],
    "outside": lambda c, x, y, w, h: [(c, x, -90, w, h)],
    "repeated": lambda *box: [box, box],
    "inverted and crossing": lambda c, x, y, w, h: [(c, w - 6, y, -w, h)],
    "inverted repeat": lambda c, x, y, w, h: [(c, x, y, w, h), (c, x + w, y, -w, h)],
}
FILES = {"coco": b.JSON, "voc": "Annotations/{}.xml", "kitti": "train/label_2/{}.txt", "yolo": "labels/train/{}.txt"}


def write(fmt, root, images):
    """Returns the place of each box."""
    places, document = [], b.coco_file(range(IMAGES)) | {"annotations": []}
    for i, boxes in enumerate(images):
        name, rows = f"img_{i:03d}", []
        folder = {"voc": "JPEGImages", "kitti": "train/image_2"}.get(fmt, "images/train")
        b.put(root / f"{folder}/{name}.jpg", b.encoded(i, "JPEG"))
        for at, (c, x, y, w, h) in enumerate(boxes):
            pointer = f"#/annotations/{len(places)}" if fmt == "coco" else f":{at + (6 if fmt == 'voc' else 1)}"
            places.append(FILES[fmt].format(name) + pointer)
            record = {"id": len(places), "image_id": 100 + i, "category_id": c + 1, "bbox": [x, y, w, h]}
            document["annotations"].append(record | {"area": abs(w * h), "iscrowd": 0})
            texts = {
                "voc": b.voc_object(b.NAMES[c], (x + 1, y + 1, x + w + 1, y + h + 1)),
                "kitti": b.kitti_row(b.NAMES[c], (x, y, x + w, y + h)),
                "yolo": f"{c} {(x + w / 2) / b.W:.6f} {(y + h / 2) / b.H:.6f} {w / b.W:.6f} {h / b.H:.6f}\n",
            }
            rows.append(texts.get(fmt, ""))
        text = "".join(rows)
        if fmt == "voc":
            text = "".join(b.voc_file(i).splitlines(True)[:5]) + text + "</annotation>\n"
        b.put(root / FILES[fmt].format(name), document if fmt == "coco" else text)
    return places


def records(fmt, root):
    """Each as its image, and all that it says."""
    if fmt == "coco":
        return [(a["image_id"], json.dumps(a)) for a in json.loads((root / b.JSON).read_text())["annotations"]]
    texts = ((root / FILES[fmt].format(f"img_{i:03d}")).read_text() for i in range(IMAGES))
    return [
        (i, row) for i, text in enumerate(texts) for row in re.findall("<object>.*" if fmt == "voc" else ".+", text)
    ]


@pytest.mark.parametrize("fmt", b.FORMATS)
@pytest.mark.parametrize("seed", range(12))
def test_the_report_is_what_was_done(fmt, seed, tmp_path):
    rng, unsafe = random.Random(f"{fmt} {seed}"), seed % 2 == 1
    spoilt = {at: rng.choice(list(FAULTS.values())) for at in rng.sample(range(2 * IMAGES), rng.randint(2, 6))}
    images, is_sound = [[] for _ in range(IMAGES)], []
    for at in range(2 * IMAGES):
        box = b.objects(at // 2)[at % 2]
        boxes = spoilt[at](*box) if at in spoilt else [box]
        images[at // 2] += boxes
        is_sound += [each == box and not position for position, each in enumerate(boxes)]
    source, out = tmp_path / "in", tmp_path / "out"
    places = write(fmt, source, images)
    before = b.snapshot(source)
    report = dsguard.fix(source, out, unsafe=unsafe)

    left, untouched = records(fmt, out), set()
    for place, record in zip(places, records(fmt, source), strict=True):
        if record in left:
            left.remove(record)
            untouched.add(place)
    removed = {edit.place for edit in report.edits if edit.action == "removed"}
    assert {edit.place for edit in report.edits} == set(places) - untouched
    assert len(records(fmt, out)) == len(places) - len(removed)
    assert untouched >= {place for place, sound in zip(places, is_sound, strict=True) if sound}
    assert report.ok or not unsafe
    assert dsguard.fix(out, tmp_path / "again", unsafe=unsafe).edits == []
    assert (b.snapshot(tmp_path / "again"), b.snapshot(source)) == (b.snapshot(out), before)
