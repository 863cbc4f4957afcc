"""The package's hooks, which see or replace what enters or leaves a layer when a pass is run."""

import copy
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from gaugelib.networks.outputs import floats_in

#: A layer's name, and "input" or "output".
Place = tuple[str, str]


def watch(module: nn.Module, at: str, function: Callable[[Any], object]) -> RemovableHandle:
    """Show `function` a module's output, or the tuple of its arguments, on this thread's passes."""
    owner = threading.get_ident()

    def hook(_: nn.Module, args: Any, other: Any) -> None:
        if threading.get_ident() == owner:
            function((*args, *other.values()) if at == "input" else other)

    return _register(module, at, hook)


def intercept(module: nn.Module, at: str, function: Callable[..., torch.Tensor]) -> RemovableHandle:
    """Pass the first tensor that enters or leaves a module through ``function(module, tensor)``."""
    return _register(module, at, partial(_hook, function, skip=int(at == "output")))


def _register(module: nn.Module, at: str, hook: Callable[..., Any]) -> RemovableHandle:
    if at == "input":
        return module.register_forward_pre_hook(hook, with_kwargs=True)
    return module.register_forward_hook(hook)


# Saved twins name this function, so it keeps its module, its name and its arguments.
def _hook(function: Callable[..., Any], module: nn.Module, *values: Any, skip: int = 0) -> Any:
    def replace(value: Any) -> Any:
        if not (found := floats_in(value)) or torch.is_tensor(value):
            return function(module, value) if found else value
        keys = value if isinstance(value, dict) else range(len(value))
        key = next(key for key in keys if floats_in(value[key]))
        changed = list(value) if isinstance(value, tuple) else copy.copy(value)
        changed[key] = replace(value[key])
        return getattr(value, "_make", tuple)(changed) if isinstance(value, tuple) else changed

    return replace(values[1] if skip else values)
