import sys
import threading

import pytest
from rich.progress import Progress

from dsguard.output import progress


@pytest.fixture
def terminal(monkeypatch, capsys):
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda stream: True, raising=False)
    monkeypatch.setenv("TERM", "xterm")


@pytest.mark.usefixtures("terminal")
def test_long_work_gets_a_bar_on_stderr(capsys, monkeypatch):
    started, start = threading.Event(), Progress.start
    monkeypatch.setattr(Progress, "start", lambda bar: (start(bar), started.set()))
    with progress.progress_bar("Opening [b]images", 4) as advance:
        advance(2)
        assert started.wait(30)
    printed = capsys.readouterr()
    assert (printed.out, "Opening [b]images" in printed.err, "50%" in printed.err) == ("", True, True)


@pytest.mark.usefixtures("terminal")
def test_short_work_gets_none(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_SHOWING", 3600)
    with progress.progress_bar("Opening images", 4) as advance:
        advance(4)
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_none_even_in_colour(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delattr("rich.progress.Progress")
    with progress.progress_bar("Opening images", 4) as advance:
        advance(4)
    assert capsys.readouterr() == ("", "")
