"""Who writes a vector and who reads it, from the graph that autograd keeps of one forward pass.

Cut that graph at every operation that uses a weight. Whatever lies between the cuts (sums, skips,
activations, attention) has no weights to edit, so a gauge has to pass through it as it is.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from torch import nn

Node = Any  # one of autograd's, whose `next_functions` lead back to its operands
OUTPUT = "(the model's output)"


@dataclass(frozen=True, eq=False)
class Op:
    """A cut in the graph. `reads` and `writes` are the axes of `weight` that face each way.

    A ``dense`` op mixes coordinates, and a ``gain`` or ``batchnorm`` treats each by itself. A
    ``constant`` (a table, a bias) only writes, and the ``output`` only reads. A ``computed`` op is
    a whole layer that makes its weight from others, so that no edit can be planned for it.
    """

    kind: str
    weight: str
    node: Node = field(default=None, repr=False)
    operand: tuple[Node, int] = field(default=(None, 0), repr=False)
    reads: int = 0
    writes: int = 0

    @property
    def layer(self) -> str:
        return self.weight.rpartition(".")[0] or self.weight

    @property
    def channelwise(self) -> bool:
        return self.kind in ("gain", "batchnorm")


def operands(node: Node) -> list[Node]:
    """Return the nodes that feed this one."""
    return [each for each, _ in node.next_functions if each is not None]


class Wiring:
    """The cuts of a graph. ``sources[node]`` are the nearest ones behind a node."""

    def __init__(self, model: nn.Module, outputs: list[Node], computed: list[Op]) -> None:
        self.tensors = dict(model.named_parameters()) | dict(model.named_buffers())
        self.names = {id(tensor): name for name, tensor in self.tensors.items()}
        hidden = tuple(f"{op.layer}." for op in computed)
        self.weights = {key: n for key, n in self.names.items() if not n.startswith(hidden)}
        given = {op.node: op for op in computed}
        graph, pending = {}, list(outputs)
        while pending:
            if (node := pending.pop()) not in graph:
                graph[node] = operands(node)
                pending += graph[node]
        self.nodes = list(TopologicalSorter(graph).static_order())
        self.cuts: dict[Node, Op] = {}
        self.sources: dict[Node, frozenset[Op]] = {}
        for node in self.nodes:
            behind = frozenset().union(*(self.sources[each] for each in graph[node]))
            if op := given.get(node) or self._cut(node):
                self.cuts[node], behind = op, frozenset([op])
            self.sources[node] = behind
        self.readers = [op for op in self.cuts.values() if op.operand[0] is not None]
        self.readers += [Op("output", OUTPUT, operand=(node, 0)) for node in outputs]

    def _cut(self, node: Node) -> Op | None:
        kind, edges = node.name(), node.next_functions
        if hasattr(node, "variable"):
            name = self.weights.get(id(node.variable))
            return Op("constant", name, node, writes=-1) if name else None
        if kind.startswith("Addmm"):
            edges = edges[1:]  # the bias comes first
        if kind.startswith("MulBackward") and len(operands(node)) == 2:
            for data, gain in (edges, edges[::-1]):
                name = self._weight(gain[0])
                if name and name != self._weight(data[0]):
                    if (shape := self.tensors[name].shape).numel() == max(shape, default=0) > 1:
                        axis = shape.index(max(shape))
                        return Op("gain", name, node, data, axis, axis)
        if len(edges) < 2 or not (name := self._weight(edges[1][0])):
            return None
        if kind.startswith(("Addmm", "Mm")) and self.tensors[name].ndim == 2:
            turned, step = 0, edges[1][0]  # nn.Linear transposes its weight, and Conv1D does not
            while operands(step):
                turned ^= step.name().startswith(("TBackward", "Transpose", "Permute"))
                step = operands(step)[0]
            return Op("dense", name, node, edges[0], turned, 1 - turned)
        if kind.startswith("Convolution"):
            if node._saved_groups == len(self.tensors[name]) > 1:  # depthwise
                return Op("gain", name, node, edges[0])
            turned = node._saved_transposed
            return Op("dense", name, node, edges[0], 1 - turned, int(turned))
        if "Norm" in kind:
            return Op("batchnorm" if "BatchNorm" in kind else "gain", name, node, edges[0])
        return None

    def _weight(self, node: Node) -> str | None:
        """Name the parameter that a node is made from, if it is made from nothing else."""
        behind = [*self.sources.get(node, ())]
        return behind[0].weight if len(behind) == 1 and behind[0].kind == "constant" else None

    def beside(self, op: Op, *words: str) -> list[str]:
        """Name the tensors that go with an op's weight, such as its ``bias``."""
        start, found, end = op.weight.rpartition("weight")
        return [name for word in words if found and (name := start + word + end) in self.tensors]

    def ordered(self, ops: Iterable[Op]) -> list[Op]:
        """Sort ops as the model lists its parameters, and leave out a bias beside its weight."""
        ops = list(ops)
        biases = {name for op in ops for name in self.beside(op, "bias")}
        rank = {name: i for i, name in enumerate([*self.tensors, OUTPUT])}
        kept = (op for op in ops if op.weight not in biases)
        return sorted(kept, key=lambda op: (rank.get(op.weight, -1), op.weight))

    def reading(self, writers: set[Op] | frozenset[Op]) -> list[Op]:
        """Return the ops that read what any of `writers` wrote."""
        return [op for op in self.readers if self.sources[op.operand[0]] & writers]

    def space(self, node: Node, *, through: bool = False) -> set[Op]:
        """Return the writers that must share one gauge with a node, since they share a reader.

        `through` follows channelwise ops both ways, as a permutation has to.
        """
        writers, size = set(self.sources.get(node, ())), 0
        while size < (size := len(writers)):
            ops = [op for op in self.reading(writers) if op.kind != "output"]
            if through:
                writers |= {op for op in ops if op.channelwise}
                ops += [op for op in writers if op.channelwise]
            writers = writers.union(*(self.sources.get(op.operand[0], ()) for op in ops))
        return writers

    def between(self, writers: set[Op]) -> list[Node]:
        """Return the nodes that work on what `writers` wrote, with the cuts that end them."""
        return [
            node
            for node in self.nodes
            if any(self.sources[each] & writers for each in operands(node))
        ]

    def downstream(self, start: Node, *, through: bool = False) -> list[Op]:
        """Return the first ops that a node reaches. With `through`, look past channelwise ones."""
        reached = {start}
        for node in self.nodes:
            op = self.cuts.get(node)
            if (not op or through and op.channelwise) and reached.intersection(operands(node)):
                reached.add(node)
        ops = (op for op in self.readers if op.operand[0] in reached)
        return self.ordered(op for op in ops if not (through and op.channelwise))
