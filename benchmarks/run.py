"""Time dsguard beside its peers, and print the table of docs/performance.md.

    python benchmarks/run.py [--data DIR] [--rounds N] [BENCHMARK …]

Every figure is of a whole process, with all default rules on. The datasets are made on the first run and kept in
DIR, where they take 8 GB. Exits 1 if a budget is missed.
"""

import argparse
import compileall
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import datasets
from measuring import Command, median_seconds, median_wall_and_cpu_seconds, peak_megabytes

import dsguard

_COCO_FILE = "annotations/instances_train.json"
_NINE_IMAGES = Path(__file__).parents[1] / "sample_data/sound/coco"
_JPEGS = 5000
_ONE_MOVED_IN = 10
_READ_FILES = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(folder, name)) as file:
            file.read()
"""
_DECODE_FILES = """
import glob, sys
from PIL import Image
for path in glob.glob(sys.argv[1] + "/*/*.jpg"):
    with Image.open(path) as image:
        image.load()
"""


class Row(NamedTuple):
    work: str
    ours: str
    beside: str
    figure: float
    budget: float
    unit: str = "x"

    def __str__(self) -> str:
        figure = f"{self.figure:,.0f}" if self.unit == "MB" else f"{self.figure:.2f}"
        verdict = "" if self.figure <= self.budget else ", missed"
        cells = self.work, self.ours, self.beside, f"{figure} {self.unit}{verdict}", f"{self.budget:,g} {self.unit}"
        return f"| {' | '.join(cells)} |"


def _python(code: str, path: Path) -> Command:
    return Command([sys.executable, "-c", code, path])


def _peak(ours: Command, budget: float, panlabel: Command | None = None) -> Row:
    peak, beside = peak_megabytes(ours), f"panlabel, {peak_megabytes(panlabel):,.0f} MB" if panlabel else ""
    return Row("Its peak memory", f"{peak:,.0f} MB", beside, peak, budget, "MB")


def _program(name: str, *arguments: str | Path, **more: Any) -> Command:
    return Command([Path(sys.executable).with_name(name), *arguments], **more)


def _check(path: Path, *flags: str, status: int = 0) -> Command:
    return _program("dsguard", "check", path, "--no-config", *flags, status=status)


class Benchmarks:
    def __init__(self, folder: Path, rounds: int) -> None:
        self._folder, self._rounds = folder, rounds

    def _dataset(self, write: Callable[..., None], **options: Any) -> Path:
        """Made if it is not there, and read once, so that no command pays for the disk."""
        path = self._folder / "-".join([write.__name__, *(f"{name}={value!s:.16}" for name, value in options.items())])
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            shutil.rmtree(unfinished := self._folder / "unfinished", ignore_errors=True)
            write(unfinished, **options)
            unfinished.rename(path)
        for file in filter(Path.is_file, path.rglob("*")):
            with open(file, "rb") as source, open(os.devnull, "wb") as sink:
                shutil.copyfileobj(source, sink)
        return path

    def _ratios(
        self, work: str, ours: Command, peers: dict[str, tuple[Command, float]], repeats: int = 1
    ) -> Iterator[Row]:
        """Each peer comes with the budget, as a multiple of its time. Short work `repeats` each round."""
        commands = {"": ours, **{name: peer for name, (peer, _) in peers.items()}}
        seconds = median_seconds(commands, self._rounds * repeats)
        shown = {name: f"{each:.{1 if each >= 2 else 2}f} s" for name, each in seconds.items()}
        for name, (_, budget) in peers.items():
            yield Row(work, shown[""], f"{name}, {shown[name]}", seconds[""] / seconds[name], budget)

    def coco(self) -> Iterator[Row]:
        data = self._dataset(datasets.coco)
        ours, panlabel = (
            _check(data, "--labels-only"),
            _program("panlabel", "validate", data / _COCO_FILE, "--format", "coco"),
        )
        pycocotools = _python("import sys, pycocotools.coco as c; c.COCO(sys.argv[1])", data / _COCO_FILE)
        peers = {"`panlabel validate`": (panlabel, 0.5), "`pycocotools.COCO`": (pycocotools, 0.2)}
        yield from self._ratios("COCO, 860,001 annotations", ours, peers)
        yield _peak(ours, 400, panlabel)

    def convert(self) -> Iterator[Row]:
        data, out = self._dataset(datasets.coco), self._folder / "converted"
        ours = _program("dsguard", "convert", "coco", "yolo", data, out, "--labels-only", "--no-config", writes=out)
        flags = ["--from", "coco", "--to", "yolo", "--input", data / _COCO_FILE, "--output", out, "--allow-lossy"]
        panlabel = _program("panlabel", "convert", *flags, writes=out)
        yield from self._ratios("The same file to YOLO", ours, {"`panlabel convert`": (panlabel, 0.6)})
        yield _peak(ours, 700, panlabel)
        shutil.rmtree(out)

    def prepare(self) -> Iterator[Row]:
        data, out, flags = self._dataset(datasets.coco), self._folder / "prepared", ("--labels-only", "--no-config")
        peers = {
            "`convert coco coco`": (_program("dsguard", "convert", "coco", "coco", data, out, *flags, writes=out), 1.5)
        }
        yield from self._ratios(
            "`split` of that file", _program("dsguard", "split", data, out, *flags, writes=out), peers
        )
        other = self._dataset(datasets.coco, moved=_ONE_MOVED_IN)
        ours, peers = (
            _program("dsguard", "diff", data, other, *flags, status=1),
            {"`check`": (_check(data, flags[0]), 3)},
        )
        yield from self._ratios("`diff`, with a tenth of the boxes moved", ours, peers)
        shutil.rmtree(out, ignore_errors=True)

    def prepare_tenfold(self) -> Iterator[Row]:
        out = self._folder / "prepared"

        def commands(scale: float) -> Iterator[Command]:
            data, other = (self._dataset(datasets.coco, scale=scale, moved=each) for each in (0, _ONE_MOVED_IN))
            flags = "--labels-only", "--no-config"
            yield _program("dsguard", "merge", data, other, out, *flags, writes=out)
            yield _program("dsguard", "split", data, out, *flags, writes=out)
            yield _program("dsguard", "diff", data, other, *flags, status=1)

        for name, small, large in zip(("merge", "split", "diff"), commands(0.03), commands(0.3), strict=True):
            yield from self._ratios(f"`{name}`, 258,000 annotations", large, {"a tenth as many": (small, 11.0)})
        shutil.rmtree(out, ignore_errors=True)

    def voc(self) -> Iterator[Row]:
        data = self._dataset(datasets.voc)
        hotcoco = _python("import sys, hotcoco; hotcoco.COCO.from_voc(sys.argv[1]).healthcheck()", data)
        peers = {"hotcoco's `healthcheck`": (hotcoco, 2.5)}
        yield from self._ratios("VOC, 17,125 files", _check(data, "--labels-only"), peers, repeats=3)

    def start(self) -> Iterator[Row]:
        peers = {"importing numpy and pyarrow": (Command([sys.executable, "-c", "import numpy, pyarrow"]), 1.8)}
        yield from self._ratios("COCO, nine images", _check(_NINE_IMAGES), peers, repeats=7)

    def yolo(self) -> Iterator[Row]:
        data = self._dataset(datasets.yolo)
        peers = {"only reading them in Python": (_python(_READ_FILES, data / "labels"), 4.0)}
        yield from self._ratios("YOLO, 118,287 files", _check(data, "--labels-only"), peers)

    def csv(self) -> Iterator[Row]:
        checks = {
            each.__name__: _check(self._dataset(each), "--labels-only") for each in (datasets.csv, datasets.coco_boxes)
        }
        ours, theirs = median_wall_and_cpu_seconds(checks, self._rounds).values()
        for work, own, other in zip(("CSV, 1,000,000 rows", "Its CPU time"), ours, theirs, strict=True):
            yield Row(work, f"{own:.1f} s", f"the same boxes as COCO, {other:.1f} s", own / other, 1)

    def images(self) -> Iterator[Row]:
        data = self._dataset(datasets.yolo, scale=_JPEGS / datasets.COCO_IMAGES, images=True)
        peers = {"a Pillow `load()` loop": (_python(_DECODE_FILES, data / "images"), 0.4)}
        yield from self._ratios("5,000 JPEGs, no cache", _check(data, "--no-cache"), peers)
        _check(data).run()
        cached, labels = median_seconds(
            {"": _check(data), "labels": _check(data, "--labels-only")}, self._rounds
        ).values()
        yield Row(
            "The same, cached", f"{cached:.1f} s", f"`--labels-only`, {labels:.1f} s", cached - labels, 1, "s more"
        )

    def faulty(self) -> Iterator[Row]:
        peers = {"the valid file": (_check(self._dataset(datasets.coco), "--labels-only"), 2.0)}
        for fault in datasets.FAULTS:
            ours = _check(self._dataset(datasets.coco, fault=fault), "--labels-only", status=1)
            yield from self._ratios(f"COCO, every annotation `{fault}`", ours, peers)

    def tenfold(self) -> Iterator[Row]:
        small, large = (_check(self._dataset(datasets.coco, **more), "--labels-only") for more in ({}, {"scale": 10}))
        yield from self._ratios("COCO, 8,600,010 annotations", large, {"a file a tenth the size": (small, 11.0)})
        yield _peak(large, 4000)


def main() -> None:
    names = [name for name in vars(Benchmarks) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chosen", nargs="*", metavar="BENCHMARK", help=f"of {', '.join(names)}; default: all")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[1] / "build/benchmarks")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.chosen) - set(names):
        parser.error(f"there is no benchmark called {unknown.pop()}")
    compileall.compile_dir(Path(dsguard.__file__).parent, quiet=1)  # as pip does when it installs
    os.environ["DSGUARD_CACHE_DIR"] = str(arguments.data / "cache")
    benchmarks, missed = Benchmarks(arguments.data, arguments.rounds), False
    print("| Work | dsguard | Compared with | Result | Budget |\n|---|---|---|---|---|")
    for name in arguments.chosen or names:
        for row in getattr(benchmarks, name)():
            print(row, flush=True)
            missed |= row.figure > row.budget
    sys.exit(missed)


if __name__ == "__main__":
    main()
