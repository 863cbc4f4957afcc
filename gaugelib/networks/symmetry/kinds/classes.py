"""Sorting wires into classes that must move together, and classes into gauges."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gaugelib.geometry.families import Block, Coordinates
from gaugelib.geometry.validation import Floats
from gaugelib.networks.symmetry.actions import Gauge, Leg
from gaugelib.networks.symmetry.tracing.graph import FIXED, NO_WIRES, ZERO, Graph, Wires, scrambled

#: (a, b, k): the gauge acts on each wire of b as it does on a, to the power k.
Link = tuple[Wires, Wires, Any]


class Classes(NamedTuple):
    """For each wire, its class, and the power to which it takes that class's gauge."""

    of: Wires
    power: Wires
    #: For each class, whether its links demand two different powers of one wire.
    torn: Wires

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.torn)

    def holding(self, wires: Iterable[Any]) -> Wires:
        """Mark the classes that hold any of these wires."""
        marked = np.zeros(self.count, dtype=bool)
        for each in wires:
            marked[self.of[each]] = True
        return marked

    def summed(self, hashes: Iterable[tuple[Wires, Wires]]) -> Wires:
        """Add up hashes of wires within each class. Equal sums mean that classes are used alike."""
        total = np.zeros(self.count, dtype=np.uint64)
        for wires, values in hashes:
            np.add.at(total, self.of[wires], np.broadcast_to(values, wires.shape))
        return total


def join(size: int, links: Iterable[Link]) -> Classes:
    """Return the classes that these links make. A link to ZERO binds nothing."""
    links = [(np.array([FIXED]), np.array([FIXED]), 1), *links]
    columns = zip(*(np.broadcast_arrays(*link) for link in links), strict=True)
    a, b, k = (np.concatenate(each) for each in columns)
    binding = (a != ZERO) & (b != ZERO)
    # Most links are equalities, which need no powers.
    equal, other = binding & (k == 1), binding & (k != 1)
    count, alike = _components(size, a[equal], b[equal])
    a, b, k = alike[a[other]], alike[b[other]], k[other]
    count, whole = _components(count, a, b)
    power = np.full(len(whole), np.nan)
    power[np.unique(whole, return_index=True)[1]] = 1
    while (open_links := np.isnan(power[a]) != np.isnan(power[b])).any():
        forward, back = open_links & np.isnan(power[b]), open_links & np.isnan(power[a])
        power[b[forward]], power[a[back]] = (power[a] * k)[forward], (power[b] / k)[back]
    torn = np.zeros(count, dtype=bool)
    torn[whole[a[~np.isclose(power[b], power[a] * k)]]] = True
    return Classes(whole[alike], power[alike], torn)


def _components(size: int, a: Wires, b: Wires) -> tuple[int, Wires]:
    edges = coo_array((np.ones(len(a), dtype=bool), (a, b)), shape=(size, size))
    return connected_components(edges, directed=False)


class Members(NamedTuple):
    """The classes `held` by one gauge.

    All the gauges of one sorting share two tables: class c belongs to gauge number ``owner[c]``,
    and has place ``slot[c]`` among its (blocks, size).
    """

    classes: Classes
    number: int
    owner: Wires
    slot: Wires
    held: Wires
    shape: tuple[int, int]

    @property
    def key(self) -> tuple[int, int]:
        return id(self.owner), self.number

    def holds(self, wires: Wires | int) -> Wires:
        return self.owner[self.classes.of[wires]] == self.number

    def legs(self, name: str, axis: int, wires: Wires, **details: Any) -> list[Leg]:
        """Return the legs on an axis that has these wires; none unless it holds every class."""
        of, legs = self.classes.of[wires], []
        places = np.flatnonzero(self.holds(wires))
        powers = self.classes.power[wires[places]].round(6)
        for power in np.unique(powers)[::-1]:
            mine = places[powers == power]
            slots = self.slot[of[mine]]
            if np.ptp(np.bincount(slots, minlength=self.shape[0] * self.shape[1])):
                return []
            index = mine[np.argsort(slots, kind="stable")].reshape(*self.shape, -1)
            index, first = index.swapaxes(1, 2).copy(), int(wires[mine[0]])
            legs.append(Leg(name, axis, index, first, float(power), **details))
        return legs


@dataclass(eq=False)
class Linear(Gauge):
    """A gauge that multiplies whole classes by a matrix."""

    members: Members

    def seen_at(self, wires: Wires) -> Self | None:
        """Return this gauge as it acts on a vector with (positions, d) wires, if it does."""
        of = self.members.classes.of[wires]
        if (of == of[0]).all() and (legs := self.members.legs("vector", -1, wires[0])):
            return replace(self, legs=legs, folds=[])
        return None

    @abstractmethod
    def blocks(self) -> list[Block]:
        """For a gauge `seen_at` a vector, describe it as a family does."""

    @abstractmethod
    def member_for(self, D: Floats) -> Any:
        """For a gauge `seen_at` a vector, return its last factor in D, and take that out of D."""

    def coordinates(self, block: int) -> tuple[tuple[Coordinates, ...], tuple[Coordinates, ...]]:
        """Return a block's copies and its duals."""
        sides: tuple[list[Any], list[Any]] = ([], [])
        for leg in self.legs:
            sides[leg.power * self.legs[0].power < 0].extend(map(tuple, leg.index[block].tolist()))
        return tuple(sides[0]), tuple(sides[1])


def written_by(graph: Graph) -> list[tuple[Wires, Wires]]:
    """Hash what each use of a matrix writes, since one group's channels are not another's."""
    reads = [step for step in graph.steps if step.kind == "read"]
    return [(step.tags["written"], scrambled(i, 0, 0, 0)) for i, step in enumerate(reads)]


def wires_of(gauges: Sequence[Linear]) -> Wires:
    """Return every wire that these gauges move. They must come from the same classes."""
    if not gauges:
        return NO_WIRES
    held = np.concatenate([gauge.members.held for gauge in gauges])
    return np.flatnonzero(np.isin(gauges[0].members.classes.of, held))


def gather(
    graph: Graph, classes: Classes, free: Wires, usage: Wires | None = None, least: int = 1
) -> Iterator[tuple[list[Leg], Members]]:
    """Yield the legs and the members of each gauge that the `free` classes make.

    Classes with the same `usage` and the same weights form a block, of at least `least`. Blocks
    that differ only in their usage, such as the heads of one layer, form one gauge.
    """
    axes = list(graph.axes.values())
    powers = (classes.power[axis.wires] * 2**10 for axis in axes)
    weights = classes.summed(
        (axis.wires, scrambled(i, power.round().astype(np.int64)))
        for i, (axis, power) in enumerate(zip(axes, powers, strict=True))
    )
    chosen = np.flatnonzero(free & (weights != 0))
    keys = weights[chosen] + (0 if usage is None else usage[chosen])
    _, first, block, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    in_blocks = np.split(chosen[np.argsort(block, kind="stable")], np.cumsum(sizes)[:-1])
    batches: dict[Any, list[Wires]] = {}
    for b in np.argsort(first):
        if sizes[b] >= least:
            batches.setdefault((weights[in_blocks[b][0]], sizes[b]), []).append(in_blocks[b])
    owner, slot = np.full(classes.count, -1), np.zeros(classes.count, dtype=np.int64)
    found = []
    for number, blocks in enumerate(batches.values()):
        held = np.concatenate(blocks)
        owner[held], slot[held] = number, np.arange(len(held))
        found.append(Members(classes, number, owner, slot, held, (len(blocks), len(blocks[0]))))
    legs: list[list[Leg]] = [[] for _ in found]
    for axis in axes:
        for number in np.unique(owner[classes.of[axis.wires]]).tolist():
            if number >= 0:
                details = {"role": axis.role, "rows": axis.rows}
                legs[number] += found[number].legs(axis.name, axis.axis, axis.wires, **details)
    yield from zip(legs, found, strict=True)
