import io
import json

import pytest
from rich.cells import cell_len
from rich.console import Console
from typer.testing import CliRunner

import dsguard
from dsguard.output.charts import percent
from dsguard.output.statistics import print_statistics
from tests import builders as b
from tests.cli.support import app


def run(*arguments):
    return CliRunner().invoke(app, ["stats", *map(str, arguments)], catch_exceptions=False)


def with_car_called(name, root):
    return b.build("coco", root, b.edit_json(lambda d: d["categories"][1].update(name=name), ("train", "val")))


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


def in_terminal(statistics, width, encoding="utf-8"):
    stream = Terminal(io.BytesIO(), encoding, errors="backslashreplace")
    print_statistics(Console(file=stream, width=width, force_terminal=True, color_system=None), statistics)
    stream.seek(0)
    return stream.read()


def test_tables(tmp_path):
    done = run(b.build("kitti", tmp_path, b.kitti("DontCare")), "--classes", "car,bicycle")
    lines = done.stdout.splitlines()
    assert done.exit_code == 0
    assert lines[2:9] == [
        "Classes by split",
        "  class                train  val  total  share  images  too small",
        "  car                      4    1      5  33.3%       5       0.0%",
        "  bicycle                  3    2      5  33.3%       5       0.0%",
        "  person (not listed)      4    1      5  33.3%       5       0.0%",
        "  all boxes               11    4     15                      0.0%",
        "  all images               6    2      8",
    ]
    assert {"Box sizes", "Aspect ratios", "Boxes per image", "Image sizes", "Box centres"} <= set(lines)
    assert "  0.0% are under 8 px: 0 of 15 boxes" in lines
    assert lines[-2:] == ["Left out", "  - 1 ignore region is not counted"]


def test_a_name_stays_whole_and_stays_text_in_a_pipe(tmp_path):
    name = "<b>[red]car[/] :smile: " + "long " * 40 + "end"
    printed = run(with_car_called(name + "\x1b[2J\u202e", tmp_path)).stdout
    assert name + "\\x1b[2J\\u202e" in printed
    assert not {"\x1b", "\u202e"} & set(printed)


@pytest.mark.parametrize("width", [32, 50, 80])
def test_a_narrow_terminal_loses_nothing(width, tmp_path):
    statistics = dsguard.stats(with_car_called("自動車とトラック", tmp_path))
    printed = in_terminal(statistics, width)
    assert max(map(cell_len, printed.splitlines()[1:])) <= width
    assert set(printed.split()) >= {"自動車とトラック", "train", "val", "total", "share", "small", "37.5%"}


def test_charts_in_a_terminal_without_unicode(tmp_path):
    printed = in_terminal(dsguard.stats(b.build("voc", tmp_path)), 80, "ascii").partition("\n")[2]
    assert "####" in printed
    assert "\\" not in printed


def test_an_unreadable_file_fails_with_the_rest_counted(tmp_path):
    root = b.build("voc", tmp_path, b.truncate(b.XML))
    assert "1 file or record could not be read" in run(root).stdout
    done = run(root, "--output", "json")
    assert (done.exit_code, json.loads(done.stdout)["total"]["boxes"]) == (1, 14)


def test_could_not_run(tmp_path):
    done = run(tmp_path / "absent")
    assert (done.exit_code, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_a_share_is_never_rounded_to_none_or_all():
    assert list(map(percent, (0, 1e-5, 0.5, 0.99999, 1))) == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]
