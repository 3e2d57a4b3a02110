"""The frozen vision model: pictures in, features out."""

import inspect
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from dsguard.auditing.arrays import Array
from dsguard.auditing.model import Model
from dsguard.core.errors import UsageError
from dsguard.parallel import batches

_PATCHES = 1000  # in a whole image
_MOST_ENLARGING = 2
_CROP_PATCHES = 7  # along each side
_CROP_MARGIN = 0.1
_CROPS_AT_ONCE = 64
_USUAL_PATCH = 16  # pixels, for a convolutional model, which has none
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


def _device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: torch finds no CUDA device")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")


def _load(model: Model) -> Any:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        network, loading = transformers.AutoModel.from_pretrained(
            model.folder, trust_remote_code=False, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # each architecture has its own
        raise UsageError(f"--embedder {model.name} does not load: {str(error).strip().splitlines()[0]}") from error
    # transformers fills these with random numbers. A pooler's output is not used.
    if lacking := sorted(name for name in loading["missing_keys"] if "pooler" not in name):
        raise UsageError(f"--embedder {model.name} lacks some of its weights, such as {lacking[0]}")
    return getattr(network, "vision_model", network)


class Backbone:
    def __init__(self, model: Model, device: str) -> None:
        self._name, self._device = model.name, _device(device)
        self._network = _load(model).eval().to(self._device)
        patch = getattr(self._network.config, "patch_size", None)
        self._patch = patch if isinstance(patch, int) else _USUAL_PATCH
        settings = model.folder / "preprocessor_config.json"
        stated = json.loads(settings.read_bytes()) if settings.is_file() else {}
        self._mean, self._deviation = (
            torch.tensor(stated.get(name) or usual, device=self._device) * 255 for name, usual in _IMAGENET.items()
        )
        accepted = inspect.signature(self._network.forward).parameters
        self._keywords = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in accepted else {}

    def grid(self, picture: Image.Image) -> Array:
        """Rows by columns by channels. The picture keeps its shape, as far as whole patches allow."""
        patches = min(_PATCHES, _MOST_ENLARGING**2 * picture.width * picture.height / self._patch**2)
        rows = int(np.clip(round(math.sqrt(patches * picture.height / picture.width)), 2, _PATCHES // 2))
        size = max(2, round(patches / rows)) * self._patch, rows * self._patch
        _, grids = self._run([picture.resize(size, Image.Resampling.BICUBIC)])
        grid: Array = grids[0]
        return grid

    def crops(self, picture: Image.Image, boxes: Array) -> Array:
        """For each box, in fractions of the picture: the model's summary of it, and then the mean of its patches."""
        margins = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * _CROP_MARGIN * [-1, -1, 1, 1]
        parts = ((boxes + margins).clip(0, 1) * (picture.size * 2)).tolist()
        size, found = (_CROP_PATCHES * self._patch,) * 2, []
        for batch in batches(parts, _CROPS_AT_ONCE):
            summaries, grids = self._run([picture.resize(size, Image.Resampling.BICUBIC, part) for part in batch])
            found.append(np.hstack([summaries, grids.mean(axis=(1, 2))]))
        return np.vstack(found)

    @torch.inference_mode()
    def _run(self, pictures: Sequence[Image.Image]) -> tuple[Array, Array]:
        pixels = torch.from_numpy(np.stack([np.asarray(each) for each in pictures])).to(self._device)
        pixels = ((pixels - self._mean) / self._deviation).permute(0, 3, 1, 2)
        rows, columns = (side // self._patch for side in pixels.shape[2:])
        try:
            states = self._network(pixel_values=pixels, **self._keywords).last_hidden_state
            if states.ndim == 4:
                summaries, grids = states.amax(dim=(2, 3)), states.permute(0, 2, 3, 1)
            else:  # the patches follow the class token and any registers
                summaries, grids = states[:, 0], states[:, -rows * columns :].unflatten(1, (rows, columns))
        except torch.OutOfMemoryError as error:
            raise UsageError("the GPU has no memory left for the model: free some, or pass --device cpu") from error
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise UsageError(
                f"--embedder {self._name} gives no grid of features, as a ViT or a ResNet does: {error}"
            ) from error
        return summaries.cpu().numpy(), grids.cpu().numpy()
