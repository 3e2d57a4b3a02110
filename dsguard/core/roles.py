"""What a split is for, judged by its name."""

import re
from enum import StrEnum
from functools import lru_cache

DEFAULT_SPLIT = "train"
UNLISTED_SPLIT = "unlisted"


class Role(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


USUAL_SPLITS = {Role.TRAIN: "train", Role.VALIDATION: "val", Role.TEST: "test"}

# A stem counts only as a word of its own, so `valve` and `contest` name nothing.
_ROLE_WORD = re.compile(
    r"(?<![a-z])(?:mini)?"
    r"(?:(?P<both>train[_-]?val(?:id)?)|(?P<train>train(?:ing)?)"
    r"|(?P<validation>val(?:id(?:ation)?)?|eval(?:uation)?)|(?P<test>test(?:ing)?(?:-dev)?))"
    r"(?:set)?(?![a-z])\d*",
    re.IGNORECASE,
)
_FOLD = re.compile(r"(?<![a-z])(?:k?fold|split|cv)[_ -]?(\d{1,3})(?!\d)", re.IGNORECASE)


def _last_role_word(name: str) -> re.Match[str] | None:
    words = list(_ROLE_WORD.finditer(name))
    return words[-1] if words else None


def role_word(name: str) -> str | None:
    """The part of a name that gives its role: `val2017` in `instances_val2017`."""
    word = _last_role_word(name)
    return word[0] if word else None


@lru_cache(maxsize=4096)
def role_of(name: str) -> Role | None:
    word = _last_role_word(name)
    if word is None:
        return None
    return Role.TRAIN if word.lastgroup == "both" else Role(word.lastgroup or "")


def is_train_and_val(name: str) -> bool:
    word = _last_role_word(name)
    return word is not None and word.lastgroup == "both"


def folder_split(folder: str) -> str | None:
    """The split that the innermost folder with a role stands for: `train` for `data/train_images/a`."""
    return next(filter(None, map(role_word, reversed(folder.split("/")))), None)


@lru_cache(maxsize=4096)
def folder_role(folder: str) -> Role | None:
    return role_of(folder_split(folder) or "")


def split_order(name: str) -> tuple[int, str]:
    """A sort key: training, validation, test, then the rest."""
    return [*Role, None].index(role_of(name)), name


def without_splits(path: str) -> str:
    """So that `train/labels` and `val/labels` are equal."""
    return _ROLE_WORD.sub("", path)


def fold_of(name: str) -> int:
    """The number of the cross-validation fold that a name or a path gives, or -1."""
    fold = _FOLD.search(name)
    return int(fold[1]) if fold else -1
