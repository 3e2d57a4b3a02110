"""Mapping pure tasks over batches: in this process, in worker processes, or on a cluster."""

from dsguard.parallel.isolation import CrashError, isolated
from dsguard.parallel.runner import Progress, Runner, batches, no_progress

__all__ = ["CrashError", "Progress", "Runner", "batches", "isolated", "no_progress"]
