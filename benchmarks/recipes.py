"""How long each recipe in docs/recipes.md takes, beside the trainer's own time to its first backward pass.

    make evidence && python -m benchmarks.recipes [TRAINER…] [--rounds N]

The two are timed in turn, so that the ratio holds on a busy machine.
"""

import argparse
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.evidence.recipes import RECIPES, ROOT, environment_of, run

STOP_AT_BACKWARD = """
import os, signal, torch

torch.Tensor.backward = lambda *args, **kwargs: os.killpg(0, signal.SIGKILL)
"""
DSGUARD = re.compile(r"dsguard smoke (\S+).*? -- (?:\\\n)?")


def start_up(trainer: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(STOP_AT_BACKWARD)
        call = DSGUARD.search(RECIPES[trainer])
        data = shutil.copytree(ROOT / call[1], f"{folder}/data")
        command = RECIPES[trainer].replace(call[0], f"PYTHONPATH={folder} ").format(data=data, tmp=f"{folder}/work")
        started = time.perf_counter()
        done = subprocess.run(
            ["bash", "-c", command], cwd=ROOT, env=environment_of(trainer), capture_output=True, process_group=0
        )
        assert done.returncode == -signal.SIGKILL, done.stderr
        return time.perf_counter() - started


def recipe(trainer: str) -> float:
    started = time.perf_counter()
    smoke = run(trainer, RECIPES[trainer])["smoke"]
    assert smoke["status"] == "passed", smoke
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("trainers", nargs="*", default=RECIPES, help="as the page's headings name them")
    args = parser.parse_args()
    print("| Trainer | Its own start-up | The recipe | Ratio |\n|---|---|---|---|")
    for trainer in args.trainers:
        times = [(start_up(trainer), recipe(trainer)) for _ in range(args.rounds)]
        own, smoke = map(statistics.median, zip(*times, strict=True))
        print(f"| {trainer} | {own:.1f} s | {smoke:.1f} s | {smoke / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
