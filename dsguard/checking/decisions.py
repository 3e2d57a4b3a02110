"""Reading the file that `--decisions` names."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from dsguard.checking.baseline import versioned_json
from dsguard.core.decisions import Decision, Decisions
from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike
from dsguard.core.wording import reason, shortened
from dsguard.rules import RULES
from dsguard.rules.suggestions import SAME_OBJECT, overlap
from dsguard.rules.suspicions import suspect_missing_box


class _Entries(msgspec.Struct):
    decisions: list[dict[str, Any]]


def read_decisions(path: PathLike) -> Decisions:
    try:
        entries = msgspec.json.decode(versioned_json(Path(path).read_bytes()), type=_Entries).decisions
        marks = [_decision(number, entry) for number, entry in enumerate(entries, 1)]
        _require_agreement(marks)
        return Decisions(os.fspath(path), marks, entries)
    except OSError as error:
        why = f"cannot be read: {reason(error)}"
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        why = f"is not one that dsguard reads: {error}. The page that --html writes saves one"
    except UsageError as error:
        why = str(error)
    raise UsageError(f"the decisions file {os.fspath(path)} {why}")


def _decision(number: int, entry: dict[str, Any]) -> Decision:
    if not isinstance(word := entry.get("decision"), str) or word.strip().lower() not in ("apply", "keep"):
        given = "no decision" if word is None else f"the decision {shortened(repr(word))}"
        raise UsageError(f'has {given} in entry {number}: write "decision": "apply" or "keep"')
    try:
        decision = msgspec.convert(entry | {"decision": word.strip().lower()}, Decision)
    except msgspec.ValidationError as error:
        raise UsageError(f"has a fault in entry {number}: {error}") from error
    if decision.rule not in RULES:
        raise UsageError(f"names a rule that dsguard does not have in entry {number}: {shortened(decision.rule)!r}")
    return decision


def _require_agreement(marks: Sequence[Decision]) -> None:
    about_one = defaultdict[object, dict[Decision, int]](dict)
    for number, mark in enumerate(marks, 1):
        earlier = about_one[mark.fingerprint, mark.place]
        if other := next((each for each in earlier if _contradict(each, mark)), None):
            raise UsageError(f"contradicts itself: entry {earlier[other]} is {other}, and entry {number} is {mark}")
        earlier.setdefault(mark, number)


def _contradict(one: Decision, other: Decision) -> bool:
    """Two entries with one fingerprint and place. An image's missing boxes are told apart by where they are."""
    if one.rule == suspect_missing_box.name and overlap(one.suggestion, other.suggestion) < SAME_OBJECT:
        return False
    return one.is_kept != other.is_kept or (not one.is_kept and one.suggestion != other.suggestion)
