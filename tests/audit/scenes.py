"""Drawn scenes in which the pixels say what the labels should be."""

import json
import random

from PIL import Image, ImageDraw

import dsguard
from tests import builders as b

NAMES = ["ball", "crate", "cone"]
W, H = 160, 112
SPLITS = {"train": range(20), "val": range(20, 30)}
FILES = {split: f"annotations/instances_{split}.json" for split in SPLITS}


def objects(number):
    """(class index, x, y, width, height), in three of six places."""
    chance = random.Random(number)
    return [
        (
            chance.randrange(3),
            place % 3 * 52 + chance.randint(2, 18),
            place // 3 * 54 + chance.randint(2, 20),
            side,
            side,
        )
        for place, side in zip(chance.sample(range(6), 3), (26, 30, 34), strict=True)
    ]


def picture(number):
    chance = random.Random(number)
    image = Image.frombytes("L", (20, 14), bytes(chance.randint(90, 150) for _ in range(280)))
    image = image.resize((W, H), Image.BICUBIC).convert("RGB")
    pen = ImageDraw.Draw(image)
    for label, x, y, width, height in objects(number):
        right, bottom = x + width - 1, y + height - 1
        if label == 2:
            pen.polygon([(x, bottom), (right, bottom), (x + width // 2, y)], "yellow")
        else:
            (pen.ellipse, pen.rectangle)[label]((x, y, right, bottom), ("red", "blue")[label])
    return image


def records(numbers):
    return [
        {"id": 3 * number + at + 1, "image_id": number + 1, "category_id": label + 1, "bbox": box}
        for number in numbers
        for at, (label, *box) in enumerate(objects(number))
    ]


def build(root, *changes):
    for split, numbers in SPLITS.items():
        images = [{"id": each + 1, "file_name": f"{each:02d}.png", "width": W, "height": H} for each in numbers]
        annotations = [each | {"area": each["bbox"][2] ** 2, "iscrowd": 0} for each in records(numbers)]
        categories = [{"id": at + 1, "name": name} for at, name in enumerate(NAMES)]
        b.put(root / FILES[split], {"info": {}, "images": images, "annotations": annotations, "categories": categories})
        (root / "images" / split).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            picture(number).save(root / f"images/{split}/{number:02d}.png")
    for change in changes:
        change(root)
    return root


def predictions(path, change=lambda record: record):
    """Of a perfect detector."""
    path.write_text(json.dumps([change(each | {"score": 0.95}) for each in records(range(30))]))
    return path


def each_record(change, splits=tuple(SPLITS)):
    return b.edit_json(lambda document: [change(each) for each in document["annotations"]], splits)


def _four_faults(document):
    rows = document["annotations"]
    rows[4]["category_id"] = rows[4]["category_id"] % 3 + 1
    rows[20]["bbox"][:2] = [start + (13 if start < 50 else -13) for start in rows[20]["bbox"][:2]]
    for row, record in enumerate(records([87]), 36):  # a scene with the other three places
        rows[row].update(category_id=record["category_id"], bbox=record["bbox"])
    rows.pop()


FOUR_FAULTS = b.edit_json(_four_faults)
PLACES = {
    "suspect-class": "/annotations/4",
    "suspect-box": "/annotations/20",
    "suspect-pairing": "/images/12",
    "suspect-missing-box": "/images/19",
}
UPSIDE_DOWN = each_record(lambda each: each["bbox"].__setitem__(1, H - each["bbox"][1] - each["bbox"][3]))
RENUMBERED = each_record(lambda each: each.update(category_id=each["category_id"] % 3 + 1), ["val"])


def audit(root, **keywords):
    return dsguard.audit(root, config=False, **keywords)


def suspects(report):
    return [(each.rule, each.pointer) for each in report.findings if each.rule.startswith("suspect-")]


def first(report, rule):
    return next(each for each in report.findings if each.rule == rule)


def messages(report, rule="labels-miss-objects"):
    return [each.message for each in report.findings if each.rule == rule]
