"""Every file that could hold labels is read, reported or passed over with a reason."""

import json
import os
import time

import pytest

import dsguard
from dsguard.api import checks
from dsguard.formats import FORMATS
from dsguard.formats.common.foreign import SUFFIXES
from dsguard.operations.writing import dataset as writing
from tests import builders as b
from tests.rules.case import quiet

OTHER_LABELS = {
    "xml": b.voc_file(20),
    "txt": b.kitti_file(20),
    "json": json.dumps({"boxes": [[1, 2, 30, 40]], "image": "img_020.jpg"}),
    "csv": "filename,xmin,ymin,xmax,ymax\nimg_020.jpg,1,2,30,40\n",
    "jsonl": '{"file_name": "img_020.jpg", "objects": {"bbox": [[1, 2, 30, 40]]}}\n',
}


def task(i, name=None, *, is_done=True):
    value = {"x": 10, "y": 10, "width": 20, "height": 20, "rectanglelabels": ["car"]}
    result = {"type": "rectanglelabels", "original_width": b.W, "original_height": b.H, "value": value}
    return {"id": i, "data": {"image": name or f"{i}.jpg"}, "annotations": [{"result": [result]}] * is_done}


def cvat_file(name, shapes='<box label="car" xtl="1" ytl="1" xbr="30" ybr="30"/>'):
    image = f'<image id="0" name="{name}" width="{b.W}" height="{b.H}">{shapes}</image>'
    return f"<annotations><version>1.1</version>{image}</annotations>"


@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize("folder", ["", "day2/", "more/labels/"])
def test_no_file_is_left_out_of_the_account(fmt, folder, tmp_path):
    quiet(fmt).build(tmp_path)
    for suffix, text in OTHER_LABELS.items():
        b.put(tmp_path / f"{folder}img_020.{suffix}", text)
        b.put(tmp_path / f"{folder}broken.{suffix}", b"\0\1\2")
        b.put(tmp_path / f"{folder}empty.{suffix}", "")
    b.put(tmp_path / f"{folder}img_020.jpg", b.encoded(20, "JPEG"))
    report = dsguard.check(tmp_path, format=fmt, max_findings=0)
    used = dsguard.load(tmp_path, format=fmt, skip_invalid=True).inventory.used
    known = {*used, *report.dataset.passed_over, *(finding.file for finding in report.findings)}
    files = [path for path in b.snapshot(tmp_path) if path.endswith(SUFFIXES)]
    assert [path for path in files if not {path, path.rpartition("/")[0]} & known] == []


@pytest.mark.parametrize("fmt", b.FORMATS)
@pytest.mark.parametrize("suffix", ["json", "csv", "jsonl"])
def test_unread_labels_are_a_warning_and_a_loss(fmt, suffix, tmp_path):
    source = b.build(fmt, tmp_path / "in", b.add(f"more.{suffix}", OTHER_LABELS[suffix]))
    assert [(f.rule, f.file) for f in dsguard.check(source).findings] == [("unread-labels", f"more.{suffix}")]
    assert dsguard.convert(source, tmp_path / "out", to="parquet").losses == {"unread-label-files": 1}


@pytest.mark.parametrize("write", [lambda i: ("json", [task(i)]), lambda i: ("xml", cvat_file(f"{i}.jpg"))])
def test_every_export_file_is_read(write, tmp_path):
    for i in range(70):
        suffix, content = write(i)
        b.put(tmp_path / f"{i}.{suffix}", content)
    assert dsguard.check(tmp_path, labels_only=True).dataset.annotations == 70


def test_an_export_may_start_with_unlabelled_tasks(tmp_path):
    b.put(tmp_path / "train.json", [task(0)])
    b.put(tmp_path / "val.json", [*(task(i, is_done=False) for i in range(2, 2000)), task(1)])
    assert dsguard.check(tmp_path, labels_only=True).dataset.annotations == 2


@pytest.mark.parametrize(
    ("fmt", "labels", "image"),
    [
        ("voc", "Annotations/day2/a.xml", "JPEGImages/day2/a.jpg"),
        ("kitti", "test/label_2/a.txt", "test/image_2/a.png"),
        ("yolo", "labels/test/a.txt", "images/test/a.jpg"),
    ],
)
def test_a_folder_whose_labels_are_all_damaged_is_reported(fmt, labels, image, tmp_path):
    b.build(fmt, tmp_path, b.add(labels, b"\0" * 99), b.add(image, b.picture(20)))
    assert labels in {finding.file for finding in dsguard.check(tmp_path).findings if finding.severity == "error"}


def test_a_frames_other_files_are_carried_into_kitti_and_counted_elsewhere(tmp_path):
    source = b.build("kitti", tmp_path / "in", b.add("train/velodyne/img_003.bin", b"cloud"))
    assert dsguard.convert(source, tmp_path / "kitti", to="kitti").losses == {}
    assert (tmp_path / "kitti/train/velodyne/img_003.bin").read_bytes() == b"cloud"
    assert dsguard.convert(source, tmp_path / "coco", to="coco").losses == {"frame-files:velodyne": 1}


def _edit(root):
    b.kitti("car")(root)
    os.utime(root / b.KITTI, ns=(time.time_ns(),) * 2)


def _add(root):
    b.put(root / "train/label_2/img_020.txt", b.kitti_file(2))
    os.utime(root / "train/label_2", ns=(time.time_ns(),) * 2)


@pytest.mark.parametrize("change", [_edit, _add, b.remove("val/image_2/img_006.png")])
@pytest.mark.parametrize("module", [checks, writing])
def test_a_source_that_changes_is_noticed(change, module, tmp_path, monkeypatch):
    source, run_rules = b.build("kitti", tmp_path / "in"), module.run_rules
    monkeypatch.setattr(module, "run_rules", lambda *arguments: (run_rules(*arguments), change(source))[0])
    with pytest.raises(dsguard.UsageError, match=r"changed during the run|cannot be read"):
        dsguard.check(source) if module is checks else dsguard.convert(source, tmp_path / "out", to="coco")
    assert not (tmp_path / "out").exists()
