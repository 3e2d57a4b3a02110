import errno
import os
import subprocess
import sys

import pytest

import dsguard
from tests import builders as b


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ("taken", "did not write it"),
        ("taken/notes.txt", "did not write it"),
        ("taken/notes.txt/below", "cannot write"),
        ("in", "holds the source"),
        (".", "holds the source"),
        ("in/Annotations/out", "among the source's own files"),
    ],
)
def test_nothing_is_overwritten(destination, message, tmp_path):
    source = b.build("voc", tmp_path / "in")
    b.put(tmp_path / "taken/notes.txt", "mine")
    before = b.snapshot(tmp_path)
    with pytest.raises(dsguard.UsageError, match=message):
        dsguard.convert(source, tmp_path / destination, to="coco", overwrite=True)
    assert b.snapshot(tmp_path) == before


def test_own_output_is_replaced_only_when_asked(tmp_path):
    source, out = b.build("voc", tmp_path / "in"), tmp_path / "out"
    out.mkdir()
    dsguard.convert(source, out, to="coco")
    with pytest.raises(dsguard.UsageError, match="--overwrite"):
        dsguard.convert(source, out, to="kitti")
    dsguard.convert(source, out, to="kitti", overwrite=True)
    assert sorted(path.name for path in out.iterdir()) == [".dsguard.json", "classes.txt", "train", "val"]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("destination", ["out", "new/folders/out"])
def test_a_failed_write_changes_nothing(failure, destination, tmp_path, monkeypatch):
    def fail(*arguments):
        raise failure

    source = b.build("voc", tmp_path / "in")
    dsguard.convert(source, tmp_path / "out", to="coco")
    before = b.snapshot(tmp_path)
    monkeypatch.setattr("dsguard.operations.writing.dataset.write_images", fail)
    with pytest.raises((dsguard.UsageError, KeyboardInterrupt)):
        dsguard.convert(source, tmp_path / destination, to="kitti", overwrite=True)
    assert b.snapshot(tmp_path) == before


# The real command, stopped by the real thing once the labels are written and the images are not.
INTERRUPTED = """
import os, resource, signal, sys
from dsguard.cli import main
from dsguard.operations.writing import dataset

how, write_images = sys.argv.pop(), dataset.write_images

def interrupt(*arguments):
    if how == "full":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    else:
        os.kill(os.getpid(), getattr(signal, how))
    write_images(*arguments)

# A background job inherits the first as ignored, and a job under nohup the second.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
dataset.write_images = interrupt
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("how", "status"), [("SIGKILL", -9), ("SIGTERM", 143), ("SIGHUP", 129), ("SIGINT", 130), ("full", 2)]
)
@pytest.mark.parametrize("exists", [False, True])
def test_output_appears_whole_or_not_at_all(how, status, exists, tmp_path):
    source, out = b.build("voc", tmp_path / "in"), tmp_path / "out"
    if exists:
        dsguard.convert(source, out, to="kitti")
    before = b.snapshot(out)
    command = [sys.executable, "-c", INTERRUPTED, "convert", "voc", "coco", source, out, *["--overwrite"] * exists, how]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr, out.exists(), b.snapshot(out)) == (
        status,
        False,
        exists,
        before,
    )
    assert bool(list(tmp_path.glob(".dsguard-*"))) == (how == "SIGKILL")
    dsguard.convert(source, out, to="coco", overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_a_source_given_as_a_file_url_is_not_overwritten(tmp_path):
    dsguard.convert(b.build("coco", tmp_path / "in"), tmp_path / "out", to="yolo")
    with pytest.raises(dsguard.UsageError, match="holds the source"):
        dsguard.convert(f"file://{tmp_path}/out", tmp_path / "out", to="coco", overwrite=True)


def test_the_working_directory_is_filled_and_not_replaced(tmp_path, monkeypatch):
    root = b.build("coco", tmp_path / "in")
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    dsguard.convert(root, ".", to="yolo")
    assert sorted(os.listdir()) == [".dsguard.json", "data.yaml", "images", "labels"]
    with pytest.raises(dsguard.UsageError, match="cannot be replaced"):
        dsguard.convert(root, ".", to="yolo", overwrite=True)
