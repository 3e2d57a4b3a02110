"""An audit's settings, checked before the dataset is read."""

import importlib.util
import os

from msgspec import Struct
from msgspec.structs import force_setattr

from dsguard.core.errors import UsageError
from dsguard.core.options import DEVICES, PathLike, one_of

DEFAULT_EMBEDDER = "facebook/dinov2-small"


class AuditOptions(Struct, frozen=True):
    predictions: PathLike | None = None
    embedder: PathLike | None = None
    min_score: float | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        force_setattr(self, "device", one_of("--device", self.device, DEVICES))
        if self.min_score is not None and not (isinstance(self.min_score, int | float) and 0 <= self.min_score <= 1):
            raise UsageError(f"--min-score must be from 0 to 1, not {self.min_score!r}")
        if self.predictions is not None and self.embedder is not None:
            raise UsageError("--predictions takes the place of --embedder: pass one of them")
        if self.predictions is not None and not os.path.exists(self.predictions):
            raise UsageError(f"--predictions {os.fspath(self.predictions)} does not exist")

    def require_packages(self) -> None:
        """Without importing them."""
        needed = {"sklearn": "scikit-learn"}
        if self.predictions is None:
            needed |= {"torch": "torch", "transformers": "transformers"}
        if missing := [package for module, package in needed.items() if importlib.util.find_spec(module) is None]:
            raise UsageError(
                f"an audit needs {', '.join(missing)}: run `pip install {' '.join(missing)}`, "
                "or `pip install '.[audit]'` in a checkout"
            )
