"""Which of the source's findings the output still has."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from dsguard.checking.inspection import Violation
from dsguard.core import columns
from dsguard.core.columns import Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, Rule
from dsguard.core.options import CheckOptions
from dsguard.core.schemas import TableName
from dsguard.rules.context import Context


@np.errstate(all="ignore")
def carried_over(violations: Iterable[Violation], output: Dataset) -> Iterator[Violation]:
    """`output` is as it was read back."""
    context = Context(output, CheckOptions())

    @cache
    def found_again(rule: Rule[Context]) -> list[Diagnostic]:
        by_reader = (found for found in output.source.diagnostics if found.case.rule is rule)
        return [found for found in (*by_reader, *(rule.check(context) if rule.check else ())) if found.count]

    @cache
    def sources(table: TableName, rule: Rule[Context] | None) -> Rows:
        """The source's rows that were written, in order. With a rule, those that it still reports."""
        rows = columns.integers(output.table(table)["source_row"])
        if rule:
            reported = (again.affected_rows for again in found_again(rule) if again.table is table)
            rows = rows[np.concatenate([np.empty(0, int), *reported])]
        return np.sort(rows)

    for each in violations:
        found, case = each.found, each.found.case
        if case.recheck_on_write and not found_again(case.rule):
            continue
        # Other findings stand for a class or a file, and their row is only an example.
        if found.key is None and case.identity is None and found.table is not TableName.CATEGORIES:
            written = sources(found.table, case.rule if case.recheck_on_write else None)
            found = found.only(np.searchsorted(written, found.rows) < np.searchsorted(written, found.rows, "right"))
        if found.count:
            yield each._replace(found=found)
