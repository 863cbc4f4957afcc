"""Carrying out a change of gauge on the weights: D on whoever writes, D^-1 on whoever reads."""

from collections import ChainMap
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from gaugelib.geometry.families import Coordinates

Map = Callable[[torch.Tensor], torch.Tensor]
#: New values by name, in front of the model's own.
Weights = ChainMap[str, Any]


class Obstacle(ValueError):
    """What stands in the way of a gauge."""


class Leg(NamedTuple):
    """The axis of a tensor that faces the vector, and where along it each copy of it lies.

    A leg that ``writes`` is multiplied by D, one that ``reads`` by D^-T, and one that reads a
    ``normalised`` vector by the rotation in D. For a shift, one ``adds`` and others ``subtract``.
    A batch norm undoes a stretch by its ``variance``, which has an `epsilon`, and the ``signs``
    by its gain.
    """

    role: str
    name: str
    axis: int
    copies: tuple[Coordinates, ...]
    bias: str = ""
    epsilon: float = 0.0


class Norm(NamedTuple):
    """A norm whose gain, which is its weight plus `offset`, can be folded into its readers."""

    gain: str
    offset: float
    biases: tuple[Leg, ...]
    readers: tuple[Leg, ...]
    foldable: bool


class Plan(NamedTuple):
    """For each group of the site's coordinates, the legs that its part of a gauge acts on."""

    parts: tuple[tuple[Coordinates, tuple[Leg, ...]], ...]
    norms: tuple[Norm, ...] = ()
    epsilons: tuple[str, ...] = ()


def is_monomial(D: torch.Tensor) -> bool:
    """Say whether D only reorders and rescales the coordinates."""
    return int(D.count_nonzero()) == len(D) and bool(D.any(dim=1).all())


def multiplier(D: torch.Tensor, *, dual: bool = False) -> Map:
    """Return the map that applies D, or its inverse transpose, along a tensor's last axis."""
    if not is_monomial(D):
        M = torch.linalg.inv_ex(D).inverse if dual else D.T  # a singular block fails its test
        return lambda x: x @ M
    rows, columns = D.nonzero().T  # seconds quicker than a product, on a wide layer
    factors = D[rows, columns] ** (-1 if dual else 1)
    return lambda x: x[..., columns].mul_(factors)


def apply(plan: Plan, change: torch.Tensor, before: Weights) -> Weights:
    """Return the weights after a gauge, which is a matrix, or a shift, which is a vector."""
    weights = before.new_child()

    def edit(leg: Leg, function: Map) -> None:
        x = weights[leg.name].detach().movedim(leg.axis, -1)
        if leg.copies == (tuple(range(x.shape[-1])),):
            x = function(x)
        else:
            x, index = x if leg.name in weights.maps[0] else x.clone(), torch.tensor(leg.copies)
            x[..., index] = function(x[..., index])
        weights[leg.name] = x.movedim(-1, leg.axis)

    for coordinates, legs in plan.parts:
        index = torch.tensor(coordinates)
        if change.ndim == 1:
            for leg in legs:
                if leg.role == "adds":
                    edit(leg, change[index].add)
                else:  # W h + b = W (h + t) + (b - W t)
                    W = weights[leg.name].detach().movedim(leg.axis, -1)
                    moved = W[..., torch.tensor(leg.copies)] @ change[index]
                    weights[leg.bias] = weights[leg.bias].detach() - moved.flatten(1).sum(dim=1)
            continue
        D = change if len(index) == len(change) else change[index][:, index]
        maps = {"writes": multiplier(D)}
        if any(leg.role == "reads" for leg in legs):
            maps["reads"] = multiplier(D, dual=True)
        if plan.norms or any(leg.role == "normalised" for leg in legs):
            Q, scale = _rotation_and_scale(D)
            maps["normalised"] = multiplier(Q)
            if abs(scale - 1) > 1e-12:  # a norm is blind to scale but for its epsilon
                weights.update({name: weights[name] * scale**2 for name in plan.epsilons})
            if not torch.allclose(Q, torch.eye(len(Q)).to(Q), rtol=0, atol=1e-12):
                _fold(plan.norms, Q, weights, edit)
        for leg in legs:
            if leg.role == "variance":
                edit(leg, partial(_stretch_variance, D.diagonal(), leg.epsilon))
            elif leg.role == "signs":
                edit(leg, D.diagonal().sign().mul)
            else:
                edit(leg, maps[leg.role])
    return weights


def _stretch_variance(s: torch.Tensor, epsilon: float, variance: torch.Tensor) -> torch.Tensor:
    return s**2 * variance + (s**2 - 1) * epsilon  # the sum with epsilon grows by s^2


def _rotation_and_scale(D: torch.Tensor) -> tuple[torch.Tensor, float]:
    """Return Q and c if D is cQ or cQ + 1u^T. A norm then turns D h into Q times its old result."""
    d, identity = len(D), torch.eye(len(D)).to(D)
    centred = D - D.mean(dim=0) - D.mean(dim=1, keepdim=True) + D.mean()
    for part, rank, rest in [(D, d, 0), (centred, d - 1, 1 / d)]:
        scale = float(part.norm()) / rank**0.5
        Q = part / scale + rest
        if torch.allclose(Q @ Q.T, identity, rtol=0, atol=1e-4):  # the outputs judge the rest
            return Q, scale
    raise Obstacle("a normalisation reads the vector, and cannot undo a stretch")


def _fold(
    norms: tuple[Norm, ...], Q: torch.Tensor, weights: Weights, edit: Callable[[Leg, Map], None]
) -> None:
    """Move each gain g into the readers and turn them by Q: W(g x + b) = W g Q^T (Q x + Q b/g)."""
    for norm in norms:
        if not norm.foldable:
            raise Obstacle(f"the gain {norm.gain!r} cannot be folded into what reads it")
    for norm in norms:
        stored = weights[norm.gain].detach()
        g = stored.flatten() + norm.offset
        weights[norm.gain] = torch.full_like(stored, 1 - norm.offset)
        for leg in norm.biases:
            edit(leg, multiplier(Q / torch.where(g == 0, 1, g)))
        for leg in norm.readers:
            edit(leg, multiplier(Q * g))
