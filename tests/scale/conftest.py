"""Real servers, each on a free port of the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(is_ready, process):
    deadline = time.monotonic() + 120
    while not is_ready():
        assert process.poll() is None, f"{process.args} ended"
        assert time.monotonic() < deadline, f"{process.args} did not start"
        time.sleep(0.05)


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextmanager
def running(*arguments, **options):
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **silent, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="session")
def closed_port():
    return free_port()


class Bucket:
    name = "datasets"

    def __init__(self, client):
        self.client = client
        client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def upload(self, folder, prefix):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"s3://{self.name}/{prefix}"


@pytest.fixture(scope="session")
def bucket():
    """The environment leads to this server alone: no real credentials, and no look-up of instance metadata."""
    for module in ("s3fs", "moto", "flask"):
        pytest.importorskip(module)
    import botocore.session

    port = free_port()
    with pytest.MonkeyPatch.context() as patch, running("moto.server", "-H", "127.0.0.1", "-p", port) as server:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        until(lambda: listens(port), server)
        yield Bucket(botocore.session.Session().create_client("s3"))


class Dask:
    def __init__(self, address, client):
        self.address, self.client = address, client

    def tasks_run(self):
        """By each worker that is alive."""
        return list(self.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.fixture(scope="session")
def dask(bucket, tmp_path_factory):
    """A scheduler and two worker processes, which have the bucket's environment."""
    distributed = pytest.importorskip("distributed")
    folder, local = tmp_path_factory.mktemp("dask"), ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        scheduler = stack.enter_context(running("dask", "scheduler", *local, "--port", 0, "--scheduler-file", file))
        until(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
        address = json.loads(file.read_text())["address"]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        for _ in range(2):
            alone = ["--no-nanny", "--nthreads", 1, "--local-directory", folder]
            worker = stack.enter_context(running("dask", "worker", address, *local, *alone))
        until(lambda: len(client.nthreads()) == 2, worker)
        yield Dask(address, client)
