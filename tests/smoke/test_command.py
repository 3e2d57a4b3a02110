"""The user's own training command, unchanged, with the probe in it."""

import json
import sys
from pathlib import Path

import pytest

import dsguard
from tests import builders
from tests.smoke.support import blamed_line, failure, is_running, write

SET_UP = """
    import os, torch, zoo

    with open(__file__ + ".pids", "a") as file:
        print(os.getpid(), file=file)
    model = getattr(zoo, sys.argv[1])(4)
    images = list(torch.rand(2, 3, 32, 32))
    targets = [{"boxes": torch.tensor([[4.0, 4, 20, 20]]), "labels": torch.tensor([3])}] * 2
"""
PLAIN = """
    while True:
        model(images, targets)["class"].backward()
"""
DISTRIBUTED = """
    torch.distributed.init_process_group(
        "gloo", f"file://{__file__}.store", rank=int(os.environ["RANK"]), world_size=2
    )
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    while True:
        optimizer.zero_grad()
        model(images, targets)["class"].backward()
        optimizer.step()
"""
# What DataParallel does with each replica. It needs two GPUs to do so by itself.
REPLICATED = """
    import threading
    from torch._utils import ExceptionWrapper

    def replica():
        try:
            torch.nn.DataParallel(model)(images, targets)
        except Exception:
            results.append(ExceptionWrapper(where="in replica 0 on device 0"))

    results = []
    thread = threading.Thread(target=replica)
    thread.start()
    thread.join()
    results[0].reraise()
"""
CAUGHT = """
    while True:
        try:
            model(images, targets)["class"].backward()
        except RuntimeError:
            {reaction}
"""


@pytest.fixture
def run(data, tmp_path, monkeypatch, loopback, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback["GLOO_SOCKET_IFNAME"])

    def run(code, *arguments, launcher=(), **options):
        is_warm = "import os, torch, zoo" in code and not launcher
        python = request.getfixturevalue("warm_python") if is_warm else [sys.executable, *launcher]
        command = [*python, write(tmp_path / "train.py", code), *arguments]
        report = dsguard.smoke_train(options.pop("data", data), command=command, device="cpu", **options)
        pids = tmp_path / "train.py.pids"
        assert is_warm or not (pids.exists() and any(is_running(int(pid)) for pid in pids.read_text().split()))
        return report

    return run


@pytest.fixture
def torchrun(needs_torch, tmp_path, monkeypatch):
    """The ranks meet through files: torchrun's TCP store would listen on every interface."""
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path}/agent"]
    return ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1", *meeting]


def test_a_loop_that_never_updates_is_stopped_by_its_backward_passes(needs_torch, run):
    smoke = run(SET_UP + PLAIN, "sound", steps=3).smoke
    assert (smoke.status, smoke.mode, smoke.steps, smoke.ranks, smoke.sync_bn) == ("passed", "command", 3, 1, "none")
    assert any("{tmp}" in note for note in smoke.remarks)


def test_torchrun_is_stopped(run, torchrun):
    smoke = run(SET_UP + DISTRIBUTED, "sound", launcher=torchrun).smoke
    assert (smoke.status, smoke.steps, smoke.ranks, smoke.sync_bn) == ("passed", 4, 2, "substitute"), smoke


@pytest.mark.parametrize(
    ("name", "cause", "module"),
    [
        ("dirty", "dirty-not-returned", "norm"),
        ("spare_layer", "unused-parameters", "neck.spare"),
        ("sigkill", "killed", "neck"),
    ],
)
def test_a_fault_under_torchrun(run, torchrun, name, cause, module):
    smoke = run(SET_UP + DISTRIBUTED, name, launcher=torchrun).smoke
    assert (smoke.cause, smoke.module) == (cause, module), smoke
    assert smoke.source.endswith(blamed_line(name))


@pytest.mark.parametrize(
    ("loop", "name", "cause", "module"),
    [
        (REPLICATED, "forgetful", "none-output", "norm"),
        (CAUGHT.format(reaction="continue"), "view", "inplace-on-view", "neck"),
        (CAUGHT.format(reaction="break"), "residual", "inplace-needed-for-grad", "neck"),
        (PLAIN, "logarithm", "non-finite-loss", "neck"),
        (PLAIN, "own_collective", "process-group-missing", "neck"),
    ],
    ids=["in a replica", "caught for ever", "caught once", "no exception", "no launcher"],
)
def test_a_fault_however_it_is_wrapped(needs_torch, run, loop, name, cause, module):
    smoke = run(SET_UP + loop, name, timeout=3).smoke
    assert (smoke.cause, smoke.module) == (cause, module), smoke
    assert smoke.source.endswith(blamed_line(name))
    assert "Traceback" not in smoke.error


def test_a_rank_that_prints_its_error_and_leaves_is_blamed_before_its_peer(run, torchrun):
    leave = """
        if os.environ["RANK"] == "1":
            try:
                {}["schedule"]
            except KeyError:
                sys.exit(__import__("traceback").print_exc())
        optimizer.zero_grad()"""
    smoke = run(SET_UP + DISTRIBUTED.replace("optimizer.zero_grad()", leave), "sound", launcher=torchrun).smoke
    assert smoke.error == "KeyError: 'schedule'", smoke


def test_a_loop_that_only_predicts_is_no_progress(needs_torch, run):
    smoke = run(SET_UP + "    while True: model(images, targets)", "sound", timeout=3).smoke
    assert (smoke.cause, smoke.steps) == ("timeout", 0)


def test_a_loaders_error_is_traced_into_its_worker(needs_torch, run):
    code = """
        import torch

        class Data:
            def __len__(self): return 1
            def __getitem__(self, index): return {}["area"]

        if __name__ == "__main__":
            list(torch.utils.data.DataLoader(Data(), num_workers=1))
    """
    smoke = run(code).smoke
    assert (smoke.cause, smoke.source, smoke.error) == ("missing-field", "train.py:7", "KeyError: 'area'")


@pytest.mark.parametrize(
    ("code", "cause", "error"),
    [
        ("print('evaluated')", "no-training-step", "status 0 before any training step"),
        ("sys.exit('no such config')", "no-training-step", "status 1"),
        ("print('Loss is nan, stopping training'); sys.exit(1)", "non-finite-loss", "Loss is nan"),
        ("sys.excepthook = print; 1 / 0", "unknown", "ZeroDivisionError"),
        ("import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc(); sys.exit(1)", "unknown", "ZeroDiv"),
        ("import os; os.kill(os.getpid(), 9)", "killed", "SIGKILL"),
        ("import ctypes; ctypes.string_at(0)", "killed", "SIGSEGV"),
    ],
)
def test_a_command_that_ends_without_training(run, code, cause, error):
    report = run(code)
    assert (report.ok, report.smoke.status, report.smoke.cause) == (False, "failed", cause)
    assert error in report.smoke.error


def test_a_helper_that_crashes_is_not_the_culprit(run):
    code = """
        import subprocess
        subprocess.run([sys.executable, "-c", "import optional_library"], capture_output=True)
        raise ValueError("no such config")
    """
    assert run(code).smoke.error == "ValueError: no such config"


def test_a_command_that_the_probe_cannot_enter_says_so(run):
    smoke = run("pass", launcher=["-I"]).smoke
    assert smoke.cause == "no-training-step"
    assert "probe" in smoke.remarks[0]


def test_output_stays_text(run):
    smoke = run(r"print('\x1b]0;title\x07[red]done'); sys.exit(1)").smoke
    assert smoke.trace == [r"\x1b]0;title\x07[red]done"]


def test_the_users_sitecustomize_still_runs(run, tmp_path, monkeypatch):
    builders.put(tmp_path / "site/sitecustomize.py", "MARK = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    code = "raise ValueError(sys.modules['sitecustomize'].MARK, [p for p in sys.path if 'startup' in p])"
    assert run(code).smoke.error == "ValueError: ('theirs', [])"


@pytest.mark.parametrize("fmt", builders.FORMATS)
def test_data_is_a_real_copy_in_the_sources_layout(run, tmp_path, fmt):
    source = builders.build(fmt, tmp_path / fmt)
    before = builders.snapshot(source)
    code = """
        import json, pathlib, shutil
        copy, work = (pathlib.Path(word.partition("=")[2]) for word in sys.argv[1:])
        shutil.copytree(copy, "seen", symlinks=True)
        json.dump([str(copy), str(work), work.is_dir()], open("folders.json", "w"))
        for file in filter(pathlib.Path.is_file, copy.rglob("*")):
            file.write_text("rewritten, as some trainers do")
    """
    run(code, "data={data}", "--work={tmp}", data=source)
    assert builders.snapshot(tmp_path / "seen").keys() == before.keys()
    assert builders.boxes_of(dsguard.load(tmp_path / "seen")) == builders.expected_boxes()
    assert builders.snapshot(source) == before
    copy, work, existed = json.loads((tmp_path / "folders.json").read_text())
    assert (existed, Path(copy).exists(), Path(work).exists()) == (True, False, False)


@pytest.mark.parametrize(
    ("label", "target", "blamed"),
    [(2, "torchvision", "car"), (2, "detectron2", "bicycle"), (2, None, None), (3, None, "bicycle")],
)
def test_a_label_is_traced_by_the_targets_numbering(run, label, target, blamed):
    code = "open(sys.argv[1] + '/annotations/instances_train.json')\nraise IndexError(sys.argv[2])"
    report = run(code, "{data}", f"Target {label} is out of bounds.", target=target)
    assert report.smoke.cause == "label-out-of-range"
    assert f"class {blamed} has label {label}" in failure(report).message if blamed else not failure(report).file


@pytest.mark.parametrize(
    ("on_cpu", "error"),
    [("index out of range in self", "index out of range"), ("No CUDA GPUs are available", "device-side assert")],
)
def test_a_device_side_assert_is_replayed_if_the_command_can_run_on_cpu(data, tmp_path, monkeypatch, on_cpu, error):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    code = f"""
        import os
        raise RuntimeError({on_cpu!r} if "CUDA_VISIBLE_DEVICES" in os.environ else "device-side assert triggered")
    """
    smoke = dsguard.smoke_train(data, command=[sys.executable, write(tmp_path / "train.py", code)]).smoke
    assert error in smoke.error
    assert "replay on CPU" in smoke.remarks[0]


def test_a_command_that_does_not_exist(data):
    with pytest.raises(dsguard.UsageError, match="cannot run no-such-trainer: no such file"):
        dsguard.smoke_train(data, command="no-such-trainer --epochs 3")
