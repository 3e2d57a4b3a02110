"""Starting the two kinds of run: dsguard's own workers, and the user's command with the probe in it."""

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

from dsguard.core.errors import UsageError
from dsguard.smoke.options import DATA, SCRATCH, SmokeOptions
from dsguard.smoke.planning.plan import Job
from dsguard.smoke.probe.status import STEPS_VARIABLE
from dsguard.smoke.running.state import RunState
from dsguard.smoke.running.supervisor import Supervisor

_SMOKE = Path(__file__).parents[1]
# -P keeps the script's folder off the path, where its modules would hide those of a user's model.
WORKER = (sys.executable, "-P", str(_SMOKE / "worker" / "__main__.py"))
_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


def run_workers(job: Job, timeout: float, advance: Callable[[int], None] = lambda steps: None) -> RunState:
    variables = {"GLOO_SOCKET_IFNAME": _LOOPBACK, "NCCL_SOCKET_IFNAME": _LOOPBACK}
    with Supervisor() as supervisor:
        path = supervisor.scratch / "job.pickle"
        path.write_bytes(pickle.dumps(job))
        supervisor.start([*WORKER, str(path)], variables, job.device)
        run = supervisor.watch(timeout, advance)
    for process in run.processes:
        if process.usage_error:
            raise UsageError(process.usage_error)
    return run


def start_command(supervisor: Supervisor, options: SmokeOptions, data: Path | None, steps: int) -> None:
    """Python imports the first `sitecustomize` on its path, in every process that the command starts."""
    work = supervisor.folder("work")
    words = [word.replace(SCRATCH, str(work)).replace(DATA, str(data)) for word in options.command]
    path = [str(_SMOKE / "probe" / "startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    supervisor.start(words, {"PYTHONPATH": os.pathsep.join(path), STEPS_VARIABLE: str(steps)}, options.device)
