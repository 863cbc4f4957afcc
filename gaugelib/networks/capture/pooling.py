"""Turning one layer's tensor into rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from gaugelib.networks.capture.batches import Batch
from gaugelib.networks.capture.padding import SAY_MASK, Padding
from gaugelib.networks.capture.passes import Pass

Pool = str | Callable[[torch.Tensor], torch.Tensor] | None
#: Each takes (examples, positions, d) to rows.
POOLS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "mean": lambda h: h.to(torch.promote_types(h.dtype, torch.float32)).mean(dim=1),
    "first": lambda h: h[:, 0],
    "last": lambda h: h[:, -1],
    "tokens": lambda h: h.flatten(0, 1),
}
#: Runs these examples of the batch in a trial.
Attempt = Callable[[tuple[int, ...]], Pass | None]


class Rows(NamedTuple):
    """A layer's rows, and how many of them each example gave."""

    values: torch.Tensor
    counts: list[int]

    @staticmethod
    def join(parts: "list[Rows]") -> "Rows":
        counts = [count for each in parts for count in each.counts]
        return Rows(torch.cat([each.values for each in parts]), counts)

    def of(self, examples: list[int]) -> torch.Tensor:
        starts = [sum(self.counts[:i]) for i in examples]
        spans = zip(starts, examples, strict=True)
        return torch.cat([self.values[start : start + self.counts[i]] for start, i in spans])


@dataclass
class Reader:
    """Turns one layer's tensors into rows. The axes are found once, and then remembered."""

    layer: str
    pool: Pool
    example_axis: int | None
    feature_axis: int | None
    padding: Padding

    def rows(self, batch: Batch, seen: Pass, attempt: Attempt) -> Rows:
        """Return the rows of one batch."""
        values = seen.values[self.layer]
        if self.feature_axis is None:
            self.feature_axis = seen.feature_axes.get(self.layer)
        if not callable(self.pool):
            values = self._arrange(values, self._examples(values, batch, attempt))
        parts = [values]
        if callable(self.pool) or (self.pool and values.ndim > 2):
            pool = self.pool if callable(self.pool) else POOLS[self.pool]
            parts = [torch.as_tensor(pool(x)) for x in self._unpadded(values, batch, seen, attempt)]
        if parts[0].ndim != 2:
            raise ValueError(
                f"{self.layer!r} gave shape {tuple(parts[0].shape)}, not (examples, d); pass as "
                f"pool one of {tuple(POOLS)}, or a callable that returns two axes"
            )
        share = batch.size // len(parts)
        counts = [len(part) // share for part in parts for _ in range(share)]
        return Rows(torch.cat(parts).cpu(), counts)  # a copy: a view keeps the feature map alive

    def _examples(self, values: torch.Tensor, batch: Batch, attempt: Attempt) -> int:
        """Return the axis that counts examples: the one that grows, or moves, with them."""
        shape, n = tuple(values.shape), batch.size
        axes = [axis for axis, size in enumerate(shape) if size == n]
        if self.example_axis is not None:
            axes = [axis for axis in axes if self.example_axis in (axis, axis - len(shape))]
        elif axes:
            m = 3 if n == 2 else 2
            if other := attempt((0,) * m):
                grown = other.values[self.layer].shape
                axes = [axis for axis in axes if grown[axis : axis + 1] == (m,)]
                if len(axes) == 1:
                    self._check_order(values.unbind(axes[0]), other.values[self.layer], axes[0])
            elif len(axes) > 1 and (other := attempt((*range(1, n), 0))):
                rolled, agree = other.values[self.layer], self.padding.runner.agree
                axes = [axis for axis in axes if agree(values.roll(-1, axis), rolled)] or axes
        if not axes:
            raise ValueError(
                f"{self.layer!r} gave shape {shape}, with no axis found to count the {n} examples; "
                "check batch_axis and example_axis, or pass a callable as pool"
            )
        if len(axes) == 1:
            self.example_axis = axes[0]
        elif n > 1:
            raise ValueError(
                f"any of the axes {axes} of {shape} may count the examples at {self.layer!r}; "
                "pass example_axis"
            )
        return axes[0]

    def _check_order(self, rows: Sequence[torch.Tensor], copies: torch.Tensor, axis: int) -> None:
        """Raise if the first example, tried on its own, turns out to be another of the rows."""
        first, agree = copies.select(axis, 0), self.padding.runner.agree
        if first.is_floating_point() and not agree(rows[0], first):
            if sum(agree(row, first) for row in rows) == 1:
                raise ValueError(
                    f"the model has reordered the examples at {self.layer!r}; name a layer where "
                    "they are in order, or pass example_axis to take them as they lie"
                )

    def _arrange(self, values: torch.Tensor, examples: int) -> torch.Tensor:
        """Return (examples, d), or (examples, positions, d) if there is something to pool."""
        shape = tuple(values.shape)
        if self.pool is None or values.ndim <= 2:
            values = values.movedim(examples, 0)
            while values.ndim > 2 and values.shape[-1] == 1:
                values = values.squeeze(-1)
            return values[:, None] if values.ndim == 1 else values
        others = [axis for axis in range(values.ndim) if axis != examples]
        if self.feature_axis is None:
            raise ValueError(
                f"no weights show which axis of {shape} holds the features of {self.layer!r}; "
                f"pass feature_axis, one of {others}"
            )
        if self.feature_axis not in others + [axis - values.ndim for axis in others]:
            raise ValueError(f"for shape {shape}, pass as feature_axis one of {others}")
        return values.movedim((examples, self.feature_axis), (0, -1)).flatten(1, -2)

    def _unpadded(
        self, values: torch.Tensor, batch: Batch, seen: Pass, attempt: Attempt
    ) -> list[torch.Tensor]:
        """Return the whole batch, or each example without its padding."""
        if not self.padding.is_possible(batch, seen):
            return [values]
        if values.ndim <= 2:
            masks = [each for each in self.padding.stated(batch) if not each.all()]
            if any(values.shape[:1] == (each.numel(),) for each in masks):
                raise ValueError(
                    f"{self.layer!r} runs all tokens together, padding too; name another layer, "
                    "or pass a mask= that keeps every token and drop the padding in pool"
                )
            return [values]
        examples, axes = 0, [1]
        if callable(self.pool):  # it gets the layer's own layout, and not the arranged one
            examples = self._examples(values, batch, attempt)
            axes = [axis for axis in range(values.ndim) if axis != examples]
            axes = [axis for axis in axes if self.feature_axis not in (axis, axis - values.ndim)]
        sizes = [values.shape[axis] for axis in axes]
        keep = self.padding.real_tokens(batch, seen, self.layer, sizes)
        if keep is None or keep.all():
            return [values]
        axes = [axis for axis in axes if keep.shape == (batch.size, values.shape[axis])]
        if not axes or not keep.any(dim=1).all():
            raise ValueError(
                f"the mask of shape {tuple(keep.shape)} must keep at least one token of each "
                f"example in activations of shape {tuple(values.shape)}; {SAY_MASK}"
            )
        if len(axes) > 1:  # a map of attention has two axes of tokens
            shrinking = [s.axes[self.layer] for s in self.padding.streams(batch) if s.axes]
            shrinking = [each for each in shrinking if each]
            if len(shrinking) != 1 or not set(shrinking[0]) <= set(axes):
                raise ValueError(f"the mask fits axes {axes} of {self.layer!r}; pass feature_axis")
            axes = shrinking[0]
        parts = []
        for part, real in zip(values.split(1, examples), keep.to(values.device), strict=True):
            for axis in axes:
                part = part.index_select(axis, real.nonzero()[:, 0])
            parts.append(part)
        return parts
