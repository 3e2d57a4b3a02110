import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import dsguard
from dsguard.smoke.running import launching
from tests import builders

WARM_WORKER = Path(__file__).with_name("warm_worker.py")


@pytest.fixture(scope="session")
def loopback():
    return os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


@pytest.fixture(scope="session")
def needs_torch():
    if not all(map(importlib.util.find_spec, ("torch", "torchvision"))):
        pytest.skip("needs the [smoke] extra")


@pytest.fixture(scope="session")
def warm_worker(needs_torch):
    if sys.platform != "linux":  # elsewhere torch does not survive a fork
        yield launching.WORKER
        return
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"
        environment = os.environ | {"TORCHDYNAMO_DISABLE": "1"}
        command = [sys.executable, "-P", "-u", WARM_WORKER, "serve", address]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout.readline() == "ready\n"
                yield (sys.executable, "-I", str(WARM_WORKER), "ask", address)
            finally:
                server.kill()


@pytest.fixture(scope="session")
def warm_python(warm_worker):
    """The start of a command that runs a script, with torch already imported."""
    return warm_worker if sys.platform == "linux" else (sys.executable,)


@pytest.fixture
def data(tmp_path):
    return builders.build("coco", tmp_path / "data")


@pytest.fixture
def train(warm_worker, monkeypatch):
    """`dsguard.smoke_train` on CPU, with workers that start at once."""
    monkeypatch.setattr(launching, "WORKER", warm_worker)
    return lambda path, **options: dsguard.smoke_train(path, **{"device": "cpu", "train_size": 128} | options)
