"""The classes themselves: their names, their order in each split, and how they are spread."""

import re
from collections import defaultdict
from functools import cache, partial
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.edits import Fix, MergeClass, UnifyClasses
from dsguard.core.files import folded
from dsguard.core.report import Severity
from dsguard.core.roles import Role
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted
from dsguard.rules import identity
from dsguard.rules.context import Context, rule
from dsguard.rules.head import placeholder_classes, unused_backgrounds
from dsguard.rules.repeats import first_of_each

# Not between digits, where they tell 1.5 from 15, and not a leading minus.
_SEPARATORS = re.compile(r"\s+$|^\s+|(?<=\D)[\s_.\-/]+|(?<=.)[\s_.\-/]+(?=\D|$)|[\u200b\ufeff]")


def spelling_key(name: str) -> str:
    return (
        name
        if len(name.strip()) == 1 and name == name.strip()
        else folded(_SEPARATORS.sub("", normalize("NFKC", name))) or name
    )


def _box_counts(context: Context, among: BoolArray) -> Rows:
    """For each of the trained classes."""
    labels = context.labelling.labels[among]
    return np.bincount(labels[labels != NO_ROW], minlength=len(context.labelling.names))


def _rarer_spellings(context: Context) -> dict[int, int]:
    """The label of each class that is another's name over again, and that other's. K and k are two chess pieces."""
    counts, by_key = _box_counts(context, context.kept), defaultdict(list)
    for label, name in enumerate(context.labelling.names):
        by_key[spelling_key(name)].append(label)
    usual = {label: max(labels, key=lambda at: counts[at]) for labels in by_key.values() for label in labels}
    return {label: other for label, other in usual.items() if label != other}


def _at_classes(context: Context, case: Case[Context], labels: list[int], message: str, **values: Any) -> Diagnostics:
    """One finding for each class: where it is declared, or else at its first box. Values are functions of the label."""
    data, names, own_labels = context.data, context.labelling.names, context.labelling.labels
    declared = {name: row for row, name in reversed(list(enumerate(data.categories["name"].to_pylist())))}
    has_place = columns.present(data.categories["file"])
    label_of_row = {
        declared[names[at]]: at for at in labels if names[at] in declared and has_place[declared[names[at]]]
    }
    by_row = {key: lambda row, value=value: value(label_of_row[row]) for key, value in values.items()}
    yield case.in_rows(TableName.CATEGORIES, np.array(sorted(label_of_row), int), message, values=by_row)
    others = sorted(set(labels).difference(label_of_row.values()))
    firsts = first_of_each(own_labels, context.kept & np.isin(own_labels, others))
    by_box = {key: lambda row, value=value: value(own_labels[row]) for key, value in values.items()}
    yield case.annotations(firsts, message, values=by_box)


def _merge(context: Context, found: Diagnostic) -> Fix | None:
    names = context.labelling.names
    usual = {names[rare]: names[other] for rare, other in _rarer_spellings(context).items()}
    rare = dict(zip(found.rows.tolist(), identity.trained_class(context, found), strict=True))
    fix = Fix("merged", lambda row: [MergeClass(rare[row], usual[rare[row]])], is_safe=False)
    return fix if {*usual, *usual.values()} <= set(context.data.class_names) else None


@rule(
    "similar-class-names",
    Severity.WARNING,
    "{class is|classes are} another spelling of a class",
    fix=_merge,
    identity=[identity.trained_class, identity.frozen("")],
)
def similar_class_names(context: Context) -> Diagnostics:
    """Two classes have the same name, or names that differ only in case, spaces or separators.

    One kind of object is split over two labels, and each teaches the model that the other is wrong.

    Fix: Merge them, or pass --map RARE=USUAL if your loader does.
    """
    data, names, rarer = context.data, context.labelling.names, _rarer_spellings(context)
    counts = _box_counts(context, context.kept)

    def described(label: int) -> str:
        return f"{names[label]!r} ({counted(int(counts[label]), '{box|boxes}')})"

    values = {"rare": described, "usual": lambda label: described(rarer[label])}
    yield from _at_classes(context, similar_class_names, list(rarer), "{rare} looks like {usual}", **values)

    uses = np.bincount(data.category_rows[data.category_rows != NO_ROW], minlength=len(data.categories))
    same_name: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    is_repeated_id = context.first_with_same_id(TableName.CATEGORIES) != NO_ROW
    for row, category in enumerate(data.categories.select(["file", "name"]).to_pylist()):
        if category["name"] is not None and not is_repeated_id[row]:
            same_name[category["file"], category["name"]].append(row)
    # Each split declares the classes again, and once is enough to say it.
    twice = {name: rows for (_, name), rows in reversed(same_name.items()) if len(rows) > 1}
    repeats = [row for rows in twice.values() for row in sorted(rows, key=lambda row: -uses[row])[1:]]
    hint = "Give one of them another name, or merge them."
    message = "{who} has the name of another class"
    yield SAME_NAME.in_rows(TableName.CATEGORIES, np.array(sorted(repeats), int), message, hint=hint)


SAME_NAME = similar_class_names.case(
    "the same name", fix=None, identity=[identity.trained_class, identity.frozen("equal")], fixed_on_write=True
)


@rule(
    "class-order-mismatch",
    Severity.ERROR,
    "{file numbers its|files number their} classes differently",
    is_dataset_wide=True,
)
def class_order_mismatch(context: Context) -> Diagnostics:
    """Splits or class lists disagree on which id is which class, or on the order of `categories`. Or the
    target numbers the classes as the labels declare them, and names them from a list that is in another order.

    The model learns one numbering and is scored by another, so its AP is near zero and nothing says why.

    Fix: Use one class list everywhere.
    """
    data, is_repeated_id = context.data, context.first_with_same_id(TableName.CATEGORIES) != NO_ROW
    by_file: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for row, category in enumerate(
        data.categories.select(["file", "index", "id", "text_id", "name", "malformed"]).to_pylist()
    ):
        if category["file"] in data.source.label_files and not is_repeated_id[row]:
            by_file[category["file"]].append(category | {"id": category["text_id"] or category["id"]})
    valid = {file: declared for file, declared in by_file.items() if not any(each["malformed"] for each in declared)}
    renumbering_doubt = cache(partial(_renumbering_doubt, context))
    for file, declared in list(valid.items())[1:]:
        reference_file, reference = next(iter(valid.items()))
        if found := _first_disagreement(declared, reference):
            case, category, message = found
            message, pointer = f"{message} in {reference_file}", f"/categories/{category['index']}"
            fault, doubt = (
                case.in_file(message, file, pointer=pointer, key=category["name"]),
                renumbering_doubt(),
            )
            yield fault.doubted(doubt) if doubt else fault


def _renumbering_doubt(context: Context) -> str | None:
    categories = context.data.categories
    declared = categories.select(["file", "name", "id", "text_id"]).to_pylist()
    ids = {str(each["text_id"] or each["id"]) for each in declared}
    if ids.intersection(columns.codes(context.data.annotations["unknown_category"])[1]):
        return "renumbering would give a class to boxes whose id is not declared"
    is_unclear = columns.flags(categories["malformed"]) | (context.first_with_same_id(TableName.CATEGORIES) != NO_ROW)
    if is_unclear.any() or len({(each["file"], each["name"]) for each in declared}) < len(declared):
        return "renumbering by name could merge classes that share a name or an id"
    return None


def _renumber_by_name(context: Context, found: Diagnostic) -> Fix:
    return Fix("renumbered by name, as the first split has them", lambda row: [UnifyClasses()])


# The plain rule is for class lists, where nothing says which of them the labels follow.
IDS_DIFFER = class_order_mismatch.case("the ids differ", fix=_renumber_by_name, fixed_on_write=True)
ORDER_DIFFERS = IDS_DIFFER.case("only the order differs")
CLASS_ABSENT = IDS_DIFFER.case("a split lacks a class")


def _first_disagreement(
    declared: list[dict[str, Any]], reference: list[dict[str, Any]]
) -> tuple[Case[Context], dict[str, Any], str] | None:
    names = {each["id"]: each["name"] for each in reference}
    ids = {each["name"]: each["id"] for each in reference}
    for each in declared:
        name, own_id = each["name"], each["id"]
        if own_id in names and spelling_key(names[own_id]) != spelling_key(name):
            return IDS_DIFFER, each, f"the id {own_id} is {name} here, and {names[own_id]}"
        if own_id not in names and name in ids:
            return IDS_DIFFER, each, f"{name} has the id {own_id} here, and {ids[name]}"
    positions = {each["id"]: at for at, each in enumerate(reference)}
    case = ORDER_DIFFERS if {each["id"] for each in declared} == names.keys() else CLASS_ABSENT
    for at, each in enumerate(declared):
        if positions.get(each["id"], at) != at:
            theirs = positions[each["id"]] + 1
            return case, each, f"{each['name']} is category number {at + 1} here, and number {theirs}"
    return None


@rule(
    "class-missing-from-train",
    Severity.WARNING,
    "{class is|classes are} evaluated and never trained",
    identity=[identity.trained_class],
)
def class_missing_from_train(context: Context) -> Diagnostics:
    """A class has boxes in validation or test, and none in training.

    Its AP is zero whatever the model does, and pulls the mean down.

    Fix: Move some of its images to the training split, or leave the class out with --classes and --drop-unlisted.
    """
    trained = _box_counts(context, context.kept & context.of_images(context.images_with_role(Role.TRAIN)))
    in_evaluation = context.objects & context.of_images(context.images_with_role(Role.VALIDATION, Role.TEST))
    evaluated = _box_counts(context, in_evaluation)
    if context.data.unread_count or not trained.any():
        return
    rarer = _rarer_spellings(context)
    labels = [at for at in np.flatnonzero((evaluated > 0) & (trained == 0)).tolist() if at not in rarer]
    own_labels = context.labelling.labels
    yield class_missing_from_train.annotations(
        first_of_each(own_labels, in_evaluation & np.isin(own_labels, labels)),
        "{class} has {boxes} to be scored on, and none to learn from",
        values={"boxes": lambda row: counted(int(evaluated[own_labels[row]]), "{box|boxes}")},
    )


@rule("unused-class", Severity.NOTE, "{class has|classes have} no boxes", identity=[identity.trained_class])
def unused_class(context: Context) -> Diagnostics:
    """A class is declared, and no box has it.

    It takes a slot in the head, and some evaluators count its AP as zero.

    Fix: Nothing, if the class list is shared with other data. Otherwise choose the classes with --classes.
    """
    names, unneeded = context.labelling.names, placeholder_classes(context)
    unused = np.flatnonzero(_box_counts(context, context.kept) == 0).tolist()
    if not context.data.unread_count and len(unused) < len(names):
        backgrounds, message = unused_backgrounds(context), "{unused} is never used"
        labels = [at for at in unused if names[at] not in unneeded and names[at] not in backgrounds]
        yield from _at_classes(context, unused_class, labels, message, unused=names.__getitem__)
        hint = "Remove it from the class list: a trainer adds the background by itself."
        for found in _at_classes(
            context, unused_class, [*map(names.index, backgrounds)], message, unused=names.__getitem__
        ):
            yield msgspec.structs.replace(found, hint=hint)


@rule(
    "rare-class",
    Severity.NOTE,
    "{class has|classes have} few boxes to learn from",
    thresholds={"min-boxes": 10, "min-ratio": 20},
    identity=[identity.trained_class],
)
def rare_class(context: Context) -> Diagnostics:
    """A class has under `min-boxes` training boxes, while the commonest has over `min-ratio` times as many.

    The model is unlikely to learn it, and its AP swings from run to run.

    Fix: Label more of it, or merge it into another class with --map.
    """
    limits, in_training = context.thresholds(rare_class), context.objects & context.of_images(context.training_images)
    counts, rarer, labels = _box_counts(context, in_training), _rarer_spellings(context), context.labelling.labels
    is_rare = (counts > 0) & (counts < limits["min-boxes"]) & (counts * limits["min-ratio"] < counts.max(initial=0))
    rare = [at for at in np.flatnonzero(is_rare).tolist() if at not in rarer]
    yield rare_class.annotations(
        first_of_each(labels, in_training & np.isin(labels, rare)),
        f"{{class}} has {{boxes}}, and the commonest class has {counts.max(initial=0):,}",
        values={"boxes": lambda row: counted(int(counts[labels[row]]), "training {box|boxes}")},
    )
