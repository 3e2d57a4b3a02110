import json

import msgspec
import pytest

import dsguard
from tests import builders as b


def left_out(statistics):
    return {reason: count for reason, count in msgspec.structs.asdict(statistics.left_out).items() if count}


def filled(distribution):
    return {(each.low, each.high): each.count for each in distribution.bins if each.count}


def one_image(folder, boxes, size=(400, 200)):
    document = b.coco_file([0])
    document["images"][0].update(width=size[0], height=size[1])
    document["annotations"] = [
        {**document["annotations"][0], "id": at + 1, "bbox": box} for at, box in enumerate(boxes)
    ]
    return b.put(folder / "instances_train.json", document)


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_every_format_gives_the_same_figures(fmt, tmp_path):
    statistics = dsguard.stats(b.build(fmt, tmp_path))
    assert {name: (each.boxes, each.splits, each.images) for name, each in statistics.classes.items()} == {
        "person": (5, {"train": 4, "val": 1}, 5),
        "car": (5, {"train": 4, "val": 1}, 5),
        "bicycle": (6, {"train": 4, "val": 2}, 6),
    }
    assert {name: (each.images, each.boxes) for name, each in statistics.splits.items()} == {
        "train": (6, 12),
        "val": (2, 4),
    }
    assert (statistics.aspect_ratios.min, statistics.box_sizes.max) == (30 / 40, 35)
    assert [msgspec.structs.astuple(size) for size in statistics.image_sizes] == [(b.W, b.H, 8)]
    assert (filled(statistics.boxes_per_image), left_out(statistics)) == ({(2, 3): 8}, {})


def test_figures_worked_out_from_the_definitions(tmp_path):
    path = one_image(tmp_path, [[0, 0, 4, 16], [0.1, 100, 8, 2], [300, 150, 200, 50]])  # the last is clipped to 100x50
    statistics = dsguard.stats(path, labels_only=True, target="ultralytics", train_size=800)  # which doubles the image
    assert filled(statistics.box_sizes) == {(4, 8): 1, (8, 16): 1, (64, 128): 1}
    assert filled(statistics.aspect_ratios) == {(1 / 4, 1 / 2): 1, (2, 4): 1, (4, 8): 1}
    assert statistics.relative_box_sizes.max == 0.25
    centres = {(y, x) for y, row in enumerate(statistics.box_centres) for x, count in enumerate(row) if count}
    assert centres == {(0, 0), (8, 0), (14, 14)}
    assert (statistics.too_small.train_size, statistics.too_small.boxes) == ((800, 800), 1)
    assert statistics.too_small.share == statistics.classes["car"].too_small_share == pytest.approx(1 / 3)
    assert statistics.classes["person"].too_small_share is None


@pytest.mark.parametrize(
    ("fmt", "change", "reason", "counted", "measured"),
    [
        ("coco", b.annotation(bbox=[1, 2, float("nan"), 4]), "faulty_boxes", 16, 15),
        ("coco", b.annotation(bbox=[500, 2, 3, 4]), "faulty_boxes", 16, 15),
        ("kitti", b.kitti(box=(130, 63, 93, 96)), "faulty_boxes", 16, 15),
        ("coco", b.annotation(iscrowd=1), "crowds", 16, 15),
        ("coco", b.annotation(image_id=1), "boxes_without_image", 15, 15),
        ("coco", b.annotation(category_id=99), "boxes_without_class", 15, 15),
        ("kitti", b.kitti("DontCare"), "ignore_regions", 15, 15),
        ("coco", b.add(b.VAL_JSON, '{"images": [], "categories": [], "annotations": [{'), "unreadable", 12, 12),
    ],
)
def test_what_is_left_out_is_said(fmt, change, reason, counted, measured, tmp_path):
    statistics = dsguard.stats(b.build(fmt, tmp_path, change))
    assert left_out(statistics) == {reason: 1}
    assert (statistics.total.boxes, statistics.box_sizes.count) == (counted, measured)
    assert sum(each.boxes for each in statistics.classes.values()) == counted


def test_fractions_without_images_have_no_pixels(tmp_path):
    statistics = dsguard.stats(b.build("yolo", tmp_path), labels_only=True)
    assert left_out(statistics) == {"boxes_without_pixel_size": 16, "images_without_size": 8}
    assert statistics.box_sizes is statistics.aspect_ratios is statistics.too_small is None
    assert statistics.relative_box_sizes.count == sum(map(sum, statistics.box_centres)) == 16
    assert "background images" in statistics.dataset.remarks[-1]


def test_pixels_without_images_have_no_centre(tmp_path):
    statistics = dsguard.stats(b.build("kitti", tmp_path), labels_only=True)
    assert left_out(statistics) == {"boxes_without_image_size": 16, "images_without_size": 8}
    assert (statistics.box_sizes.count, statistics.box_centres, statistics.too_small) == (16, None, None)


def test_a_wrong_declared_size_is_not_believed(tmp_path):
    statistics = dsguard.stats(b.build("coco", tmp_path, b.image(width=1600)))
    assert left_out(statistics) == {"boxes_without_image_size": 2}
    assert [size.width for size in statistics.image_sizes] == [b.W]


def test_other_faults_of_reading_are_pointed_out(tmp_path):
    statistics = dsguard.stats(b.build("yolo", tmp_path, b.config("images/val", "images/absent")))
    assert "bad-config" in statistics.dataset.remarks[-1]


def test_classes_are_those_that_will_be_trained(tmp_path):
    choice = {"classes": ["vehicle", "dog"], "map": {"car": "vehicle", "bicycle": "vehicle"}}
    classes = dsguard.stats(b.build("voc", tmp_path), **choice).classes
    assert [(name, each.boxes, each.listed) for name, each in classes.items()] == [
        ("vehicle", 11, True),
        ("dog", 0, True),
        ("person", 5, False),
    ]
    dropping = dsguard.stats(tmp_path, **choice, drop_unlisted=True)
    assert (list(dropping.classes), left_out(dropping)) == (["vehicle", "dog"], {"dropped_boxes": 5})


def test_an_image_in_two_splits_counts_once_in_the_total(tmp_path):
    statistics = dsguard.stats(b.build("voc", tmp_path, b.add("ImageSets/Main/test.txt", "img_003\n")))
    assert (statistics.splits["train"].boxes, statistics.splits["test"].boxes, statistics.total.boxes) == (12, 2, 16)
    assert statistics.classes["car"].splits == {"train": 4, "val": 1, "test": 1}


@pytest.mark.parametrize("emptied", [["annotations"], ["annotations", "images", "categories"]])
def test_an_empty_dataset_has_no_figures(emptied, tmp_path):
    path = b.put(tmp_path / "instances_train.json", b.coco_file([0]) | {key: [] for key in emptied})
    document = json.loads(dsguard.stats(path, labels_only=True, html=tmp_path / "page.html").to_json())
    assert (document["total"]["boxes"], document["box_sizes"], document["too_small"]) == (0, None, None)
    assert "nothing could be measured" in (tmp_path / "page.html").read_text("utf-8")
