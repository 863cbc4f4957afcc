"""Putting edited weights into a copy of the user's model, so that it saves right or not at all."""

from collections import ChainMap, Counter
from functools import partial
from typing import Any

import torch
from torch import nn

from gaugelib.networks.copies import copy_of
from gaugelib.networks.probing import find_layer
from gaugelib.networks.replay import Place, intercept
from gaugelib.networks.symmetry.actions import Weights

SAVE_WHOLE = "save it whole, with torch.save(twin, path)"


def copy_with(model: nn.Module, weights: Weights) -> tuple[nn.Module, list[str]]:
    """Return a copy with the edited weights, and a note of each change beyond D and its inverse."""
    twin, edits = copy_of(model), dict(ChainMap(*weights.maps[:-1]))
    _lift_negative_variances(twin, edits, weights)
    owners = Counter(id(p) for module in twin.modules() for p in module.parameters(recurse=False))
    untied, folded, rescaled = [], [], []
    for name, value in edits.items():
        layer, _, attribute = name.rpartition(".")
        old = getattr(owner := twin.get_submodule(layer), attribute)
        if not torch.is_tensor(value):
            rescaled.append(name)
            # No state_dict holds an epsilon. With this key, loading one into the old class fails.
            owner.register_buffer(f"rescaled_{attribute}", torch.tensor(value))
        else:
            value = value.to(old.dtype).to(old.device).contiguous()
            if value.numel() > 1 and value.min() == value.max() and old.min() < old.max():
                folded.append(name)
            if isinstance(old, nn.Parameter):
                untied += [name] * (owners[id(old)] > 1)
                value = nn.Parameter(value, old.requires_grad)
        setattr(owner, attribute, value)
    notes = []
    if untied:
        notes.append(f"untied {_some(untied)} (load its state_dict only into {_untie(twin)})")
    if folded:
        notes.append(f"folded {_some(folded)} into the next weights")
    if rescaled:
        notes.append(f"rescaled {_some(rescaled)} ({SAVE_WHOLE})")
        forbid_save_pretrained(twin, "the rescaled epsilon of its norms")
    if hasattr(twin, "peft_config"):
        forbid_save_pretrained(twin, "its edits to the base model", parts=False)
    return twin, notes


def _some(names: list[str]) -> str:
    names = sorted(names)
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} like it"


def _lift_negative_variances(twin: nn.Module, edits: dict[str, Any], weights: Weights) -> None:
    """Where a batch norm's variance has shrunk below zero, make it zero, and mend the gain."""
    for name in [name for name in edits if name.endswith(".running_var")]:
        layer, variance = name.removesuffix(".running_var"), edits[name]
        if variance.min() < 0:
            eps, edits[name] = find_layer(twin, layer).eps, variance.clamp(min=0)
            growth = ((edits[name] + eps) / (variance + eps)).sqrt()
            edits[f"{layer}.weight"] = weights[f"{layer}.weight"].detach() * growth


def _untie(twin: nn.Module) -> str:
    """Stop a Hugging Face model from tying its weights again, and say what the twin's would fit."""
    configs: list[Any] = [getattr(module, "config", None) for module in twin.modules()]
    configs = [config for config in configs if hasattr(config, "tie_word_embeddings")]
    if not configs:
        return "a model in which they are separate"
    for config in configs:
        config.tie_word_embeddings = False
    # That one flag covers every tie, and a weight that is still tied would be saved only once.
    seen = set()
    for module in twin.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if id(weight) in seen:
                setattr(module, name, nn.Parameter(weight.detach().clone(), weight.requires_grad))
            seen.add(id(weight))
    return "an untied model, or use save_pretrained"


def forbid_save_pretrained(twin: nn.Module, lost: str, *, parts: bool = True) -> None:
    """Make ``save_pretrained`` raise, since what it wrote would load as another function."""
    for module in twin.modules() if parts else [twin]:
        if hasattr(type(module), "save_pretrained"):
            vars(module)["save_pretrained"] = partial(_refuse_to_save, lost)


def _refuse_to_save(lost: str, *_: Any, **__: Any) -> None:  # saved twins name this function
    raise ValueError(
        f"save_pretrained would lose {lost}, and the twin would load as another function; "
        + SAVE_WHOLE
    )


def add_layer(twin: nn.Module, place: Place, axis: int, D: torch.Tensor, t: torch.Tensor) -> None:
    """Apply D h + t at a place, by a hook. D and t are buffers, so they move and are saved."""
    module = find_layer(twin, place[0])
    name = f"gauge{sum(key.startswith('gauge') for key, _ in module.named_buffers())}"
    like = next((p for p in twin.parameters() if p.is_floating_point()), D)
    module.register_buffer(name, torch.column_stack([D, t]).to(like.dtype).to(like.device))
    intercept(module, place[1], partial(_gauge, name, axis))
    forbid_save_pretrained(twin, "its extra layer")


def _gauge(name: str, axis: int, module: nn.Module, h: torch.Tensor) -> torch.Tensor:
    affine = module.get_buffer(name)
    gauged = nn.functional.linear(h.movedim(axis, -1), affine[:, :-1], affine[:, -1])
    return gauged.movedim(-1, axis).contiguous()
