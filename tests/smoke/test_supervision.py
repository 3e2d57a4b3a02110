"""However a run ends, it leaves no process and no file."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from dsguard.smoke.diagnosis.root_cause import diagnose
from dsguard.smoke.running.state import Process, RunState
from tests.smoke.support import DSGUARD, is_running, write

# It ignores polite signals, leaves a temporary file, and starts a daemon in a session of its own.
STUBBORN = """
    import os, signal, subprocess, tempfile, time

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    tempfile.mkdtemp()
    daemon = subprocess.check_output("sleep 1000 >/dev/null 2>&1 & echo $!", shell=True, env={"PATH": os.defpath},
                                     start_new_session=sys.platform == "linux")
    with open("pids.new", "w") as file:
        print(os.getpid(), os.getppid(), int(daemon), file=file)
    os.rename("pids.new", "pids")
    time.sleep(1000)
"""
SLEEPING_MODEL = """
    import os, time

    def build(num_classes):
        if os.environ["RANK"] == "0":
            with open("pids.new", "w") as file:
                print(os.getpid(), os.getppid(), file=file)
            os.rename("pids.new", "pids")
        time.sleep(1000)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def temporary():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders have names too long for a socket
        yield Path(folder)


def heed_signals():
    """A background job inherits SIGINT as ignored, and a job under nohup SIGHUP."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def start(data, tmp_path, temporary):
    """Start dsguard, and wait for the run to write its process ids."""
    started = []

    def start(*arguments):
        process = subprocess.Popen(
            [*DSGUARD, "smoke", data, "--output", "json", *arguments],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(temporary)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            preexec_fn=heed_signals,
        )
        started.append(process)
        wait_until((tmp_path / "pids").exists)
        return process, [int(pid) for pid in (tmp_path / "pids").read_text().split()]

    yield start
    for process in started:
        process.kill()


def test_a_hang_ends_in_a_report(start, tmp_path, temporary):
    process, pids = start("--timeout", "2", "--", sys.executable, write(tmp_path / "train.py", STUBBORN))
    smoke = json.loads(process.communicate(timeout=60)[0])["smoke"]
    assert (process.returncode, smoke["cause"], smoke["source"]) == (1, "timeout", "train.py:13")
    assert not any(map(is_running, pids))
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_to_dsguard_ends_the_command(start, tmp_path, temporary, number):
    process, pids = start("--", sys.executable, write(tmp_path / "train.py", STUBBORN), "{data}")
    assert list(temporary.iterdir())
    os.killpg(process.pid, number)
    output, errors = process.communicate(timeout=60)
    assert (output, errors.strip()) == ("", "")
    assert process.returncode in (128 + number, -number)
    wait_until(lambda: not (any(map(is_running, pids[::2])) or list(temporary.iterdir())))


def test_ctrl_c_ends_the_workers(needs_torch, start, tmp_path, temporary):
    process, pids = start("--model", f"{write(tmp_path / 'net.py', SLEEPING_MODEL)}:build")
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert not any(map(is_running, pids))
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(("oom_killed", "cause"), [(True, "out-of-memory"), (False, "killed")])
def test_sigkill_is_put_down_to_memory_when_the_kernel_counted_one(oom_killed, cause):
    victim = Process(pid=1, rank=0, gone_at=1.0, module="backbone")
    failure = diagnose(RunState([victim], exit_status=-signal.SIGKILL, oom_killed=oom_killed))
    assert (failure.cause.name, failure.module) == (cause, "backbone")
