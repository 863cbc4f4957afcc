"""The rule for operations that treat each number by itself."""

from typing import Any

import numpy as np
import torch

from gaugelib.networks.symmetry.tracing.graph import ZERO
from gaugelib.networks.symmetry.tracing.laws import Law, find_law
from gaugelib.networks.symmetry.tracing.reductions import written_out_norm
from gaugelib.networks.symmetry.tracing.tracer import Labels, Tracer, Weight

#: Pointwise, though not every version of torch says so.
UNTAGGED = """hardswish hardsigmoid hardtanh prelu_kernel gelu silu mish elu celu leaky_relu
    softplus softshrink hardshrink threshold masked_fill rsub""".split()
GATED = Law((1, None), (1, None), (None, None), (True, False))


def is_pointwise(func: Any, name: str) -> bool:
    return torch.Tag.pointwise in func.tags or name in UNTAGGED


def pointwise(t: Tracer, func: Any, args: Any, options: Any) -> Labels | int:
    places = [i for i, x in enumerate(args) if torch.is_tensor(x) and not _is_number(t, x)]
    ndim = max((args[i].ndim for i in places), default=0)
    operands = [args[i][(None,) * (ndim - args[i].ndim)] for i in places]
    if t.operation == "mul" and len(operands) == 2:
        for x, factor in (operands, operands[::-1]):
            if t.weight(factor) and not t.weight(x):
                return t.times(t.labels(x), factor)
    labels = [t.labels(x, _shared_axis(t, x, operands)) for x in operands]
    if len(labels) == 2 and not options and (normed := written_out_norm(t, *labels)) is not None:
        return normed
    lasts = [int(each.max()) for each in labels]
    if t.operation == "mul" and any((each == ZERO).all() for each in labels):
        return ZERO
    if unknown := [wire for wire in lasts if wire in t.unknowns]:
        if all(wire in unknown or wire <= ZERO for wire in lasts):
            return unknown[0]
    numbers = [float(x) if torch.is_tensor(x) else x for i, x in enumerate(args) if i not in places]
    key = repr((func, places, [x.dtype for x in operands], numbers, options))
    if key not in t.laws:
        t.laws[key] = _law(func, args, options, places)
    tags = {"adds": numbers[0]} if t.operation == "add" and numbers else {}
    return t.pointwise(t.laws[key], *labels, constants=t.fixed(*operands), tags=tags)


def glu(t: Tracer, x: torch.Tensor, dim: int = -1) -> Labels:
    return t.pointwise(GATED, *map(t.labels, x.chunk(2, dim)))


def offset_weight(t: Tracer, args: Any, options: Any) -> Weight | None:
    """Return the weight if this is ``number + weight``, which some norms use as their gain."""
    if t.operation != "add" or options or not isinstance(args[1], int | float):
        return None
    weight = t.weight(args[0])
    if weight and args[0].shape == weight.shape:
        if t.graph.offsets.setdefault(weight.name, args[1]) == args[1]:
            return weight
    return None


def _law(func: Any, args: Any, options: Any, places: list[int]) -> Law:
    """Try the operation with samples in these places, and its other arguments as they are."""

    def f(*samples: torch.Tensor) -> torch.Tensor:
        given = [x.reshape(()) if torch.is_tensor(x) and x.numel() == 1 else x for x in args]
        for place, sample in zip(places, samples, strict=True):
            given[place] = sample
        return func(*given, **options)

    return find_law(f, [args[i].dtype for i in places])


def _is_number(t: Tracer, x: torch.Tensor) -> bool:
    """A learned temperature counts as a number. The bias of a layer of width 1 does not."""
    if t.is_labelled(x) or x.numel() > 1:
        return False
    return t.operation in ("mul", "div") if t.weight(x) else x.ndim == 0


def _shared_axis(t: Tracer, x: torch.Tensor, operands: list[torch.Tensor]) -> int | None:
    """A table's coordinates run along the same axis as those of the vector that it meets."""
    if (weight := t.weight(x)) and len(weight.long_axes) > 1 and weight.shape == x.shape:
        for other in filter(t.is_labelled, operands):
            varying = np.flatnonzero(np.array(t.labels(other).shape) > 1)
            if len(varying) == 1 and varying[0] in weight.long_axes:
                return int(varying[0])
    return None
