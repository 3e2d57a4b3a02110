import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import dsguard
from dsguard.parallel import Runner, processes, runner
from tests import builders as b


@pytest.fixture(params=["forked", "spawned"])
def _eager_pool(request, monkeypatch):
    if request.param == "forked" and not processes.FORKS:
        pytest.skip("only Linux forks")
    monkeypatch.setattr(processes, "FORKS", request.param == "forked")
    monkeypatch.setattr(runner, "_SECONDS_WORTH_A_POOL", 0)
    monkeypatch.setattr(runner, "_SECONDS_TO_MEASURE", 1e-9)


def evaluated(expression, items, jobs=2):
    """Spawned workers cannot import this file, so the task is a built-in."""
    with Runner(jobs) as running:
        return list(running.map(eval, [expression.format(item) for item in items], ""))


PROCESS = "__import__('os').getpid()"


def test_small_work_stays_in_this_process():
    assert set(evaluated(PROCESS, range(50))) == {os.getpid()}


@pytest.mark.usefixtures("_eager_pool")
def test_workers_share_the_work_and_keep_its_order():
    items, workers = zip(*evaluated(f"{{}}, {PROCESS}", range(50)), strict=True)
    assert items == tuple(range(50))
    assert len(set(workers) - {os.getpid()}) == 2
    assert not any(map(psutil.pid_exists, set(workers) - {os.getpid()}))


@pytest.mark.usefixtures("_eager_pool")
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_only_the_cores_that_may_be_used_count():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert set(evaluated(PROCESS, range(9), jobs=None)) == {os.getpid()}
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.usefixtures("_eager_pool")
def test_a_dead_worker_is_a_clear_error():
    with pytest.raises(dsguard.UsageError, match="worker process died"):
        evaluated("{} == 5 and __import__('os')._exit(1)", range(9))


@pytest.mark.usefixtures("_eager_pool")
def test_the_task_of_a_worker_that_dies_once_is_run_again(tmp_path):
    once = f"os.path.exists({str(tmp_path / 'died')!r}) or os.mkdir({str(tmp_path / 'died')!r}) or os._exit(1)"
    task = f"(lambda os, item: item == 5 and ({once}) and 5 or item)(__import__('os'), {{}})"
    assert evaluated(task, range(9)) == list(range(9))
    assert (tmp_path / "died").exists()


@pytest.mark.usefixtures("_eager_pool")
def test_a_workers_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        evaluated("1 / ({} - 5)", range(9))


@pytest.mark.usefixtures("_eager_pool")
@pytest.mark.parametrize("form", ["folder", "zip"])
def test_workers_give_the_same_report(tmp_path, monkeypatch, form):
    monkeypatch.setattr("dsguard.formats.coco.document.SLICE_BYTES", 200)
    monkeypatch.setattr("dsguard.loading.scan._LEAST_BATCH", 1)
    path = b.build("coco", tmp_path / "data", b.annotation(bbox=[1]), b.truncate(b.JPEG))
    path = shutil.make_archive(path, "zip", path) if form == "zip" else path
    together, alone = (dsguard.check(path, jobs=jobs, cache=False) for jobs in (2, 1))
    assert together.to_json() == alone.to_json()
    assert together.summary.errors == 2


SCRIPT = """
import time
from dsguard.parallel import Runner, processes, runner
print("started", flush=True)
processes.FORKS, runner._SECONDS_WORTH_A_POOL = {}, 0
with Runner(2) as running:
    print(len(list(running.map(time.sleep, [0.05] * {}, ""))))
"""


@pytest.mark.parametrize("forks", {processes.FORKS, False})
def test_script_without_a_main_guard(tmp_path, forks):
    script = b.put(tmp_path / "train.py", SCRIPT.format(forks, 5))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (["started", "5"], "")


@pytest.mark.skipif(not processes.FORKS, reason="only Linux forks")
def test_workers_do_not_outlive_a_killed_parent(tmp_path):
    parent = psutil.Popen([sys.executable, b.put(tmp_path / "train.py", SCRIPT.format(True, 10_000))])
    while len(workers := parent.children()) < 2 and parent.poll() is None:
        time.sleep(0.02)
    parent.send_signal(signal.SIGKILL)
    parent.wait()

    def alive():
        return [each for each in workers if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]

    deadline = time.monotonic() + 30
    while alive() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (len(workers), alive()) == (2, [])
