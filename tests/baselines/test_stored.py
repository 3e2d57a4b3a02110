"""Baselines as users have stored them. When one of these fails, mend the code: never write the reports again."""

import json
import shutil
from pathlib import Path

import pytest

import dsguard
from tests import builders as b

STORED = Path(__file__).with_name("v1")


def assert_all_known(root):
    stored = json.loads(root.with_suffix(".json").read_text(encoding="utf-8"))["findings"]
    rules = {finding["rule"] for finding in stored}  # a rule that came later may find more
    report = dsguard.check(root, config=root / "dsguard.toml", select=rules)
    assert (report.findings, report.summary.known) == ([], len(stored))


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_a_stored_baseline_still_holds(fmt):
    assert_all_known(STORED / fmt)


def test_it_holds_for_a_new_export_in_another_order(tmp_path):
    root = shutil.copytree(STORED, tmp_path / "moved") / "coco"
    document = json.loads((root / "train.json").read_text(encoding="utf-8"))
    for array in ("images", "annotations"):
        document[array].reverse()
    for record in document["annotations"]:
        record["id"] += 500 if 1 < record["id"] <= 12 else 0  # the others have a fault that names their id
    b.put(root / "train.json", document)
    assert_all_known(root)


def test_it_holds_when_rows_and_files_come_first(tmp_path):
    root = shutil.copytree(STORED, tmp_path / "moved") / "yolo"
    b.rewrite("labels/*/*.txt", lambda text: "".join(reversed(text.splitlines(keepends=True))))(root)
    b.put(root / "labels/train/0.txt", "1 0.2 0.2 0.1 0.1\n")
    b.put(root / "images/train/0.png", b.picture(0))
    assert_all_known(root)
