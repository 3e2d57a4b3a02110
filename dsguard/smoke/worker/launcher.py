"""Importing torch once and forking the ranks from there: 0.3 s each, against 10 s afresh."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import pickle
import sys
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from dsguard.smoke.planning.plan import Job, Plan
from dsguard.smoke.probe.session import Session


@lru_cache(maxsize=None)
def _session() -> Session:
    """Made before torch is imported. A forked rank inherits it, and a spawned one makes its own."""
    return Session()


def _module_for(job: Job) -> str:
    return "dsguard.smoke.worker.training" if isinstance(job, Plan) else "dsguard.smoke.worker.trials"


def launch(job_file: str) -> None:
    has_torch = "torch" in sys.modules or find_spec("torch")
    reporter, path = _session().reporter, Path(job_file)
    if not has_torch:
        reporter.refuse(f"{sys.executable} has no torch")
    job: Job = pickle.loads(path.read_bytes())
    import_module(_module_for(job))
    if isinstance(job, Plan) and not job.decoder:  # each rank would take seconds to import it
        import_module("dsguard.smoke.worker.detector")
    # Nothing here has touched CUDA or started a thread pool. macOS's libraries survive no fork at all.
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    ranks = [context.Process(target=_run_rank, args=(job, rank, path.parent)) for rank in range(job.ranks)]
    for process in ranks:
        process.start()
    while ranks:
        multiprocessing.connection.wait([process.sentinel for process in ranks], timeout=0.2)
        # Ranks wait to be killed, so any that ends has failed.
        ended = {process.pid or 0: process.exitcode for process in ranks if process.exitcode is not None}
        if ended:
            ranks = [process for process in ranks if process.pid not in ended]
            reporter.status.children.update(ended)
            reporter.save()
    reporter.halt()


def _run_rank(job: Job, rank: int, scratch: Path) -> None:
    session = _session()
    status = session.reporter.status
    status.rank, status.world_size = rank, job.ranks
    session.reporter.advance()
    try:
        import_module(_module_for(job)).run(job, scratch, session.reporter)
        status.done = True
    except BaseException as error:  # a model may call sys.exit
        session.record_crash(error)
    session.reporter.halt()
