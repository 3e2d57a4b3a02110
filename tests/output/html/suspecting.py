"""An audit's findings on the builders' dataset, without a model."""

import numpy as np

from dsguard.core.report import Rating, Suggestion
from dsguard.core.schemas import TableName
from dsguard.rules import suspicions
from tests import builders as b

MISSING = Suggestion("person", (70, 20, 8, 10))


def suspected(inspection, name="person"):
    """In order: a pairing, the classes of annotations 13, 7 and 1, a missing box, and a box on no object."""

    def other_class(row):
        return Rating(0.5 + row / 100, Suggestion(name, b.objects(row // 2)[1][1:]))

    def found(rule, table, rows, rating):
        return rule.in_rows(table, np.array(rows), "it looks wrong", rating=rating)

    return inspection.with_found(
        [
            found(suspicions.suspect_pairing, TableName.IMAGES, [2], lambda row: Rating(0.9)),
            found(suspicions.suspect_class, TableName.ANNOTATIONS, [13, 7, 1], other_class),
            found(suspicions.suspect_missing_box, TableName.IMAGES, [5], lambda row: Rating(0.8, MISSING)),
            found(suspicions.suspect_box, TableName.ANNOTATIONS, [8], lambda row: Rating(0.7)),
        ]
    )
