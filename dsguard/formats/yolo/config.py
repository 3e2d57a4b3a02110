"""A YOLO dataset's config: Ultralytics' YAML, or Darknet's `.data` file. `download` is never run."""

import re
from typing import Any, NamedTuple

from msgspec import Struct, field

from dsguard.core import limits
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import Storage, stem
from dsguard.formats.common.text import UnreadableError, read_bytes, sniff
from dsguard.rules.paths import bad_config

BOX_COLUMNS = 5
SLACK = 0.01
"""How far outside 0 to 1 Ultralytics lets a value lie."""
SUFFIXES = (".yaml", ".yml", ".data")
SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
USUAL_NAMES = ("data", "dataset", "obj")
_CLASS_KEY = re.compile(r"""(?:^|[{,])[ \t"']{0,40}(names|nc|classes)["']?\s*[:=]""", re.MULTILINE)
_NAMES_KEY = re.compile(r"^names\s*:", re.MULTILINE)
_SPLIT_KEY = re.compile(r"""(?:^|[{,])[ \t"']{0,40}(train|val|valid|validation|test)["']?\s*[:=]""", re.MULTILINE)


class Stated(NamedTuple):
    text: str
    line: int


class Config(Struct):
    path: str
    names: dict[int, Stated] = field(default_factory=dict)
    names_file: Stated | None = None
    """Darknet keeps the names in a file of their own."""
    class_count: int | None = None
    base: Stated | None = None
    """Ultralytics' `path`, from which the splits start."""
    splits: dict[str, list[Stated]] = field(default_factory=dict)
    keypoint_shape: tuple[int, int] | None = None
    flip_order: list[int] | None = None
    lines: dict[str, range] = field(default_factory=dict)
    """Those that each key and its value take."""
    is_stock: bool = False
    """It can download its data, as the configs that come with a trainer do."""
    faults: list[Diagnostic] = field(default_factory=list)

    @property
    def is_darknet(self) -> bool:
        return self.path.lower().endswith(".data")

    @property
    def base_path(self) -> str:
        return self.base.text if self.base else ""

    def refuse(self, message: str, line: int | None = None, *, key: str, hint: str | None = None) -> None:
        self.faults.append(bad_config.in_file(message, self.path, line, key=key, hint=hint))


def is_config(storage: Storage, path: str) -> bool:
    """By its keys, or by its name if it is too damaged to have any. A model's YAML has classes and no splits."""
    if not path.lower().endswith(SUFFIXES):
        return False
    try:
        text = sniff(read_bytes(storage, path, 0, limits.CONFIG_BYTES))
    except UnreadableError:
        text = ""
    keys = [bool(pattern.search(text)) for pattern in (_CLASS_KEY, _SPLIT_KEY)]
    return (
        all(keys)
        or bool(_NAMES_KEY.search(text))
        or (stem(path).lower() in USUAL_NAMES and (any(keys) or not text.strip()))
    )


def read_darknet(config: Config, text: str) -> None:
    for line, row in enumerate(text.split("\n"), 1):
        key, _, value = (part.strip() for part in row.partition("="))
        if key in SPLIT_KEYS and value:
            config.splits[key] = [Stated(value, line)]
        elif key == "names":
            config.names_file = Stated(value, line)
        elif key == "classes":
            config.class_count = whole_number(value)


def whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def label_twin(image_path: str) -> str:
    """Where Ultralytics looks for labels: the last `images` becomes `labels`. Darknet does so for `JPEGImages`."""
    return re.sub(r"^(.*[\\/]|)(?:images|JPEGImages)(?=[\\/]|$)", r"\1labels", image_path)


def as_yaml(document: dict[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False)
