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
from dsguard.parallel import Runner
from dsguard.rules.suspicions import poor_image


def run_audit(inspection: Inspection, options: AuditOptions, is_cached: bool, runner: Runner) -> Inspection:
    context = inspection.context
    if options.predictions is None and not context.data.source.has_images:
        raise UsageError("an audit looks at the images: leave out --labels-only, or pass --predictions")
    samples = Samples(context, needs_pixels=options.predictions is None)
    min_score = LIKELY if options.min_score is None else options.min_score
    outcome = Outcome(min_score, context.options.hidden, remarks=list(samples.remarks()))
    if not any(len(each.boxes) for each in samples.all):
        why = "; ".join(outcome.remarks) or "the dataset has no boxes"
        raise UsageError(f"no labelled image can be audited ({why}): see what `dsguard check` reports")
    if context.data.source.has_images and poor_image.name not in context.options.hidden:
        outcome.add(poor_images(context, runner, outcome.remarks))  # first, since workers fork slowly beside torch
    if options.predictions is not None:
        audit_by_predictions(context, samples.all, options.predictions, outcome, runner.progress)
    else:
        audit = ModelAudit(context, samples.all, outcome, runner.progress)
        model = find_model(os.fspath(options.embedder or DEFAULT_EMBEDDER))
        with feature_folder(model, is_cached) as folder:
            audit.run(Features(context, model, options.device, folder))
    return inspection.with_found(diagnostics(context, outcome), outcome.remarks)
