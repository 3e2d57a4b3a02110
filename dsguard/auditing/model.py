"""Finding the vision model's files, without loading it."""

import os
from pathlib import Path
from typing import NamedTuple

import xxhash

from dsguard.core.errors import UsageError

_FILES = ["config.json", "preprocessor_config.json", "*.safetensors", "*.safetensors.index.json"]
"""Neither code nor pickles, which can run code."""
_BLOCK_BYTES = 1 << 20


class Model(NamedTuple):
    name: str
    folder: Path
    digest: str
    """Of its files, so that new weights under an old name do not meet old features."""


def find_model(name: str) -> Model:
    """A folder, or else a name on the Hugging Face hub."""
    folder = Path(os.path.expanduser(name))
    if not folder.is_dir():
        folder = _from_hub(name)
    if not _has_a_model(folder):
        raise UsageError(
            f"--embedder {name} needs a config.json and weights in .safetensors, as transformers saves them"
        )
    digest = xxhash.xxh3_64()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        with open(path, "rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    return Model(name, folder, digest.hexdigest())


def _has_a_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _from_hub(name: str) -> Path:
    """Once it has been downloaded, the hub is not asked again."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str) and _has_a_model(Path(config).parent):
            return Path(config).parent
        return Path(snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        why = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"the model {name} is not a folder, and could not be downloaded: {why}\n"
            f"On a machine that reaches the hub, run `hf download {name} --local-dir FOLDER`, and pass "
            "--embedder FOLDER. With --predictions, no model is needed"
        ) from error
