"""What an audit finds. These fields are also the keys of its saved form."""

import math
from contextlib import suppress
from dataclasses import Field, dataclass, fields, is_dataclass
from numbers import Integral
from types import UnionType
from typing import Any, get_args, get_origin

from gaugelib.geometry.families import Family, Found

#: Format 2 is for a family other than the general one, which older readers would misdescribe.
FORMAT_VERSIONS = (1, 2)
#: The strength whose results the report quotes in words.
QUOTED_KAPPA = 10


@dataclass(frozen=True)
class Estimate:
    """A mean over queries, with its 95% interval if they are a sample."""

    mean: float
    interval: tuple[float, float] | None
    std_over_gauges: float | None = None


@dataclass(frozen=True)
class Input:
    """What was audited, and how. `rows` does not count the zero rows."""

    rows: int
    dimensions: int
    zero_rows: int
    k: int
    draws: int
    queries: int
    sampled: bool
    source: str | None = None


@dataclass(frozen=True)
class Cloud:
    """How the vectors are spread. Singular values are relative to the largest.

    The rank is None if it cannot be told from rounding, and then `Findings.warnings` says why.
    """

    mean_cosine: float
    mean_sine_squared: float
    equal_lengths: bool
    rank: int | None
    top_share: float
    participation_ratio: float
    singular_values: tuple[float, ...]


@dataclass(frozen=True)
class Change:
    """The measures of `distortion` for another geometry, and with labels its purity."""

    mean_abs_delta_cos: Estimate
    jaccard: Estimate
    replaced: Estimate
    top1_flip_rate: Estimate
    purity: Estimate | None = None
    purity_change: Estimate | None = None


@dataclass(frozen=True, kw_only=True)
class RandomChange(Change):
    """The change under random gauges of one strength."""

    kappa: float
    predicted_abs_delta_cos: float | None = None


@dataclass(frozen=True)
class Skipped:
    """Why a metric was not measured."""

    skipped: str


@dataclass(frozen=True)
class Metrics:
    """The change from the given cosines to each invariant metric."""

    whitened: Change | Skipped
    readout: Change | Skipped | None = None


@dataclass(frozen=True)
class Row:
    """A row as numbered in the input: from 0, zero rows included."""

    row: int
    name: str | None


@dataclass(frozen=True)
class Race:
    """A gauge of strength `kappa` ties the query's nearest neighbour with the rival."""

    kappa: float
    query: Row
    nearest: Row
    rival: Row


@dataclass(frozen=True)
class Fragility:
    """The queries' `flip_kappa`. None stands for infinity, which JSON lacks."""

    percentiles: tuple[float | None, ...]
    median_interval: tuple[float | None, float | None] | None
    below_2: Estimate
    tied: int
    unflippable: int
    most_fragile: tuple[Race, ...]


@dataclass(frozen=True)
class Labels:
    """The share of neighbours with the query's label, and that share among all other rows."""

    classes: int
    chance: float
    purity: Estimate


@dataclass(frozen=True)
class Findings:
    """Everything in one audit. Without a `family`, the general one was assumed."""

    format_version: int
    gaugelib_version: str
    seed: int
    input: Input
    cloud: Cloud
    sweep: tuple[RandomChange, ...]
    fragility: Fragility
    metrics: Metrics
    labels: Labels | None
    warnings: tuple[str, ...]
    family: Found | Family | None = None

    @property
    def general(self) -> bool:
        """Whether every invertible matrix counted as a gauge."""
        return is_general(self.family)

    @property
    def stretches(self) -> bool:
        """Whether the family has any matrix that can change a cosine."""
        return self.family is None or self.family.stretches

    @property
    def quoted(self) -> RandomChange:
        """The results at the strength that the verdict rests on."""
        return next(each for each in self.sweep if each.kappa == QUOTED_KAPPA)

    def __post_init__(self) -> None:
        if any((each.predicted_abs_delta_cos is None) == self.general for each in self.sweep):
            raise ValueError("predicted_abs_delta_cos goes with the general family, and no other")
        if self.cloud.rank is None and not self.warnings:
            raise ValueError("cloud.rank is missing or damaged")
        if len(self.fragility.percentiles) != 101:
            raise ValueError("fragility.percentiles must hold 101 values")
        if not any(each.kappa == QUOTED_KAPPA for each in self.sweep):
            raise ValueError(f"sweep must include kappa = {QUOTED_KAPPA}")


def is_general(family: Family | None) -> bool:
    """Say whether a family, which is assumed general if missing, holds every invertible matrix."""
    return family is None or any(b.size == family.d and "general" in b.kinds for b in family.blocks)


def to_plain(value: Any) -> Any:
    """Turn findings into dicts and lists. An optional field is left out if it is not set."""
    if is_dataclass(value):
        items = [(field, getattr(value, field.name)) for field in fields(value)]
        return {f.name: to_plain(v) for f, v in items if not _is_unset(f, v)}
    if isinstance(value, Integral) and not isinstance(value, int):
        return int(value)  # a family's coordinates may be NumPy's
    return [to_plain(each) for each in value] if isinstance(value, tuple) else value


def _is_unset(field: Field[Any], value: Any) -> bool:
    return value is field.default is None or field.name == "swaps" and not value


def from_plain(kind: Any, value: Any, where: str = "audit") -> Any:
    """Undo `to_plain`, checking each value against its type and ignoring unknown keys."""
    parts = get_args(kind)
    if isinstance(kind, UnionType):
        for option in parts:
            with suppress(ValueError):
                return from_plain(option, value, where)
        return from_plain(parts[0], value, where)  # none fits, so raise the first one's error
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        names = {f.name: f.type for f in fields(kind) if f.name in value or f.name != "swaps"}
        return kind(**{n: from_plain(t, value.get(n), f"{where}.{n}") for n, t in names.items()})
    if get_origin(kind) is tuple and isinstance(value, list | tuple):
        if parts[-1] is Ellipsis or len(value) == len(parts):
            return tuple(from_plain(parts[0], v, f"{where}[{i}]") for i, v in enumerate(value))
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return value
    if kind is not float and type(value) is kind:
        return value
    raise ValueError(f"{where} is missing or damaged")
