"""The fixes that several rules share."""

from dsguard.core.diagnostics import Diagnostic
from dsguard.core.edits import Fix, Remove
from dsguard.core.schemas import TableName
from dsguard.rules.context import Context


def remove(context: Context, found: Diagnostic) -> Fix:
    action = "removed with its labels" if found.table is TableName.IMAGES else "removed"
    return Fix(action, lambda row: [Remove(found.table, row)], is_safe=False, removes=True)
