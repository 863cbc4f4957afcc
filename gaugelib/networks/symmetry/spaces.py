"""The vector spaces of a model: sets of wires that the same weights write and read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gaugelib.networks.symmetry.kinds.classes import Link, join
from gaugelib.networks.symmetry.kinds.matrices import stopped_by
from gaugelib.networks.symmetry.tracing.graph import (
    NO_WIRES,
    ZERO,
    Axis,
    Graph,
    Step,
    Wires,
    scrambled,
)
from gaugelib.networks.symmetry.tracing.tracer import distinct_rows


@dataclass(eq=False)
class Space:
    """`wires` are its coordinates where they are first read. A `doubt` says why it is untested."""

    number: int
    axes: list[Axis] = field(default_factory=list)
    wires: Wires = field(default_factory=lambda: NO_WIRES)
    role: str = ""
    blocked: str = ""
    doubt: str = ""

    @property
    def layers(self) -> list[str]:
        return list(dict.fromkeys(axis.name.rpartition(".")[0] or axis.name for axis in self.axes))

    @property
    def name(self) -> str:
        return f"{self.layers[0]} ({self.role})" if self.role else self.layers[0]


class Spaces:
    """``all[of[wire]]`` is a wire's space. The first is for wires that no weight writes."""

    def __init__(self, graph: Graph, folded: set[str]) -> None:
        links = (link for step in graph.steps for link in _links(step))
        self._classes = classes = join(graph.size, (each for each in links if each[1].min() > ZERO))
        axes = [axis for axis in graph.axes.values() if axis.role != "epsilon"]
        weights = np.zeros(classes.count, dtype=np.uint64)
        for i, axis in enumerate(axes):
            weights[classes.of[axis.wires]] += scrambled(i)  # once, however many wires it has there
        written = classes.holding(
            a.wires for a in axes if a.role in ("writes", "table", "gain-out")
        )
        first, number = distinct_rows([np.r_[np.uint64(0), weights * written]])
        self.of = number[1:][classes.of]
        self.all = [Space(number) for number in range(len(first))]
        for axis in axes:
            for space in self.touching(axis.wires):
                space.axes.append(axis)
        self._doubts = np.full(classes.count, "", dtype=object)
        for step in graph.steps:
            self._describe(step)
        for space in self.all[1:]:
            if not space.wires.size:  # it only scales another vector
                self._set_wires(space, space.axes[0].wires)
        # Name a gain or a norm only if nothing else stands in the way.
        blockers = [each for step in graph.steps for each in _blockers(step, folded)]
        for _, wires, says in sorted(blockers, key=lambda each: each[0]):
            for space in self.touching(wires):
                space.blocked = space.blocked or says

    def touching(self, wires: Wires) -> list[Space]:
        return [self.all[number] for number in np.unique(self.of[wires]).tolist() if number]

    def doubt_at(self, wires: Wires) -> str:
        doubts = [
            *self._doubts[np.unique(self._classes.of[wires])],
            *(s.doubt for s in self.touching(wires)),
        ]
        return next(filter(None, doubts), "")

    def _describe(self, step: Step) -> None:
        for wires in step.inputs if step.doubt else ():
            self._doubts[self._classes.of[wires]] = step.doubt
            for space in self.touching(wires):
                space.doubt = space.doubt or step.doubt
        if "carrier" in step.tags:
            for space in self.touching(step.inputs[step.tags["carrier"]]):
                space.role = "values"
        if step.kind != "pointwise" or step.tags.get("unit"):
            read = {"contract": step.inputs[1:], "pin": step.inputs}.get(step.kind, step.inputs[:1])
            for wires in read:
                for space in self.touching(wires):
                    if not space.wires.size:
                        self._set_wires(space, wires)
                        space.role = "keys" if step.kind == "contract" else space.role

    def _set_wires(self, space: Space, wires: Wires) -> None:
        mine = wires[self.of[wires] == space.number]
        space.wires = mine[np.sort(np.unique(mine, return_index=True)[1])]


def _links(step: Step) -> Iterator[Link]:
    """Join wires that are one coordinate. A matrix or a gain ends one space and starts another."""
    if step.kind in ("read", "contract", "gain"):
        yield step.inputs[1], step.inputs[0], 1
    if step.kind == "gain":
        yield step.inputs[2], step.out, 1
    elif step.kind in ("pointwise", "centre", "normalise"):
        for i, each in enumerate(step.inputs):
            if i in step.carried or step.one_to_one(i):
                yield step.out, each, 1


def _blockers(step: Step, folded: set[str]) -> Iterator[tuple[int, Wires, str]]:
    """Yield what keeps wires from taking any matrix, with how late it should be named."""
    if step.kind in ("centre", "normalise"):
        yield 2, step.inputs[0], step.says
    elif step.kind == "gain":
        name = step.axes[0].name
        yield from (
            (3 if name in folded else 1, each, f"the gain {name!r}")
            for each in (step.inputs[0], step.out)
        )
    else:
        yield from ((0, each, step.says) for each in stopped_by(step))
        if step.constants is not None or any(each.min() < ZERO for each in step.inputs[1:]):
            yield 0, step.out, f"constants, met by {step.says}"
