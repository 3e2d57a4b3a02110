"""The sample pictures and the sheets of crops on the page of `stats`."""

import base64
import io

import pytest
from PIL import Image, ImageColor

from dsguard.core.classes import ClassChoice
from dsguard.core.options import CheckOptions, ReadOptions
from dsguard.loading import load_dataset
from dsguard.output.html import gallery, sheets
from dsguard.parallel import Runner
from dsguard.rules.context import Context
from dsguard.storage import LocalStorage
from tests import builders as b


def gallery_of(root, classes=None, loaded=lambda: None, **read):
    data = load_dataset(root, ReadOptions(**read), Runner(1))
    loaded()
    return gallery.gallery_of(Context(data, CheckOptions(classes or ClassChoice())), lambda _: 1, Runner(1))


def crop_counts(found):
    return {sheet.name: len(sheet.crops) for sheet in found.sheets}


@pytest.mark.parametrize("fmt", ["coco", "yolo"])
def test_each_sheet_has_the_objects_of_its_class(fmt, tmp_path):
    found = gallery_of(b.build(fmt, tmp_path))
    assert (crop_counts(found), len(found.samples), found.omissions) == ({"bicycle": 6, "person": 5, "car": 5}, 8, [])
    for sheet, colour in zip(found.sheets, ("navy", "red", "white"), strict=True):
        for crop in sheet.crops:
            image = Image.open(io.BytesIO(base64.b64decode(crop.url.partition(",")[2])))
            median = [sorted(band.tobytes())[image.width * image.height // 2] for band in image.split()]
            assert median == pytest.approx(ImageColor.getrgb(colour), abs=70)


def test_classes_are_those_that_will_be_trained(tmp_path):
    found = gallery_of(b.build("coco", tmp_path), ClassChoice(["vehicle"], {"car": "vehicle"}, drop_unlisted=True))
    assert crop_counts(found) == {"vehicle": 5}
    assert {name.boxes.name for figure in found.samples for name in figure.names} == {"vehicle", "not counted"}


def test_polygons_and_keypoints_are_drawn_and_other_masks_are_named(tmp_path):
    shapes = b.annotation(segmentation=[[96, 64, 128, 64, 128, 96]], keypoints=[112, 80, 2, 0, 0, 0])
    coded = b.edit_json(lambda d: d["annotations"][6].update(segmentation={"size": [b.H, b.W], "counts": [b.H * b.W]}))
    figure = gallery_of(b.build("coco", tmp_path, shapes, coded)).samples[3]
    assert {mark.kind: mark.path for mark in figure.marks} == {
        "polygon": "M600.0 400.0L800.0 400.0M800.0 400.0L800.0 600.0M800.0 600.0L600.0 400.0",
        "keypoints": "M700.0 500.0L700.0 500.0",
    }
    assert figure.notes[0].startswith("1 mask or pose is not drawn")


@pytest.mark.parametrize(("limit", "value"), [("MOST_IMAGES", 1), ("MOST_PIXELS", b.W * b.H)])
def test_no_more_images_are_decoded_than_the_limits_allow(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, limit, value)
    monkeypatch.setattr(gallery, "MOST_SAMPLES", 2)
    opened, read = [], LocalStorage.read

    def watch():
        monkeypatch.setattr(
            LocalStorage, "read", lambda self, path, *more: opened.append(path) or read(self, path, *more)
        )

    found = gallery_of(b.build("coco", tmp_path), loaded=watch)
    assert len([path for path in opened if path.endswith(".jpg")]) == 2 + 1
    assert [figure.caption.split()[0] for figure in found.samples] == ["train", "val"]
    assert (len(found.sheets), found.omissions[0].startswith("1 class has no sheet")) == (2, True)


def test_every_class_gets_a_turn_within_the_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "CROP_BYTES", 8000)
    monkeypatch.setattr(gallery, "SAMPLE_BYTES", 20_000)
    found = gallery_of(b.build("coco", tmp_path))
    counts = list(crop_counts(found).values())
    assert (len(counts), max(counts) - min(counts) <= 1, sum(counts) < 16) == (3, True, True)
    assert 10_000 < sum(map(len, found.pictures.values())) <= 20_000


@pytest.mark.parametrize(
    ("change", "omission"),
    [
        (b.truncate(b.JPEG), "1 image is missing, damaged"),
        (b.image(width=200), "2 boxes cannot be cropped"),
        (b.turn_by_exif((b.W, b.H)), "2 boxes cannot be cropped"),
    ],
)
def test_what_cannot_be_cropped_truly_is_left_out_and_counted(change, omission, tmp_path):
    found = gallery_of(b.build("coco", tmp_path, change))
    assert (sum(crop_counts(found).values()), found.omissions[0].startswith(omission)) == (14, True)


def test_a_link_out_of_the_dataset_is_in_no_picture(tmp_path):
    root = b.build("coco", tmp_path / "data", b.move(b.JPEG, "../private/photo.jpg"))
    (root / b.JPEG).symlink_to(tmp_path / "private/photo.jpg")
    found = gallery_of(root)
    assert (sum(crop_counts(found).values()), len(found.pictures)) == (14, 7)
    assert found.omissions[0].startswith("2 crops are of images that are links")


def test_with_no_images_or_no_boxes(tmp_path):
    root = b.build("coco", tmp_path, b.edit_json(lambda document: document.update(annotations=[]), ("train", "val")))
    assert gallery_of(root, labels_only=True) == ([], {}, [], ["no image was opened, so there are no pictures"])
    found = gallery_of(root)
    assert (len(found.samples), found.sheets, found.omissions) == (8, [], [])
