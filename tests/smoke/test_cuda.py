"""The CUDA paths. Those marked `gpu` are skipped without one."""

import sys

import pytest

import dsguard
from dsguard.smoke.doctor import examine
from tests import builders
from tests.smoke.support import blamed_line, failure, from_zoo, write

torch = pytest.importorskip("torch")

BACKEND = """
    import torch, zoo

    def build(num_classes):
        assert torch.distributed.get_backend() == "{}"
        return zoo.sound(num_classes)
"""
SCRIPT = """
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.DataParallel(torch.nn.Conv2d(3, 8, 4).to(device))
    while True:
        logits = model(torch.rand(4, 3, 4, 4, device=device)).flatten(1)
        torch.nn.functional.cross_entropy(logits, torch.full([4], int(sys.argv[1]), device=device)).backward()
"""


def gpus(count):
    skip = pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} CUDA device(s)")
    return lambda test: pytest.mark.gpu(skip(test))


@pytest.mark.parametrize(
    ("wanted", "count", "devices", "backend"),
    [
        ("auto", 0, ["cpu", "cpu"], "gloo"),
        ("cpu", 2, ["cpu", "cpu"], "gloo"),
        ("auto", 1, ["cuda:0", "cuda:0"], "gloo"),
        ("cuda", 4, ["cuda:0", "cuda:1"], "nccl"),
    ],
)
def test_placement(wanted, count, devices, backend):
    from dsguard.smoke.worker.group import placement

    assert [placement(wanted, rank, 2, count) for rank in (0, 1)] == [(torch.device(d), backend) for d in devices]


def test_cuda_without_a_gpu_is_a_usage_error(train, data, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(dsguard.UsageError, match="torch finds no GPU"):
        train(data, device="cuda")


@gpus(1)
@pytest.mark.parametrize("amp", [False, True])
def test_the_built_in_detector(data, amp):
    smoke = dsguard.smoke_train(data, amp=amp).smoke
    assert (smoke.status, smoke.device, smoke.ranks, smoke.sync_bn) == ("passed", "cuda", 2, "native"), smoke
    assert smoke.peak_memory > 4 * 3 * 800 * 1066  # at least one resized image


@gpus(1)
def test_two_ranks_share_one_gpu_over_gloo(data, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    smoke = dsguard.smoke_train(data, model=f"{write(tmp_path / 'net.py', BACKEND.format('gloo'))}:build").smoke
    assert (smoke.status, smoke.device, smoke.sync_bn) == ("passed", "cuda", "native"), smoke


@gpus(2)
def test_two_gpus_use_nccl(data, tmp_path):
    smoke = dsguard.smoke_train(data, model=f"{write(tmp_path / 'net.py', BACKEND.format('nccl'))}:build").smoke
    assert (smoke.status, smoke.device, smoke.sync_bn) == ("passed", "cuda", "native"), smoke


@gpus(1)
def test_a_device_side_assert_is_replayed_on_cpu(tmp_path):
    data = builders.build("kitti", tmp_path, builders.kitti(name="tram"))
    report = dsguard.smoke_train(data, model=from_zoo("sound"), classes=builders.NAMES, raw=True)
    assert (report.smoke.device, report.smoke.error) == ("cuda", "IndexError: Target -1 is out of bounds.")
    assert report.smoke.source.endswith(blamed_line("small_head"))
    assert failure(report).place == f"{builders.KITTI}:2"


@gpus(1)
@pytest.mark.parametrize(("label", "error"), [(1, None), (8, "IndexError: Target 8 is out of bounds.")])
def test_a_command_under_data_parallel(data, tmp_path, label, error):
    smoke = dsguard.smoke_train(data, command=[sys.executable, write(tmp_path / "train.py", SCRIPT), str(label)]).smoke
    assert (smoke.device, smoke.error) == ("cuda", error)


@gpus(1)
def test_doctor_tries_the_gpu():
    checkup = examine()
    assert (checkup.ok, len(checkup.gpus)) == (True, torch.cuda.device_count())
    assert "torchvision nms on cuda" in [trial.name for trial in checkup.trials]
