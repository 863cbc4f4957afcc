"""Whether a function of a model survives its gauges: call it on true twins, and compare."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from gaugelib.geometry import validation as check
from gaugelib.geometry.validation import Floats

CAVEAT = "Only a change is proof. A pass says that the twins tried left the result alone."
#: A change counts if it is this many times what a twin's rounding alone would do.
MARGIN = 10
NOISE = 0.1


class Verdicts(pd.DataFrame):
    """A table of ``change`` and ``invariant`` that prints with what a pass means."""

    def __repr__(self) -> str:
        return f"{self.to_string()}\n{CAVEAT}"

    def _repr_html_(self) -> str:
        return f"{self.to_html()}<p>{CAVEAT}</p>"


class Judge:
    """Measures how far a statistic has moved, and how far rounding alone could move it.

    ``noisy(size)`` returns the model with relative noise of that size on every weight.
    """

    def __init__(
        self,
        statistic: Callable[[nn.Module], Any],
        noisy: Callable[[float], nn.Module],
        rounding: float,
    ) -> None:
        if not callable(statistic):
            raise ValueError(
                f"statistic must be a function of a model, got {type(statistic).__name__}"
            )
        self.statistic = statistic
        self.reference = self._evaluate(noisy(0))
        if self.reference.size == 0 or not np.isfinite(self.reference).all():
            raise ValueError(
                "the statistic's result for the model must be a finite number or array"
            )
        # A result near zero, such as a difference, is measured against what real noise does.
        under_noise = self._deviation(noisy(NOISE))
        self.scale = max(
            float(np.linalg.norm(self.reference)), np.nan_to_num(under_noise, posinf=0)
        )
        if self._deviation(noisy(0)) > rounding * self.scale:
            raise ValueError(
                "the statistic gave two results for the same model; fix its random seed"
            )
        if not under_noise and not any(self._notices(noisy(size)) for size in (1e3, np.nan)):
            raise ValueError(
                "the statistic ignores its argument: it is the same for any weights, so it would "
                "pass any test. Compute it from the model that it is given"
            )
        self.floor = max(MARGIN * self._deviation(noisy(rounding)), rounding * self.scale)
        if self.floor > NOISE * self.scale:
            raise ValueError(
                "rounding alone moves the statistic by over 1%, which would hide a real change; "
                "try model.double(), or a statistic that does not rest on ties or arbitrary signs"
            )

    def _evaluate(self, model: nn.Module) -> Floats:
        return check.as_numbers(self.statistic(model), "the statistic's result").astype(np.float64)

    def _deviation(self, model: nn.Module) -> float:
        result = self._evaluate(model)
        if result.shape != self.reference.shape or not np.isfinite(result).all():
            return np.inf
        return float(np.linalg.norm(result - self.reference))

    def _notices(self, model: nn.Module) -> bool:
        try:
            with np.errstate(all="ignore"):
                return self._deviation(model) > 0
        except Exception:  # to object to weights, it must have read them
            return True

    def row(self, twins: Iterable[nn.Module]) -> tuple[float, bool]:
        """Return the largest relative change among some twins, and whether it is mere rounding."""
        largest = max(map(self._deviation, twins))
        change = largest / self.scale if self.scale else np.inf if largest else 0.0
        return change, bool(largest <= self.floor)
