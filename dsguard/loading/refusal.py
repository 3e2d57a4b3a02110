"""What to say of a path in which no format finds a dataset."""

import posixpath
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice

from dsguard.core.errors import UsageError
from dsguard.core.files import ARCHIVE_SUFFIXES, IMAGE_SUFFIXES, READABLE_ARCHIVES, is_image_name, stem
from dsguard.core.wording import counted, listed
from dsguard.formats import FORMATS
from dsguard.formats.base import PassedOver, Tree
from dsguard.formats.common import foreign

_FILES_FOR_A_LEAD = 20


def refusal(path: str, tree: Tree, passed_over: Mapping[str, PassedOver], wanted: str) -> UsageError:
    """`wanted` is the user's `--format`."""
    reasons = {place: why.reason for place, why in passed_over.items()} | _leads(tree, passed_over)
    leads = listed([f"{place or path} holds {why}" for place, why in reasons.items()], 3)
    kind = "" if wanted == "auto" else f"{wanted} "
    sentences = [f"no {kind}dataset was recognised in {path}{f': {leads}' if leads else ''}"]
    sentences += [] if tree.only_file else [f"It holds {_contents(tree)}"]
    return UsageError(". ".join([*sentences, f"The formats that dsguard reads are {', '.join(sorted(FORMATS))}"]))


def _leads(tree: Tree, known: Collection[str]) -> dict[str, str]:
    """The first file of each folder that may hold the labels."""
    images = {stem(path) for path in tree.listing.files(*IMAGE_SUFFIXES)}
    found: dict[str, str] = {}
    for folder, paths in tree.candidates(*foreign.SUFFIXES).items():
        unknown = [] if folder in known else [path for path in paths[:_FILES_FOR_A_LEAD] if path not in known]
        kinds = (
            (path, foreign.kind_of_labels(path, tree.head(path, 4096) or b"", stem(path) in images)) for path in unknown
        )
        found |= dict(islice(((path, kind) for path, kind in kinds if kind), 1))
    archives = tree.candidates(*ARCHIVE_SUFFIXES).values()
    unopened = [paths[0] for paths in archives if paths[0].lower().endswith(ARCHIVE_SUFFIXES)]
    return found | {path: f"an archive, which was not opened ({_way_in(path)})" for path in unopened}


def _way_in(archive: str) -> str:
    return "give it as the path" if archive.lower().endswith(READABLE_ARCHIVES) else "unpack it"


def _contents(tree: Tree) -> str:
    """The files by kind, the commonest first."""

    def kind(name: str) -> str:
        suffix = posixpath.splitext(name)[1].lower()
        return (
            "{image|images}" if is_image_name(name) else f"{suffix if suffix[1:].isalnum() else 'other'} {{file|files}}"
        )

    kinds = Counter(kind(name) for names in tree.listing.folders.values() for name in names)
    commonest = [counted(count, text) for text, count in kinds.most_common(5)]
    others = sum(count for _, count in kinds.most_common()[5:])
    return ", ".join([*commonest, *([counted(others, "more")] if others else [])]) or "no files"
