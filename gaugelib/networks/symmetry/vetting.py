"""The tests that a twin must pass beyond the search's own, which run in eval mode."""

from collections.abc import Iterable

import torch
from torch import nn

from gaugelib.networks.outputs import Results, largest_error
from gaugelib.networks.replay import Place
from gaugelib.networks.symmetry.actions import Edit, Obstacle, Weights
from gaugelib.networks.symmetry.discovery import Search

#: A twin is refused if rounding moves its outputs by this share of their size,
#: and by ten times as much as it moves the model's own.
ROUNDING_LIMIT = 1e-3


def check_rounding(moved: float, own: float, dtype: torch.dtype) -> None:
    """Refuse a twin that is right in exact arithmetic, but not in the model's precision."""
    if not moved <= max(10 * own, ROUNDING_LIMIT):
        raise ValueError(
            f"{dtype} cannot carry this gauge: rounding would move the outputs by {moved:.1e} of "
            f"their size, against {own:.1e} without it. Widen the model, as with model.double(), "
            "or use a milder D. To study the damage, make the twin with allow_rounding=True"
        )


def check_unseen(unseen: list[str], ignore: Iterable[str], model: nn.Module) -> None:
    """Refuse unless the caller has named each layer that the inputs did not use."""
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    known = dict(model.named_modules()) | dict(model.named_parameters())
    if unknown := [name for name in ignore if name not in known]:
        raise ValueError(f"ignore must name layers or parameters of the model, got {unknown[0]!r}")
    left = [name for name in unseen if not f"{name}.".startswith(tuple(f"{i}." for i in ignore))]
    if left:
        raise ValueError(
            f"these inputs did not use {', '.join(left[:4])}{', ...' if left[4:] else ''}, which a "
            "twin might break. Search with inputs that do, or, if you know that they never "
            "touch this vector or will not run them, name them in ignore= (.unseen lists them all)"
        )


def check_in_training(
    search: Search, evaluated: Results, weights: Weights, extra: dict[Place, Edit], tolerance: float
) -> None:
    """Compare the two in training mode, with dropout off and any unseen layers silenced."""
    replay, layers = search.replay, dict(search.replay.hollow.named_modules())
    silenced: dict[Place, Edit] = {
        (name, "output"): torch.zeros_like for name in search.unseen if name in layers
    }
    advice = "for a twin that serves in eval mode only, pass eval_only=True"
    try:
        wanted = replay.run(None, silenced, training=True)
    except Exception as failure:
        raise Obstacle(
            f"in training mode the model does not run on these inputs ({failure}); {advice}"
        ) from None
    if largest_error(wanted, evaluated) > tolerance:  # or else it was tested already
        found = replay.run(weights, silenced | extra, training=True)
        if not largest_error(found, wanted) <= tolerance:
            raise Obstacle(f"in training mode the outputs change, even with dropout off; {advice}")


def dtype_of(model: nn.Module) -> torch.dtype:
    return next(weight.dtype for weight in model.parameters() if weight.is_floating_point())
