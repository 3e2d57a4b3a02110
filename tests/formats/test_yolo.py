import json

import numpy as np
import pytest
import yaml
from pycocotools import mask as coco_mask

import dsguard
from tests import builders as b
from tests.rules.cases import SQUARE, as_polygon, every_mask, every_row, poses, with_keypoints


def rows(path):
    return [list(map(float, row.split())) for row in path.read_text().splitlines()]


def to_yolo(tmp_path, source, *changes, **options):
    result = dsguard.convert(b.build(source, tmp_path / "in", *changes), tmp_path / "out", to="yolo", **options)
    return result, rows(tmp_path / "out" / b.YOLO)[-1]


def test_a_row_is_a_centre_and_a_size_as_fractions(tmp_path):
    b.build("yolo", tmp_path, b.yolo("2 0.25 0.5 0.1 0.5"))
    assert ("train", "img_003", "bicycle", 32, 30, 48, 90) in b.boxes_of(dsguard.load(tmp_path))
    assert dsguard.load(tmp_path, labels_only=True).annotations["x0"].null_count == 16


def test_class_names_stay_text(tmp_path):
    b.build("yolo", tmp_path / "in", b.config("person, car, bicycle", "no, 010, 'a: b'"))
    assert list(dsguard.check(tmp_path / "in").dataset.classes) == ["no", "010", "a: b"]
    dsguard.convert(tmp_path / "in", tmp_path / "out", to="yolo")
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text()) == {
        "train": "images/train",
        "val": "images/val",
        "names": {0: "no", 1: "010", 2: "a: b"},
    }


@pytest.mark.parametrize(
    ("changes", "key", "expected"),
    [
        ([every_row("labels/*/*", as_polygon)], "segmentation", [SQUARE]),
        ([poses()], "keypoints", [80, 60, 2, 0, 0, 0]),
        ([poses(), b.remove("data.yaml")], "keypoints", [80, 60, 2, 0, 0, 0]),
        (
            [poses("[3, 2]"), b.yolo("2 .696875 .6625 .23125 .275 .5 .5 0 0 .1 .1")],
            "keypoints",
            [80, 60, 2, 0, 0, 0, 16, 12, 2],
        ),
    ],
)
def test_polygons_and_poses_are_read_in_pixels(changes, key, expected, tmp_path):
    record = dsguard.load(b.build("yolo", tmp_path, *changes)).annotations.to_pylist()[7]
    assert json.loads(record[key]) == expected
    assert [record[side] for side in ("x0", "y0", "x1", "y1")] == [93, 63, 130, 96]


@pytest.mark.parametrize(("change", "shapes"), [(every_row("labels/*/*", as_polygon), "polygon"), (poses(), "pose")])
def test_yolo_survives_yolo_with_no_images(change, shapes, tmp_path):
    _, row = to_yolo(tmp_path, "yolo", change, b.remove("images"), labels_only=True, shapes=shapes)
    assert row == pytest.approx(rows(tmp_path / "in" / b.YOLO)[1], abs=1e-6)


def test_boxes_are_rounded_inwards(tmp_path):
    rng = np.random.default_rng(0)
    boxes = [(0, y, x, b.H) for x, y in rng.uniform(5, 100, (200, 2))] + [
        (x, 0, b.W, 9) for x in rng.uniform(5, 99, 200)
    ]
    to_yolo(tmp_path, "kitti", b.add(b.KITTI, "".join(b.kitti_row("car", box) for box in boxes)))
    _, centres, sides = np.split(np.array(rows(tmp_path / "out" / b.YOLO)), [1, 3], axis=1)
    assert ((centres - sides / 2).min(), (centres + sides / 2).max()) == (0, 1)


def test_what_boxes_cannot_hold_is_counted(tmp_path):
    crowd = b.edit_json(lambda d: d["annotations"][0].update(iscrowd=1))
    result, row = to_yolo(tmp_path, "coco", every_mask([SQUARE]), crowd, b.annotation(bbox=[93, 63, 80, 33]))
    assert {kind: result.losses[kind] for kind in ("crowds", "masks", "clipped-boxes")} == {
        "crowds": 1,
        "masks": 15,
        "clipped-boxes": 1,
    }
    assert row == pytest.approx([2, 126.5 / 160, 79.5 / 120, 67 / 160, 33 / 120], abs=2e-6)
    assert "--shapes polygon" in result.remarks[0]


def test_no_validation_split_is_said_and_not_made_up(tmp_path):
    result, _ = to_yolo(tmp_path, "kitti", b.remove("val"))
    assert "Ultralytics needs one" in result.remarks[0]
    assert "val" not in yaml.safe_load((tmp_path / "out/data.yaml").read_text())


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_with_holes_and_parts_becomes_one_polygon(seed, tmp_path):
    pixels = np.zeros((b.H, b.W), np.uint8, order="F")
    pixels[63:96, 93:130] = np.kron(np.random.default_rng(seed).random((11, 13)) < 0.6, np.ones((3, 3)))[:, :37]
    rle = {"size": [b.H, b.W], "counts": coco_mask.encode(pixels)["counts"].decode()}
    _, row = to_yolo(tmp_path, "coco", every_mask(rle), shapes="polygon")
    ring = np.round(np.reshape(row[1:], (-1, 2)) * [b.W, b.H]).ravel().tolist()
    drawn = coco_mask.decode(coco_mask.frPyObjects([ring], b.H, b.W))[..., 0]
    assert (drawn == pixels).all()


def test_an_oriented_box_is_the_smallest_rectangle(tmp_path):
    diamond = [110, 60, 120, 70, 130, 80, 120, 90, 100, 70]
    result, row = to_yolo(tmp_path, "coco", every_mask([diamond]), shapes="obb")
    corners = np.round(np.reshape(row[1:], (4, 2)) * [b.W, b.H], 2).tolist()
    assert (sorted(corners), result.losses["masks-made-rectangles"]) == (
        [[100, 70], [110, 60], [120, 90], [130, 80]],
        1,
    )


def test_poses_get_their_shape_and_flip_order(tmp_path):
    sides = b.edit_json(lambda d: d["categories"][2].update(keypoints=["left_wheel", "right_wheel"]))
    result, row = to_yolo(tmp_path, "coco", with_keypoints(96, 66, 2, 0, 0, 0), sides, shapes="pose")
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert (row[5:], config["kpt_shape"], config["flip_idx"]) == ([0.6, 0.55, 2, 0, 0, 0], [2, 3], [1, 0])
    assert result.changes["padded-keypoints"] == 15
