"""Work and memory that grow no faster than the data. Calls are counted, so nothing here is timed."""

import cProfile
import shutil
import tracemalloc
from collections import Counter

import pytest

import dsguard
from benchmarks import shapes
from dsguard.core import limits, namesakes
from dsguard.formats import FORMATS
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.small_copy import SmallCopy
from tests.inspecting import inspect_dataset

SMALL, FACTOR = 10, 3


def check(root):
    dsguard.check(root, cache=False, jobs=1)


def fix(root):
    dsguard.fix(root, root.with_suffix(".out"), unsafe=True, labels_only=True, jobs=1)


def convert(root):
    dsguard.convert(root, root.with_suffix(".out"), to="huggingface", labels_only=True, jobs=1)


def plan_a_small_copy(root):
    plan = SmallCopy.first(EligibleRows(inspect_dataset(root), raw=False), SmokeOptions())
    FORMATS["coco"].copy_labels(plan.eligible.data.select(sorted(plan.rows)), root.with_suffix(".out"))


def merge(root):
    dsguard.merge([root / "a", root / "b"], root.with_suffix(".out"), labels_only=True, jobs=1)


@pytest.fixture
def few_are_many(monkeypatch):
    monkeypatch.setattr(namesakes, "_MANY", 4)


@pytest.mark.usefixtures("few_are_many")
@pytest.mark.parametrize(
    ("build", "command"),
    [
        (shapes.coco_file_per_clip, check),
        (shapes.coco_file_per_clip, convert),
        (shapes.coco_file_per_clip, plan_a_small_copy),
        (shapes.folder_per_clip, check),
        (shapes.config_of_many_folders, check),
        (shapes.list_of_many_clips, check),
        (shapes.class_list_per_clip, check),
        (shapes.voc_per_clip, check),
        (shapes.mot_cameras_of_one_name, check),
        (shapes.cvat_video_per_clip, check),
        (shapes.two_sets_of_clips, merge),
        (shapes.spellings_in_one_image, fix),
        (shapes.page_in_two_formats, check),
        (shapes.one_name_in_many_folders, check),
        (shapes.one_name_in_many_folders, convert),
        (shapes.class_spellings, fix),
    ],
)
def test_no_function_is_called_for_every_pair(build, command, tmp_path):
    def calls(size):
        build(tmp_path / str(size), size)
        with cProfile.Profile() as profile:
            command(tmp_path / str(size))
        ours = (each for each in profile.getstats() if "dsguard" in getattr(each.code, "co_filename", ""))
        return Counter({each.code: each.callcount for each in ours})

    few, many = calls(SMALL), calls(SMALL * FACTOR)
    often = [code for code, count in many.items() if count > (SMALL * FACTOR) ** 2 / 3]
    assert many.total() > few.total()
    assert [code for code in often if many[code] > 2 * FACTOR * few[code]] == []


@pytest.mark.usefixtures("few_are_many")
@pytest.mark.parametrize(
    ("labels", "images"),
    [
        ("{a}/{b}/labels", "{a}/{b}/images"),
        ("annotations/{a}/{b}", "frames/{a}/{b}"),
        ("labels/day{a}/cam{b}", "images/day{a}/cam{b}"),
        ("day{a}/annotations/cam{b}", "day{a}/frames/cam{b}"),
        ("annotations/seq0{a}{b}", "frames/seq{a}{b}"),
    ],
)
def test_each_of_many_namesakes_finds_its_own_image(labels, images, tmp_path):
    clips = [{"a": a, "b": b} for a in range(1, 7) for b in range(1, 7)]
    expected = {f"{labels}/0.txt".format(**clip): f"{images}/0.jpg".format(**clip) for clip in clips}
    for label, image in expected.items():
        shapes.put(tmp_path / label, shapes.ROW)
        shapes.put(tmp_path / image, shapes.jpeg(0))
    found = dsguard.load(tmp_path, jobs=1).images
    assert dict(zip(found["file"].to_pylist(), found["path"].to_pylist(), strict=True)) == expected


@pytest.mark.parametrize(
    ("packing", "dry_run"), [("folder", False), ("folder", True), ("zip", False), ("tar", True), ("url", False)]
)
def test_fix_holds_only_a_piece_of_an_unrelated_file(packing, dry_run, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_BYTES", 1 << 18)
    monkeypatch.setattr("dsguard.loading.scan._BYTES_AT_ONCE", 1 << 18)  # fsspec reserves as much as is asked for
    root, content = tmp_path / "in", bytes(range(255)) * 50_000
    shapes.video_beside_the_labels(root, 0)
    sources = {"folder": root, "url": f"local://{root}"}
    dsguard.fix(sources.get(packing, root), dry_run=True, jobs=1)  # imports take memory too
    shapes.put(root / "recording.mp4", content)
    shapes.put(root / "log.txt", f"training on {root}\n".encode() + (b"." * 9999 + b"\n") * 1200)
    source = sources.get(packing) or shutil.make_archive(root, packing, root)
    tracemalloc.start()
    try:
        dsguard.fix(source, None if dry_run else tmp_path / "out", dry_run=dry_run, jobs=1)
        assert tracemalloc.get_traced_memory()[1] < len(content) / 2
    finally:
        tracemalloc.stop()
    assert (tmp_path / ("in" if dry_run else "out") / "recording.mp4").read_bytes() == content
    assert (root / "log.txt").read_text().startswith(f"training on {root}\n")
