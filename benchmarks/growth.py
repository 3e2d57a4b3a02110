"""CPU time and peak memory at a usual size and at ten times that, for awkward shapes of data.

    python benchmarks/growth.py [CASE …]

Exits 1 if either grows more than twelvefold, or if a command does not finish within the caps. Needs Linux.
"""

import argparse
import math
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import shapes

_MOST_GROWTH, _CPU_SECONDS, _MEMORY_BYTES = 12, 60, 6 << 30
_CHECK, _FIX, _TO_YOLO = "check in --no-cache", "fix in out --unsafe", "convert auto yolo in out"
_TO_POLYGONS = f"{_TO_YOLO} --labels-only --shapes polygon"
_MERGE, _DIFF, _SPLIT = "merge in/* out --prefer first", "diff in/a in/b", "split in/a out"


class Case(NamedTuple):
    build: Callable[[Path, int], None]
    size: int
    command: str
    most_memory_growth: float = _MOST_GROWTH

    @property
    def name(self) -> str:
        return f"{self.command.split()[0]}-{self.build.__name__.replace('_', '-')}"

    def arguments(self, folder: Path) -> list[str]:
        sources = [f"in/{name}" for name in sorted(os.listdir(folder / "in"))]
        return [each for word in self.command.split() for each in (sources if word == "in/*" else [word])]


CASES = [
    Case(shapes.coco_file_per_clip, 50, _CHECK),
    Case(shapes.coco_file_per_clip, 50, "convert auto coco in out"),
    Case(shapes.coco_file_per_clip, 50, "stats in"),
    Case(shapes.two_sets_of_clips, 25, _MERGE),
    Case(shapes.coco_file_per_clip, 50, "split in out"),
    Case(shapes.faulty_coco_file_per_clip, 50, f"{_CHECK} --target mmdet --html page.html"),
    Case(shapes.faulty_coco_file_per_clip, 50, _FIX),
    Case(shapes.folder_per_clip, 300, _CHECK),
    Case(shapes.config_of_many_folders, 200, f"{_CHECK} --target ultralytics"),
    Case(shapes.list_of_many_clips, 100, _FIX),
    Case(shapes.class_list_per_clip, 300, _CHECK),
    Case(shapes.pixels_in_every_clip, 100, _FIX),
    Case(shapes.voc_per_clip, 200, _CHECK),
    Case(shapes.mot_cameras_of_one_name, 100, _CHECK),
    Case(shapes.cvat_video_per_clip, 200, _CHECK),
    Case(shapes.one_name_in_many_folders, 1000, _TO_YOLO),
    Case(shapes.cvat_task, 3000, f"{_CHECK} --labels-only"),
    Case(shapes.long_tracks, 1000, "convert auto cvat in out --labels-only"),
    Case(shapes.class_spellings, 2000, f"{_FIX} --labels-only"),
    Case(shapes.spellings_in_one_image, 500, f"{_FIX} --labels-only"),
    Case(shapes.page_in_two_formats, 500, f"{_CHECK} --labels-only"),
    Case(shapes.overlapping_sources, 300, _MERGE),
    Case(shapes.overlapping_sources, 300, _DIFF),
    Case(shapes.overlapping_sources, 300, _SPLIT),
    Case(shapes.identical_images, 300, _MERGE),
    Case(shapes.identical_images, 300, _DIFF),
    Case(shapes.identical_images, 300, _SPLIT),
    Case(shapes.many_sources, 20, _MERGE),
    Case(shapes.crowded_image, 5000, f"{_DIFF} --labels-only"),
    Case(shapes.small_masks_in_a_large_image, 2_400_000, _TO_POLYGONS),
    Case(shapes.edited_masks_in_a_large_image, 2_400_000, f"{_DIFF} --labels-only"),
    Case(shapes.speckled_mask, 1000, _TO_POLYGONS),
    Case(shapes.long_polygon, 2000, f"{_TO_YOLO} --labels-only --shapes obb"),
    Case(shapes.video_beside_the_labels, 150, _FIX, most_memory_growth=1.2),
]


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))


def _cost(case: Case, size: int) -> tuple[float, float]:
    """CPU seconds, which are infinite if the command could not finish, and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        case.build(Path(folder, "in"), size)
        process = subprocess.Popen(
            [sys.executable, "-m", "dsguard", *case.arguments(Path(folder)), "--jobs", "1"],
            cwd=folder,
            preexec_fn=_cap,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "DSGUARD_CACHE_DIR": f"{folder}/cache"},
        )
        _, status, usage = os.wait4(process.pid, 0)
    has_finished = os.waitstatus_to_exitcode(status) in (0, 1)
    return usage.ru_utime + usage.ru_stime if has_finished else math.inf, usage.ru_maxrss / 1000


def main() -> None:
    cases = {case.name: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(cases))
    names, too_fast = parser.parse_args().names or list(cases), []
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"there is no case {unknown[0]}")
    for case in map(cases.get, names):
        (seconds, memory), (more_seconds, more_memory) = _cost(case, case.size), _cost(case, 10 * case.size)
        times = f"{seconds:5.1f} s, then {more_seconds:5.1f} s"
        print(f"{case.name:40} {times}; {memory:5.0f} MB, then {more_memory:5.0f} MB", flush=True)
        if not (more_seconds <= _MOST_GROWTH * seconds < math.inf and more_memory <= case.most_memory_growth * memory):
            too_fast.append(case.name)
    sys.exit(f"these grow too fast: {' '.join(too_fast)}" if too_fast else 0)


if __name__ == "__main__":
    main()
