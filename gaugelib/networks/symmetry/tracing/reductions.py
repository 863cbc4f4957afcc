"""Rules for sums, maxima and softmaxes, and for norms, whether built in or written out."""

from typing import Any

import numpy as np
import torch

from gaugelib.networks.symmetry.tracing.graph import FIXED, Step
from gaugelib.networks.symmetry.tracing.laws import EXTREME, OPAQUE, ROOT, SQUARE, Law, linear
from gaugelib.networks.symmetry.tracing.products import SOFTMAX, sum_of_products
from gaugelib.networks.symmetry.tracing.tracer import (
    Labels,
    NotUnderstood,
    Tracer,
    along,
    distinct_rows,
)

LAWS = {"sum": linear(None), "mean": linear(1.0), "logsumexp": Law(slopes=(1.0,))}
LAWS |= dict.fromkeys(["amax", "amin", "max", "min"], EXTREME)
#: x / sqrt(variance), which is linear in x.
STANDARDISE = Law((1, -0.5), (1, None), (None, None), (True, False))


def reduce(
    t: Tracer, x: torch.Tensor, dim: Any = None, keepdim: bool = False, **more: Any
) -> Labels:
    """Over positions this treats each coordinate by itself. Over coordinates it joins them."""
    labels, dims, law = t.labels(x), _dims(dim, x.ndim), LAWS[t.operation]
    if not _joins_coordinates(labels, dims):
        return _shaped(t.pointwise(law, labels), dims, keepdim)
    if t.operation in ("max", "min") and dim is not None:
        t.pin([labels])  # it also tells which coordinate won
    maker = t.graph.maker(labels.max())
    if (
        law.is_linear
        and isinstance(maker, Step)
        and _squares(maker)
        and labels.min() >= maker.out[0]
    ):
        return _shaped(
            _sum_of_squares(t, maker.inputs[0][labels - maker.out[0]], dims), dims, keepdim
        )
    groups = _groups(labels, dims)
    first, _ = distinct_rows(columns := np.broadcast_arrays(labels, groups))
    tags = {"mean": t.operation == "mean", "local": _is_local(labels, x, dims)}
    step = Step("total", t.says, [columns[0].ravel()[first]], law=law, tags=tags)
    totals = t.graph.add(step, int(groups.max()) + 1).out
    step.out = totals[columns[1].ravel()[first]]
    return _shaped(totals[groups], dims, keepdim)


def length(
    t: Tracer, x: torch.Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, **_: Any
) -> Labels:
    labels, dims = t.labels(x), _dims(dim, x.ndim)
    if not _joins_coordinates(labels, dims):
        return _shaped(t.pointwise(Law((1,), (0,)), labels), dims, keepdim)
    if order != 2:
        raise NotUnderstood
    return _shaped(t.pointwise(ROOT, _sum_of_squares(t, labels, dims)), dims, keepdim)


def variance(
    t: Tracer, x: torch.Tensor, dim: Any = None, *, keepdim: bool = False, **_: Any
) -> Labels:
    labels, dims = t.labels(x), _dims(dim, x.ndim)
    if _joins_coordinates(labels, dims):
        labels = _sum_of_squares(
            t, _centre(t, labels, _groups(labels, dims), _is_local(labels, x, dims)), dims
        )
    else:
        labels = t.pointwise(SQUARE._replace(slopes=(0.0,)), labels)
    return _shaped(t.pointwise(ROOT, labels) if t.operation == "std" else labels, dims, keepdim)


def softmax(t: Tracer, x: torch.Tensor, dim: int, *_: Any) -> Labels:
    if (labels := t.labels(x)).shape[dim] == 1:
        return t.pointwise(SOFTMAX, labels)
    groups = _groups(labels, _dims(dim, x.ndim))
    return t.step("pointwise", [_centre(t, labels, groups, True)], groups, law=OPAQUE)


def layer_norm(
    t: Tracer, x: torch.Tensor, shape: list[int], gain: Any, bias: Any, eps: float
) -> Labels:
    labels, dims = t.labels(x), tuple(range(x.ndim - len(shape), x.ndim))
    groups = _groups(labels, dims)
    centred = _centre(t, labels, groups, _is_local(labels, x, dims))
    return t.plus(t.times(_normalise(t, centred, groups, eps), gain), bias)


def rms_norm(t: Tracer, x: torch.Tensor, shape: list[int], gain: Any, eps: float | None) -> Labels:
    labels = t.labels(x)
    groups = _groups(labels, tuple(range(x.ndim - len(shape), x.ndim)))
    return t.times(_normalise(t, labels, groups, 1e-16 if eps is None else eps), gain)


def group_norm(t: Tracer, x: torch.Tensor, gain: Any, bias: Any, *options: Any) -> Labels:
    _, channels, _, count, eps = options
    groups = along(np.arange(channels) // (channels // count), 1, x.ndim)
    centred = _centre(t, t.labels(x), groups, x.ndim == 2)
    return t.plus(t.times(_normalise(t, centred, groups, eps), gain, 1), bias, 1)


def batch_norm(
    t: Tracer, x: torch.Tensor, gain: Any, bias: Any, mean: Any, variances: Any, *options: Any
) -> Labels:
    labels, (from_batch, _, eps) = t.labels(x), options
    if from_batch:  # as in an instance norm, each channel is a group
        labels = _normalise(t, t.step("pointwise", [labels], law=linear(0.0)), labels, eps)
    elif weight := t.weight(variances):
        t.graph.offsets[weight.name] = eps
        spread = along(t.graph.axis(weight.name, 0, len(variances), "variance").wires, 1, x.ndim)
        # In training the batch's own variance undoes any stretch, so none may pass to the gain.
        labels = t.pointwise(STANDARDISE, t.plus(labels, mean, 1, -1), spread, tags={"unit": True})
    else:
        raise NotUnderstood
    return t.plus(t.times(labels, gain, 1), bias, 1)


def written_out_norm(t: Tracer, a: Labels, b: Labels) -> Labels | None:
    """Return the result if this operation takes a vector's own mean off it, or its own length."""
    step = t.graph.maker(b.max())
    if t.operation == "sub" and isinstance(step, Step) and step.tags.get("mean"):
        return _centre(t, a, b, step.tags["local"]) if _same(step.inputs[0], a) else None
    if t.operation == "mul" and a.size < b.size:
        a, b = b, a
    return _divided_by_length(t, a, b) if t.operation in ("mul", "div") else None


def _divided_by_length(t: Tracer, x: Labels, summary: Labels) -> Labels | None:
    step = t.graph.maker(summary.max())
    # Walk back through the root, the epsilon and the like, to a sum of squares.
    degree, eps, eps_degree = 1.0 if t.operation == "mul" else -1.0, 0.0, 1.0
    while isinstance(step, Step) and step.kind == "pointwise" and len(step.inputs) == 1:
        if "adds" in step.tags:
            eps, eps_degree = step.tags["adds"], degree
        degree *= step.law.degrees[0] or 1
        step = t.graph.maker(step.inputs[0].max())
    if not (isinstance(step, Step) and step.kind == "contract" and degree == -0.5):
        return None
    if not all(_same(_uncentred(t, each), _uncentred(t, x)) for each in step.inputs):
        return None
    return _normalise(t, x, summary, eps, power=-1 / eps_degree)


def _normalise(t: Tracer, x: Labels, groups: Labels, eps: float, power: float = 2) -> Labels:
    """A norm is blind to scale if its epsilon, which the layer must hold, grows by this `power`."""
    tags: dict[str, Any] = {"power": power}
    if eps:
        name = t.layers[-1][1].get(eps)
        tags["epsilon"] = t.graph.axis(name, 0, 1, "epsilon").wires[0] if name else FIXED
    return t.step("normalise", [x], groups, tags=tags)


def _centre(t: Tracer, x: Labels, groups: Labels, local: bool) -> Labels:
    return t.step("centre", [x], groups, tags={"local": local})


def _uncentred(t: Tracer, x: Labels) -> Labels:
    step = t.graph.maker(x.max())
    return _uncentred(t, step.inputs[0]) if isinstance(step, Step) and step.kind == "centre" else x


def _same(a: Labels, b: Labels) -> bool:
    return np.array_equal(np.unique(a), np.unique(b))


def _squares(step: Step) -> bool:
    if step.kind != "pointwise" or step.constants is not None:
        return False
    is_product = step.law.linear_in == (True, True) and np.array_equal(
        step.inputs[0], step.inputs[1]
    )
    return is_product or (step.law.degrees, step.law.parities) == ((2,), (0,))


def _sum_of_squares(t: Tracer, labels: Labels, dims: tuple[int, ...]) -> Labels:
    kept = [1 if axis in dims else size for axis, size in enumerate(labels.shape)]
    rows = np.moveaxis(labels, dims, range(-len(dims), 0)).reshape(int(np.prod(kept)), -1)
    return sum_of_products(t, rows, rows).reshape(kept)


def _dims(dim: Any, ndim: int) -> tuple[int, ...]:
    dims = [dim] if isinstance(dim, int) else dim or range(ndim)
    return tuple(each % ndim for each in dims) if ndim else ()


def _joins_coordinates(labels: Labels, dims: tuple[int, ...]) -> bool:
    return any(labels.shape[axis] > 1 for axis in dims)


def _is_local(labels: Labels, x: torch.Tensor, dims: tuple[int, ...]) -> bool:
    """Say whether a mean is over coordinates alone, and not over positions as well."""
    is_whole = all(labels.shape[axis] == x.shape[axis] for axis in dims)
    return is_whole and len(np.unique(labels)) == labels.size


def _groups(labels: Labels, dims: tuple[int, ...]) -> Labels:
    firsts = labels.min(axis=dims, keepdims=True)
    return distinct_rows([firsts])[1].reshape(firsts.shape)


def _shaped(labels: Labels, dims: tuple[int, ...], keepdim: bool) -> Labels:
    return labels if keepdim else labels.squeeze(dims)
