"""Labelling every number of a forward pass with the wire that carries it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from gaugelib.networks.symmetry.tracing.graph import (
    FIXED,
    ZERO,
    Axis,
    Graph,
    Step,
    Wires,
    scrambled,
)
from gaugelib.networks.symmetry.tracing.laws import PRODUCT, Law, linear

#: A wire for each entry of a tensor, with size 1 along every axis where they do not vary.
Labels = Wires
RECAST = "the search has no rule for numbers viewed as another dtype, such as a complex one"


class NotUnderstood(Exception):
    """No rule covers this use of an operation."""


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size > 1]


class Tracer:
    """The labels of one pass, and the graph that grows from it. `rules` says what each op adds.

    Labels belong to a tensor's storage, so views and work in place need no rule.
    """

    def __init__(self) -> None:
        self.graph = Graph()
        #: Where the pass is: the layers that it has entered, each with its epsilons by value.
        self.layers: list[tuple[str, dict[float, str]]] = [("", {})]
        self.operation = ""
        self.unknowns: dict[int, str] = {}
        self.laws: dict[str, Law] = {}
        #: Weights that met an empty tensor.
        self.idle: set[str] = set()
        self._given: WeakSet[Any] = WeakSet()
        self._labels: WeakKeyDictionary[Any, Wires] = WeakKeyDictionary()
        self._weights: WeakKeyDictionary[Any, Weight] = WeakKeyDictionary()
        self._uses: dict[str, list[set[Axis]]] = defaultdict(list)
        self._doubted: dict[str, str] = {}

    @property
    def says(self) -> str:
        layer, operation = self.layers[-1][0], self.operation.removeprefix("native_")
        return f"{operation} in {layer!r}" if layer else operation

    def name_weight(self, x: torch.Tensor, weight: Weight) -> None:
        self._weights[x.untyped_storage()] = weight
        self.graph.shapes[weight.name] = weight.shape

    def weight(self, x: Any) -> Weight | None:
        """Return the weight of which x is a view, if any."""
        return self._weights.get(x.untyped_storage()) if _has_storage(x) else None

    def note_given(self, tensors: list[torch.Tensor]) -> None:
        """Mark numbers that come from the inputs. That they are zero, or equal, is then chance."""
        self._given.update(x.untyped_storage() for x in tensors if x.is_floating_point())

    def is_given(self, x: torch.Tensor) -> bool:
        return _has_storage(x) and x.untyped_storage() in self._given

    def is_labelled(self, x: Any) -> bool:
        return _has_storage(x) and x.numel() > 0 and x.untyped_storage() in self._labels

    def labels(self, x: torch.Tensor, axis: int | None = None) -> Labels:
        """Return a tensor's labels. A weight becomes a table, with its coordinates on `axis`."""
        if weight := self.weight(x):
            axis = (weight.long_axes or [0])[-1] if axis is None else axis
            shape = weight.shape or (1,)
            table = self.graph.axis(weight.name, axis, shape[axis], "table")
            self.use(table)
            flat = np.broadcast_to(along(table.wires, axis, len(shape)), shape).ravel()
            return compressed(_view(flat, x))
        if self.is_labelled(x):
            flat = self._labels[x.untyped_storage()]
            if len(flat) == _capacity(x):
                return compressed(_view(flat, x)).astype(np.int64)
            self.pin([flat], doubt=RECAST)
            return np.full((1,) * x.ndim, self.unknown([], RECAST))
        is_zero = x.is_floating_point() and not (self.is_given(x) or x.any())
        return np.full((1,) * x.ndim, ZERO if is_zero else FIXED)

    def label(self, x: torch.Tensor, labels: Labels | int) -> None:
        storage = x.untyped_storage()
        self._weights.pop(storage, None)
        if len(self._labels.get(storage, ())) != _capacity(x):
            if np.all(labels == FIXED):
                return
            self._labels[storage] = np.full(_capacity(x), FIXED, np.int32)
        _view(self._labels[storage], x)[...] = labels

    def use(self, *axes: Axis) -> None:
        self._uses[axes[0].name].append(set(axes))

    def pin(self, labels: Iterable[Labels], says: str = "", doubt: str = "", **tags: Any) -> None:
        """Record that these wires must stay as they are."""
        wires = [each[each > ZERO] for each in map(np.unique, labels)]
        if wires := [each for each in wires if each.size]:
            self.graph.add(Step("pin", says or self.says, wires, tags=tags, doubt=doubt))

    def unknown(self, tensors: list[torch.Tensor], doubt: str, **tags: Any) -> int:
        """Pin what an operation took that was not understood, and return its result's wire."""
        self._doubted |= {w.name: doubt for w in map(self.weight, tensors) if w}
        self.pin([self.labels(x) for x in tensors if self.is_labelled(x)], doubt=doubt, **tags)
        step = self.graph.add(Step("pin", self.says, [], doubt=doubt), 1)
        step.inputs = [step.out]
        self.unknowns[int(step.out[0])] = doubt
        return int(step.out[0])

    def step(
        self, kind: str, inputs: list[Labels], groups: Labels | None = None, **details: Any
    ) -> Labels:
        """Add a step with a wire for each combination of its inputs, and return their labels."""
        if all(each.max() <= ZERO for each in inputs):
            return np.full((1,) * inputs[0].ndim, FIXED)
        columns = np.broadcast_arrays(*inputs, *([] if groups is None else [groups]))
        first, which = distinct_rows(columns)
        rows = [each.ravel()[first] for each in columns]
        constants = [
            _all_different(x) if self.is_given(x) else x for x in details.pop("constants", [])
        ]
        hashes = _constant_hashes(constants, columns[0].shape, which)
        step = Step(kind, self.says, rows[: len(inputs)], constants=hashes, **details)
        if groups is not None:
            step.groups = rows[-1]
        return self.graph.add(step, len(first)).out[which].reshape(columns[0].shape)

    def pointwise(self, law: Law, *inputs: Labels, **details: Any) -> Labels:
        return self.step("pointwise", list(inputs), law=law, **details)

    def times(self, labels: Labels, factor: torch.Tensor | None, axis: int | None = None) -> Labels:
        """Multiply by a tensor, along `axis` if given. A weight that is a vector is a gain."""
        if factor is None:
            return labels
        weight, aligned = self.weight(factor), _aligned(factor, axis, labels.ndim)
        if weight and len(weight.long_axes) == 1 and _spans(aligned, weight):
            positions = along(np.arange(max(weight.shape)), np.argmax(aligned.shape), aligned.ndim)
            return self.gain(labels, weight, weight.long_axes[0], positions)
        return self.pointwise(PRODUCT, labels, self.labels(aligned), constants=self.fixed(aligned))

    def gain(self, labels: Labels, weight: Weight, axis: int, positions: Labels) -> Labels:
        length = weight.shape[axis]
        axes = [self.graph.axis(weight.name, axis, length, r) for r in ("gain-in", "gain-out")]
        self.use(*axes)
        return self.step("gain", [labels, *(a.wires[positions] for a in axes)], axes=tuple(axes))

    def plus(
        self, labels: Labels, term: torch.Tensor | None, axis: int | None = None, slope: float = 1
    ) -> Labels:
        """Add a tensor, such as a bias, lying along `axis` if given."""
        if term is None:
            return labels
        term = _aligned(term, axis, labels.ndim)
        return self.pointwise(
            linear(1, slope), labels, self.labels(term), constants=self.fixed(term)
        )

    def fixed(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        return [x for x in tensors if not (self.is_labelled(x) or self.weight(x))]

    def finish(self) -> Graph:
        """Pin the weights that were used in ways that do not agree, and return the graph."""
        graph = self.graph
        for name, uses in self._uses.items():
            meanings = [{(a.axis, a.role.startswith("gain")) for a in use} for use in uses]
            shared = set.intersection(*meanings)
            for axis in set.union(*uses):
                if name in self._doubted or (axis.axis, axis.role.startswith("gain")) not in shared:
                    self.pin([axis.wires], f"another use of {name!r}", self._doubted.get(name, ""))
        reads = [step for step in graph.steps if step.kind == "read"]
        fed = {step.axes[0] for step in reads if (step.inputs[0] != ZERO).any()}
        for step in reads:
            if step.axes[0] not in fed:  # as a recurrent layer's weights are in its first step
                doubt = idle(f"{step.axes[0].name!r} multiplies only zeros")
                self.pin([axis.wires for axis in step.axes], step.says, doubt)
        experts = {name.rpartition(".")[0]: count for name, count in graph.stacked.items()}
        for name, shape in graph.shapes.items():  # the experts' biases are stacked too
            if len(shape) == 2 and experts.get(name.rpartition(".")[0]) == shape[0]:
                if (name, 0, None, "") not in graph.axes:
                    graph.stacked[name] = shape[0]
        graph.prune()
        return graph


def idle(reason: str) -> str:
    return f"on these inputs {reason}; pass several different tokens, or steps, for each example"


def along(values: Wires, axis: Any, ndim: int) -> Labels:
    """Lay a vector along one of `ndim` axes."""
    return values.reshape([-1 if each == axis % ndim else 1 for each in range(ndim)])


def compressed(labels: Labels) -> Labels:
    """Shrink to size 1 every axis along which the labels do not vary."""
    for axis in range(labels.ndim):
        first = labels[(slice(None),) * axis + (slice(1),)]
        if labels.shape[axis] > 1 and (labels.strides[axis] == 0 or (labels == first).all()):
            labels = first
    return labels


def distinct_rows(columns: Iterable[Wires]) -> tuple[Wires, Wires]:
    """Return where each distinct row first stands, and for every row which of those it is."""
    flat = [each.ravel() for each in columns]
    if any((each[1:] > each[:-1]).all() for each in flat):
        return np.arange(len(flat[0])), np.arange(len(flat[0]))
    _, first, which = np.unique(scrambled(*flat), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[which]


def _all_different(x: torch.Tensor) -> torch.Tensor:
    return torch.arange(x.numel()).view(x.shape)


def _constant_hashes(constants: list[torch.Tensor], shape: Any, which: Wires) -> Wires | None:
    """Hash the constants that each new wire meets, or return None if all wires meet the same."""
    positions = tuple(axis for axis, size in enumerate(shape) if size == 1)
    total, differ = np.zeros(which.max() + 1, np.uint64), False
    for i, x in enumerate(constants):
        if any(x.shape[axis] > 1 for axis in range(x.ndim) if axis not in positions):
            bits = (x.double() + 0.0).numpy().view(np.int64)  # the sum makes -0 into 0
            places = (along(np.arange(x.shape[axis]), axis, x.ndim) for axis in positions)
            hashes = scrambled(i, *places, bits).sum(positions, keepdims=True)
            np.add.at(total, which, np.broadcast_to(hashes, shape).ravel())
            differ |= compressed(hashes).size > 1
    return total if differ else None


def _has_storage(x: Any) -> bool:
    return torch.is_tensor(x) and x.layout == torch.strided and not x.is_nested


def _capacity(x: torch.Tensor) -> int:
    return x.untyped_storage().nbytes() // x.element_size()


def _view(flat: Wires, x: torch.Tensor) -> Wires:
    strides = [flat.itemsize * step for step in x.stride()]
    return as_strided(flat[x.storage_offset() :], tuple(x.shape), strides)


def _aligned(x: torch.Tensor, axis: int | None, ndim: int) -> torch.Tensor:
    if axis is not None:
        return x.view([-1 if each == axis else 1 for each in range(ndim)])
    return x[(None,) * max(ndim - x.ndim, 0)]


def _spans(x: torch.Tensor, weight: Weight) -> bool:
    return x.numel() == max(x.shape) == max(weight.shape) and not x.storage_offset()
