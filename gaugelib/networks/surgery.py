"""Proposition 1 as an operation on a model."""

import numpy as np
import torch
from torch import nn

from gaugelib.geometry.gauges import compensate
from gaugelib.geometry.validation import ArrayLike, as_gauge
from gaugelib.networks.copies import check_weights_are_here, copy_of
from gaugelib.networks.outputs import error
from gaugelib.networks.probing import evaluating, find_layer
from gaugelib.networks.symmetry.vetting import check_rounding
from gaugelib.networks.twins import forbid_save_pretrained


class GaugedLinear(nn.Module):
    r"""A linear layer in two steps: ``gauge`` applies D, then ``linear`` applies :math:`WD^{-1}`.

    ``weight`` and ``bias`` describe the two steps together, so a parent module that reads them
    instead of calling the layer still computes the same function.
    """

    def __init__(self, gauge: nn.Linear, linear: nn.Linear) -> None:
        super().__init__()
        self.gauge, self.linear = gauge, linear
        self.in_features, self.out_features = linear.in_features, linear.out_features

    @property
    def weight(self) -> torch.Tensor:
        return self.linear.weight @ self.gauge.weight

    @property
    def bias(self) -> torch.Tensor | None:
        return self.linear.bias

    def forward(self, input: torch.Tensor) -> torch.Tensor:  # named as in nn.Linear
        return self.linear(self.gauge(input))


def insert_gauge(
    model: nn.Module, layer: str, D: ArrayLike, *, allow_rounding: bool = False
) -> nn.Module:
    r"""Copy a model, applying D to the input of one linear layer and :math:`D^{-1}` to its weights.

    The copy computes the same function. Its gauged vectors are the output of the layer
    ``f"{layer}.gauge"``. If the weights were tied to another layer's, the copy's are not.
    It has a layer more than its class expects, so save it whole, with ``torch.save``.

    Equal outputs here cannot show that D is a gauge of the vector. D is undone inside this one
    layer, so a skip, a norm or any other reader never sees it, and they would be equal at any
    linear layer of any model. For a check that can fail, use :meth:`Site.twin`.

    Parameters
    ----------
    model : torch.nn.Module
        Left unchanged.
    layer : str
        The name of an ``nn.Linear`` with d inputs.
    D : array-like of shape (d, d)
        An invertible matrix. It is refused if the model's precision cannot carry it.
    allow_rounding : bool
        Return the copy even so.

    Returns
    -------
    torch.nn.Module

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Linear(3, 2))
    >>> twin = networks.insert_gauge(model, "2", gl.random_gauge(3, seed=0))
    >>> x = torch.ones(5, 4)
    >>> torch.allclose(twin(x), model(x), atol=1e-5)
    True
    """
    original = find_layer(model, layer)
    if not isinstance(original, nn.Linear) or type(original).forward is not nn.Linear.forward:
        raise ValueError(f"layer {layer!r} is a {type(original).__name__}, not a plain nn.Linear")
    if not layer:
        raise ValueError("the model is itself the layer; wrap it in nn.Sequential and name '0'")
    if original._forward_hooks or original._forward_pre_hooks or "forward" in vars(original):
        raise ValueError(
            f"layer {layer!r} has hooks, which its replacement would lack; remove them first, as "
            "with torch's remove_spectral_norm, remove_weight_norm or prune.remove"
        )
    check_weights_are_here(original)
    with evaluating(original):  # a parametrised weight may move when it is read in training
        W, bias = original.weight, original.bias
    gauge = as_gauge(D, original.in_features)
    gauged = GaugedLinear(_linear(gauge, like=W), _linear(compensate(W, gauge), like=W))
    if not allow_rounding:
        _check_on_random_vectors(gauged, W)
    if bias is not None:
        gauged.linear.bias = nn.Parameter(bias.detach().clone(), bias.requires_grad)
    twin = copy_of(model)
    parent, _, name = layer.rpartition(".")
    setattr(twin.get_submodule(parent), name, gauged.train(original.training))
    forbid_save_pretrained(twin, "its extra layer")
    return twin


@torch.no_grad()
def _check_on_random_vectors(gauged: GaugedLinear, W: torch.Tensor) -> None:
    h = torch.tensor(np.random.default_rng(0).standard_normal((64, W.shape[1])), dtype=W.dtype)
    exact, h = h.double() @ W.cpu().double().T, h.to(W.device)
    check_rounding(error(gauged(h), exact), error(h @ W.T, exact), W.dtype)


def _linear(weight: ArrayLike, like: torch.Tensor) -> nn.Linear:
    values = torch.tensor(weight, dtype=like.dtype, device=like.device)
    largest = float(np.abs(weight).max())
    if largest and not torch.finfo(like.dtype).tiny <= largest <= torch.finfo(like.dtype).max:
        raise ValueError(f"D or its inverse is out of range for {like.dtype}; rescale D")
    # On the meta device no initial weights are drawn, so the random state is untouched.
    layer = nn.Linear(values.shape[1], values.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(values.contiguous(), requires_grad=like.requires_grad)
    return layer
