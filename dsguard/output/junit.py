"""A report as JUnit XML. A finding that fails the check is a failed test; the rest is the output of passed ones."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator

from dsguard.core.report import Finding, Report, Section
from dsguard.core.wording import printable
from dsguard.output.ci_locations import CiLocator
from dsguard.output.pipelines import explanation, omission, overview
from dsguard.output.sentences import skipped


def as_junit(report: Report, locator: CiLocator) -> str:
    cases = list(_cases(report, locator))
    failures, skipped = (sum(case.find(tag) is not None for case in cases) for tag in ("failure", "skipped"))
    counts = {"tests": str(len(cases)), "failures": str(failures), "errors": "0"}
    suites = ET.Element("testsuites", counts, name="dsguard")
    ET.SubElement(suites, "testsuite", counts, name="dsguard", skipped=str(skipped)).extend(cases)
    ET.indent(suites)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ET.tostring(suites, encoding="unicode")


def _cases(report: Report, locator: CiLocator) -> Iterator[ET.Element]:
    yield _case("dataset", "overview", "system-out", overview(report))  # Jenkins fails on a report with no test
    for section in report.sections:
        yield from (_failed if section.severity in report.failing else _passed)(report, section, locator)
    for rule in report.summary.skipped_rules:
        yield _case(rule, "skipped", "skipped", [], message=skipped(report))
    if report.smoke and report.smoke.status == "skipped":
        yield _case("smoke", "skipped", "skipped", [], message=printable(" ".join(report.smoke.remarks)))


def _case(group: str, name: str, tag: str, lines: list[str], **attributes: str) -> ET.Element:
    case = ET.Element("testcase", classname=f"dsguard.{group}", name=printable(name))
    ET.SubElement(case, tag, attributes).text = "\n".join(lines)
    return case


def _failed(report: Report, section: Section, locator: CiLocator) -> Iterator[ET.Element]:
    yield from (_failure(report, finding, locator) for finding in section.standalone)
    if rest := omission(section):
        yield _case(section.rule, section.headline, "failure", [rest], message=rest, type=section.severity)


def _failure(report: Report, finding: Finding, locator: CiLocator) -> ET.Element:
    """GitLab drops a test whose name repeats, and compares runs by name, so the name has a fingerprint and no line."""
    place, name = locator.of(finding), f"{finding.file or 'dataset'} {finding.fingerprint[:12]}"
    lines = explanation(report, finding, place)
    case = _case(finding.rule, name, "failure", lines, message=printable(finding.message), type=finding.severity)
    if not locator.is_remote:
        case.attrib |= {"file": printable(place.path)} | ({"line": str(place.line)} if place.line else {})
    return case


def _passed(report: Report, section: Section, locator: CiLocator) -> Iterator[ET.Element]:
    lines = [explanation(report, finding, locator.of(finding))[0] for finding in section.standalone]
    lines += filter(None, [omission(section)])
    yield _case(section.rule, f"{section.severity}: {section.headline}", "system-out", lines)
