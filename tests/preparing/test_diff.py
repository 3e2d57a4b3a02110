import json
import random

import pytest

import dsguard
from dsguard.formats import WRITERS
from tests import builders as b
from tests.cli.support import run
from tests.rules.changes import SQUARE, box_rle, declare, each_annotation, every_mask, with_keypoints
from tests.test_schemas import validator


def counts(found):
    return {kind: count for kind, count in found.counts.items() if count}


def changed(folder, fmt, *changes, both=(), **options):
    old, new = b.build(fmt, folder / "old", *both), b.build(fmt, folder / "new", *both, *changes)
    return dsguard.diff(old, new, **options)


@pytest.mark.parametrize("to", WRITERS)
def test_a_conversion_changes_nothing(to, tmp_path):
    rounded = each_annotation(lambda a: a.update(bbox=[v + 0.37 for v in a["bbox"]]))
    old = b.build("coco", tmp_path / "old", rounded, b.annotation(bbox=[140, 63, 37, 33]))
    dsguard.convert(old, tmp_path / "new", to=to)
    assert dsguard.diff(old, tmp_path / "new").same
    assert dsguard.diff(tmp_path / "new", old).same


def test_a_pixel_is_a_change_across_formats(tmp_path):
    found = dsguard.diff(b.build("yolo", tmp_path / "a"), b.build("voc", tmp_path / "b", b.voc(box=(95, 64, 130, 96))))
    [change] = found.changes
    assert (change.kind, str(change.old), str(change.new)) == ("box-moved", f"{b.YOLO}:2", f"{b.XML}:7")
    assert change.message == "bicycle at (93, 63)-(130, 96) is now at (94, 63)-(130, 96)"


def test_a_converter_that_ignores_vocs_origin_moves_no_box(tmp_path):
    def as_written(annotation):
        x, y, w, h = annotation["bbox"]
        annotation["bbox"] = [x + 1, y + 1, w - 1, h - 1]

    new = b.build("coco", tmp_path / "b", each_annotation(as_written), b.annotation(bbox=[97, 64, 36, 32]))
    found = dsguard.diff(b.build("voc", tmp_path / "a"), new)
    assert (counts(found), "first pixel" in found.not_compared[0]) == ({"box-moved": 1}, True)


def test_what_a_format_cannot_hold_is_named_and_is_no_change(tmp_path):
    old = b.build("kitti", tmp_path / "old", b.kitti(name="DontCare"))
    dsguard.convert(old, tmp_path / "new", to="voc")
    found = dsguard.diff(old, tmp_path / "new")
    assert found.same
    assert [each.partition(" that")[0].partition(",")[0] for each in found.not_compared] == [
        "the pixels of 8 images",
        "ignore regions (1)",
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([b.edit_json(lambda document: random.Random(0).shuffle(document["annotations"]))], {}),
        ([b.annotation(id=5, area=1)], {}),
        ([b.annotation(bbox=[93.5, 63, 37, 33])], {"box-moved": 1}),
        ([b.annotation(bbox=[130, 63, -37, 33])], {"box-moved": 1}),
        ([b.annotation(bbox=[50, 70, 20, 20])], {"box-added": 1, "box-removed": 1}),
        ([b.annotation(bbox=[95, 63, 37, 33], category_id=1)], {"box-moved": 1, "box-relabelled": 1}),
        ([b.annotation(iscrowd=1)], {"box-edited": 1}),
        ([b.annotation(attributes={"occluded": True})], {"box-edited": 1}),
        ([b.annotation(segmentation=[[*SQUARE[:6], 93, 90]])], {"box-edited": 1}),
        ([b.annotation(segmentation=box_rle())], {}),
        ([b.annotation(keypoints=[97, 65, 2])], {"box-edited": 1}),
        ([b.move(b.JPEG, "images/train/x.jpg"), b.image(file_name="x.jpg")], {"image-renamed": 1}),
        ([b.add(b.JPEG, b.picture(12))], {"image-edited": 1}),
        (
            [b.remove(b.JPEG), b.add("images/train/x.jpg", b.picture(12)), b.image(file_name="x.jpg")],
            {"image-added": 1, "image-removed": 1},
        ),
        ([b.rewrite("annotations/*", lambda text: text.replace('"car"', '"auto"'))], {"class-renamed": 1}),
        ([declare(id=4, name="bus"), b.annotation(category_id=4)], {"class-added": 1, "box-relabelled": 1}),
        (
            [b.rewrite("annotations/*", lambda text: text.replace('"car"', '"person"'))],
            {"class-removed": 1, "box-relabelled": 5},
        ),
    ],
)
def test_each_kind(changes, expected, tmp_path):
    found = changed(tmp_path, "coco", *changes, both=[every_mask([SQUARE]), with_keypoints(95, 65, 2)])
    assert (counts(found), found.same) == (expected, not expected)
    validator("diff").validate(json.loads(found.to_json()))


@pytest.mark.parametrize(("mask", "expected"), [([[*SQUARE[:6], 93, 90]], {"box-edited": 1}), (box_rle(), {})])
def test_masks_whose_hashes_differ_are_read_again(mask, expected, tmp_path):
    shuffled = b.edit_json(lambda document: random.Random(0).shuffle(document["annotations"]))
    found = changed(tmp_path, "coco", b.annotation(segmentation=mask), shuffled, both=[every_mask([SQUARE])])
    assert counts(found) == expected


def test_a_resized_image_keeps_its_boxes(tmp_path):
    def doubled(document):
        document["images"][3].update(width=2 * b.W, height=2 * b.H)
        for each in document["annotations"][6:8]:
            each["bbox"] = [2 * value for value in each["bbox"]]

    found = changed(tmp_path, "coco", b.edit_json(doubled), b.add(b.JPEG, b.picture(3).resize((2 * b.W, 2 * b.H))))
    assert [each.message for each in found.changes] == ["img_003.jpg went from 160x120 to 320x240"]


def test_an_evaluation_image_that_is_now_trained_on(tmp_path):
    copied = [
        b.copy(f"{top}/val/img_007.{end}", f"{top}/train/x.{end}")
        for top, end in (("images", "jpg"), ("labels", "txt"))
    ]
    found = changed(tmp_path, "yolo", *copied)
    assert (counts(found), found.warnings[0][:41]) == ({"image-added": 1}, "1 old evaluation image is now trained on,")


def test_what_could_not_be_read_is_not_called_the_same(tmp_path):
    found = changed(tmp_path, "kitti", both=[b.line(b.KITTI, 2, "car 0 0\n")])
    assert (counts(found), found.same, len(found.not_compared)) == ({}, False, 2)


def test_without_images_namesakes_are_told_apart_by_their_split(tmp_path):
    both = [b.copy("labels/val/img_007.txt", "labels/val/img_003.txt")]
    found = changed(tmp_path, "yolo", b.yolo("0 0.696875 0.6625 0.23125 0.275"), both=both, labels_only=True)
    assert [(each.old, each.new, each.boxes) for each in found.class_changes] == [("bicycle", "person", 1)]
    assert counts(found) == {"box-relabelled": 1}


def test_the_command_and_its_page(tmp_path):
    old, new = b.build("voc", tmp_path / "old"), b.build("voc", tmp_path / "new", b.voc(name="&lt;b&gt;x"))
    assert run("diff", old, old).exit_code == 0
    assert run("diff", old, new, "--map", "<b>x=bicycle").exit_code == 0
    done = run("diff", old, new, "--html", tmp_path / "diff.html")
    assert (done.exit_code, f"{b.XML}:7  bicycle at (93, 63)-(130, 96) is now <b>x" in done.stdout) == (1, True)
    page = (tmp_path / "diff.html").read_text()
    assert ("<b>x" in page, page.count("<image "), "before · train" in page, "after · train" in page) == (
        False,
        2,
        True,
        True,
    )
