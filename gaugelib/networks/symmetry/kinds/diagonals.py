"""Stretching each coordinate by itself, and flipping its sign.

Let wire w be multiplied by exp(x_w). A sum needs equal x, a product adds them, and tanh needs
x = 0. These are linear equations, and the gauges are their solutions. Signs obey the like, mod 2.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from gaugelib.geometry.families import Block
from gaugelib.geometry.gauges import log_spaced_stretches
from gaugelib.geometry.validation import Floats
from gaugelib.networks.symmetry.actions import Leg, Weights
from gaugelib.networks.symmetry.kinds.classes import Classes, Linear, Link, gather, join
from gaugelib.networks.symmetry.tracing.graph import FIXED, ZERO, Graph, Step, Wires
from gaugelib.networks.symmetry.tracing.laws import Law

#: The terms (k, wires) of equations, one for each entry, whose k x add up to zero.
Equation = Sequence[tuple[float, Wires]]


def overall_scale(kappa: float, rng: np.random.Generator) -> float:
    """Draw a factor that is not near 1. Without it, a volume would pass for invariant."""
    return float(kappa ** (rng.choice([-1, 1]) * rng.uniform(0.1, 0.25)))


@dataclass(eq=False)
class Scaling(Linear):
    """A positive factor for each unit, or one for a whole vector."""

    #: A gain that this gauge, with a sign, can set to 1.
    gain: Leg | None = None
    #: Whether a norm undoes it, so that no weight pays for its shrinking.
    absorbed: bool = False

    def draw(self, weights: Weights, kappa: float, rng: np.random.Generator) -> torch.Tensor:
        n = self.members.shape[1]
        stretches = rng.permutation(log_spaced_stretches(n, kappa if n > 1 else 1))
        factors = torch.from_numpy(overall_scale(kappa, rng) * stretches)
        for leg in self.legs:
            if leg.role == "variance":  # which must not shrink below its epsilon
                least = weights.offsets[leg.name] / leg.take(weights[leg.name]).amin(dim=(0, 1, 3))
                factors = factors.maximum((least * (1 + 1e-6)) ** (1 / leg.power))
        return factors

    def apply(self, weights: Weights, member: torch.Tensor) -> None:
        for leg in self.legs:
            weights.edit(leg.name, partial(leg.multiply, member**leg.power))

    def fold(self, weights: Weights) -> None:
        """Move the gain into the weights beside it: W (g x + b) = (W g) (x + b / g)."""
        assert self.gain
        weights.folded.add(self.gain.name)
        g = self.gain.take(weights[self.gain.name]).flatten().clone()
        for leg in self.legs:
            if leg is self.gain:
                weights.edit(leg.name, torch.ones_like)
            else:
                is_beside = leg.power * self.gain.power > 0
                weights.edit(
                    leg.name, partial(leg.multiply, 1 / g.where(g != 0, 1) if is_beside else g)
                )

    def dimension(self, weights: Weights) -> int:
        return 0 if self.changes_epsilon else self.members.shape[1]

    def balance(self, weights: Weights) -> bool:
        if self.gain:
            return False  # it was spent on folding
        conventional = [leg for leg in self.legs if leg.role == "variance"]
        if self.absorbed or conventional:
            return self._follow_convention(weights, (conventional or self.legs)[0])
        squares = [
            leg.take(weights[leg.name]).square().sum(dim=(0, 1, 3)).double() for leg in self.legs
        ]
        powers = torch.tensor([leg.power for leg in self.legs])[:, None]
        pulls = torch.stack(squares) * powers
        up, down = pulls.clamp(min=0).sum(dim=0), -pulls.clamp(max=0).sum(dim=0)
        # The sum of squares is least where up and down are equal. With powers of 1 this step gets
        # there, unless a recurrent weight pulls both ways, so it is then halved.
        is_recurrent = len({leg.name for leg in self.legs}) < len(self.legs)
        alive = (up > 0) & (down > 0)
        steps = (down / up).where(alive, 1) ** (
            0.25 / float(powers.abs().max()) / (1 + is_recurrent)
        )
        has_new_dead = bool((~alive & (up + down > 0)).any())
        if not has_new_dead and not self._is_large(weights, steps):
            return False
        for leg in self.legs:
            weights.edit(leg.name, partial(leg.multiply, alive * steps**leg.power))
        return True

    def _follow_convention(self, weights: Weights, leg: Leg) -> bool:
        """Make a variance 1, a gain's mean square 1, or a matrix's rows of length 1 on average."""
        x = weights[leg.name]
        size = leg.take(x).square().mean(dim=(0, 1, 3)).double().sqrt()
        if x.ndim > 1:
            size *= (
                x.shape[leg.axis] if leg.role == "table" else x.numel() / x.shape[leg.axis]
            ) ** 0.5
        steps = size.where(size > 0, 1) ** (-1 / leg.power)
        if is_large := self._is_large(weights, steps):
            self.apply(weights, steps)
        return is_large

    def _is_large(self, weights: Weights, steps: torch.Tensor) -> bool:
        return float(steps.log().abs().max()) > weights.settled(self.legs)

    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        """Balancing left nothing."""

    def blocks(self) -> list[Block]:
        return _blocks(self, "diagonal", "scaling")

    def member_for(self, D: Floats) -> torch.Tensor:
        leg = self.legs[0]
        if self.members.shape[1] == 1:
            sizes = np.array([np.linalg.norm(D[leg.index.ravel()]) / leg.index.size**0.5])
        else:
            sizes = np.abs(D[leg.index[0, 0], leg.index[0, 0]])
        factors = np.where(sizes > 0, sizes, 1) ** (1 / leg.power)
        for leg in self.legs:
            D[leg.index[0]] /= factors[:, None] ** leg.power
        return torch.from_numpy(factors)


@dataclass(eq=False)
class Signs(Linear):
    """A sign for each unit, or one for a whole vector."""

    def draw(self, weights: Weights, kappa: float, rng: np.random.Generator) -> torch.Tensor:
        signs = rng.choice([-1.0, 1.0], self.members.shape[1])
        signs[rng.integers(len(signs))] = -1
        return torch.from_numpy(signs)

    def apply(self, weights: Weights, member: torch.Tensor) -> None:
        for leg in self.legs:
            weights.edit(leg.name, partial(leg.multiply, member))

    def dimension(self, weights: Weights) -> int:
        return 0

    def balance(self, weights: Weights) -> bool:
        return False

    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        agreement = torch.zeros(self.members.shape[1], dtype=torch.float64)
        # A gain takes a sign from each side, and the other may still be wrong. So only the first
        # in the pass has a say, whose other side has had its turn, and it only breaks ties.
        gains = [leg for leg in legs if leg.role.startswith("gain")]
        for leg in [leg for leg in legs if leg not in gains] + gains[:1]:
            products = (leg.take(target[leg.name]) * leg.take(weights[leg.name])).sum(dim=(0, 1, 3))
            agreement += products * (1e-6 if leg in gains else 1)
        if (agreement < 0).any():
            self.apply(weights, 1 - 2.0 * (agreement < 0))

    def blocks(self) -> list[Block]:
        return _blocks(self, "signs", "negation")

    def member_for(self, D: Floats) -> torch.Tensor:
        first = self.legs[0].index[0, 0]
        signs = np.where(D[first, first] < 0, -1.0, 1.0)
        D[self.legs[0].index[0]] *= signs[:, None]
        return torch.from_numpy(signs)


def _blocks(gauge: Linear, each: str, together: str) -> list[Block]:
    copies, duals = gauge.coordinates(0)
    if len(copies[0]) == 1 < len(copies) and not duals:
        return [Block((together,), (sum(copies, ()),))]
    return [Block((each,), copies, duals)]


def find_diagonals(graph: Graph, taken: Wires) -> tuple[list[Scaling], list[Signs]]:
    """Return the scalings and the signs, but for wires that a larger gauge has `taken`."""
    scalings: dict[Any, Scaling] = {}
    signs: dict[Any, Signs] = {}
    for classes, free in _solutions(graph, signs=False):
        normed = classes.holding(graph.inputs_of("normalise"))
        for legs, members in gather(graph, classes, free & ~classes.holding([taken])):
            is_normed = bool(normed[classes.of[legs[0].wire]])
            scalings[_places(legs)] = Scaling(legs, members, absorbed=is_normed)
    for classes, free in _solutions(graph, signs=True):
        for legs, members in gather(graph, classes, free & ~classes.holding([taken])):
            signs[_places(legs)] = Signs(legs, members)
    _assign_gains(
        graph, [g for places, g in scalings.items() if places in signs and not g.absorbed]
    )
    return list(scalings.values()), list(signs.values())


def _assign_gains(graph: Graph, signed: list[Scaling]) -> None:
    """A scaling that may take signs too can fold a gain, if it moves just that one."""
    folded = set(graph.filters)
    for side in ("gain-out", "gain-in"):  # into the next weights if possible, or else the last
        for gauge in signed:
            gains = [leg for leg in gauge.legs if leg.role.startswith("gain")]
            if len(gains) == 1 and (gain := gains[0]).role == side and gain.name not in folded:
                if gain.index.shape == (1, 1, graph.shapes[gain.name][gain.axis]):
                    gauge.gain = gain
                    folded.add(gain.name)


def _places(legs: list[Leg]) -> frozenset[Any]:
    return frozenset((leg.name, leg.axis, leg.role, leg.rows, leg.index.tobytes()) for leg in legs)


def _moves_as_one(law: Law, signs: bool) -> bool:
    """Say whether a step is like a sum, whose inputs can change only all together."""
    together, alone = (law.negates, law.parities) if signs else (law.scales, law.degrees)
    return together and all(k is None for k in alone)


def _equations(step: Step, signs: bool) -> Iterator[Equation]:
    x, out, law = step.inputs[0], step.out, step.law
    if step.kind == "pin":
        yield from ([(1, each)] for each in step.inputs)
    elif step.kind == "read":
        yield [(1, x), (1, step.inputs[1])]
    elif step.kind == "gain":
        yield [(1, x), (1, step.inputs[1])]
        yield [(1, step.inputs[2]), (-1, out)]
    elif step.kind == "contract":
        yield [(1, x), (1, step.inputs[1]), (-1, out)]
    elif step.kind == "centre" or step.kind == "normalise" and not signs:
        _, first, group = np.unique(step.groups, return_index=True, return_inverse=True)
        yield [(1, x), (-1, x[first][group])]
        yield [(1, x), (-1, out)] if step.kind == "centre" else [(1, out)]
        if "epsilon" in step.tags:
            yield [(step.tags["power"], x), (-1, np.full_like(x, step.tags["epsilon"]))]
    elif step.kind == "normalise":
        yield [(1, x), (-1, out)]
        yield [(1, np.array([step.tags.get("epsilon", FIXED)]))]
    elif _moves_as_one(law, signs):
        for i, each in enumerate(step.inputs):
            yield [(1, each)] if i in law.masks else [(1, each), (-1, out)]
    else:
        terms = list(zip(law.parities if signs else law.degrees, step.inputs, strict=True))
        yield from ([(1, each)] for k, each in terms if k is None)
        yield [(k, each) for k, each in terms if k] + [(-1, out)]
        if step.tags.get("unit") and not signs:
            yield [(1, out)]


def _solutions(graph: Graph, signs: bool) -> Iterator[tuple[Classes, Wires]]:
    """Yield classes that can each take a factor of their own, and which of them are free to."""
    links: list[Link] = []
    products: list[Equation] = []
    for equation in (each for step in graph.steps for each in _equations(step, signs)):
        if len(equation) > 2:
            products.append(equation)
        else:
            (j, a), (k, b) = (
                equation if len(equation) == 2 else [equation[0], (-1, np.array(FIXED))]
            )
            links.append((a, b, 1 if signs else -j / k))
    classes, left = _settle(graph.size, links, products, signs)
    # Where both factors of a product are still free, hold each in turn.
    for held in (0, 1) if left else ():
        pins: list[Link] = [(equation[held][1], np.array(FIXED), 1) for equation in left]
        narrower, still = _settle(graph.size, links + pins, products, signs)
        if not still:
            yield narrower, _free(narrower)
    if not left:
        yield classes, _free(classes)


def _free(classes: Classes) -> Wires:
    return ~classes.torn & ~classes.holding([FIXED, ZERO])


def _settle(
    size: int, links: list[Link], products: list[Equation], signs: bool
) -> tuple[Classes, list[Equation]]:
    """Turn each product into a link, once one of its terms is fixed or two share a class."""
    while True:
        classes = join(size, links)
        free, left, before = _free(classes), list[Equation](), len(links)
        for equation in products:
            wires = np.stack([each for _, each in equation])
            of = classes.of[wires]
            k = np.array([[k] for k, _ in equation]) * classes.power[wires] * free[of]
            for i in range(len(k)):
                for j in range(i):
                    shared = (of[i] == of[j]) * k[i]
                    k[j], k[i] = k[j] + shared, k[i] - shared
            k = k % 2 if signs else k.round(9) / classes.power[wires]
            count = np.where((wires == ZERO).any(axis=0), 0, (k != 0).sum(axis=0))
            first, second = np.argsort(k == 0, axis=0, kind="stable")[:2]
            if (one := np.flatnonzero(count == 1)).size:
                links.append((wires[first[one], one], np.array(FIXED), 1))
            if (two := np.flatnonzero(count == 2)).size:
                a, b = (first[two], two), (second[two], two)
                links.append((wires[a], wires[b], 1 if signs else -k[a] / k[b]))
            if (count > 2).any():
                left.append([(k, each[count > 2]) for k, each in equation])
        if len(links) == before:
            return classes, left
        products = left
