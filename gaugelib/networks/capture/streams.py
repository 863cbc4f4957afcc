"""Sorting a batch's tensors into streams of tokens, such as an encoder's and a decoder's."""

from dataclasses import dataclass

import torch
from torch import nn

from gaugelib.networks.capture.batches import Batch
from gaugelib.networks.capture.passes import Pass, Runner


@dataclass
class Stream:
    """Inputs that describe the same tokens."""

    keys: list[str]
    #: For each layer, the axes that shrink with the stream. None if it cannot be shortened.
    axes: dict[str, list[int]] | None


def side(key: str, model: nn.Module) -> str:
    """Read from an argument's name which part of a model it is for, as the libraries name them."""
    has_decoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    if key.startswith(("decoder_", "tgt")) or key == "labels" and has_decoder:
        return "decoder"
    return "encoder" if key.startswith("encoder_") else ""


def groups(batch: Batch, model: nn.Module) -> list[list[str]]:
    """Group the tensors whose names and lengths allow them to be one stream."""
    found: dict[tuple[str, int], list[str]] = {}
    for key, x in batch.tensors.items():
        if x.ndim > 1 and key != "memory_mask":
            found.setdefault((side(key, model), batch.length(key)), []).append(key)
    return [keys for keys in found.values() if batch.data.keys() & keys]


def shortened(runner: Runner, batch: Batch, keys: list[str]) -> Pass | None:
    """Try the batch without the last token of the named tensors."""
    length = batch.length(keys[0])
    return runner.attempt(batch.trim(keys, torch.arange(length) < length - 1))


def find_streams(runner: Runner, example: Batch) -> list[Stream]:
    """Shorten the inputs in turn, to see which go together and which layers follow them."""
    found = []
    for keys in groups(example, runner.model):
        masks = [key for key in keys if key not in example.data]
        for key in [key for key in keys if key in example.data]:
            rest = [each for each in keys if each != key]
            if rest != masks and all(shortened(runner, example, each) for each in ([key], rest)):
                # A model that takes a mask of the wrong length does not show whose it is.
                if not (masks and shortened(runner, example, masks)):
                    found.append([key])
                    keys = rest
        found.append(keys)
    whole, streams = runner.attempt(example), []
    for keys in found:
        axes = None
        if whole and (short := shortened(runner, example, keys)):
            axes = {name: changed_axes(x, short.values[name]) for name, x in whole.values.items()}
        streams.append(Stream(keys, axes))
    return streams


def changed_axes(x: torch.Tensor, y: torch.Tensor) -> list[int]:
    """Return the axes of x that have another size in y."""
    return [axis for axis in range(min(x.ndim, y.ndim)) if x.shape[axis] != y.shape[axis]]
