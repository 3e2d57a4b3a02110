"""A dataset is untrusted data: it can cost findings, and nothing else."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

import dsguard
from dsguard.core import limits
from dsguard.images import decoding
from dsguard.storage import LocalStorage
from tests import builders as b
from tests.rules.cases import every_mask

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, links and resource limits")


def zipped(root, **more):
    path = Path(shutil.make_archive(root.parent / "set", "zip", root.parent, root.name))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, content in more.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_a_zip_reads_as_its_folder_does(fmt, tmp_path, monkeypatch):
    monkeypatch.setattr("dsguard.formats.coco.document.SLICE_BYTES", 300)
    archive = zipped(b.build(fmt, tmp_path / "mes données"), **{"__MACOSX/a/._b.json": b"\0"})
    assert dsguard.check(archive).findings == []
    dsguard.convert(archive, tmp_path / "out", to="coco", image_mode="symlink")
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()
    assert dsguard.fix(archive, tmp_path / "fixed").changes == {}
    assert b.snapshot(tmp_path / "fixed/mes données") == b.snapshot(tmp_path / "mes données")


def test_an_archive_member_cannot_leave_the_destination(tmp_path):
    archive = zipped(
        b.build("voc", tmp_path / "a/b/in"), **{"../../escaped.xml": b.voc_file(0), f"{tmp_path}/abs": "x"}
    )
    assert dsguard.check(archive).summary.by_rule == {"unreadable-file": 2}
    before = b.snapshot(tmp_path)
    dsguard.fix(archive, tmp_path / "a/b/out")
    assert all(path.startswith("a/b/out") for path in b.snapshot(tmp_path).keys() - before.keys())


def test_damaged_archives(tmp_path):
    archive = zipped(b.build("kitti", tmp_path / "in"))
    content, member = archive.read_bytes(), zipfile.ZipFile(archive).getinfo(f"in/{b.KITTI}")
    at = member.header_offset + 30 + len(member.filename) + 10
    archive.write_bytes(content[:at] + b"\xff\xff" + content[at + 2 :])
    assert [(f.rule, f.file) for f in dsguard.check(archive).findings] == [("unreadable-file", f"in/{b.KITTI}")]
    archive.write_bytes(content[:5000])
    with pytest.raises(dsguard.UsageError, match="cut short"):
        dsguard.check(archive)


@linux_only
@pytest.mark.parametrize("command", [dsguard.fix, lambda *paths, **more: dsguard.convert(*paths, to="coco", **more)])
def test_a_link_does_not_get_an_outside_file_copied(command, tmp_path):
    b.build("voc", tmp_path / "in", b.move("JPEGImages", "../private"))
    (tmp_path / "in/JPEGImages").symlink_to(tmp_path / "private")
    assert dsguard.check(tmp_path / "in").findings == []
    with pytest.raises(dsguard.UsageError, match="outside the dataset"):
        command(tmp_path / "in", tmp_path / "out")
    command(tmp_path / "in", tmp_path / "out", images=tmp_path / "private")


@linux_only
def test_a_linked_calibration_is_not_copied(tmp_path):
    (b.build("kitti", tmp_path / "in") / "train/calib").mkdir()
    (tmp_path / "in/train/calib/img_003.txt").symlink_to(b.put(tmp_path / "secret", "P0: secret"))
    assert dsguard.convert(tmp_path / "in", tmp_path / "out", to="coco").losses == {"unreadable-calibration-files": 1}
    assert "secret" not in (tmp_path / "out" / b.JSON).read_text()


@pytest.mark.parametrize("name", ["../../private.jpg", "{tmp}/private.jpg"])
def test_a_stated_path_does_not_reach_outside(name, tmp_path):
    b.put(tmp_path / "private.jpg", b.picture(3))
    b.build("coco", tmp_path / "in", b.remove(b.JPEG), b.image(file_name=name.format(tmp=tmp_path)))
    assert dsguard.check(tmp_path / "in").summary.by_rule == {"missing-image": 1}


@pytest.mark.parametrize("target", b.WRITTEN)
def test_names_stay_text_and_stay_inside(target, tmp_path):
    name = "../<a b='&'>: {x}\t#\x1b"
    image = f'<image name="../../{"x" * 400}.jpg" subset="../../up" width="50" height="50">'
    box = "<box label=\"../&lt;a b='&amp;'>: {x}&#9;#\" xtl='1' ytl='1' xbr='9' ybr='9'/>"
    b.put(tmp_path / "a/in/annotations.xml", f"<annotations>{image}{box}</image></annotations>")
    options = {"labels_only": True, "map": {name[:-1]: name}}
    result = dsguard.convert(tmp_path / "a/in", tmp_path / "a/out", to=target, **options)
    assert list(dsguard.check(tmp_path / "a/out", labels_only=True).dataset.classes) == result.classes
    assert result.classes == [name] or result.changes["renamed-classes"]
    assert [sorted(path.name for path in folder.iterdir()) for folder in (tmp_path, tmp_path / "a")] == [
        ["a"],
        ["in", "out"],
    ]


def test_the_xml_reader_fetches_nothing(tmp_path):
    dtd = b.put(tmp_path / "outside.dtd", '<!ENTITY name "secret">')
    text = f'<!DOCTYPE annotation SYSTEM "{dtd.as_uri()}">' + b.voc_file(3).replace("bicycle", "&name;")
    report = dsguard.check(b.build("voc", tmp_path / "in", b.add(b.XML, text)))
    assert (report.summary.by_rule, "secret" in report.to_json()) == ({"unreadable-file": 1}, False)


def test_files_that_vanish_stop_the_run(tmp_path, monkeypatch):
    walk = LocalStorage.walk

    def walk_then_remove(storage, *arguments):
        listing = walk(storage, *arguments)
        for path in (b.VAL_JSON, b.JPEG):
            (tmp_path / path).unlink()
        return listing

    b.build("coco", tmp_path)
    monkeypatch.setattr(LocalStorage, "walk", walk_then_remove)
    with pytest.raises(dsguard.UsageError, match="changed during the run"):
        dsguard.check(tmp_path)


@linux_only
@pytest.mark.parametrize(
    ("misbehave", "says"), [(lambda: os.kill(os.getpid(), signal.SIGSEGV), "SIGSEGV"), (lambda: time.sleep(60), "hang")]
)
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_decoder_that_dies_costs_one_finding(misbehave, says, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr("dsguard.parallel.runner._SECONDS_WORTH_A_POOL", 0)
    monkeypatch.setattr("dsguard.parallel.runner._SECONDS_TO_MEASURE", 1e-9)
    monkeypatch.setattr("dsguard.loading.scan._LEAST_BATCH", 2)
    decode = decoding._decode
    monkeypatch.setattr(
        decoding, "_decode", lambda content: misbehave() if content == b.encoded(3, "JPEG") else decode(content)
    )
    monkeypatch.setattr(limits, "DECODING_SECONDS", 1)
    [finding] = dsguard.check(b.build("coco", tmp_path), jobs=jobs).findings
    assert (finding.rule, finding.image, says in finding.message) == ("corrupt-image", b.JPEG, True)


def out_of_memory(content):
    raise MemoryError


@linux_only
@pytest.mark.parametrize(
    ("decode", "error"),
    [(lambda content: os.kill(os.getpid(), signal.SIGKILL), dsguard.UsageError), (out_of_memory, MemoryError)],
)
def test_a_lack_of_memory_is_not_blamed_on_the_image(decode, error, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_decode_jpeg", decode)
    with pytest.raises(error):
        dsguard.check(b.build("coco", tmp_path), jobs=1)


def sparse(path, size):
    return lambda root: os.truncate(root / path, size)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
LAUGHS = (
    '<!DOCTYPE a [<!ENTITY a0 "ha">' + "".join(f'<!ENTITY a{n} "{f"&a{n - 1};" * 9}">' for n in range(1, 30)) + "]>"
)
BOMBS = {
    "json-depth": ("coco", b.edit_bytes(b.JSON, lambda c: c.replace(b"9007", b"[" * 10**6)), "nested too deeply"),
    "xml-depth": ("voc", b.voc(more="<a>" * 10**5 + "</a>" * 10**5), "32 deep"),
    "xml-entities": ("voc", b.add(b.XML, LAUGHS + "<annotation>&a29;</annotation>"), "entities"),
    "yaml-aliases": ("yolo", b.add("data.yaml", ALIASES + "train: *a39\nval: images/val\nnames: *a39\n"), "names must"),
    "yaml-depth": ("yolo", b.config("[person", "[" * 10**5), "nested too deeply"),
    "pixels": ("kitti", b.add("train/image_2/img_003.png", b.png_header(10**5, 10**5)), "100000x100000"),
    "many-pixels": ("kitti", b.add("train/image_2/img_003.png", b.png_header(30000, 30000)), "only its header"),
    "rle": ("coco", every_mask({"size": [10**9, 10**9], "counts": [10**9] * 9}), "over the limit"),
    "line": ("kitti", b.add(b.KITTI, "1 " * 10**7), "line longer"),
    "label-file": ("yolo", sparse(b.YOLO, 1 << 34), "larger than 64 MiB"),
    "image-file": ("coco", sparse(b.JPEG, 1 << 34), "larger than 2,048 MiB"),
    "json-file": ("coco", sparse(b.JSON, 1 << 32), "more follows"),
}
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from dsguard.cli import main
main()
"""


def check_under_a_cap(path):
    done = subprocess.run([sys.executable, "-c", CAPPED, "check", path], capture_output=True, text=True)
    assert done.returncode in (0, 1, 2)
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


@linux_only
@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_within_a_cap_on_memory_and_time(name, tmp_path):
    fmt, change, says = BOMBS[name]
    assert says in check_under_a_cap(b.build(fmt, tmp_path, change))


@linux_only
def test_an_archive_bomb_is_refused(tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.json", b" " * (100 << 20))
    assert "expands over 200 times" in check_under_a_cap(b.put(tmp_path / "a.zip", buffer.getvalue()))


@pytest.mark.parametrize("suffix", ["bmp", "tif", "webp", "gif", "ppm"])
def test_images_are_opened_whatever_a_trainer_has_done_to_pillow(suffix, tmp_path, monkeypatch):
    b.build("yolo", tmp_path, b.remove(b.JPEG), b.add(f"images/train/img_003.{suffix}", b.picture(3)))
    monkeypatch.delattr("PIL.Image.open")
    assert dsguard.check(tmp_path).ok
