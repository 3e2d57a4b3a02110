import copy
import json
from pathlib import Path

import jsonschema
import pytest

import dsguard
from schemas.generate import generated_files
from tests import builders as b

SCHEMAS = Path(__file__).parent.parent / "schemas"
SAMPLES = SCHEMAS.parent / "sample_data"
SHAPE_RULES = {"unreadable-file", "malformed-record"}
ABSENT = object()


def validator(name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("path", generated_files())
def test_generated_file_is_current(path):
    assert (SCHEMAS.parent / path).read_text(encoding="utf-8") == generated_files()[path], "run make generate"


@pytest.mark.parametrize("dataset", sorted(SAMPLES.glob("*/*/")), ids=lambda path: "-".join(path.parts[-2:]))
def test_real_output_matches(dataset, tmp_path):
    validator("report").validate(json.loads(dsguard.check(dataset, max_findings=1, target="mmdet").to_json()))
    validator("statistics").validate(json.loads(dsguard.stats(dataset).to_json()))
    result = dsguard.convert(dataset, tmp_path / "out", to="coco", skip_invalid=True)
    validator("conversion").validate(json.loads(result.to_json()))
    for file in tmp_path.glob("out/annotations/*.json"):
        validator("coco").validate(json.loads(file.read_text()))


def test_report_schema_can_fail():
    report = json.loads(dsguard.check(SAMPLES / "broken/voc").to_json())
    report["findings"][0]["severity"] = "fatal"
    assert not validator("report").is_valid(report)


PLACES = [
    *[(key,) for key in ("images", "annotations", "categories", "info")],
    *[(key, 0) for key in ("images", "annotations", "categories")],
    *[("images", 0, key) for key in ("id", "file_name", "width", "height", "ignore_regions")],
    *[("annotations", 0, key) for key in ("id", "image_id", "category_id", "bbox", "area", "iscrowd")],
    *[("annotations", 0, key) for key in ("segmentation", "keypoints")],
    ("annotations", 0, "bbox", 2),
    *[("categories", 0, key) for key in ("id", "name", "supercategory")],
]
VALUES = [
    ABSENT,
    None,
    True,
    0,
    1,
    2,
    1.0,
    1.5,
    "",
    "1",
    "1,5",
    "x",
    [],
    {},
    [1, 2, 3, 4],
    [[1, 2]],
    [{"bbox": [1] * 4}],
]


@pytest.mark.parametrize("place", PLACES, ids=lambda place: "/".join(map(str, place)))
def test_reader_accepts_what_the_coco_schema_does(place, tmp_path):
    coco, sound = validator("coco"), b.coco_file(range(2))
    for value in VALUES:
        holder = document = copy.deepcopy(sound)
        for step in place[:-1]:
            holder = holder[step]
        holder[place[-1]] = value
        if value is ABSENT:
            del holder[place[-1]]
        report = dsguard.check(b.put(tmp_path / "instances_train.json", document), labels_only=True)
        if coco.is_valid(document):
            assert not SHAPE_RULES & report.summary.by_rule.keys(), value
        else:
            assert (SHAPE_RULES | {"bad-polygon", "bad-rle", "bad-keypoints"}) & report.summary.by_rule.keys(), value
