"""Opening every image once, unless the cache knows it."""

from collections.abc import Iterator, Sequence
from functools import partial

from dsguard.core import columns, limits
from dsguard.core.dataset import Dataset
from dsguard.core.files import Storage
from dsguard.core.wording import reason
from dsguard.images.cache import ImageCache
from dsguard.images.facts import ImageFacts
from dsguard.parallel import Runner, batches
from dsguard.rules.records import ODD_IMAGE
from dsguard.storage import read_each, why_placeholder

_LEAST_BATCH, _LARGEST_BATCH = 12, 96
_BATCHES = 40
_BYTES_AT_ONCE = 32 * limits.MIB


def scan_images(data: Dataset, runner: Runner, scanned: dict[str, ImageFacts], use_cache: bool) -> Dataset:
    rows, paths = columns.codes(data.images["path"])
    storage, new = data.source.storage, [path for path in paths if path not in scanned]
    if new and use_cache:
        scanned |= _scan_through_cache(storage, new, runner)
    else:
        scanned.update(item for batch in _scan(storage, new, runner) for item in batch.items())
    facts = [scanned[path] for path in paths]
    odd = [(path, each.oddity) for path, each in zip(paths, facts, strict=True) if each.oddity]
    by_row = [ImageFacts() if row == columns.NO_ROW else facts[row] for row in rows.tolist()]
    filled = {name: [each[at] for each in by_row] for at, name in enumerate(ImageFacts._fields[:-1])}
    data = data.with_images(**filled).with_source(has_images=True)
    return data.with_diagnostics(ODD_IMAGE.in_file(what, path, image=path) for path, what in odd)


def _scan_through_cache(storage: Storage, paths: Sequence[str], runner: Runner) -> dict[str, ImageFacts]:
    # Stamped before they are read, so that a file that changes in between is read again next time.
    with runner.progress("Looking for changed images", 0):
        cache = ImageCache(storage.root, dict(zip(paths, read_each(storage, storage.stamp, paths), strict=True)))
        found = cache.known()
    if len(found) < len(paths):
        with cache.turn_to_write(runner.progress):
            found = cache.known()  # another run may have done the work in the meantime
            for batch in _scan(storage, [path for path in paths if path not in found], runner):
                cache.add(batch)
                found |= batch
    return found


def _scan(storage: Storage, paths: Sequence[str], runner: Runner) -> Iterator[dict[str, ImageFacts]]:
    # A batch may cost a process, so they are large, while a small first one shows whether workers are worth starting.
    size = min(max(len(paths) // _BATCHES, _LEAST_BATCH), _LARGEST_BATCH)
    work = batches(paths[:_LEAST_BATCH], _LEAST_BATCH) + batches(paths[_LEAST_BATCH:], size)
    return runner.map(partial(_scan_batch, storage), work, "Opening images")


def _scan_batch(storage: Storage, paths: Sequence[str]) -> dict[str, ImageFacts]:
    from dsguard.images.decoding import decode_isolated  # Pillow is not imported when the cache knows every image

    facts: list[ImageFacts] = []
    contents: list[bytes | ImageFacts] = []
    for content in read_each(storage, partial(_read, storage), paths):
        contents.append(content)
        if len(facts) + len(contents) == len(paths) or sum(map(len, contents)) > _BYTES_AT_ONCE:
            facts += decode_isolated(contents)
            contents = []
    return dict(zip(paths, facts, strict=True))


def _read(storage: Storage, path: str) -> bytes | ImageFacts:
    try:
        content = storage.read(path, 0, _BYTES_AT_ONCE)
        if len(content) == _BYTES_AT_ONCE:  # only these are asked for their size, which may take a request
            if storage.size(path) > limits.WHOLE_FILE_BYTES:
                return ImageFacts(damage=f"is larger than {limits.size(limits.WHOLE_FILE_BYTES)}")
            content = storage.read(path)
    except OSError as error:
        return ImageFacts(damage=f"cannot be opened: {reason(error)}")
    why = why_placeholder(content) if content else "is empty"
    return ImageFacts(damage=why) if why else content
