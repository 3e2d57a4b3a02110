"""The labels that a trainer makes of the classes."""

import re
import shlex
from functools import cache

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.diagnostics import Diagnostics
from dsguard.core.report import Severity
from dsguard.core.wording import counted, listed, nearest
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove
from dsguard.rules.head import head_of
from dsguard.rules.numbering import find_shift

_NEGATIVE_NUMBER = re.compile(r"-\d+")


@rule("label-out-of-range", Severity.ERROR, "{box has|boxes have} a label that is out of range", tallies_classes=True)
def label_out_of_range(context: Context) -> Diagnostics:
    """A box's class id is negative or undeclared, or its label is beyond the head that `--num-classes` gives.

    On a GPU this is a device-side assert that points elsewhere. Some heads train -1 as the last class instead.

    Fix: Correct the id, or declare the class.
    """
    data, head, size = context.data, head_of(context), context.options.num_classes
    written, texts = columns.codes(data.annotations["unknown_category"])
    undeclared = written != NO_ROW
    ids = columns.lookup(np.array([float(t) if re.fullmatch(r"-?\d+", t) else np.nan for t in texts]), written, np.nan)
    key = "category_id" if context.format.links_by_id else "class"
    message = f"{{who}} has the {key} {{unknown_category}}, which is not declared"
    is_beyond = head.is_raw and size is not None and ids >= size
    shift = find_shift(context, ids) if undeclared.any() else None
    for found in (
        NEGATIVE_ID.annotations(undeclared & (ids < 0) & head.is_raw, message),
        label_out_of_range.annotations(undeclared & is_beyond, message),
        UNDECLARED_ID.annotations(undeclared & ~((ids < 0) & head.is_raw) & ~np.array(is_beyond), message),
    ):
        yield from [found.only(shift.rows[found.rows]).mended_by(shift.fix, shift.hint)] if shift else ()
        yield found.only(~shift.rows[found.rows]) if shift else found

    named_negative = [bool(_NEGATIVE_NUMBER.fullmatch(name or "")) for name in data.categories["name"].to_pylist()]
    is_negative = (columns.integers(data.categories["id"], null=0) < 0) | np.array(named_negative, bool)
    negative = columns.lookup(is_negative, data.category_rows, False) & (context.labelling.labels != NO_ROW)
    hint = "Number the classes from 0 or 1."
    yield NEGATIVE_ID.annotations(negative, "{who} is of a class with a negative id", hint=hint)

    if size is not None:
        yield label_out_of_range.annotations(
            (head.labels >= size) & ~negative,
            f"{{who}} gets the label {{label}}, and a head of {size} ends at {size - 1}",
            values={"label": head.labels},
            hint=f"Make num_classes {head.size}{head.why}, or choose fewer with --classes and --drop-unlisted.",
        )


NEGATIVE_ID = label_out_of_range.case("a negative id", fix=remove)
UNDECLARED_ID = label_out_of_range.case("an undeclared id", fix=remove)


@rule(
    "unlisted-class", Severity.ERROR, "{box has|boxes have} a class that --classes does not list", tallies_classes=True
)
def unlisted_class(context: Context) -> Diagnostics:
    """A box's class is not in `--classes`, even after `--map`.

    Loaders that label such boxes -1 crash the ROI head, or train them as the last class.

    Fix: List the class, merge it into a listed one with --map OLD=NEW, or leave it out with --drop-unlisted.
    """
    data, labelling = context.data, context.labelling
    unlisted = labelling.unlisted & ~labelling.dropped
    classes = np.unique(data.class_rows[unlisted])[:100].tolist()
    slips = {at: meant for at in classes if (meant := nearest(data.class_names[at], labelling.names))}
    is_slip = np.isin(data.class_rows, list(slips))

    @cache
    def remedy(class_row: int) -> str:
        return shlex.quote(f"{data.class_names[class_row]}={slips[class_row]}")

    yield unlisted_class.annotations(unlisted & ~is_slip, "{who} is not listed")
    yield unlisted_class.annotations(
        unlisted & is_slip,
        "{who} is not listed",
        values={"remedy": lambda row: remedy(int(data.class_rows[row]))},
        hint="If that is another spelling of a listed class, pass --map {remedy}.",
    )


@rule("num-classes-mismatch", Severity.WARNING, "The head does not fit the class list", identity_has_file=False)
def num_classes_mismatch(context: Context) -> Diagnostics:
    """`--num-classes` is not what the classes need, such as COCO's 80 left in place for 3.

    The spare outputs never train, and evaluation fails when the model predicts one of them.

    Fix: Set the head's size from the class list. With --target, it is counted as that trainer counts it.
    """
    size, head, names = context.options.num_classes, head_of(context), context.labelling.names
    if size is None or not names or head.size <= size <= head.largest_valid_size:
        return
    if not (head.labels >= size).any():  # or else the labels are the finding
        classes = counted(len(names), "{class|classes}")
        message = f"--num-classes is {size}, for {classes}: {listed(names)}"
        file = next(iter(context.data.source.label_files), None) if context.format.links_by_id else None
        hint = f"Make num_classes {head.size}{head.why}." if context.target else None
        yield num_classes_mismatch.in_file(message, file, pointer=file and "/categories", hint=hint, key=str(size))


@rule("background-label", Severity.ERROR, "{box has|boxes have} the background's label", tallies_classes=True)
def background_label(context: Context) -> Diagnostics:
    """The target uses category ids as labels and keeps 0 for the background, and a box has the category id 0.

    The class is never learned, and nothing says so.

    Fix: Number the categories from 1.
    """
    if context.target and context.target.counts_background:
        yield background_label.annotations((head_of(context).labels == 0) & context.objects, "{who} gets the label 0")
