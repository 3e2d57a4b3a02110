"""What `dsguard smoke` and `dsguard doctor` print, and how they refuse."""

import json
import sys

import pytest
from typer.testing import CliRunner

from dsguard.smoke import doctor
from dsguard.smoke.running import launching
from tests import builders
from tests.cli.support import app
from tests.smoke.support import blamed_line, from_zoo


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)  # how Python marks a module as absent


@pytest.mark.parametrize("arguments", [("smoke",), ("check", "--smoke")])
def test_without_torch_one_line_says_how_to_get_it(without_torch, data, arguments):
    done = invoke(*arguments, data)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "pip install torch torchvision" in done.stderr


def test_a_command_needs_no_torch_beside_dsguard(without_torch, data):
    done = invoke("smoke", data, "--output", "json", "--", sys.executable, "-c", "pass")
    assert (done.exit_code, json.loads(done.stdout)["smoke"]["cause"]) == (1, "no-training-step")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--steps 1", "--steps must be a whole number, 2 or more"),
        ("--ranks 0", "--ranks must be"),
        ("--batch-size 0", "--batch-size must be"),
        ("--timeout nan", "--timeout must be"),
        ("--seed 99999999999", "--seed must be"),
        ("--device gpu", "--device cannot be 'gpu'"),
        ("--model net.py", "must name a function"),
        ("--model absent.py:build", "there is no file absent.py"),
        ("--step nets:step", "pass both"),
        ("--model nets:build -- python train.py", "brings its own model"),
        ("--python python3", "--python is the interpreter for --model"),
        ("--model nets:build --python absent", "there is no such program"),
        ("--labels-only -- python train.py {data}", "--labels-only does not look for"),
    ],
)
def test_wrong_options(data, arguments, message):
    done = invoke("smoke", data, *arguments.split())
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_a_failure_as_text(warm_worker, monkeypatch, data):
    monkeypatch.setattr(launching, "WORKER", warm_worker)
    done = invoke("smoke", data, "--device", "cpu", "--model", from_zoo("view"))
    assert done.exit_code == 1
    assert "inplace-on-view in neck at " in done.stdout
    assert "smoke failed · your model · 0 steps" in done.stdout
    (blamed,) = [line for line in done.stdout.splitlines() if line.startswith("  → ")]
    assert f"{blamed_line('view')} in forward: query *= 8**-0.5" in blamed


def test_doctor_on_a_sound_install(needs_torch):
    done = invoke("doctor", "--output", "json")
    checkup = json.loads(done.stdout)
    assert (done.exit_code, checkup["ok"], bool(checkup["versions"]["torch"])) == (0, True, True)
    passed = " ".join(trial["name"] for trial in checkup["trials"] if trial["status"] == "passed")
    assert all(name in passed for name in ("all_reduce", "nms", "roi_align", "decode_jpeg"))


def test_doctor_with_a_torchvision_built_for_another_torch(needs_torch, tmp_path, monkeypatch):
    builders.put(tmp_path / "torchvision.py", "raise RuntimeError('operator torchvision::nms does not exist')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = invoke("doctor")
    assert done.exit_code == 1
    assert "passed   all_reduce between two ranks" in done.stdout
    assert "failed   torchvision nms on cpu: RuntimeError: operator" in done.stdout
    assert "fix: Rebuild or reinstall" in done.stdout


def test_doctor_without_torch_in_a_small_container(without_torch, monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(doctor, "_ENOUGH_SHARED_MEMORY", 1 << 60)
    done = invoke("doctor")
    assert done.exit_code == 0
    assert "warning  shared memory" in done.stdout
    assert "skipped  smoke stage: needs torch" in done.stdout
