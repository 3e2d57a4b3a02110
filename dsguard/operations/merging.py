"""`merge`: several sources as one dataset, with one class list, one split for each role, and each picture once."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from dsguard.checking.inspection import Inspection
from dsguard.core.columns import BoolArray
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import join
from dsguard.core.report import ConversionResult
from dsguard.core.roles import USUAL_SPLITS, Role, fold_of, role_of
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, listed, nearest
from dsguard.formats import WRITERS
from dsguard.formats.common.adapting import extras
from dsguard.operations.comparing.images import Images, look_alike
from dsguard.operations.comparing.labels import LabelChanges
from dsguard.operations.writing.dataset import Output
from dsguard.rules.classes import spelling_key
from dsguard.rules.context import Context
from dsguard.rules.merging import merge_conflict

SOURCE_FIELD = "source_dataset"
_MOST_COMPARED_BY_SPELLING = 300  # classes, since each is held against every other
_MOST_NAMESAKES = 20


class _Part(NamedTuple):
    name: str
    data: Dataset
    images: Images


def merge(sources: Mapping[str, Dataset], output: Output, prefer: str | None) -> ConversionResult:
    """`prefer` is `first` or `last`: whose copy of a picture is kept if they disagree."""
    choice, known = output.check.classes, {name for data in sources.values() for name in data.class_names}
    parts = []
    for name, data in sources.items():
        own = set(data.class_names)
        renames = {old: new for old, new in choice.renames.items() if old in own or old not in known}
        output.check = replace(output.check, classes=replace(choice, renames=renames))
        taken = output.take(data, name)
        parts.append(_Part(name, taken, Images(taken)))
    output.warnings += _class_warnings(parts)
    kept = _without_copies(parts[::-1] if prefer == "last" else parts, output, must_agree=prefer is None)
    split_names, selected, origins = _split_names(parts), [], []
    for name, data, images in parts:
        paths = data.images["path"].to_pylist()
        origins += [join(name, paths[row] or images.names[row]) for row in np.flatnonzero(kept[name])]
        selected.append(_fitted(data.select(kept[name]), name, split_names, output))
    return output.write_taken(Dataset.concat(selected), origins)


def _fitted(data: Dataset, name: str, split_names: Mapping[str, str], output: Output) -> Dataset:
    splits: defaultdict[str, list[int]] = defaultdict(list)
    for split, rows in data.splits.items():
        splits[split_names[split]] += rows.tolist()
    # A file's header stays with its split. There may be one for each clip, and no other needs to look at it.
    kept: dict[str | None, str] = {split: split_names[split] for split, rows in data.splits.items() if len(rows)}
    files = {path: file._replace(split=kept.get(file.split)) for path, file in data.source.label_files.items()}
    data = data.with_splits(splits).with_source(label_files=files)
    # Classes with no file of their own would look like one file's, declared twice.
    data = data.with_categories(file=[file or name for file in data.categories["file"].to_pylist()])
    if not WRITERS[output.options.format].holds_any_field:
        return data
    return data.with_images(extra=[msgspec.json.encode({SOURCE_FIELD: name} | own) for own in extras(data.images)])


def _split_names(parts: list[_Part]) -> dict[str, str]:
    """The splits of one role keep their name if they all have the same."""
    by_role: defaultdict[tuple[Role | str, int], set[str]] = defaultdict(set)
    for split in (split for part in parts for split in part.data.splits):
        by_role[role_of(split) or f"{split}/", fold_of(split)].add(split)
    return {
        split: split if len(names) == 1 else f"{f'fold{fold}_' if fold >= 0 else ''}{USUAL_SPLITS[Role(role)]}"
        for (role, fold), names in by_role.items()
        for split in names
    }


def _class_warnings(parts: list[_Part]) -> Iterator[str]:
    used = {
        part.name: [part.data.class_names[at] for at in np.unique(part.data.class_rows) if at >= 0] for part in parts
    }
    homes = {name: source for source, names in reversed(used.items()) for name in names}
    by_key: dict[str, str] = {}
    for name in dict.fromkeys(name for names in used.values() for name in names):
        key = spelling_key(name).removesuffix("s") or name
        twin = by_key.get(key)
        if twin is None and len(homes) <= _MOST_COMPARED_BY_SPELLING:
            twin = nearest(name, [other for other in by_key.values() if other not in used[homes[name]]], cutoff=0.85)
        if twin:
            both = f"{name}, in {homes[name]}, looks like {twin}, in {homes[twin]}"
            yield f"{both}: if they are one class, pass --map {shlex.quote(f'{name}={twin}')}"
        by_key.setdefault(key, name)
    for part in parts:
        own = set(used[part.name])
        if own and all(map(str.isdigit, own)) and not all(map(str.isdigit, homes)):
            yield f"the classes of {part.name} are only numbers: name them with --classes or --map"
        if absent := [name for name in homes if name not in own]:
            never = f"{'is' if len(absent) == 1 else 'are'} labelled elsewhere and never in {part.name}"
            yield f"{listed(absent)} {never}, where any would train as background"


def _copies(parts: list[_Part]) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """For an earlier part and a later one, the rows that are one picture: by its bytes, or its name and its looks."""
    by_digest: dict[Hashable, tuple[int, int]] = {}
    by_stem: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    found = defaultdict(list)
    for at, (_, _, images) in enumerate(parts):
        own = []
        for row, (digest, name) in enumerate(zip(images.digests, images.source_stems(), strict=True)):
            namesakes = by_stem.get(name, [])[:_MOST_NAMESAKES]
            alike = (each for each in namesakes if look_alike(parts[each[0]].images, each[1], images, row))
            if first := digest is not None and (by_digest.get(digest) or next(alike, None)):
                found[first[0], at].append((first[1], row))
            else:
                own.append((row, digest, name))
        for row, digest, name in own:
            by_digest.setdefault(digest, (at, row))
            by_stem[name].append((at, row))
    return found


def _without_copies(parts: list[_Part], output: Output, must_agree: bool) -> dict[str, BoolArray]:
    """By source, the images to keep."""
    kept, conflicts = {part.name: np.ones(len(part.data.images), bool) for part in parts}, list[Diagnostic]()
    for (earlier, later), pairs in _copies(parts).items():
        first, second = parts[earlier], parts[later]
        first_rows, second_rows = np.array(pairs).T
        kept[second.name][second_rows] = False
        labels = LabelChanges(first.data, second.data, first_rows, second_rows)
        disagreements = _disagreements(labels, first.images, second.images, pairs)
        conflicts += [_conflict(first, second, pairs[pair], how) for pair, how in disagreements.items()]
        output.ledger.change("repeated-images", len(pairs) - len(disagreements))
        for noun, count in labels.only_in_new.items():
            output.ledger.lose(f"{noun}-of-repeated-images", count)
    if conflicts and must_agree:
        report = Inspection(Context(Dataset.concat(part.data for part in parts), output.check), [], []).report(
            None, conflicts
        )
        images = counted(len(conflicts), "{picture is|pictures are}")
        raise report.as_error(f"nothing was written, because {images} in two sources that disagree (--prefer chooses)")
    output.ledger.lose("overruled-images", len(conflicts))
    if not parts[0].data.source.has_images:
        output.ledger.remarks.append("no image was opened, so a picture that is in two sources is kept twice")
    return kept


def _disagreements(labels: LabelChanges, first: Images, second: Images, pairs: list[tuple[int, int]]) -> dict[int, str]:
    """By position in `pairs`."""
    old, new, matched = labels.matching.old, labels.matching.new, labels.matching.first
    kinds = {
        "{box is|boxes are} only here": new.pairs[labels.added],
        "{box is|boxes are} only there": old.pairs[labels.removed],
        "{box has|boxes have} another class": old.pairs[matched[labels.relabelled]],
        "{box is|boxes are} in another place": old.pairs[matched[labels.moved]],
        "{box has|boxes have} other flags or shapes": old.pairs[matched[list(labels.edited)]],
    }
    found: defaultdict[int, list[str]] = defaultdict(list)
    for pair, (one, other) in enumerate(pairs):
        if first.roles[one] != second.roles[other]:
            found[pair].append(
                f"it is in {' and '.join(second.splits[other])} here, and in {' and '.join(first.splits[one])} there"
            )
    for text, owners in kinds.items():
        for pair, count in Counter(owners.tolist()).items():
            found[pair].append(counted(count, text))
    return {pair: ", ".join(found[pair]) for pair in sorted(found)}


def _conflict(first: _Part, second: _Part, rows: tuple[int, int], how: str) -> Diagnostic:
    [there], [here] = (
        part.data.locations(TableName.IMAGES, np.array([row])) for part, row in zip((first, second), rows, strict=True)
    )
    message = f"{second.images.names[rows[1]]} is also {join(first.name, there.image or '')}: {how}"
    file, image = (join(second.name, path or "") for path in (here.file or here.image, here.image))
    return merge_conflict.in_file(message, file, here.line, here.pointer, image, key=image)
