"""Each cause, from a model that really fails that way."""

import pytest

from tests import builders
from tests.smoke.support import FINGERPRINTS, blamed_line, build_broken_extension, failure, from_zoo, write

MODEL_FAULTS = [
    ("dirty", "dirty-not-returned", "norm", {}),
    ("view", "inplace-on-view", "neck", {}),
    ("residual", "inplace-needed-for-grad", "neck", {}),
    ("relu_after_sigmoid", "inplace-needed-for-grad", "neck.layers.1", {}),
    ("forgetful", "none-output", "norm", {}),
    ("nested_none", "none-output", "neck.0.0", {}),
    ("missing_level", "none-output", "neck.pyramid", {}),
    ("wrong_gradient", "backward-shape-mismatch", "neck", {}),
    ("logarithm", "non-finite-loss", "neck", {}),
    ("root_of_zero", "non-finite-loss", "neck", {}),
    ("pooled_norm", "batch-of-one", "neck.norm", {}),
    ("spare_layer", "unused-parameters", "neck.spare", {}),
    ("lone_collective", "rank-desync", "neck", {"timeout": 3}),
    ("lone_barrier", "rank-desync", "neck", {"timeout": 3}),
    ("one_rank_sleeps", "rank-desync", "neck", {"timeout": 3}),
    ("all_ranks_sleep", "timeout", "neck", {"timeout": 3}),
    ("own_collective", "process-group-missing", "neck", {"ranks": 1}),
    ("greedy", "out-of-memory", "neck", {}),
    ("segfault", "killed", "neck", {}),
    ("sigkill", "killed", "neck", {}),
    ("evaluation_typo", "broken-evaluation", None, {}),
    ("meter_then_typo", "unknown", "neck", {}),
    ("plain_index", "unknown", "neck", {}),
]


@pytest.mark.parametrize(("name", "cause", "module", "options"), MODEL_FAULTS, ids=[f[0] for f in MODEL_FAULTS])
def test_model_fault(train, data, name, cause, module, options):
    report = train(data, model=from_zoo(name), **options)
    smoke = report.smoke
    assert (smoke.status, smoke.cause, smoke.module) == ("failed", cause, module), smoke
    assert smoke.source.endswith(blamed_line(name))
    assert any(line.startswith(smoke.source) for line in smoke.trace)
    assert not report.ok
    assert (failure(report).file, failure(report).hint) == (None, smoke.hint)
    assert failure(report).fingerprint == FINGERPRINTS["models"].get(name)


def test_a_custom_norm_is_run_as_written(train, data):
    assert train(data, model=from_zoo("dirty")).smoke.sync_bn == "custom"


def test_a_head_that_is_too_small_is_traced_to_the_highest_label(train, data):
    report = train(data, model=from_zoo("small_head"))
    assert report.smoke.cause == "label-out-of-range"
    assert report.smoke.source.endswith(blamed_line("small_head"))
    assert "class bicycle has label 3" in failure(report).message


def test_a_branch_skipped_by_an_empty_rank(train, tmp_path):
    data = builders.build("kitti", tmp_path, builders.add(builders.KITTI, ""))
    smoke = train(data, model=from_zoo("SkipsEmptyBatches")).smoke
    assert (smoke.cause, smoke.module) == ("unused-parameters", "denoise")
    assert train(data, model=from_zoo("SkipsEmptyBatches"), find_unused_parameters=True).ok


def test_detections_that_are_not_finite(train, data):
    smoke = train(data, model=from_zoo("NanDetections")).smoke
    assert (smoke.cause, smoke.steps) == ("broken-evaluation", 2)
    assert "not finite" in smoke.error


UNLISTED = (builders.kitti(name="tram"), {"classes": builders.NAMES})
TWO_CLASSES = (builders.rewrite("*/label_2/*", lambda text: text.replace("person", "car")), builders.kitti("tram"))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (*UNLISTED, "label-out-of-range"),
        (UNLISTED[0], UNLISTED[1] | {"model": from_zoo("sound")}, "label-out-of-range"),
        (builders.kitti(box=(93, 63, 93, 96)), {}, "degenerate-box"),
        (builders.kitti(box=(130, 63, 93, 96)), {"model": from_zoo("LogOfSize")}, "non-finite-loss"),
    ],
)
def test_a_data_fault_crashes_only_with_raw_and_is_traced_to_its_line(train, tmp_path, change, options, cause):
    data = builders.build("kitti", tmp_path, change)
    assert train(data, **options).smoke.status == "passed"
    report = train(data, raw=True, **options)
    assert report.smoke.cause == cause
    assert (failure(report).file, failure(report).line) == (builders.KITTI, 2)
    assert failure(report).fingerprint == FINGERPRINTS["data"].get(f"{cause} in {report.smoke.module}")


def test_raw_reads_a_voc_box_as_most_loaders_do(train, tmp_path):
    report = train(builders.build("voc", tmp_path, builders.voc(box=(94, 64, 94, 96))), raw=True)
    assert (report.smoke.cause, failure(report).place) == ("degenerate-box", f"{builders.XML}:7")


def test_a_shape_mismatch_in_backward_is_traced_to_label_minus_one(train, tmp_path):
    data = builders.build("kitti", tmp_path, *TWO_CLASSES)
    report = train(data, model=from_zoo("MiscountsMinusOne"), classes=["car", "bicycle"], raw=True)
    assert "shape mismatch" in report.smoke.error
    assert (report.smoke.cause, failure(report).place) == ("label-out-of-range", f"{builders.KITTI}:2")


@pytest.mark.parametrize(
    ("change", "causes", "pointer"),
    [
        (builders.annotation(bbox=[5, 5, float("inf"), 20]), {"killed", "non-finite-loss"}, "/annotations/7"),
        (builders.annotation(bbox=[float("nan"), 5, 9, 20]), {"killed", "non-finite-loss"}, "/annotations/7"),
        (builders.annotation(segmentation=[[0, 0, 5, 5]]), {"bad-polygon"}, "/annotations/7"),
        (builders.annotation(category_id=77), {"label-out-of-range"}, "/annotations/7"),
        (builders.truncate(builders.JPEG), {"corrupt-image"}, "/images/3"),
        (builders.remove(builders.JPEG), {"missing-image"}, "/images/3"),
    ],
)
def test_raw_coco_faults_are_traced_to_their_record(train, tmp_path, change, causes, pointer):
    report = train(builders.build("coco", tmp_path, change), raw=True)
    assert report.smoke.cause in causes, report.smoke
    assert failure(report).place == f"{builders.JSON}#{pointer}"


EXTENSION_USER = """
    from zoo import Detector, nn

    try:
        import fused
    except ImportError as error:
        print("Warning: using the Python fallback:", error)
        fused = None

    class Norm(nn.BatchNorm2d):
        def forward(self, x):
            {body}

    def build(num_classes):
        return Detector(num_classes, norm=Norm)
"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return fused.normalise(x)", "broken-extension"),
        ("return fused.normalise(x) if fused else None", "none-output"),
        ("return fused.normalise(x) if fused else super().forward(x)", None),
    ],
)
def test_an_extension_whose_failure_is_only_printed(train, data, tmp_path, body, cause):
    build_broken_extension(tmp_path)
    net = write(tmp_path / "net.py", EXTENSION_USER.format(body=body))
    smoke = train(data, model=f"{net}:build").smoke
    assert (smoke.cause, smoke.module) == (cause, cause and "norm")
    assert any("old_torch_symbol" in note and "net.py:6" in note for note in smoke.remarks)


def test_an_extension_that_stops_the_import(train, data, tmp_path):
    library = build_broken_extension(tmp_path)
    net = write(tmp_path / "net.py", f"import ctypes\nctypes.CDLL({str(library)!r})")
    smoke = train(data, model=f"{net}:build").smoke
    assert (smoke.cause, smoke.source) == ("broken-extension", f"{net}:3")


def test_a_device_side_assert_is_replayed_on_cpu(train, data, tmp_path):
    """The assert is acted here, whenever GPUs are not hidden. test_cuda.py has a real one."""
    code = """
        import os, zoo

        class Late(zoo.Detector):
            def forward(self, images, targets):
                if os.environ.get("CUDA_VISIBLE_DEVICES") != "":
                    raise RuntimeError("CUDA error: device-side assert triggered")
                return super().forward(images, targets)

        def build(num_classes):
            return Late(num_classes - 1)
    """
    report = train(data, model=f"{write(tmp_path / 'net.py', code)}:build", device="auto")
    assert (report.smoke.cause, report.smoke.error) == ("label-out-of-range", "IndexError: Target 3 is out of bounds.")
    assert any("replay on CPU" in note for note in report.smoke.remarks)
    assert failure(report).file in (builders.JSON, builders.VAL_JSON)
