"""Reading a list of tasks, with coordinates in per cent of the image."""

import re
from collections import Counter
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import SourceLocation
from dsguard.core.files import Storage, base_name, is_image_name, join
from dsguard.core.roles import DEFAULT_SPLIT, folder_split
from dsguard.formats.base import Evidence, FormatMatch, PassedOver, Tree
from dsguard.formats.common import collector, label_folders
from dsguard.formats.common.collector import MALFORMED, Collector, Shape
from dsguard.formats.common.text import UnreadableError, read_json, sniff
from dsguard.formats.label_studio import brush, minimal
from dsguard.storage import read_each

_HEAD_BYTES = 1 << 16
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_ANNOTATIONS, _DATA = re.compile(r'"(annotations|completions)"\s*:'), re.compile(r'"data"\s*:\s*\{')
_DRAWN = re.compile(r"(rectangle|polygon|ellipse|brush|magicwand)(labels)?")
_PAINTED = ("brush", "magicwand")


def detect(tree: Tree) -> FormatMatch:
    files, short, passed_over, damaged = [], [], {}, list[str]()
    paths = tree.candidate_files(".json")
    heads = read_each(tree.storage, lambda path: sniff(tree.head(path, _HEAD_BYTES) or b"").lstrip(), paths)
    for path, head in zip(paths, heads, strict=True):
        if not head.startswith("["):
            damaged += [] if head.startswith("{") else [path]
        elif _ANNOTATIONS.search(head) and (
            '"result"' in head or _DATA.search(head)
        ):  # it may start with unlabelled tasks
            files.append(path)
        elif minimal.is_minimal(head):
            short.append(path)
        elif '"original_width"' in head:
            passed_over[path] = PassedOver("Label Studio's predictions, or results without their task")
    if files:  # most often the same project again
        why = "Label Studio's JSON-MIN, beside its JSON: give it as the path"
        passed_over |= {path: PassedOver(why, has_yielded=True) for path in short}
    yields, files = not files, files or short
    files += label_folders.named_like(damaged, files)
    splits = {path: folder_split(path.removesuffix(".json")) for path in sorted(files)}
    return FormatMatch(Evidence.EXPORT if files else Evidence.NONE, splits, passed_over, yields=yields)


def _is_minimal(task: Any) -> bool:
    return "annotation_id" in task or not any(key in task for key in ("data", "annotations", "completions"))


def _image_names(task: dict[str, Any]) -> list[str]:
    """Longest first. A URL's first folders may not have been downloaded, and an upload has a prefix."""
    data = task if _is_minimal(task) else task["data"]
    if not (texts := [value for value in data.values() if isinstance(value, str)]):
        raise ValueError("it names no image")
    url = urlsplit(next((text for text in texts if is_image_name(text.partition("?")[0]) or "?d=" in text), texts[0]))
    if local := parse_qs(url.query).get("d"):
        return [local[0]]
    if url.path.startswith("/data/") and (not url.scheme or url.path.startswith("/data/upload/")):
        return [name := base_name(unquote(url.path)), _UPLOAD_PREFIX.sub("", name)]
    if not url.scheme:
        return [url.path, _UPLOAD_PREFIX.sub("", url.path)]
    parts = unquote(url.path).strip("/").split("/")
    return [*("/".join(parts[start:]) for start in range(len(parts))), _UPLOAD_PREFIX.sub("", parts[-1])]


def _names_on_disk(tree: Tree, candidates: list[list[str]]) -> list[str]:
    """One name for each task. If any folder of the URLs was kept, a namesake in another folder never stands in."""
    paths = (join(folder, name).split("/") for folder, names in tree.image_listing.folders.items() for name in names)
    endings = {"/".join(parts[start:]) for parts in paths for start in range(len(parts))}
    found = [next((name for name in names if name in endings), None) for names in candidates]
    if any(name and "/" in name and name != names[-1] for name, names in zip(found, candidates, strict=True)):
        kept = [[name for name in names if "/" in name] or names for names in candidates]
        return [next((name for name in names if name in endings), names[-1]) for names in kept]
    urls = Counter(base_name(name) for name in {names[0] for names in candidates})
    return [
        name if name and urls[base_name(names[0])] == 1 else names[0]
        for name, names in zip(found, candidates, strict=True)
    ]


def stated_images(storage: Storage, path: str) -> list[str]:
    try:
        return [name for task in read_json(storage, path)[:1000] for name in _image_names(task)]
    except MALFORMED:
        return []


def read(tree: Tree, found: FormatMatch) -> Dataset:
    gathered, names = Collector(tree), list[list[str]]()
    for path, split in found.files.items():
        try:
            tasks = read_json(tree.storage, path, gathered.faults)
            if not isinstance(tasks, list):
                raise UnreadableError("is not a list of tasks")
        except UnreadableError as error:
            gathered.faults.append(error.fault(path))
            continue
        seen: set[tuple[str, str]] = set()
        is_short = all(_is_minimal(task) for task in tasks if isinstance(task, dict))
        for position, task in enumerate(tasks):
            place = SourceLocation(path, None, f"/{position}")
            try:
                if is_short:
                    _read_record(gathered, place, task, split or DEFAULT_SPLIT, names, seen)
                else:
                    _read_task(gathered, place, task, split or DEFAULT_SPLIT, names)
            except MALFORMED as error:
                gathered.reject(place, "task", error, task)
    return gathered.dataset().with_images(file_name=_names_on_disk(tree, names))


def _read_task(
    gathered: Collector, place: SourceLocation, task: dict[str, Any], split: str, image_names: list[list[str]]
) -> None:
    key = "annotations" if "annotations" in task else "completions"
    finished = [(at, each) for at, each in enumerate(task[key]) if not each.get("was_cancelled")]
    if not finished:  # nobody has looked at it, so it is not known to be background
        gathered.unread["unlabelled-tasks"] += 1
        return
    # Several people may have labelled one image. All of them together would repeat every object.
    chosen, annotation = max(finished, key=lambda item: (bool(item[1].get("ground_truth")), item[0]))
    gathered.unread["other-annotators-of-a-task"] += len(finished) - 1
    results, names = list(annotation["result"]), _image_names({"data": task["data"]})
    gathered.add_image(place, names[0], _size_in(results), split)
    image_names.append(names)
    labels = {each.get("id"): each["value"]["labels"] for each in results if each.get("type") == "labels"}
    for position, result in enumerate(results):
        inner = place._replace(pointer=f"{place.pointer}/{key}/{chosen}/result/{position}")
        try:
            if not (kind := str(result["type"] or "").strip().lower()):
                raise ValueError("it has no type")
            if drawn := _DRAWN.fullmatch(kind):
                given = result["value"].get(kind) or labels.get(result.get("id"))
                _add_region(gathered, inner, drawn[1], result, given or [])
            elif kind != "labels":
                gathered.unread[f"{kind}-results"] += 1
        except MALFORMED as error:
            gathered.reject(inner, "result", error, result)


def _read_record(
    gathered: Collector,
    place: SourceLocation,
    record: dict[str, Any],
    split: str,
    image_names: list[list[str]],
    seen: set[tuple[str, str]],
) -> None:
    """Of JSON-MIN. A task has one for each of its annotations, the newest first."""
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    names, regions = _image_names(record), list(minimal.regions(record))
    if not regions and record.get("annotation_id", 0) in (None, ""):
        gathered.unread["unlabelled-tasks"] += 1
        return
    if (task := (str(record.get("id", place.pointer)), names[0])) in seen:
        gathered.unread["other-annotators-of-a-task"] += 1
        return
    gathered.add_image(
        place, names[0], _size_in([each.value for each in regions if isinstance(each.value, dict)]), split
    )
    image_names.append(names)
    seen.add(task)
    for pointer, kind, value, labels in regions:
        inner = place._replace(pointer=f"{place.pointer}{pointer}")
        try:
            if _DRAWN.fullmatch(kind):
                _add_region(gathered, inner, kind, {**value, "value": value}, labels)
            else:
                gathered.unread[f"{kind}-results"] += 1
        except MALFORMED as error:
            gathered.reject(inner, "region", error, value)


def _size_in(results: list[Any]) -> tuple[Any, Any]:
    sized: dict[str, Any] = next((result for result in results if "original_width" in result), {})
    return sized.get("original_width"), sized.get("original_height")


def _add_region(gathered: Collector, place: SourceLocation, kind: str, result: dict[str, Any], labels: Any) -> None:
    name, *others = labels or [None]
    if kind not in _PAINTED:
        gathered.add_object(place, name, _shape(kind, result), {"other_labels": others})
        return
    width, height = (int(collector.number(result[f"original_{side}"])) for side in ("width", "height"))
    if name is None:
        gathered.unread["masks-without-a-label"] += 1
    elif shape := brush.shape_of(result["value"]["rle"], width, height):
        gathered.add_object(place, name, shape, {"other_labels": others})
    else:
        gathered.unread["erased-masks"] += 1


def _shape(kind: str, result: dict[str, Any]) -> Shape:
    value = result["value"]
    across, down = (collector.number(result[f"original_{side}"]) / 100 for side in ("width", "height"))

    def pixels(x: Any, y: Any) -> tuple[float, float]:
        return round(collector.number(x) * across, 6), round(collector.number(y) * down, 6)

    if kind == "polygon":
        return collector.polygon([pixels(x, y) for x, y in value["points"]])
    (x, y), degrees = pixels(value["x"], value["y"]), collector.number(value.get("rotation") or 0)
    if kind == "ellipse":
        return collector.ellipse(x, y, *pixels(value["radiusX"], value["radiusY"]), degrees)
    right, bottom = (
        collector.number(value[start]) + collector.number(value[side])
        for start, side in (("x", "width"), ("y", "height"))
    )
    return collector.rotated_box((x, y, *pixels(right, bottom)), degrees, pivot=(x, y))
