"""Finding the numbers in whatever a model returns, and measuring how far they have moved."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn


def floats_in(value: Any) -> list[torch.Tensor]:
    """Return the floating-point tensors in nested tuples, lists and dicts."""
    if isinstance(value, tuple | list | Mapping):
        parts = value.values() if isinstance(value, Mapping) else value
        return [tensor for part in parts for tensor in floats_in(part)]
    return [value] if torch.is_tensor(value) and value.is_floating_point() else []


def results_in(value: Any, within: tuple[int, ...] = ()) -> list[torch.Tensor]:
    """Return each tensor, array, number and string in a result as a tensor, but for caches."""
    if torch.is_tensor(value):
        return [torch.view_as_real(value) if value.is_complex() else value]
    if isinstance(value, str):
        return [torch.tensor([*value.encode()], dtype=torch.uint8)]
    if isinstance(value, numbers.Real | np.ndarray) and np.asarray(value).dtype.kind in "biuf":
        return [torch.tensor(np.array(value))]
    if id(value) in within or isinstance(value, nn.Module | type) or _is_cache(value):
        return []
    if isinstance(value, tuple | list | np.ndarray):
        parts = list(value)
    elif isinstance(value, Mapping):
        parts = list(value.values())
    else:
        slots = getattr(value, "__slots__", ())
        parts = [*getattr(value, "__dict__", {}).values(), *(getattr(value, s) for s in slots)]
    return [tensor for part in parts for tensor in results_in(part, (*within, id(value)))]


def _is_cache(value: Any) -> bool:
    """A cache of keys and values is the model's own memory, and so is in the model's own gauge."""
    return type(value).__name__.endswith("Cache")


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


def largest_error(found: list[torch.Tensor], wanted: list[torch.Tensor]) -> float:
    """Return the largest `error` between two lists of outputs."""
    return max(map(error, found, wanted)) if len(found) == len(wanted) else torch.inf
