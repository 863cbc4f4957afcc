"""Taking representations out of torch models, and putting gauges into them.

`capture` records activations and `symmetry` finds gauges. What both need is here.
"""

from gaugelib.networks.ascent import Extremes, extremes
from gaugelib.networks.capture.recording import activations
from gaugelib.networks.derivatives import jacobian
from gaugelib.networks.surgery import GaugedLinear, insert_gauge
from gaugelib.networks.symmetry.group import Alignment, Symmetries, symmetries
from gaugelib.networks.symmetry.places import Site, site, sites

__all__ = [
    "Alignment",
    "Extremes",
    "GaugedLinear",
    "Site",
    "Symmetries",
    "activations",
    "extremes",
    "insert_gauge",
    "jacobian",
    "site",
    "sites",
    "symmetries",
]
