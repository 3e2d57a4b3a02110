"""Finding a file by its name, where thousands of folders may use the same names, as the frames of clips do."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from heapq import nsmallest

from dsguard.core.files import folded, parent
from dsguard.core.roles import role_of

_MANY = 32
"""Up to this many files of one name, a caller is given all of them to choose from."""
_FEW = 4
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


def _words(folder: str) -> set[str]:
    """A path's names, starts and endings, spelled so that `labels/seq01` is `images/seq1`, and `val` is `valid`."""
    names = _LEADING_ZEROS.sub("", folded(folder)).replace("label", "image").replace("\\", "/").split("/")
    runs = ("/".join(run) for at in range(len(names)) for run in (names[:at], names[at:]))
    return {*names, *runs, *filter(None, map(role_of, names))} - {""}


def _shortest(paths: Iterable[str]) -> list[str]:
    return nsmallest(_FEW, paths, key=lambda path: (len(path), path))


class Namesakes:
    """`name_of` gives the name under which a path is sought."""

    def __init__(self, paths: Iterable[str], name_of: Callable[[str], str]) -> None:
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._by_name[name_of(path)].append(path)
        self._crowds: dict[str, _Crowd] = {}
        self._near: dict[str, set[str]] = {}
        self._shared: dict[frozenset[str], set[str]] = {}

    def all(self, name: str) -> list[str]:
        """In the order in which they were given."""
        return self._by_name.get(name, [])

    def near(self, name: str, place: str) -> list[str]:
        """All of them, unless they are many. Then those whose folders are named most like `place`, and a few others."""
        if len(paths := self.all(name)) <= _MANY:
            return paths
        if name not in self._crowds:
            self._crowds[name] = _Crowd(paths)
        if place not in self._near:
            self._near[place] = self._folders_like(place)
        return self._crowds[name].among(self._near[place])

    @cached_property
    def _folders_by_word(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for folder in {parent(path) for paths in self._by_name.values() if len(paths) > _MANY for path in paths}:
            for word in _words(folder):
                found[word].add(folder)
        return dict(found)

    def _folders_like(self, place: str) -> set[str]:
        """A rare word, such as a clip's name, picks folders by itself. Common ones do so only together."""
        by_word = self._folders_by_word
        words = _words(place) & by_word.keys()
        common = frozenset(word for word in words if len(by_word[word]) > _MANY)
        if common not in self._shared:
            self._shared[common] = self._folders_with_most_of(common)
        return self._shared[common].union(*(by_word[word] for word in words - common))

    def _folders_with_most_of(self, words: frozenset[str]) -> set[str]:
        folders: set[str] = set()
        for word in sorted(words, key=lambda word: (len(self._folders_by_word[word]), word)):
            having = self._folders_by_word[word]
            folders = (folders & having or folders) if folders else having
        return folders if len(folders) <= _MANY else set(_shortest(folders))


class _Crowd:
    """The files of one name."""

    def __init__(self, paths: list[str]) -> None:
        self._paths, self._positions = paths, defaultdict[str, list[int]](list)
        for position, path in enumerate(paths):
            self._positions[parent(path)].append(position)
        # They stand for the rest, so that a lone file in a likely folder is not taken for the only one.
        self._others = _shortest(self._positions)

    def among(self, folders: set[str]) -> list[str]:
        positions = (at for folder in folders.union(self._others) for at in self._positions.get(folder, ()))
        return [self._paths[at] for at in sorted(positions)]
