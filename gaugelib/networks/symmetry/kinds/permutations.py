"""Reordering units, heads and experts: whatever the pass treats exactly alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from gaugelib.geometry.families import Block
from gaugelib.geometry.validation import Floats
from gaugelib.networks.symmetry.actions import Leg, Weights
from gaugelib.networks.symmetry.kinds.classes import Classes, Linear, Link, gather, join, written_by
from gaugelib.networks.symmetry.tracing.graph import (
    FIXED,
    ZERO,
    Axis,
    Graph,
    Step,
    Wires,
    scrambled,
)

#: What can be reordered, from the outside in. Heads that share their keys move as a group.
LEVELS = ("experts", "groups", "heads", "units")


@dataclass(eq=False)
class Permutation(Linear):
    """An order for the items of each block. All of an item's coordinates go with it."""

    level: str = "units"

    def draw(self, weights: Weights, kappa: float, rng: np.random.Generator) -> Wires:
        blocks, n = self.members.shape
        cycles = rng.permuted(np.tile(np.arange(n), (blocks, 1)), axis=1)
        order = np.empty_like(cycles)
        np.put_along_axis(order, cycles, np.roll(cycles, 1, axis=1), axis=1)  # every item moves
        return order

    def apply(self, weights: Weights, member: Wires) -> None:
        for leg in self.legs:
            if leg.role != "gain-out":  # a gain has two legs on its one axis
                weights.edit(leg.name, partial(leg.reorder, member))

    def dimension(self, weights: Weights) -> int:
        return 0

    def balance(self, weights: Weights) -> bool:
        return False

    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        blocks, n = self.members.shape
        scores = torch.zeros(blocks, n, n, dtype=torch.float64)
        for leg in legs:
            ours, theirs = weights[leg.name], target[leg.name]
            if leg in turned:  # the size of the cross product of two items survives any turn
                cross = leg.take(theirs).flatten(1, 2) @ leg.take(ours).flatten(1, 2).mT
                scores += (
                    cross.square_()
                    .view(blocks, -1, n, cross.shape[1] // n, n)
                    .sum(dim=(1, 3))
                    .sqrt_()
                )
            else:
                scores += leg.rows_of(theirs) @ leg.rows_of(ours).mT
        order = np.stack([linear_sum_assignment(each, maximize=True)[1] for each in scores.numpy()])
        if (order != np.arange(n)).any():
            self.apply(weights, order)

    def blocks(self) -> list[Block]:
        return [
            Block(("permutation",), self.coordinates(b)[0]) for b in range(self.members.shape[0])
        ]

    def member_for(self, D: Floats) -> Wires:
        orders = []
        for index in self.legs[0].index:  # (copies, items)
            mass = (
                np.abs(D[np.ix_(index.ravel(), index.ravel())])
                .reshape(2 * index.shape)
                .sum(axis=(0, 2))
            )
            order = mass.argmax(axis=1)
            orders.append(order if len(set(order)) == len(order) else np.arange(len(order)))
            D[index[:, orders[-1]]] = D[index]
        return np.stack(orders)


def find_permutations(graph: Graph, taken: Wires) -> list[Permutation]:
    """Return the permutations, from the outside in, but for units that a matrix has `taken`."""
    units, usage, free = _sort(graph, "units")
    free &= ~units.holding([taken])
    found = list(_experts(graph, units))
    scores = [step.out for step in graph.steps if step.kind == "contract"]
    shares_keys = any(s.kind == "contract" and s.distinct[1] < s.distinct[0] for s in graph.steps)
    for level in ("groups", "heads")[: bool(scores) + shares_keys]:
        heads, alike, movable = _sort(graph, level)
        movable &= heads.holding(scores)
        for legs, members in gather(graph, heads, movable, alike, least=2):
            if level == "groups" or not any(_is_same(legs, each.legs) for each in found):
                found.append(Permutation(legs, members, level))
    return found + [Permutation(*each) for each in gather(graph, units, free, usage, least=2)]


def _is_same(legs: list[Leg], others: list[Leg]) -> bool:
    return [(leg.name, leg.index.shape) for leg in legs] == [
        (o.name, o.index.shape) for o in others
    ]


def _sort(graph: Graph, level: str) -> tuple[Classes, Wires, Wires]:
    """Return the items of a level, a hash of how each is used, and which are free to move."""
    links: list[Link] = []
    hashes, pinned = written_by(graph), [np.array([FIXED, ZERO])]
    for number, step in enumerate(graph.steps):
        if step.kind == "pin":
            pinned += step.inputs
            continue
        anchor, moving, partners = _roles(graph, step, level)
        links += [(anchor, each, 1) for each in moving]
        # Items can trade places only if they meet the same partners, which must then stay put.
        context = [each for each in (*partners, step.constants) if each is not None]
        if level == "units" and step.groups.size:
            context.append(step.groups)
        hashes += [
            (each, scrambled(number, i, *context)) for i, each in enumerate([anchor, *moving])
        ]
        pinned += partners
    classes = join(graph.size, links)
    return classes, classes.summed(hashes), ~classes.holding(pinned)


def _roles(graph: Graph, step: Step, level: str) -> tuple[Wires, list[Wires], list[Wires]]:
    """Return a step's own wires, those that move with them, and the partners that do not."""
    x = step.inputs[0]
    if step.kind == "read":
        return step.inputs[1], [x], []
    if step.kind == "total":
        return x, [], [step.out]
    if step.kind == "contract":
        keys = step.inputs[1]
        if level == "units":
            return x, [keys], [step.out]
        if level == "heads" and step.distinct[1] < step.distinct[0]:
            return x, [step.out], [keys]
        return x, [keys, step.out], []
    moving, partners = [], []
    for i, each in enumerate(step.inputs):
        if each.max() <= ZERO:
            continue
        is_weight = isinstance(maker := graph.maker(each.max()), Axis) and maker.role != "writes"
        if step.one_to_one(i):
            moving.append(each)
        elif step.distinct[i] == 1 and not (level == "heads" and "carrier" in step.tags):
            partners.append(each)
        elif level == "units":
            is_factor = step.kind == "pointwise" and not step.law.is_linear and not is_weight
            (partners if is_factor else moving).append(each)
        elif not is_weight:  # a weight that all the heads share stays where it is
            is_shared = level == "heads" and step.tags.get("carrier") == i
            (partners if is_shared else moving).append(each)
    return step.out, moving, partners


def _experts(graph: Graph, units: Classes) -> Iterator[Permutation]:
    """A router's scores can be reordered together with the stacks of weights that follow it."""
    routes = [step for step in graph.steps if step.tags.get("routes")]
    if not routes or not graph.stacked:
        return
    routers = list(gather(graph, units, units.holding(step.inputs[0] for step in routes)))
    ends = [legs[0].wire for legs, _ in routers[1:]] + [graph.size]
    for (legs, members), end in zip(routers, ends, strict=True):
        count = members.shape[1]
        stacks = [
            a.name
            for a in graph.axes.values()
            if legs[0].wire < a.wires[0] < end and graph.stacked.get(a.name) == count
        ]
        if stacks:
            whole = replace(legs[0], axis=0, index=np.arange(count)[None, None], rows=None)
            legs += [replace(whole, name=name) for name in dict.fromkeys(stacks)]
            yield Permutation(legs, members, "experts")
