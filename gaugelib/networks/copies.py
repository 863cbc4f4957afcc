"""Copying a user's model, or saying why it cannot be copied."""

import copy
from typing import Any

import psutil
import torch
from torch import nn
from torch.nn.utils import parametrize

#: The float64 copy, the edited weights with their scratch space, and the twin.
BYTES_PER_WEIGHT = 24


def copy_of(model: nn.Module, replacing: dict[int, Any] | None = None) -> nn.Module:
    """Return a deep copy. `replacing` maps the id of a tensor to what should take its place."""
    memo = dict(replacing or {})
    for module in model.modules():
        for value in vars(module).values():
            if torch.is_tensor(value) and not value.is_leaf:  # as pruning and weight_norm leave
                memo[id(value)] = value.detach().clone()
    try:
        return copy.deepcopy(model, memo)
    except (TypeError, RuntimeError, copy.Error) as failure:
        raise ValueError(
            f"the model cannot be copied ({failure}); delete the attribute that holds that object"
        ) from None


def check_weights_are_here(model: nn.Module) -> None:
    """Refuse a model whose weights are placeholders."""
    for name, weight in model.named_parameters():
        if weight.is_meta:
            raise ValueError(
                f"{name!r} is on the meta device, as in an offloaded model, so it holds no numbers "
                "to edit; load the whole model onto one device, with no device_map"
            )


def wide_copy(model: nn.Module) -> nn.Module:
    """Return a float64 copy on the CPU, in which tied weights are separate parameters."""
    check_weights_are_here(model)
    count = sum(weight.numel() for weight in model.parameters())
    needed, free = BYTES_PER_WEIGHT * count, psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"testing gauges on {count:,} weights takes about {needed / 2**30:,.1f} GiB, and "
            f"{free / 2**30:,.1f} GiB are free; try a smaller model of the same architecture"
        )
    floats = [weight for weight in model.parameters() if weight.is_floating_point()]
    # Move first and widen afterwards, since MPS has no float64.
    wide = {id(w): nn.Parameter(w.detach().cpu().to(torch.float64, copy=True)) for w in floats}
    copied = copy_of(model, wide).cpu().double()
    for module in copied.modules():
        for name, tied in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            setattr(module, name, nn.Parameter(tied.data, tied.is_floating_point()))
    return copied


def computed_layers(model: nn.Module) -> list[str]:
    """Name the layers that compute a weight from others: parametrised, normed or pruned ones."""

    def computes(module: nn.Module) -> bool:
        own = [name.rpartition("_") for name, _ in module.named_parameters(recurse=False)]
        by_hook = [made for made, _, part in own if part in ("orig", "v") and made in vars(module)]
        return parametrize.is_parametrized(module) or bool(by_hook)

    return [name for name, module in model.named_modules() if computes(module)]
