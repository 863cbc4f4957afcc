"""Putting edited weights into a copy of the user's model, so that it saves right or not at all."""

import textwrap
from collections import Counter
from functools import partial
from typing import Any

import torch
from torch import nn

from gaugelib.networks.copies import hollow_copy, own_parameters
from gaugelib.networks.probing import find_layer
from gaugelib.networks.replay import Place, intercept
from gaugelib.networks.symmetry.actions import Weights

SAVE_WHOLE = "save it whole, with torch.save(twin, path)"


def copy_with(
    model: nn.Module, weights: Weights, widen: bool = False
) -> tuple[nn.Module, list[str]]:
    """Return a copy with the edited weights, and a note of each change beyond D and its inverse.

    With `widen`, 16-bit weights become float32.
    """
    _lift_negative_variances(weights)
    twin, edited = hollow_copy(model), set(weights.edited)

    def values(name: str, old: torch.Tensor) -> torch.Tensor:
        dtype = torch.promote_types(old.dtype, torch.float32) if widen else old.dtype
        new = weights.stored(name) if name in edited else old.detach().clone()
        return new.to(dtype).to(old.device)

    olds = {name: old for *_, name, old in own_parameters(model)}
    owners = Counter(map(id, olds.values()))
    untied = [name for name, old in olds.items() if name in edited and owners[id(old)] > 1]
    for module, key, name, weight in own_parameters(twin):
        if name in untied:
            setattr(module, key, nn.Parameter(values(name, olds[name]), weight.requires_grad))
        else:  # keep the parameter itself, to which a tie or a recurrent layer's list may point
            weight.data = values(name, olds[name])
    buffers = {name: x for name, x in twin.named_buffers() if x.is_floating_point()}
    for name, buffer in buffers.items():
        buffer.data = values(name, buffer)
    rescaled = sorted(edited - olds.keys() - buffers.keys())
    for name in rescaled:
        layer, _, key = name.rpartition(".")
        setattr(owner := twin.get_submodule(layer), key, float(weights[name]))
        # No state_dict holds an epsilon. With this key, loading one into the old class fails.
        owner.register_buffer(f"rescaled_{key}", weights[name].float())
    folded = sorted(weights.folded)
    notes = []
    if untied:
        advice = f" (load its state_dict only into {_untie(twin)})"
        notes.append(f"untied {_some(untied)}{'' if rescaled else advice}")  # or it is saved whole
    if folded:
        notes.append(f"folded {_some(folded)} into the next weights")
    if rescaled:
        notes.append(f"rescaled {_some(rescaled)} ({SAVE_WHOLE})")
        forbid_save_pretrained(twin, "the rescaled epsilon of its norms")
    if hasattr(twin, "peft_config"):
        forbid_save_pretrained(twin, "its edits to the base model", parts=False)
    return twin, notes


def announce(notes: list[str], quiet: bool) -> None:
    if notes and not quiet:
        print(textwrap.fill(f"To make the twin: {'; '.join(notes)}.", 80))


def _some(names: list[str]) -> str:
    names = sorted(names)
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} like it"


def _lift_negative_variances(weights: Weights) -> None:
    """Where a batch norm's variance has shrunk below zero, make it zero, and mend the gain."""
    for name in weights.edited:
        if name.endswith("running_var") and weights.stored(name).min() < 0:
            gain = name.removesuffix("running_var") + "weight"
            if gain not in weights.originals:
                raise ValueError(f"this gauge would make {name!r} negative; shrink by less")
            growth = (weights.offsets[name] / weights[name]).clamp(min=1)
            weights.edit(gain, growth.sqrt().mul)
            weights.edit(name, partial(torch.clamp, min=weights.offsets[name]))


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
