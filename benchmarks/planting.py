"""Label errors planted in a COCO copy of a dataset, and how well a ranking finds them."""

import json
import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import dsguard

Document = dict[str, Any]
Place = tuple[str, str]
"""A label file, and a pointer into it."""

BOX_SHARE, IMAGE_SHARE = 0.05, 0.1
_COMMON = 4  # boxes of a class in one file


def _some(document: Document, chance: random.Random) -> list[int]:
    """Rows of annotations, of the classes that are common enough to learn."""
    counts = Counter(each["category_id"] for each in document["annotations"])
    rows = enumerate(document["annotations"])
    fitting = [row for row, each in rows if counts[each["category_id"]] >= _COMMON and not each.get("iscrowd")]
    return chance.sample(fitting, round(BOX_SHARE * len(fitting)))


def _image_pointers(document: Document, ids: set[int]) -> list[str]:
    return [f"/images/{row}" for row, image in enumerate(document["images"]) if image["id"] in ids]


def wrong_classes(document: Document, chance: random.Random) -> list[str]:
    counts = Counter(each["category_id"] for each in document["annotations"])
    common = {key for key, count in counts.items() if count >= _COMMON}
    rows = _some(document, chance) if len(common) > 1 else []
    for record in (document["annotations"][row] for row in rows):
        record["category_id"] = chance.choice(sorted(common - {record["category_id"]}))
    return [f"/annotations/{row}" for row in rows]


def missing_boxes(document: Document, chance: random.Random) -> list[str]:
    gone = [document["annotations"].pop(row) for row in sorted(_some(document, chance), reverse=True)]
    return _image_pointers(document, {each["image_id"] for each in gone})


def moved_boxes(document: Document, chance: random.Random) -> list[str]:
    """By 30 to 60% of their width and height, and then cut to the image."""
    images, rows = {image["id"]: image for image in document["images"]}, _some(document, chance)
    for record in (document["annotations"][row] for row in rows):
        for axis, side in enumerate(("width", "height")):
            start, length = record["bbox"][axis], record["bbox"][axis + 2]
            start += chance.choice((-1, 1)) * chance.uniform(0.3, 0.6) * length
            end = min(start + length, images[record["image_id"]][side])
            record["bbox"][axis], record["bbox"][axis + 2] = max(start, 0), end - max(start, 0)
        record.pop("segmentation", None)
    return [f"/annotations/{row}" for row in rows]


def exchanged_labels(document: Document, chance: random.Random) -> list[str]:
    """The boxes keep their place as fractions of the image, as they would in YOLO."""
    images, labelled = (
        {each["id"]: each for each in document["images"]},
        {a["image_id"] for a in document["annotations"]},
    )
    ids = chance.sample(sorted(labelled), count if (count := round(IMAGE_SHARE * len(labelled))) > 1 else 0)
    moves = dict(zip(ids, ids[1:] + ids[:1], strict=True))
    for record in document["annotations"]:
        old, new = images[record["image_id"]], images[moves.get(record["image_id"], record["image_id"])]
        scales = [new[side] / old[side] for side in ("width", "height")] * 2
        record.update(image_id=new["id"], bbox=[a * b for a, b in zip(record["bbox"], scales, strict=True)])
    return _image_pointers(document, set(ids))


KINDS: dict[str, Callable[[Document, random.Random], list[str]]] = {
    "suspect-class": wrong_classes,
    "suspect-missing-box": missing_boxes,
    "suspect-box": moved_boxes,
    "suspect-pairing": exchanged_labels,
}


class Copy:
    def __init__(self, source: Path, root: Path) -> None:
        dsguard.convert(source, root, to="coco", skip_invalid=True, config=False)
        self.root, self._texts = root, {path: path.read_text() for path in sorted(root.glob("annotations/*.json"))}

    def plant(self, rule: str, seed: int) -> set[Place]:
        """In place of whatever was planted before."""
        planted = set()
        for path, text in self._texts.items():
            document = json.loads(text)
            pointers = KINDS[rule](document, random.Random(f"{seed} {path.name}"))
            planted |= {(f"annotations/{path.name}", pointer) for pointer in pointers}
            path.write_text(json.dumps(document))
        return planted

    def scores(self, rule: str, **more: Any) -> list[tuple[Place, float]]:
        report = dsguard.audit(self.root, select=[rule], min_score=0, max_findings=0, config=False, **more)
        return [((each.file, each.pointer), each.score) for each in report.findings if each.rule == rule]


def average_precision(scores: Iterable[tuple[Hashable, float]], planted: set[Any]) -> float:
    """A place counts once, and one that is not listed is a miss. In a tie, the planted come last."""
    ranked = dict.fromkeys(place for place, _ in sorted(scores, key=lambda pair: (-pair[1], pair[0] in planted)))
    ranks = [rank for rank, place in enumerate(ranked, 1) if place in planted]
    return sum(found / rank for found, rank in enumerate(ranks, 1)) / len(planted)
