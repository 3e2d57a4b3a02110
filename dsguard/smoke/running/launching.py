"""Starting the two kinds of run: dsguard's own workers, and the user's command with the probe in it."""

import os
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from dsguard.core.errors import UsageError
from dsguard.smoke.planning.plan import Job
from dsguard.smoke.probe.status import STEPS_VARIABLE
from dsguard.smoke.running.state import Outcome
from dsguard.smoke.running.supervisor import Run

DATA, SCRATCH = "{data}", "{tmp}"
_SMOKE = Path(__file__).parents[1]
# -P keeps the script's folder off the path, where its modules would hide those of a user's model.
WORKER = (sys.executable, "-P", str(_SMOKE / "worker" / "__main__.py"))
_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
_NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}


def run_workers(job: Job, timeout: float, on_steps: Callable[[int], None] = lambda steps: None) -> Outcome:
    variables = {"GLOO_SOCKET_IFNAME": _LOOPBACK, "NCCL_SOCKET_IFNAME": _LOOPBACK}
    with Run() as run:
        path = run.scratch / "job.pickle"
        path.write_bytes(pickle.dumps(job))
        run.start([*WORKER, str(path)], variables | (_NO_GPUS if job.device == "cpu" else {}))
        outcome = run.watch(timeout, on_steps)
    if outcome.refusal:
        raise UsageError(outcome.refusal)
    return outcome


def mentions(command: Sequence[str], placeholder: str) -> bool:
    return any(placeholder in word for word in command)


def start_command(run: Run, command: Sequence[str], data: Path | None, steps: int, on_cpu: bool) -> None:
    """Python imports the first `sitecustomize` on its path, in every process that the command starts."""
    words = [word.replace(SCRATCH, str(run.folder("work"))).replace(DATA, str(data)) for word in command]
    path = [str(_SMOKE / "probe" / "startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(path), STEPS_VARIABLE: str(steps)}
    run.start(words, variables | (_NO_GPUS if on_cpu else {}))
