"""Finding the loss in whatever a model or a step returns."""

from collections.abc import Mapping

from torch import Tensor

from dsguard.smoke.probe.operations import tensors_in


def named_losses(output: object) -> dict[str, object]:
    """Beside entries called losses, a dict may hold predictions, as those of transformers do."""
    if not isinstance(output, Mapping):
        return {"the loss": output} if output is None or isinstance(output, Tensor) else {}
    entries = {str(name): value for name, value in output.items()}
    if not any("loss" in name.lower() for name in entries):
        return entries
    return {name: value for name, value in entries.items() if "loss" in name.lower() or _is_scalar(value)}


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and value.dim() == 0


def total_of(losses: Mapping[str, object]) -> Tensor | None:
    """An entry may be a list of losses, or one for each box, of which there may be none."""
    means = [part.float().sum() / max(1, part.numel()) for part in tensors_in(losses)]
    return sum(means[1:], means[0]) if means else None
