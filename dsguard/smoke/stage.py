"""The smoke stage from end to end: choose the images, run, diagnose, and add the result to the report."""

from dataclasses import replace

from dsguard.checking.inspection import Inspection
from dsguard.core.report import Report
from dsguard.parallel import Progress, no_progress
from dsguard.smoke.command.runs import run_command
from dsguard.smoke.diagnosis.causes import cause_named
from dsguard.smoke.diagnosis.failure import Failure
from dsguard.smoke.diagnosis.ground_truth_ap import score_against_itself
from dsguard.smoke.diagnosis.summary import RunSummary, skipped
from dsguard.smoke.model import run_model
from dsguard.smoke.options import DATA, SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.selection import riskiest
from dsguard.smoke.running.state import RunState

_MOST_SCORED = 200


def run_smoke(inspection: Inspection, options: SmokeOptions, progress: Progress = no_progress) -> Report:
    """The inspection's report, with the smoke stage's result and any failure as a finding."""
    eligible = EligibleRows(inspection, options.raw)
    reads_own_data = bool(options.command) and not options.mentions(DATA)
    if reads_own_data or eligible.box_counts[eligible.training].any():
        summary = (run_command if options.command else run_model)(eligible, options, progress)
    elif not (report := inspection.report(skipped(options))).ok:
        return report
    else:  # no error stands for the empty training set, and the run must not pass
        summary = RunSummary(RunState([], None), Failure(cause_named("empty-dataset"), "no box is left to train on"))
    if eligible.boxes.any():
        ap, failure = score_against_itself(eligible, sorted({*summary.images[:_MOST_SCORED], *riskiest(eligible)}))
        summary = replace(summary, ground_truth_ap=ap, failure=summary.failure or failure)
    return inspection.report(summary.result(eligible, options), summary.faults(eligible))
