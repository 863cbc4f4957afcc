"""A forward pass seen one coordinate at a time: wires, and the steps that join them.

A wire is one coordinate of one intermediate result, over all examples and positions. Each index
along a weight's axis is a wire too. Wires are numbers, and are made in runs called bundles.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugelib.networks.symmetry.tracing.laws import OPAQUE, Law

Wires = NDArray[Any]
#: What no gauge may change, such as the inputs; and zeros, which suit any gauge.
FIXED, ZERO = 0, 1
NO_WIRES = np.zeros(0, dtype=np.int64)
OUTPUT = "(the model's output)"


@dataclass(eq=False)
class Axis:
    """One axis of a weight, or of some of its `rows`, with a wire for each index.

    A matrix ``reads`` by one axis and ``writes`` by the other. A ``table``, such as a bias or an
    embedding, only writes. A gain has one axis with two sets of wires, ``gain-in`` and
    ``gain-out``, as if it were a diagonal matrix. A norm has a ``variance`` or an ``epsilon``.
    """

    name: str
    axis: int
    rows: tuple[int, int] | None
    role: str
    wires: Wires


@dataclass(eq=False)
class Step:
    """One operation. Entry i of each of `inputs` takes part in making entry i of `out`.

    ==========  ================================================================================
    pointwise   works on each coordinate by itself, and obeys `law`
    gain        multiplies inputs[0] by a weight, whose two sets of wires are the other inputs
    read        multiplies inputs[0] by a matrix, inputs[1]; the `axes` say what it then writes
    contract    sums inputs[0] times inputs[1], as queries meet keys
    total       sums coordinates, or takes their maximum
    centre      subtracts the mean of each of `groups`
    normalise   divides by the length of each of `groups`
    pin         needs its inputs exactly as they are. With a `doubt`, it is merely not understood
    ==========  ================================================================================
    """

    kind: str
    says: str
    inputs: list[Wires]
    out: Wires = field(default_factory=lambda: NO_WIRES)
    law: Law = OPAQUE
    groups: Wires = field(default_factory=lambda: NO_WIRES)
    #: A hash of the constants that meet each coordinate, if they differ between coordinates.
    constants: Wires | None = None
    axes: tuple[Axis, ...] = ()
    #: Facts that only some steps have; `rules` sets each, with its reason.
    tags: dict[str, Any] = field(default_factory=dict)
    doubt: str = ""

    @cached_property
    def distinct(self) -> list[int]:
        """How many different wires each input has."""
        return [len(np.unique(each)) for each in self.inputs]

    @cached_property
    def carried(self) -> list[int]:
        """The inputs in which a pointwise step is linear: a sum's terms, or a product's vector."""
        if self.kind != "pointwise":
            return []
        if self.law.is_linear:
            return [i for i in range(len(self.inputs)) if i not in self.law.masks]
        vector = self.tags.get("carrier", int(np.argmax(self.distinct)))
        return [vector] if self.law.linear_in[vector] else []

    def one_to_one(self, i: int) -> bool:
        """Say whether each wire of an input feeds just one wire of the result."""
        return self.distinct[i] == len(self.out)


class Graph:
    """The steps of a pass, in order, and the axes of the weights that they use."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.axes: dict[tuple[Any, ...], Axis] = {}
        #: What is added to a weight before it is used, as by a norm that multiplies by 1 + w.
        self.offsets: dict[str, float] = {}
        #: Weights that hold a matrix for each expert along their first axis, and how many.
        self.stacked: dict[str, int] = {}
        #: Gains that are a depthwise convolution's filters, and so cannot be set to 1.
        self.filters: set[str] = set()
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.size = 2
        self._starts = [0]
        self._makers: list[Step | Axis | None] = [None]

    def _bundle(self, maker: Step | Axis, count: int) -> Wires:
        self._starts.append(self.size)
        self._makers.append(maker)
        self.size += count
        return np.arange(self.size - count, self.size)

    def add(self, step: Step, count: int = 0) -> Step:
        """Append a step, and give it `count` new wires as its result."""
        if count:
            step.out = self._bundle(step, count)
        self.steps.append(step)
        return step

    def axis(
        self, name: str, axis: int, length: int, role: str, rows: tuple[int, int] | None = None
    ) -> Axis:
        """Return an axis of a weight. One that is used again has the same wires."""
        key = name, axis, rows, role if role.startswith("gain") else ""
        if key not in self.axes:
            self.axes[key] = Axis(name, axis, rows, role, NO_WIRES)
            self.axes[key].wires = self._bundle(self.axes[key], length)
        return self.axes[key]

    def maker(self, wire: Any) -> Step | Axis | None:
        """Return the step or the axis that a wire comes from."""
        return self._makers[bisect_right(self._starts, int(wire)) - 1]

    def makers(self, wires: Wires) -> list[Step | Axis]:
        """Return all that these wires come from."""
        first, last = (bisect_right(self._starts, int(w)) - 1 for w in (wires.min(), wires.max()))
        bundles = [first]
        if first != last:
            starts = np.array(self._starts[first : last + 1])
            bundles = (first - 1 + np.unique(starts.searchsorted(wires, "right"))).tolist()
        return [maker for bundle in bundles if (maker := self._makers[bundle])]

    def inputs_of(self, kind: str) -> list[Wires]:
        """Return the first input of each step of a kind."""
        return [step.inputs[0] for step in self.steps if step.kind == kind]

    def prune(self) -> None:
        """Drop the steps whose results nothing uses, and pin a matrix's unused results."""
        needed: set[Step | Axis] = set()
        kept = []
        for step in reversed(self.steps):
            if step.kind in ("pin", "read") or step in needed:
                kept.append(step)
                needed.update(maker for each in step.inputs for maker in self.makers(each))
        self.steps = kept[::-1]
        for axis in self.axes.values():
            if axis not in needed and axis.role != "epsilon":
                self.add(Step("pin", "nothing, since no output depends on it", [axis.wires]))

    @cached_property
    def users(self) -> dict[Step | Axis, list[Step]]:
        """For each step or axis, the steps that take its wires."""
        users = defaultdict(list)
        for step in self.steps:
            for maker in {maker for each in step.inputs for maker in self.makers(each)}:
                users[maker].append(step)
        return users

    @cached_property
    def position(self) -> dict[Step, int]:
        return {step: i for i, step in enumerate(self.steps)}


def scrambled(*numbers: Any) -> Wires:
    """Hash integers, or arrays of them, so that sums of hashes are equal only for equal terms."""
    state = np.ones(1, dtype=np.uint64)
    for each in numbers:
        state = (state + np.asarray(each).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(32)
    return state
