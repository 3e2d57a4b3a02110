import os
import subprocess
import sys

import pytest

import dsguard
from dsguard import parallel
from dsguard.parallel import Runner
from tests import builders as b


@pytest.fixture
def eager_pool(monkeypatch):
    monkeypatch.setattr(parallel, "_SECONDS_WORTH_A_POOL", 0)
    monkeypatch.setattr(parallel, "_SECONDS_TO_MEASURE", 1e-9)


def test_small_work_stays_in_this_process():
    with Runner(2) as runner:
        assert set(runner.map(lambda item: os.getpid(), range(50), "")) == {os.getpid()}


@pytest.mark.usefixtures("eager_pool")
def test_workers_keep_the_order():
    with Runner(2) as runner:
        items, processes = zip(*runner.map(lambda item: (item, os.getpid()), range(50), ""), strict=True)
    assert items == tuple(range(50))
    assert set(processes) != {os.getpid()}


@pytest.mark.usefixtures("eager_pool")
def test_a_dead_worker_is_a_clear_error():
    parent = os.getpid()
    with Runner(2) as runner, pytest.raises(dsguard.UsageError, match="worker process died"):
        list(runner.map(lambda item: os.getpid() != parent and os._exit(1), range(9), ""))


@pytest.mark.usefixtures("eager_pool")
def test_workers_give_the_same_report(tmp_path, monkeypatch):
    monkeypatch.setattr("dsguard.formats.coco.document.SLICE_BYTES", 200)
    monkeypatch.setattr("dsguard.images.scan._BATCH", 1)
    b.build("coco", tmp_path, b.annotation(bbox=[1]), b.truncate(b.JPEG))
    assert dsguard.check(tmp_path, jobs=2).to_json() == dsguard.check(tmp_path, jobs=1).to_json()


def test_script_without_a_main_guard(tmp_path):
    script = b.put(
        tmp_path / "train.py",
        "import time\nfrom dsguard import parallel\nprint('started')\nparallel._SECONDS_WORTH_A_POOL = 0\n"
        "with parallel.Runner(2) as runner:\n    print(len(list(runner.map(time.sleep, [0.1] * 5, ''))))\n",
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (["started", "5"], "")
