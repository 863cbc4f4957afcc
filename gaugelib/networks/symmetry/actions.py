"""How a gauge acts on weights: the axes that it turns, and the edits that pile up on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from gaugelib.networks.symmetry.tracing.graph import Wires

Edit = Callable[[torch.Tensor], torch.Tensor]
#: A tensor up to this size is always held, and in float64.
SMALL = 2**16
#: The name under which an extra layer's result is edited, as if it were a table.
EXTRA_LAYER = "(extra layer)"


class Obstacle(ValueError):
    """What stands in the way of a gauge."""


class Weights:
    """A model's tensors after some edits, which never touch the originals.

    Unless told to `hold` them, it notes the edits of a large tensor and makes them each time that
    it is asked for it. So a pass needs room for only one widened weight at a time.
    """

    def __init__(
        self,
        originals: dict[str, torch.Tensor],
        offsets: dict[str, float],
        dtype: torch.dtype = torch.float64,
        hold: bool = False,
    ) -> None:
        self.originals, self.offsets, self.dtype, self.hold = originals, offsets, dtype, hold
        #: The gains that were folded into other weights.
        self.folded: set[str] = set()
        self._held: dict[str, torch.Tensor] = {}
        self._pending: dict[str, list[Edit]] = {}

    @property
    def edited(self) -> list[str]:
        changed = self._held.keys() | self._pending.keys()
        return [name for name in self.originals if name in changed and name != EXTRA_LAYER]

    def __getitem__(self, name: str) -> torch.Tensor:
        """Return a tensor as the model uses it, so with its offset. Do not change it."""
        if name in self._held:
            return self._held[name]
        original = self.originals[name]
        dtype = torch.float64 if original.numel() <= SMALL else self.dtype
        # Move first and widen afterwards, since MPS has no float64.
        x = original.cpu().to(dtype, copy=True, memory_format=torch.contiguous_format)
        return self.carry_out(name, x.add_(self.offsets[name]) if name in self.offsets else x)

    def stored(self, name: str) -> torch.Tensor:
        """Return a tensor as the model stores it."""
        return self[name] - self.offsets[name] if name in self.offsets else self[name]

    def typical_size(self, name: str) -> float:
        """Return the size of an original tensor's entries, but not less than a new layer's."""
        flat = self.originals[name].flatten()
        return max(
            float(flat[:: 1 + len(flat) // SMALL].cpu().double().square().mean().sqrt()), 0.02
        )

    def settled(self, legs: Iterable["Leg"]) -> float:
        """Return the relative change below which edits of these tensors are lost in rounding."""
        if self.dtype == torch.float64:
            return 1e-10
        return 1e-8 if all(self.originals[leg.name].numel() <= SMALL for leg in legs) else 4e-7

    def carry_out(self, name: str, x: torch.Tensor) -> torch.Tensor:
        for edit in self._pending.get(name, ()):
            x = edit(x)
        return x

    def edit(self, name: str, edit: Edit) -> None:
        """`edit` may work in place."""
        if name != EXTRA_LAYER and (self.hold or self.originals[name].numel() <= SMALL):
            self._held[name] = edit(self[name])
        else:
            self._pending.setdefault(name, []).append(edit)


@dataclass(frozen=True, eq=False)
class Leg:
    """Where a gauge meets one axis of a tensor, or of some of its `rows`.

    ``index[b, c, i]`` is the place of copy c of coordinate i of block b. The gauge acts there to
    this `power`: 1 on what writes the vector, and -1, the inverse transpose, on what reads it.
    `wire` is the first of its wires.
    """

    name: str
    axis: int
    index: Wires
    wire: int
    power: float = 1.0
    role: str = "table"
    rows: tuple[int, int] | None = None

    def part(self, x: torch.Tensor) -> torch.Tensor:
        return x if self.rows is None else x[slice(*self.rows)]

    def take(self, x: torch.Tensor) -> torch.Tensor:
        """Return (blocks, copies, size, all else)."""
        x, flat = self.part(x).movedim(self.axis, 0), self.index.ravel()
        is_run = bool((np.diff(flat) == 1).all())
        x = x[flat[0] : flat[-1] + 1] if is_run else x[torch.from_numpy(flat)]
        return x.reshape(*self.index.shape, -1)

    def rows_of(self, x: torch.Tensor) -> torch.Tensor:
        """Return (blocks, size, all else), a row for each coordinate."""
        return self.take(x).transpose(1, 2).flatten(2)

    def vector(self, x: torch.Tensor, values: Any, otherwise: float) -> torch.Tensor:
        """Spread (blocks, size) values along the whole axis, ready to broadcast against x."""
        full = torch.full((x.shape[self.axis],), otherwise, dtype=x.dtype)
        full[torch.from_numpy(self.index)] = (
            torch.as_tensor(values).to(x.dtype).view(len(self.index), 1, -1)
        )
        return full.view([-1 if axis == self.axis % x.ndim else 1 for axis in range(x.ndim)])

    def multiply(self, factors: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        self.part(x).mul_(self.vector(x, factors, 1))
        return x

    def reorder(self, order: Wires, x: torch.Tensor) -> torch.Tensor:
        """In each block b, put coordinate ``order[b, i]`` in place i."""
        sources = np.arange(x.shape[self.axis])
        sources[self.index] = np.take_along_axis(self.index, order[:, None], axis=2)
        moved = self.part(x).index_select(self.axis, torch.from_numpy(sources))
        if self.rows is None:
            return moved
        self.part(x).copy_(moved)
        return x

    def transform(self, B: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """Apply (blocks, size, size) matrices."""
        B, flat = B.to(x.dtype), self.index.ravel()
        is_whole = self.index.shape == (1, 1, x.shape[self.axis]) and (np.diff(flat) == 1).all()
        if is_whole and self.rows is None and self.axis % x.ndim == x.ndim - 1:
            return x @ B[0].T
        moved, whole = B[:, None] @ self.take(x), self.part(x).movedim(self.axis, 0)
        if is_whole:
            whole.copy_(moved.view(whole.shape))
        else:
            whole[torch.from_numpy(flat)] = moved.view(len(flat), *whole.shape[1:])
        return x


@dataclass(eq=False)
class Gauge(ABC):
    """One kind of freedom at one place."""

    legs: list[Leg]
    #: Gauges that must have folded their gains away before this one acts.
    folds: list[Any] = field(default_factory=list, kw_only=True)

    @property
    def wire(self) -> int:
        """The first coordinate that it moves."""
        return self.legs[0].wire

    @property
    def names(self) -> set[str]:
        """The tensors that it edits."""
        return {leg.name for gauge in (self, *self.folds) for leg in gauge.legs}

    @property
    def changes_epsilon(self) -> bool:
        return any(leg.role == "epsilon" for leg in self.legs)

    @abstractmethod
    def draw(self, weights: Weights, kappa: float, rng: np.random.Generator) -> Any:
        """Return a random member, to be applied to these weights."""

    @abstractmethod
    def apply(self, weights: Weights, member: Any) -> None:
        """Edit the weights."""

    @abstractmethod
    def dimension(self, weights: Weights) -> int:
        """Count its continuous parameters."""

    @abstractmethod
    def balance(self, weights: Weights) -> bool:
        """Spend what stretches or shifts, and say whether another sweep may be needed."""

    @abstractmethod
    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        """Spend what `balance` left, to bring these legs close to the target's.

        Gauges that have not had their turn may still rotate or negate the `turned` ones.
        """
