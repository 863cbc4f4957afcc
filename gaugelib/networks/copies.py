"""Copying a user's model, or saying why it cannot be copied."""

import copy
from collections.abc import Iterator
from typing import Any

import psutil
import torch
from torch import nn
from torch.nn.utils import parametrize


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


def check_room(model: nn.Module, bytes_per_weight: float, job: str) -> None:
    """Refuse a job that will not fit, with its copies and one widened weight at a time."""
    sizes = [weight.numel() for _, weight in model.named_parameters(remove_duplicate=False)]
    needed = bytes_per_weight * sum(sizes) + 3 * 8 * max(sizes, default=0)
    if needed > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"with {sum(sizes):,} weights, {job} takes about {needed / 2**30:,.1f} GiB, and "
            f"{free / 2**30:,.1f} GiB are free; try a smaller model of the same architecture"
        )


def own_parameters(model: nn.Module) -> Iterator[tuple[nn.Module, str, str, nn.Parameter]]:
    """Yield each float parameter's module, attribute and full name, a tied one once for each."""
    for layer, module in model.named_modules():
        for key, weight in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            if weight.is_floating_point():
                yield module, key, f"{layer}.{key}" if layer else key, weight


def hollow_copy(model: nn.Module) -> nn.Module:
    """Return a copy whose weights are float64 placeholders, which have a shape and take no room."""
    check_weights_are_here(model)
    zero = torch.zeros((), dtype=torch.float64)
    hollow = {
        id(w): nn.Parameter(zero.expand(w.shape), w.requires_grad)
        for *_, w in own_parameters(model)
    }
    return copy_of(model, hollow)


def computed_layers(model: nn.Module) -> list[str]:
    """Name the layers that compute a weight from others: parametrised, normed or pruned ones."""

    def computes(module: nn.Module) -> bool:
        own = [name.rpartition("_") for name, _ in module.named_parameters(recurse=False)]
        by_hook = [made for made, _, part in own if part in ("orig", "v") and made in vars(module)]
        return parametrize.is_parametrized(module) or bool(by_hook)

    return [name for name, module in model.named_modules() if computes(module)]
