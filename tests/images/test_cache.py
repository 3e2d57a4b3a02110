import os
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import filelock
import pytest
from PIL import ImageFile

import dsguard
from dsguard.images import cache, decoding
from dsguard.loading import scan
from dsguard.storage import local
from tests import builders as b

IMAGES = 8


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DSGUARD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/images"


@pytest.fixture
def opened(monkeypatch, folder):
    """The images that were read since the list was last cleared."""
    paths, read = [], scan._read
    monkeypatch.setattr(scan, "_read", lambda storage, path: paths.append(path) or read(storage, path))
    return paths


def settle():
    """Until a tick of the file system's clock has passed, a file cannot be cached."""
    time.sleep(2 * local._FINE_TICK / 1e9)


@pytest.fixture
def data(tmp_path):
    root = b.build("coco", tmp_path / "data", b.copy("images/train/img_001.jpg", "images/val/img_006.jpg"))
    settle()
    return root


def report(path, **options):
    return dsguard.check(path, jobs=1, **options).to_json()


def test_the_second_run_opens_no_image_and_says_the_same(data, opened):
    first = report(data)
    assert len(opened) == IMAGES
    opened.clear()
    assert (report(data), opened) == (first, [])
    assert "split-leak" in first
    assert dsguard.load(data).images == dsguard.load(data, cache=False).images


def test_no_cache_neither_reads_nor_writes(data, opened, folder):
    report(data, cache=False)
    assert not folder.exists()
    report(data)
    report(data, cache=False)
    assert len(opened) == 3 * IMAGES


def test_a_change_that_keeps_the_size_and_the_time_is_seen(data, opened):
    report(data)
    path = data / b.JPEG
    before, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-600] + bytes(600))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()
    opened.clear()
    assert "corrupt-image" in report(data)
    assert opened == [b.JPEG]


def test_a_link_that_leads_elsewhere_is_seen(data, opened):
    path = data / b.JPEG
    path.rename(data / ".kept")
    b.put(data / ".other", b.picture(3, (40, 30)).tobytes())
    path.symlink_to(data / ".kept")
    settle()
    assert "corrupt-image" not in report(data)
    path.unlink()
    path.symlink_to(data / ".other")
    assert "corrupt-image" in report(data)


def test_a_file_written_within_the_clocks_tick_is_not_cached(data, opened, monkeypatch):
    monkeypatch.setattr(local, "_FINE_TICK", 10**12)
    monkeypatch.setattr(local, "_COARSE_TICK", 10**12)
    report(data)
    report(data)
    assert len(opened) == 2 * IMAGES


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dsguard.images.cache.VERSION", "99"),
        ("PIL.__version__", "99"),
        ("dsguard.images.cache._decoding_source", lambda: b"other code"),
    ],
)
def test_another_version_starts_afresh(data, opened, monkeypatch, name, value):
    report(data)
    monkeypatch.setattr(name, value)
    report(data)
    assert len(opened) == 2 * IMAGES


def test_damage_is_looked_at_again(data, opened):
    b.truncate(b.JPEG)(data)
    settle()
    first = report(data)
    opened.clear()
    assert (report(data), opened) == (first, [b.JPEG])


def test_a_scripts_pillow_setting_hides_no_damage(tmp_path, folder, monkeypatch):
    root = b.build("kitti", tmp_path / "data", b.truncate("train/image_2/img_003.png"))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert dsguard.check(root).summary.by_rule == {"corrupt-image": 1}
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_an_archive_is_cached_until_it_changes(data, opened, tmp_path):
    def pack():
        with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
            for path in data.rglob("*.*"):
                archive.write(path, path.relative_to(data))
        settle()
        return tmp_path / "data.zip"

    archive = pack()
    assert report(archive) == report(archive)
    assert len(opened) == IMAGES
    b.truncate(b.JPEG)(data)
    assert "corrupt-image" in report(pack())


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "cut in the header": lambda content: content[:5],
    "a bit in a thumbnail": lambda content: flipped(content, len(content) - 100),
    "a bit in the length": lambda content: flipped(content, 7),
    "zeros": lambda content: bytes(len(content)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_changes_nothing_and_heals(data, opened, folder, damage):
    expected = report(data)
    [file] = folder.glob("*.cache")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert report(data) == expected
    assert len(opened) == 2 * IMAGES
    assert report(data) == expected
    assert len(opened) == 2 * IMAGES


@pytest.mark.parametrize("obstacle", ["the folder is a file", "the file is a folder"])
def test_an_unwritable_cache_changes_nothing(data, folder, obstacle):
    expected = report(data)
    [file] = folder.glob("*.cache")
    file.unlink()
    if obstacle == "the file is a folder":
        file.mkdir()
    else:
        folder.rename(folder.with_name("gone"))
        folder.touch()
    assert report(data) == expected


def test_an_interrupted_scan_is_resumed(data, opened, monkeypatch):
    monkeypatch.setattr(scan, "_LEAST_BATCH", 2)
    decode = decoding.decode_isolated

    def interrupted(contents):
        if len(opened) > 4:
            raise KeyboardInterrupt
        return decode(contents)

    with monkeypatch.context() as patch:
        patch.setattr(decoding, "decode_isolated", interrupted)
        with pytest.raises(KeyboardInterrupt):
            report(data)
    opened.clear()
    report(data)
    assert len(opened) == IMAGES - 4


def test_outdated_entries_and_unused_files_are_cleared(data, folder):
    report(data)
    [file] = folder.glob("*.cache")
    size, unused, foreign = file.stat().st_size, b.put(folder / f"{'0' * 16}.cache", "x"), b.put(folder / "notes", "x")
    for path in (unused, foreign):
        os.utime(path, (0, 0))
    for _ in range(5):
        for path in data.rglob("*.jpg"):
            path.touch()
        settle()
        report(data)
    assert file.stat().st_size <= 3.1 * size
    assert (unused.exists(), foreign.exists()) == (False, True)


def test_a_suspended_run_does_not_hold_others_for_ever(data, folder, monkeypatch):
    expected = report(data)
    [file] = folder.glob("*.cache")
    file.unlink()
    monkeypatch.setattr(cache, "_LOCK_TIMEOUT_SECONDS", 0.1)
    found = []
    with filelock.FileLock(file.with_suffix(".lock")):
        waiter = threading.Thread(target=lambda: found.append(report(data)))
        waiter.start()
        waiter.join()
    assert found == [expected]
    assert not file.exists()


RANK = """
import os, sys, time
from pathlib import Path
import dsguard
from dsguard.loading import scan

data, log, ranks = sys.argv[1], Path(sys.argv[2]), int(os.environ["WORLD_SIZE"])
read = scan._read

def logged(storage, path):
    with open(log / "opened", "a") as file:
        print(path, file=file)
    time.sleep(0.05)
    return read(storage, path)

scan._read, check = logged, dsguard.check
(log / f"ready-{os.environ['RANK']}").touch()
while len(list(log.glob("ready-*"))) < ranks:
    time.sleep(0.01)
(log / f"report-{os.environ['RANK']}").write_text(check(data).to_json())
"""


@pytest.mark.parametrize("launcher", ["plain", "torchrun"])
def test_runs_at_once_scan_the_images_once(data, folder, tmp_path, launcher):
    command = [b.put(tmp_path / "train.py", RANK), data, tmp_path]
    if launcher == "plain":
        worlds = [{**os.environ, "RANK": str(rank), "WORLD_SIZE": "2"} for rank in range(2)]
        ranks = [subprocess.Popen([sys.executable, *command], env=world) for world in worlds]
    elif (torchrun := Path(sys.executable).with_name("torchrun")).exists():
        local_only = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        ranks = [subprocess.Popen([torchrun, "--nproc-per-node=2", *local_only, *command])]
    else:
        pytest.skip("needs torch")
    assert not any([rank.wait() for rank in ranks])  # noqa: C419 (every one is waited for)
    assert len((tmp_path / "opened").read_text().split()) == IMAGES
    assert [path.read_text() for path in tmp_path.glob("report-*")] == [report(data, cache=False)] * 2
