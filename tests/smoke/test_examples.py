"""The examples under `dsguard smoke`. tests/evidence runs the recipes in the docs."""

import importlib.util
from pathlib import Path

import pytest

import dsguard
from tests import builders
from tests.smoke.support import failure

EXAMPLES = Path(__file__).parents[2] / "examples"
TORCHVISION, DETR = EXAMPLES / "train_torchvision.py", EXAMPLES / "train_detr.py"

needs_transformers = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("transformers", "accelerate", "scipy"))),
    reason="needs the [trainers] extra",
)
pytestmark = pytest.mark.usefixtures("needs_torch")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    for variable in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(variable, "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))


def test_torchvision_meets_an_empty_box_with_raw(tmp_path, warm_python):
    data = builders.build("coco", tmp_path / "data", builders.annotation(bbox=[93, 63, 0, 33]))
    command = [*warm_python, TORCHVISION, "{data}", "--out", "{tmp}"]
    report = dsguard.smoke_train(data, command=command, device="cpu", raw=True)
    assert (report.smoke.cause, failure(report).pointer) == ("degenerate-box", "/annotations/7")
    assert "train_torchvision.py:" in report.smoke.source


@needs_transformers
def test_detr_through_a_step(train, data):
    smoke = train(data, model=f"{DETR}:build", step=f"{DETR}:step").smoke
    assert (smoke.status, smoke.ranks) == ("passed", 2), smoke
