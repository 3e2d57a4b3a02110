"""The CUDA paths. Those marked `gpu` are skipped without one, and the others act a GPU's behaviour out."""

import sys
from dataclasses import replace

import pytest

import dsguard
from dsguard.smoke import model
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
WATCHED = """
    import torch, zoo

    class Net(zoo.Detector):
        def forward(self, images, targets=None):
            if not self.training:
                assert not torch.equal(self.head.weight.cpu(), self.first), "no weight has moved"
                return super().forward(images)
            self.first = getattr(self, "first", self.head.weight.detach().cpu().clone())
            zero = self.head.weight.sum() * 0
            return super().forward(images, targets) | {{"loss": {loss}}}
"""
OVERFLOWS_AT_FIRST, ALWAYS_NAN = "(zero.half() * 1000).float()", "zero.abs().sqrt()"
EMPTY_RANK = """
    import torch, zoo

    class Neck(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.norm = torch.nn.Linear(1, 2), torch.nn.SyncBatchNorm(2)

        def forward(self, x):
            rois = x.new_ones(4 * torch.distributed.get_rank(), 1)
            return x + self.norm(self.layer(rois)).sum()

    def build(num_classes):
        return zoo.Detector(num_classes, neck=Neck)
"""
# With NCCL a collective returns once it is queued, and the rank waits at its next use of the result.
QUEUED = """
    import time, torch, zoo

    class Neck(torch.nn.Module):
        def forward(self, x):
            rank, count = torch.distributed.get_rank(), x.new_ones(1)
            if rank == 1 and {sleeps}:
                time.sleep(100)  # blamed: sleep
            if rank == 0 or {sleeps}:
                queued = torch.distributed.all_reduce(count, async_op=not x.is_cuda)  # blamed: collective
                while queued and not queued.is_completed():
                    time.sleep(0.01)
            return x / count.item()

    def build(num_classes):
        return zoo.Detector(num_classes, neck=Neck)
"""
ASSERTS = """
    import os

    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        raise {on_cpu}
    print("Loss.cu:250: block: [0,0,0], thread: [1,0,0] Assertion `t >= 0 && t < n_classes` failed.")
    raise RuntimeError("CUDA error: {on_gpu}")
"""
NO_CPU_KERNEL = """
    import torch

    if not torch.cuda.is_available():
        raise NotImplementedError("no CPU kernel")
    scores = torch.rand(2, 3, device="cuda", requires_grad=True)
    torch.nn.functional.cross_entropy(scores, torch.tensor([1, 7], device="cuda"))
    (scores @ scores.T).sum().item()  # the first use of cuBLAS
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


def on_cpu_and_gpu(count=1):
    skip = pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} CUDA device(s)")
    return pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, skip])])


@pytest.fixture
def smoke_of(train, data, tmp_path):
    def run(code, name="build", **options):
        return train(data, model=f"{write(tmp_path / 'net.py', code)}:{name}", **options).smoke

    return run


@on_cpu_and_gpu()
@pytest.mark.parametrize(("loss", "cause"), [(OVERFLOWS_AT_FIRST, None), (ALWAYS_NAN, "non-finite-loss")])
def test_under_a_scaler_a_weight_moves_or_the_run_fails(smoke_of, monkeypatch, device, loss, cause):
    make_plan = model.make_plan  # on CPU, only float16 has a scaler
    monkeypatch.setattr(model, "make_plan", lambda *arguments: replace(make_plan(*arguments), amp="float16"))
    smoke = smoke_of(WATCHED.format(loss=loss), "Net", device=device, amp=True)
    assert (smoke.cause, "optimizer-step" in smoke.reached) == (cause, cause is None), smoke
    assert smoke.steps > 2


@on_cpu_and_gpu()
def test_amp_passes_a_box_that_only_bfloat16_rounds_away(train, tmp_path, device):
    def enlarge(document):
        document["images"][3].update(width=1280, height=800)
        document["annotations"][7].update(bbox=[1100, 600, 3, 3], area=9)

    picture = builders.add(builders.JPEG, builders.picture(3).resize((1280, 800)))
    data = builders.build("coco", tmp_path, builders.edit_json(enlarge), picture)
    smoke = train(data, amp=True, device=device, train_size=800, batch_size=1).smoke
    assert (smoke.status, any("float16" in note for note in smoke.remarks)) == ("passed", device == "cpu"), smoke


@on_cpu_and_gpu()
@pytest.mark.parametrize(("amp", "cause"), [(False, None), (True, "rank-desync")])
def test_sync_batch_norm_on_an_empty_rank(smoke_of, device, amp, cause):
    smoke = smoke_of(EMPTY_RANK, device=device, amp=amp)
    assert (smoke.cause, smoke.module) == (cause, cause and "neck.norm"), smoke


@on_cpu_and_gpu(2)
@pytest.mark.parametrize("culprit", ["collective", "sleep"])
def test_a_queued_collective_does_not_hide_the_odd_rank(smoke_of, tmp_path, device, culprit):
    smoke = smoke_of(QUEUED.format(sleeps=culprit == "sleep"), device=device, timeout=3 if device == "cpu" else 20)
    assert (smoke.cause, smoke.module) == ("rank-desync", "neck"), smoke
    assert smoke.source.endswith(blamed_line(culprit, tmp_path / "net.py"))


@pytest.mark.parametrize(
    ("on_gpu", "on_cpu", "error"),
    [
        ("CUBLAS_STATUS_ALLOC_FAILED", "IndexError('Target 7 is out of bounds.')", "Target 7"),
        ("CUBLAS_STATUS_NOT_INITIALIZED", "ValueError('no kernel')", "n_classes"),
        ("device-side assert triggered", "NotImplementedError('no kernel')", "n_classes"),
        ("device-side assert triggered", "MemoryError()", "n_classes"),
    ],
)
def test_a_kernels_assertion_is_the_verdict(data, tmp_path, monkeypatch, on_gpu, on_cpu, error):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    script = write(tmp_path / "train.py", ASSERTS.format(on_gpu=on_gpu, on_cpu=on_cpu))
    smoke = dsguard.smoke_train(data, command=[sys.executable, script]).smoke
    assert (smoke.cause, error in smoke.error) == ("label-out-of-range", True), smoke


@gpus(1)
def test_an_assert_that_surfaces_in_cublas_and_cannot_be_replayed(data, tmp_path):
    smoke = dsguard.smoke_train(data, command=[sys.executable, write(tmp_path / "train.py", NO_CPU_KERNEL)]).smoke
    assert smoke.cause == "label-out-of-range", smoke
    assert "no CPU kernel" in smoke.remarks[0]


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
