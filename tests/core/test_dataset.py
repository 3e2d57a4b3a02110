"""Selecting from, joining, splitting and writing a `Dataset`."""

import json
import shutil
from itertools import product

import pytest

import dsguard
from dsguard import Dataset
from tests import builders as b


def written(data, folder, to="coco"):
    result = dsguard.convert(data, folder, to=to)
    return result, dsguard.load(folder)


def boxes_by_image(data):
    """With each image's pixels, so that a label that went to another image shows."""
    names, images = data.categories["name"].to_pylist(), data.images.to_pylist()
    return sorted(
        (
            images[row["image"]]["digest"],
            names[row["category"]],
            *(round(row[side], 2) for side in ("x0", "y0", "x1", "y1")),
        )
        for row in data.annotations.to_pylist()
    )


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_a_selection_is_split_again_and_written(fmt, tmp_path):
    data = dsguard.load(b.build(fmt, tmp_path / "data"))
    part = data.select([1, 3, 7]).with_splits({"train": [0, 2], "test": [False, True, False]})
    result, output = written(part, tmp_path / "out")
    assert (result.splits, result.annotations) == ({"train": 2, "test": 1}, 6)
    assert [name[:7] for name in output.images["file_name"].to_pylist()] == ["img_001", "img_007", "img_003"]
    assert boxes_by_image(output) == boxes_by_image(part)
    assert set(boxes_by_image(part)) < set(boxes_by_image(data))


@pytest.mark.parametrize(("first", "second"), list(product(b.FORMATS, repeat=2)))
def test_datasets_from_two_storages_are_joined(first, second, tmp_path):
    one = dsguard.load(b.build(first, tmp_path / "one")).select([0, 1, 6])
    archive = shutil.make_archive(tmp_path / "two", "zip", b.build(second, tmp_path / "source"))
    shutil.rmtree(tmp_path / "source")
    other = dsguard.load(archive).select([2, 7])
    joined = Dataset.concat([one, other])
    assert joined.format == (first if first == second else "mixed")
    result, output = written(joined, tmp_path / "out")
    assert result.splits == {"train": 3, "val": 2}
    assert boxes_by_image(output) == sorted(boxes_by_image(one) + boxes_by_image(other))


@pytest.mark.parametrize("to", b.WRITTEN)
def test_namesakes_from_two_datasets_keep_their_own_pixels_and_labels(to, tmp_path):
    one = dsguard.load(b.build("coco", tmp_path / "one")).select([0, 6])
    renamed = b.move("images/train/img_003.jpg", "images/train/img_000.jpg"), b.move(b.YOLO, "labels/train/img_000.txt")
    other = dsguard.load(b.build("yolo", tmp_path / "two", *renamed)).select([0])
    result, output = written(Dataset.concat([one, other]), tmp_path / "out", to)
    assert result.changes["renamed-images"] == 1
    assert boxes_by_image(output) == sorted(boxes_by_image(one) + boxes_by_image(other))


def test_parts_of_one_dataset_join_into_it_again(tmp_path):
    data = dsguard.load(b.build("coco", tmp_path / "data"))
    result, output = written(Dataset.concat([data.select(range(4)), data.select(range(4, 8))]), tmp_path / "out")
    assert (result.losses, result.category_ids) == ({}, {"person": 1, "car": 2, "bicycle": 3})
    assert boxes_by_image(output) == boxes_by_image(data)


def test_no_joined_source_is_written_over(tmp_path):
    one, other = (dsguard.load(b.build("kitti", tmp_path / name)) for name in ("one", "two/data"))
    with pytest.raises(dsguard.UsageError, match="holds the source"):
        dsguard.convert(Dataset.concat([one, other]), tmp_path / "two", to="coco", overwrite=True)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda data: data.select([8]), "from 0 to 7"),
        (lambda data: data.select([-1]), "from 0 to 7"),
        (lambda data: data.select([True]), "8 booleans"),
        (lambda data: data.with_splits({"train": range(7)}), "row 7"),
        (lambda data: data.with_splits({"": range(8)}), "needs a name"),
        (lambda data: Dataset.concat([]), "at least one"),
        (lambda data: Dataset.concat([data, dsguard.load(data.root, labels_only=True)]), "all without"),
    ],
)
def test_a_wrong_choice_is_refused(change, says, tmp_path):
    with pytest.raises(dsguard.UsageError, match=says):
        change(dsguard.load(b.build("coco", tmp_path)))


def test_kittis_fields_are_typed_and_still_in_extra(tmp_path):
    row = "car 0.25 2 -1.5 93 63 130 96 1.6 1.7 4.1 -3 1.8 20 0.5 0.9\n"
    [record] = dsguard.load(b.build("kitti", tmp_path, b.line(b.KITTI, 2, row))).annotations.slice(7, 1).to_pylist()
    names = "truncated occluded alpha height_3d width_3d length_3d x_3d y_3d z_3d rotation_y score"
    assert [record[name] for name in names.split()] == [0.25, 2, -1.5, 1.6, 1.7, 4.1, -3, 1.8, 20, 0.5, 0.9]
    assert json.loads(record["extra"])["attributes"]["dimensions"] == [1.6, 1.7, 4.1]


def test_rotation_track_and_score_are_typed(tmp_path):
    box = '<box label="car" xtl="40" ytl="40" xbr="60" ybr="50" rotation="90" track_id="7"/>'
    b.put(
        tmp_path / "cvat/a.xml",
        f'<annotations><image name="a.jpg" width="160" height="120">{box}</image></annotations>',
    )
    [record] = dsguard.load(tmp_path / "cvat", labels_only=True).annotations.to_pylist()
    assert [record[name] for name in ("rotation", "track", "x0", "y0", "x1", "y1")] == [90, "7", 45, 35, 55, 55]
    scores = dsguard.load(b.build("coco", tmp_path / "coco", b.annotation(score=0.5))).annotations["score"]
    assert scores.to_pylist() == [None] * 7 + [0.5] + [None] * 8
