"""Gauge freedom in neural representations: the helper library of the book.

Arrays are (examples, dimensions). Importing this loads only NumPy; for the parts that need torch or
matplotlib, use ``from gaugelib import figures, networks, paper``.
"""

from typing import TYPE_CHECKING

from gaugelib._version import __version__ as __version__
from gaugelib.auditing.measurements import audit
from gaugelib.auditing.report import Audit
from gaugelib.geometry.canonical_correlations import cca, svcca
from gaugelib.geometry.certificates import flip_gauge, flip_kappa
from gaugelib.geometry.cka_procrustes import cka, procrustes
from gaugelib.geometry.distortions import Distortion, distortion, sweep
from gaugelib.geometry.families import Family, family
from gaugelib.geometry.gauges import apply_gauge, compensate, random_gauge
from gaugelib.geometry.invariance import invariance
from gaugelib.geometry.inverse_root import whiten
from gaugelib.geometry.neighbors import neighbors
from gaugelib.geometry.similarity import cosine
from gaugelib.io.formats import load_embeddings

if TYPE_CHECKING:
    from gaugelib.geometry.whitening import Whitener

__all__ = [
    "Audit",
    "Distortion",
    "Family",
    "Whitener",
    "apply_gauge",
    "audit",
    "cca",
    "cka",
    "compensate",
    "cosine",
    "distortion",
    "family",
    "flip_gauge",
    "flip_kappa",
    "invariance",
    "load_embeddings",
    "neighbors",
    "procrustes",
    "random_gauge",
    "svcca",
    "sweep",
    "whiten",
]

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> type:
        """Load `Whitener` on first use, since scikit-learn takes a second to import."""
        if name != "Whitener":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from gaugelib.geometry.whitening import Whitener

        return Whitener


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
