"""An audit from start to end, after the check."""

import os

from dsguard.auditing.by_model import ModelAudit
from dsguard.auditing.by_predictions import audit_by_predictions
from dsguard.auditing.features import Features, feature_folder
from dsguard.auditing.findings import LIKELY, Outcome, diagnostics
from dsguard.auditing.model import find_model
from dsguard.auditing.options import DEFAULT_EMBEDDER, AuditOptions
from dsguard.auditing.quality import poor_images
from dsguard.auditing.samples import Samples
from dsguard.checking.inspection import Inspection
from dsguard.core.errors import UsageError
from dsguard.parallel import Progress, Runner
from dsguard.rules import RULES
from dsguard.rules.context import Context
from dsguard.rules.suspicions import poor_image

_ABOUT_LABELS = {rule.name for rule in RULES.values() if rule.needs_audit and rule is not poor_image}


def run_audit(inspection: Inspection, options: AuditOptions, is_cached: bool, runner: Runner) -> Inspection:
    context = inspection.context
    if options.predictions is None and not context.data.source.has_images:
        raise UsageError("an audit looks at the images: leave out --labels-only, or pass --predictions")
    outcome = Outcome(LIKELY if options.min_score is None else options.min_score, context.options.hidden)
    if poor_image.name not in context.options.hidden:
        outcome.add(poor_images(context, runner, outcome.remarks))  # first, since workers fork slowly beside torch
    if context.options.hidden >= _ABOUT_LABELS:
        outcome.remarks.append("the labels were not audited, since --select or --ignore leaves out every rule for that")
    else:
        _audit_labels(context, options, is_cached, outcome, runner.progress)
    return inspection.with_found(diagnostics(context, outcome), outcome.remarks)


def _audit_labels(
    context: Context, options: AuditOptions, is_cached: bool, outcome: Outcome, progress: Progress
) -> None:
    samples = Samples(context, needs_pixels=options.predictions is None)
    if not any(len(each.boxes) for each in samples.all):
        why = "; ".join(samples.remarks()) or "the dataset has no boxes"
        raise UsageError(f"no labelled image can be audited ({why}): see what `dsguard check` reports")
    outcome.remarks += samples.remarks()
    if options.predictions is not None:
        audit_by_predictions(context, samples.all, options.predictions, outcome, progress)
    else:
        audit = ModelAudit(context, samples.all, outcome, progress)
        model = find_model(os.fspath(options.embedder or DEFAULT_EMBEDDER))
        with feature_folder(model, is_cached) as folder:
            audit.run(Features(context, model, options.device, folder))
