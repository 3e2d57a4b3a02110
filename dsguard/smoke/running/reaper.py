"""A small process between dsguard and a training run, which leaves nothing of the run behind.

It makes a scratch folder and prints its path, then starts the command that it reads from its input. When the
input ends it kills everything below it and removes the folder. The input also ends when dsguard is killed,
which no `finally` in dsguard could handle. It is run by path, with the standard library alone.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

LOG = "output.log"
EXIT_STATUS = "exit"
_PR_SET_CHILD_SUBREAPER = 36
# A socket's path holds about 100 characters, and data loaders make theirs two folders below ours.
_LONGEST_TEMPORARY_ROOT = 50
# These remove shared memory and semaphores once their clients are gone, and then end by themselves.
_RESOURCE_TRACKERS = ("resource_tracker", "torch_shm_manager")
_SECONDS_FOR_TRACKERS = 1.0
_SECONDS_TO_DIE = 10.0


def _processes() -> list[tuple[int, int, int, str]]:
    """Each living process with its parent, its group and, where there is no /proc, its command line."""
    if not os.path.exists("/proc/self/stat"):
        listing = subprocess.run(["ps", "-axo", "pid=,ppid=,pgid=,state=,command="], capture_output=True)
        rows = (line.split(None, 4) for line in listing.stdout.decode(errors="replace").splitlines())
        living = (row for row in rows if not row[3].startswith("Z") and row[-1].split()[0] != "ps")
        return [(int(row[0]), int(row[1]), int(row[2]), row[-1]) for row in living]
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:
            parent, group = stat.read().rpartition(b")")[2].split()[1:3]
            found.append((int(name), int(parent), int(group), ""))
    return found


def _descendants(group: int) -> dict[int, str]:
    """torchrun gives each rank a session of its own, so killing one process group would miss them."""
    processes = _processes()
    found = {pid: command for pid, _, pgid, command in processes if pgid == group} | {os.getpid(): ""}
    while children := {pid: text for pid, parent, _, text in processes if parent in found and pid not in found}:
        found |= children
    del found[os.getpid()]
    return found


def _is_resource_tracker(pid: int, command: str) -> bool:
    # Read only for our own descendants: reading an unrelated, stuck process's command line can block.
    with suppress(OSError), open(f"/proc/{pid}/cmdline", errors="replace") as file:
        command = file.read()
    return any(name in command for name in _RESOURCE_TRACKERS)


def _reap() -> dict[int, int]:
    ended = {}
    with suppress(ChildProcessError):
        while (waited := os.waitpid(-1, os.WNOHANG))[0]:
            ended[waited[0]] = os.waitstatus_to_exitcode(waited[1])
    return ended


def _kill_all(group: int) -> None:
    started = time.monotonic()
    while (descendants := _descendants(group)) and (spent := time.monotonic() - started) < _SECONDS_TO_DIE:
        for pid, command in descendants.items():
            if spent > _SECONDS_FOR_TRACKERS or not _is_resource_tracker(pid, command):
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
        _reap()


def _run(scratch: str, command: list[str], environment: dict[str, str]) -> None:
    with open(os.path.join(scratch, LOG), "ab") as log:
        try:
            child = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )
        except (OSError, ValueError) as error:
            print(getattr(error, "strerror", None) or error, flush=True)
            return
    try:
        print(flush=True)
        while not select.select([sys.stdin], [], [], 0.02)[0]:
            if (status := _reap().get(child.pid)) is not None:
                with open(os.path.join(scratch, EXIT_STATUS), "w") as file:
                    file.write(f"{status}\n")
    finally:
        _kill_all(child.pid)


def _remove(folder: str) -> None:
    for parent, folders, _ in os.walk(folder):  # a run may have made a folder read-only
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)  # a job scheduler signals every process: wait for dsguard
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become our children
    root = tempfile.gettempdir()
    if len(root) > _LONGEST_TEMPORARY_ROOT and os.access("/tmp", os.W_OK):
        root = "/tmp"
    scratch = tempfile.mkdtemp(prefix="dsguard-", dir=root)
    try:
        print(json.dumps(scratch), flush=True)
        if request := sys.stdin.readline().strip():
            _run(scratch, *json.loads(request))
    finally:
        _remove(scratch)


if __name__ == "__main__":
    main()
