"""A report as SARIF 2.1.0, within what GitHub's code scanning accepts."""

import gzip
import os
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dsguard.core.diagnostics import Rule
from dsguard.core.json_text import as_json
from dsguard.core.report import Finding, Report
from dsguard.core.version import VERSION
from dsguard.core.wording import first_sentence
from dsguard.output.ci_locations import CiLocation, CiLocator
from dsguard.output.pipelines import explanation, interleaved, omission, overview
from dsguard.rules import RULES

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_BASE = "SRCROOT"
# GitHub refuses a whole log that passes either.
MOST_RESULTS = 25_000
MOST_GZIPPED_BYTES = 10_000_000
_ROOM_LEFT = 0.7  # an upload adds fingerprints, and travels as base64

Json = dict[str, Any]


def as_sarif(report: Report, locator: CiLocator) -> str:
    rules, findings = list(report.summary.by_rule), islice(interleaved(report), MOST_RESULTS)
    results = [_result(report, each, locator.of(each), rules.index(each.rule)) for each in findings]
    while True:
        log = _log(report, locator, results)
        if not results or len(gzip.compress(log.encode(), 6)) <= _ROOM_LEFT * MOST_GZIPPED_BYTES:
            return log
        results = results[: len(results) // 2]


def _log(report: Report, locator: CiLocator, results: list[Json]) -> str:
    rules, findings = report.summary.by_rule, len(report.findings)
    notifications = [{"level": "note", "message": _message(overview(report))}]
    omissions = list(filter(None, map(omission, report.sections)))
    if len(results) < findings:
        kept = f"this log holds {len(results):,} of {findings:,} findings, the most severe first"
        omissions.append(f"{kept}, because GitHub refuses a larger one: --output json lists them all")
    notifications += [{"level": "warning", "message": _message([text])} for text in omissions]
    run = {
        "tool": {"driver": {"name": "dsguard", "version": VERSION, "rules": [_rule(RULES[r]) for r in rules]}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "originalUriBaseIds": {_BASE: {"uri": locator.base}},
        "results": results,
        "properties": {"summary": report.summary, "truncated": bool(omissions)},
    }
    return as_json({"version": "2.1.0", "$schema": _SCHEMA, "runs": [run]})


def _message(lines: list[str]) -> Json:
    """`{0}` would be a placeholder, and `[text](target)` a link. Viewers honour no escape for that, so it is split."""
    return {"text": "\n".join(lines).replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _rule(rule: Rule[Any]) -> Json:
    return {
        "id": rule.name,
        "shortDescription": _message([first_sentence(rule.summary)]),
        "fullDescription": _message([rule.summary]),
        "help": _message([rule.consequence, f"Fix: {rule.hint}"]),
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(report: Report, finding: Finding, place: CiLocation, rule_index: int) -> Json:
    """GitHub refuses a whole log for one result with no location, so each has one."""
    physical: Json = {"artifactLocation": _artifact(place.path)}
    fingerprints = {"dsguard/v1": finding.fingerprint}
    if place.line:
        physical["region"] = {"startLine": place.line}
    else:  # GitHub tells alerts apart by this key alone, and its upload works it out only from a line
        fingerprints["primaryLocationLineHash"] = finding.fingerprint
    location: Json = {"physicalLocation": physical}
    if finding.pointer:
        location["logicalLocations"] = [{"fullyQualifiedName": finding.pointer, "kind": "object"}]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(explanation(report, finding, place)),
        "locations": [location],
        "partialFingerprints": fingerprints,
    }


def _artifact(path: str) -> Json:
    """A remote file's URI is relative too: GitHub refuses any scheme but `file`."""
    if os.path.isabs(path):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(path)), "uriBaseId": _BASE}
