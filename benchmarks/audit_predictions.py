"""`dsguard audit --predictions` beside cleanlab's ObjectLab, on the same predictions and the same planted errors.

    python benchmarks/audit_predictions.py DATASET PREDICTIONS.json [--seeds 5]

DATASET must have COCO's classes and image ids that do not repeat. If PREDICTIONS.json does not exist, it is made with
facebook/detr-resnet-50. The figures are average precision.
"""

import argparse
import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cleanlab.object_detection import rank
from planting import KINDS, Copy, Place, average_precision

_DETECTOR = "facebook/detr-resnet-50"
_LEAST_CONFIDENCE = 0.05


def documents(copy: Copy) -> dict[str, dict]:
    return {f"annotations/{path.name}": json.loads(path.read_text()) for path in copy.root.glob("annotations/*.json")}


def detect(copy: Copy) -> Iterator[dict]:
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    prepare, model = (
        AutoImageProcessor.from_pretrained(_DETECTOR),
        AutoModelForObjectDetection.from_pretrained(_DETECTOR),
    )
    for document in documents(copy).values():
        for image in document["images"]:
            picture = Image.open(next(copy.root.glob(f"images/*/{image['file_name']}"))).convert("RGB")
            with torch.inference_mode():
                output = model(**prepare(picture, return_tensors="pt"))
            (found,) = prepare.post_process_object_detection(output, _LEAST_CONFIDENCE, [picture.size[::-1]])
            for score, label, (x0, y0, x1, y1) in zip(
                *(found[key].tolist() for key in ("scores", "labels", "boxes")), strict=True
            ):
                yield {
                    "image_id": image["id"],
                    "category_id": label,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "score": score,
                }


def corners(record: dict) -> list[float]:
    x, y, width, height = record["bbox"]
    return [x, y, x + width, y + height]


def objectlab(copy: Copy, results: list[dict], rule: str) -> list[tuple[Place, float]]:
    """Its score for that kind of error, turned so that the likeliest is highest. It has none for pairings, so there its
    score for the whole image stands in. Crowds are given as labels, or it would take them for overlooked objects."""
    labels, predictions, images, boxes = [], [], [], []
    for file, document in documents(copy).items():
        classes = {each["id"]: at for at, each in enumerate(document["categories"])}
        rows, found = defaultdict(list), defaultdict(list)
        for row, record in enumerate(document["annotations"]):
            rows[record["image_id"]].append(row)
        for each in results:
            found[each["image_id"], each["category_id"]].append([*corners(each), each["score"]])
        for at, image in enumerate(document["images"]):
            own = [document["annotations"][row] for row in rows[image["id"]]]
            stated = np.reshape([corners(each) for each in own], (-1, 4))
            labels.append({"bboxes": stated, "labels": np.array([classes[each["category_id"]] for each in own], int)})
            predictions.append(by_class := np.empty(len(classes), object))
            for key, label in classes.items():
                by_class[label] = np.reshape(found[image["id"], key], (-1, 5))
            images.append((file, f"/images/{at}"))
            boxes += [(file, f"/annotations/{row}") for row in rows[image["id"]]]
    given = {"labels": labels, "predictions": predictions}
    if rule == "suspect-pairing":
        places, quality = images, rank.get_label_quality_scores(**given, verbose=False)
    elif rule == "suspect-missing-box":
        places, quality = images, [np.nanmin([1, *each]) for each in rank.compute_overlooked_box_scores(**given)]
    else:
        score = rank.compute_swap_box_scores if rule == "suspect-class" else rank.compute_badloc_box_scores
        places, quality = boxes, np.concatenate(score(**given))
    return [(place, 1 - each) for place, each in zip(places, quality, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        copy = Copy(arguments.dataset, Path(folder, "copy"))
        if not arguments.predictions.exists():
            arguments.predictions.write_text(json.dumps(list(detect(copy))))
        results = json.loads(arguments.predictions.read_text())
        print("| Planted | dsguard | ObjectLab |\n|---|---|---|")
        for rule in KINDS:
            ours, theirs = [], []
            for seed in range(arguments.seeds):
                planted = copy.plant(rule, seed)
                ours.append(average_precision(copy.scores(rule, predictions=arguments.predictions), planted))
                theirs.append(average_precision(objectlab(copy, results, rule), planted))
            print(f"| {rule} | {statistics.mean(ours):.2f} | {statistics.mean(theirs):.2f} |", flush=True)


if __name__ == "__main__":
    main()
