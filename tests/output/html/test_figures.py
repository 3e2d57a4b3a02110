import base64
import io
import math
import shutil

import pytest
from PIL import Image, ImageChops, ImageStat

from dsguard.core.classes import ClassChoice
from dsguard.core.options import CheckOptions, ReadOptions
from dsguard.output.html import illustrator, listing
from dsguard.output.html.geometry import Rect
from dsguard.parallel import Runner
from dsguard.storage import LocalStorage
from tests import builders as b
from tests.inspecting import inspect_dataset
from tests.output.html.suspecting import suspected

NOTHING_LISTED = ClassChoice(["dog"])
TINY = b.annotation(bbox=[100, 70, 0, 4], area=1)


def listed(root, classes=None, before_drawing=lambda: None, **read):
    inspection = inspect_dataset(root, ReadOptions(**read), CheckOptions(classes or ClassChoice()))
    before_drawing()
    return listing.list_findings(inspection.context, inspection.report().sections, lambda _: 1, Runner(1))


def group_of(found, rule):
    [group] = [group for group in found.groups if group.section.rule == rule]
    return group


def entry_of(found, rule):
    [entry] = group_of(found, rule).entries
    return entry


def marks_in_pixels(figure, size=(b.W, b.H)):
    """Back from the figure's units, by where the image lies in it."""
    frame, scale = figure.frame, size[0] / figure.frame.width
    return {
        mark.kind: tuple(
            round((at - start) * scale) for at, start in zip(mark.rect, (frame.x0, frame.y0) * 2, strict=True)
        )
        for mark in figure.marks
    }


def looks_like(url, expected):
    shown = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("L")
    return (
        shown.size == expected.size and ImageStat.Stat(ImageChops.difference(shown, expected.convert("L"))).mean[0] < 6
    )


@pytest.mark.parametrize(
    ("fmt", "change", "rule", "box"),
    [
        ("kitti", b.kitti(box=(130, 63, 93, 96)), "inverted-box", (93, 63, 130, 96)),
        ("voc", b.voc(box=(171, 11, 200, 50)), "box-outside-image", (170, 10, 200, 50)),
        ("yolo", b.yolo("7 0.5 0.5 0.25 0.5"), "label-out-of-range", (60, 30, 100, 90)),
        ("coco", b.annotation(iscrowd="perhaps"), "malformed-record", (93, 63, 130, 96)),
    ],
)
def test_the_offending_box_is_drawn_on_its_image(fmt, change, rule, box, tmp_path):
    found = listed(b.build(fmt, tmp_path, change))
    entry = entry_of(found, rule)
    [figure] = entry.figures
    assert marks_in_pixels(figure) == {"offender": box}
    assert ([name.boxes.name for name in figure.names], entry.splits) == (["car"], ("train",))
    assert [path.count("Z") for _, path in figure.other_boxes] == [1]
    assert looks_like(found.pictures[figure.cut], b.picture(3))


def test_a_tiny_box_gets_a_close_up(tmp_path):
    found = listed(b.build("coco", tmp_path, TINY))
    whole, close_up = entry_of(found, "empty-box").figures
    window = marks_in_pixels(whole)["close-up"]
    assert (window, close_up.marks[0].rect) == ((80, 52, 120, 92), Rect(500, 450, 500, 550))
    assert looks_like(found.pictures[close_up.cut], b.picture(3).crop(window))


def test_exif_rotation_is_applied(tmp_path):
    found = listed(b.build("coco", tmp_path, b.turn_by_exif((b.H, b.W)), TINY))
    upright = b.picture(3).resize((b.H, b.W)).transpose(Image.Transpose.ROTATE_270)
    whole, close_up = entry_of(found, "empty-box").figures
    assert looks_like(found.pictures[whole.cut], upright)
    assert looks_like(found.pictures[close_up.cut], upright.crop(close_up.cut.part))


@pytest.mark.parametrize(
    ("fmt", "change", "rule", "captions"),
    [
        (
            "coco",
            b.copy(b.JPEG, "images/val/img_007.jpg"),
            "split-leak",
            ["val · images/val/img_007", "train · images/train/img_003"],
        ),
        (
            "voc",
            b.add("ImageSets/Main/test.txt", "img_003\n"),
            "split-leak",
            ["test · JPEGImages/img_003", "train · JPEGImages/img_003"],
        ),
        (
            "yolo",
            b.copy("images/train/img_000.jpg", b.JPEG),
            "duplicate-image",
            ["train · images/train/img_003", "train · images/train/img_000"],
        ),
        (
            "yolo",
            b.add("images/val/img_007.jpg", b.picture(3).resize((640, 640))),
            "near-duplicate-leak",
            ["val · images/val/img_007", "train · images/train/img_003"],
        ),
    ],
)
def test_a_pair_is_shown_side_by_side(fmt, change, rule, captions, tmp_path):
    entry = entry_of(listed(b.build(fmt, tmp_path, change)), rule)
    assert [figure.caption.removesuffix(".jpg") for figure in entry.figures if figure.cut] == captions
    assert set(entry.splits) == {caption.split()[0] for caption in captions}


@pytest.mark.parametrize(
    ("name", "rule", "label"), [("car", "duplicate-box", "car"), ("bicycle", "conflicting-labels", "bicycle and car")]
)
def test_a_repeated_box_is_shown_with_the_first(name, rule, label, tmp_path):
    entry = entry_of(listed(b.build("kitti", tmp_path, b.kitti(name, (11, 13, 44, 50)))), rule)
    assert [(mark.kind, mark.label) for mark in entry.figures[0].marks] == [("partner", ""), ("offender", label)]
    assert set(entry.classes) == {"car", name}


def test_a_wrong_size_and_a_stray_mask_are_outlined(tmp_path):
    [figure] = entry_of(listed(b.build("coco", tmp_path / "size", b.image(width=200))), "size-mismatch").figures
    assert marks_in_pixels(figure) == {"declared": (0, 0, 200, b.H)}
    root = b.build("coco", tmp_path / "mask", b.annotation(segmentation=[[10, 10, 40, 10, 40, 30]]))
    assert marks_in_pixels(entry_of(listed(root), "mask-box-mismatch").figures[0])["mask"] == (10, 10, 40, 30)


@pytest.mark.parametrize(
    ("box", "note"),
    [([1, 2, math.nan, 4], "no four finite numbers"), ([1e30, 1e30, 1e30, 1e30], "too far outside")],
)
def test_a_box_that_cannot_be_drawn_says_so(box, note, tmp_path):
    [figure] = listed(b.build("coco", tmp_path, b.annotation(bbox=box))).groups[0].entries[0].figures
    assert (figure.marks, figure.frame.width) == ([], 1000)
    assert note in figure.notes[0]


def test_a_crowded_image_says_how_many_boxes_are_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(illustrator, "_MOST_OTHER_BOXES", 1)
    found = listed(b.build("coco", tmp_path, b.image(width=200)))
    assert entry_of(found, "size-mismatch").figures[0].notes == ["Boxes drawn: 1 of 2"]


def test_a_line_that_cannot_be_read_still_shows_its_image(tmp_path):
    found = listed(b.build("kitti", tmp_path, b.line(b.KITTI, 2, "car 1 2\n")))
    assert entry_of(found, "malformed-record").figures[0].cut.path == "train/image_2/img_003.png"


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_labels_only_opens_no_image(fmt, tmp_path, monkeypatch):
    opened, read = [], LocalStorage.read
    monkeypatch.setattr(LocalStorage, "read", lambda self, path, *more: opened.append(path) or read(self, path, *more))
    found = listed(b.build(fmt, tmp_path), NOTHING_LISTED, labels_only=True)
    assert [entry.figures[0].marks[0].kind for entry in group_of(found, "unlisted-class").entries] == ["offender"] * 16
    assert (found.pictures, [path for path in opened if path.endswith((".jpg", ".png"))]) == ({}, [])


@pytest.mark.parametrize(("change", "note"), [(b.truncate(b.JPEG), "not decode"), (b.remove(b.JPEG), "not found")])
def test_a_bad_image_is_left_blank(change, note, tmp_path):
    found = listed(b.build("coco", tmp_path, TINY, change))
    assert note in entry_of(found, "empty-box").figures[0].notes[0]
    assert found.pictures == {}


def test_an_image_that_goes_after_the_check_is_left_blank(tmp_path):
    found = listed(b.build("coco", tmp_path, TINY), before_drawing=(tmp_path / b.JPEG).unlink)
    assert entry_of(found, "empty-box").figures[0].notes == ["The image could not be read again"]


def test_a_link_out_of_the_dataset_is_shown_only_if_trusted(tmp_path):
    root = b.build("coco", tmp_path / "data", TINY, b.move(b.JPEG, "../private/photo.jpg"))
    (root / b.JPEG).symlink_to(tmp_path / "private/photo.jpg")
    assert listed(root).pictures == {}
    assert len(listed(root, images=tmp_path).pictures) == 2


def test_pictures_come_out_of_a_zip(tmp_path):
    found = listed(shutil.make_archive(tmp_path / "data", "zip", b.build("coco", tmp_path / "in", TINY)))
    assert looks_like(found.pictures[entry_of(found, "empty-box").figures[0].cut], b.picture(3))


def test_every_rule_split_and_class_gets_a_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_LISTED", 16)
    monkeypatch.setattr(listing, "MOST_DRAWN", 10)
    found = listed(b.build("coco", tmp_path, b.copy(b.JPEG, "images/train/img_000.jpg")), NOTHING_LISTED)
    many = group_of(found, "unlisted-class")
    assert sum(len(group.entries) for group in found.groups) == 16
    assert entry_of(found, "duplicate-image").figures
    assert len({(entry.splits, entry.classes) for entry in many.entries if entry.figures}) == 6
    assert (many.unlisted, many.undrawn) == (16 - len(many.entries), sum(not e.figures for e in many.entries))


def test_pictures_stay_within_their_bytes_and_are_shared(tmp_path, monkeypatch):
    root = b.build("coco", tmp_path)
    assert len(listed(root, NOTHING_LISTED).pictures) == 8
    monkeypatch.setattr(listing, "PICTURE_BYTES", 20_000)
    found = listed(root, NOTHING_LISTED)
    assert 10_000 < sum(map(len, found.pictures.values())) <= 20_000
    assert group_of(found, "unlisted-class").undrawn > 0


def audited(root):
    inspection = suspected(inspect_dataset(root))
    return listing.list_findings(inspection.context, inspection.report().sections, lambda _: 1, Runner(1))


def test_a_suggestion_is_drawn_and_a_small_one_gets_a_close_up(tmp_path):
    found = audited(b.build("coco", tmp_path))
    relabelled = group_of(found, "suspect-class").entries[1].figures[0]
    assert [(mark.kind, mark.label) for mark in relabelled.marks] == [
        ("offender", "bicycle"),
        ("suggested", "→ person"),
    ]
    missing = entry_of(found, "suspect-missing-box")
    whole, close_up = missing.figures
    assert (marks_in_pixels(whole)["suggested"], missing.classes) == ((70, 20, 78, 30), ("person",))
    assert whole.marks[-1].label == "+ person"
    assert looks_like(found.pictures[close_up.cut], b.picture(5).crop(marks_in_pixels(whole)["close-up"]))
    [paired] = entry_of(found, "suspect-pairing").figures
    assert {(boxes.kind, boxes.name) for boxes, _ in paired.other_boxes} == {
        ("by-class", "person"),
        ("by-class", "car"),
    }


def test_a_ranking_keeps_its_order_and_loses_its_lowest_scores(tmp_path, monkeypatch):
    root = b.build("coco", tmp_path, b.remove("images/val/img_006.jpg"))  # the likeliest has no picture
    for most, scores in [(20, [0.63, 0.57, 0.51]), (6, [0.63, 0.57])]:
        monkeypatch.setattr(listing, "MOST_LISTED", most)
        assert [each.finding.score for each in group_of(audited(root), "suspect-class").entries] == pytest.approx(
            scores
        )
