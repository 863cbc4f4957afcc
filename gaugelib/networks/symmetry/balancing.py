"""The canonical gauge: conventions for what a norm absorbs, and least squares for the rest."""

from collections import defaultdict

from gaugelib.networks.symmetry.actions import Gauge, Weights
from gaugelib.networks.symmetry.kinds.diagonals import Scaling
from gaugelib.networks.symmetry.kinds.ignored import Ignored
from gaugelib.networks.symmetry.kinds.matrices import General
from gaugelib.networks.symmetry.kinds.shifts import Shift

#: A chain of n ReLU layers needs about n^2.
MAX_SWEEPS = 50_000


def balance(weights: Weights, gauges: list[Gauge]) -> Weights:
    """Put the weights in the gauge that they share with all their twins, up to turns."""
    for gauge in gauges:
        if isinstance(gauge, Scaling) and gauge.gain:
            gauge.fold(weights)
    shifts = [gauge for gauge in gauges if isinstance(gauge, Shift)]
    ignored = [gauge for gauge in gauges if isinstance(gauge, Ignored)]
    readers = [gauge for gauge in ignored if gauge.legs[0].role == "reads"]
    writers = [gauge for gauge in ignored if gauge not in readers]
    # Each of these may leave something in a bias for the next to clear.
    for gauge in [*readers, *shifts, *writers]:
        gauge.balance(weights)
    stretches = [gauge for gauge in gauges if isinstance(gauge, Scaling | General)]
    _sweep(weights, sorted(stretches, key=lambda gauge: gauge.wire))
    return weights


def _sweep(weights: Weights, gauges: list[Gauge]) -> None:
    """Balance each gauge in turn, and again whenever another has moved one of its weights."""
    sharing = defaultdict(set)
    for gauge in gauges:
        for leg in gauge.legs:
            sharing[leg.name].add(gauge)
    unsettled = set(gauges)
    for _ in range(MAX_SWEEPS):
        for gauge in gauges:
            if gauge in unsettled:
                unsettled.remove(gauge)
                if gauge.balance(weights):
                    unsettled.update(*(sharing[leg.name] for leg in gauge.legs))
        if not unsettled:
            return
    name = next(gauge for gauge in gauges if gauge in unsettled).legs[0].name
    raise ValueError(
        f"no balanced gauge was found: {name!r} still moves after {MAX_SWEEPS:,} sweeps"
    )
