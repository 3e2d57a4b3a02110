"""The labels that a trainer makes of the classes."""

import re
import shlex
from collections import defaultdict
from functools import cache

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.report import Severity
from dsguard.core.roles import Role, role_of
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, listed, literal, nearest
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove
from dsguard.rules.head import Head, head_advice, head_of, unused_backgrounds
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
    is_beyond = head.is_raw and ~(ids < (head.size if size is None else size))
    shift = find_shift(context, ids) if undeclared.any() else None
    for found in (
        NEGATIVE_ID.annotations(undeclared & (ids < 0) & head.is_raw, message),
        label_out_of_range.annotations(undeclared & is_beyond, message),
        UNDECLARED_NEGATIVE_ID.annotations(undeclared & (ids < 0) & (not head.is_raw), message),
        UNDECLARED_ID.annotations(undeclared & ~(ids < 0) & ~np.array(is_beyond), message),
    ):
        yield from [found.only(shift.rows[found.rows]).mended_by(shift.fix, shift.hint)] if shift else ()
        yield found.only(~shift.rows[found.rows]) if shift else found

    named_negative = [bool(_NEGATIVE_NUMBER.fullmatch(name or "")) for name in data.categories["name"].to_pylist()]
    is_negative = (columns.integers(data.categories["id"], null=0) < 0) | np.array(named_negative, bool)
    negative = columns.lookup(is_negative, data.category_rows, False) & (context.labelling.labels != NO_ROW)
    hint = "Number the classes from 0 or 1."
    yield DECLARED_NEGATIVE_ID.annotations(negative, "{who} is of a class with a negative id", hint=hint)

    if size is not None and not (context.config and context.config.heads):  # a config's head is the one finding
        message = f"{{who}} gets the label {{label}}, and a head of {size} ends at {size - 1}"
        hint = literal(head_advice(context, head))
        hint += "." if unused_backgrounds(context) else ", or choose fewer with --classes and --drop-unlisted."
        for case, rows in ((ONE_PAST_THE_HEAD, head.labels == size), (label_out_of_range, head.labels > size)):
            yield case.annotations(rows & ~negative, message, values={"label": head.labels}, hint=hint)


NEGATIVE_ID = label_out_of_range.case("a negative id", fix=remove)
DECLARED_NEGATIVE_ID = NEGATIVE_ID.case("a class that is declared with a negative id")
UNDECLARED_ID = label_out_of_range.case("an undeclared id", fix=remove)
UNDECLARED_NEGATIVE_ID = UNDECLARED_ID.case("an undeclared negative id")
ONE_PAST_THE_HEAD = label_out_of_range.case("the label equals num_classes")


@rule(
    "unlisted-class", Severity.ERROR, "{box has|boxes have} a class that --classes does not list", tallies_classes=True
)
def unlisted_class(context: Context) -> Diagnostics:
    """A box's class is not in `--classes` or the trainer's config, even after `--map`.

    Loaders that label such boxes -1 crash the ROI head, or train them as the last class.

    Fix: List the class, merge it into a listed one with --map OLD=NEW, or leave it out with --drop-unlisted.
    """
    data, labelling = context.data, context.labelling
    unlisted = labelling.unlisted & ~labelling.dropped
    classes = columns.distinct(data.class_rows[unlisted])[:100].tolist()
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
    """`--num-classes`, or a head in the trainer's config, is not what the classes need, such as COCO's 80 left in place
    for 3. A head in a config that is too small for a label is an error.

    The spare outputs never train, and evaluation fails when the model predicts one of them.

    Fix: Set the head's size from the class list. With --target, it is counted as that trainer counts it.
    """
    size, head, names = context.options.num_classes, head_of(context), context.labelling.names
    if not names or (context.config and not (context.labelling.labels != NO_ROW).any()):
        return
    classes, found = f"{counted(len(names), '{class|classes}')}: {listed(names)}", list[Diagnostic]()
    for each in context.config.heads if context.config else ():
        if case := _misfit(context, head, each.value):
            message = f"{each.key} is {each.value}{' by default' * each.is_default}, for {classes}"
            fault = context.at_config(each.fault(case, message, f"{head_advice(context, head)}."))
            is_short = case in (HEAD_ONE_SHORT, HEAD_TOO_SMALL)
            found.append(fault.affecting(TableName.ANNOTATIONS, head.labels >= each.value) if is_short else fault)
    case = None if size is None or found else _misfit(context, head, size)
    if case and case in (SPARE_CLASSES, num_classes_mismatch):  # or else the labels are the finding
        file = next(iter(context.data.source.label_files), None) if context.format.links_by_id else None
        hint = f"{head_advice(context, head)}." if context.target or unused_backgrounds(context) else None
        message = f"--num-classes is {size}, for {classes}"
        found.append(case.in_file(message, file, pointer=file and "/categories", hint=hint, key=str(size)))
    yield from found or _fewer_in_evaluation(context, size or head.size)


SPARE_CLASSES = num_classes_mismatch.case("too large")
HEAD_ONE_SHORT = num_classes_mismatch.case("one too small for a label", severity=Severity.ERROR)
HEAD_TOO_SMALL = num_classes_mismatch.case("too small for a label", severity=Severity.ERROR)


def _misfit(context: Context, head: Head, size: int) -> Case[Context] | None:
    if (largest := head.labels.max(initial=NO_ROW)) >= size:
        return HEAD_ONE_SHORT if largest == size else HEAD_TOO_SMALL
    return SPARE_CLASSES if size > head.largest_valid_size else num_classes_mismatch if size < head.size else None


def _fewer_in_evaluation(context: Context, size: int) -> Diagnostics:
    """An evaluator turns a label into an id by its own file's categories."""
    data, target, choice = context.data, context.target, context.options.classes
    if not (target and context.format in target.stops_on_spare_classes_in and context.format.links_by_id):
        return
    if choice.renames or (choice.listed and context.format not in target.selects_classes_in) or data.unread_count:
        return
    declared = data.categories.select(["file", "id", "text_id", "name"]).to_pylist()
    names, ids = set(context.labelling.names), defaultdict(set)
    for each in declared:
        if context.format not in target.selects_classes_in or each["name"] in names:
            ids[each["file"]].add(each["text_id"] or each["id"])
    files = data.source.label_files
    trained = max((len(ids[path]) for path in files if context.trains_on(files[path].split)), default=0)
    for path, file in files.items():
        if role_of(file.split or "") is Role.VALIDATION and 0 < len(ids[path]) < min(size, trained):
            message = f"it declares {len(ids[path])} of the head's {size} classes"
            hint = "Declare every class in every split, with the same ids."
            yield SPARE_CLASSES.in_file(message, path, pointer="/categories", key=f"in {file.split}", hint=hint)


@rule("background-label", Severity.ERROR, "{box has|boxes have} the background's label", tallies_classes=True)
def background_label(context: Context) -> Diagnostics:
    """The target uses category ids as labels and keeps 0 for the background, and a box has the category id 0.

    The class is never learned, and nothing says so.

    Fix: Number the categories from 1.
    """
    if context.target and context.target.counts_background:
        yield background_label.annotations((head_of(context).labels == 0) & context.objects, "{who} gets the label 0")
