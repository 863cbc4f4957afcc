"""Finding the axis that holds a layer's features, by following it through a forward pass."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

#: The axis on which each operation's weights act, in its input and in its output.
WEIGHTS_ACT_ON = {
    **dict.fromkeys(["linear", "addmm", "embedding", "multi_head_attention_forward"], -1),
    **dict.fromkeys(["layer_norm", "rms_norm", "lstm", "gru", "rnn_tanh", "rnn_relu"], -1),
    **dict.fromkeys(["batch_norm", "group_norm", "instance_norm"], 1),
    **{f"{kind}{n}d": -n - 1 for kind in ("conv", "conv_transpose") for n in (1, 2, 3)},
}
#: Operations that copy their input, and need not leave its axes where they were.
REARRANGING = ("reshape", "matmul", "bmm", "einsum", "tensordot")
#: Operations that move a tensor's own axes, and so leave nothing to compare it with.
MOVING_IN_PLACE = ("squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_")
WRITTEN = "written by weights"


class FeatureTracer(TorchFunctionMode):
    """Within ``with``, see every torch operation, and carry marks from axis to axis.

    ``axis`` becomes the watched tensor's axis that weights last wrote, or else the one that they
    next read. Sizes cannot tell: a layer may have as many channels as tokens. To watch several
    tensors, give their `count`, and a name to each; ``axes`` holds the answers by name.
    """

    def __init__(self, count: int = 1) -> None:
        super().__init__()
        self.marks = WeakTensorKeyDictionary()  # tensor -> {(axis, mark), ...}
        self.count = count
        self.axes: dict[str, int] = {}

    @property
    def axis(self) -> int | None:
        return next(iter(self.axes.values()), None)

    def watch(self, values: torch.Tensor, name: str = "") -> None:
        """Read the tensor's marks. If they do not decide, mark each axis with its own number."""
        marks = self.marks.get(values, set())
        if len(written := [axis for axis, mark in marks if mark == WRITTEN]) == 1:
            self.axes[name] = written[0]
        else:
            self.marks[values] = marks | {(axis, (name, axis)) for axis in range(values.ndim)}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = func(*args, **(kwargs or {}))
        if len(self.axes) < self.count:
            sources = _tensors([*args, *(kwargs or {}).values()])
            for result in _tensors([output]):
                with suppress(RuntimeError):  # a sparse tensor has no strides to follow
                    self._mark(getattr(func, "__name__", ""), sources, result)
        return output

    def _mark(self, name: str, sources: list[torch.Tensor], result: torch.Tensor) -> None:
        acted = WEIGHTS_ACT_ON.get(name)
        if name in ("layer_norm", "rms_norm") and sources[-1].ndim != 1:
            acted = None  # it has no weights, or they span several axes
        elif name == "matmul" and isinstance(sources[1], torch.nn.Parameter):
            acted = -1
        marks = [(x, axis, mark) for x in sources for axis, mark in self.marks.get(x, ())]
        if acted is None:
            self.marks[result] = {
                (moved, mark)
                for source, axis, mark in marks
                if (moved := _follow(name, source, axis, result)) is not None
            }
        elif result.ndim:
            self.marks[result] = {(acted % result.ndim, WRITTEN)}
            read = {mark for source, axis, mark in marks if axis == acted % source.ndim}
            for watched, axis in (read := read - {WRITTEN}):
                if sum(other == watched for other, _ in read) == 1:
                    self.axes.setdefault(watched, axis)


def _tensors(values: list[Any]) -> list[torch.Tensor]:
    groups = [each if isinstance(each, tuple | list) else [each] for each in values]
    return [each for group in groups for each in group if isinstance(each, torch.Tensor)]


def _follow(name: str, source: torch.Tensor, axis: int, result: torch.Tensor) -> int | None:
    """Return where an operation put one axis of its source, if that is clear."""
    if name in MOVING_IN_PLACE:
        return None
    found = [each for each, size in enumerate(result.shape) if size == source.shape[axis]]
    if result.untyped_storage().data_ptr() == source.untyped_storage().data_ptr():
        if result.stride() == source.stride():
            return axis
        found = [each for each in found if result.stride(each) == source.stride(axis)]  # a view
    elif result.ndim == source.ndim and name not in REARRANGING:
        return axis
    return found[0] if len(found) == 1 else None
