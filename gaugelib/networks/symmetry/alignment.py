"""Turning one balanced model to face another, and judging whether they are then the same."""

from collections import defaultdict
from typing import NamedTuple

import torch

from gaugelib.networks.symmetry.actions import Gauge, Leg, Weights
from gaugelib.networks.symmetry.discovery import without_repeats
from gaugelib.networks.symmetry.kinds.diagonals import Signs
from gaugelib.networks.symmetry.kinds.matrices import General
from gaugelib.networks.symmetry.kinds.permutations import LEVELS, Permutation

MAX_SWEEPS = 30
#: The error of any one tensor that counts as rounding, for numbers that fit each dtype. It allows
#: for a gauge of condition number 100 in the wider two, and of 10 in the 16-bit ones.
ROUNDING = {torch.bfloat16: 5e-2, torch.float16: 6e-3, torch.float32: 2e-5, torch.float64: 1e-7}


class Cluster(NamedTuple):
    """Gauges that act on the same axes, such as an attention layer's, from the outside in."""

    gauges: list[Gauge]
    axes: set[tuple[str, int]]


def align(weights: Weights, target: Weights, gauges: list[Gauge], tolerance: float) -> None:
    """Spend the rotations, signs and permutations, to bring the weights close to the target."""
    clusters = _clusters(gauges)
    # At first, trust only weights whose other axes are in place already, as an embedding's are.
    waiting = list(clusters)
    unplaced = defaultdict(set)
    for name, axis in (each for cluster in clusters for each in cluster.axes):
        unplaced[name].add(axis)

    def is_ready(leg: Leg) -> bool:
        return unplaced[leg.name] <= {leg.axis}

    def can_begin(cluster: Cluster) -> bool:
        legs = (leg for gauge in cluster.gauges for leg in gauge.legs)
        return any(is_ready(leg) and weights[leg.name].ndim > 1 for leg in legs)

    while waiting:
        waiting.remove(cluster := next(filter(can_begin, waiting), waiting[0]))
        for gauge in cluster.gauges:
            if legs := [leg for leg in gauge.legs if is_ready(leg)]:
                gauge.align(weights, target, legs, _turned(gauge, cluster))
        for name, axis in cluster.axes:
            unplaced[name].remove(axis)
    # Then use every weight, for as long as a sweep brings the two closer by enough.
    before = torch.inf
    for _ in range(MAX_SWEEPS):
        now, worst = compare(weights, target)
        if worst <= tolerance / 5 or before - now < min(0.2 * now, 0.001):
            break
        before = now
        for cluster in clusters:
            for gauge in cluster.gauges:
                gauge.align(weights, target, gauge.legs, _turned(gauge, cluster))


def _clusters(gauges: list[Gauge]) -> list[Cluster]:
    # Signs beside a folded gain would make it -1, and a rotation needs it to be 1.
    folded = {fold.gain.name for gauge in gauges for fold in gauge.folds}
    turns = [g for g in without_repeats(gauges) if isinstance(g, Permutation | General | Signs)]
    turns = [g for g in turns if not (isinstance(g, Signs) and g.names & folded)]
    holding: dict[tuple[str, int], Cluster] = {}
    for gauge in turns:
        axes = {(leg.name, leg.axis) for leg in gauge.legs}
        met = list({id(holding[each]): holding[each] for each in axes & holding.keys()}.values())
        cluster = max(met, key=lambda each: len(each.axes), default=Cluster([], set()))
        for other in [Cluster([gauge], axes), *(each for each in met if each is not cluster)]:
            cluster.gauges.extend(other.gauges)
            cluster.axes.update(other.axes)
            holding |= dict.fromkeys(other.axes, cluster)
    clusters = list({id(cluster): cluster for cluster in holding.values()}.values())
    for cluster in clusters:
        cluster.gauges.sort(key=lambda gauge: (_depth(gauge), gauge.wire))
    return sorted(clusters, key=lambda cluster: min(gauge.wire for gauge in cluster.gauges))


def _depth(gauge: Gauge) -> int:
    if isinstance(gauge, Permutation):
        return LEVELS.index(gauge.level)
    return len(LEVELS) + isinstance(gauge, Signs)


def _turned(gauge: Gauge, cluster: Cluster) -> set[Leg]:
    """Return the legs of a gauge on which a later one of its cluster acts too."""
    if not isinstance(gauge, Permutation):
        return set()
    later = [each for each in cluster.gauges if _depth(each) > _depth(gauge)]
    axes = {(leg.name, leg.axis) for each in later for leg in each.legs}
    return {leg for leg in gauge.legs if (leg.name, leg.axis) in axes}


def compare(weights: Weights, target: Weights) -> tuple[float, float]:
    """Return |a - b| / |a| over all the weights, and the largest such error of any one tensor.

    A tensor that balancing has all but emptied is measured against the others' typical entry.
    """
    gaps, sizes, counts = [], [], []
    for name in target.originals:
        ours, theirs = weights.stored(name), target.stored(name)
        gaps.append(_square_length(ours - theirs))
        sizes.append(_square_length(theirs))
        counts.append(theirs.numel())
    typical = sum(sizes) / sum(counts)
    errors = [
        gap / max(size, n * typical, 1e-300)
        for gap, size, n in zip(gaps, sizes, counts, strict=True)
    ]
    return (sum(gaps) / (sum(sizes) or 1)) ** 0.5, max(errors) ** 0.5


def _square_length(x: torch.Tensor) -> float:
    # Summed by rows first, since one long sum in float32 stalls.
    return float(torch.linalg.vector_norm(torch.atleast_1d(x), dim=-1).double().square().sum())


def rounding(tensors: dict[str, torch.Tensor]) -> float:
    """Return the error that rounding explains, from the digits that most of the weights use."""
    votes: dict[float, int] = defaultdict(int)
    for x in tensors.values():
        sample = x.flatten()[:: 1 + x.numel() // 1024].cpu().double()
        if not sample.equal(sample.round()):  # zeros and ones fit any dtype
            fitting = (
                e for dtype, e in ROUNDING.items() if sample.equal(sample.to(dtype).double())
            )
            votes[next(fitting, 0)] += x.numel()
    return max(votes, key=votes.__getitem__, default=ROUNDING[torch.float64])
