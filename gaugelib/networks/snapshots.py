"""Noting everything in a model that a forward pass may change, so that it can be put back."""

from collections.abc import Callable
from operator import is_
from typing import Any

import torch
from torch import nn


def snapshot(model: nn.Module) -> Callable[[], None]:
    """Return a function that restores every module's mode, attributes, hooks and buffers.

    They go together: a module that grows a table also notes the new length in an attribute.
    """
    holders: list[Any] = []
    tensors: list[torch.Tensor] = []
    for name, module in model.named_modules():
        if isinstance(module, nn.modules.lazy.LazyModuleMixin):
            if module.has_uninitialized_params():  # type: ignore[misc]
                raise ValueError(f"layer {name!r} is lazy and has no weights; run the model once")
        holders.append(vars(module))
        for each in vars(module).values():
            if isinstance(each, dict | list):
                holders.append(each)
            elif isinstance(each, torch.Tensor):
                tensors.append(each)
        tensors += module.buffers(recurse=False)
        if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.max_norm is not None:
            tensors.append(module.weight)  # a lookup shortens its rows in place
    contents = [(each, dict(each) if isinstance(each, dict) else list(each)) for each in holders]
    values = [
        (x, x.detach().clone()) for x in tensors if x.layout == torch.strided and not x.is_meta
    ]

    def restore() -> None:
        for holder, held in contents:
            if held or holder:
                _refill(holder, held)
        for x, saved in values:
            if not torch.equal(x, saved):
                if x.shape == saved.shape:
                    x.data.copy_(saved)
                else:
                    x.data = saved.clone()

    return restore


def _refill(holder: Any, saved: Any) -> None:
    """Touch only what changed, since another thread may be reading the rest."""
    if isinstance(saved, list):
        if len(holder) != len(saved) or not all(map(is_, holder, saved)):
            holder[:] = saved
        return
    for key in holder.keys() - saved.keys():
        del holder[key]
    for key, value in saved.items():
        if key not in holder or holder[key] is not value:
            holder[key] = value
