"""How well `dsguard audit` ranks planted errors, as average precision.

    python benchmarks/audit.py DATASET [DATASET ...] [--seeds 3]

The datasets may be in any format, and are not changed. Real errors that they already have count against the audit.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from planting import KINDS, Copy, average_precision


def measure(copy: Copy, rule: str, seeds: int) -> str:
    found = []
    for seed in range(seeds):
        if planted := copy.plant(rule, seed):
            found.append(average_precision(copy.scores(rule), planted))
    return f"{statistics.mean(found):.2f} ({min(found):.2f} to {max(found):.2f})" if found else "none planted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rule", action="append", choices=KINDS, help="repeatable; all by default")
    arguments = parser.parse_args()
    rules = arguments.rule or list(KINDS)
    print("| Dataset |", " | ".join(rules), "|\n|---|" + "---|" * len(rules))
    for source in arguments.datasets:
        with tempfile.TemporaryDirectory() as folder:
            copy = Copy(source, Path(folder, "copy"))
            print(
                f"| {source.name} |",
                " | ".join(measure(copy, rule, arguments.seeds) for rule in rules),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
