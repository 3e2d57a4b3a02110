"""What the page needs so that its findings can be marked apply or keep, and saved as a decisions file."""

import dataclasses
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import xxhash
from msgspec import Struct

from dsguard.checking.inspection import Inspection
from dsguard.checking.review import is_about_a_record
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.report import Report, Suggestion
from dsguard.output.commands import DECISIONS_FILE, Invocation
from dsguard.output.html.listing import Entry
from dsguard.output.html.subjects import Facets
from dsguard.rules import RULES
from dsguard.rules.smoke import smoke_failure


class Given(NamedTuple):
    """What `--decisions` gave this run."""

    entries: Sequence[Mapping[str, Any]]
    """Those that still hold. The saved file has them too, unless a mark takes their place."""
    positions: Mapping[Hashable, int]
    """In `entries`, by the finding that each is about."""
    stale: int


class Review(Struct, frozen=True):
    data: Dataset
    facets: Facets
    root: str
    name: str
    """Of the dataset that the marks apply to, which for `fix` is the copy."""
    given: Given
    fix_command: str
    check_command: str
    file_name: str = DECISIONS_FILE

    @property
    def key(self) -> str:
        """A browser has one store for all local pages. As a hash, it does not give away where the dataset is."""
        return _hashed(self.root, self.data.format, self.data.inventory.only_file)

    def position_in_given(self, entry: Entry) -> int | None:
        finding, row = entry.finding, entry.subject.row if entry.subject else NO_ROW
        return self.given.positions.get(_topic(finding.rule, finding.fingerprint, row, finding.suggestion or None))

    def takes_marks(self, entry: Entry) -> bool:
        """Nothing excuses a smoke run that failed."""
        return entry.finding.rule != smoke_failure.name

    def fields_of(self, entry: Entry) -> Any:
        return msgspec.to_builtins(entry.standalone)

    def key_of(self, entry: Entry) -> str:
        """A mark lasts as long as what it was a judgement of. A new line number or score does not end it."""
        finding, at = entry.finding, self.position_in_given(entry)
        image = self.facets.image_of(entry.subject.table, entry.subject.row) if entry.subject else NO_ROW
        digest = None if image == NO_ROW else self.data.images["digest"][image].as_py()
        judged = finding.fingerprint, finding.severity, finding.file, finding.suggestion or None, entry.repair
        return _hashed(*judged, digest, None if at is None else self.given.entries[at]["decision"])


def _hashed(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def review_of(name: str, inspection: Inspection, report: Report) -> Review | None:
    """None for a dry run, whose findings are at places in a copy that was thrown away."""
    if report.root is None:
        return None
    data, root = inspection.data, report.root
    if report.changes is not None:
        root, only_file = os.path.abspath(root), data.inventory.only_file
        name = os.path.join(os.path.basename(root), *filter(None, [only_file]))
    run, flag = Invocation(name, {}), f" --decisions {DECISIONS_FILE}"
    # With no root, the commands name no folder of this machine.
    elsewhere, command = dataclasses.replace(report, root=None), "audit" if inspection.is_audited else "check"
    commands = run.fix(elsewhere) + flag, run.again(command) + flag
    return Review(data, Facets(data), root, name, _given(inspection), *commands)


def _given(inspection: Inspection) -> Given:
    """`fix` refuses a file with a stale entry, which has no card to change it on, so those are left out."""
    file, review = inspection.options.decisions, inspection.review
    as_written, stale = dict(zip(file.marks, file.entries, strict=True)) if file else {}, set(review.stale)
    holding = [each for each in dict.fromkeys(inspection.decisions) if each not in stale]
    spots = ((at, each, review.findings[each]) for at, each in enumerate(holding) if each in review.findings)
    positions = {_topic(each.rule, each.fingerprint, spot.row, spot.suggestion): at for at, each, spot in spots}
    # `fix` writes anew those whose records it has changed.
    return Given([as_written.get(each) or msgspec.to_builtins(each) for each in holding], positions, len(stale))


def _topic(rule: str, fingerprint: str, row: int, suggestion: Suggestion | None) -> Hashable:
    """An image's missing boxes are numbered by their scores, so two audits may give one fingerprint to two of them."""
    return (rule, row, suggestion) if is_about_a_record(RULES[rule]) else fingerprint
