"""`dsguard explain LOG --data PATH`: the check that confirms a crash's cause, and the records that it finds."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from dsguard.api.checks import check
from dsguard.api.config import load_settings
from dsguard.core.report import Finding, Report, Severity
from dsguard.core.smoke_results import Confirmation, DataCheck, Explanation, LikelyCause, Record
from dsguard.output.commands import as_argument
from dsguard.rules import RULES
from dsguard.smoke.diagnosis.authors import trainer_in
from dsguard.smoke.diagnosis.causes import Cause
from dsguard.smoke.diagnosis.causes.cause import CHECK, DOCTOR
from dsguard.smoke.diagnosis.mentions import Mentions
from dsguard.smoke.explain import Diagnosis, diagnose_log

_RECORDS_SHOWN = 3
_FINDINGS_SEARCHED = 20_000
"""For each rule, in looking for the record that the log names."""
_NOT_FLAGS = ("progress", "jobs", "cache", "scheduler")

Keywords = dict[str, Any]


def explain_with_data(content: bytes, path: str, given: Keywords) -> Explanation:
    """`given` are keywords of `check`. The log fills in those that neither they nor the config give."""
    diagnosis = diagnose_log(content)
    mentions, causes = Mentions.of(diagnosis.log), [match.cause for match in diagnosis.matches]
    settings = load_settings(given["config"])[0]
    known = {name: getattr(settings, name, None) if value is None else value for name, value in given.items()}
    stated = {} if known["trainer_config"] else _stated(diagnosis, mentions)
    from_log = {name: value for name, value in stated.items() if value and not known.get(name)}
    keywords, known = given | from_log, known | from_log
    errors = [name for name, rule in RULES.items() if rule.severity is Severity.ERROR]
    report = _check(path, keywords, [*errors, *(name for cause in causes for name in cause.rules)])

    def confirmed(likely: LikelyCause, cause: Cause) -> LikelyCause:
        own = keywords
        if cause.name == "unlisted-class" and not (known["classes"] or known["trainer_config"]):
            own = keywords | _without_named_class(report, mentions)
        found = report if own is keywords or not own["classes"] else _check(path, own, cause.rules)
        limits = list(_not_checked(cause, found, known | {"classes": own["classes"] or known["classes"]}))
        return replace(likely, confirm=_command(cause, path, own), check=_confirmation(cause, found, mentions, limits))

    explanation = diagnosis.explanation()
    ranked = sorted(map(confirmed, explanation.causes, causes), key=_standing)
    data = DataCheck(path, list(_flags(from_log)), report.summary.errors, _joined(CHECK, path, keywords))
    return replace(explanation, causes=ranked, data=data)


def _stated(diagnosis: Diagnosis, mentions: Mentions) -> Keywords:
    """The keywords of `check` that the log gives."""
    task = next((match.cause.task for match in diagnosis.matches if match.cause.task), None)
    return {"target": trainer_in(diagnosis.log), "task": task, "num_classes": mentions.head_size}


def _check(path: str, keywords: Keywords, rules: Sequence[str]) -> Report:
    """A finding that the config's baseline accepts can crash a run all the same."""
    return check(path, **keywords, select=rules, ignore=(), baseline=False, max_findings=_FINDINGS_SEARCHED)


def _without_named_class(report: Report, mentions: Mentions) -> Keywords:
    """The log shows that the loader's list lacks one class, which is enough to find that class's boxes."""
    named = {value.casefold() for value in mentions.values}
    others = [name for name in report.dataset.classes if name.casefold() not in named]
    return {"classes": others or ["other"]} if len(others) < len(report.dataset.classes) else {}


def _standing(cause: LikelyCause) -> tuple[bool, bool, bool]:
    """A warning from before the crash stays behind it, confirmed or not."""
    return cause.earlier, not cause.confident, not (cause.check and cause.check.confirmed)


def _confirmation(cause: Cause, report: Report, mentions: Mentions, limits: list[str]) -> Confirmation:
    rules = list(cause.rules)
    sections = [section for name in rules for section in report.sections if section.rule == name]
    findings = [finding for section in sections for finding in section.findings]
    count = sum(section.count for section in sections)
    if cause.name == "missing-field" and mentions.values:  # the lack of another field did not raise this error
        findings = list(filter(mentions.names_value_of, findings))
        count = len(findings) if len(findings) < _FINDINGS_SEARCHED else count
    findings.sort(key=lambda finding: -mentions.closeness(finding))
    records = [_record(finding, mentions) for finding in findings[:_RECORDS_SHOWN]]
    return Confirmation(bool(records), rules, count, records, limits)


def _record(finding: Finding, mentions: Mentions) -> Record:
    place = finding.file, finding.line, finding.pointer, finding.image
    return Record(finding.rule, finding.message, *place, named_in_log=mentions.closeness(finding) > 0)


def _not_checked(cause: Cause, report: Report, known: Keywords) -> Iterator[str]:
    if skipped := [name for name in cause.rules if name in report.summary.skipped_rules]:
        yield f"No image was opened, so these did not run: {', '.join(skipped)}. --images says where they are."
    if "--num-classes" in cause.confirm and not (known["num_classes"] or known["trainer_config"]):
        yield "The size of the model's head was not checked: pass --num-classes."
    if "--classes" in cause.confirm and not (known["classes"] or known["trainer_config"]):
        yield "The trainer's own list of classes was not checked: pass --classes."
    if not cause.confirm.startswith((CHECK, DOCTOR)):
        yield "Your own code was not run: end the smoke command with `--` and your training command."


def _command(cause: Cause, path: str, keywords: Keywords) -> str:
    if cause.confirm == DOCTOR:
        return DOCTOR
    command = _joined(cause.confirm, path, keywords)
    rules = cause.rules
    return f"{command} --select {','.join(rules)}" if cause.confirm.startswith(CHECK) and rules else command


def _joined(template: str, path: str, keywords: Keywords) -> str:
    return shlex.join([*template.split()[:2], as_argument(path), *_flags(keywords)])


def _flags(keywords: Mapping[str, Any]) -> Iterator[str]:
    for name, value in keywords.items():
        flag = name.replace("_", "-")
        if value is None or name in _NOT_FLAGS or (name == "config" and value is True):
            continue
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif isinstance(value, Mapping):
            yield from (word for old, new in value.items() for word in (f"--{flag}", f"{old}={new}"))
        else:
            yield from (f"--{flag}", ",".join(value) if isinstance(value, list) else str(value))
