"""All the gauges of a model, found once, and then used to test, to balance and to align."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from gaugelib.geometry import validation as check
from gaugelib.geometry.validation import Seed
from gaugelib.networks.copies import check_room, check_weights_are_here, own_parameters
from gaugelib.networks.interrupts import interruptible
from gaugelib.networks.outputs import Results, largest_error
from gaugelib.networks.probing import find_layer
from gaugelib.networks.symmetry import alignment, vetting
from gaugelib.networks.symmetry.actions import Gauge, Obstacle, Weights
from gaugelib.networks.symmetry.balancing import balance
from gaugelib.networks.symmetry.discovery import Search, draw, pattern, without_repeats
from gaugelib.networks.symmetry.experiments import TOLERANCE, Task, tensors_of
from gaugelib.networks.symmetry.kinds.ignored import counted_twice
from gaugelib.networks.symmetry.spaces import Space
from gaugelib.networks.symmetry.views import View
from gaugelib.networks.twins import announce, copy_with

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Alignment:
    """Two models in one gauge, as :meth:`Symmetries.align` left them.

    Attributes
    ----------
    models : tuple of torch.nn.Module
        A twin of each. Weights of 16 bits are widened to float32.
    distance : float
        :math:`\\|a - b\\| / \\|a\\|`, over all their weights.
    same : bool
        Whether every tensor, and the outputs, agree to the rounding that their values show.
    """

    models: tuple[nn.Module, nn.Module]
    distance: float
    same: bool

    def __repr__(self) -> str:
        return f"Alignment(distance={self.distance:.3g}, same={self.same})"


class Symmetries:
    """The gauges of a whole model, as :func:`symmetries` found them. There may be more.

    Attributes
    ----------
    outputs : list of str
        The results of the model that they leave alone.
    unseen : list of str
        Layers that the inputs did not use.
    """

    def __init__(
        self, search: Search, ignore: Iterable[str], eval_only: bool, progress: bool
    ) -> None:
        self._search, self._model, self._task = search, search.replay.model, search.replay.task
        self._ignore, self._progress, self._training_untested = ignore, progress, not eval_only
        self.outputs, self.unseen = list(search.outputs), search.unseen
        self._own_error = largest_error(self._task.run(self._model), search.outputs)

    def __repr__(self) -> str:
        table, spaces = self.spaces, self._search.spaces.all[1:]
        found = f"{len(table)} spaces and {self.dimension:,} continuous symmetries"
        rows = [f"{found}, keeping {', '.join(self.outputs)}"]
        for label, alike in _kinds_of(spaces).items():
            rows.append(f"  {label}: {table.family[alike[0].number - 1]}")
        if self.unseen:
            rows.append(f"  unused on these inputs, so untested: {', '.join(self.unseen)}")
        return "\n".join(textwrap.fill(row, 80, subsequent_indent=" " * 6) for row in rows)

    @cached_property
    def spaces(self) -> "pd.DataFrame":
        """A row for each vector space, in the order of the pass.

        Its ``name`` is that of the first layer to write it. It has a ``width``, a ``family`` as
        its first reader sees it, and the ``layers`` that write or read it. ``blocked`` says what
        forbids a larger family.
        """
        import pandas as pd

        rows = []
        for space in self._search.spaces.all[1:]:
            family = View(self._search, space.wires[None]).family(space.doubt)
            rows.append((space.name, family.d, family, space.layers, space.doubt or space.blocked))
        return pd.DataFrame(rows, columns=["name", "width", "family", "layers", "blocked"])

    @cached_property
    def dimension(self) -> int:
        """How many continuous symmetries were found, with ties undone, and no ε changed."""
        gauges, weights = self._search.gauges, self._search.replay.weights()
        return sum(gauge.dimension(weights) for gauge in gauges) - counted_twice(gauges)

    def twin(
        self,
        kappa: float = 10.0,
        seed: Seed = 0,
        *,
        within: str = "",
        quiet: bool = False,
        allow_rounding: bool = False,
    ) -> nn.Module:
        """Return a copy of the model with a random gauge in every space at once.

        It changes no ε, so it can be saved like the model.

        Parameters
        ----------
        kappa : float
            The condition number of each gauge that stretches.
        seed : int or numpy.random.Generator
            Source of randomness.
        within : str
            Use only the gauges that edit no weight outside this module.
        quiet, allow_rounding
            As for :meth:`Site.twin`.
        """
        kappa, rng = check.as_kappa(kappa), check.as_generator(seed)
        gauges = [gauge for gauge in self._gauges(within) if not gauge.changes_epsilon]
        if not gauges:
            raise ValueError("every gauge found here changes an ε; use site.twin for one of those")
        check_room(self._model, vetting.dtype_of(self._model).itemsize, "a twin")
        twin, notes = copy_with(self._model, draw(self._weights(self._model), gauges, kappa, rng))
        if not allow_rounding:
            self._verify(twin, self._task.run(self._model))
        announce(notes, quiet)
        return twin

    def invariance(
        self,
        statistic: Callable[[nn.Module], Any],
        *,
        kappa: float = 10.0,
        draws: int = 3,
        seed: Seed = 0,
        within: str = "",
    ) -> "pd.DataFrame":
        """Call a statistic on true twins, and report which kinds of space change it.

        Only a change is proof. A model of 16 bits is widened to float32, or its own rounding would
        hide real changes.

        Parameters
        ----------
        statistic : callable
            Takes a model, and returns real numbers. It must be deterministic.
        draws : int
            The number of twins for each kind of space.
        kappa, seed, within
            As for :meth:`twin`. Here a stream's overall scale is tried too.

        Returns
        -------
        pandas.DataFrame
            A row for each kind of space, with columns ``change``, measured as in
            :func:`gaugelib.invariance`, and ``invariant``, which says that rounding explains it. A
            space that the search could not judge has a row marked untested, which is not invariant.
        """
        from gaugelib.networks.symmetry.survival import Judge, Verdicts

        draws, rng = check.as_count(draws, "draws"), check.as_generator(seed)
        if (kappa := check.as_kappa(kappa)) == 1:
            raise ValueError("trying the stretches needs kappa > 1")
        search, model = self._search, self._model
        inside = _names_within(model, within)
        spaces = [s for s in search.spaces.all if any(axis.name in inside for axis in s.axes)]
        untested = _kinds_of([space for space in spaces if space.doubt])
        gauges = self._gauges(within, may_be_none=bool(untested))
        moving = set(map(search.space_of, gauges))
        kinds = _kinds_of([space for space in spaces if space in moving])
        self._check_room(2, "a test on twins")

        def twins(alike: list[Space]) -> Iterator[nn.Module]:
            chosen = [gauge for gauge in gauges if search.space_of(gauge) in alike]
            for _ in range(draws):
                weights = draw(self._weights(model), chosen, kappa, rng)
                twin, _notes = copy_with(model, weights, widen=True)
                self._verify(twin, exact)
                bar.update()
                yield twin

        exact = self._task.run(self._noisy(0))
        rounding = max(kappa * torch.finfo(self._weights(model).dtype).eps, 1e-12)
        judge = Judge(statistic, self._noisy, rounding)
        with self._bar("twins", draws * len(kinds)) as bar:
            rows = {label: judge.row(twins(alike)) for label, alike in kinds.items()}
        rows |= {f"{label} (untested)": (np.nan, False) for label in untested}
        return Verdicts(list(rows.values()), index=list(rows), columns=["change", "invariant"])

    def balanced(self, *, quiet: bool = False) -> nn.Module:
        """Return the twin in the canonical gauge, which all the model's twins share up to turns.

        Conventions fix whatever a norm absorbs: a batch norm's variance plus ε is 1, a stream's
        first writer has rows of length 1 on average (and ε goes with it), gains that feed no skip
        are folded, and biases are moved on as far as they go. What a norm or a softmax ignores is
        removed. The rest has the least sum of squared weights. Rotations, signs and permutations
        remain free, and change no length or angle.

        Weights of 16 bits are widened to float32.
        """
        self._check_room(2, "balancing")
        weights = balance(self._weights(self._model, hold=True), self._gauges(""))
        twin, notes = copy_with(self._model, weights, widen=True)
        self._verify(twin, self._task.run(self._model))
        announce(notes, quiet)
        return twin

    def align(self, other: nn.Module) -> Alignment:
        """Balance this model and another, and then turn the other to face it.

        Units, heads and experts are matched by assignment, and rotations by Procrustes. For a twin
        that finds the gauge. For any other model it finds a good one, which may not be the best.

        Parameters
        ----------
        other : torch.nn.Module
            A model of the same architecture. It is left as it was.

        Returns
        -------
        Alignment
        """
        models = self._model, other
        _check_same_architecture(*models)
        self._check_room(3, "aligning")
        gauges = self._gauges("", may_be_none=True)
        tolerance = max(alignment.rounding(tensors_of(each)) for each in models)
        with self._bar("align", 4) as bar:
            weights = []
            for model in models:
                weights.append(balance(self._weights(model, hold=True), gauges))
                bar.update()
            alignment.align(weights[1], weights[0], gauges, tolerance)
            distance, worst = alignment.compare(weights[1], weights[0])
            bar.update()
            twins = [copy_with(model, weights.pop(0), widen=True)[0] for model in models]
        ours, theirs = map(self._task.run, twins)
        moved = largest_error(ours, self._task.run(self._model))
        vetting.check_rounding(moved, self._own_error, vetting.dtype_of(twins[0]))
        moved = largest_error(theirs, self._task.run(other))
        # In 16 bits, the other's own outputs are less exact than its widened twin's.
        own = max(self._own_error, 10 * torch.finfo(vetting.dtype_of(other)).eps)
        if not moved <= max(10 * own, vetting.ROUNDING_LIMIT):
            raise ValueError(
                f"these gauges move the other model's outputs by {moved:.1e} of their size, so it "
                "has another architecture, though its weights have the same shapes"
            )
        agree = largest_error(theirs, ours) <= max(10 * tolerance, vetting.ROUNDING_LIMIT)
        same = agree and worst <= tolerance and distance <= tolerance / 5
        return Alignment((twins[0], twins[1]), distance, same)

    def _gauges(self, within: str, may_be_none: bool = False) -> list[Gauge]:
        self._vet()
        inside = _names_within(self._model, within)
        gauges = without_repeats([gauge for gauge in self._search.gauges if gauge.names <= inside])
        if not gauges and not may_be_none:
            where = f"within {within!r}" if within else "in this model"
            raise ValueError(f"no gauge was found {where}, so there is nothing to try; see .spaces")
        return gauges

    def _vet(self) -> None:
        """Check, once for all the twins to come, what one pass in eval mode cannot show."""
        search = self._search
        vetting.check_unseen(self.unseen, self._ignore, self._model)
        if self._training_untested:
            try:
                weights = search.drawn(without_repeats(search.gauges))
                vetting.check_in_training(search, search.replay.run(), weights, {}, 10 * TOLERANCE)
            except Obstacle as obstacle:
                raise ValueError(f"no twin was found: {obstacle} to symmetries") from None
            self._training_untested = False

    def _weights(self, model: nn.Module, hold: bool = False) -> Weights:
        dtype = torch.promote_types(vetting.dtype_of(model), torch.float32)
        return Weights(tensors_of(model), self._search.replay.offsets, dtype, hold)

    def _noisy(self, size: float) -> nn.Module:
        """Return a copy with noise in proportion to each weight's typical entry, like rounding."""
        weights, generator = self._weights(self._model), torch.Generator().manual_seed(0)

        def add_noise(x: torch.Tensor) -> torch.Tensor:
            typical = float(x.square().mean().sqrt()) or 0.02
            return x + size * typical * torch.empty_like(x).uniform_(-1, 1, generator=generator)

        if size:
            for *_, name, _ in own_parameters(self._model):
                weights.edit(name, add_noise)
        return copy_with(self._model, weights, widen=True)[0]

    def _check_room(self, copies: int, job: str) -> None:
        check_room(self._model, copies * max(4, vetting.dtype_of(self._model).itemsize), job)

    def _verify(self, twin: nn.Module, wanted: Results) -> None:
        moved = largest_error(self._task.run(twin), wanted)
        vetting.check_rounding(moved, self._own_error, vetting.dtype_of(twin))

    def _bar(self, job: str, total: int) -> tqdm:
        return tqdm(desc=job, total=total, leave=False, disable=not self._progress, delay=1)


def _kinds_of(spaces: list[Space]) -> dict[str, list[Space]]:
    """Group the spaces that differ only in the number of their block, under a label."""
    alike = defaultdict(list)
    for space in spaces:
        alike[pattern(space.name), len(space.wires), pattern(space.blocked)].append(space)
    kinds: dict[str, list[Space]] = {}
    for (name, *_), group in alike.items():
        label = name if len(group) > 1 and name not in kinds else group[0].name
        kinds.setdefault(label, []).extend(group)
    return kinds


def _names_within(model: nn.Module, within: str) -> set[str]:
    inside = set(find_layer(model, within).modules())
    return {
        name for name in tensors_of(model) if model.get_submodule(name.rpartition(".")[0]) in inside
    }


def _check_same_architecture(model: nn.Module, other: nn.Module) -> None:
    find_layer(other, "")
    check_weights_are_here(other)

    def parts(each: nn.Module) -> dict[str, Any]:
        layers = {
            name or "the model": type(module).__name__ for name, module in each.named_modules()
        }
        return layers | {name: tuple(x.shape) for name, x in tensors_of(each).items()}

    ours, theirs = parts(model), parts(other)
    for name in ours | theirs:
        here, there = ours.get(name, "missing"), theirs.get(name, "missing")
        if here != there:
            raise ValueError(
                f"only models of one architecture can be aligned, but {name!r} is {here} in this "
                f"one and {there} in the other"
            )


@interruptible
def symmetries(
    model: nn.Module,
    inputs: Any,
    *,
    outputs: Callable[[Any], Any] | None = None,
    ignore: Iterable[str] = (),
    eval_only: bool = False,
    progress: bool = True,
) -> Symmetries:
    """Find every vector space of a model and its gauges, with no table of architectures.

    One pass is traced, coordinate by coordinate, and each gauge that it suggests is kept only if
    it leaves the outputs alone in float64. The model is left as it was.

    Parameters
    ----------
    model : torch.nn.Module
    inputs : tensor or dict of tensors
        A few examples that use every branch of the model; for text, several tokens each.
    outputs : callable, optional
        Picks what must not change, as in ``lambda o: o.logits``. By default all that the model
        returns counts, except hidden states, attentions and caches that come beside logits.
    ignore, eval_only
        As for :meth:`Site.twin`, for every twin to come.
    progress : bool
        Show a progress bar, here and in the methods, if the model has over a million weights.

    Returns
    -------
    Symmetries

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Linear(3, 2))
    >>> group = networks.symmetries(model, torch.eye(4))
    >>> group.dimension
    3
    >>> group.invariance(lambda m: m[0].weight.norm()).invariant.all()
    np.False_
    >>> group.align(group.twin()).same
    True
    """
    size = sum(weight.numel() for weight in find_layer(model, "").parameters())
    progress = progress and size > 10**6
    with tqdm(desc="symmetries", total=3, leave=False, disable=not progress, delay=1) as bar:
        search = Search(model, Task(inputs, outputs))
        bar.update()
        if not search.repeats():
            raise ValueError("cannot tell, since the model gives two results for the same inputs")
        bar.update()
        search.confirm(search.gauges, bar.update)
        return Symmetries(search, ignore, eval_only, progress)
