"""Where the output goes: terminals of each kind, and pipes and files that take no more."""

import io
import os
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest
from rich.cells import cell_len

from tests import builders as b
from tests.cli.support import app, run

LONG_NAME = "train/label_2/a_frame_with_a_name_that_no_narrow_line_holds.txt"


@pytest.fixture
def data(tmp_path):
    return b.build("kitti", tmp_path, b.kitti("自行车" * 3, (130, 63, 93, 96)), b.move(b.KITTI, LONG_NAME))


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for variable in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("TERM", "xterm")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def on_screen(data, monkeypatch):
    """Runs a command in the dataset's folder, and returns what a terminal would get."""
    monkeypatch.chdir(data)

    def shown_by(command, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        with redirect_stdout(Terminal()) as screen, redirect_stderr(screen):
            app(command.split(), standalone_mode=False)
        return screen.getvalue()

    return shown_by


@pytest.mark.parametrize("command", ["check .", "check absent"])
@pytest.mark.parametrize(("setting", "is_styled"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_style_in_a_terminal(on_screen, command, setting, is_styled):
    text = on_screen(command, **setting)
    assert ("error" in text, "\x1b" in text) == (True, is_styled)


def test_a_pipe_is_never_folded_and_coloured_only_by_force(data):
    plain, forced = (run("check", data, COLUMNS="40", **setting).stdout for setting in ({}, {"FORCE_COLOR": "1"}))
    assert ("\x1b" in plain, "\x1b" in forced) == (False, True)
    assert plain.count("\n") == forced.count("\n") == run("check", data, COLUMNS="200").stdout.count("\n")


@pytest.mark.parametrize("command", ["check . --target mmdet", "fix . --dry-run", "convert kitti voc . out"])
def test_a_narrow_terminal_folds_between_words(on_screen, command):
    lines = on_screen(command, COLUMNS="40", NO_COLOR="1").splitlines()
    assert f"  {LONG_NAME}:2" in lines
    assert [
        text for text in lines if cell_len(text) > 40 and " " in text.strip() and not re.search("error: |^ *`", text)
    ] == []


@pytest.mark.parametrize("width", [40, 80])
def test_the_rules_take_one_line_each(on_screen, width):
    lines = on_screen("rules", COLUMNS=str(width), NO_COLOR="1").splitlines()
    assert lines[1].startswith("malformed-record")
    assert max(map(cell_len, lines)) <= width


def dsguard_into(stdout, *arguments):
    command = [sys.executable, "-m", "dsguard", *map(str, arguments)]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return done.returncode, done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
@pytest.mark.parametrize("output", ["text", "json"])
def test_a_closed_pipe_keeps_the_exit_status(output):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert dsguard_into(pipe, "rules", "--output", output) == (0, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "wb") as full:
        assert dsguard_into(full, "rules") == (2, "error: cannot write the output: no space left on device\n")
