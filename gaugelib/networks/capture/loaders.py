"""Reading a DataLoader in an order that pairs its rows with labels, and with another call's."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, RandomSampler, SubsetRandomSampler

from gaugelib.networks.capture.batches import Batch
from gaugelib.networks.capture.passes import tensors_of

READ_TWICE = 32  # this many examples will not come in one order twice by chance


def read_in_order(
    loader: DataLoader[Any], as_batch: Callable[[Any], Batch]
) -> Generator[Batch, None, None]:
    """Yield the loader's batches, unshuffled. Raise if its dataset does not repeat itself."""
    with ExitStack() as states:
        states.callback(torch.set_rng_state, torch.get_rng_state())  # any loader draws a seed
        for owner in loader, _sampler(loader):
            if isinstance(generator := getattr(owner, "generator", None), torch.Generator):
                states.callback(generator.set_state, generator.get_state())
        loader = _unshuffled(loader)
        first: list[Batch] = []
        for item in loader:
            yield (batch := as_batch(item))
            if sum(each.size for each in first) < READ_TWICE:
                first.append(batch)
        for batch, item in zip(first, loader, strict=False):  # a stream may have no second reading
            before, after = tensors_of(batch.arguments), tensors_of(as_batch(item).arguments)
            if len(before) != len(after) or not all(map(_equal, before, after)):
                raise ValueError(
                    "the loader gave other inputs when read again, so its rows pair with nothing; "
                    "make the dataset stop shuffling or augmenting, or pass its inputs as tensors"
                )


def _equal(x: torch.Tensor, y: torch.Tensor) -> bool:
    return x.shape == y.shape and torch.allclose(x.to_dense(), y.to_dense(), 0, 0, equal_nan=True)


def _sampler(loader: DataLoader[Any]) -> Any:
    """Return what decides the order: of single examples if possible, or else of whole batches."""
    order = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    return getattr(order, "sampler", order)


def _unshuffled(loader: DataLoader[Any]) -> DataLoader[Any]:
    """Return the loader, or one like it that gives the same examples in the dataset's order."""
    sampler = _sampler(loader)
    if not getattr(loader, "in_order", True) and loader.num_workers > 1:
        raise ValueError("the loader's workers shuffle its batches; make it with in_order=True")
    if isinstance(loader.dataset, IterableDataset) or isinstance(sampler, Iterator):
        return loader
    order: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    drawn = list(order)
    # Two draws of a few examples may agree by chance, and a distributed sampler's always do.
    is_random = isinstance(sampler, RandomSampler | SubsetRandomSampler)
    if not (is_random or getattr(sampler, "shuffle", False) is True):
        if list(map(str, drawn)) == list(map(str, order)):
            return loader
    indices, again = _indices(sampler), _indices(sampler)
    is_plain = type(loader).__iter__ is DataLoader.__iter__
    is_complete = indices == again and len(set(indices)) == len(indices)
    if not (is_plain and is_complete) or getattr(sampler, "replacement", False):
        raise ValueError(
            "the loader draws its examples at random, so its rows pair with nothing; "
            "make it with shuffle=False and no random sampler"
        )
    if isinstance(sampler, SubsetRandomSampler):
        indices = _flat(sampler.indices)
    shared = ("collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context", "timeout")
    options = {name: getattr(loader, name) for name in shared}
    size = max((len(_flat([each])) for each in drawn), default=1)
    groups = [indices[start : start + size] for start in range(0, len(indices), size)]
    if loader.batch_sampler is not None:
        return DataLoader(loader.dataset, batch_sampler=groups, **options)
    is_grouped = bool(drawn) and isinstance(drawn[0], list)  # the dataset reads a batch at a time
    return DataLoader(loader.dataset, None, sampler=groups if is_grouped else indices, **options)


def _indices(sampler: Any) -> list[Any]:
    return sorted(_flat(sampler))


def _flat(draws: Any) -> list[Any]:
    draws = [each.tolist() if hasattr(each, "tolist") else each for each in draws]
    return [index for each in draws for index in (each if isinstance(each, list) else [each])]
