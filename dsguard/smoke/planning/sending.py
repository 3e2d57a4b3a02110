"""Sending a function to the workers, even one from a notebook or a script, which they must not run again."""

import io
import marshal
import pickle
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from dsguard.core.errors import UsageError
from dsguard.smoke.options import Code


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, and with it the user's line
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def portable(keyword: str, code: Code | None) -> str | bytes | None:
    if not callable(code):
        return code
    home, file = _home_that_workers_cannot_import(code), io.BytesIO()
    if home:
        cloudpickle.register_pickle_by_value(home)
    try:
        _Pickler(file).dump(code)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        raise UsageError(
            f"{keyword} cannot be sent to a worker process ({error}): let it use no open file, lock or "
            f'connection from outside itself, or pass {keyword}="file.py:name"'
        ) from error
    finally:
        if home:
            cloudpickle.unregister_pickle_by_value(home)
    return file.getvalue()


def _home_that_workers_cannot_import(function: Callable[..., Any]) -> ModuleType | None:
    """A module that was loaded by its path, as pytest and plug-in systems do."""
    name = getattr(getattr(function, "func", function), "__module__", None) or "__main__"
    if name == "__main__":  # cloudpickle sends these whole by itself
        return None
    package = name.partition(".")[0]
    found = any(finder.find_spec(package, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return None if found else sys.modules.get(name)
