"""A model's inputs, seen as examples and tokens that can be taken apart."""

from collections.abc import Collection
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence, pack_sequence, unpack_sequence

from gaugelib.networks.probing import Arguments, copied

PADDING_MASKS = ("attention_mask", "key_padding_mask")  # (examples, tokens), even if time is first


class Batch:
    """What a model is called with, and the axis that counts its examples."""

    def __init__(self, arguments: Arguments, axis: int = 0) -> None:
        self.arguments, self.axis = arguments, axis
        self.named = arguments if isinstance(arguments, dict) else {"": arguments}
        self.tensors = {key: x for key, x in self.named.items() if torch.is_tensor(x) and x.ndim}
        self.data = {key: x for key, x in self.tensors.items() if "mask" not in key}
        sizes = [x.shape[axis if x.ndim > 1 else 0] for x in self.data.values()]
        packed = [x for x in self.named.values() if isinstance(x, PackedSequence)]
        sizes = [int(x.batch_sizes[0]) for x in packed] or sizes
        self.size = max(sizes or map(len, self.tensors.values()), default=0)
        caches = [each for each in self.named.values() if hasattr(each, "get_seq_length")]
        #: How many earlier tokens a Hugging Face cache holds. A mask covers those too.
        self.past = int(caches[0].get_seq_length()) if caches else 0

    def axis_of(self, key: str) -> int:
        """Return the axis that counts examples in one of the tensors."""
        x = self.tensors[key]
        if key.endswith(PADDING_MASKS) or x.ndim == 1:
            return 0
        return 0 if "mask" in key and x.shape[1] != self.size else self.axis

    def by_example(self, key: str) -> torch.Tensor:
        """Return one of the tensors with its examples first, and its tokens second."""
        return self.tensors[key].movedim(self.axis_of(key), 0)

    def is_shared(self, key: str) -> bool:
        """Say whether one of the tensors is the same for all the examples."""
        return len(self.by_example(key)) != self.size or is_pair_mask(key, self.tensors[key])

    def fresh(self) -> Arguments:
        """Return a copy of the arguments, for a pass that may change them."""
        return self._with({key: copied(x, torch.clone) for key, x in self.named.items()}).arguments

    def take(self, examples: Collection[int]) -> "Batch":
        """Return some of the examples, with their parts of any cache."""
        index = torch.tensor(list(examples))

        def select(x: torch.Tensor, axis: int = self.axis) -> torch.Tensor:
            if x.ndim <= axis or x.shape[axis] != self.size:
                return x
            if isinstance(examples, range) and examples.step == 1:  # a slice keeps the layout
                return x.narrow(axis, examples.start, len(examples))
            return x.index_select(axis, index.to(x.device))

        taken: dict[str, Any] = {}
        for key, x in self.named.items():
            if isinstance(x, PackedSequence):
                sequences = unpack_sequence(x)
                taken[key] = pack_sequence([sequences[i] for i in examples], enforce_sorted=False)
            elif key not in self.tensors:
                taken[key] = copied(x, select)
            elif not self.is_shared(key):
                taken[key] = select(x, self.axis_of(key))
        return self._with(taken)

    def trim(self, keys: Collection[str], tokens: torch.Tensor) -> "Batch":
        """Keep, in the named tensors, only the tokens that are marked True."""
        trimmed = {}
        for key in keys:
            x, keep = self.tensors[key], tokens.to(self.tensors[key].device)
            if is_pair_mask(key, x):
                trimmed[key] = x[keep][:, keep]
            else:
                axis = 1 - self.axis_of(key)
                keep = torch.cat([keep.new_ones(x.shape[axis] - len(keep)), keep])  # a cache's
                trimmed[key] = x.index_select(axis, keep.nonzero()[:, 0])
        return self._with(trimmed)

    def length(self, key: str) -> int:
        """Return the number of tokens in one of the tensors, without those of a cache."""
        length = self.by_example(key).shape[1]
        if key.endswith(PADDING_MASKS) and self.past:
            lengths = [self.length(each) for each, x in self.data.items() if x.ndim > 1]
            return length - self.past if length - self.past in lengths else length
        return length

    def masks(self) -> dict[str, torch.Tensor]:
        """Return the masks whose meaning is standard, as True for a real token."""
        masks = {}
        for key, x in self.tensors.items():
            if key.endswith(PADDING_MASKS):
                marks_real = key.endswith("attention_mask") and not (x < 0).any()
                keep = x != 0 if marks_real else unhidden(x)
                masks[key] = (keep[:, -self.length(key) :] if x.ndim == 2 else keep).cpu()
        return masks

    def _with(self, changed: dict[str, Any]) -> "Batch":
        named = self.named | changed
        return Batch(named if isinstance(self.arguments, dict) else named[""], self.axis)


def unhidden(mask: torch.Tensor) -> torch.Tensor:
    """Read a mask that hides a token with True, or with a large negative score."""
    return mask > -100 if (mask < 0).any() else mask == 0


def is_pair_mask(key: str, x: torch.Tensor) -> bool:
    """Say whether x tells which tokens may see which, and so is shared by all the examples."""
    if x.shape != (len(x), len(x)):  # other models give these names to a mask for each example
        return key == "memory_mask" and x.ndim == 2
    if key == "mask":  # nn.TransformerEncoder's name for it
        return x.is_floating_point() and x.max().item() <= 0 or not x.tril().any()
    return key in ("src_mask", "tgt_mask", "memory_mask", "attn_mask")


def looks_like_padding(flags: torch.Tensor) -> bool:
    """Say whether (examples, tokens) holds two values, and each row changes at most once."""
    if flags.ndim != 2 or len(flags.unique()) != 2:
        return False
    return bool((flags[:, 1:] != flags[:, :-1]).sum(dim=1).max() == 1)
