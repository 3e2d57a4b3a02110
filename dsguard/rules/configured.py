"""Holding a trainer's class list and its config's paths against the data. These are cases of other topics' rules."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.files import parent
from dsguard.core.report import Severity
from dsguard.core.schemas import TableName
from dsguard.core.trainer_config import ConfiguredSplit, Setting, TrainerConfig
from dsguard.core.wording import counted, listed, nearest
from dsguard.rules.classes import class_order_mismatch
from dsguard.rules.context import Context
from dsguard.rules.head import declared_for_training
from dsguard.rules.labels import label_out_of_range
from dsguard.rules.paths import bad_config

NO_SUCH_PATH = bad_config.case("a path that leads nowhere", severity=Severity.ERROR)
NO_SUCH_LABELS = NO_SUCH_PATH.case("a label file that is not there", loses_records=True)
OTHER_EVALUATED_FILE = bad_config.case("an evaluator on another file", severity=Severity.ERROR)
UNDECLARED_CLASS = bad_config.case("a class that the labels lack", severity=Severity.ERROR)
ON_A_WRAPPER = bad_config.case("a dataset's setting on its wrapper", severity=Severity.ERROR)
OTHER_DATA = bad_config.case("it names other data than PATH")
LIST_IN_OTHER_ORDER = class_order_mismatch.case("the trainer's class list")
LIST_SHIFTED = LIST_IN_OTHER_ORDER.case("a listed class that the labels lack")
NOT_A_COCO_ID = label_out_of_range.case("an id that the trainer's table lacks", fixed_on_write=True)


def stock_note(classes: Setting[Sequence[str]]) -> str:
    return f"{classes.key} is not set, so the stock classes apply, and " if classes.is_default else ""


def check_against_trainer(context: Context) -> Diagnostics:
    target, config = context.target, context.config
    if target and context.format in target.selects_classes_in and not context.options.classes.renames:
        yield from _class_list(context)
    if config:
        yield from map(context.at_config, [*_other_lists(config), *_fixed_ids(context, config)])
        for split in config.splits if context.data.source.has_images else ():
            yield from map(context.at_config, _image_folder(context, split))


def _class_list(context: Context) -> Iterator[Diagnostic]:
    """The list chooses among the declared classes. Those are numbered in their own order, and named in the list's."""
    data, names, setting = context.data, context.options.classes.listed, context.config and context.config.classes
    if not names or not (context.labelling.labels != NO_ROW).any():
        return

    def fault(case: Case[Context], message: str, hint: str, file: str) -> Diagnostic:
        if setting:
            return context.at_config(setting.fault(case, f"{stock_note(setting)}{message}", hint))
        return case.in_file(message, file, pointer="/categories", key="--classes", hint=hint)

    declared, positions = defaultdict[str, list[tuple[str, bool]]](list), {name: at for at, name in enumerate(names)}
    is_used = np.bincount(data.category_rows[data.category_rows != NO_ROW], minlength=len(data.categories)) > 0
    records = zip(data.categories.to_pylist(), declared_for_training(context), is_used, strict=True)
    for category, is_trained, has_boxes in records:
        declared[category["file"]] += [(category["name"], has_boxes)] if is_trained else []
    for file, own in filter(all, declared.items()):
        chosen, present = [pair for pair in own if pair[0] in positions], dict(own)
        absent = [] if setting and setting.is_default else [name for name in names if name not in present]
        order = ", ".join(name for name, has_boxes in own if has_boxes or name in positions)
        hint = f"List the classes as {file} spells and orders them: {order}."
        moved = [(at, name) for at, (name, has_boxes) in enumerate(chosen) if has_boxes and positions[name] != at]
        if moved and moved[0][0] < len(names):
            (label, name), because = moved[0], f", because {listed(absent)} matches nothing" if absent else ""
            message = f"{name} gets the label {label} from its place in {file}, and the list calls that {names[label]}"
            yield fault(LIST_SHIFTED if absent else LIST_IN_OTHER_ORDER, message + because, hint, file)
            return
        if setting and (absent := [name for name in names if name not in present]):
            meant = nearest(absent[0], [name for name in present if name and name not in positions])
            message = f"{file} does not declare {listed(absent)}" + (f": it has {meant}" if meant else "")
            yield fault(UNDECLARED_CLASS, message, hint, file)
            return


def _other_lists(config: TrainerConfig) -> Iterator[Diagnostic]:
    first = config.classes
    for own in (each.classes for each in config.splits[1:]):
        if first and own and list(own.value) != list(first.value):
            has = "is not set, so the stock classes apply" if own.is_default else f"is {listed(own.value)}"
            message = f"{own.key} {has}, and training has {listed(first.value)}"
            yield own.fault(LIST_IN_OTHER_ORDER, message, "Give every dataset the same class list.")


def _fixed_ids(context: Context, config: TrainerConfig) -> Iterator[Diagnostic]:
    data, table = context.data, config.trainer.label_ids
    if not (table and config.numbering and data.has_category_ids):
        return
    ids = columns.lookup(columns.integers(data.categories["id"]), data.category_rows, table[0])[~data.is_crowd]
    if strays := np.setdiff1d(ids, table).tolist():
        message = f"{config.numbering.key} takes only COCO's own ids, and boxes have {listed(list(map(str, strays)))}"
        hint = (
            f"Set it to False, and num_classes to {max(strays[-1], int(ids.max())) + 1}: the ids are then the labels."
        )
        yield config.numbering.fault(NOT_A_COCO_ID, message, hint)


def _image_folder(context: Context, split: ConfiguredSplit) -> Iterator[Diagnostic]:
    """dsguard finds images wherever they are. The trainer joins this folder and each name."""
    source, data = split.source, context.data
    if source is None or source.images is None or not context.format.states_image_paths:
        return
    rows = data.rows_in_file(TableName.IMAGES, source.labels)
    records = columns.take(data.images.select(["file_name", "path", "correct_name"]), rows).to_pylist()
    own = [each for each in records if each["file_name"]]
    elsewhere = [
        each["path"]
        for each in own
        if each["path"]
        and not each["correct_name"]
        and each["path"] != _joined(data.root, source.images, each["file_name"])
    ]
    folder = source.images or "."
    if elsewhere:
        images = counted(len(elsewhere), "{image is|images are}")
        message = f"{split.images.key} leads to {folder}, and {images} not there: one is {elsewhere[0]}"
        yield split.images.fault(
            NO_SUCH_PATH,
            message,
            f"Point it at {parent(elsewhere[0]) or 'the root'}, or at the folder that the names start from.",
        )
    elif own and not any(each["path"] for each in own):
        message = f"{split.images.key} leads to {folder}, which has none of the images of {source.labels}"
        yield split.images.fault(NO_SUCH_PATH, message, "Point it at the folder that the images' names start from.")


def _joined(root: str, folder: str, name: str) -> str:
    return posixpath.relpath(posixpath.join(root, folder, name), root)
