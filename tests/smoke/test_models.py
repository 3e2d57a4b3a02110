"""Sound models pass, whatever their convention, and what they are fed is right."""

import json
import subprocess
import sys
import threading

import pytest
from PIL import Image

import dsguard
from tests import builders
from tests.smoke.support import DSGUARD, ZOO, from_zoo, write

TORCHVISION = """
    from torch import nn
    from torchvision.models import detection
    from torchvision.models.detection.backbone_utils import BackboneWithFPN
    from torchvision.ops import Conv2dNormActivation

    def backbone():
        stages = [Conv2dNormActivation(8 if i else 3, 8, 3, 2, norm_layer=nn.SyncBatchNorm) for i in range(4)]
        return BackboneWithFPN(nn.Sequential(*stages), {str(i): str(i) for i in range(4)}, [8] * 4, 32)

    SMALL = {"min_size": 64, "max_size": 96}
    FEW = SMALL | {"rpn_post_nms_top_n_train": 4, "rpn_post_nms_top_n_test": 4}

    def faster(n): return detection.FasterRCNN(backbone(), n, **FEW)
    def mask(n): return detection.MaskRCNN(backbone(), n, **FEW)
    def retina(n): return detection.RetinaNet(backbone(), n, **SMALL)
    def fcos(n): return detection.FCOS(backbone(), n, **SMALL)
"""
RECORDER = """
    import json, os, torch, zoo

    class Recorder(zoo.Detector):
        def forward(self, images, targets=None):
            if self.training:
                seen = [
                    {key: value.tolist() for key, value in target.items()}
                    | {"shape": list(image.shape), "amp": torch.is_autocast_enabled("cpu")}
                    for image, target in zip(images, targets)
                ]
                with open(f"{__file__}.{os.environ.get('RANK', 0)}", "a") as file:
                    print(json.dumps([self.head.out_features, self.head.bias.tolist(), seen]), file=file)
            return super().forward(images, targets)
"""


def add_shapes(document):
    """A polygon and three keypoints for each box, and for one a run-length mask of the first two columns."""
    for category in document["categories"]:
        category["keypoints"] = ["a", "b", "c"]
    for record in document["annotations"]:
        x, y, w, h = record["bbox"]
        record["segmentation"] = [[x, y, x + w, y, x + w, y + h]]
        record |= {"keypoints": [x + 1, y + 1, 2, x + 5, y + 5, 1, 0, 0, 0], "num_keypoints": 2}
    runs = [0, 2 * builders.H, (builders.W - 2) * builders.H]
    document["annotations"][0]["segmentation"] = {"size": [builders.H, builders.W], "counts": runs}


SHAPES = builders.edit_json(add_shapes, ("train", "val"))
BACKGROUND = builders.edit_json(lambda document: document.update(annotations=document["annotations"][:-2]))


@pytest.fixture
def record(train, tmp_path):
    """Train, and return what the model saw: (num_classes, a weight, targets) for each step of each rank."""

    def run(data, **options):
        net = write(tmp_path / "recorder.py", RECORDER)
        for old in tmp_path.glob("recorder.py.*"):
            old.unlink()
        smoke = train(data, model=f"{net}:Recorder", **options).smoke
        assert smoke.status == "passed", smoke
        files = sorted(tmp_path.glob("recorder.py.*"))
        return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]

    return run


def targets_of(ranks):
    return {target["image_id"]: target for steps in ranks for *_, targets in steps for target in targets}


def test_check_with_smoke_from_the_command_line(needs_torch, tmp_path):
    data = builders.build("kitti", tmp_path / "data")
    before = builders.snapshot(data)
    done = subprocess.run([*DSGUARD, "check", data, "--smoke", "--output", "json"], capture_output=True, check=True)
    smoke = json.loads(done.stdout)["smoke"]
    assert (smoke["status"], smoke["mode"], smoke["ranks"], smoke["ground_truth_ap"]) == ("passed", "built-in", 2, 1)
    assert smoke["sync_bn"] == {"cpu": "substitute", "cuda": "native"}[smoke["device"]]
    assert smoke["steps"] >= 2
    assert smoke["boxes"] == 2 * smoke["images"] > 0
    assert builders.snapshot(data) == before


@pytest.mark.parametrize("options", [{}, {"amp": True}, {"ranks": 1}, {"ranks": 3, "batch_size": 1}], ids=str)
def test_built_in_detector_with_masks_keypoints_and_an_empty_rank(train, tmp_path, options):
    smoke = train(builders.build("coco", tmp_path, SHAPES, BACKGROUND), **options).smoke
    assert (smoke.status, smoke.ranks) == ("passed", options.get("ranks", 2)), smoke
    assert smoke.sync_bn == ("none" if smoke.ranks == 1 else "substitute")


def test_built_in_detector_takes_every_box_to_each_head(needs_torch):
    import torch

    from dsguard.smoke.worker.detector import build_detector

    corners = torch.cartesian_prod(torch.arange(20.0), torch.arange(15.0)) * 6
    target = {
        "boxes": torch.cat([corners, corners + 5], 1),
        "labels": torch.arange(1, 301),
        "mask_crops": torch.ones(300, 28, 28),
        "keypoints": torch.cat([corners + 2, torch.ones(300, 1)], 1)[:, None],
    }
    model = build_detector(301, has_masks=True, num_keypoints=1, size=(128, 160))
    losses = model([torch.rand(3, 100, 130)], [target])
    assert {"loss_objectness", "loss_classifier", "loss_mask", "loss_keypoint"} <= set(losses)
    sum(losses.values()).backward()
    # Each box has a class of its own, and a class's regression learns only from its own boxes.
    heads = model.roi_heads
    assert heads.box_predictor.bbox_pred.bias.grad.view(301, 4)[1:].any(1).all()
    assert heads.masks.predictor.mask_fcn_logits.bias.grad[1:].all()


@pytest.mark.parametrize("name", ["faster", "mask", "retina", "fcos"])
def test_torchvision_models_pass(train, tmp_path, name):
    data = builders.build("coco", tmp_path / "data", BACKGROUND)
    smoke = train(data, model=f"{write(tmp_path / 'net.py', TORCHVISION)}:{name}", batch_size=1, steps=2).smoke
    assert (smoke.status, smoke.sync_bn, smoke.steps) == ("passed", "substitute", 2), smoke
    assert any("used as a mask" in note for note in smoke.remarks) == (name == "mask")


@pytest.mark.parametrize("name", ["sound", "own_collective", "LossesBesidePredictions", "unusual_but_sound"])
def test_sound_models_pass(train, data, name):
    report = train(data, model=from_zoo(name), steps=5)
    assert (report.smoke.status, report.smoke.steps, report.smoke.remarks) == ("passed", 5, []), report.smoke
    assert report.ok


def test_targets_are_in_torchvisions_convention(record, tmp_path):
    ranks = record(builders.build("coco", tmp_path / "data", SHAPES), steps=3, amp=True)
    assert {num_classes for steps in ranks for num_classes, *_ in steps} == {4}
    first = targets_of(ranks)[0]
    assert (first["shape"], first["amp"], first["labels"]) == ([3, builders.H, builders.W], True, [2, 3])
    assert first["boxes"] == [[8, 10, 38, 50], [90, 60, 130, 90]]
    assert first["keypoints"][0] == [[9, 11, 2], [13, 15, 1], [0, 0, 0]]
    columns, triangle = (sum(map(sum, mask)) for mask in first["masks"])
    assert (columns, first["masks"][0][50][:3]) == (2 * builders.H, [1, 1, 0])
    assert triangle == pytest.approx(40 * 30 / 2, rel=0.05)


def test_pictures_are_loaded_in_the_frame_of_their_boxes(record, tmp_path):
    grey = builders.add("images/train/img_001.jpg", Image.new("L", (builders.W, builders.H)))
    turned = builders.turn_by_exif((builders.H, builders.W))
    labelled_as_stored = builders.turn_by_exif((builders.W, builders.H), path="images/train/img_002.jpg")
    seen = targets_of(record(builders.build("coco", tmp_path / "data", grey, turned, labelled_as_stored), steps=3))
    assert [seen[row]["shape"] for row in (1, 2, 3)] == [[3, builders.H, builders.W]] * 3


def test_the_seed_decides_the_run(record, data):
    first, again, other = (record(data, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert first[0][-1][1] == first[1][-1][1] != first[0][0][1]  # the ranks share weights, which change


def test_labels_only_trains_on_noise(train, tmp_path):
    data = builders.build("kitti", tmp_path, builders.remove("train/image_2"), builders.remove("val/image_2"))
    smoke = train(data, labels_only=True).smoke
    assert smoke.status == "passed"
    assert any("noise" in note for note in smoke.remarks)


def test_nothing_left_to_train_on(train, tmp_path):
    report = train(builders.build("coco", tmp_path), classes=["tram"])
    assert (report.smoke.status, report.smoke.steps, report.ok) == ("skipped", 0, False)


ADAPTED = """
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self, num_classes):
            super().__init__()
            self.body = nn.Sequential(nn.Conv2d(3, num_classes, 1), nn.ReLU(inplace=True))

        def losses(self, pixel_values):
            return {"levels": [self.body(pixel_values).mean(), self.body(pixel_values).std()], "accuracy": 0.5}

    def step(model, images, targets):
        return model.losses(pixel_values=torch.stack(images))

    def wrong_step(model, images, targets):
        return model.losses(torch.stack(images)[:, :2])

    def no_loss(model, images, targets):
        return "done"

    def not_a_model(num_classes):
        return {}
"""


def test_a_step_adapts_another_convention(train, data, tmp_path):
    net = write(tmp_path / "net.py", ADAPTED)
    assert train(data, model=f"{net}:Net", step=f"{net}:step").smoke.status == "passed"
    smoke = train(data, model=f"{net}:Net", step=f"{net}:wrong_step").smoke
    assert (smoke.module, smoke.source) == ("body.0", f"{net}:12")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "net.py:Nett"}, "net.py defines no Nett: did you mean Net"),
        ({"model": "net.py:not_a_model"}, "must return an nn.Module, not dict"),
        ({"model": "net:Net", "step": "net.py:no_loss"}, "--step returned str"),
        ({"model": "nets.small:build"}, "there is no module nets"),
    ],
)
def test_code_that_cannot_be_used_is_a_usage_error(train, data, tmp_path, monkeypatch, options, message):
    write(tmp_path / "net.py", ADAPTED)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dsguard.UsageError, match=message):
        train(data, **options)


@pytest.mark.parametrize("code", ["import absent_library", "def build(:", "raise SystemExit('no config')"])
def test_a_file_that_cannot_be_imported_fails_at_its_line(train, data, tmp_path, code):
    net = write(tmp_path / "net.py", code)
    smoke = train(data, model=f"{net}:build").smoke
    assert (smoke.status, smoke.source) == ("failed", f"{net}:2")


@pytest.mark.parametrize("name", ["nets/small.py:build", "nets.small:build", "types.py:build"])
def test_a_model_in_a_package_or_under_a_taken_name(train, data, tmp_path, monkeypatch, name):
    write(tmp_path / "nets/__init__.py", "")
    write(tmp_path / "nets/parts.py", "from zoo import sound")
    write(tmp_path / "nets/small.py", "from .parts import sound as build")
    write(tmp_path / "types.py", "from nets.parts import sound as build")
    monkeypatch.chdir(tmp_path)
    assert train(data, model=name).smoke.status == "passed"


def test_a_function_of_a_module_that_cannot_be_imported(train, data, monkeypatch):
    monkeypatch.syspath_prepend(ZOO.parent)
    missing = 1

    def build(num_classes):
        import zoo

        return zoo.Detector(num_classes - missing)

    assert train(data, model=build).smoke.cause == "label-out-of-range"


def test_another_interpreter_needs_only_torch(needs_torch, tmp_path):
    python = tmp_path / "python"
    hidden = "import sys; sys.modules.update(dict.fromkeys('numpy PIL pycocotools torchvision pyarrow'.split()))"
    start = f"{hidden}; import runpy; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{start}" "$@"\n')
    python.chmod(0o755)
    code = """
        import zoo

        class Net(zoo.Detector):
            def forward(self, images, targets=None):
                assert sys.modules["numpy"] is None
                assert all(t["masks"].shape[1:] == i.shape[1:] == (120, 160) for i, t in zip(images, targets or ()))
                return super().forward(images, targets)
    """
    data = builders.build("coco", tmp_path / "data", SHAPES, BACKGROUND)
    smoke = dsguard.smoke_train(data, model=f"{write(tmp_path / 'net.py', code)}:Net", python=python, steps=2).smoke
    assert smoke.status == "passed", smoke


def test_an_interpreter_that_cannot_be_used(data, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    for python, message in [(tmp_path / "bare/bin/python", "has no torch"), ("false", "must be Python 3.8 or newer")]:
        with pytest.raises(dsguard.UsageError, match=message):
            dsguard.smoke_train(data, model=from_zoo("sound"), python=python)
    with pytest.raises(dsguard.UsageError, match="cannot be sent to another interpreter"):
        dsguard.smoke_train(data, model=print, python=sys.executable)


def test_a_function_that_cannot_be_sent(train, data):
    lock = threading.Lock()
    with pytest.raises(dsguard.UsageError, match="model cannot be sent to a worker"):
        train(data, model=lambda num_classes: lock)


def test_a_script_with_no_main_guard(needs_torch, data, tmp_path):
    code = """
        import dsguard

        print("started")

        def build(num_classes):
            import zoo

            class Neck(zoo.nn.Module):
                def forward(self, x):
                    return x.view(7)

            return zoo.Detector(num_classes, neck=Neck)

        smoke = dsguard.smoke_train("data", model=build).smoke
        print(smoke.module, smoke.source, sorted({"torch", "pandas"} & set(sys.modules)))
    """
    script = write(tmp_path / "script.py", code)
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "started\nneck script.py:12 []\n", done.stderr
