"""Settings from `dsguard.toml` or `[tool.dsguard]`. They are data only: a config cannot name code to run."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dsguard.api.parsing import names_a_file
from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike
from dsguard.core.report import Severity
from dsguard.core.wording import listed, nearest
from dsguard.rules import RULES
from dsguard.storage import is_url

Positive = Annotated[int, msgspec.Meta(ge=1)]
Threshold = Annotated[float, msgspec.Meta(ge=0)]


class Settings(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    """dsguard.toml, or [tool.dsguard] in pyproject.toml. Keys are the flags' names, and flags win."""

    format: str = "auto"
    images: str | None = None
    labels_only: bool = False
    voc_origin: Literal["auto", "0", "1"] | Annotated[int, msgspec.Meta(ge=0, le=1)] = "auto"
    encoding: str | None = None
    box_layout: Literal["auto", "xyxy", "xywh", "cxcywh"] = "auto"
    classes: list[str] | str | None = None
    map: dict[str, str] = {}
    drop_unlisted: bool = False
    num_classes: Positive | None = None
    target: str | None = None
    task: str | None = None
    trainer_config: str | None = None
    train_size: Positive | None = None
    select: list[str] | None = None
    ignore: list[str] = []
    strict: bool = False
    baseline: str | None = None
    max_findings: Annotated[int, msgspec.Meta(ge=0)] | None = None
    jobs: Positive | None = None
    cache: bool = True
    rules: dict[str, dict[str, Severity | Threshold]] = {}


def known(noun: str, name: str, valid: Iterable[str], advice: str = "") -> str:
    """`name`, or an error that gives the nearest valid one."""
    choices = list(valid)
    if name not in choices:
        guess = nearest(name.replace("_", "-"), choices, cutoff=0.5)
        remedy = f"did you mean {guess}?" if guess else advice or f"choose from {listed(choices, 20)}"
        raise UsageError(f"there is no {noun} {name!r}: {remedy}")
    return name


def known_rule(name: str) -> str:
    return known("rule", name, RULES, "`dsguard rules` lists them")


def load_settings(config: PathLike | bool) -> tuple[Settings, Path | None]:
    """`config` is a file, True to take the nearest from the working directory upwards, or False for none."""
    if config is False:
        return Settings(), None
    for path in _candidates() if config is True else [Path(config)]:
        try:
            table = _table_in(path)
            if table is not None:
                return _checked(table, path.parent), path
            if config is not True:
                raise UsageError("it has no [tool.dsguard]")
        except (OSError, ValueError, msgspec.ValidationError, UsageError, RecursionError) as error:
            why = error.strerror if isinstance(error, OSError) else str(error).replace("`$.", "`")
            raise UsageError(f"{path}: {why}") from error
    return Settings(), None


def _candidates() -> list[Path]:
    try:
        folders = [Path.cwd(), *Path.cwd().parents]
    except OSError:  # the working directory has been removed
        return []
    paths = (folder / name for folder in folders for name in ("dsguard.toml", "pyproject.toml"))
    return [Path(os.path.relpath(path)) for path in paths if os.path.isfile(path)]


def _table_in(path: Path) -> Any:
    import tomllib  # most runs find no file

    content = path.read_bytes()
    if path.name != "pyproject.toml":
        return tomllib.loads(content.decode("utf-8-sig"))
    # Somebody else's broken pyproject.toml must not stop a check.
    return tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("dsguard") if b"dsguard" in content else None


def _checked(table: Any, folder: Path) -> Settings:
    for key in table if isinstance(table, dict) else ():
        if key == "scheduler":
            raise UsageError("a cluster's answers are code that runs here, so only --scheduler can name one")
        known("setting", key, Settings.__struct_encode_fields__)
    rules = table.get("rules") if isinstance(table, dict) else None
    for name, values in rules.items() if isinstance(rules, dict) else ():
        if not isinstance(values, dict):
            raise UsageError(
                f'rules.{name} must be a table, such as {{ severity = "note" }}; `ignore` turns a rule off'
            )
    settings = msgspec.convert(table, Settings)
    for name in [*(settings.select or ()), *settings.ignore]:
        known_rule(name)
    for name, values in settings.rules.items():
        keys = ["severity", *RULES[known_rule(name)].thresholds]
        for key, value in values.items():
            if isinstance(value, Severity) != (known(f"setting for {name} called", key, keys) == "severity"):
                kind = "error, warning or note" if key == "severity" else "a number"
                raise UsageError(f"{key} of {name} must be {kind}")
    return _with_paths_from(folder, settings)


def _with_paths_from(folder: Path, settings: Settings) -> Settings:
    """A path in a config starts from the config, so that it works from any folder."""
    if settings.images is not None and not is_url(settings.images):
        settings.images = str(folder / settings.images)
    if settings.trainer_config is not None:
        settings.trainer_config = os.path.normpath(folder / settings.trainer_config)
    if settings.baseline is not None:
        settings.baseline = str(folder / settings.baseline)
    if isinstance(settings.classes, str) and names_a_file(str(folder / settings.classes)):
        settings.classes = str(folder / settings.classes)
    return settings
