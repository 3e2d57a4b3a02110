"""Loading the functions that `--model` and `--step` name."""

from __future__ import annotations

import difflib
import pickle
import sys
from collections.abc import Callable
from functools import lru_cache, reduce
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from dsguard.smoke.planning.plan import names_a_file
from dsguard.smoke.probe.status import Reporter


def load_function(flag: str, code: str | bytes, reporter: Reporter) -> Callable[..., Any]:
    function = pickle.loads(code) if isinstance(code, bytes) else _named(flag, code, reporter)
    if not callable(function):
        reporter.refuse(f"{flag} {code!s} is of type {type(function).__name__}, not a function")
    return function  # type: ignore[no-any-return]


def _named(flag: str, code: str, reporter: Reporter) -> object:
    source, _, name = code.rpartition(":")
    try:
        module = _run_file(Path(source).expanduser().absolute()) if names_a_file(source) else import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):  # it is the user's code that lacks something
            raise
        reporter.refuse(f"{flag} {code}: there is no module {error.name}")
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        guesses = difflib.get_close_matches(name, vars(module), n=1)
        advice = f": did you mean {guesses[0]}?" if guesses else ""
        reporter.refuse(f"{flag} {code}: {source} defines no {name}{advice}")


@lru_cache(maxsize=None)
def _run_file(path: Path) -> ModuleType:
    """Import a file so that it can import the files beside it, and in a package use relative imports."""
    sys.dont_write_bytecode = True  # leave nothing beside the user's files
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path[:0] = map(str, dict.fromkeys([root, path.parent]))
    name = ".".join(parts)
    taken = sys.modules.get(parts[0])
    if taken is None and path.suffix == ".py" and all(part.isidentifier() for part in parts):
        spec = find_spec(name)
        if spec is not None and spec.origin == str(path):
            return import_module(name)
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return sys.modules[name]
    name = f"_dsguard_user_{len(sys.modules)}"  # its own name is taken, as `types.py` would be
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module
