"""Starting the two kinds of run: dsguard's own workers, and the user's command with the probe in it."""

import os
import pickle
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from dsguard.core.errors import UsageError
from dsguard.smoke.diagnosis.tracebacks import one_line
from dsguard.smoke.options import DATA, SCRATCH, SmokeOptions
from dsguard.smoke.planning.plan import WORKER_SCRIPT, Job
from dsguard.smoke.running.state import RunState
from dsguard.smoke.running.supervisor import Supervisor

_SMOKE = Path(__file__).parents[1]
WORKER = (sys.executable, WORKER_SCRIPT)
_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


def run_workers(
    job: Job, timeout: float, advance: Callable[[int], None] = lambda steps: None, python: str | None = None
) -> RunState:
    variables = {"GLOO_SOCKET_IFNAME": _LOOPBACK, "NCCL_SOCKET_IFNAME": _LOOPBACK}
    with Supervisor() as supervisor:
        path = supervisor.scratch / "job.pickle"
        path.write_bytes(pickle.dumps(job, protocol=5))  # the last that Python 3.8 reads
        worker = (python, WORKER_SCRIPT) if python else WORKER
        supervisor.start([*worker, str(path)], variables, job.device)
        run = supervisor.watch(timeout, advance)
    for process in run.processes:
        if process.usage_error:
            raise UsageError(process.usage_error)
    if python and not run.processes:
        said = run.log.strip().rpartition("\n")[2]
        raise UsageError(f"--python {python} must be Python 3.8 or newer" + (f": {one_line(said)}" if said else ""))
    return run


def start_command(
    supervisor: Supervisor, options: SmokeOptions, data: Path | None, variables: Mapping[str, str]
) -> None:
    """Python imports the first `sitecustomize` on its path, in every process that the command starts."""
    work = supervisor.folder("work")
    words = [word.replace(SCRATCH, str(work)).replace(DATA, str(data)) for word in options.command]
    path = [str(_SMOKE / "probe" / "startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    supervisor.start(words, {"PYTHONPATH": os.pathsep.join(path), **variables}, options.device)
