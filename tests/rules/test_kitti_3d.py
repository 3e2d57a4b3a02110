"""Each way to get KITTI's third dimension wrong is named, and what real frames do is quiet."""

import io
import random
import shutil

import numpy as np
import pytest

import dsguard
from dsguard.core.boxes_3d import Boxes3d
from dsguard.core.statistics import Difficulty
from dsguard.sensors.calibration import parse_calibration
from dsguard.sensors.point_clouds import CloudError, read_cloud
from dsguard.storage.local import LocalStorage
from tests import builders as b
from tests.fuzz.test_mutations import mutated
from tests.kitti_3d import CALIB, CALIBRATION, CLOUD, P2, box_2d, calibration, cloud, in_3d, points, row, rows

RULES = "bad-calibration", "bad-point-cloud", "bad-3d-box", "projection-mismatch"
CAMERA = np.array([[[200.0, 0, 80, 0], [0, 200, 60, 0], [0, 0, 1, 0]]])
BLANK = rows(**box_2d(0, 0, 0, 0))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Only img_002 and img_003, which keeps each check short."""
    root = b.build("kitti", tmp_path_factory.mktemp("kitti"), in_3d, b.remove("val"))
    for path in root.glob("train/*/img_00[0145].*"):
        path.unlink()
    return root


@pytest.fixture
def build(sound, tmp_path):
    def with_changes(*changes):
        root = shutil.copytree(sound, tmp_path / "in")
        for change in changes:
            change(root)
        return root

    return with_changes


def faults(root, **options):
    return [each for each in dsguard.check(root, task="3d", **options).findings if each.rule in RULES]


@pytest.mark.parametrize(
    ("rotation", "z", "expected"),
    [
        (0, 11, (40, 40, 120, 80)),  # its near side is 10 m away, and 4 m long
        (np.pi / 2, 12, (60, 40, 100, 80)),  # its end is, and is 2 m wide
        (0, 0, (-3920, -1940, 4080, 2060)),  # it is cut 0.1 m before the camera
        (0, -5, (np.nan,) * 4),
    ],
)
def test_projection(rotation, z, expected):
    box = Boxes3d(np.array([[2.0, 2, 4]]), np.array([[0.0, 1, z]]), np.array([rotation]))
    assert box.projected(CAMERA)[0] == pytest.approx(expected, nan_ok=True)


def test_a_positive_rotation_turns_the_front_towards_the_camera():
    box = Boxes3d(np.array([[1.0, 0.2, 4]]), np.array([[0.0, 0, 10]]), np.array([np.pi / 4]))
    held = [box.hold_any(np.array([[1, -0.5, z]]), 0, 0)[0] for z in (9, 11)]
    assert held == [True, False]
    assert box.corners()[0, :2].mean(axis=0) == pytest.approx([2**0.5, 0, 10 - 2**0.5])


@pytest.mark.parametrize(
    ("fields", "rule", "says"),
    [
        ({"height": 0}, "bad-3d-box", "no volume"),
        ({"height": -1, "width": -1, "length": -1}, "bad-3d-box", "a location and no size"),
        ({"x": -1000, "y": -1000, "z": -1000}, "bad-3d-box", "a size and no location"),
        ({"rotation_y": -10}, "bad-3d-box", "no rotation_y"),
        ({"height": 165, "width": 40, "length": 185}, "bad-3d-box", "165 x 40 x 185, which cannot be in metres"),
        ({"x": 1575, "y": 1800, "z": 10200}, "bad-3d-box", "cannot be in metres"),
        ({"name": "Pedestrian", "height": 5.4}, "bad-3d-box", "cannot be in metres"),
        ({"rotation_y": 180}, "bad-3d-box", "cannot be in radians"),
        ({"rotation_y": 3.14}, "bad-3d-box", "has alpha -0.15, where rotation_y 3.14 at its location gives 2.99"),
        ({"z": -10.2}, "bad-3d-box", "behind the camera. It fits if z is negated"),
        ({"x": 10.2, "y": -1.575, "z": -2.3}, "bad-3d-box", "It fits if it is read in the lidar's frame"),
        ({"name": "Car", "width": 1.85, "length": 0.4, "rotation_y": 1.57}, "bad-3d-box", "not its longest side"),
        ({"height": 0.4, "width": 1.85, "length": 1.65}, "projection-mismatch", "read as width, length and height"),
        ({"y": 0.975}, "projection-mismatch", "read as its centre"),
        ({"x": -1.575}, "projection-mismatch", "x is negated"),
        ({"height": 0.825, "width": 0.2, "length": 0.925}, "projection-mismatch", "its size is doubled"),
    ],
)
def test_a_fault_in_a_box_is_one_finding(fields, rule, says, build):
    [finding] = faults(build(row(**fields)))
    assert (finding.rule, finding.severity, finding.place) == (rule, "error", f"{b.KITTI}:2")
    assert says in finding.message


def test_a_small_shift_of_a_whole_frame_is_traced_to_its_calibration(build):
    root = build(calibration("200 60", "200 63.5"))
    found = faults(root)
    assert [each.place for each in found] == [f"{b.KITTI}:1", f"{b.KITTI}:2"]
    assert "It fits if its calibration is train/calib/img_002.txt" in found[1].message
    b.remove("train/calib/img_002.txt")(root)
    assert [each.rule for each in faults(root)] == ["bad-calibration"]


def test_a_resized_image_is_named(build):
    found = faults(build(calibration(P2, "400 0 160 0 0 400 120 0 0 0 1 0", "train/calib/*")), labels_only=True)
    assert [each.message.partition("It fits if ")[2][:34] for each in found] == [
        "the image was resized by 0.5 x 0.5"
    ] * 4


@pytest.mark.parametrize("labels_only", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"length": 1.2, **box_2d(102, 63, 108, 96)},  # a person's box is drawn by hand, and is slim
        {"x": 4.5, "alpha": -0.42, "truncated": 0.8, **box_2d(149, 70, 159, 96)},
        {
            "x": 1.2,
            "z": -0.5,
            "length": 8,
            "rotation_y": 1.57,
            "alpha": 2.7,
            "truncated": 1,
            **box_2d(150, 70, 159, 119),
        },
    ],
)
def test_what_real_frames_do_is_quiet(fields, labels_only, build):
    assert faults(build(row(**fields)), labels_only=labels_only) == []


@pytest.mark.parametrize(
    ("old", "new", "says", "line"),
    [
        (P2, "200 0 80 0 200 60 0 0 1", "P2 has 9 numbers, where a 3x4 matrix has 12", 3),
        (P2, "200 0 0 0 200 0 80 60 1 0 0 0", "column by column", 3),
        (P2, "1 0 0 0 0 1 0 0 0 0 1 0", "focal length of 1", 3),
        (P2, "0 " * 12, "all zeros", 3),
        ("P2: 200", "P2: -200", "no camera's matrix", 3),
        ("P2: 200", "P2: nan", "NaN", 3),
        ("P2: 200", "P2: [200", "'[200', which is not a number", 3),
        ("P3: 200", "P2: 300", "other numbers on line 3", 4),
        ("R0_rect: 1", "R0_rect: 2", "R0_rect is not a rotation", 5),
        ("0 -1 0 0 0 0 -1 -0.5 1 0 0 0", "0 0 1 -1 0 0 0 -1 0 0 -0.5 0", "not a rotation and a translation", 6),
        ("-0.5", "-500", "cannot be in metres", 6),
        (CALIBRATION, "", "is empty", None),
        (CALIBRATION, "version https://git-lfs.github.com/spec/v1\n", "Git LFS", None),
    ],
)
def test_a_fault_in_a_calibration(old, new, says, line):
    [defect] = parse_calibration(CALIBRATION.replace(old, new).encode(), 2).defects
    assert (says in defect.message, defect.line) == (True, line)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (CALIBRATION.encode("utf-8-sig"), None),
        (CALIBRATION.replace("\n", " \r\n").lower().encode(), None),
        (CALIBRATION.encode("utf-16"), "saved as UTF-16"),
        (b"\n" + CALIBRATION.encode(), "P2 is on line 4"),
        (CALIBRATION.replace(" ", "\t").encode(), "gaps other than single spaces"),
        (CALIBRATION.replace(".", ",").encode(), "commas"),
    ],
)
def test_a_calibration_as_people_save_it_gives_the_same_matrices(content, says):
    read = parse_calibration(content, 2)
    assert (read.camera.tolist(), read.lidar_to_camera[1].tolist()) == (CAMERA[0].tolist(), [0, 0, -1, -0.5])
    assert [says in defect.message for defect in read.defects] == [True] * bool(says)


def saved(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def widened(*values):
    return np.column_stack([points(3), *(np.full(420, value) for value in values)]).astype("<f4").tobytes()


CLOUDS = {
    "has 3 values for each point": points(3)[:, :3].tobytes(),
    "has 5 values for each point": widened(0),
    "has 6 values for each point": widened(0.5, 1.5e15),
    "holds float64": points(3).astype("<f8").tobytes(),
    "holds big-endian float32": points(3).astype(">f4").tobytes(),
    "are no coordinates": (np.abs(points(3)) * 1000).astype("<i4").tobytes(),
    "is a PCD file": b"# .PCD v0.7    \n" + points(3).tobytes(),
    "is a NumPy file": saved(points(3)),
    "is text": b"1.0 2.0 3.0 0.5\n" * 9,
    "may be cut short": points(3).tobytes()[:-6],
    "is empty": b"",
    "all its points in one place": bytes(1600),
    "NaN or infinity in 1 of its 421 points": points(3).tobytes() + np.full(4, np.nan, "<f4").tobytes(),
    "cannot be metres": (points(3) * np.float32([100, 100, 100, 1])).tobytes(),
}


@pytest.mark.parametrize("says", CLOUDS)
def test_a_fault_in_a_cloud(says, tmp_path):
    b.put(tmp_path / "a.bin", CLOUDS[says])
    with pytest.raises(CloudError, match=says):
        read_cloud(LocalStorage(str(tmp_path)), "a.bin", whole=True)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (
            cloud(lambda p: np.column_stack([-p[:, 1], -p[:, 2] - 0.5, p[:, 0], p[:, 3]])),
            "in the camera's frame already",
        ),
        (cloud(lambda p: p * np.float32([1, -1, 1, 1])), "y axis is mirrored"),
        (calibration("0 -1 0 0 0 0 -1 -0.5 1 0 0 0", "0 0 1 0 -1 0 0 0 0 -1 0 -0.5"), "is inverted"),
        (cloud(lambda p: p * np.float32([1, 1, 1, 255])), "in other clouds"),
    ],
)
def test_a_cloud_that_does_not_fit_its_frame(change, says, build):
    [finding] = faults(build(change))
    assert (finding.rule, finding.place, says in finding.message) == ("bad-point-cloud", CLOUD, True)


def test_what_was_not_checked_is_said(build, tmp_path):
    root = build(b.add(CLOUD, CLOUDS["NaN or infinity in 1 of its 421 points"]), b.remove(CALIB))
    config = b.put(tmp_path / "dsguard.toml", "[rules.bad-point-cloud]\nsample = 1\n")
    report = dsguard.check(root, config=config)
    assert "bad-point-cloud" not in report.summary.by_rule
    assert report.dataset.remarks[-2:] == [
        "1 frame has no usable calibration, so 3D boxes were not projected there",
        "2 point clouds were checked by size and first bytes, and a sample of 1 by every value",
    ]
    assert dsguard.check(root).summary.by_rule["bad-point-cloud"] == 1
    assert "labels only, so no point cloud was checked" in dsguard.check(root, labels_only=True).dataset.remarks


def test_the_files_are_found_where_the_official_archives_put_them(build):
    moves = ("label_2", "label_2"), ("calib", "calib"), ("velodyne", "Velodyne")
    root = build(*(b.move(f"train/{old}", f"data_object_{old}/training/{new}") for old, new in moves))
    images = dsguard.load(root, labels_only=True).images
    assert images["calibration_file"][1].as_py() == "data_object_calib/training/calib/img_003.txt"
    assert images["point_cloud_file"][1].as_py() == "data_object_velodyne/training/Velodyne/img_003.bin"


def boxes_in(root):
    return [[float(value) for value in line.split()[4:8]] for line in (root / b.KITTI).read_text().splitlines()]


@pytest.mark.parametrize("change", [BLANK, rows(**box_2d(0, 0, 50, 50)), row(**box_2d(0, 0, 0, 0))])
def test_placeholders_are_projected_only_with_unsafe(change, build, tmp_path):
    root = build(change)
    assert dsguard.fix(root, dry_run=True).changes == {}
    report = dsguard.fix(root, tmp_path / "out", unsafe=True)
    assert (report.summary.errors, report.summary.warnings) == (0, 0)
    assert boxes_in(tmp_path / "out")[1] == [92.5, 62.88, 130, 96]  # the far side is 10.4 m away


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ((BLANK, row(z=-10)), [0, 0, 0, 0]),
        ((BLANK, row(height=165)), [0, 0, 0, 0]),
        ((BLANK, b.remove("train/calib")), [0, 0, 0, 0]),
        ((BLANK, row(x=4, alpha=-10)), [139.13, 62.88, 159, 96]),
        ((rows(**box_2d(0, 0, 50, 50)), row(z=-10)), [0, 0, 50, 50]),
    ],
)
def test_projecting_clips_to_the_image_and_loses_no_object(changes, expected, build, tmp_path):
    assert dsguard.fix(build(*changes), tmp_path / "out", unsafe=True).dataset.annotations == 4
    assert boxes_in(tmp_path / "out")[1] == expected


def test_a_conversion_lists_the_3d_faults_that_it_carries(build, tmp_path):
    root = build(row(x=-1), b.add(CLOUD, bytes(13)))
    carried = dsguard.convert(root, tmp_path / "out", to="kitti").carried_over
    assert {each.rule for each in carried} == {"projection-mismatch", "bad-point-cloud"}


def test_a_frame_that_fix_removes_takes_its_cloud_along(build, tmp_path):
    dsguard.fix(build(b.add("train/image_2/img_003.png", b"broken")), tmp_path / "out", unsafe=True)
    assert [path.name for path in (tmp_path / "out/train/velodyne").iterdir()] == ["img_002.bin"]


def test_the_page_draws_the_twelve_edges(build, tmp_path):
    dsguard.check(build(row(x=-1)), html=tmp_path / "page.html")
    path = (tmp_path / "page.html").read_text().rpartition('<path class="projected" d="')[2].partition('"')[0]
    # The floor's near edge, from (78.5, 96) to (41.5, 96), in a figure that is 1000 units wide.
    assert (path.count("M"), "M490.6 600.0L259.4 600.0" in path) == (12, True)


def test_difficulty_is_graded_as_the_devkit_does(tmp_path):
    objects = [
        (40, 0, 0.15),
        (39.9, 0, 0),
        (40, 1, 0),
        (25, 0, 0.3),
        (25, 2, 0.5),
        (24.9, 0, 0),
        (50, 3, 0),
        (50, 0, 0.51),
    ]
    text = "".join(f"Car {cut} {hidden} 0 0 0 9 {height} 0 0 0 0 0 0 0\n" for height, hidden, cut in objects)
    b.put(tmp_path / "train/label_2/a.txt", text + b.kitti_row("DontCare", (0, 0, 9, 90)))
    b.put(tmp_path / "val/label_2/b.txt", b.kitti_row("Van", (0, 0, 9, 90)))
    graded = dsguard.stats(tmp_path, labels_only=True).difficulty
    assert graded.classes == {"Car": Difficulty(1, 4, 5, 3), "Van": Difficulty(1, 1, 1, 0)}
    assert (graded.total, graded.splits["val"]["Car"]) == (Difficulty(2, 5, 6, 3), Difficulty(0, 0, 0, 0))


def test_any_mutation_ends_in_a_report(build):
    root, rng = build(), random.Random(0)
    for path in [CALIB, CLOUD, b.KITTI] * 4:
        before = (root / path).read_bytes()
        b.put(root / path, mutated(before, rng))
        assert dsguard.check(root, task="3d").dataset.images == 2
        b.put(root / path, before)
