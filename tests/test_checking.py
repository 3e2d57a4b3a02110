import pickle
import subprocess
import sys
import time

import pytest

import dsguard
from tests import builders as b

INVERTED = b.kitti(box=(130, 63, 93, 96))


def test_summary_of_what_was_read(tmp_path):
    dataset = dsguard.check(b.build("kitti", tmp_path, b.kitti("DontCare"))).dataset
    assert (dataset.format, dataset.images, dataset.annotations, dataset.ignore_regions) == ("kitti", 8, 16, 1)
    assert dataset.classes == {"bicycle": 5, "car": 5, "person": 5}
    assert dataset.splits == {"train": 6, "val": 2}


def test_findings_are_capped_and_counts_are_not(tmp_path):
    b.build("kitti", tmp_path)
    capped, whole = (dsguard.check(tmp_path, classes=["car"], max_findings=limit) for limit in (3, 0))
    assert (len(capped.findings), capped.truncated, len(whole.findings), whole.truncated) == (3, True, 11, False)
    assert capped.summary == whole.summary
    assert capped.findings == whole.findings[:3]


def test_fingerprint_survives_lines_moving_and_follows_content(tmp_path):
    [before] = dsguard.check(b.build("kitti", tmp_path, INVERTED)).findings
    b.line(b.KITTI, 1, lambda row: row + b.kitti_row("car", (50, 50, 70, 70)))(tmp_path)
    [moved] = dsguard.check(tmp_path).findings
    assert (moved.line, moved.fingerprint) == (3, before.fingerprint)
    b.line(b.KITTI, 3, b.kitti_row("bicycle", (131, 63, 93, 96)))(tmp_path)
    assert dsguard.check(tmp_path).findings[0].fingerprint != before.fingerprint


def test_fingerprint_survives_records_moving(tmp_path):
    b.build("coco", tmp_path, b.annotation(id=9001, bbox=[1]), b.image(width=5))
    before = {f.rule: f.fingerprint for f in dsguard.check(tmp_path).findings}
    b.edit_json(lambda d: (d["images"].reverse(), d["annotations"].insert(2, d["annotations"].pop())))(tmp_path)
    assert {f.rule: f.fingerprint for f in dsguard.check(tmp_path).findings} == before


def test_equal_records_have_different_fingerprints(tmp_path):
    b.build("kitti", tmp_path, INVERTED, b.line(b.KITTI, 2, lambda row: row * 2))
    assert len({f.fingerprint for f in dsguard.check(tmp_path).findings if f.rule == "inverted-box"}) == 2


def test_raise_for_errors(tmp_path):
    dsguard.check(b.build("kitti", tmp_path)).raise_for_errors()
    INVERTED(tmp_path)
    with pytest.raises(dsguard.DatasetError, match=f"{b.KITTI}:2") as raised:
        dsguard.check(tmp_path).raise_for_errors()
    assert pickle.loads(pickle.dumps(raised.value)).report.summary.errors == 1


def test_strict_fails_on_warnings(tmp_path):
    b.build("coco", tmp_path, b.annotation(id=0))
    assert (dsguard.check(tmp_path).ok, dsguard.check(tmp_path, strict=True).ok) == (True, False)


def test_to_pandas(tmp_path):
    frame = dsguard.check(b.build("kitti", tmp_path, INVERTED)).to_pandas()
    assert frame[["rule", "severity", "file", "line"]].values.tolist() == [["inverted-box", "error", b.KITTI, 2]]


def test_labels_only_lists_the_rules_it_skips(tmp_path):
    report = dsguard.check(b.build("coco", tmp_path, b.truncate(b.JPEG)), labels_only=True)
    assert report.ok
    assert {"missing-image", "corrupt-image"} <= set(report.summary.skipped_rules)


def test_load_refuses_to_lose_records_in_silence(tmp_path):
    b.build("kitti", tmp_path, b.line(b.KITTI, 2, "car 1 2\n"))
    with pytest.raises(dsguard.DatasetError, match="skip_invalid"):
        dsguard.load(tmp_path)
    assert len(dsguard.load(tmp_path, skip_invalid=True).annotations) == 15


def test_classes_from_a_file(tmp_path):
    names = b.put(tmp_path / "names.txt", "person\r\n\r\ncar\r\n")
    assert dsguard.check(b.build("voc", tmp_path / "data"), classes=names).summary.by_rule["unlisted-class"] == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "cocoo"}, "did you mean coco"),
        ({"format": "voc"}, "is kitti, not voc"),
        ({"classes": "a,b,a"}, "'a' twice"),
        ({"classes": "absent.txt"}, "cannot read the class list"),
        ({"classes": []}, "needs class names"),
        ({"classes": "car", "map": {"van": "Car"}}, "does not list"),
        ({"drop_unlisted": True}, "needs --classes"),
        ({"num_classes": 0}, "1 or more"),
        ({"voc_origin": 2}, "auto, 0, 1"),
        ({"images": "absent"}, "not a folder"),
        ({"images": ".", "labels_only": True}, "contradict"),
    ],
)
def test_wrong_options_are_named(options, message, tmp_path):
    with pytest.raises(dsguard.UsageError, match=message):
        dsguard.check(b.build("kitti", tmp_path), **options)


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_source_is_not_changed(fmt, tmp_path):
    before = b.snapshot(b.build(fmt, tmp_path / "in"))
    dsguard.check(tmp_path / "in")
    dsguard.convert(tmp_path / "in", tmp_path / "out", to="voc")
    assert b.snapshot(tmp_path / "in") == before


def test_check_imports_neither_pandas_nor_torch(tmp_path):
    roots = [str(b.build(fmt, tmp_path / fmt)) for fmt in b.FORMATS]
    script = f"import sys, dsguard\nfor root in {roots}: dsguard.check(root, classes='car')\nprint(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "pyarrow" in modules
    assert not {"pandas", "torch"} & set(modules)


def test_a_check_imports_no_other_format_and_no_trainer(tmp_path):
    script = f"import sys, dsguard\ndsguard.check({str(b.build('coco', tmp_path))!r})\nprint(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"dsguard.formats.yolo", "dsguard.formats.voc", "dsguard.trainers.detr", "yaml"} & set(modules)
    assert not {"pyarrow.compute", "xml.etree.ElementTree"} & set(modules)


def test_a_check_of_cached_images_imports_no_decoder(tmp_path):
    root = b.build("voc", tmp_path / "data")
    time.sleep(0.1)  # a file that was only just written is not cached
    script = f"import sys, dsguard\ndsguard.check({str(root)!r})\nprint(*sys.modules)"
    first, second = (subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2))
    assert "PIL.Image" in first
    assert not {"PIL.Image", "pyarrow.compute"} & set(second)


def test_a_pickled_dataset_keeps_its_format(tmp_path):
    data = dsguard.load(b.build("coco", tmp_path))
    assert {pickle.loads(pickle.dumps(data)).source.format} == {data.source.format}


def test_every_public_name_resolves():
    assert all(getattr(dsguard, name).__name__ == name for name in dsguard.__all__)
