"""Rules for the operations that multiply and sum: matrices, convolutions and attention."""

import numpy as np
import torch

from gaugelib.networks.symmetry.tracing.graph import ZERO, Axis, Step, Wires
from gaugelib.networks.symmetry.tracing.laws import PRODUCT, Law
from gaugelib.networks.symmetry.tracing.tracer import (
    Labels,
    NotUnderstood,
    Tracer,
    Weight,
    along,
    distinct_rows,
    idle,
)

#: A softmax over positions ignores a shift that they share.
SOFTMAX = Law(slopes=(0.0,))


def matmul(t: Tracer, a: torch.Tensor, b: torch.Tensor) -> Labels:
    if a.ndim == 1 or b.ndim == 1:
        product = matmul(t, a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
        return product.reshape(product.shape[2 - a.ndim : b.ndim])
    if (weight := t.weight(b)) and not (t.weight(a) and len(weight.long_axes) < 2):
        return _times_matrix(t, t.labels(a), b, weight)
    if weight := t.weight(a):
        return _times_matrix(t, t.labels(b.mT), a.mT, weight).swapaxes(-1, -2)
    left, right = t.labels(a), t.labels(b)
    for labels in (left, right):
        if doubt := t.unknowns.get(int(labels.max())):
            raise NotUnderstood(doubt)
        maker = t.graph.maker(labels.max())
        if isinstance(maker, Axis) and maker.role == "table":
            raise NotUnderstood(f"{maker.name!r} is rearranged before it is used as a matrix")
    if left.shape[-1] > 1 or right.shape[-2] > 1:
        return contract(t, left, right.swapaxes(-1, -2))
    if left.shape[-2] > 1:  # the positions are mixed from the right
        return _mix(t, right.swapaxes(-1, -2), left.swapaxes(-1, -2), b.mT, a.mT).swapaxes(-1, -2)
    return _mix(t, left, right, a, b)


def affine(
    t: Tracer,
    bias: torch.Tensor,
    a: torch.Tensor,
    b: torch.Tensor,
    beta: float = 1,
    alpha: float = 1,
) -> Labels:
    product = matmul(t, a, b)
    return t.plus(product, bias, slope=beta / alpha) if beta else product


def _times_matrix(t: Tracer, labels: Labels, W: torch.Tensor, weight: Weight) -> Labels:
    """W is a view of a weight, with the axis that reads before the axis that writes."""
    axes = weight.long_axes if len(weight.shape) > 2 else list(range(len(weight.shape)))
    if len(weight.shape) == len(axes) == 3:
        t.graph.stacked[weight.name] = weight.shape[0]
        axes = axes[1:]
    if len(axes) != 2:
        raise NotUnderstood(f"{weight.name!r} is used as a matrix, and has another shape")
    height, width = (weight.shape[axis] for axis in axes)

    def steps_like(rows: int, columns: int) -> bool:
        strides = [(rows, width, height), (columns, 1, width)]
        return all(W.shape[d] == 1 or W.stride(d) == s and W.shape[d] <= n for d, s, n in strides)

    row, column = divmod(int(W.storage_offset()) % (height * width), width)
    d_in, d_out, rows = W.shape[-2], W.shape[-1], None
    if steps_like(rows=-1, columns=-2):  # as in nn.Linear
        axes, starts = axes[::-1], (column, row)
        if d_out < height and axes[1] == 0:  # each part of a packed matrix may read its own vector
            rows = (row, row + d_out)
    elif steps_like(rows=-2, columns=-1):
        starts = (row, column)
    else:
        raise NotUnderstood(f"{weight.name!r} is rearranged before it is used as a matrix")
    parts = slice(starts[0], starts[0] + d_in), slice(starts[1], starts[1] + d_out)
    return along(_read(t, labels, weight, axes, parts, rows), -1, labels.ndim)


def _read(
    t: Tracer,
    labels: Labels,
    weight: Weight,
    axes: list[int],
    parts: tuple[slice, slice],
    rows: tuple[int, int] | None,
    padded: bool = False,
) -> Wires:
    """Join the last axis of `labels` to a matrix, and return the wires that the matrix writes."""
    reads = t.graph.axis(weight.name, axes[0], weight.shape[axes[0]], "reads", rows)
    writes = t.graph.axis(weight.name, axes[1], weight.shape[axes[1]], "writes")
    t.use(reads, writes)
    pairs = np.broadcast_arrays(labels, reads.wires[parts[0]])
    first, _ = distinct_rows(pairs[::-1])
    # The zeros that pad a convolution's input would not move with a shift.
    tags = {
        "written": writes.wires[parts[1]],
        "padded": padded,
        "layer": weight.name.rpartition(".")[0],
    }
    inputs = [each.ravel()[first] for each in pairs]
    t.graph.add(Step("read", t.says, inputs, axes=(reads, writes), tags=tags))
    return writes.wires[parts[1]]


def convolution(
    t: Tracer, x: torch.Tensor, W: torch.Tensor, bias: torch.Tensor | None, *options: list
) -> Labels:
    _, padding, _, transposed, _, groups = options
    labels, weight = t.labels(x), t.weight(W)
    if not weight or weight.shape[:2] != W.shape[:2]:
        raise NotUnderstood(t.unknowns.get(int(t.labels(W).max()), ""))
    count = int(groups)  # type: ignore[call-overload]
    if count > 1 and W.shape[:2] == (count, 1):  # each channel has a filter of its own
        t.graph.filters.add(weight.name)
        return t.plus(t.gain(labels, weight, 0, along(np.arange(count), 1, x.ndim)), bias, 1)
    if count > 1 and transposed:
        raise NotUnderstood
    channels = np.moveaxis(labels, 1, -1)
    channels = np.broadcast_to(channels, (*channels.shape[:-1], x.shape[1]))
    axes, written = [0, 1] if transposed else [1, 0], []
    size = W.shape[axes[1]] // count
    for group, part in enumerate(np.split(channels, count, axis=-1)):
        rows = (group * size, (group + 1) * size)
        parts, padded = (slice(None), slice(*rows)), any(padding) or bool(transposed)
        written.append(_read(t, part, weight, axes, parts, rows if count > 1 else None, padded))
    return t.plus(along(np.concatenate(written), 1, x.ndim), bias, 1)


def contract(t: Tracer, a: Labels, b: Labels) -> Labels:
    """Sum a times b along their last axes. Each different pair of vectors gets one new wire."""
    if a.shape[-2] > 1 or b.shape[-2] > 1:
        raise NotUnderstood
    return sum_of_products(t, *np.broadcast_arrays(a, b))


def sum_of_products(t: Tracer, a: Labels, b: Labels) -> Labels:
    first, which = distinct_rows([*a.reshape(-1, a.shape[-1]).T, *b.reshape(-1, a.shape[-1]).T])
    inputs = [each.reshape(-1, a.shape[-1])[first].ravel() for each in (a, b)]
    step = t.graph.add(Step("contract", t.says, inputs), len(first))
    scores, step.out = step.out[which], step.out.repeat(a.shape[-1])
    return scores.reshape(*a.shape[:-1], 1)


def _mix(
    t: Tracer, shares: Labels, values: Labels, A: torch.Tensor | None, V: torch.Tensor
) -> Labels:
    """Sum the values V over positions, with the shares A. Attention's shares add up to 1."""
    if (V - V[..., :1, :]).abs().max() <= 1e-12 * V.abs().max():
        _doubt_idle_attention(t, shares, values)
    totals = torch.ones(1) if A is None else A.sum(dim=-1)
    law = PRODUCT._replace(slopes=(None, 1.0 if (totals - 1).abs().max() < 1e-9 else None))
    return t.pointwise(law, shares, values, tags={"carrier": 1})


def _doubt_idle_attention(t: Tracer, shares: Labels, values: Labels) -> None:
    step = t.graph.maker(shares.max())
    while isinstance(step, Step) and step.kind == "pointwise":
        step = t.graph.maker(max(each.max() for each in step.inputs))
    if isinstance(step, Step) and step.kind == "contract" and values.max() > ZERO:
        t.pin([*step.inputs, values], doubt=idle("attention has nothing to choose from"))


def attention(
    t: Tracer, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *_: object, **options: object
) -> Labels:
    def for_each_query_head(x: torch.Tensor) -> Labels:
        labels = t.labels(x)
        return labels.repeat(q.shape[1] // x.shape[1], axis=1) if labels.shape[1] > 1 else labels

    scores = contract(t, t.labels(q), for_each_query_head(k))
    if isinstance(mask := options.get("attn_mask"), torch.Tensor):
        scores = t.plus(scores, mask)
    if (values := for_each_query_head(v)).shape[-2] > 1:
        raise NotUnderstood
    return _mix(t, t.pointwise(SOFTMAX, scores), values, None, v)


def embedding(t: Tracer, table: torch.Tensor, ids: torch.Tensor, *_: object) -> Labels:
    if (labels := t.labels(table[:1] if t.weight(table) else table)).shape[0] > 1:
        raise NotUnderstood
    return along(labels.ravel(), -1, ids.ndim + 1)
