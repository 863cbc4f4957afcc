"""Working out which of a layer's tokens are real."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from gaugelib.networks.capture.batches import PADDING_MASKS, Batch, is_pair_mask, looks_like_padding
from gaugelib.networks.capture.passes import Pass, Runner
from gaugelib.networks.capture.streams import (
    Stream,
    changed_axes,
    find_streams,
    groups,
    shortened,
    side,
)

SAY_MASK = "pass mask=, a function from the batch to (examples, tokens), True for a real token"


@dataclass
class Padding:
    """Finds padding from the caller's `mask`, the batch's masks, or those that the model makes."""

    runner: Runner
    mask: Callable[[Any], torch.Tensor] | None
    known: dict[str, list[Stream]] = field(default_factory=dict)

    def stated(self, batch: Batch) -> list[torch.Tensor]:
        """Return the caller's mask, or else the batch's standard ones."""
        if self.mask:
            return [torch.as_tensor(self.mask(batch.fresh())).cpu() != 0]
        return list(batch.masks().values())

    def is_possible(self, batch: Batch, seen: Pass) -> bool:
        """Say, without a trial, whether anything hints at padding."""
        if not all(each.all() for each in self.stated(batch)):
            return True
        made = seen.lengths or seen.packed or _distinct(seen.masks) or _suspects(batch, seen)
        return bool(made) and not self.mask

    def streams(self, batch: Batch) -> list[Stream]:
        """Return the batch's streams, from trials on its longest example."""
        if (layout := str(groups(batch, self.runner.model))) not in self.known:
            masks = [each for each in self.stated(batch) if each.shape[:-1] == (batch.size,)]
            longest = int(torch.cat(masks, dim=1).sum(dim=1).argmax()) if masks else 0
            self.known[layout] = find_streams(self.runner, batch.take([longest]))
        return self.known[layout]

    def on_the_left(self, batch: Batch) -> list[tuple[list[str], torch.Tensor]]:
        """Return each stream that is padded on the left, and a mask of all that follows that."""
        masks = list(batch.masks().items())
        if self.mask and not masks:
            masks = [(key, self.stated(batch)[0]) for key in list(batch.data)[:1]]
        found: list[tuple[list[str], torch.Tensor]] = []
        for key, keep in masks:
            if keep.shape[:-1] != (batch.size,) or keep[:, 0].all() or batch.past:
                continue
            started = keep.cumsum(dim=1) > 0
            for keys in [each.keys for each in self.streams(batch) if key in each.keys]:
                # The caller's mask may also leave out a prompt, which the model must still read.
                is_padding = key not in batch.data or (
                    _is_filler(batch, keys, started) and not _is_marker(started)
                )
                if is_padding and started[:, -1].all() and keys not in [k for k, _ in found]:
                    found.append((keys, started))
        return found

    def real_tokens(
        self, batch: Batch, seen: Pass, layer: str, sizes: list[int]
    ) -> torch.Tensor | None:
        """Return a mask for a layer whose tokens lie on an axis of one of these sizes, or None."""
        if self.mask:
            return self.stated(batch)[0]
        packed = self._packed(batch, seen, sizes)
        if layer in seen.packed:
            return torch.arange(sizes[0]) < seen.packed[layer][:, None]
        given, model = batch.masks(), self.runner.model
        used = [each for each in _distinct(seen.masks) if each.shape[:-1] == (batch.size,)]
        used = [each for each in used if not any(torch.equal(each, x) for x in given.values())]
        suspects = _suspects(batch, seen)
        if not (_distinct(given.values()) or used or packed or suspects):
            return None

        streams = self.streams(batch)
        own = [each for each in streams if each.axes and each.axes[layer]]
        if not own:
            own = [s for s in streams if s.axes is None and batch.length(s.keys[0]) in sizes]
            own = streams if len(streams) == 1 and (used or packed) else own
            if len(own) != 1 and (_distinct(given.values()) or used or packed):
                raise ValueError(f"no trial shows whose tokens {layer!r} holds; {SAY_MASK}")
        keys = [key for each in own for key in each.keys]
        sides = {side(key, model) for key in keys}
        others = [key for each in streams for key in each.keys if key not in keys]
        stated = [x for key, x in given.items() if key not in others and side(key, model) in sides]
        if fitting := [each for each in _distinct(stated) if each.shape[-1] in sizes]:
            return _only(fitting, layer)
        if others:
            if packed:
                raise ValueError(f"no trial shows if {layer!r} holds what is packed; {SAY_MASK}")
            used = [each for each in used if self._follows(batch, own, each) is not False]
        if found := _distinct([*stated, *used, *packed]):
            return _only([each for each in found if each.shape[-1] in sizes] or found[:1], layer)
        return None if stated else self._proved(batch, own, layer, suspects)

    def _packed(self, batch: Batch, seen: Pass, sizes: list[int]) -> list[torch.Tensor]:
        """Make masks of the lengths that recurrent layers were given."""
        masks = []
        for lengths in [each for each in seen.lengths if len(each) == batch.size]:
            if lengths[0] > lengths[-1] and (lengths.diff() <= 0).all():
                pair = self.runner.attempt(batch.take([batch.size - 1, 0]))
                ends = lengths[[-1, 0]]
                if pair and not any(torch.equal(ends, each) for each in pair.lengths):
                    raise ValueError(f"the model sorts its examples to pack them; {SAY_MASK}")
            masks += [torch.arange(n) < lengths[:, None] for n in sizes if n >= lengths.max()]
        return _distinct(masks)

    def _follows(self, batch: Batch, streams: list[Stream], mask: torch.Tensor) -> bool | None:
        """Say whether a mask that the model makes loses a token when these streams do."""
        i = int((mask[:, 1:] != mask[:, :-1]).any(dim=1).int().argmax())
        row, example = mask[i, :-1], batch.take([i])
        for stream in streams:
            if not (short := shortened(self.runner, example, stream.keys)):
                return None
            if any(torch.equal(row, each.flatten()) for each in short.masks + short.flags):
                return True
        return False

    def _proved(
        self, batch: Batch, streams: list[Stream], layer: str, suspects: list[torch.Tensor]
    ) -> torch.Tensor | None:
        """Return the one of these flags, of unknown meaning, that trials show to be padding."""
        proved, in_doubt = [], False
        for stream in streams:
            named = [x for key, x in _unexplained(batch).items() if key in stream.keys]
            for flags in suspects:
                is_named = any(torch.equal(flags, each) for each in named)
                if flags.shape[1] != batch.length(stream.keys[0]):
                    continue
                if not is_named and self._follows(batch, [stream], flags) is False:
                    continue
                for keep in [each for each in (flags, ~flags) if each.any(dim=1).all()]:
                    verdict = self._is_padding(batch, stream.keys, layer, keep)
                    proved += [keep] if verdict else []
                    in_doubt |= verdict is None
                in_doubt |= is_named
        if in_doubt and not proved:
            raise ValueError(
                f"the model marks some tokens, and no trial shows if they are padding; {SAY_MASK}"
            )
        return _only(_distinct(proved), layer) if proved else None

    def _is_padding(
        self, batch: Batch, keys: list[str], layer: str, keep: torch.Tensor
    ) -> bool | None:
        """Say whether the layer does as well without the other tokens. None means cannot tell."""
        counts = keep.sum(dim=1)
        i = int(counts.where((counts > 1) & ~keep.all(dim=1), counts + keep.shape[1]).argmin())
        example = batch.take([i])
        whole = self.runner.attempt(example)

        def is_enough(tokens: torch.Tensor) -> bool | None:
            if not (whole and (part := self.runner.attempt(example.trim(keys, tokens)))):
                return None
            x, y = whole.values[layer], part.values[layer]
            for axis in changed_axes(x, y):
                if x.shape[axis] != len(tokens):
                    return None
                x = x.index_select(axis, tokens.nonzero()[:, 0].to(x.device))
            return self.runner.agree(x, y)

        is_filler = _is_filler(batch, keys, keep)
        if enough := is_enough(keep[i]):
            # A causal layer does as well without any last tokens, so that trial may prove nothing.
            one_fewer = keep[i] & (keep[i].cumsum(dim=0) < counts[i])
            if is_filler and keep.all(dim=1).any() or is_enough(one_fewer) is False:
                return True
        return False if _is_marker(keep) or enough is False and not is_filler else None


def _unexplained(batch: Batch) -> dict[str, torch.Tensor]:
    """Return the inputs that are called masks and look like padding. True may mean either thing."""
    return {
        key: batch.by_example(key).cpu().flatten(1) != 0
        for key, x in batch.tensors.items()
        if key not in batch.data and not key.endswith(PADDING_MASKS) and not is_pair_mask(key, x)
        if x.ndim == 2 and looks_like_padding(batch.by_example(key))
    }


def _suspects(batch: Batch, seen: Pass) -> list[torch.Tensor]:
    """Return all flags, given or made, that have the form of padding, as (examples, tokens)."""
    lengths = {batch.length(key) for key, x in batch.data.items() if x.ndim > 1}
    found = list(_unexplained(batch).values())
    for flags in seen.flags + [x.cpu() for x in batch.tensors.values() if x.dtype == torch.bool]:
        if (flags := torch.atleast_2d(flags.squeeze())).ndim == 2:
            found += [flags, flags.T]
    found = [each for each in found if len(each) == batch.size and each.shape[1] in lengths]
    return [each for each in _distinct(found) if looks_like_padding(each)]


def _is_filler(batch: Batch, keys: list[str], keep: torch.Tensor) -> bool:
    """Say whether the tokens that are not kept are all alike."""
    inputs = [batch.by_example(key) for key in keys if key in batch.data]
    dropped = [x[~keep.to(x.device)].nan_to_num() for x in inputs if x.shape[:2] == keep.shape]
    return bool(dropped) and all((x == x[0]).all() for x in dropped)


def _is_marker(keep: torch.Tensor) -> bool:
    """Say whether every example drops just one token, as it would a start or an end marker."""
    return bool(((~keep).sum(dim=1) == 1).all())


def _distinct(masks: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Leave out repeats, and masks that hide nothing."""
    found: list[torch.Tensor] = []
    for mask in masks:
        if not mask.all() and not any(torch.equal(mask, each) for each in found):
            found.append(mask)
    return found


def _only(masks: list[torch.Tensor], layer: str) -> torch.Tensor:
    if len(masks) > 1:
        raise ValueError(f"several masks fit {layer!r}; {SAY_MASK}")
    return masks[0]
