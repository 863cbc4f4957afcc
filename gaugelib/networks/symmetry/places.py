"""The gauges that exist at one place in a model: a view of the search of the whole."""

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from gaugelib.geometry import validation as check
from gaugelib.geometry.families import Family, doubt_about
from gaugelib.geometry.validation import ArrayLike, Floats
from gaugelib.networks.copies import check_room, computed_layers
from gaugelib.networks.interrupts import interruptible
from gaugelib.networks.outputs import Results, error, largest_error
from gaugelib.networks.probing import find_layer
from gaugelib.networks.replay import Place
from gaugelib.networks.symmetry import vetting
from gaugelib.networks.symmetry.actions import EXTRA_LAYER, Obstacle, Weights
from gaugelib.networks.symmetry.discovery import Search
from gaugelib.networks.symmetry.experiments import TOLERANCE, Task
from gaugelib.networks.symmetry.tracing.graph import OUTPUT, Axis, Step, Wires
from gaugelib.networks.symmetry.views import View
from gaugelib.networks.twins import add_layer, announce, copy_with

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
    outputs : list of str
        The results of the model that the gauges leave alone.
    """

    layer: str
    at: str
    width: int
    readers: list[str]
    family: Family
    unseen: list[str]
    extra_layer: bool
    outputs: list[str]
    _view: View = field(kw_only=True)

    def __repr__(self) -> str:
        def some(names: list[str]) -> str:
            more = f" and {len(names) - 4} more" if len(names) > 4 else ""
            return ", ".join(names[:4]) + more or "none found"

        setting = ", with an extra layer" if self.extra_layer else ""
        lines = [f"The {self.at} of {self.layer}, in {self.width} dimensions{setting}"]
        lines += [f"  read by: {some(self.readers)}", f"  gauges:  {self.family}"]
        if self.outputs != ["output"]:
            lines.append(f"  keeping: {some(self.outputs)}")
        if self.unseen:
            lines.append(f"  unused on these inputs, so untested: {some(self.unseen)}")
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
        gauge, t = check.as_square(D, self.width, "D"), np.zeros(self.width)
        if shift is not None:
            if (given := check.as_numbers(shift, "shift")).shape != (self.width,):
                raise ValueError(f"shift must have shape {(self.width,)}, got {given.shape}")
            t = check.as_matrix(given[None], "shift")[0]
        search, tolerance = self._view.search, _tolerance(gauge)
        model, place = search.replay.model, (self.layer, self.at)
        check_room(model, vetting.dtype_of(model).itemsize, "a twin")
        weights = search.replay.weights()
        try:
            if doubt := doubt_about(self.family):
                raise Obstacle(f"it cannot be checked, since {doubt}")
            self._view.realise(weights, gauge, t, tolerance)
            vetting.check_unseen(self.unseen, ignore, model)
            exact = self._check(weights, gauge, t, tolerance, eval_only)
        except Obstacle as obstacle:
            raise ValueError(
                f"no twin was found with this gauge at the {self.at} of {self.layer!r}: "
                f"{obstacle}. The gauges there: {self.family}."
            ) from None
        twin, notes = copy_with(model, weights)
        if self.extra_layer:
            axis = search.vectors[place][0].axis
            add_layer(twin, place, axis, torch.from_numpy(gauge), torch.from_numpy(t))
        if not allow_rounding:
            task = search.replay.task
            moved, own = (largest_error(task.run(each), exact) for each in (twin, model))
            vetting.check_rounding(moved, own, vetting.dtype_of(model))
        announce(notes, quiet)
        return twin

    def _check(
        self, weights: Weights, D: Floats, t: Floats, tolerance: float, eval_only: bool
    ) -> Results:
        """Run the edited weights in float64, and return the outputs, which are the model's."""
        search, place, seen = self._view.search, (self.layer, self.at), []
        axis = search.vectors[place][0].axis

        def keep(x: torch.Tensor) -> torch.Tensor:
            seen.append(x.movedim(axis, -1).clone())
            return x

        def gauged(h: torch.Tensor) -> torch.Tensor:
            return h @ torch.from_numpy(D).T + torch.from_numpy(t)

        extra = search.extra_layer(gauged)
        wanted = search.replay.run(None, {place: keep})
        moved = largest_error(search.replay.run(weights, extra or {place: keep}), wanted)
        if not moved <= tolerance:
            raise Obstacle(f"the model's outputs change, by {moved:.1e} of their size")
        if not (extra or error(seen[1], gauged(seen[0])) <= tolerance):
            raise Obstacle("no edit of the weights before it gives the vector that change")
        if not eval_only:
            vetting.check_in_training(search, wanted, weights, extra, tolerance)
        return wanted


def _tolerance(D: Floats) -> float:
    """Return the error that a true gauge could show, from its strength and its own rounding."""
    if np.count_nonzero(D) == len(D) and D.any(axis=0).all() and D.any(axis=1).all():
        return TOLERANCE  # it only reorders and rescales
    if (kappa := np.linalg.cond(check.as_gauge(D, len(D)))) > MAX_KAPPA:
        raise ValueError(f"D has condition number {kappa:.1e}; over {MAX_KAPPA:g}, none is checked")
    with np.errstate(over="ignore"):
        is_float32, is_short = (np.array_equal(D, D.astype(each)) for each in ("f4", "f2"))
    return max(TOLERANCE, 1e-13 * kappa, 1e-5 if is_float32 and not is_short else 0)


def _readers(search: Search) -> Callable[[Wires], list[str]]:
    """Return a function that names the layers which wires reach, past all that has no matrix."""
    graph, reached = search.graph, dict[Step, set[str]]()
    layers = [name.rpartition(".")[0] for name in search.replay.originals]
    rank = {layer: i for i, layer in enumerate([*layers, OUTPUT])}

    def after(maker: Step | Axis) -> set[str]:
        return set().union(*(reached[user] for user in graph.users[maker] if user is not maker))

    for step in reversed(graph.steps):
        reached[step] = {step.tags["layer"]} if "layer" in step.tags else after(step)

    def readers(wires: Wires) -> list[str]:
        found = set().union(*map(after, graph.makers(wires)))
        return sorted(found, key=lambda layer: (rank.get(layer, -1), layer))

    return readers


def _doubt(search: Search, place: Place) -> str:
    """Say why the family at a place cannot be told, if that is so."""
    vector = search.vectors[place][0]
    users = [step for m in search.graph.makers(vector.before) for step in search.graph.users[m]]
    if search.extra_place and place[1] == "input":
        others = [step for step in users if step.says != EXTRA_LAYER]
        if any(np.isin(vector.before, each).any() for step in others for each in step.inputs):
            return (
                "a skip or another layer reads it too, and an extra layer here would not reach "
                "them; name the layer whose output it is"
            )
    return search.spaces.doubt_at(vector.wires)


def _control(search: Search, place: Place) -> str:
    """The test has to pass with no change, and to fail with a bad one."""
    if not search.repeats():
        return "the model gives two results for the same inputs"
    spoilt = search.replay.run(
        None, {place: lambda h: h + (1 + h.abs().max()) * torch.randn_like(h)}
    )
    if largest_error(spoilt, search.outputs) <= TOLERANCE:
        return "on these inputs the outputs do not depend on this vector"
    return ""


@interruptible
def site(
    model: nn.Module,
    layer: str,
    inputs: Any,
    *,
    at: str = "output",
    extra_layer: bool = False,
    feature_axis: int | None = None,
    outputs: Callable[[Any], Any] | None = None,
) -> Site:
    """Find who reads a layer's vector, and which gauges exist there.

    A family is reported only if editing the weights with a member of it, in float64, leaves the
    outputs alone. The model is left as it was.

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
    outputs : callable, optional
        Picks what must not change, as for :func:`symmetries`.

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
    place = (layer, at)
    search = Search(model, Task(inputs, outputs), [place], extra_layer, feature_axis)
    if (runs := len(search.vectors[place])) != 1:
        raise ValueError(
            f"the {at} of {layer!r} was a vector of floats {runs} times in one pass; "
            "name a layer that runs once, such as the block around it or the layer after it"
        )
    wires = search.vectors[place][0].wires
    if not (doubt := _doubt(search, place) or _control(search, place)):
        search.confirm(View(search, wires).gauges)
    view = View(search, wires)
    family, readers = view.family(doubt or _doubt(search, place)), _readers(search)(wires)
    details = search.unseen, extra_layer, list(search.outputs)
    return Site(layer, at, view.d, readers, family, *details, _view=view)


@interruptible
def sites(
    model: nn.Module,
    inputs: Any,
    *,
    within: str = "",
    progress: bool = True,
    outputs: Callable[[Any], Any] | None = None,
) -> "pd.DataFrame":
    """Run :func:`site` at the input and the output of every layer that has weights and runs once.

    Parameters
    ----------
    model, inputs, outputs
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
    search = Search(model, Task(inputs, outputs), places)
    wires = {place: runs[0].wires for place, runs in search.vectors.items() if len(runs) == 1}
    doubt = "" if search.repeats() else "the model gives two results for the same inputs"
    if not doubt:
        views = (View(search, each) for each in wires.values())
        search.confirm(list({gauge: None for view in views for gauge in view.gauges}))
    readers, rows = _readers(search), []
    for place in tqdm(wires, "sites", leave=False, disable=not progress, delay=1):
        family = View(search, wires[place]).family(doubt or _doubt(search, place))
        rows.append((*place, family.d, readers(wires[place]), family))
    return pd.DataFrame(rows, columns=["layer", "at", "width", "readers", "family"])


def _layers_with_weights(model: nn.Module) -> list[str]:
    computed = computed_layers(model)
    return [
        name
        for name, module in model.named_modules()
        if name in computed or [*module.parameters(recurse=False)]
    ]
