"""The CPU stand-in for SyncBatchNorm, held to plain batch norm on the joined batch."""

import itertools
import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

# name: (the rows of each rank, the other dimensions, the data's mean, the layer's options)
CASES = {
    "even": ((3, 3), (4, 5, 6), 0, {}),
    "uneven": ((1, 4), (4, 5, 6), 0, {}),
    "an empty rank": ((5, 0), (4, 5, 6), 0, {}),
    "one value on each rank": ((1, 1), (4,), 0, {}),
    "a large mean": ((3, 2), (4, 5, 6), 1000, {}),
    "no weights": ((2, 3), (4, 7), 0, {"affine": False}),
    "cumulative average": ((2, 3), (4, 2, 3, 3), 0, {"momentum": None}),
    "no running statistics": ((2, 3), (4, 5, 6), 0, {"track_running_stats": False}),
}
ROUNDS = 2


def make(name, kind, dtype):
    """The layer, and for each round a joined batch with the gradient that flows back into it."""
    rows, shape, mean, options = CASES[name]
    torch.manual_seed(0)
    norm = kind(shape[0], **options)
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    rounds = [(torch.randn(sum(rows), *shape) + mean, torch.randn(sum(rows), *shape)) for _ in range(ROUNDS)]
    return norm.to(dtype), [(batch.to(dtype), gradient.to(dtype)) for batch, gradient in rounds]


def train(norm, rounds, share=slice(None)):
    for batch, gradient in rounds:
        norm.zero_grad()
        inputs = batch[share].clone().requires_grad_()
        output = norm(inputs)
        output.backward(gradient[share])
    weights = {name: parameter.grad for name, parameter in norm.named_parameters()}
    return {"output": output.detach(), "input": inputs.grad, "weights": weights, "buffers": dict(norm.named_buffers())}


def run_rank(rank, folder):
    from dsguard.smoke.probe.sync_bn import allow_on_cpu

    allow_on_cpu(on_mismatch=print)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    results = {}
    for name, (rows, *_) in CASES.items():
        edges = [0, *itertools.accumulate(rows)]
        results[name] = train(*make(name, torch.nn.SyncBatchNorm, torch.float32), slice(*edges[rank : rank + 2]))
    torch.save(results, f"{folder}/{rank}.pt")
    torch.distributed.barrier()
    os._exit(0)  # torch 2.6 can deadlock as it destroys a gloo group


@pytest.fixture(scope="module")
def ranks(tmp_path_factory, loopback):
    folder = tmp_path_factory.mktemp("ranks")
    processes = [subprocess.Popen([sys.executable, __file__, str(rank), folder], env=loopback) for rank in (0, 1)]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("name", CASES)
def test_equals_plain_batch_norm_on_the_joined_batch(ranks, name):
    kind = {1: torch.nn.BatchNorm1d, 2: torch.nn.BatchNorm1d, 3: torch.nn.BatchNorm2d, 4: torch.nn.BatchNorm3d}
    expected = train(*make(name, kind[len(CASES[name][1])], torch.float64))
    found = [results[name] for results in ranks]
    # float32 holds 1000 to 6e-5. A one-pass variance would be out by 0.1.
    close = {"atol": 5e-3 if CASES[name][2] else 2e-5, "rtol": 1e-5, "check_dtype": False}

    for part in ("output", "input"):
        torch.testing.assert_close(torch.cat([rank[part] for rank in found]), expected[part], **close)
    for rank in found:
        torch.testing.assert_close(rank["buffers"], expected["buffers"], **close)
    summed = {key: sum(rank["weights"][key] for rank in found) for key in expected["weights"]}
    torch.testing.assert_close(summed, expected["weights"], **close)


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
