"""How a layer's activations respond to the parameters."""

from collections.abc import Iterable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn
from torch.func import functional_call

from gaugelib.networks.capture.batches import Batch
from gaugelib.networks.capture.independence import find_batch_axis
from gaugelib.networks.capture.passes import Runner
from gaugelib.networks.interrupts import interruptible
from gaugelib.networks.probing import (
    Arguments,
    as_arguments,
    capture_all,
    evaluating,
    find_layer,
)

MAX_BYTES = 2**30


@interruptible
def jacobian(
    model: nn.Module, layer: str, x: Any, *, parameters: Iterable[str] | None = None
) -> NDArray[Any]:
    r"""Return :math:`J = \partial h / \partial \theta` at one input, in eval mode.

    A result over 1 GiB is refused. The model, gradients included, is handed back as it was.

    Parameters
    ----------
    model : torch.nn.Module
        Frozen parameters count like any others.
    layer : str
        The layer whose output, flattened, is h.
    x : tensor or dict of tensors
        One example, with or without a leading axis of size 1. If time comes first, (steps, 1, ...).
    parameters : iterable of str, optional
        Names from ``model.named_parameters()``, in the order wanted. By default, all that the
        layer depends on, in the model's order. Each is flattened row by row.

    Returns
    -------
    ndarray of shape (d, p)

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Linear(1, 5))
    >>> networks.jacobian(model, "0", [3.0, 4.0]).tolist()
    [[3.0, 4.0, 1.0]]
    """
    find_layer(model, layer)
    with evaluating(model), torch.inference_mode(False), torch.enable_grad():
        return _jacobian(model, layer, _batch_of_one(x, Runner(model, [layer])), parameters)


def _jacobian(
    model: nn.Module, layer: str, x: Arguments, parameters: Iterable[str] | None
) -> NDArray[Any]:
    leaves = {
        name: value.detach().requires_grad_()
        for name, value in model.named_parameters()
        if value.is_floating_point()
    }
    wanted = leaves if parameters is None else parameters
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    unknown = [name for name in names if not isinstance(name, str) or name not in leaves]
    if unknown or not names:
        raise ValueError(f"parameters must be names from named_parameters(), got {unknown[:1]}")
    if offloaded := [name for name in names if leaves[name].is_meta]:
        raise ValueError(
            f"{offloaded[0]!r} is on the meta device, so it has no gradient; "
            "load the model without offloading, or name other parameters"
        )
    loaded = {name: leaf for name, leaf in leaves.items() if not leaf.is_meta}

    def forward(*args: Any, **kwargs: Any) -> Any:
        return functional_call(model, loaded, args, kwargs)

    h = capture_all(model, [layer], x, forward=forward)[0].flatten()
    if not h.requires_grad:
        raise ValueError(f"layer {layer!r} depends on no parameter")
    theta = [leaves[name] for name in names]
    if parameters is None:
        reached = torch.autograd.grad(h.sum(), theta, retain_graph=True, allow_unused=True)
        theta = [leaf for leaf, grad in zip(theta, reached, strict=True) if grad is not None]
    shape = len(h), sum(leaf.numel() for leaf in theta)
    dtype = torch.promote_types(h.dtype, torch.float32)
    if shape[0] * shape[1] * dtype.itemsize > MAX_BYTES:
        raise ValueError(f"a Jacobian of shape {shape} is over 1 GiB; name fewer parameters")
    J = torch.empty(shape, dtype=dtype)
    for row, coordinate in zip(J, h, strict=True):
        grads = torch.autograd.grad(coordinate, theta, retain_graph=True, materialize_grads=True)
        # In torch 2.6, the zeros for an unused parameter require a gradient.
        row.copy_(torch.cat([grad.to_dense().flatten() for grad in grads]).detach().cpu())
    return J.numpy()


def _batch_of_one(inputs: Any, runner: Runner) -> Arguments:
    """Give the inputs an axis of examples, unless they have one."""
    model = runner.model
    x = as_arguments(inputs, model)
    batch = Batch(x, find_batch_axis(runner, x, if_unclear=1))
    if batch.size == 1 and batch.axis:
        return x
    if batch.size == 1 and any(each.ndim > 1 for each in batch.tensors.values()):
        # An axis of size 1 may be an image's one channel. If it counts examples, it can grow.
        if runner.attempt(batch.take([0, 0])):
            return _unless_time_first(x, runner)
    has_tokens = any(isinstance(module, nn.Embedding) for module in model.modules())

    def batched(each: torch.Tensor) -> torch.Tensor:
        # A first linear or convolutional layer has as many axes in its weight as in a batch.
        is_ids = has_tokens and not each.is_floating_point()
        if each.ndim < max(2, 0 if is_ids else next(model.parameters()).ndim):
            return each[None]
        if len(each) != 1:
            raise ValueError(
                f"x must be one example, got shape {tuple(each.shape)}; if it is one, pass x[None]"
            )
        return each

    if isinstance(x, dict):
        x = {key: batched(each) if torch.is_tensor(each) else each for key, each in x.items()}
    elif torch.is_tensor(x) and not batch.axis:
        x = batched(x)
    return _unless_time_first(x, runner)


def _unless_time_first(x: Arguments, runner: Runner) -> Arguments:
    """Return x, unless the model would read its second axis as several examples."""
    across = Batch(x, axis=1)
    if not across.tensors and across.size > 1:
        raise ValueError(f"x must be one example, got {across.size} packed together")
    # One row cannot show whether rows are mixed, so its columns are also tried as rows.
    trials = [x]
    if torch.is_tensor(x) and x.ndim >= (3 if x.is_floating_point() else 2):
        trials.append(x.transpose(0, 1))
    if across.size > 1 and any(find_batch_axis(runner, each, if_unclear=1) for each in trials):
        raise ValueError("the model takes time first; pass one example, of shape (steps, 1, ...)")
    return x
