"""Parts of weights that have no effect, because a LayerNorm or a softmax subtracts the mean.

What is written along the vector of ones is thrown away, and what reads along it reads nothing.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from gaugelib.networks.symmetry.actions import Gauge, Leg, Weights
from gaugelib.networks.symmetry.kinds.shifts import Adders, Bias, Shift
from gaugelib.networks.symmetry.tracing.graph import Axis, Graph, Step, Wires


class Route(NamedTuple):
    """What lies between a weight and the centring: at most a gain, and for a reader a bias."""

    width: int
    gain: str = ""
    bias: str = ""


@dataclass(eq=False)
class Ignored(Gauge):
    """Each leg may gain any multiples of one direction: the ones, divided by its route's gain."""

    routes: list[Route]
    #: For a reader of a vector with a bias, its own bias, which undoes what it then picks up.
    biases: list[Bias | None]

    def direction(self, weights: Weights, i: int) -> torch.Tensor:
        route = self.routes[i]
        if not route.gain:
            return torch.ones(route.width, dtype=torch.float64)
        gain = weights[route.gain].flatten()
        return 1 / gain if gain.all() else (gain == 0).double()

    def draw(self, weights: Weights, kappa: float, rng: np.random.Generator) -> list[torch.Tensor]:
        member = []
        for i, leg in enumerate(self.legs):
            shape = leg.part(weights.originals[leg.name]).movedim(leg.axis, -1).shape[:-1]
            size = (
                weights.typical_size(leg.name) / self.direction(weights, i).square().mean().sqrt()
            )
            member.append(torch.tensor(rng.standard_normal(tuple(shape))) * size / 2)
        return member

    def apply(self, weights: Weights, member: list[torch.Tensor]) -> None:
        for i, amounts in enumerate(member):
            self.add(weights, i, amounts)

    def add(self, weights: Weights, i: int, amounts: torch.Tensor) -> None:
        leg, direction, bias = self.legs[i], self.direction(weights, i), self.biases[i]
        weights.edit(leg.name, partial(_add_outer_product, leg, amounts, direction))
        if bias:
            picked_up = amounts.reshape(len(amounts), -1).sum(dim=1) * (
                direction @ weights[self.routes[i].bias].flatten()
            )
            bias.subtract(
                weights, torch.cat([torch.zeros(leg.rows[0] if leg.rows else 0), picked_up])
            )

    def dimension(self, weights: Weights) -> int:
        return sum(
            leg.part(weights.originals[leg.name]).numel() // leg.index.size for leg in self.legs
        )

    def balance(self, weights: Weights) -> bool:
        """Remove that direction from each leg."""
        for i, leg in enumerate(self.legs):
            x, direction = (
                leg.part(weights[leg.name]).movedim(leg.axis, -1),
                self.direction(weights, i),
            )
            self.add(weights, i, -(x @ direction.to(x.dtype)).double() / (direction @ direction))
        return False

    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        """Balancing left nothing."""


def _add_outer_product(
    leg: Leg, amounts: torch.Tensor, direction: torch.Tensor, x: torch.Tensor
) -> torch.Tensor:
    leg.part(x).movedim(leg.axis, -1).addcmul_(
        amounts.to(x.dtype)[..., None], direction.to(x.dtype)
    )
    return x


def find_ignored(graph: Graph, adders: Adders, spaces: Wires) -> list[Ignored]:
    """Return one gauge for the readers of each space, and then one for its writers."""
    found: dict[tuple[bool, int], Ignored] = {}
    for axis, route, bias in _readers(graph, adders) + _writers(graph):
        wire = int(axis.wires[0])
        gauge = found.setdefault((axis.role == "reads", int(spaces[wire])), Ignored([], [], []))
        index = np.arange(route.width)[None, None]
        gauge.legs.append(Leg(axis.name, axis.axis, index, wire, role=axis.role, rows=axis.rows))
        gauge.routes.append(route)
        gauge.biases.append(bias)
    return list(found.values())


def whole_maker(graph: Graph, wires: Wires) -> Step | Axis | None:
    """Return what made these wires, if they are all of its wires, in order."""
    if (maker := graph.maker(wires[0])) is None:
        return None
    made = maker.wires if isinstance(maker, Axis) else maker.out
    return maker if np.array_equal(made, wires) else None


def treats_alike(step: Step) -> bool:
    """Say whether a step is linear, and does the same to every coordinate."""
    others = [n for i, n in enumerate(step.distinct) if i not in step.carried]
    return bool(step.carried) and step.constants is None and all(n == 1 for n in others)


def centres_whole_vector(step: Step) -> bool:
    return (
        step.kind == "centre"
        and step.tags["local"]
        and not np.ptp(step.groups)
        and len(step.out) > 1
    )


def centred_only(graph: Graph) -> dict[Step | Axis, Route | None]:
    """Going backwards, find the results that are only ever seen with their mean taken off."""
    routes: dict[Step | Axis, Route | None] = {}
    for step in reversed(graph.steps):
        route, carried = routes.get(step), step.carried if treats_alike(step) else []
        if centres_whole_vector(step):
            route, carried = Route(len(step.out)), [0]
        elif (
            step.kind == "gain"
            and route
            and not route.gain
            and step.axes[0].name not in graph.filters
        ):
            route, carried = route._replace(gain=step.axes[0].name), [0]
        for i, wires in enumerate(step.inputs):
            passes = i in carried and whole_maker(graph, wires)
            for maker in graph.makers(wires):
                routes[maker] = route if passes and routes.get(maker, route) == route else None
    return routes


def _writers(graph: Graph) -> list[tuple[Axis, Route, None]]:
    routes = centred_only(graph)
    axes = [axis for axis in graph.axes.values() if axis.role in ("writes", "table")]
    return [(axis, route, None) for axis in axes if (route := routes.get(axis))]


def _readers(graph: Graph, adders: Adders) -> list[tuple[Axis, Route, Bias | None]]:
    """Going forwards, find the matrices that read only vectors with their mean taken off."""
    routes: dict[Step | Axis | None, Route] = {}
    found = []
    for step in graph.steps:
        route = routes.get(whole_maker(graph, step.inputs[0]))
        if centres_whole_vector(step):
            routes[step] = Route(len(step.out))
        elif not route:
            continue
        elif step.kind == "normalise" and not np.ptp(step.groups) and route == Route(route.width):
            routes[step] = route
        elif (
            step.kind == "gain"
            and route == Route(route.width)
            and step.axes[0].name not in graph.filters
        ):
            routes[step] = route._replace(gain=step.axes[0].name)
        elif step.law.is_linear and step.law.slopes == (1,):
            routes[step] = route
        elif step.law.is_linear and step.law.slopes == (1, 1) and not route.bias:
            table = whole_maker(graph, step.inputs[1])
            if (
                isinstance(table, Axis)
                and table.role == "table"
                and math.prod(graph.shapes[table.name]) == route.width
            ):
                routes[step] = route._replace(bias=table.name)
        elif (
            step.kind == "read"
            and whole_maker(graph, step.inputs[1])
            and len(graph.users[step.axes[0]]) == 1
        ):
            bias = adders.bias(step) if route.bias and not step.tags["padded"] else None
            if not route.bias or bias and step.axes[0].name not in graph.stacked:
                found.append((step.axes[0], route, bias))
    return found


def counted_twice(gauges: list[Gauge]) -> int:
    """Count the directions that two gauges share.

    A table that may shift by any t may shift along the ones, and a matrix that is ignored along
    both its axes has their outer product in each.
    """
    names = Counter(leg.name for g in gauges if isinstance(g, Ignored) for leg in g.legs)
    shifted = sum(g.legs[0].name in names for g in gauges if isinstance(g, Shift))
    return shifted + sum(count > 1 for count in names.values())
