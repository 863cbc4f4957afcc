"""What a model's gauges do to one vector: its family, and the edits that give it a chosen D."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from gaugelib.geometry.families import KINDS, Block, Found
from gaugelib.geometry.validation import Floats
from gaugelib.networks.symmetry.actions import EXTRA_LAYER, Gauge, Obstacle, Weights
from gaugelib.networks.symmetry.discovery import Search, without_repeats
from gaugelib.networks.symmetry.kinds.classes import Linear
from gaugelib.networks.symmetry.kinds.ignored import Ignored, treats_alike, whole_maker
from gaugelib.networks.symmetry.kinds.matrices import Rotation
from gaugelib.networks.symmetry.kinds.permutations import Permutation
from gaugelib.networks.symmetry.kinds.shears import Shear
from gaugelib.networks.symmetry.kinds.shifts import Shift, Trail
from gaugelib.networks.symmetry.tracing.graph import Axis, Step, Wires

#: Kinds that have one name together.
TOGETHER = {
    "layernorm": {"centered-rotation", "scaling", "shear"},
    "signed-diagonal": {"diagonal", "signs"},
}


class Writer(NamedTuple):
    """A leg that may add ones, which reach a vector times `slope`, or 0 if that varies."""

    gauge: Ignored
    leg: int
    slope: float


class View:
    """The gauges of a search, as they act on a vector with (positions, d) wires."""

    def __init__(self, search: Search, wires: Wires) -> None:
        self.search, self.wires, self.d = search, wires, wires.shape[1]
        near = [g for g in search.near(wires) if not search.extra_place or _spares_writers(g)]
        # The experts share their wires, so one stands for them all.
        linear = {g.members.key: g for g in near if isinstance(g, Linear)}
        seen = {gauge: each for gauge in linear.values() if (each := gauge.seen_at(wires))}
        #: Each gauge, and the same acting on this vector alone.
        self.linear = {g: seen[g] for g in without_repeats(list(seen)) if not isinstance(g, Shear)}
        self.undone_shears = [gauge for gauge in seen if isinstance(gauge, Shear)]
        shifts = {gauge: _trail_at(gauge, wires) for gauge in near if isinstance(gauge, Shift)}
        self.shifts = {gauge: trail for gauge, trail in shifts.items() if trail.places.size}
        #: The weights that write the vector and may add ones, and whether that is all of them.
        self.writers, is_all = _writers(search, wires)
        self.shears = is_all or bool(self.undone_shears)
        tables = (w for w in self.writers if w.gauge.legs[w.leg].role == "table" and w.slope)
        self.adder = next(tables, None)

    @property
    def gauges(self) -> list[Gauge]:
        return list(
            dict.fromkeys(
                [*self.linear, *self.undone_shears, *self.shifts, *(w.gauge for w in self.writers)]
            )
        )

    def family(self, doubt: str = "") -> Found:
        whole = (tuple(range(self.d)),)
        if doubt:
            return Found(self.d, (Block(("identity",), whole),), doubt)
        kinds: dict[Any, set[str]] = defaultdict(set)
        swaps = []
        for seen in self.linear.values():
            for block in seen.blocks():
                is_swap = isinstance(seen, Permutation) and len(block.copies) > 1
                if is_swap and (block.copies, ()) not in kinds:
                    swaps.append(block)
                else:
                    kinds[block.copies, block.duals].update(block.kinds)
        if self.shears:
            kinds[whole, ()].add("shear")
        blocks = [Block(_named(each), *where) for where, each in kinds.items()]
        blocks = self._with_shifts(blocks) or [Block(("identity",), whole)]
        if self.adder and not any(block.shifts != "none" for block in blocks):
            others = [block for block in blocks if block.copies != whole]
            entire = next((b for b in blocks if b.copies == whole), Block(("identity",), whole))
            blocks = [replace(entire, shifts="ones"), *others]
        return Found(self.d, tuple(blocks), swaps=tuple(swaps))

    def _with_shifts(self, blocks: list[Block]) -> list[Block]:
        # Coordinates with the same source can only shift together.
        sources = np.full(self.d, -1)
        for gauge, trail in self.shifts.items():
            sources[trail.places] = gauge.wire + trail.coordinates
        _, which, counts = np.unique(sources, return_inverse=True, return_counts=True)
        sharing = np.where(sources < 0, 0, counts[which])

        def shifts_as_one(copies: Any) -> bool:
            index = np.array(copies)
            return (sharing[index] == len(copies)).all() and (
                sources[index] == sources[index[0]]
            ).all()

        marked = []
        for block in blocks:
            for copies, duals in ((block.copies, block.duals), (block.duals, block.copies)):
                if copies and shifts_as_one(copies):
                    block, sharing[np.array(copies)] = Block(block.kinds, copies, duals, "any"), 0
                    break
            marked.append(block)
        if rest := tuple(np.flatnonzero(sharing == 1).tolist()):
            marked.append(Block(("identity",), (rest,), shifts="any"))
        return marked

    def realise(self, weights: Weights, D: Floats, t: Floats, tolerance: float) -> None:
        """Edit the weights so that h becomes D h + t, or raise if these gauges cannot do that."""
        rest, probes = D.copy(), np.random.default_rng(0).standard_normal((4, self.d))
        shear = self._split_shear(rest) if self.shears else np.zeros(self.d)
        members = {gauge: seen.member_for(rest) for gauge, seen in reversed(self.linear.items())}
        if np.abs(shear).max() > tolerance / self.d:
            self._shear(weights, torch.from_numpy(shear))
        moved = torch.from_numpy(probes + (probes @ shear)[:, None])
        for gauge, seen in self.linear.items():
            seen.apply(trial := Weights({"vector": moved}, {}), members[gauge])
            if not _is_near(trial["vector"].numpy(), moved.numpy(), tolerance / 10):
                for fold in gauge.folds:
                    fold.fold(weights)
                gauge.apply(weights, members[gauge])
                moved = trial["vector"]
        if not _is_near(moved.numpy(), probes @ D.T, tolerance):
            raise Obstacle(self._obstacle())
        if t.any():
            self._shift(weights, t, tolerance)

    def _obstacle(self) -> str:
        blocked = [space.blocked for space in self.search.spaces.touching(self.wires)]
        cause = next(filter(None, blocked), "")
        return f"it is stopped by {cause}" if cause else "no weights can make that change"

    def _split_shear(self, D: Floats) -> Floats:
        """Write D as M (I + 1 w^T), where M 1 = c 1. Leave M in D's place, and return w."""
        M = D - D.mean(axis=0)
        M -= M.mean(axis=1, keepdims=True)
        c = np.linalg.norm(M) / (self.d - 1) ** 0.5 or 1.0
        if not any(isinstance(gauge, Rotation) for gauge in self.linear):
            c *= np.sign(M.flat[np.abs(M).argmax()]) or 1
        w = (D - M).mean(axis=0) / c - 1 / self.d
        D[:] = M + c / self.d
        return w

    def _shear(self, weights: Weights, w: torch.Tensor) -> None:
        for shear in self.undone_shears:
            shear.apply(weights, (torch.eye(self.d).to(w) + w)[None])
        for gauge, i, _ in self.writers:
            leg = gauge.legs[i]
            x, reader = weights[leg.name].movedim(leg.axis, -1), w / gauge.direction(weights, i)
            gauge.add(weights, i, x @ reader.to(x.dtype))

    def _shift(self, weights: Weights, t: Floats, tolerance: float) -> None:
        if self.adder and not np.ptp(t):
            amount = torch.tensor(t[0] / self.adder.slope)
            return self.adder.gauge.add(weights, self.adder.leg, amount)
        left = t.copy()
        for gauge, trail in self.shifts.items():
            member = np.zeros(len(gauge.tables[0][0].wires))
            member[trail.coordinates] = left[trail.places] / trail.slopes
            left -= trail.vector(torch.from_numpy(member), self.d).numpy()
            if np.abs(member).max() > tolerance * np.abs(t).max():
                gauge.apply(weights, torch.from_numpy(member))
        if np.abs(left).max() > tolerance * np.abs(t).max():
            raise Obstacle("no biases can make that shift and take it off again")


def _writers(search: Search, wires: Wires) -> tuple[list[Writer], bool]:
    """Walk back through sums and gains to the weights that write a vector."""
    graph, found, is_all = search.graph, [], True
    if len(wires) > 1 or not search.ignored_writers:
        return [], False
    waiting: dict[tuple[Any, str], float] = {(whole_maker(graph, wires[0]), ""): 1.0}
    while waiting:  # the latest step first, so that all the ways to a step are added up
        maker, gain = max(waiting, key=lambda each: graph.position.get(each[0], -1))
        slope = waiting.pop((maker, gain))
        writer = isinstance(maker, Axis) and search.ignored_writers.get(int(maker.wires[0]))
        # Short of its gain, what a weight may add is not the ones.
        if writer and writer[0].routes[writer[1]].gain == gain:
            found.append(Writer(*writer, np.nan_to_num(slope)))
        elif isinstance(maker, Step) and maker.kind == "gain" and not gain:
            waiting[whole_maker(graph, maker.inputs[0]), maker.axes[0].name] = slope
        elif isinstance(maker, Step) and treats_alike(maker):
            for i in maker.carried:
                source = whole_maker(graph, maker.inputs[i]), gain
                waiting[source] = waiting.get(source, 0) + slope * (maker.law.slopes[i] or np.nan)
        else:
            is_all = False
    return found, is_all


def _is_near(a: Floats, b: Floats, tolerance: float) -> bool:
    """Judge each coordinate by its own size, which a stretch may have made tiny."""
    sizes = np.abs(b).max(axis=0)
    return bool((np.abs(a - b) <= tolerance * sizes + 1e-13 * sizes.max()).all())


def _named(kinds: set[str]) -> tuple[str, ...]:
    for name, parts in TOGETHER.items():
        if parts <= kinds:
            kinds = kinds - parts | {name}
    return tuple(kind for kind in KINDS if kind in kinds)


def _trail_at(gauge: Shift, wires: Wires) -> Trail:
    found, is_reached = gauge.trail.look_up(wires[0])
    places = np.flatnonzero(is_reached & (wires == wires[0]).all(axis=0))
    return gauge.trail.only(found[places])._replace(places=places)


def _spares_writers(gauge: Gauge) -> bool:
    """With an extra layer, no matrix that writes the same vector is to change."""
    if not isinstance(gauge, Linear):
        return True
    ours = {leg.power for leg in gauge.legs if leg.name == EXTRA_LAYER}
    return not any(leg.role == "writes" and leg.power in ours for leg in gauge.legs)
