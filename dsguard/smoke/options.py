"""The smoke stage's settings, checked before the dataset is read."""

import importlib.util
import math
import os
import shutil
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from dsguard.core.errors import UsageError

if TYPE_CHECKING:
    from dsguard.core.trainer_config import TrainerConfig

Code = str | Callable[..., Any]
"""A function, or its name: `file.py:build` or `package.module:build`."""


class _Unchosen(int):
    """A default, which a trainer's config can replace. The same number from the user cannot be."""


DATA, SCRATCH = "{data}", "{tmp}"
DEFAULT_RANKS = 2
DEFAULT_BATCH_SIZE = _Unchosen(2)
DEFAULT_TIMEOUT = 120.0
HOW_TO_GET_TORCH = "`pip install torch torchvision`, or `pip install '.[smoke]'` in a checkout"


class SmokeOptions(Struct, frozen=True):
    model: Code | None = None
    step: Code | None = None
    command: Sequence[str] = ()
    device: str = "auto"
    ranks: int = DEFAULT_RANKS
    steps: int | None = None
    """None: as many as the chosen images need."""
    batch_size: int = DEFAULT_BATCH_SIZE
    """Images for each rank."""
    drop_last: bool = False
    amp: bool = False
    find_unused_parameters: bool = False
    timeout: float = DEFAULT_TIMEOUT
    seed: int = 0
    raw: bool = False
    python: str | None = None
    """The interpreter for `model`, if it is not dsguard's."""

    def __post_init__(self) -> None:
        from dsguard.core.options import DEVICES, at_least, one_of

        force_setattr(self, "device", one_of("--device", self.device, DEVICES))
        at_least("--ranks", self.ranks, 1)
        at_least("--steps", self.steps, 2)  # DDP and stale graphs complain only in the second
        at_least("--batch-size", self.batch_size, 1)
        at_least("--seed", self.seed, 0)
        if self.seed >= 2**32:
            raise UsageError(f"--seed must be under 2**32, not {self.seed}")
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf):
            raise UsageError(f"--timeout must be a number of seconds above 0, not {self.timeout!r}")
        if self.command and not (self.model is None and self.step is None):
            raise UsageError("a training command brings its own model: leave out --model and --step")
        if self.step is not None and self.model is None:
            raise UsageError("--step adapts the model that --model builds: pass both")
        for flag, code in (("--model", self.model), ("--step", self.step)):
            if code is not None and not callable(code):
                _check_name(flag, code)
        if self.python is not None:
            self._check_python(self.python)

    def _check_python(self, python: str) -> None:
        if self.model is None:
            other = ": a training command names its own" if self.command else ""
            raise UsageError(f"--python is the interpreter for --model{other or ': pass both'}")
        if callable(self.model) or callable(self.step):
            raise UsageError('a function cannot be sent to another interpreter: name it, as model="file.py:name"')
        if (found := shutil.which(os.path.expanduser(python))) is None:
            raise UsageError(f"--python {python}: there is no such program")
        force_setattr(self, "python", found)

    def as_configured(self, config: "TrainerConfig | None") -> "SmokeOptions":
        """With the batches of a trainer's config. A command makes its own."""
        size, drop_last = int(self.batch_size), self.drop_last
        if config and config.batch_size and config.batch_size > 0 and self.batch_size is DEFAULT_BATCH_SIZE:
            size = max(1, config.batch_size // self.ranks) if config.is_batch_shared else config.batch_size
        return replace(
            self, batch_size=size, drop_last=drop_last or bool(config and config.drop_last and not self.command)
        )

    @property
    def mode(self) -> Literal["built-in", "model", "command"]:
        return "command" if self.command else "built-in" if self.model is None else "model"

    def require_packages(self) -> None:
        """Without importing them. With a command or `python`, torch need only be in that interpreter."""
        if os.name != "posix":
            raise UsageError("the smoke stage needs Linux or macOS: on Windows, run it under WSL")
        if not (self.command or self.python) and (missing := missing_packages()):
            raise UsageError(f"the smoke stage needs {' and '.join(missing)}: run {HOW_TO_GET_TORCH}")

    def mentions(self, placeholder: str) -> bool:
        return any(placeholder in word for word in self.command)


def _check_name(flag: str, name: object) -> None:
    source, _, function = name.rpartition(":") if isinstance(name, str) else ("", "", "")
    if not source or not all(part.isidentifier() for part in function.split(".")):
        raise UsageError(f"{flag} must name a function, as file.py:name or package.module:name, not {name!r}")
    from dsguard.smoke.planning.plan import names_a_file  # here, since every command imports this module

    if names_a_file(source) and not os.path.isfile(os.path.expanduser(source)):
        raise UsageError(f"{flag} {name}: there is no file {source}")


def missing_packages() -> list[str]:
    return [name for name in ("torch", "torchvision") if importlib.util.find_spec(name) is None]
