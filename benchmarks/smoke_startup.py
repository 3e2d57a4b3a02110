"""How long the built-in smoke run takes on CPU, as a multiple of importing torch and torchvision.

    python benchmarks/smoke_startup.py [DATASET] [--rounds N]

The two are timed in turn, so that the ratio holds on a busy machine. Exits 1 if it passes the budget.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

BUDGET = 2.5
SAMPLE = Path(__file__).parents[1] / "sample_data/sound/kitti"


def timed(*arguments: str) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode not in (0, 1) or (done.returncode and not done.stdout):
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset", nargs="?", default=str(SAMPLE))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    importing = ("-c", "import torch, torchvision")
    timed(*importing)  # fills the disk cache
    ratios = []
    for _ in range(args.rounds):
        baseline, _ = timed(*importing)
        seconds, output = timed("-m", "dsguard", "smoke", args.dataset, "--device", "cpu", "--output", "json")
        smoke = json.loads(output)["smoke"]
        if smoke["status"] != "passed":
            sys.exit(f"the run did not pass, so its time means nothing: {smoke}")
        ratios.append(seconds / baseline)
        print(f"import {baseline:.1f} s, smoke {seconds:.1f} s for {smoke['steps']} steps: {ratios[-1]:.2f}x")
    median = statistics.median(ratios)
    print(f"median {median:.2f}x, budget {BUDGET}x")
    sys.exit(median > BUDGET)


if __name__ == "__main__":
    main()
