"""Taking representations out of torch models, and putting gauges into them.

`capture` records activations and `symmetry` finds gauges. What both need is here.
"""

from gaugelib.networks.ascent import Extremes, extremes
from gaugelib.networks.capture.recording import activations
from gaugelib.networks.derivatives import jacobian
from gaugelib.networks.surgery import GaugedLinear, insert_gauge
from gaugelib.networks.symmetry.locating import Site, site, sites

__all__ = [
    "Extremes",
    "GaugedLinear",
    "Site",
    "activations",
    "extremes",
    "insert_gauge",
    "jacobian",
    "site",
    "sites",
]
