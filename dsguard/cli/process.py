"""Setting up the process that a command runs in: its streams, its signals and its garbage collector."""

import atexit
import gc
import os
import signal
import sys
import traceback

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_MAY_TRAIN = {"audit", "smoke", "doctor"}


def _unwind(number: int, frame: object) -> None:
    """As for Ctrl-C, so that workers end and half-written output is removed. A closing terminal signals twice."""
    for each in _ENDING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> None:
    # Looking for garbage among the imported modules, at the start and again at the end, takes a quarter of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from dsguard.cli.app import COMMANDS, make_app
    from dsguard.cli.streams import COULD_NOT_RUN, accept_any_text, complain

    commands = [name for name in COMMANDS if name in sys.argv[1:2]] or COMMANDS
    if _MAY_TRAIN.isdisjoint(commands):
        # As numpy is imported it starts a thread for each core, and they spin on the cores that the workers need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        accept_any_text(stream)
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(number, _unwind)
    try:
        make_app(commands)(prog_name="dsguard")
    except Exception:  # Python would exit with 1, which says that the data has errors
        traceback.print_exc()
        complain("dsguard stopped on a fault of its own: please report it, with the lines above")
        sys.exit(COULD_NOT_RUN)
