"""What the loaders that descend from the VOC devkit's need, beyond a valid file."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from dsguard.core import columns, kernels
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import base_name, stem
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted
from dsguard.rules.context import Context
from dsguard.rules.paths import NOT_JPG
from dsguard.rules.records import DECIMAL_PIXELS, NO_VOC_FIELD

_DECIMAL = re.compile(rb"<([xy]m(?:in|ax))>\s{0,99}(?![-+]?\d{1,99}\s{0,99}<)([-+.\w]{1,99})")


def check_image_names(context: Context) -> Iterator[Diagnostic]:
    """They open `ID.jpg`, whatever the file says."""
    files, paths = (context.data.images[name].to_pylist() for name in ("file", "path"))
    is_other = [bool(path) and base_name(path) != f"{stem(file)}.jpg" for file, path in zip(files, paths, strict=True)]
    if len(rows := np.flatnonzero(is_other)):
        first, others = rows[0], f", and {len(rows) - 1:,} more are like it" if len(rows) > 1 else ""
        message = f"the loader opens {stem(files[first])}.jpg, and the image is {paths[first]}{others}"
        hint = "Convert the dataset to voc, which saves each image as a JPEG with its label file's name."
        found = NOT_JPG.in_file(message, files[first], image=paths[first], key="jpg", hint=hint)
        yield found.affecting(TableName.IMAGES, np.array(is_other))


def check_evaluated_files(context: Context) -> Iterator[Diagnostic]:
    """The devkit's evaluator reads three more fields, and whole numbers only."""
    data = context.data
    judged = context.of_images(context.evaluated_images) & ~columns.flags(data.annotations["malformed"])
    tags = ("pose", "truncated", "difficult")
    has = {tag: columns.flags(kernels.contains(data.annotations["extra"], f'"{tag}":')) for tag in tags}
    if (lacks := judged & ~np.logical_and.reduce(list(has.values()))).any():
        absent = " or ".join(f"<{tag}>" for tag in tags if (judged & ~has[tag]).any())
        message = f"{counted(int(lacks.sum()), 'evaluated {object has|objects have}')} no {absent}, first {{who}}"
        hint = "Give each object <pose>Unspecified</pose>, <truncated>0</truncated> and <difficult>0</difficult>."
        yield NO_VOC_FIELD.in_rows(TableName.ANNOTATIONS, np.flatnonzero(lacks)[:1], message, hint=hint, affected=lacks)

    files = data.images["file"].to_pylist()
    for row in np.flatnonzero(context.per_image(judged)).tolist():
        with suppress(OSError):
            if found := _DECIMAL.search(content := data.source.storage.read(files[row])):
                message = f"<{found[1].decode()}> is {found[2].decode()}, and the evaluator takes whole numbers only"
                line, hint = content.count(b"\n", 0, found.start()) + 1, "Round the coordinates, with no decimal point."
                yield DECIMAL_PIXELS.in_file(message, files[row], line, key="decimal pixels", hint=hint)
