"""The tests that a twin must pass beyond the search's own, which run in eval mode."""

from collections.abc import Iterable

import torch
from torch import nn

from gaugelib.geometry.families import Family
from gaugelib.networks.outputs import largest_error
from gaugelib.networks.symmetry.actions import Map, Obstacle, Plan, Weights, apply, is_monomial
from gaugelib.networks.symmetry.experiments import Place, Replay, outputs_of
from gaugelib.networks.symmetry.plans import written

#: A twin is refused if rounding moves its outputs by this share of their size,
#: and by ten times as much as it moves the model's own.
ROUNDING_LIMIT = 1e-3
MONOMIAL = {"identity", "permutation", "signs", "diagonal", "signed-diagonal"}


def check_rounding(moved: float, own: float, dtype: torch.dtype) -> None:
    """Refuse a twin that is right in exact arithmetic, but not in the model's precision."""
    if not moved <= max(10 * own, ROUNDING_LIMIT):
        raise ValueError(
            f"{dtype} cannot carry this gauge: rounding would move the outputs by {moved:.1e} of "
            f"their size, against {own:.1e} without it. Widen the model, as with model.double(), "
            "or use a milder D. To study the damage, pass allow_rounding=True"
        )


def check_in_own_precision(twin: nn.Module, model: nn.Module, replay: Replay) -> None:
    """Compare the twin as the user will run it with the float64 model."""
    with torch.no_grad():
        moved, own = (
            largest_error(outputs_of(each, replay.inputs), replay.outputs) for each in (twin, model)
        )
    check_rounding(moved, own, next(p.dtype for p in twin.parameters() if p.is_floating_point()))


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
            "twin might break. Find the site with inputs that do, or, if you know that they never "
            "touch this vector or will not run them, pass ignore=site.unseen"
        )


def check_in_training(replay: Replay, weights: Weights, extra: dict[Place, Map]) -> None:
    """Compare the two in training mode, with dropout off and any unseen layers silenced."""
    layers = dict(replay.model.named_modules())
    silenced: dict[Place, Map] = {
        (name, "output"): torch.zeros_like for name in replay.unseen if name in layers
    }
    advice = "for a twin that serves in eval mode only, pass eval_only=True"
    try:
        wanted = replay.run(replay.weights, silenced, training=True)
    except Exception as failure:
        raise Obstacle(
            f"in training mode the model does not run on these inputs ({failure}); {advice}"
        ) from None
    if largest_error(wanted, replay.outputs) > replay.tolerance:  # else it was tested already
        found = replay.run(weights, silenced | extra, training=True)
        if not largest_error(found, wanted) <= replay.tolerance:
            raise Obstacle(f"in training mode the outputs change, even with dropout off; {advice}")


def was_tried(family: Family, D: torch.Tensor, t: torch.Tensor | None) -> bool:
    """Say whether the search's own trials, which are far stronger than D, speak for it."""
    kinds = family.kinds
    if not kinds <= MONOMIAL:
        return True  # a dense gauge passed, so no bend in an activation lies in wait
    if "signed-diagonal" in kinds:
        kinds |= {"signs", "diagonal"}
    entries, shifts = D[D != 0], family.blocks[0].shifts
    uses = {
        "permutation": not D.diagonal().all(),
        "signs": (entries < 0).any(),
        "diagonal": (entries.abs() != 1).any(),
    }
    shift_tried = t is None or shifts == "any" or (t == (t[0] if shifts == "ones" else 0)).all()
    return is_monomial(D) and bool(shift_tried) and all(k in kinds for k in uses if uses[k])


def check_with_other_weights(
    replay: Replay, place: Place, steps: list[tuple[Plan, torch.Tensor]], extra: dict[Place, Map]
) -> None:
    """Repeat the edits on random writers, which take each unit to both sides of any bend.

    On a few inputs a ReLU may stay on, and pass for linear. A true gauge holds for any weights.
    """
    if not all(each.is_floating_point() for each in replay.outputs):
        raise Obstacle("a few inputs cannot show that it keeps the model's integer outputs")
    wiring, vector = replay.wiring, replay.vectors[place]
    writers = wiring.ordered(wiring.space(vector.node, through=True))
    names = [name for op in writers for name, _ in written(wiring, op)]
    rows = vector.values.numel() // vector.values.shape[vector.axis]
    generator = torch.Generator().manual_seed(0)
    for _ in range(1 + 32 // rows):
        noise = {
            name: torch.empty_like(old := replay.weights[name].detach()).normal_(
                0, float(old.abs().max()) or 1.0, generator=generator
            )
            for name in names
        }
        for size in (1, -1, 30, -30):
            before = after = replay.weights.new_child({n: size * x for n, x in noise.items()})
            for plan, change in steps:
                after = apply(plan, change, after)
            moved = largest_error(replay.run(after, extra), replay.run(before, {}))
            if not moved <= 1e3 * replay.tolerance:  # large weights amplify rounding
                raise Obstacle("it holds on these inputs only because they miss some unit's bend")
