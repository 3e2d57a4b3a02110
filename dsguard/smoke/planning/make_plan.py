"""Turning the chosen images and the user's options into a plan for the workers."""

import io
import marshal
import os
import pickle
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from dsguard.core import columns
from dsguard.core.errors import UsageError
from dsguard.core.schemas import MaskType
from dsguard.smoke.options import Code, SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.plan import WORKER_SCRIPT, Plan, Sample
from dsguard.smoke.planning.selection import Schedule


def make_plan(eligible: EligibleRows, schedule: Schedule, options: SmokeOptions) -> Plan:
    checking, annotations = eligible.inspection.options, eligible.data.annotations
    fed = eligible.boxes_in(schedule.images)
    keypoint_numbers = columns.integers(annotations["keypoint_numbers"], null=0)[fed]
    return Plan(
        device=options.device,
        ranks=options.ranks,
        samples=_samples(eligible, schedule.images),
        steps=schedule.steps,
        num_classes=eligible.num_classes,
        has_masks=bool((columns.integers(annotations["mask_type"])[fed] > MaskType.NONE).any()),
        num_keypoints=int(keypoint_numbers.max(initial=0)) // 3,
        train_size=(round(checking.train_size.short), round(checking.train_size.long)),
        model=_serialised("model", options.model),
        step=_serialised("step", options.step),
        amp="bfloat16" if options.amp else None,
        find_unused_parameters=options.find_unused_parameters,
        seed=options.seed,
        import_path=[os.getcwd(), *map(str, () if options.python else sys.path)],
        decoder=[sys.executable, WORKER_SCRIPT, "--decode"] if options.python else None,
    )


def _samples(eligible: EligibleRows, image_rows: list[int]) -> dict[int, Sample]:
    data = eligible.data.select(image_rows, eligible.boxes).with_details()
    rows = eligible.boxes_in(image_rows)
    labels = eligible.labels[rows]
    corners = np.stack([side[rows] for side in eligible.corners], axis=1)
    segmentations, keypoints = (data.annotations[name].to_pylist() for name in ("segmentation", "keypoints"))
    images = data.images.select(["path", "file_name", "width", "height"]).to_pylist()
    samples = {}
    for row, image, own in zip(image_rows, images, data.rows_by_image, strict=True):
        path = data.source.storage.local_path(image["path"] or image["file_name"] or "")
        samples[row] = Sample(
            path if data.source.has_images else None,
            _side(image["width"]),
            _side(image["height"]),
            corners[own].tolist(),
            labels[own].tolist(),
            [segmentations[index] for index in own],
            [keypoints[index] for index in own],
        )
    return samples


def _side(pixels: float | None) -> int | None:
    return round(pixels) if pixels is not None and 1 <= pixels < np.inf else None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, and with it the user's line
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _serialised(keyword: str, code: Code | None) -> str | bytes | None:
    """A function from a notebook or a script is sent by value, since the workers must not run that again."""
    if not callable(code):
        return code
    module, file = _unimportable_module(code), io.BytesIO()
    if module:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file).dump(code)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        raise UsageError(
            f"{keyword} cannot be sent to a worker process ({error}): let it use no open file, lock or "
            f'connection from outside itself, or pass {keyword}="file.py:name"'
        ) from error
    finally:
        if module:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def _unimportable_module(function: Callable[..., Any]) -> ModuleType | None:
    """A module that was loaded by its path, as pytest and plug-in systems do."""
    name = getattr(getattr(function, "func", function), "__module__", None) or "__main__"
    if name == "__main__":  # cloudpickle sends these whole by itself
        return None
    package = name.partition(".")[0]
    found = any(finder.find_spec(package, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return None if found else sys.modules.get(name)
