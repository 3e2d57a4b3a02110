"""An export means what its tool meant, and a conversion keeps each shape on its object."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import dsguard
from dsguard.images.orientation import without_orientation
from tests import builders as b
from tests.loading.test_account import cvat_file, task
from tests.rules.changes import declare, every_mask


def annotations(source, folder, **options):
    dsguard.convert(source, folder, to="coco", **options)
    return json.loads(min(folder.glob("annotations/*.json")).read_text())["annotations"]


def ring_in(path):
    return np.array(path.read_text().splitlines()[1].split()[1:], float).reshape(-1, 2) * [b.W, b.H]


def test_grouped_shapes_are_one_object(tmp_path):
    rings = [[[x, 20], [x + 40, 20], [x + 40, 70]] for x in (10, 80)]
    shapes = [{"label": "car", "points": ring, "group_id": 3, "shape_type": "polygon"} for ring in rings]
    b.put(tmp_path / "labelme/a.json", {"imagePath": "a.jpg", "imageWidth": b.W, "imageHeight": b.H, "shapes": shapes})
    points = (";".join(f"{x},{y}" for x, y in ring) for ring in rings)
    polygons = "".join(f'<polygon label="car" group_id="3" points="{each}"/>' for each in points)
    b.put(tmp_path / "cvat/annotations.xml", cvat_file("a.jpg", polygons))
    for name in ("labelme", "cvat"):
        [record] = annotations(tmp_path / name, tmp_path / f"{name}-out", labels_only=True)
        assert (record["bbox"], len(record["segmentation"])) == ([10, 20, 110, 50], 2)


def test_a_cvat_frame_has_no_extension(tmp_path):
    b.put(tmp_path / "annotations.xml", cvat_file("frame_000000"))
    b.put(tmp_path / "images/frame_000000.PNG", b.encoded(0, "PNG"))
    assert dsguard.load(tmp_path).images["path"].to_pylist() == ["images/frame_000000.PNG"]


@pytest.mark.parametrize("start", ["s3://bucket/", "gs://bucket/all/", "/data/local-files/?d="])
def test_a_url_keeps_its_folders(start, tmp_path):
    for i, name in enumerate(["north/1.jpg", "south/1.jpg"]):
        b.put(tmp_path / name, b.encoded(i, "JPEG"))
    b.put(tmp_path / "export.json", [task(1, f"{start}south/1.jpg"), task(2, f"{start}north/1.jpg")])
    assert dsguard.load(tmp_path).images["path"].to_pylist() == ["south/1.jpg", "north/1.jpg"]


@pytest.mark.parametrize("through", [None, "coco", "parquet"])
def test_a_rotation_attribute_turns_the_box_once(through, tmp_path):
    source = b.build(
        "coco", tmp_path / "in", b.annotation(bbox=[70, 55, 60, 10], attributes={"rotation": 90}, area=600)
    )
    if through:
        source = dsguard.convert(source, tmp_path / "between", to=through).destination
    dsguard.convert(source, tmp_path / "out", to="yolo", shapes="obb")
    ring = ring_in(tmp_path / "out" / b.YOLO)
    assert [*ring.min(axis=0), *ring.max(axis=0)] == pytest.approx([95, 30, 105, 90], abs=0.01)


def test_a_polygon_is_cut_at_the_border(tmp_path):
    changes = every_mask([[80, 12, 240, 108, 80, 108]]), b.annotation(bbox=[80, 12, 160, 96], area=7680)
    dsguard.convert(b.build("coco", tmp_path / "in", *changes), tmp_path / "out", to="yolo", shapes="polygon")
    assert ring_in(tmp_path / "out" / b.YOLO).round(2).tolist() == [[80, 12], [160, 60], [160, 108], [80, 108]]


@pytest.mark.parametrize("to", b.WRITTEN)
@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_box_drawn_on_the_stored_pixels_stays_on_its_object(to, mode, tmp_path):
    source = b.build("coco", tmp_path / "in", b.turn_by_exif((b.W, b.H)))
    before = b.snapshot(source)
    assert dsguard.convert(source, tmp_path / "out", to=to, image_mode=mode).changes["cleared-orientations"] == 1
    [written] = (tmp_path / "out").rglob("img_003.jpg")
    assert ImageOps.exif_transpose(Image.open(written)).tobytes() == Image.open(source / b.JPEG).tobytes()
    assert (dsguard.check(tmp_path / "out").findings, b.snapshot(source)) == ([], before)


@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
@pytest.mark.parametrize("turn", [False, True])
def test_clearing_the_orientation_loses_no_pixel(suffix, orientation, turn, tmp_path):
    picture, path = b.picture(3), tmp_path / f"a.{suffix}"
    picture.getexif()[0x0112] = orientation
    picture.save(path, exif=picture.getexif(), lossless=True)
    picture.info["exif"] = picture.getexif().tobytes()
    b.put(path, without_orientation(path.read_bytes(), turn_pixels=turn))
    expected = ImageOps.exif_transpose(picture) if turn else picture
    assert np.array_equal(ImageOps.exif_transpose(Image.open(path)), expected)


def test_merged_categories_keep_the_id_in_use(tmp_path):
    source = b.build("coco", tmp_path / "in", declare(position=0, id=0, name="car"))
    assert dsguard.convert(source, tmp_path / "out", to="coco").category_ids == {"car": 2, "person": 1, "bicycle": 3}


@pytest.mark.parametrize(("to", "regions"), [("coco", 6), ("kitti", 6), ("parquet", 6), ("yolo", 0)])
def test_mapping_to_dontcare_makes_ignore_regions(to, regions, tmp_path):
    source, options = b.build("voc", tmp_path / "in"), {"map": {"bicycle": "DontCare"}}
    result = dsguard.convert(source, tmp_path / "out", to=to, **options)
    assert (result.ignore_regions, sorted(result.classes)) == (regions, ["car", "person"])
    assert result.losses.get("ignore-regions", 0) == 6 - regions
    assert dsguard.stats(source, **options).left_out.ignore_regions == 6
