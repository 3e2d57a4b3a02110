"""An audit's findings with no audit, and decisions about any finding."""

import json

import numpy as np

from dsguard.checking.decisions import read_decisions
from dsguard.core.options import CheckOptions
from dsguard.core.report import Rating, Suggestion
from dsguard.core.schemas import TableName
from dsguard.rules import RULES
from tests import builders as b
from tests.inspecting import inspect_dataset

OWN_BOX, FREE_BOX = (93, 63, 37, 33), (60, 70, 20, 25)


def suspect(rule, name=None, box=None, image="img_003", position=1):
    """At the image, or at its box in that position."""

    def found(data):
        row = next(row for row, each in enumerate(data.image_names()) if image in each)
        is_at_box = rule in ("suspect-class", "suspect-box")
        table = TableName.ANNOTATIONS if is_at_box else TableName.IMAGES
        rows = data.rows_by_image[row][position : position + 1] if is_at_box else [row]
        rating = Rating(0.9, Suggestion(name, box or OWN_BOX) if name else None)
        return RULES[rule].in_rows(table, np.array(rows), "looks wrong", rating=lambda row: rating)

    return found


def audit(root, *suspects, decisions=None):
    inspection = inspect_dataset(root, options=CheckOptions(decisions=decisions and read_decisions(decisions)))
    return inspection.with_found([each(inspection.data) for each in suspects]).report()


def marked(report, decision, rule=""):
    findings = json.loads(report.to_json())["findings"]
    return [each | {"decision": decision} for each in findings if each["rule"].startswith(rule)]


def saved(folder, *entries):
    return b.put(folder / "decisions.json", {"schema_version": 1, "decisions": list(entries)})


def accepted(root, *suspects):
    """The file in which each of them is marked apply."""
    entries = marked(audit(root, *suspects), "apply")
    return saved(root.parent, *(each for each in entries if RULES[each["rule"]].needs_audit))
