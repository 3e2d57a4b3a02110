"""A config's values, each with the file and line that set it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from dsguard.core import limits
from dsguard.core.errors import UsageError
from dsguard.core.trainer_config import Origin, Setting
from dsguard.core.wording import reason


class ConfigError(UsageError):
    def __init__(self, origin: Origin | str, message: str = "") -> None:
        super().__init__(f"{origin}: {message}" if message else origin)


class Unknown(Struct, frozen=True):
    """A value that only running the config would give."""

    origin: Origin
    code: str


class Table(dict[Any, Any]):
    def __init__(self, origin: Origin) -> None:
        self.origin, self.origins = origin, dict[Any, Origin]()
        self.is_inherited = False
        """It comes from a base file. mmengine gives those an `update` that merges at every depth."""
        self.more: Unknown | None = None
        """Why it may have other keys too."""

    def put(self, key: Any, value: Any, origin: Origin) -> None:
        self[key], self.origins[key] = value, origin

    def entries(self) -> Iterator[tuple[Any, Any, Origin]]:
        return ((key, value, self.origins[key]) for key, value in list(self.items()))

    def absorb(self, other: "Table", deep: bool) -> None:
        if other.more:
            self.forget(other.more)
        for key, value, origin in other.entries():
            if deep and isinstance(value, Table) and isinstance(self.get(key), Table):
                self[key] = copied(self[key], self.is_inherited)  # another key may hold the same table
                self[key].absorb(value, deep)
            else:
                self.put(key, value, origin)

    def forget(self, why: Unknown) -> None:
        self.update(dict.fromkeys(self, why))
        self.more = why

    def setting(self, key: str, default: Any = None, under: str = "") -> Setting[Any]:
        """`key` has dots between its levels. A default stands at the line of the innermost level that is there."""
        value: Any = self
        origin, name = self.origin, f"{under}.{key}" if under else key
        for step in key.split("."):
            if isinstance(value, Unknown):
                break
            if not (isinstance(value, Table) and step in value):
                return Setting(getattr(value, "more", None) or default, name, origin, is_default=True)
            value, origin = value[step], value.origins[step]
        return Setting(value, name, origin)


def copied(value: Any, is_inherited: bool = False) -> Any:
    if isinstance(value, Table):
        table = Table(value.origin)
        table.is_inherited, table.more = is_inherited or value.is_inherited, value.more
        for key, item, origin in value.entries():
            table.put(key, copied(item, is_inherited), origin)
        return table
    return type(value)(copied(item, is_inherited) for item in value) if isinstance(value, list | tuple) else value


def size_of(value: Any, known: dict[int, int] | None = None) -> int:
    """How many values it holds, counting a shared one each time. A few lines can share their way to billions."""
    if not isinstance(value, dict | list | tuple):
        return 1 + (len(value) // 100 if isinstance(value, str) else 0)
    known = {} if known is None else known
    if id(value) not in known:
        known[id(value)] = limits.CONFIG_VALUES  # for one that holds itself
        known[id(value)] = 1 + sum(size_of(v, known) for v in (value.values() if isinstance(value, dict) else value))
    return known[id(value)]


def require_small(value: Any, origin: Origin) -> None:
    if size_of(value) > limits.CONFIG_VALUES:
        raise ConfigError(origin, f"it expands to more than {limits.CONFIG_VALUES:,} values")


def walk(value: Any, key: str) -> Iterator[tuple[str, Table | Unknown]]:
    """Every table within a value, and what may be one, with its dotted name."""
    if isinstance(value, Table | Unknown):
        yield key, value
    if isinstance(value, Table):
        for name, item in value.items():
            yield from walk(item, f"{key}.{name}")
    elif isinstance(value, list | tuple):
        for at, item in enumerate(value):
            yield from walk(item, f"{key}[{at}]")


class Files:
    """The files of one config."""

    def __init__(self) -> None:
        self._count = 0

    def text(self, path: Path, named_at: Origin | None = None) -> str:
        """`named_at` is the line that names it as a base."""
        self._count += 1
        where = named_at or Origin(str(path))
        if self._count > limits.CONFIG_FILES:
            raise ConfigError(where, f"its base files include each other, or are more than {limits.CONFIG_FILES}")
        subject = f"its base {path}" if named_at else "it"
        try:
            if path.stat().st_size > limits.CONFIG_BYTES or not path.is_file():
                raise ConfigError(where, f"{subject} is not a file of up to {limits.size(limits.CONFIG_BYTES)}")
            return path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise ConfigError(where, f"{subject} cannot be read: {reason(error)}") from error
        except UnicodeDecodeError as error:
            raise ConfigError(Origin(str(path), error.object[: error.start].count(b"\n") + 1), "not UTF-8") from error
        except ValueError as error:
            raise ConfigError(where, f"{subject} is not a path") from error
