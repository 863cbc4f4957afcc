"""The gauges that exist at a place in a torch model, found with no table of architectures.

`wiring` reads from autograd's graph who writes a vector and who reads it. `plans` and `heads` guess
which weights a gauge must then act on, and `edits` carries a guess out. `replay` runs the edited
model, and `searching` keeps each family whose trial members left the outputs alone.
"""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from gaugelib.geometry import validation as check
from gaugelib.geometry.families import Family, Found, family
from gaugelib.geometry.validation import ArrayLike
from gaugelib.networks.copies import computed_layers
from gaugelib.networks.interrupts import interruptible
from gaugelib.networks.probing import find_layer
from gaugelib.networks.symmetry import vetting
from gaugelib.networks.symmetry.actions import Obstacle, is_monomial
from gaugelib.networks.symmetry.experiments import TOLERANCE, Place, Replay
from gaugelib.networks.symmetry.searching import Search
from gaugelib.networks.twins import add_layer, copy_with

if TYPE_CHECKING:
    import pandas as pd

#: What float64 can check a twin to, before its own rounding could hide a fault.
MAX_KAPPA = 1e8


@dataclass(frozen=True, repr=False, eq=False)
class Site:
    """A place in a model, as :func:`site` found it.

    Attributes
    ----------
    width : int
        The number of coordinates, d. In a feature map they are the channels.
    readers : list of str
        The layers that read the vector, past any skips, activations and norms.
    family : Family
        The gauges that passed the test here. There may be more.
    unseen : list of str
        Layers that these inputs did not use, and that might read the vector on others.
    """

    layer: str
    at: str
    width: int
    readers: list[str]
    family: Family
    unseen: list[str]
    extra_layer: bool
    _model: nn.Module = field(kw_only=True)
    _inputs: Any = field(kw_only=True)
    _axis: int = field(kw_only=True)

    def __repr__(self) -> str:
        def some(names: list[str]) -> str:
            more = f" and {len(names) - 4} more" if len(names) > 4 else ""
            return ", ".join(names[:4]) + more or "none found"

        setting = ", with an extra layer" if self.extra_layer else ""
        lines = [f"The {self.at} of {self.layer}, in {self.width} dimensions{setting}"]
        lines += [f"  read by: {some(self.readers)}", f"  gauges:  {self.family}"]
        lines += [f"  unused on these inputs, so untested: {some(self.unseen)}"] * bool(self.unseen)
        return "\n".join(textwrap.fill(line, 80, subsequent_indent=" " * 11) for line in lines)

    def twin(
        self,
        D: ArrayLike,
        shift: ArrayLike | None = None,
        *,
        quiet: bool = False,
        ignore: Iterable[str] = (),
        eval_only: bool = False,
        allow_rounding: bool = False,
    ) -> nn.Module:
        """Return a copy of the model in which every reader gets ``D h + shift`` in place of h.

        The copy computes the same function, or a ``ValueError`` names the obstacle. It is checked
        on the site's inputs: in float64, in training mode with dropout off, and in the model's own
        precision. Dropout itself commutes only with diagonal gauges.

        Parameters
        ----------
        D : array-like of shape (d, d)
            An invertible matrix. It need not come from ``family``.
        shift : array-like of shape (d,), optional
        quiet : bool
            Leave out the printed line that says when weights were untied, gains were folded into
            the next weights or a norm's epsilon was rescaled, and how to save such a twin.
        ignore : list of str
            Layers in ``unseen`` that the twin may break. It is refused if any is not named.
        eval_only : bool
            Leave out the check in training mode.
        allow_rounding : bool
            Return the twin even if the model's precision cannot carry D.
        """
        gauge, t = check.as_square(D, self.width, "D"), None
        if shift is not None:
            if (given := check.as_numbers(shift, "shift")).shape != (self.width,):
                raise ValueError(f"shift must have shape {(self.width,)}, got {given.shape}")
            t = torch.from_numpy(check.as_matrix(given[None], "shift")[0])
        matrix, place = torch.from_numpy(gauge), (self.layer, self.at)
        replay = _replay(self._model, self._inputs, place, self.extra_layer, self._axis)
        replay.tolerance = _tolerance(matrix)
        search = Search(replay, place, self.extra_layer)
        offset = 0 * matrix[0] if t is None else t
        extra = {place: lambda h: h @ matrix.T + offset} if self.extra_layer else {}
        try:
            if doubt := search.doubt():
                raise Obstacle(f"it cannot be checked, since {doubt}")
            weights = search.realise(matrix, t)
            vetting.check_unseen(replay.unseen, ignore, self._model)
            if not vetting.was_tried(self.family, matrix, t):
                vetting.check_with_other_weights(replay, place, search.steps, extra)
            if not eval_only:
                vetting.check_in_training(replay, weights, extra)
        except Obstacle as obstacle:
            raise ValueError(
                f"no twin was found with this gauge at the {self.at} of {self.layer!r}: "
                f"{obstacle}. The gauges there: {self.family}."
            ) from None
        twin, notes = copy_with(self._model, weights)
        del weights
        if self.extra_layer:
            add_layer(twin, place, self._axis, matrix, offset)
        if not allow_rounding:
            vetting.check_in_own_precision(twin, self._model, replay)
        if notes and not quiet:
            print(textwrap.fill(f"To make the twin: {'; '.join(notes)}.", 80))
        return twin


def _tolerance(D: torch.Tensor) -> float:
    """Return the error that a true gauge could show, from its strength and its own rounding."""
    if is_monomial(D) and D.any(dim=0).all():
        return TOLERANCE
    if (kappa := np.linalg.cond(check.as_gauge(D, len(D)))) > MAX_KAPPA:
        raise ValueError(f"D has condition number {kappa:.1e}; over {MAX_KAPPA:g}, none is checked")
    rounded = D.equal(D.float().double()) and not D.equal(D.half().double())
    return max(TOLERANCE, 1e-13 * kappa, 1e-5 * rounded)


def _replay(model: nn.Module, inputs: Any, place: Place, apart: bool, axis: int | None) -> Replay:
    replay = Replay(model, inputs, [place], apart)
    if (runs := replay.runs[place]) != 1:
        raise ValueError(
            f"the {place[1]} of {place[0]!r} was a vector of floats {runs} times in one pass; "
            "name a layer that runs once, such as the block around it or the layer after it"
        )
    vector = replay.vectors[place]
    if axis is not None:
        if axis not in range(-vector.values.ndim, vector.values.ndim):
            raise ValueError(f"feature_axis={axis!r} is no axis of {tuple(vector.values.shape)}")
        replay.vectors[place] = vector._replace(axis=axis)
    return replay


def _describe(search: Search) -> tuple[int, list[str], Family]:
    readers = search.replay.wiring.downstream(search.node, through=True)
    found = family("identity", search.d) if (doubt := search.doubt()) else search.family()
    names = list(dict.fromkeys(op.layer for op in readers))
    return search.d, names, Found(found.d, found.blocks, doubt)


@interruptible
def site(
    model: nn.Module,
    layer: str,
    inputs: Any,
    *,
    at: str = "output",
    extra_layer: bool = False,
    feature_axis: int | None = None,
) -> Site:
    """Find who reads a layer's vector, and which gauges exist there.

    A family is reported only if editing a float64 copy of the weights with it changes the vector
    as it should and leaves the outputs alone. The model is left as it was.

    Parameters
    ----------
    model : torch.nn.Module
    layer : str
        A name from ``model.named_modules()``. The layer must run once per pass.
    inputs : tensor or dict of tensors
        A few varied examples that use every branch of the model; for text, several tokens each.
    at : {"output", "input"}
        Which side of the layer to look at.
    extra_layer : bool
        Let a new layer apply D, as the paper does, so that only the readers change. By default
        the architecture stays as it is.
    feature_axis : int, optional
        The axis that holds the coordinates; by default the one that weights last wrote.

    Returns
    -------
    Site

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Linear(3, 2))
    >>> x = torch.randn(20, 4, generator=torch.Generator().manual_seed(0))
    >>> relu = networks.site(model, "1", 10 * x)
    >>> relu.readers, relu.family
    (['2'], at least positive diagonal and permutation)
    >>> twin = relu.twin(relu.family.draw(seed=0))
    >>> torch.allclose(twin(x), model(x), atol=1e-5)
    True
    """
    if at not in ("input", "output"):
        raise ValueError(f"at must be 'input' or 'output', got {at!r}")
    find_layer(model, layer)
    replay = _replay(model, inputs, (layer, at), extra_layer, feature_axis)
    found = _describe(Search(replay, (layer, at), extra_layer))
    private = {"_model": model, "_inputs": inputs, "_axis": replay.vectors[layer, at].axis}
    return Site(layer, at, *found, replay.unseen, extra_layer, **private)


@interruptible
def sites(
    model: nn.Module, inputs: Any, *, within: str = "", progress: bool = True
) -> "pd.DataFrame":
    """Run :func:`site` at the input and the output of every layer that has weights and runs once.

    Parameters
    ----------
    model, inputs
        As for :func:`site`.
    within : str
        Keep to this module, such as one block: its own input and output, and its layers'.
    progress : bool
        Show a progress bar if it takes more than a moment.

    Returns
    -------
    pandas.DataFrame
        Columns ``layer``, ``at``, ``width``, ``readers`` and ``family``, in the order of the pass.

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU(), torch.nn.Linear(3, 2))
    >>> networks.sites(model, torch.eye(4)).family[1]
    at least permutation
    """
    import pandas as pd

    inside = set(find_layer(model, within).modules())
    layers = [name for name in _layers_with_weights(model) if model.get_submodule(name) in inside]
    places = [(name, at) for name in layers + [within] * bool(within) for at in ("input", "output")]
    replay, known = Replay(model, inputs, places, apart=False), dict[Any, Any]()
    replay.places = [p for p in replay.vectors if p in places and replay.runs[p] == 1]
    bar = tqdm(replay.places, "sites", leave=False, disable=not progress, delay=1)
    rows = [(*place, *_describe(Search(replay, place, False, known))) for place in bar]
    return pd.DataFrame(rows, columns=["layer", "at", "width", "readers", "family"])


def _layers_with_weights(model: nn.Module) -> list[str]:
    computed = computed_layers(model)
    return [
        name
        for name, module in model.named_modules()
        if name in computed or [*module.parameters(recurse=False)]
    ]
