"""The recipes in the docs: training code that is not ours, under `dsguard smoke`."""

import importlib.util
import sys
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


def run(script, data, **options):
    command = [sys.executable, script, "{data}", "--out", "{tmp}"]
    return dsguard.smoke_train(data, command=command, device="cpu", **options)


def test_torchvision_is_spared_an_empty_box_unless_raw(tmp_path):
    data = builders.build("coco", tmp_path / "data", builders.annotation(bbox=[93, 63, 0, 33]))
    spared = run(TORCHVISION, data, steps=2).smoke
    assert (spared.status, spared.steps, spared.images) == ("passed", 2, 4), spared

    report = run(TORCHVISION, data, raw=True)
    assert (report.smoke.cause, failure(report).pointer) == ("degenerate-box", "/annotations/7")
    assert "train_torchvision.py:" in report.smoke.source


@needs_transformers
def test_detr_under_the_transformers_trainer(data):
    smoke = run(DETR, data).smoke
    assert (smoke.status, "epoch-end" in smoke.reached) == ("passed", True), smoke


@needs_transformers
def test_detr_through_a_step(train, data):
    smoke = train(data, model=f"{DETR}:build", step=f"{DETR}:step").smoke
    assert (smoke.status, smoke.ranks) == ("passed", 2), smoke
