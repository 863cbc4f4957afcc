"""The search: trace one pass, read the gauges off its graph, and confirm them by experiment."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import nn

from gaugelib.networks.outputs import largest_error
from gaugelib.networks.probing import find_layer
from gaugelib.networks.replay import Place
from gaugelib.networks.symmetry.actions import EXTRA_LAYER, Edit, Gauge, Weights
from gaugelib.networks.symmetry.experiments import TOLERANCE, Replay, Task
from gaugelib.networks.symmetry.kinds.classes import Linear, wires_of
from gaugelib.networks.symmetry.kinds.diagonals import Signs, find_diagonals
from gaugelib.networks.symmetry.kinds.ignored import Ignored, find_ignored
from gaugelib.networks.symmetry.kinds.matrices import (
    General,
    Rotation,
    find_general,
    find_rotations,
)
from gaugelib.networks.symmetry.kinds.permutations import Permutation, find_permutations
from gaugelib.networks.symmetry.kinds.shears import find_shears
from gaugelib.networks.symmetry.kinds.shifts import Adders, find_shifts
from gaugelib.networks.symmetry.spaces import Space, Spaces
from gaugelib.networks.symmetry.tracing.graph import Graph, Wires
from gaugelib.networks.symmetry.tracing.tracer import Tracer, along
from gaugelib.networks.symmetry.unused import find_unseen

TRIAL_KAPPA = 4.0
#: The pass treats all of a block's coordinates alike, so a trial mixes no more than this many.
TRIAL_WIDTH = 256
Kind = TypeVar("Kind", bound=Gauge)


class Vector(NamedTuple):
    """What passed a place: the axis of its coordinates, and their (positions, d) wires."""

    axis: int
    wires: Wires
    #: What came to an extra layer there.
    before: Wires


class Search:
    """The gauges that one pass suggests. None may be used until `confirm` has kept it.

    It notes the vectors at `places`. With `extra_layer`, a new layer writes the first of them.
    """

    def __init__(
        self,
        model: nn.Module,
        task: Task,
        places: Iterable[Place] = (),
        extra_layer: bool = False,
        axis: int | None = None,
    ) -> None:
        self.replay, tracer = Replay(model, task), Tracer()
        self.vectors: dict[Place, list[Vector]] = defaultdict(list)
        notes: dict[Place, Edit] = {
            p: partial(self._note, tracer, p, extra_layer, axis) for p in places
        }
        self.extra_place = next(iter(notes)) if extra_layer else None
        self.outputs = self.replay.trace(tracer, notes)
        self.graph = graph = tracer.finish()
        has_axes = {axis.name for axis in graph.axes.values()}
        self.unseen = find_unseen(model, graph, self.replay.used - (tracer.idle - has_axes))
        self.spaces, self.gauges = _read_off(graph)
        self._index()

    def _note(
        self, tracer: Tracer, place: Place, extra_layer: bool, axis: int | None, x: torch.Tensor
    ) -> torch.Tensor:
        if not x.ndim or not x.numel():
            return x
        if axis is not None and axis not in range(-x.ndim, x.ndim):
            raise ValueError(f"feature_axis={axis!r} is no axis of {tuple(x.shape)}")
        labels = before = tracer.labels(x)
        if axis is None and labels.size > 1:
            axis = int(np.flatnonzero(np.array(labels.shape) > 1)[-1])
        elif axis is None:  # no weights wrote it, so see whether a convolution takes it
            weights = find_layer(self.replay.hollow, place[0]).parameters(recurse=False)
            axis = 1 if any(each.ndim > 2 for each in weights) else -1
        d = x.shape[axis]
        if extra_layer:
            tracer.pin([before], EXTRA_LAYER)
            self.replay.virtual[EXTRA_LAYER] = x.movedim(axis, -1).clone()
            tracer.graph.shapes[EXTRA_LAYER] = tuple(self.replay.virtual[EXTRA_LAYER].shape)
            labels = along(tracer.graph.axis(EXTRA_LAYER, -1, d, "table").wires, axis, x.ndim)
            tracer.label(x := x.clone(), labels)
        rows = np.moveaxis(labels, axis, -1)
        rows = np.broadcast_to(rows, (*rows.shape[:-1], d)).reshape(-1, d)
        self.vectors[place].append(Vector(axis, rows, before.ravel()))
        return x

    def _index(self) -> None:
        self.order = {gauge: i for i, gauge in enumerate(self.gauges)}
        #: Each weight that may write along the ones, by its first wire: its gauge, and which leg.
        self.ignored_writers = {
            leg.wire: (gauge, i)
            for gauge in self.gauges
            if isinstance(gauge, Ignored)
            for i, leg in enumerate(gauge.legs)
            if leg.role != "reads"
        }
        self._in_space: dict[int, dict[Gauge, None]] = defaultdict(dict)
        for gauge in self.gauges:
            for leg in gauge.legs:
                self._in_space[int(self.spaces.of[leg.wire])][gauge] = None

    def space_of(self, gauge: Gauge) -> Space:
        return self.spaces.all[self.spaces.of[gauge.wire]]

    def near(self, wires: Wires) -> list[Gauge]:
        """Return the gauges that may move these wires, in order."""
        found = {g for space in self.spaces.touching(wires) for g in self._in_space[space.number]}
        return sorted(found, key=self.order.__getitem__)

    def repeats(self) -> bool:
        return largest_error(self.replay.run(), self.outputs) <= TOLERANCE

    def extra_layer(self, function: Edit) -> dict[Place, Edit]:
        """Return the change that has the extra layer, if any, apply a function to rows."""
        if not self.extra_place:
            return {}
        axis = self.vectors[self.extra_place][0].axis

        def layer(x: torch.Tensor) -> torch.Tensor:
            return function(x.movedim(axis, -1).clone()).movedim(-1, axis).contiguous()

        return {self.extra_place: layer}

    def drawn(self, gauges: Iterable[Gauge]) -> Weights:
        """Return float64 weights after a trial member of each gauge."""
        gauges = (g.narrowed(TRIAL_WIDTH) if isinstance(g, General) else g for g in gauges)
        return draw(self.replay.weights(), gauges, TRIAL_KAPPA, np.random.default_rng(0))

    def confirm(self, gauges: list[Gauge], tick: Callable[[], Any] = lambda: None) -> None:
        """Try these gauges all at once, and drop any that change the outputs."""

        def passes(batch: list[Gauge]) -> bool:
            weights = self.drawn(sorted(batch, key=self.order.__getitem__))
            extra = self.extra_layer(partial(weights.carry_out, EXTRA_LAYER))
            outputs = self.replay.run(weights, extra)
            tick()
            return largest_error(outputs, self.outputs) <= 10 * TOLERANCE

        # A wrong guess is usually wrong in every layer, so those alike stand or fall together.
        alike = defaultdict(list)
        for gauge in gauges:
            alike[type(gauge), pattern(gauge.legs[0].name)].append(gauge)
        failed = set(_failing(list(alike.values()), passes))
        for gauge in self.gauges:
            if gauge in failed or failed.intersection(gauge.folds):
                failed.add(gauge)
                if isinstance(gauge, General):  # it was to cover the smaller gauges there
                    self.space_of(gauge).doubt = "the gauge that the trace suggests fails its test"
        self.gauges = [gauge for gauge in self.gauges if gauge not in failed]
        self._index()


def _read_off(graph: Graph) -> tuple[Spaces, list[Gauge]]:
    """Return the spaces, and the gauges in the order in which a draw applies them."""
    general = find_general(graph)
    taken = wires_of(general)
    scalings, signs = find_diagonals(graph, taken)
    spaces = Spaces(graph, {gauge.gain.name for gauge in scalings if gauge.gain})
    adders = Adders(graph)
    gauges: list[Gauge] = [
        *find_ignored(graph, adders, spaces.of),
        *find_shifts(graph, adders, spaces.of),
    ]
    # Rotations fold away the gains that the scalings then redraw.
    linear: list[Linear] = [*find_shears(graph), *find_rotations(graph, scalings), *general]
    for gauge in [*linear, *scalings, *signs, *find_permutations(graph, taken)[::-1]]:
        gauges += _by_expert(gauge, graph)
    return spaces, gauges


def _failing(batches: list[list[Gauge]], passes: Callable[[list[Gauge]], bool]) -> list[Gauge]:
    """Find the batches that fail, by halving. If they fail only together, return them all."""
    gauges = [gauge for batch in batches for gauge in batch]
    if not gauges or passes(gauges):
        return []
    if len(batches) == 1:
        return gauges
    half = len(batches) // 2
    return _failing(batches[:half], passes) + _failing(batches[half:], passes) or gauges


def draw(
    weights: Weights, gauges: Iterable[Gauge], kappa: float, rng: np.random.Generator
) -> Weights:
    """Apply a random member of each gauge."""
    for gauge in gauges:
        for fold in gauge.folds:
            fold.fold(weights)
        gauge.apply(weights, gauge.draw(weights, kappa, rng))
    return weights


def without_repeats(gauges: list[Kind]) -> list[Kind]:
    """Leave out the signs and the permutations that a rotation among these gauges includes."""
    rotations = [gauge for gauge in gauges if isinstance(gauge, Rotation)]

    def is_included(gauge: Gauge) -> bool:
        reorders_units = isinstance(gauge, Permutation) and gauge.level == "units"
        if not (reorders_units or isinstance(gauge, Signs)):
            return False
        return any(rotation.members.holds(gauge.wire) for rotation in rotations)

    return [gauge for gauge in gauges if not is_included(gauge)]


def pattern(name: str) -> str:
    """Return a name without the numbers of its blocks, so that the layers of a stack agree."""
    return re.sub(r"(?<=\.)\d+(?=\.)", "*", name)


def _by_expert(gauge: Linear, graph: Graph) -> list[Linear]:
    """The experts share their wires, so a gauge that lies within them is one for each."""
    if not gauge.names <= graph.stacked.keys():
        return [gauge]
    experts = range(graph.stacked[gauge.legs[0].name])
    return [
        replace(gauge, legs=[replace(leg, rows=(e, e + 1)) for leg in gauge.legs]) for e in experts
    ]
