"""Rules for the operations that move numbers about, or combine them across positions."""

from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from gaugelib.networks.symmetry.tracing.graph import ZERO
from gaugelib.networks.symmetry.tracing.laws import EXTREME, OPAQUE, linear
from gaugelib.networks.symmetry.tracing.tracer import Labels, NotUnderstood, Tracer, compressed

COPYING = """copy cat stack repeat roll flip index index_select gather index_put index_copy scatter
    masked_scatter masked_select pixel_shuffle pixel_unshuffle channel_shuffle im2col
    reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d""".split()
SPATIAL = ("avg_pool", "max_pool", "upsample_", "constant_pad_nd")


def cast(t: Tracer, x: torch.Tensor, dtype: torch.dtype | None = None, **_: Any) -> Labels:
    is_rounded = x.is_floating_point() and dtype and not dtype.is_floating_point
    return t.pointwise(OPAQUE, t.labels(x)) if is_rounded else t.labels(x)


def copy_about(t: Tracer, func: Any, args: Any, options: Any) -> Labels | int:
    """An operation that only copies numbers can do the same to their labels."""
    if t.operation in ("cat", "stack") and (joined := _more_positions(t, *args)) is not None:
        return joined
    adds_up = t.operation == "index_put" and any(args[3:]) or "reduce" in options
    if adds_up or t.operation == "scatter" and not torch.is_tensor(args[3]):
        raise NotUnderstood
    data = tree_leaves(args[0])[0]

    def as_labels(x: torch.Tensor) -> torch.Tensor:
        if x.dtype == data.dtype or x.is_floating_point():
            return torch.from_numpy(np.broadcast_to(t.labels(x), x.shape).astype(np.float64))
        t.pin([t.labels(x)])  # an index
        return x

    moved = func(*tree_map_only(torch.Tensor, as_labels, args), **options)
    return compressed(moved.numpy().astype(np.int64)) if moved.numel() else ZERO


def _more_positions(t: Tracer, pieces: list[torch.Tensor], axis: int = 0) -> Labels | None:
    """Pieces that are joined along their positions, as a class token is, share one space."""
    pieces = [x if t.operation == "cat" else x.unsqueeze(axis) for x in pieces if x.numel()]
    labels = [t.labels(x) for x in pieces]
    if any(each.shape[axis] > 1 for each in labels) or all(each.size == 1 for each in labels):
        return None
    if all(np.array_equal(each, labels[0]) for each in labels):
        return labels[0]
    return t.pointwise(linear(*[None] * len(labels)), *labels, constants=t.fixed(*pieces))


def add_along(t: Tracer, x: torch.Tensor, dim: int, *others: Any, **_: Any) -> Labels:
    """A running sum, or a sum into chosen places, is linear if it runs along positions."""
    parts = [t.labels(each) for each in (x, *others[1:])]
    if any(each.shape[dim] > 1 for each in parts):
        raise NotUnderstood
    return t.pointwise(linear(*[None] * len(parts)), *parts)


def over_positions(t: Tracer, func: Any, args: Any, options: Any) -> Labels:
    """Pooling, resizing and padding treat each channel by itself, unless they run across them."""
    labels = t.labels(args[0])
    ones = tree_leaves(func(torch.ones_like(args[0]), *args[1:], **options))[0]
    if any(n > 1 and n != m for n, m in zip(labels.shape, ones.shape, strict=True)):
        raise NotUnderstood
    if t.operation == "constant_pad_nd" and any(args[2:]):
        return t.pointwise(OPAQUE, labels)
    if "max" in t.operation:
        return t.pointwise(EXTREME, labels)
    is_average = (ones - 1).abs().max() < 1e-12
    return labels if is_average else t.pointwise(linear(None), labels)
