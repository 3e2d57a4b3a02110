"""What the page needs so that its findings can be marked apply or keep, and saved as a decisions file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import xxhash

from dsguard.checking.inspection import Inspection
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.report import Report
from dsguard.output.commands import Invocation
from dsguard.output.html.listing import Entry
from dsguard.output.html.subjects import Facets
from dsguard.rules.smoke import smoke_failure

_FILE_NAME = "decisions.json"


@dataclass(frozen=True)
class Review:
    data: Dataset
    facets: Facets
    root: str
    name: str
    """Of the dataset that the marks apply to, which for `fix` is the copy."""
    earlier: Sequence[Mapping[str, Any]]
    """The entries of `--decisions` that still hold. The saved file has them too, unless a mark takes their place."""
    fix_command: str
    check_command: str
    file_name: str = _FILE_NAME

    @property
    def key(self) -> str:
        """A browser has one store for all local pages. As a hash, it does not give away where the dataset is."""
        return _hashed(self.root, self.data.format, self.data.inventory.only_file)

    @cached_property
    def _earlier_by_fingerprint(self) -> dict[str, Mapping[str, Any]]:
        return {each["fingerprint"]: each for each in self.earlier}

    def takes_marks(self, entry: Entry) -> bool:
        """Nothing excuses a smoke run that failed."""
        return entry.finding.rule != smoke_failure.name

    def fields_of(self, entry: Entry) -> Any:
        return msgspec.to_builtins(entry.standalone)

    def key_of(self, entry: Entry) -> str:
        """A mark lasts as long as what it was a judgement of. A new line number or score does not end it."""
        finding, earlier = entry.finding, self._earlier_by_fingerprint.get(entry.finding.fingerprint)
        image = self.facets.image_of(entry.subject.table, entry.subject.row) if entry.subject else NO_ROW
        digest = None if image == NO_ROW else self.data.images["digest"][image].as_py()
        judged = finding.fingerprint, finding.severity, finding.file, finding.suggestion or None, entry.repair
        return _hashed(*judged, digest, earlier and earlier["decision"])


def _hashed(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def review_of(name: str, inspection: Inspection, report: Report) -> Review | None:
    """None for a dry run, whose findings are at places in a copy that was thrown away."""
    if report.root is None:
        return None
    data, root, decisions = inspection.data, report.root, inspection.options.decisions
    earlier = decisions.entries if decisions else ()
    if report.changes is not None:
        root, only_file = os.path.abspath(root), data.inventory.only_file
        name = os.path.join(os.path.basename(root), *filter(None, [only_file]))
        earlier = [each for each in earlier if each["decision"] == "keep"]  # the rest have been applied
    run, flag = Invocation(name, {}), f" --decisions {_FILE_NAME}"
    # With no root, the commands name no folder of this machine.
    elsewhere, command = replace(report, root=None), "audit" if inspection.is_audited else "check"
    return Review(data, Facets(data), root, name, earlier, run.fix(elsewhere) + flag, run.again(command) + flag)
