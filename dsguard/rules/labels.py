"""Classes, and the labels that a trainer makes of them."""

import re
import shlex
from functools import cache

import numpy as np

from dsguard.model import columns
from dsguard.model.columns import NO_ROW
from dsguard.model.faults import Fault
from dsguard.model.report import Severity
from dsguard.model.wording import counted, listed, nearest
from dsguard.rules.context import Context
from dsguard.rules.registry import Found, Hits, rule

_NEGATIVE_NUMBER = re.compile(r"-\d+")


def _head_classes(context: Context) -> list[str]:
    """The classes that the head needs a slot for. Roboflow declares a parent of them all, which needs none."""
    names, data = context.labelling.names, context.data
    if context.options.classes.listed is not None:
        return names
    used = set(np.unique(context.labelling.labels).tolist())
    parents = set(data.categories["supercategory"].to_pylist())
    own_parents = {row["name"] for row in data.categories.to_pylist() if row["name"] == row["supercategory"]}
    return [name for at, name in enumerate(names) if at in used or name not in parents - own_parents]


@rule(
    "label-out-of-range",
    Severity.ERROR,
    "{box has|boxes have} a label that is out of range",
    tallies_classes=True,
)
def label_out_of_range(context: Context) -> Found:
    """A box's class id is negative or undeclared, or its label is beyond the head that `--num-classes` gives.

    On a GPU this is a device-side assert that points elsewhere. Some heads train -1 as the last class instead.

    Fix: Correct the id, or declare the class.
    """
    data, labelling = context.data, context.labelling
    undeclared = columns.present(data.annotations["unknown_category"])
    yield Hits.annotations(undeclared, "{who} has the category_id {unknown_category}, which is not declared")

    ids = columns.integers(data.categories["id"], null=0)
    named_negative = [bool(_NEGATIVE_NUMBER.fullmatch(name or "")) for name in data.categories["name"].to_pylist()]
    is_negative = columns.lookup((ids < 0) | np.array(named_negative, bool), data.category_rows, False)
    is_negative &= labelling.labels != NO_ROW
    yield Hits.annotations(is_negative, "{who} is of a class with a negative id", hint="Number classes from 0 or 1.")

    size, classes = context.options.num_classes, _head_classes(context)
    if size is not None and size < len(classes):
        beyond = np.isin(labelling.labels, [labelling.names.index(name) for name in classes[size:]])
        yield Hits.annotations(
            beyond & ~is_negative,
            f"{{who}} is beyond the first {size} of the {len(classes)} classes",
            hint=f"Give the head {len(classes)} classes, or choose {size} with --classes and --drop-unlisted.",
        )


@rule(
    "unlisted-class",
    Severity.ERROR,
    "{box has|boxes have} a class that --classes does not list",
    tallies_classes=True,
)
def unlisted_class(context: Context) -> Found:
    """A box's class is not in `--classes`, even after `--map`.

    Loaders that label such boxes -1 crash the ROI head, or train them as the last class.

    Fix: List the class, merge it into a listed one with --map OLD=NEW, or leave it out with --drop-unlisted.
    """
    data, labelling = context.data, context.labelling
    unlisted = labelling.unlisted & ~labelling.dropped
    classes = [data.class_names[at] for at in np.unique(data.class_rows[unlisted])]
    slips = {name: meant for name in classes[:100] if (meant := nearest(name, labelling.names))}
    is_slip = np.isin(data.class_rows, [data.class_names.index(name) for name in slips])

    @cache
    def remedy(class_row: int) -> str:
        return shlex.quote(f"{data.class_names[class_row]}={slips[data.class_names[class_row]]}")

    message = "{who} is not listed"
    yield Hits.annotations(unlisted & ~is_slip, message)
    yield Hits.annotations(
        unlisted & is_slip,
        message,
        values={"remedy": lambda row: remedy(int(data.class_rows[row]))},
        hint="If that is another spelling of a listed class, pass --map {remedy}.",
    )


@rule("num-classes-mismatch", Severity.WARNING, "The head does not fit the class list")
def num_classes_mismatch(context: Context) -> Found:
    """`--num-classes` is not the number of classes, such as COCO's 80 left in place for 3.

    The spare outputs never train, and evaluation fails when the model predicts one of them.

    Fix: Set the head's size from the class list. A head that counts the background needs one more.
    """
    size, classes = context.options.num_classes, _head_classes(context)
    if size is None or not classes or len(classes) <= size <= len(context.labelling.names):
        return
    beyond = [context.labelling.names.index(name) for name in classes[size:]]
    if not np.isin(context.labelling.labels, beyond).any():  # or else the labels are the finding
        message = f"--num-classes is {size}, for {counted(len(classes), '{class|classes}')}: {listed(classes)}"
        file = next(iter(context.data.source.label_files), None)
        yield Fault("num-classes-mismatch", message, file, pointer=file and "/categories")
