"""Reading a YOLO dataset's config: Ultralytics' YAML, or Darknet's `.data` file. `download` is never run."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dsguard.core import limits
from dsguard.core.faults import Fault
from dsguard.core.files import Storage, stem
from dsguard.core.wording import listed
from dsguard.formats.base import Tree
from dsguard.formats.common.text import UnreadableError, glimpse, read_bytes, read_text
from dsguard.storage import DatasetPath

SUFFIXES = (".yaml", ".yml", ".data")
SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_USUAL_NAMES = ("data", "dataset", "obj")
_CLASS_KEY = re.compile(r"""(?:^|[{,])[ \t"']{0,40}(names|nc|classes)["']?\s*[:=]""", re.MULTILINE)
_NAMES_KEY = re.compile(r"^names\s*:", re.MULTILINE)
_SPLIT_KEY = re.compile(r"""(?:^|[{,])[ \t"']{0,40}(train|val|valid|validation|test)["']?\s*[:=]""", re.MULTILINE)


class Stated(NamedTuple):
    text: str
    line: int


@dataclass
class Config:
    path: str
    names: dict[int, Stated] = field(default_factory=dict)
    names_file: Stated | None = None
    """Darknet keeps the names in a file of their own."""
    class_count: int | None = None
    base: Stated | None = None
    splits: dict[str, list[Stated]] = field(default_factory=dict)
    keypoint_shape: tuple[int, int] | None = None
    flip_order: list[int] | None = None
    faults: list[Fault] = field(default_factory=list)

    @property
    def is_darknet(self) -> bool:
        return self.path.lower().endswith(".data")

    def refuse(self, message: str, line: int | None = None, hint: str | None = None) -> None:
        self.faults.append(Fault("bad-config", message, self.path, line, hint=hint, content=message))


def is_config(storage: Storage, path: str) -> bool:
    """By its keys, or by its name if it is too damaged to have any. A model's YAML has classes and no splits."""
    if not path.lower().endswith(SUFFIXES):
        return False
    try:
        text = glimpse(read_bytes(storage, path, 0, limits.CONFIG_BYTES))
    except UnreadableError:
        text = ""
    keys = [bool(pattern.search(text)) for pattern in (_CLASS_KEY, _SPLIT_KEY)]
    return (
        all(keys)
        or bool(_NAMES_KEY.search(text))
        or (stem(path).lower() in _USUAL_NAMES and (any(keys) or not text.strip()))
    )


def find_configs(tree: Tree) -> list[str]:
    """The configs that are equally likely to be the dataset's: the topmost, with a usual name if any has one."""
    if tree.config_file or tree.only_file:
        return [tree.config_file] if tree.config_file else []
    paths = [path for paths in tree.listing.paths(*SUFFIXES).values() for path in paths[:100]]
    found = [path for path in paths if is_config(tree.storage, path)]

    def rank(path: str) -> tuple[int, bool, bool]:
        return path.count("/"), path.lower().endswith(".data"), stem(path).lower() not in _USUAL_NAMES

    return [path for path in found if rank(path) == min(map(rank, found))]


def read_config(storage: Storage, path: str) -> Config:
    from dsguard.formats.yolo.yaml_config import read_yaml  # PyYAML is slow to import, and other formats need none

    config = Config(path)
    try:
        text = read_text(storage, path, config.faults, limits.CONFIG_BYTES)
        (_read_darknet if config.is_darknet else read_yaml)(config, text)
    except UnreadableError as error:
        return Config(path, faults=[error.fault(path)])
    return config


def _read_darknet(config: Config, text: str) -> None:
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


def configured_folder(file: DatasetPath) -> DatasetPath | None:
    """The folder that holds all that a config's splits name, or the config's own if they lead nowhere."""
    own, name = file.parent.resolved(), file.path.name
    if not is_config(own.storage(), name):
        return None
    config, tops = read_config(own.storage(), name), []
    for stated in (stated.text for values in config.splits.values() for stated in values):
        base = config.base.text if config.base else ""
        starts = [os.path.join(up, base) for up in ("", "..", "../..")]
        tries = [os.path.join(start, stated) for start in (starts[0], "", *starts[1:])]
        places = (str((own / each).path) for each in (tries if base else [stated.removeprefix("../"), *tries]))
        if found := next((path for path in places if (own / path).exists() or (own / label_twin(path)).exists()), None):
            above_images = re.sub(r"^(.*)[\\/]images([\\/].*)?$", r"\1", found)
            tops.append(above_images or "/" if above_images != found else os.path.dirname(found))
    top = own / os.path.commonpath(tops) if tops else own
    return own if top.path.is_relative_to(own.path) else top


def label_twin(image_path: str) -> str:
    """Where Ultralytics looks for labels: the last `images` becomes `labels`. Darknet does so for `JPEGImages`."""
    return re.sub(r"^(.*[\\/]|)(?:images|JPEGImages)(?=[\\/]|$)", r"\1labels", image_path)


def describe_rivals(paths: list[str]) -> str:
    return f"{listed(paths)} are equally good YOLO configs: give one of them as the path"


def as_yaml(document: dict[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False)
