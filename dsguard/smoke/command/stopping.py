"""When a command has run for long enough."""

import math
import time

from dsguard.smoke.command.coverage import Coverage, WrittenCopy
from dsguard.smoke.command.sizing import refitted, with_a_full_batch
from dsguard.smoke.diagnosis.heads import head_in_doubt
from dsguard.smoke.probe.events import CHECKPOINT, EVALUATION, OPTIMIZER_STEP
from dsguard.smoke.running.state import RunState

MOST_STEPS = 1000
MOST_SECONDS = 600
SECONDS_TO_WAIT = 60
"""For an evaluation, a checkpoint or a label beyond the head, when all else has been reached."""
_EPOCHS_FOR_A_LABEL = 5  # a random crop may leave out the one box of a class


class Stopper:
    """Called with the run's state, it says whether to stop."""

    def __init__(self, copy: WrittenCopy, may_refit: bool, to_epoch_end: bool) -> None:
        self._copy, self._may_refit, self._to_epoch_end = copy, may_refit, to_epoch_end
        self._steps = 0
        self._first_step_at = self._waiting_since = math.inf
        self.hit_limit = False

    def __call__(self, run: RunState) -> bool:
        now, has_stepped, self._steps = time.monotonic(), run.steps > self._steps, run.steps
        if has_stepped:  # between steps the command may be at its epoch's end, which must not be cut short
            is_first, self._first_step_at = self._first_step_at > now, min(self._first_step_at, now)
            coverage = Coverage(run, self._copy)
            if coverage.trains_on_the_source or (is_first and not self._copy.was_opened(run)):
                return True
            if self._to_epoch_end and (self._has_seen_all(coverage, now) or (self._may_refit and refitted(coverage))):
                return True
        if self._may_refit and with_a_full_batch(Coverage(run, self._copy)):
            return True
        self.hit_limit = self._to_epoch_end and (run.steps >= MOST_STEPS or now - self._first_step_at > MOST_SECONDS)
        return self.hit_limit

    def _has_seen_all(self, coverage: Coverage, now: float) -> bool:
        reached = coverage.reached()
        if not (coverage.is_complete and coverage.is_past_last_batch and OPTIMIZER_STEP in reached):
            return False
        self._waiting_since = min(self._waiting_since, now)
        if now - self._waiting_since > SECONDS_TO_WAIT:
            return True
        if head_in_doubt(coverage.run, self._copy.plan.eligible) and coverage.epochs < _EPOCHS_FOR_A_LABEL:
            return False
        if {EVALUATION, CHECKPOINT} <= reached:
            return True
        # What is due every N steps belongs to the real first epoch, which may be much longer than the copy's.
        loader, group = coverage.loader, coverage.group or self._copy.plan.training
        if not (coverage.has_restarted and loader):
            return False
        return coverage.run.steps > math.ceil(group.size / ((loader.batch_size or 1) * coverage.run.world_size))
