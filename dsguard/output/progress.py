"""Progress bars on standard error, for work that lasts long enough to need one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from dsguard.core.wording import printable

_SECONDS_BEFORE_SHOWING = 0.3


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A total of 0 is work of unknown length. Nothing is drawn in a pipe or a log file."""
    console = Console(stderr=True)
    if not ((console.is_interactive and console.file.isatty()) or console.is_jupyter):  # FORCE_COLOR is not enough
        yield lambda done: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    label_column = TextColumn("{task.description}", markup=False)
    bar = Progress(
        *(label_column, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(printable(label), total=total or None)
    delay = threading.Timer(_SECONDS_BEFORE_SHOWING, bar.start)
    delay.start()
    try:
        yield lambda done: bar.advance(task, done)
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()
