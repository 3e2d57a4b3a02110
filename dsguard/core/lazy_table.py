"""A table whose entries are imported when they are first used."""

from collections import UserDict
from pkgutil import resolve_name
from typing import Any, TypeVar

Entry = TypeVar("Entry")


class LazyTable(UserDict[str, Entry]):
    """Made from where each entry is, as `package.module:NAME`. Listing the keys imports nothing."""

    def __init__(self, homes: dict[str, Any]) -> None:
        super().__init__(homes)

    def __getitem__(self, key: str) -> Entry:
        if isinstance(home := self.data[key], str):
            self.data[key] = resolve_name(home)
        return self.data[key]
