import json
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from pycocotools.coco import COCO

import dsguard
from dsguard.formats import FORMATS, WRITERS
from tests import builders as b
from tests.rules.cases import FIRES, SQUARE, box_rle, every_mask, text_image_ids, with_keypoints


@pytest.fixture
def convert(tmp_path):
    def run(source, target, *changes, **options):
        root = b.build(source, tmp_path / "in", *changes)
        return dsguard.convert(root, tmp_path / "out", to=target, **options)

    return run


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def written(out):
    return json.loads((out / b.JSON).read_text())


@pytest.mark.parametrize("source", b.FORMATS)
@pytest.mark.parametrize("target", b.WRITTEN)
def test_every_pair_keeps_boxes_and_splits(source, target, convert, out):
    result = convert(source, target)
    assert (result.images, result.annotations, result.splits) == (8, 16, {"train": 6, "val": 2})
    assert b.boxes_of(dsguard.load(out)) == b.expected_boxes()
    assert dsguard.check(out).findings == []


def test_pycocotools_reads_the_output(convert, out):
    convert("voc", "coco")
    coco = COCO(out / b.JSON)
    [image] = [image for image in coco.imgs.values() if image["file_name"] == "img_003.jpg"]
    found = [(coco.cats[a["category_id"]]["name"], a["bbox"], a["area"]) for a in coco.imgToAnns[image["id"]]]
    assert found == [("car", [11, 13, 33, 37], 33 * 37), ("bicycle", [93, 63, 37, 33], 37 * 33)]
    assert Image.open(out / "images/train/img_003.jpg").size == (image["width"], image["height"])


@pytest.mark.parametrize(("origin", "corners"), [("auto", ["94", "64", "130", "96"]), (0, ["93", "63", "130", "96"])])
def test_voc_is_written_from_the_chosen_origin(origin, corners, convert, out):
    convert("coco", "voc", voc_origin=origin)
    assert [side.text for side in ET.parse(out / b.XML).findall("object")[1].find("bndbox")] == corners
    assert b.boxes_of(dsguard.load(out)) == b.expected_boxes()


def test_kitti_survives_coco_whole(convert, out, tmp_path):
    rows = b.kitti_row("car", (11.11, 13, 50.1, 40.07)) + b.kitti_row("DontCare", (1, 2, 30, 40))
    assert not convert("kitti", "coco", b.add(b.KITTI, rows), b.add("train/calib/img_003.txt", "P0: 1 2\n")).losses
    assert written(out)["annotations"][6]["bbox"] == [11.11, 13, 38.99, 27.07]
    assert written(out)["images"][3]["ignore_regions"][0]["bbox"] == [1, 2, 29, 38]
    dsguard.convert(out, tmp_path / "back", to="kitti")
    assert b.snapshot(tmp_path / "back/train") == b.snapshot(tmp_path / "in/train")


def test_dontcare_is_written_last(convert, out):
    convert("kitti", "kitti", b.line(b.KITTI, 1, b.kitti_row("DontCare", (1, 2, 30, 40))))
    assert [row.split()[0] for row in (out / b.KITTI).read_text().splitlines()] == ["bicycle", "DontCare"]


def test_coco_survives_coco_whole(convert, out, tmp_path):
    changes = every_mask(box_rle()), with_keypoints(95, 65, 2, 0, 0, 0), b.image(license=3)
    result = convert("coco", "coco", *changes, b.annotation(bbox=[93.1, 63.2, 36.99, 32.7], track={"a": [1]}))
    assert (result.losses, result.changes) == ({"other-declarations": 1}, {})
    assert written(out) == written(tmp_path / "in")


def test_voc_flags_and_parts_survive_coco(convert, out, tmp_path):
    part = "<part><name>w</name><bndbox><xmin>95</xmin><ymin>80</ymin><xmax>110</xmax><ymax>96</ymax></bndbox></part>"
    convert("voc", "coco", b.voc(more=f"<difficult>1</difficult><actions><jump>1</jump></actions>{part}"))
    assert not dsguard.convert(out, tmp_path / "back", to="voc").losses.keys() - {"ids", "category-field:supercategory"}
    element = ET.parse(tmp_path / "back" / b.XML).findall("object")[1]
    assert [element.findtext(path) for path in ("difficult", "actions/jump", "part/bndbox/xmin")] == ["1", "1", "95"]


def test_unlisted_classes_stop_the_conversion(convert, out):
    with pytest.raises(dsguard.DatasetError, match="--drop-unlisted") as refusal:
        convert("kitti", "coco", classes=["car"], skip_invalid=True)
    assert refusal.value.report.summary.by_rule["unlisted-class"] == 11
    assert not out.exists()


def test_classes_are_mapped_ordered_and_dropped(convert, out):
    result = convert("kitti", "coco", classes="bus,vehicle", map={"car": "vehicle"}, drop_unlisted=True)
    assert (result.category_ids, result.annotations) == ({"bus": 1, "vehicle": 2}, 5)
    assert (result.losses, result.changes) == ({"unlisted-boxes": 11}, {"mapped-boxes": 5})
    assert {record["category_id"] for record in written(out)["annotations"]} == {2}
    assert len(written(out)["images"]) == 6


@pytest.mark.parametrize("target", b.WRITTEN)
def test_class_order_and_unused_classes_are_kept(target, convert, out):
    convert("voc", target, classes="person,bus,car,bicycle")
    assert list(dsguard.check(out).dataset.classes) == ["person", "bus", "car", "bicycle"]


def test_splits_that_number_classes_differently_get_one_numbering(convert, out):
    def reverse_ids(document):
        for record in document["categories"]:
            record["id"] = 4 - record["id"]
        for record in document["annotations"]:
            record["category_id"] = 4 - record["category_id"]

    convert("coco", "coco", b.edit_json(reverse_ids, ("val",)))
    assert json.loads((out / b.VAL_JSON).read_text())["categories"] == written(out)["categories"]
    assert b.boxes_of(dsguard.load(out)) == b.expected_boxes()


@pytest.mark.parametrize("change", [b.annotation(id=0), b.annotation(id=9001), b.edit_json(text_image_ids)])
def test_ids_that_tools_cannot_use_are_renumbered(change, convert, out):
    assert any(kind.startswith("renumbered") for kind in convert("coco", "coco", change).changes)
    assert dsguard.check(out).findings == []
    assert b.boxes_of(dsguard.load(out)) == b.expected_boxes()


def test_other_lists_follow_renumbered_ids(convert, out):
    scenes = b.edit_json(lambda d: d.update(scenes=[{"image_id": "im103", "place": "road"}]))
    convert(
        "coco", "coco", b.edit_json(text_image_ids), b.image(neg_category_ids=[1, 3]), scenes, classes=b.NAMES[::-1]
    )
    assert written(out)["scenes"] == [{"image_id": 4, "place": "road"}]
    assert written(out)["images"][3]["neg_category_ids"] == [3, 1]


def test_a_missing_area_is_the_masks(convert, out):
    convert("coco", "coco", every_mask([SQUARE[:6]]), b.without("annotations", "area"))
    assert written(out)["annotations"][7]["area"] == 37 * 33 / 2


SPOILS_ALL_TRAINING = [*FIRES["malformed-record"][10:12], *FIRES["wrong-box-convention"][:5]]
ERRORS = [
    pytest.param(case, id=f"{rule}-{at}")
    for rule, cases in FIRES.items()
    for at, case in enumerate(cases)
    if not case.options and rule != "empty-dataset"
]


@pytest.mark.parametrize("case", ERRORS)
def test_any_fault_is_refused_mended_carried_or_counted(case, convert, out, tmp_path):
    try:
        result = convert(case.format, "coco", *case.changes)
    except dsguard.DatasetError:
        assert not out.exists()
        if case in SPOILS_ALL_TRAINING:
            with pytest.raises(dsguard.DatasetError, match="empty-dataset"):
                dsguard.convert(tmp_path / "in", out, to="coco", skip_invalid=True)
            return
        result = dsguard.convert(tmp_path / "in", out, to="coco", skip_invalid=True)
        assert result.skipped
        assert result.losses
    errors = {finding.rule for finding in dsguard.check(out).findings if finding.severity == "error"}
    assert errors <= {finding.rule for finding in result.carried_over} | {"empty-dataset"}


def test_skipped_boxes_are_all_counted(convert):
    changes = (
        b.line(b.KITTI, 2, "car 1\n"),
        b.remove("val/image_2/img_006.png"),
        b.add("val/label_2/img_007.txt", b"\0"),
    )
    result = convert("kitti", "coco", *changes, skip_invalid=True)
    assert (result.images, result.annotations) == (6, 11)
    assert result.losses == {"unreadable-files": 1, "invalid-images": 2, "invalid-annotations": 3}
    assert [finding.rule for finding in result.skipped] == ["unreadable-file", "malformed-record", "missing-image"]


def test_what_voc_cannot_hold_is_counted(convert, out):
    rows = [("car", (-3, 1, 20, 30)), ("car", (5.2, 5, 20, 30)), ("car", (159, 5, 160, 30)), ("DontCare", (1, 1, 9, 9))]
    result = convert("kitti", "voc", b.add(b.KITTI, "".join(b.kitti_row(*row) for row in rows)))
    assert {kind: count for kind, count in result.losses.items() if "field" not in kind} == {
        "ignore-regions": 1,
        "clipped-boxes": 1,
        "rounded-boxes": 1,
        "widened-boxes": 1,
        "re-encoded-images": 8,
    }
    assert result.losses["annotation-field:dimensions"] == 17
    assert dsguard.check(out).findings == []
    assert Image.open(out / "JPEGImages/img_003.jpg").format == "JPEG"


def test_a_16_bit_picture_does_not_turn_white(convert, out):
    ramp = Image.fromarray(np.tile(np.linspace(0, 4095, b.W).astype(np.uint16), (b.H, 1)))
    convert("kitti", "voc", b.add("train/image_2/img_003.png", ramp))
    assert np.asarray(Image.open(out / "JPEGImages/img_003.jpg")).mean() == pytest.approx(127.5, abs=2)


@pytest.mark.parametrize(
    ("target", "kind"), [("kitti", "crowds-made-ignore-regions"), ("voc", "crowds-made-difficult")]
)
def test_masks_and_crowds_are_counted(target, kind, convert):
    losses = convert("coco", target, every_mask(box_rle()), b.annotation(iscrowd=1)).losses
    assert (losses["masks"], losses[kind]) == (16, 1)


@pytest.mark.parametrize(("mode", "crowds", "losses"), [("crowd", 3, {}), ("drop", 0, {"ignore-regions": 1})])
def test_ignore_regions(mode, crowds, losses, convert, out):
    assert convert("kitti", "coco", b.kitti("DontCare"), ignore_regions=mode).losses == losses
    assert sum(record["iscrowd"] for record in written(out)["annotations"]) == crowds
    assert "ignore_regions" not in written(out)["images"][3]


def test_a_class_name_that_kitti_cannot_hold_is_changed_openly(convert):
    result = convert("voc", "kitti", map={"car": "a b", "person": "a_b"})
    assert result.classes == ["bicycle", "a_b_2", "a_b"]
    assert "'a b' as 'a_b_2'" in result.remarks[-1]


@pytest.mark.parametrize("target", b.WRITTEN)
def test_names_neither_collide_nor_escape(target, convert, out, tmp_path):
    names = ["a/x.jpg", "b/x.jpg", "../../../x.jpg", "/x.jpg", "classes.jpg", ".hidden.jpg"]
    rename = b.edit_json(lambda d: [image.update(file_name=names.pop()) for image in d["images"]])
    convert("coco", target, rename, labels_only=True)
    if target == "yolo":
        dsguard.convert(out, out / "coco", to="coco", labels_only=True, image_size=(b.W, b.H))
        out /= "coco"
    assert [
        row[2:] for row in sorted(b.boxes_of(dsguard.load(out, labels_only=True)), key=lambda row: row[2:])
    ] == sorted(row[2:] for row in b.expected_boxes())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize("target", b.WRITTEN)
def test_an_image_in_two_lists_or_in_none_is_carried(target, convert, out):
    result = convert("voc", target, b.add("ImageSets/Main/val.txt", "img_003\nimg_006\n"))
    assert result.splits == dsguard.check(out).dataset.splits == {"train": 6, "val": 2, "unlisted": 1}


def test_a_size_is_never_made_up(convert, out, tmp_path):
    with pytest.raises(dsguard.UsageError, match="--image-size"):
        convert("kitti", "coco", labels_only=True)
    dsguard.convert(tmp_path / "in", out, to="coco", labels_only=True, image_size="640x480")
    assert written(out)["images"][0] == {"id": 1, "file_name": "img_000.png", "width": 640, "height": 480}
    assert not (out / "images").exists()


@pytest.mark.parametrize("mode", ["link", "symlink"])
def test_linked_images_come_with_a_warning(mode, convert, out, tmp_path):
    assert "links" in convert("coco", "coco", image_mode=mode).remarks[0]
    assert (out / b.JPEG).samefile(tmp_path / "in" / b.JPEG)


def test_a_wrong_output_is_not_reported_as_success(convert, out, monkeypatch):
    writer = FORMATS["kitti"].writer
    write = writer.write

    def write_wrongly(data, folder, *rest):
        write(data, folder, *rest)
        b.kitti(box=(93, 63, 131, 96))(folder)

    wrong = replace(FORMATS["kitti"], writer=replace(writer, write=write_wrongly))
    monkeypatch.setitem(FORMATS, "kitti", wrong)
    monkeypatch.setitem(WRITERS, "kitti", wrong.writer)
    with pytest.raises(dsguard.UsageError, match="did not read back"):
        convert("coco", "kitti")
    assert not out.exists()
