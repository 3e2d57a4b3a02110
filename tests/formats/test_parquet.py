import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dsguard
from tests import builders as b
from tests.rules.cases import box_rle, every_mask, with_keypoints

# Written by the first release. It is never regenerated: every later release has to read it whole.
VERSION_1 = Path(__file__).parent / "parquet_v1"
VERSION_1_AS_COCO = json.loads((VERSION_1.parent / "parquet_v1.json").read_text(encoding="utf-8"))


def edit_table(path, change):
    pq.write_table(change(pq.read_table(path)), path)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "stored")


def test_version_1_opens_whole(tmp_path):
    assert not dsguard.convert(VERSION_1, tmp_path / "out", to="coco", labels_only=True).losses
    written = {path.name: json.loads(path.read_text(encoding="utf-8")) for path in tmp_path.glob("out/annotations/*")}
    assert written == VERSION_1_AS_COCO


def test_coco_survives_parquet_whole(tmp_path):
    changes = (
        every_mask(box_rle()),
        with_keypoints(95, 65, 2, 0, 0, 0),
        b.annotation(bbox=[93.1, 63.2, 36.99, 32.7], a=[1]),
    )
    declared = b.edit_json(lambda d: d["categories"][2].update(keypoints=["a", "b"], skeleton=[[1, 2]]), ("val",))
    b.build("coco", tmp_path / "in", *changes, declared, b.edit_json(lambda d: d.update(scenes=[{"image_id": 103}])))
    assert not dsguard.convert(tmp_path / "in", tmp_path / "parquet", to="parquet").losses
    assert dsguard.check(tmp_path / "parquet").findings == []
    assert not dsguard.convert(tmp_path / "parquet", tmp_path / "out", to="coco").losses
    for path in (b.JSON, b.VAL_JSON):
        assert json.loads((tmp_path / "out" / path).read_text()) == json.loads((tmp_path / "in" / path).read_text())
    assert b.snapshot(tmp_path / "out/images") == b.snapshot(tmp_path / "in/images")


def test_kitti_survives_parquet_whole(tmp_path):
    b.build("kitti", tmp_path / "in", b.kitti("DontCare"), b.add("train/calib/img_003.txt", "P0: 1 2\n"))
    dsguard.convert(tmp_path / "in", tmp_path / "parquet", to="parquet")
    dsguard.convert(tmp_path / "parquet", tmp_path / "out", to="kitti")
    assert b.snapshot(tmp_path / "out/train") == b.snapshot(tmp_path / "in/train")


def test_pandas_reads_it_without_dsguard():
    script = (
        "import sys; sys.modules['dsguard'] = None; import pandas as pd\n"
        "images, boxes = pd.read_parquet('images.parquet'), pd.read_parquet('annotations.parquet')\n"
        "rows = boxes.merge(images, left_on='image_key', right_on='key')\n"
        "rows = rows.merge(pd.read_parquet('categories.parquet'), left_on='category_key', right_on='key')\n"
        "print(*rows[['file_name', 'name', 'x']].iloc[0])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=VERSION_1, capture_output=True, text=True, check=True)
    assert done.stdout == "img_003.jpg car 11.0\n"


def test_a_newer_version_is_refused(stored):
    edit_table(
        stored / "annotations.parquet", lambda table: table.replace_schema_metadata({"dsguard.format_version": "2"})
    )
    with pytest.raises(dsguard.UsageError, match=r"format version 2.*upgrade"):
        dsguard.check(stored)


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda path: path.unlink(), "cannot be opened"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "not a table"),
        (
            lambda path: edit_table(path, lambda table: table.select([0]).replace_schema_metadata({})),
            "did not write it",
        ),
        (lambda path: edit_table(path, lambda table: table.drop_columns("key")), "not a table"),
        (lambda path: edit_table(path, lambda table: pa.concat_tables([table] * 2)), "same key"),
    ],
)
def test_a_damaged_table_is_a_finding(spoil, says, stored):
    spoil(stored / "images.parquet")
    [finding] = dsguard.check(stored, labels_only=True).findings
    assert (finding.rule, finding.file, says in finding.message) == ("unreadable-file", "images.parquet", True)


@pytest.mark.parametrize("names", [["annotations"], ["images", "annotations", "categories"]])
def test_tables_that_pandas_saved_again_open(names, stored):
    before = b.boxes_of(dsguard.load(stored, labels_only=True))
    for name in names:
        pd.read_parquet(stored / f"{name}.parquet").to_parquet(stored / f"{name}.parquet")
    assert b.boxes_of(dsguard.load(stored, labels_only=True)) == before
    assert dsguard.check(stored, labels_only=True).ok


def test_an_edited_table_is_judged_by_the_rules(stored):
    edit_table(stored / "images.parquet", lambda table: table.slice(1))
    assert "annotations.parquet#/annotations/0" in {
        f.place for f in dsguard.check(stored).findings if f.rule == "orphan-annotation"
    }
