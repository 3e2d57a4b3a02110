"""Writing YOLO: `data.yaml`, `images/SPLIT/` and `labels/SPLIT/`, with one shape of row."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dsguard.core import columns, outlines, schemas
from dsguard.core.columns import Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import stem
from dsguard.core.options import WriteOptions
from dsguard.core.roles import USUAL_SPLITS, Role, fold_of, role_of
from dsguard.core.wording import listed
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common import adapting, label_folders
from dsguard.formats.common.text import write_text
from dsguard.formats.yolo.config import as_yaml
from dsguard.formats.yolo.rows import BOXES
from dsguard.parallel import Runner, batches

_KEEPS = {"polygon": "masks", "obb": "masks", "pose": "keypoints"}
_KEPT_FIELDS = {"masks": "rotation", "keypoints": "flip_idx"}  # an outline is already rotated
_SHAPE_COLUMNS = {"masks": "segmentation", "keypoints": "keypoints"}
_FILES_AT_ONCE = 1000
_POOL, _FOLD_CONFIG = "all", "fold{fold}.yaml"
_STEPS = 1_000_000  # six decimals
_LONGEST_IN_SIX_DECIMALS = 8000  # pixels. On a longer side, a corner would not come back to its hundredth of a pixel


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    ledger.lose("ignore-regions", data.is_region.sum())
    ledger.lose("crowds", data.is_crowd.sum())
    data = data.select(annotations=~data.is_region & ~data.is_crowd)
    data = data.with_categories(id=[None] * len(data.categories))
    keeps = _KEEPS.get(options.shapes, "")
    adapting.count_lost_fields(data, ledger, lambda noun, name, value: name == _KEPT_FIELDS.get(keeps), keeps)
    are_oriented = (columns.integers(data.annotations["polygon_points"]) == 4).all()
    for kind, shapes in (("masks", "obb" if are_oriented else "polygon"), ("keypoints", "pose")):
        if ledger.losses[kind] and not keeps:
            ledger.remarks.append(f"--shapes {shapes} would keep the {kind}")
    ledger.lose("clipped-boxes", 0 if options.shapes == "obb" else data.boxes.crossing.sum())

    if keeps == "masks":
        data, stated = _with_polygons(data, options.shapes, ledger)
    else:
        x0, y0, x1, y1 = data.boxes.clipped()
        (cx, width), (cy, height) = (
            round_inwards(x0, x1, data.boxes.image_width),
            round_inwards(y0, y1, data.boxes.image_height),
        )
        stated = [cx, cy, width, height]
    if keeps == "keypoints":
        data = _with_padded_keypoints(data, ledger)
    data = data.with_annotations(**dict(zip(schemas.STATED, stated, strict=True))).with_source(box_format=BOXES)
    data = data.with_categories(id=np.arange(len(data.categories)))
    _remark_on_splits(data, ledger)
    return adapting.name_images(data, ledger, reserved=label_folders.is_reserved_name)


def round_inwards(start: Floats, end: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Centre and side at six decimals, such that `centre ± side / 2` stays within 0 to 1, as Albumentations asks."""
    centre = np.round((start + end) / 2 / size * _STEPS).clip(1, _STEPS - 1)
    side = np.minimum(np.round((end - start) / size * _STEPS), 2 * np.minimum(centre, _STEPS - centre)).clip(1)
    side -= centre / _STEPS + side / _STEPS / 2 > 1
    return centre / _STEPS, side / _STEPS


def _with_polygons(data: Dataset, shapes: str, ledger: Ledger) -> tuple[Dataset, list[Floats]]:
    """With `segmentation` as the numbers of each row, and the box that a reader will compute from them."""
    sizes = np.column_stack([data.boxes.image_width, data.boxes.image_height])
    boxes, texts = np.column_stack(data.corners if shapes == "obb" else data.boxes.clipped()), []
    for row, mask in enumerate(data.annotations["segmentation"].to_pylist()):
        segmentation = msgspec.json.decode(mask) if mask else None
        whole = outlines.rings_of(segmentation)
        # Clipping would bend a rotated rectangle, and Ultralytics looks only at its centre and size.
        rings = whole if shapes == "obb" else [outlines.clipped(ring, sizes[row]) for ring in whole]
        is_cut = any(ring is not before for ring, before in zip(rings, whole, strict=True))
        ledger.lose("clipped-masks", is_cut and not data.boxes.crossing[row] and _is_past(whole, sizes[row]))
        rings = [ring for ring in rings if len(ring) > 2 and np.ptp(ring.clip(0, sizes[row]), axis=0).all()]
        if not rings:
            ledger.change("boxes-made-polygons")
            ring = outlines.ring_of_box(boxes[row])
        elif shapes == "obb" and (len(rings), len(rings[0])) != (1, 4):
            ledger.lose("masks-made-rectangles")
            ring = outlines.smallest_rectangle(np.concatenate(rings))
        else:
            ledger.change("masks-made-one-polygon", len(rings) > 1 or isinstance(segmentation, dict))
            ring = outlines.joined(rings)
        decimals = 8 if shapes == "obb" and sizes[row].max() >= _LONGEST_IN_SIX_DECIMALS else 6
        fractions = np.round(ring / sizes[row], decimals) + 0.0
        boxes[row] = outlines.box_around(fractions)
        texts.append(msgspec.json.encode(fractions.ravel().tolist()))
    x0, y0, x1, y1 = boxes.T
    return data.with_annotations(segmentation=texts), list(BOXES.from_corners((x0, y0, x1, y1)))


def _is_past(rings: list[Floats], size: Floats) -> bool:
    """By more than rounding explains."""
    return any((np.abs(ring - size / 2) > size / 2 + 0.5).any() for ring in rings)


def _with_padded_keypoints(data: Dataset, ledger: Ledger) -> Dataset:
    """With `keypoints` as the numbers that end each row: the same count for every object."""
    count = int(columns.integers(data.annotations["keypoint_numbers"]).max(initial=0)) // 3
    if count <= 0:
        raise UsageError("--shapes pose needs keypoints, and the dataset has none")
    sizes, texts = np.column_stack([data.boxes.image_width, data.boxes.image_height]), []
    for row, text in enumerate(data.annotations["keypoints"].to_pylist()):
        given = np.array((text and msgspec.json.decode(text)) or [], float).reshape(-1, 3)
        ledger.change("padded-keypoints", len(given) < count)
        points = np.pad(given / [*sizes[row], 1], ((0, count - len(given)), (0, 0)))
        outside = (np.abs(points[:, :2] - 0.5) > 0.5).any(axis=1)
        ledger.lose("keypoints-outside-image", (outside & (points[:, 2] > 0)).sum())
        points[outside] = 0
        texts.append(msgspec.json.encode(np.round(points, 6).ravel().tolist()))
    return data.with_annotations(keypoints=texts)


def _remark_on_splits(data: Dataset, ledger: Ledger) -> None:
    roles = set(map(role_of, data.splits))
    for role in (Role.TRAIN, Role.VALIDATION):
        if role not in roles:
            ledger.remarks.append(
                f"there is no {role} split, and Ultralytics needs one: add `{USUAL_SPLITS[role]}:` to data.yaml"
            )
    if others := [split for split in data.splits if role_of(split) is None]:
        ledger.remarks.append(f"data.yaml does not name {listed(others)}, whose name gives no role")


def _flip_order(data: Dataset, count: int) -> list[int] | None:
    """The source's own, or else worked out from names such as `left_eye` and `right_eye`."""
    for fields in adapting.extras(data.categories):
        order, names = adapting.attributes_of(fields).get("flip_idx"), fields.get("keypoints")
        if isinstance(order, list) and len(order) == count:
            return order
        if isinstance(names, list) and len(names) == count and any("left" in str(name) for name in names):
            twins = [str(n).replace("left", "\0").replace("right", "left").replace("\0", "right") for n in names]
            return [names.index(twin) for twin in twins] if set(twins) == set(map(str, names)) else None
    return None


def _config(data: Dataset, options: WriteOptions, places: dict[str, str]) -> str:
    """`places` are each split's folder or list."""
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for split, place in places.items():
        if role := role_of(split):
            folders[USUAL_SPLITS[role]].append(place)
    # No `path`: Ultralytics resolves a relative one from the working directory, and without one from this file.
    config: dict[str, Any] = {key: paths[0] if len(paths) == 1 else paths for key, paths in folders.items()}
    is_pose = _KEEPS.get(options.shapes) == "keypoints"
    if keypoints := len(msgspec.json.decode(data.annotations["keypoints"][0].as_py())) // 3 if is_pose else 0:
        config["kpt_shape"] = [keypoints, 3]
        config |= {"flip_idx": order} if (order := _flip_order(data, keypoints)) else {}
    config["names"] = dict(enumerate(data.class_names))
    return as_yaml(config)


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    keeps = _KEEPS.get(options.shapes)
    wanted = [*(() if keeps == "masks" else schemas.STATED), *([_SHAPE_COLUMNS[keeps]] if keeps else [])]
    table = data.annotations.select(wanted).append_column("label", columns.row_numbers(data.class_rows))
    names, work = data.images["file_name"].to_pylist(), []
    for split, images in data.splits.items():
        (folder / "labels" / split).mkdir(parents=True)
        for batch in batches(images.tolist(), _FILES_AT_ONCE):
            owners, rows = data.rows_of(np.array(batch))
            ends = np.bincount(owners, minlength=len(batch)).cumsum().tolist()
            work.append((folder / "labels" / split, [names[image] for image in batch], ends, columns.take(table, rows)))
    list(runner.map(_write_files, work, "Writing labels"))
    write_text(folder / "data.yaml", _config(data, options, {split: f"images/{split}" for split in data.splits}))


def _write_folds(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    """`data.yaml` is the first fold's config again."""
    _write(data.with_splits({_POOL: range(len(data.images))}), folder, options, ledger, runner)
    names, lists = data.images["file_name"].to_pylist(), defaultdict[int, dict[str, str]](dict)
    for split, rows in data.splits.items():
        lists[fold_of(split)][split] = f"{split}.txt"
        write_text(folder / f"{split}.txt", "".join(f"./images/{_POOL}/{names[row]}\n" for row in rows.tolist()))
    for fold, places in lists.items():
        write_text(folder / _FOLD_CONFIG.format(fold=fold), _config(data, options, places))
    write_text(folder / "data.yaml", _config(data, options, lists[min(lists)]))


def _write_files(work: tuple[Path, list[str], list[int], pa.Table]) -> None:
    """The folder, the images, where the rows of each end, and those rows."""
    folder, images, ends, table = work
    lines, prefix = _lines(table), f"{folder}/"
    for image, (start, end) in zip(images, pairwise([0, *ends]), strict=True):
        with open(f"{prefix}{stem(image)}.txt", "wb", buffering=0) as file:
            content = b"".join(lines[start:end])
            while content:  # an unbuffered write may be partial
                content = content[file.write(content) :]


def _box_lines(labels: Rows, steps: Floats) -> list[bytes]:
    """From whole millionths, digit by digit for all rows at once."""
    text = np.tile(np.frombuffer(b" 0.000000" * 4 + b"\n", np.uint8), (len(labels), 1))
    left = steps.astype(np.int32)
    for place in (8, 7, 6, 5, 4, 3, 1):
        left, digits = np.divmod(left, 10)
        text[:, place:-1:9] += digits.astype(np.uint8)
    return list(map(b"%d%b".__mod__, zip(labels.tolist(), text.tobytes().splitlines(True), strict=True)))


def _lines(table: pa.Table) -> list[bytes]:
    names = table.schema.names
    numbers = np.column_stack([columns.floats(table[name]) for name in ("label", *schemas.STATED) if name in names])
    steps = np.round(numbers[:, 1:] * _STEPS)
    is_exact = (steps / _STEPS == numbers[:, 1:]) & (steps > 0) & (steps <= _STEPS)
    if names == [*schemas.STATED, "label"] and is_exact.all():
        return _box_lines(columns.integers(table["label"]), steps)
    rows = numbers.tolist()
    for name in filter(names.__contains__, _SHAPE_COLUMNS.values()):
        rows = [row + msgspec.json.decode(text) for row, text in zip(rows, table[name].to_pylist(), strict=True)]
    is_fine = "segmentation" in names and any(len(row) == 9 and np.round(row, 6).tolist() != row for row in rows)
    number = " %.8f" if is_fine else " %.6f"
    return [(f"%d{number * (len(row) - 1)}\n" % tuple(row)).encode() for row in rows]


_WRITER = Writer(_adapt, _write, shapes=("box", "polygon", "pose", "obb"), states_class_ids=True)
_FOR_FOLDS = replace(_WRITER, write=_write_folds, image_folder=f"images/{_POOL}", fold_config=_FOLD_CONFIG)
WRITER = replace(_WRITER, for_folds=_FOR_FOLDS)
