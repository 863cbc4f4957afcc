"""Gauges that mix coordinates: any matrix, a rotation, or a turn of each rotary pair.

A matrix can act on a block of coordinates if only linear steps touch them, and treat them alike.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch

from gaugelib.geometry.families import Block, family
from gaugelib.geometry.gauges import haar_orthogonal, random_gauge
from gaugelib.geometry.validation import Floats
from gaugelib.networks.symmetry.actions import Leg, Weights
from gaugelib.networks.symmetry.kinds.classes import Classes, Linear, Link, gather, join, written_by
from gaugelib.networks.symmetry.kinds.diagonals import Scaling, overall_scale
from gaugelib.networks.symmetry.tracing.graph import FIXED, ZERO, Graph, Step, Wires, scrambled


@dataclass(eq=False)
class General(Linear):
    """An invertible matrix for each block, such as each head's values."""

    kind = "general"

    @property
    def shape(self) -> tuple[int, int]:
        return self.legs[0].index.shape[0], self.legs[0].index.shape[2]

    def draw(self, weights: Weights, kappa: float, rng: np.random.Generator) -> torch.Tensor:
        count, size = self.shape
        return torch.from_numpy(np.stack([self._draw(size, kappa, rng) for _ in range(count)]))

    def _draw(self, size: int, kappa: float, rng: np.random.Generator) -> Floats:
        return overall_scale(kappa, rng) * random_gauge(size, kappa, seed=rng)

    def narrowed(self, most: int) -> Self:
        """Return the same gauge on a sample of each block's coordinates, in whole pairs."""
        if (size := self.shape[1]) <= most:
            return self
        pairs = np.sort(np.random.default_rng(0).choice(size // 2, most // 2, replace=False))
        sample = np.column_stack([2 * pairs, 2 * pairs + 1]).ravel()
        return replace(self, legs=[replace(leg, index=leg.index[..., sample]) for leg in self.legs])

    def apply(self, weights: Weights, member: torch.Tensor) -> None:
        self._apply(weights, member, torch.linalg.inv_ex(member).inverse.mT)

    def _apply(self, weights: Weights, B: torch.Tensor, dual: torch.Tensor) -> None:
        for leg in self.legs:
            weights.edit(leg.name, partial(leg.transform, B if leg.power > 0 else dual))

    def _unreached(self, weights: Weights, legs: list[Leg]) -> int:
        """Count the directions of a block that these legs are too narrow to span."""
        tensors = [(leg, leg.part(weights.originals[leg.name])) for leg in legs]
        # A bias is left out, since a shift can move it anywhere and is counted already.
        spanned = sum(
            leg.index.shape[1] * x.numel() // x.shape[leg.axis] for leg, x in tensors if x.ndim > 1
        )
        return max(self.shape[1] - spanned, 0)

    def dimension(self, weights: Weights) -> int:
        count, size = self.shape
        writers, readers = (self._unreached(weights, side) for side in self._sides())
        return count * (size**2 - writers * readers)

    def _sides(self) -> tuple[list[Leg], list[Leg]]:
        return [leg for leg in self.legs if leg.power > 0], [
            leg for leg in self.legs if leg.power < 0
        ]

    def _grams(self, weights: Weights) -> list[torch.Tensor]:
        return [_cross_products(weights, weights, side, self.shape) for side in self._sides()]

    def balance(self, weights: Weights) -> bool:
        """Split the product of readers and writers evenly, by its singular values.

        With P = L L^T for the writers, Q = M M^T for the readers and M^T L = U S V^T, the maps
        S^(1/2) V^T L^+ and S^(1/2) U^T M^+ keep the product and make both P and Q equal to S.
        """
        P, Q = self._grams(weights)
        if self._is_even(weights, P, Q):
            return False
        (L, from_L), (M, from_M) = _root(P), _root(Q)
        U, S, Vh = torch.linalg.svd(M.mT @ L)
        self._apply(weights, S.sqrt()[..., None] * Vh @ from_L, S.sqrt()[..., None] * U.mT @ from_M)
        return True

    def _is_even(self, weights: Weights, P: torch.Tensor, Q: torch.Tensor) -> bool:
        gaps, sizes = (torch.linalg.matrix_norm(each) for each in (P - Q, P + Q))
        return bool((gaps <= 4 * weights.settled(self.legs) * sizes).all())

    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        U, _, Vh = torch.linalg.svd(
            self._constrained(_cross_products(target, weights, legs, self.shape))
        )
        self._apply(weights, U @ Vh, U @ Vh)

    def _constrained(self, B: torch.Tensor) -> torch.Tensor:
        """Return the part of B that a member of this kind can have."""
        return B

    def blocks(self) -> list[Block]:
        return [Block((self.kind,), *self.coordinates(b)) for b in range(self.shape[0])]

    def member_for(self, D: Floats) -> torch.Tensor:
        first = self.legs[0].index[:, 0]
        B = torch.from_numpy(D[first[:, :, None], first[:, None]])
        return B if self.legs[0].power > 0 else torch.linalg.inv_ex(B).inverse.mT


@dataclass(eq=False)
class Rotation(General):
    """An orthogonal matrix, which a norm cannot notice once its gain is folded away."""

    #: Whether a LayerNorm subtracts the mean, so that the vector of ones must stay.
    centred: bool = False

    @property
    def kind(self) -> str:  # type: ignore[override]
        return "centered-rotation" if self.centred else "orthogonal"

    def _draw(self, size: int, kappa: float, rng: np.random.Generator) -> Floats:
        return (
            family(self.kind, size).draw(seed=rng) if self.centred else haar_orthogonal(size, rng)
        )

    def apply(self, weights: Weights, member: torch.Tensor) -> None:
        self._apply(weights, member, member)

    def dimension(self, weights: Weights) -> int:
        count, size = self.shape[0], self.shape[1] - self.centred
        unreached = self._unreached(weights, self.legs)
        return count * (size * (size - 1) - unreached * (unreached - 1)) // 2

    def balance(self, weights: Weights) -> bool:
        return False

    def _constrained(self, B: torch.Tensor) -> torch.Tensor:
        if not self.centred:
            return B
        B = B - B.mean(dim=1, keepdim=True)
        return B - B.mean(dim=2, keepdim=True) + B.abs().mean()

    def seen_at(self, wires: Wires) -> Self | None:
        """Beyond a gain, the rotation shows only once that gain is folded."""
        is_beyond = any(fold.members.holds(wires[0, 0]) for fold in self.folds)
        return None if is_beyond else super().seen_at(wires)

    def member_for(self, D: Floats) -> torch.Tensor:
        first = self.legs[0].index[:, 0]
        return torch.from_numpy(D[first[:, :, None], first[:, None]])


@dataclass(eq=False)
class Rotary(General):
    """A scaled rotation of each pair of a head's coordinates: all that commutes with RoPE."""

    kind = "rotary"

    def _draw(self, size: int, kappa: float, rng: np.random.Generator) -> Floats:
        return overall_scale(kappa, rng) * family("rotary", size).draw(kappa, rng)

    def dimension(self, weights: Weights) -> int:
        return self.shape[0] * self.shape[1]

    def balance(self, weights: Weights) -> bool:
        P, Q = (self._constrained(each) for each in self._grams(weights))
        if self._is_even(weights, P, Q):
            return False
        p, q = (each.diagonal(dim1=1, dim2=2) for each in (P, Q))
        self._apply(
            weights, *(torch.diag_embed(r.nan_to_num(0, 0) ** 0.25) for r in (q / p, p / q))
        )
        return True

    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        B = self._constrained(_cross_products(target, weights, legs, self.shape))
        sizes = B.norm(dim=2, keepdim=True)
        self.apply(weights, (B / sizes).where(sizes > 0, torch.eye(self.shape[1]).to(B)))

    def _constrained(self, B: torch.Tensor) -> torch.Tensor:
        pairs = torch.eye(self.shape[1] // 2).to(B)
        quarter_turn = torch.kron(pairs, torch.tensor([[0, -1], [1, 0]]).to(B))
        return (
            (B + quarter_turn @ B @ quarter_turn.T) / 2 * torch.kron(pairs, torch.ones(2, 2).to(B))
        )

    def seen_at(self, wires: Wires) -> Self | None:
        seen = super().seen_at(wires)
        legs = _paired(seen.legs) if seen else []
        return replace(self, legs=legs) if legs else None

    def member_for(self, D: Floats) -> torch.Tensor:
        return self._constrained(super().member_for(D))


def _cross_products(
    a: Weights, b: Weights, legs: list[Leg], shape: tuple[int, int]
) -> torch.Tensor:
    """Return (blocks, size, size) inner products of a's coordinates with b's.

    They square a condition number, so they are summed in float64, a piece at a time.
    """
    total = torch.zeros(*shape, shape[1], dtype=torch.float64)
    for leg in legs:
        pieces = (leg.rows_of(each[leg.name]).split(4096, dim=2) for each in (a, b))
        for ours, theirs in zip(*pieces, strict=True):
            total.baddbmm_(ours.double(), theirs.double().mT)
    return total


def _paired(legs: list[Leg]) -> list[Leg]:
    """RoPE joins each pair into one class, as consecutive copies. Part them again."""
    if any(leg.index.shape[1] % 2 for leg in legs):
        return []
    pairs = [
        leg.index.reshape(len(leg.index), -1, 2, leg.index.shape[2]).swapaxes(2, 3) for leg in legs
    ]
    return [
        replace(leg, index=x.reshape(*x.shape[:2], -1)) for leg, x in zip(legs, pairs, strict=True)
    ]


def _root(gram: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return L, with L L^T a Gram matrix less its rounding, and the pseudo-inverse of L."""
    squares, axes = torch.linalg.eigh(gram)
    kept = squares > 1e-13 * squares[:, -1:]
    sizes = squares.where(kept, 1).sqrt()
    return axes * (sizes * kept)[:, None], (axes * (kept / sizes)[:, None]).mT


class _Sorted(NamedTuple):
    """Classes of wires that linear steps join, and for each class what it meets."""

    classes: Classes
    free: Wires
    usage: Wires
    constants: Wires
    centred: Wires
    normed: Wires


def sort_linear(graph: Graph, folded: Container[Step] = (), ends: Container[Step] = ()) -> _Sorted:
    """Join wires through linear steps and `folded` gains, but not through `ends`."""
    links: list[Link] = []
    blocked, uses, constants = [np.array([FIXED, ZERO])], written_by(graph), []
    steps = [step for step in graph.steps if step not in ends]
    for number, step in enumerate(steps):
        blocked += step.inputs[1:] if step in folded else stopped_by(step)
        anchor, linked, partners = _linear_parts(step)
        links += [(anchor, each, k) for each, k in linked]
        uses += [(each, scrambled(number, i, *partners)) for i, (each, _) in enumerate(linked)]
        if step.constants is not None:
            constants.append((anchor, step.constants))
    classes = join(graph.size, links)
    centred, normed = (
        classes.holding(s.inputs[0] for s in steps if s.kind == kind)
        for kind in ("centre", "normalise")
    )
    normed |= centred | classes.torn  # a torn vector meets itself, as in a sum of squares
    free = ~classes.holding(blocked)
    return _Sorted(classes, free, classes.summed(uses), classes.summed(constants), centred, normed)


def find_general(graph: Graph) -> list[General]:
    """Return the general and the rotary gauges."""
    classes, free, usage, constants, _, normed = sort_linear(graph)
    plain, twisted = (free & ~normed & each for each in (constants == 0, constants != 0))
    found = [General(*each) for each in gather(graph, classes, plain, usage, least=2)]
    # With one pair to a head the constants are all alike, and the pair is a block by itself.
    lone = plain & (found[0].members.owner < 0) if found else plain
    pairs = (twisted | lone) & classes.holding(graph.inputs_of("contract"))
    for legs, members in gather(graph, classes, pairs, usage):
        if paired := _paired(legs):
            found.append(Rotary(paired, members))
    return found


def find_rotations(graph: Graph, scalings: list[Scaling]) -> list[Rotation]:
    """Return the rotations that exist once these scalings have folded their gains."""
    folds = {gauge.gain.name: gauge for gauge in scalings if gauge.gain}
    folded = [step for step in graph.steps if step.kind == "gain" and step.axes[0].name in folds]
    classes, free, usage, constants, centred, normed = sort_linear(graph, set(folded))
    found = []
    for legs, members in gather(graph, classes, free & normed, usage + constants, least=2):
        names = [step.axes[0].name for step in folded if members.holds(step.out).any()]
        needed = [folds[name] for name in dict.fromkeys(names)]
        found.append(Rotation(legs, members, bool(centred[classes.of[legs[0].wire]]), folds=needed))
    return found


def stopped_by(step: Step) -> list[Wires]:
    """Return the wires that a step forbids to be mixed with others."""
    if step.kind in ("read", "centre", "normalise"):
        return []
    if step.kind == "contract":
        return [step.out]
    stopped = [each for i, each in enumerate(step.inputs) if i not in step.carried]
    return stopped if step.carried else [*stopped, step.out]


def _linear_parts(step: Step) -> tuple[Wires, list[tuple[Wires, int]], list[Wires]]:
    """Return a step's own wires, those that turn with them or against them, and their partners."""
    x = step.inputs[0]
    if step.kind == "read":
        return x, [(step.inputs[1], -1)], []
    if step.kind == "contract":
        return x, [(step.inputs[1], -1)], [step.out]
    if step.kind in ("gain", "centre", "normalise"):
        return step.out, [(x, 1)], [step.groups] if step.groups.size else []
    partners = [each for i, each in enumerate(step.inputs) if i not in step.carried]
    return step.out, [(step.inputs[i], 1) for i in step.carried], partners
