"""Guesses at which weights a gauge must act on. None is trusted until it has been tried."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gaugelib.geometry.families import Coordinates
from gaugelib.networks.symmetry.actions import Leg, Norm, Plan
from gaugelib.networks.symmetry.wiring import Node, Op, Wiring, operands

#: Where d coordinates may lie along a longer axis, as after flattening or concatenating.
LAYOUTS: list[Callable[[int, int], np.ndarray]] = [
    lambda size, d: np.arange(size - size % d).reshape(d, -1).T,
    lambda size, d: np.arange(size - size % d).reshape(-1, d),
    lambda size, d: np.arange(d)[None],
    lambda size, d: np.arange(size - d, size)[None],
]
#: Writers are also tried one by one, as when a gate multiplies a vector, if they are this few.
FEW_WRITERS = 4


@dataclass
class Planner:
    """Makes plans for the d coordinates at one node. With `extra_layer`, no writer is edited."""

    wiring: Wiring
    node: Node
    d: int
    extra_layer: bool
    epsilons: dict[str, Node]

    def plans(self, step: str) -> list[Plan]:
        """Return the plans for a ``permutation``, ``diagonal``, ``dense`` gauge or ``shift``."""
        whole, found = tuple(range(self.d)), []
        for writers, readers in self._sides(step):
            for layout in LAYOUTS:
                legs = partial(self._legs, layout)
                try:
                    found += [
                        Plan(((whole, tuple(dict.fromkeys(each))),), *rest)
                        for each, *rest in self._variants(step, writers, readers, legs)
                    ]
                except LookupError:  # an axis is too short, as when the site is a flattened map
                    break
        return list(dict.fromkeys(found))

    def _sides(self, step: str) -> Iterator[tuple[list[Op], list[Op]]]:
        """Yield sets of writers, each with all its readers."""
        wiring = self.wiring
        if self.extra_layer:
            yield [], wiring.downstream(self.node)
            return
        nearest = wiring.ordered(wiring.sources.get(self.node, ()))
        choices = [{op} for op in nearest if len(nearest) <= FEW_WRITERS]
        if step == "shift":  # one bias or table is enough, so take the smallest
            nearest = [op for op in nearest if self._adders(op)]
            nearest.sort(key=lambda op: wiring.tensors[self._adders(op)[0][0]].numel())
            choices = [{op} for op in nearest[:2]]
        elif nearest:
            choices.insert(0, wiring.space(self.node, through=step == "permutation"))
        for writers in choices:
            yield wiring.ordered(writers), wiring.ordered(wiring.reading(writers))

    def _variants(
        self, step: str, writers: list[Op], readers: list[Op], legs: Callable[..., list[Leg]]
    ) -> Iterator[tuple]:
        beside = self.wiring.beside
        dense = [op for op in readers if op.kind == "dense"]
        channelwise = [op for op in readers if op.channelwise]
        means = [(name, 0) for op in channelwise for name in beside(op, "running_mean")]
        if step == "shift":
            adding = legs("adds", [*(each for op in writers for each in self._adders(op)), *means])
            undoing = [
                leg._replace(bias=bias)
                for op in dense
                for bias in beside(op, "bias")
                for leg in legs("subtracts", [(op.weight, op.reads)])
            ]
            yield from [(adding + undoing,), (adding,)]
            return
        writing = legs("writes", [each for op in writers for each in written(self.wiring, op)])
        reading = [(op.weight, op.reads) for op in dense]
        if step == "permutation":  # channelwise readers are among the writers already
            statistics = [n for op in writers for n in beside(op, "running_mean", "running_var")]
            yield (writing + legs("reads", reading + [(name, 0) for name in statistics]),)
        elif step == "diagonal":
            undoing = legs("writes", means) + legs("reads", reading)
            for op in channelwise:
                gain = [(op.weight, op.reads)]
                if variances := [(name, 0) for name in beside(op, "running_var")]:
                    # In training the batch's own variance undoes a stretch, so the gain must not.
                    epsilon = getattr(op.node, "_saved_eps", 0.0)
                    undoing += [x._replace(epsilon=epsilon) for x in legs("variance", variances)]
                    undoing += legs("signs", gain)
                else:
                    undoing += legs("reads", gain)
            yield (writing + undoing,)
        elif not any(op.channelwise for op in writers) and not means:
            norms = tuple(self._norm(op, legs) for op in channelwise)
            feeding = {name: self.wiring.sources.get(n, ()) for name, n in self.epsilons.items()}
            epsilons = tuple(name for name, ops in feeding.items() if set(ops) & set(writers))
            for role in ("reads", "normalised"):  # a norm with no gain makes no cut
                yield writing + legs(role, reading), norms, epsilons

    def _norm(self, gain: Op, legs: Callable[..., list[Leg]]) -> Norm:
        wiring = self.wiring
        readers = wiring.ordered(wiring.reading({gain}))
        others = wiring.ordered({op for r in readers for op in wiring.sources[r.operand[0]]})
        others = [op for op in others if op is not gain]
        if any(op.kind != "dense" for op in readers) or any(op.kind != "constant" for op in others):
            return Norm(gain.weight, 0, (), (), foldable=False)
        biases = written(wiring, gain)[1:] + [(op.weight, op.writes) for op in others]
        factors = [each for each in operands(gain.node) if each is not gain.operand[0]]
        return Norm(
            gain.weight,
            float(factors[0].name().startswith("Add")),  # some norms multiply by 1 + weight
            tuple(legs("writes", biases)),
            tuple(dict.fromkeys(legs("reads", [(op.weight, op.reads) for op in readers]))),
            foldable=self.wiring.tensors[gain.weight].numel() == self.d,
        )

    def _adders(self, op: Op) -> list[tuple[str, int]]:
        return written(self.wiring, op)[op.kind != "constant" :]

    def _legs(
        self, layout: Callable[[int, int], np.ndarray], role: str, axes: Iterable[tuple[str, int]]
    ) -> list[Leg]:
        legs = []
        for name, axis in axes:
            shape = self.wiring.tensors[name].shape
            if shape.numel() == 1 < self.d:
                continue  # a scalar, such as a temperature
            if axis == -1 and shape[-1] != self.d and self.d in shape:
                axis = shape.index(self.d)  # a constant laid out for channels first
            if shape[axis] < self.d:
                raise LookupError(name)
            copies: tuple[Coordinates, ...] = tuple(
                map(tuple, layout(shape[axis], self.d).tolist())
            )
            legs.append(Leg(role, name, axis, copies))
        return legs


def written(wiring: Wiring, op: Op) -> list[tuple[str, int]]:
    """Return the tensors that make an op's output, its weight first, each with its axis."""
    biases = wiring.beside(op, "bias") if op.kind != "constant" else []
    return [(op.weight, op.writes), *((name, op.writes * op.channelwise) for name in biases)]
