"""Turning an audit's per-query measurements into its findings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaugelib.auditing import findings
from gaugelib.geometry._blocks import Rows
from gaugelib.geometry.distortions import Movement
from gaugelib.geometry.validation import Floats, Indices, dot

Z_95 = 1.96
FRAGILE_SHOWN = 8


def describe_cloud(rows: Rows, singular_values: Floats, rank: int | None) -> findings.Cloud:
    """Measure anisotropy and rank. The means are over all pairs, though no pair is formed."""
    n, d = rows.shape
    total, moment, lengths = np.zeros(d), np.zeros((d, d)), []
    for block in rows.blocks():
        units = rows.units(block)
        total += units.sum(axis=0)
        moment += units.T @ units
        lengths.append(dot(units, rows[block]))
    relative = singular_values / singular_values[0]
    shares = relative**2 / (relative**2).sum()
    return findings.Cloud(
        mean_cosine=float((total @ total - n) / (n * (n - 1))),
        mean_sine_squared=max(0.0, float((n**2 - np.vdot(moment, moment)) / (n * (n - 1)))),
        equal_lengths=bool(max(map(np.max, lengths)) < 1.01 * min(map(np.min, lengths))),
        rank=rank,
        top_share=float(shares[0]),
        participation_ratio=float(1 / (shares**2).sum()),
        singular_values=tuple(relative.tolist()),
    )


@dataclass(frozen=True)
class Summaries:
    """Averages over one set of queries, with 95% intervals if they are a sample."""

    queries: Indices
    before: Indices
    classes: Indices | None
    sampled: bool

    def _mean(
        self, values: Any, low: float = 0, high: float = 1, pad: bool = True
    ) -> findings.Estimate:
        draws = np.atleast_2d(values).astype(np.float64)  # (gauges, queries)
        spread = float(draws.mean(axis=1).std(ddof=1)) if len(draws) > 1 else None
        interval = None
        if self.sampled:
            # As in Agresti and Coull's interval, four extra values keep a share of 0 uncertain.
            each = np.r_[draws.mean(axis=0), [low, high] * 2 * pad]
            margin = Z_95 * each.std(ddof=1) / np.sqrt(len(each))
            interval = tuple(np.clip(each.mean() + [-margin, margin], low, high).tolist())
        return findings.Estimate(float(draws.mean()), interval, spread)

    def _purity(self, neighbors: Indices) -> Floats:
        assert self.classes is not None
        return (self.classes[neighbors] == self.classes[self.queries, None]).mean(axis=1)

    def of_labels(self) -> findings.Labels | None:
        """Compare the neighbours' purity with chance, if there are labels."""
        if self.classes is None:
            return None
        counts, n = np.bincount(self.classes), len(self.classes)
        chance = float(counts @ (counts - 1) / (n * (n - 1)))
        return findings.Labels(len(counts), chance, self._mean(self._purity(self.before)))

    def of_movements(self, moved: list[Movement]) -> findings.Change:
        """Average over the queries, and over the gauges if there are several."""
        each = [movement.per_query() for movement in moved]
        means = {name: self._mean([draw[name] for draw in each]) for name in each[0]}
        means["mean_abs_delta_cos"] = self._mean([m.delta_cos for m in moved], high=2, pad=False)
        if self.classes is not None:
            purities = np.array([self._purity(movement.after) for movement in moved])
            means["purity"] = self._mean(purities)
            means["purity_change"] = self._mean(purities - self._purity(self.before), -1, pad=False)
        return findings.Change(**means)

    def of_gauges(
        self, moved: list[Movement], kappa: float, room: float | None, d: int
    ) -> findings.RandomChange:
        """Add the first-order prediction of mean |dcos|, given `room`, the mean of 1 - cos^2."""
        L = np.log(kappa)
        predicted = room and float(room * np.sqrt(2 * (L / np.tanh(L) - 1) / (np.pi * d)))
        measured = vars(self.of_movements(moved))
        return findings.RandomChange(**measured, kappa=kappa, predicted_abs_delta_cos=predicted)

    def of_fragility(
        self, least: Floats, nearest: Indices, rivals: Indices, kept: Indices, names: Any
    ) -> findings.Fragility:
        """Describe the queries' kappa*, `least`. `kept` gives each row's number in the input."""

        def identify(index: int) -> findings.Row:
            row = int(kept[index])
            return findings.Row(row, None if names is None else str(names[row]))

        def quantile(share: float) -> float | None:
            value = np.quantile(least, share, method="inverted_cdf")
            return float(value) if np.isfinite(value) else None

        margin = Z_95 / (2 * np.sqrt(len(least)))
        weakest = np.argsort(least, kind="stable")[: min(FRAGILE_SHOWN, np.isfinite(least).sum())]
        triples = np.column_stack([self.queries, nearest, rivals])
        around_median = (quantile(0.5 - margin), quantile(0.5 + margin)) if self.sampled else None
        races = [findings.Race(float(least[i]), *map(identify, triples[i])) for i in weakest]
        return findings.Fragility(
            percentiles=tuple(map(quantile, np.linspace(0, 1, 101))),
            median_interval=around_median,
            below_2=self._mean(least < 2),
            tied=int((least == 1).sum()),
            unflippable=int(np.isinf(least).sum()),
            most_fragile=tuple(races),
        )
