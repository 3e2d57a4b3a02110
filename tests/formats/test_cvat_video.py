"""Expected values follow CVAT's exporter, and its interpolation between keyframes."""

import json

import pytest

import dsguard
from dsguard.core import limits
from tests import builders as b

SIZE = f"<original_size><width>{b.W}</width><height>{b.H}</height></original_size>"


def box(frame, x=10, outside=0, keyframe=1, more=""):
    flags = f'frame="{frame}" outside="{outside}" keyframe="{keyframe}" occluded="0"'
    return f'\n<box {flags} xtl="{x}" ytl="20" xbr="{x + 30}" ybr="40" {more}/>'


def track(number, *shapes, more=""):
    return f'<track id="{number}" label="car" {more}>{"".join(shapes)}</track>'


def task(size, more="", mode="interpolation"):
    return f"<task><size>{size}</size><mode>{mode}</mode>{more}{SIZE}</task>"


def video(meta, *tracks):
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{''.join(tracks)}</annotations>"


def loaded(root, *parts, labels_only=True):
    b.put(root / "annotations.xml", video(*parts))
    return dsguard.load(root, labels_only=labels_only)


def rows(data, name="file_name"):
    names = data.images[name].to_pylist()
    return [(names[row["image"]], row["track"], row["x0"]) for row in data.annotations.to_pylist()]


def test_an_export_is_read_as_it_stands(tmp_path):
    meta = task(4, "<name>clip</name><start_frame>10</start_frame><frame_filter>step=5</frame_filter>")
    first = track(7, box(10), box(15, 11, keyframe=0), box(20, 50, outside=1))
    data = loaded(tmp_path, meta, first, track(8, box(25, 60), box(30, outside=1)))
    assert data.images["file_name"].to_pylist() == [f"frame_0000{frame}.png" for frame in (10, 15, 20, 25)]
    assert rows(data) == [("frame_000010.png", "7", 10), ("frame_000015.png", "7", 11), ("frame_000025.png", "8", 60)]
    assert (data.annotations["line"].to_pylist(), data.images["width"][0].as_py()) == ([2, 3, 5], b.W)
    assert json.loads(data.images["extra"][1].as_py()) == {"attributes": {"sequence": "clip", "frame": 15}}
    assert list(data.source.remarks) == []


def test_keyframes_alone_are_interpolated(tmp_path):
    data = loaded(tmp_path, task(8), track(0, box(0, 0), box(3, 30, outside=1), box(5, 70), box(6, 80)))
    frames = [(int(name[6:12]), x) for name, _, x in rows(data)]
    assert frames == [(0, 0), (1, 10), (2, 20), (5, 70), (6, 80), (7, 80)]
    assert list(data.source.remarks) == ["3 shapes were filled in from keyframes, as CVAT does"]


def test_rotation_goes_the_shorter_way_and_a_polygon_is_not_guessed(tmp_path):
    polygons = [f'<polygon frame="{frame}" keyframe="1" points="1,2;{x},4;6,50"/>' for frame, x in ((0, 30), (2, 40))]
    turning = track(0, box(0, more='rotation="350"'), box(2, more='rotation="30"'))
    data = loaded(tmp_path, task(3), turning, track(1, *polygons))
    assert data.annotations["rotation"].drop_null().to_pylist() == [350, 10, 30]
    assert data.inventory.unread == {"polygon-shapes-between-keyframes": 1}


def test_a_hole_in_an_interpolated_export_is_a_deleted_frame(tmp_path):
    data = loaded(tmp_path, task(6), track(0, box(0), box(1, keyframe=0), box(3, keyframe=0)), track(1, box(4)))
    assert [name[-5] for name in data.images["file_name"].to_pylist()] == list("01345")
    assert [remark[:20] for remark in data.source.remarks] == ["1 track ends with no", "1 frame with no shap"]
    assert len(data.annotations) == 4


@pytest.mark.parametrize(("frame", "name"), [(3, "frame_000003.png"), (1, "frame_000001.png")], ids=["now", "older"])
def test_a_project_numbers_the_frames_of_a_subset_in_a_row(frame, name, tmp_path):
    tasks = [task(2, f"<id>{n}</id><subset>{subset}</subset>") for n, subset in enumerate(["Train", "Train", "val"])]
    tracks = track(0, box(frame), more='task_id="1"'), track(1, box(1), more='task_id="2"')
    data = loaded(tmp_path, f"<project><tasks>{''.join(tasks)}</tasks></project>", *tracks)
    assert rows(data) == [(name, "0", 10), ("frame_000001.png", "1", 10)]
    assert {split: len(images) for split, images in data.splits.items()} == {"Train": 4, "val": 2}


@pytest.mark.parametrize(
    ("mode", "files", "second"),
    [
        ("interpolation", ["frame_000000.PNG", "frame_000001.PNG", "frame_000002.PNG"], "frame_000001.PNG"),
        ("interpolation", ["frame_000001.jpg", "frame_000002.jpg", "frame_000003.jpg"], "frame_000002.jpg"),
        ("interpolation", ["8.jpg", "9.jpg", "10.jpg"], "9.jpg"),
        ("annotation", ["8.jpg", "9.jpg", "10.jpg"], "8.jpg"),
    ],
)
def test_frames_find_their_files(mode, files, second, tmp_path):
    for number, name in enumerate(files):
        b.put(tmp_path / "images" / name, b.encoded(number, "JPEG"))
    data = loaded(tmp_path, task(3, mode=mode), track(0, box(1), box(2, outside=1)), labels_only=False)
    assert rows(data, "path") == [(f"images/{second}", "0", 10)]
    assert ("order of their names" in "".join(data.source.remarks)) == ("PNG" not in second)


@pytest.mark.parametrize(
    ("labels", "frames"), [("{}/annotations.xml", "{}/images"), ("labels/{}.xml", "frames/{}")], ids=["within", "apart"]
)
def test_each_clip_has_its_own_frames(labels, frames, tmp_path):
    for number, clip in enumerate(["north", "south"]):
        b.put(tmp_path / labels.format(clip), video(task(1), track(0, box(0, number))))
        b.put(tmp_path / frames.format(clip) / "frame_000000.png", b.encoded(number, "PNG"))
    assert [("south" in path, x) for path, _, x in rows(dsguard.load(tmp_path), "path")] == [(False, 0), (True, 1)]
    assert dsguard.check(tmp_path).findings == []


def test_what_cannot_be_placed_is_reported_at_its_line(tmp_path):
    shapes = box(0), box(0, 11), box(9), box("x"), box(1).replace('ybr="40"', "")
    b.put(tmp_path / "annotations.xml", video(task(2), track(0, *shapes)))
    report = dsguard.check(tmp_path, labels_only=True)
    assert sorted((f.line, f.message.partition(": ")[2]) for f in report.findings) == [
        *[(3, "its track already has a shape on frame 0"), (4, "the task has no frame 9")],
        *[(5, '"x" is not a number'), (6, "it has no 'ybr'")],
    ]


@pytest.mark.parametrize(("size", "tracks"), [(101, 0), (50, 2)])
def test_a_small_file_cannot_stand_for_too_much(size, tracks, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMPLIED_RECORDS", 100)
    sparse = [track(number, box(0), box(40)) for number in range(tracks)]
    b.put(tmp_path / "annotations.xml", video(task(size), track(9, box(0, outside=1)), *sparse))
    assert "stands for over 100 frames" in dsguard.check(tmp_path, labels_only=True).findings[0].message


def test_it_yields_to_what_could_be_read_before(tmp_path):
    b.build("voc", tmp_path, b.add("clip/annotations.xml", video(task(500), track(0, box(0), box(499)))))
    dataset = dsguard.check(tmp_path, labels_only=True).dataset
    assert (dataset.format, "--format cvat" in dataset.passed_over["clip/annotations.xml"]) == ("voc", True)


@pytest.mark.parametrize(
    ("labels", "frames"),
    [("{}/annotations.xml", "{}/images"), ("labels/{}.xml", "frames/{}"), ("{}.xml", "{}")],
)
def test_a_clip_with_no_frames_does_not_take_anothers(labels, frames, tmp_path):
    for clip in ("east", "north", "west"):
        b.put(tmp_path / labels.format(clip), video(task(1), track(0, box(0))))
    b.put(tmp_path / (own := f"{frames.format('north')}/frame_000000.jpg"), b.encoded(0, "JPEG"))
    assert dsguard.load(tmp_path).images["path"].to_pylist() == [None, own, None]
