"""Finding the numbers in whatever a model returns, and measuring how far they have moved."""

import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

Results = dict[str, torch.Tensor]
WORKINGS = re.compile("hidden_state|attentions|past_key_values|cache")


def floats_in(value: Any) -> list[torch.Tensor]:
    """Return the floating-point tensors in nested tuples, lists and dicts."""
    if isinstance(value, tuple | list | Mapping):
        parts = value.values() if isinstance(value, Mapping) else value
        return [tensor for part in parts for tensor in floats_in(part)]
    return [value] if torch.is_tensor(value) and value.is_floating_point() else []


def results_in(value: Any, name: str = "output", within: tuple[int, ...] = ()) -> Results:
    """Return each tensor, array, number and string in a result, as a tensor with a name."""
    if torch.is_tensor(value):
        return {name: torch.view_as_real(value) if value.is_complex() else value}
    if isinstance(value, str):
        return {name: torch.tensor([*value.encode()], dtype=torch.uint8)}
    if isinstance(value, numbers.Real | np.ndarray) and np.asarray(value).dtype.kind in "biuf":
        return {name: torch.tensor(np.array(value))}
    # A cache of keys and values is the model's own memory, and so is in the model's own gauge.
    is_cache = type(value).__name__.endswith("Cache")
    if is_cache or id(value) in within or isinstance(value, nn.Module | type):
        return {}
    if isinstance(value, tuple | list | np.ndarray) and not hasattr(value, "_asdict"):
        parts = {f"{name}[{i}]": part for i, part in enumerate(value)}
    else:
        parts = {f"{name}.{key}" if within else str(key): x for key, x in _fields(value).items()}
    found = (results_in(part, key, (*within, id(value))) for key, part in parts.items())
    return {key: tensor for each in found for key, tensor in each.items()}


def _fields(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict"):
        return value._asdict()
    slots = {name: getattr(value, name) for name in getattr(value, "__slots__", ())}
    return getattr(value, "__dict__", {}) | slots


def counted(result: Any, outputs: Callable[[Any], Any] | None) -> Results:
    """Return what must not change: the caller's pick, or all but the workings beside logits."""
    if outputs is not None:
        return results_in(outputs(result))
    found = results_in(result)
    if any("logits" in name for name in found):
        return {name: x for name, x in found.items() if not WORKINGS.search(name)}
    return found


def error(found: torch.Tensor, wanted: torch.Tensor) -> float:
    """Return the largest difference as a share of the largest finite entry.

    For integers, which are labels and not sizes, return the share that differ.
    """
    if found.shape != wanted.shape:
        return torch.inf
    if not wanted.numel():
        return 0.0
    if not wanted.is_floating_point():
        return float((found.cpu() != wanted.cpu()).double().mean())
    found, wanted = (x.cpu().double().nan_to_num(1e300) for x in (found, wanted))
    gap, sizes = float((found - wanted).abs().max()), wanted.abs()
    return gap and gap / (float(sizes.masked_fill_(sizes >= 1e300, 0).max()) or 1e-300)


def largest_error(found: Results, wanted: Results) -> float:
    """Return the largest `error` between two sets of outputs."""
    if found.keys() != wanted.keys():
        return torch.inf
    return max(error(found[name], wanted[name]) for name in wanted)
