import io
import json
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dsguard
from dsguard.core import limits
from tests import builders as b
from tests.formats.tables import boxes, errors, loaded, remarks

BOXES = [[100, 20, 30, 40], [1, 2, 30, 8]]
SHARD = "data/train-00000-of-00001.parquet"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def shard(names=("zebra", "car"), **changes):
    """As `datasets` writes it, with two rows in a group."""
    images = [("a.jpg", b.encoded(0, "JPEG")), (None, b.encoded(1, "PNG")), ("/home/x/c.jpg", b.encoded(2, "JPEG"))]
    content = {
        "image": [{"bytes": content, "path": path} for path, content in images],
        "objects": [
            {"bbox": BOXES, "category": [1, 0]},
            {"bbox": [], "category": []},
            {"bbox": BOXES[:1], "category": [1]},
        ],
    }
    label = {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "List"}
    described = json.dumps({"info": {"features": {"image": {"_type": "Image"}, "objects": {"category": label}}}})
    pq.write_table(pa.table(content | changes, metadata={"huggingface": described}), file := io.BytesIO(), 2)
    return file.getvalue()


@pytest.mark.parametrize(
    "fields",
    [
        {"objects": {"bbox": BOXES, "categories": ["car", "bus"], "area": None}},
        {"faces": [{"bbox": BOXES[0], "label": "car"}, {"bbox": BOXES[1], "label": "bus"}]},
        {"bboxes": BOXES, "labels": ["car", "bus"]},
        {"objects": {"bbox": BOXES, "category_id": [0, 1], "category_name": ["car", "bus"]}},
    ],
)
def test_the_shapes_of_a_record(fields, tmp_path):
    data = loaded(tmp_path, {"val/metadata.jsonl": lines({"file_name": "a.jpg", **fields}, {"file_name": "b.jpg"})})
    assert (data.format, list(data.splits), len(data.images)) == ("huggingface", ["val"], 2)
    assert boxes(data) == [("a.jpg", "car", 100, 20, 130, 60), ("a.jpg", "bus", 1, 2, 31, 10)]


def test_classes_are_named_by_the_card_or_by_the_user(tmp_path):
    files = {"train/metadata.jsonl": lines({"file_name": "a.jpg", "objects": {"bbox": BOXES, "category": [2, 0]}})}
    data = loaded(tmp_path, files)
    assert (data.class_names, "--classes names them" in remarks(data)) == (["0", "1", "2"], True)
    dsguard.convert(tmp_path, tmp_path / "out", to="parquet", labels_only=True, classes="a,b,c")
    assert [box[1] for box in boxes(loaded(tmp_path / "out", {}))] == ["c", "a"]
    card = "---\ndataset_info:\n  features:\n  - name: objects\n    sequence:\n    - name: category\n      dtype:\n"
    card += "        class_label:\n          names: {0: no, 1: 010, 2: car}\n---\n# Cars\n"
    assert loaded(tmp_path, {"README.md": card}).class_names == ["no", "010", "car"]


def test_other_fields_are_kept(tmp_path):
    objects = {
        "bbox": BOXES[:1],
        "iscrowd": [1],
        "area": [600],
        "segmentation": [[[100, 20, 130, 20, 130, 60]]],
        "id": [9],
    }
    data = loaded(tmp_path, {"metadata.jsonl": lines({"file_name": "a.jpg", "city": "Rome", "objects": objects})})
    [row] = data.annotations.to_pylist()
    assert (row["iscrowd"], row["area"], row["mask_x1"], row["extra"]) == (True, 600, 130, '{"attributes":{"id":9}}')
    assert data.images["extra"].to_pylist() == ['{"attributes":{"city":"Rome"}}']


def test_every_record_is_read_or_reported_at_its_line(tmp_path):
    def record(**objects):
        return {"file_name": "a.jpg", "objects": objects}

    text = lines(
        record(bbox=BOXES, category=["car"]),
        record(bbox=[BOXES[0], [1, 2, 3], [1, 2, 3, "x"], BOXES[1]], category=["car", "car", "car", None]),
        {"objects": {"bbox": []}},
        [1],
        {"file_name": "a.jpg", "detection": {"instances": [{"bbox": BOXES[0]}]}},
    )
    assert errors(tmp_path, {"metadata.jsonl": "\n" + text + '{"file_name": "b'}) == [
        ("metadata.jsonl:2", "the record cannot be read: bbox has 2 entries, and category has 1"),
        ("metadata.jsonl:3", "the object cannot be read: bbox is [1, 2, 3], which is not four numbers"),
        ("metadata.jsonl:3", 'the object cannot be read: "x" is not a number'),
        ("metadata.jsonl:3", "the object cannot be read: its class is null"),
        ("metadata.jsonl:4", "the record cannot be read: it has no file_name"),
        ("metadata.jsonl:5", "the record cannot be read: it is [1]"),
        ("metadata.jsonl:6", "the record cannot be read: its boxes are not in objects.bbox"),
        (
            "metadata.jsonl:7",
            "the line cannot be read: it is not valid JSON: unterminated string starting at column 15",
        ),
    ]


def test_captions_are_no_dataset(tmp_path):
    with pytest.raises(dsguard.UsageError, match="no dataset was recognised"):
        loaded(tmp_path, {"metadata.jsonl": lines({"file_name": "a.jpg", "text": "a car"})})


def test_parquet_holds_the_images_and_the_class_names(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr(SHARD, shard())
    result = dsguard.convert(tmp_path / "in.zip", tmp_path / "out", to="coco")
    assert (result.classes, result.splits, result.losses) == (["zebra", "car"], {"train": 3}, {})
    assert b.snapshot(tmp_path / "out/images/train") == {
        "a.jpg": b.encoded(0, "JPEG"),
        "train-00000-of-00001-1.png": b.encoded(1, "PNG"),
        "c.jpg": b.encoded(2, "JPEG"),
    }
    assert boxes(loaded(tmp_path / "out", {}))[:2] == [
        ("a.jpg", "car", 100, 20, 130, 60),
        ("a.jpg", "zebra", 1, 2, 31, 10),
    ]


def test_faults_in_parquet_have_their_rows(tmp_path):
    images = [{"bytes": content, "path": "a.jpg"} for content in (b.encoded(0, "JPEG"), None, b"<html>")]
    files = {SHARD: shard(image=images), "data/test-00000-of-00002.parquet": shard()[:-9]}
    files["data/test-00001-of-00002.parquet"] = shard(names=["car", "zebra"])
    report = dsguard.check(b.put_all(tmp_path, files), ignore="split-leak")
    assert sorted((each.rule, each.place) for each in report.findings if each.severity == "error") == [
        ("class-order-mismatch", f"{SHARD}#/categories/0"),
        ("corrupt-image", f"{SHARD}#/1"),
        ("corrupt-image", f"{SHARD}#/2"),
        ("unreadable-file", "data/test-00000-of-00002.parquet"),
    ]


def test_parquets_other_columns_are_kept_or_counted(tmp_path):
    others = {"taken": pa.array([1, 2, 3], pa.timestamp("ns")), "mask": [{"bytes": b"x", "path": None}] * 3}
    data = loaded(tmp_path, {SHARD: shard(**others)})
    assert json.loads(data.images["extra"][0].as_py())["attributes"]["taken"].startswith("1970-01-01")
    assert data.inventory.unread == {"binary-columns": 1}


def test_parquet_may_only_name_its_images(tmp_path):
    images = pa.array(
        [{"path": f"{name}.jpg"} for name in "abc"], pa.struct({"bytes": pa.binary(), "path": pa.string()})
    )
    data = dsguard.load(b.put_all(tmp_path, {SHARD: shard(image=images), "images/b.jpg": b.encoded(0, "JPEG")}))
    assert data.images["path"].to_pylist() == [None, "images/b.jpg", None]


def test_a_row_group_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 100)
    [(place, message)] = errors(tmp_path, {SHARD: shard()})
    assert (place, "has a row group larger than" in message) == (SHARD, True)


def test_damage_to_parquet_ends_in_a_report(tmp_path):
    sound, rng, counts = shard(image=[{"bytes": b"x", "path": f"{n}.jpg"} for n in "abc"]), random.Random(0), set()
    for _ in range(14):
        content = bytearray(sound)
        content[rng.randrange(len(content))] = rng.randrange(256)
        report = dsguard.check(
            b.put_all(tmp_path, {SHARD: bytes(content), "data/test-00000-of-00001.parquet": sound}), labels_only=True
        )
        assert report.dataset.annotations == 6 or not report.ok
        counts.add(report.dataset.annotations)
    assert {3, 6} <= counts
