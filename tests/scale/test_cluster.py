import logging
import os
import signal
import sys
from contextlib import contextmanager

import pytest

import dsguard
from dsguard.core.options import CheckOptions, ReadOptions
from dsguard.parallel import Runner, cluster
from tests import builders as b
from tests.inspecting import inspect_dataset

pytestmark = pytest.mark.xdist_group("servers")

FAULTS = {
    "coco": [b.annotation(bbox=[1]), b.truncate(b.JPEG)],
    "kitti": [b.kitti(box=(130, 63, 93, 96))],
    "voc": [b.voc(box=(94, 64, 94, 96))],
    "yolo": [b.yolo("9 0.5 0.5 0.1 0.1")],
}


@pytest.fixture(autouse=True)
def _many_tasks(monkeypatch):
    monkeypatch.setattr("dsguard.formats.coco.document.SLICE_BYTES", 700)
    monkeypatch.setattr("dsguard.loading.scan._LEAST_BATCH", 1)


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_a_cluster_gives_the_local_report(dask, tmp_path, fmt):
    root, before = b.build(fmt, tmp_path, *FAULTS[fmt]), sum(dask.tasks_run())
    found = dsguard.check(root, scheduler=dask.address, cache=False)
    assert found.to_json() == dsguard.check(root, cache=False).to_json()
    assert found.summary.errors
    assert sum(dask.tasks_run()) - before > 8  # the labels as well as each image


def test_a_cluster_reads_a_bucket_and_the_output_is_written_here(dask, bucket, tmp_path):
    url, before = bucket.upload(b.build("kitti", tmp_path / "data"), "for-the-cluster"), sum(dask.tasks_run())
    dsguard.convert(url, tmp_path / "out", to="yolo", scheduler=dask.address, cache=False)
    assert sum(dask.tasks_run()) - before == 1 + 8  # one batch of labels, and each image
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()


def test_workers_that_cannot_see_the_dataset_say_so(dask, tmp_path):
    root = b.build("kitti", tmp_path)
    storage = dsguard.load(root).source.storage
    storage._host = "another machine"
    (root / "train").rename(root / "elsewhere")
    with (
        Runner(cluster=cluster.Cluster(dask.address)) as runner,
        pytest.raises(dsguard.UsageError, match=r"the Dask worker on .*: it cannot see"),
    ):
        list(runner.map(storage.read, [b.KITTI], ""))


def test_workers_of_another_version_are_refused(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "VERSION", "99.0")
    with pytest.raises(dsguard.UsageError, match=r"install dsguard 99\.0 on every worker"):
        dsguard.check(b.build("voc", tmp_path), scheduler=dask.address)


def test_no_scheduler_there_is_a_clear_error(tmp_path, closed_port, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    with pytest.raises(dsguard.UsageError, match="cannot reach a Dask scheduler"):
        dsguard.check(b.build("voc", tmp_path), scheduler=f"tcp://127.0.0.1:{closed_port}")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(dsguard.UsageError, match=r"\[cluster\] extra"):
        dsguard.check(tmp_path, scheduler="tcp://127.0.0.1:1")


# Those below use the cluster up, so they come last.


def test_a_worker_killed_mid_run_changes_nothing(dask, tmp_path):
    root = b.build("voc", tmp_path, *FAULTS["voc"], b.truncate("JPEGImages/img_006.jpg"))
    for number in range(8, 40):
        b.put(root / f"Annotations/img_{number:03d}.xml", b.voc_file(number))
        b.put(root / f"JPEGImages/img_{number:03d}.jpg", b.encoded(number, "JPEG"))
    workers = list(dask.client.run(os.getpid).values())
    assert len(workers) == 2

    @contextmanager
    def kill_one_after_the_first_image(label, total):
        yield lambda done: label == "Opening images" and len(workers) == 2 and os.kill(workers.pop(), signal.SIGKILL)

    with Runner(progress=kill_one_after_the_first_image, cluster=cluster.Cluster(dask.address)) as runner:
        found = inspect_dataset(root, ReadOptions(cache=False), CheckOptions(), runner).report()
    assert found.to_json() == dsguard.check(root, cache=False).to_json()
    assert list(dask.client.run(os.getpid).values()) == workers


def test_a_cluster_without_workers_is_not_waited_for_for_ever(dask, tmp_path, monkeypatch):
    for worker in dask.client.run(os.getpid).values():
        os.kill(worker, signal.SIGKILL)
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 0.2)
    with pytest.raises(dsguard.UsageError, match="has had no worker"):
        dsguard.check(b.build("voc", tmp_path), scheduler=dask.address)


def test_a_lost_scheduler_is_one_clear_error(dask, monkeypatch, caplog):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 1)
    monkeypatch.setattr(cluster.Cluster, "_await_workers", lambda self: None)
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    scheduler = dask.client.run_on_scheduler(os.getpid)
    dask.client.close()
    connection = cluster.Cluster(dask.address)
    result = connection.submit(abs, -1)
    os.kill(scheduler, signal.SIGKILL)
    with pytest.raises(dsguard.UsageError, match="was lost"):
        result()
    connection.close()
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
