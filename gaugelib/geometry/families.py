"""Families of gauges: the matrices, and the shifts, that exist at some place in a network."""

from collections import Counter
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from gaugelib.geometry import validation as check
from gaugelib.geometry.gauges import haar_orthogonal, log_spaced_stretches, random_gauge
from gaugelib.geometry.validation import Floats, Seed

#: Each kind of matrix, in words. 1 is the vector of ones.
KINDS = {
    "general": "general",
    "orthogonal": "orthogonal",
    "layernorm": "layernorm (cQ + 1u^T with Q1 = 1)",
    "centered-rotation": "rotation about the ones vector",
    "shear": "shear along the ones vector",
    "rotary": "scaled rotation of each pair",
    "signed-diagonal": "signed diagonal",
    "diagonal": "positive diagonal",
    "signs": "signs",
    "permutation": "permutation",
    "negation": "overall sign",
    "scaling": "overall scale",
    "identity": "identity",
}
STRETCHING = {"general", "layernorm", "shear", "rotary", "signed-diagonal", "diagonal"}
SHIFTS = {"none": "", "ones": ", with shifts along the ones vector", "any": ", with shifts"}
Coordinates = tuple[int, ...]


@dataclass(frozen=True)
class Block:
    """One matrix B, a product of `kinds`. It acts on each of `copies`, and B^-T on `duals`.

    A head's values are one copy. Its keys are a copy whose dual is its queries. `shifts` says what
    may be added to the copies. In a rotary block, consecutive coordinates form the pairs.
    """

    kinds: tuple[str, ...]
    copies: tuple[Coordinates, ...]
    duals: tuple[Coordinates, ...] = ()
    shifts: str = "none"

    @property
    def size(self) -> int:
        return len(self.copies[0])

    def __str__(self) -> str:
        *others, last = (KINDS[kind] for kind in self.kinds)
        words = (f"{', '.join(others)} and {last}" if others else last) + SHIFTS[self.shifts]
        words += f", repeated {len(self.copies)} times" if len(self.copies) > 1 else ""
        return words + (", paired with its inverse transpose" if self.duals else "")


@dataclass(frozen=True, repr=False)
class Family:
    """A set of gauges in d dimensions, which prints in words.

    :func:`family` makes one by name, and :func:`gaugelib.networks.site` finds one in a model.
    Each of its ``blocks`` has its own matrix, and leaves the other coordinates alone. Its ``swaps``
    reorder whole sets of coordinates, such as heads.
    """

    d: int
    blocks: tuple[Block, ...]
    swaps: tuple[Block, ...] = field(default=(), kw_only=True)

    @property
    def kinds(self) -> set[str]:
        """The names of the kinds of matrix in it, such as ``{"diagonal", "permutation"}``."""
        return {kind for block in self.blocks for kind in block.kinds}

    @property
    def stretches(self) -> bool:
        """Whether any member has a condition number above 1."""
        return any(
            kind in STRETCHING and (block.size > 1 + (kind == "rotary") or part)
            for block in self.blocks
            for part in [block.size * len(block.copies) < self.d]  # it can outgrow the rest
            for kind in block.kinds
        )

    @property
    def shifts(self) -> bool:
        """Whether some vector may also be added."""
        return any(block.shifts != "none" for block in self.blocks)

    def draw(self, kappa: float = 10.0, seed: Seed = None, *, swaps: bool = False) -> Floats:
        """Draw a (d, d) member of condition number `kappa`, or of 1 if there is no stretch.

        If every block has only one stretch to give, the condition number is at most `kappa`.
        An overall scale is left at 1, since a twin with another needs another epsilon.
        Heads stay in their order unless `swaps`, since a swap of values must move the keys too.
        """
        _check_known(self)
        kappa, rng, D = check.as_kappa(kappa), check.as_generator(seed), np.eye(self.d)
        blocks = self.blocks + self.swaps if swaps else self.blocks
        for block in blocks:
            alone = block.size * len(block.copies) == self.d
            B = reduce(_product, [_draw(k, block.size, kappa, rng, alone) for k in block.kinds])
            if block.copies[0] == tuple(range(self.d)) and len(blocks) == 1:
                return B
            for coordinates in map(list, block.copies):
                D[coordinates] = _product(B, D[coordinates])
            for coordinates in map(list, block.duals):
                D[coordinates] = np.linalg.solve(B.T, D[coordinates])
        return D

    def draw_shift(self, seed: Seed = None) -> Floats:
        """Draw a (d,) shift whose entries are standard normal, or zero where none is allowed."""
        _check_known(self)
        rng, t = check.as_generator(seed), np.zeros(self.d)
        for block in self.blocks:
            if block.shifts != "none":
                size = block.size if block.shifts == "any" else 1
                t[np.array(block.copies)] = rng.standard_normal(size)
        return t

    def __repr__(self) -> str:
        parts = []
        for (size, words), count in Counter((b.size, str(b)) for b in self.blocks).items():
            blocks = "1 block" if count == 1 else f"{count} blocks"
            parts.append(words if size == self.d else f"{blocks} of {size}: {words}")
        swaps = [f"swaps of {b.size} sets of {len(b.copies)}" for b in self.swaps]
        return "; ".join(parts + list(dict.fromkeys(swaps)))


@dataclass(frozen=True, repr=False, eq=False)
class Found(Family):
    """A family that was found by experiment, and so is a lower bound.

    A ``doubt`` says why the experiment could not tell which gauges there are. Such a family
    prints, but drawing from it or testing with it is an error.
    """

    doubt: str = ""
    __hash__ = Family.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Family) or self.doubt != doubt_about(other):
            return False
        return (self.d, self.blocks, self.swaps) == (other.d, other.blocks, other.swaps)

    def __repr__(self) -> str:
        if self.doubt:
            return f"cannot tell: {self.doubt}"
        if self.kinds == {"identity"} and not (self.shifts or self.swaps):
            return "identity: no other gauge was found"
        return f"at least {super().__repr__()}"


def family(name: str | Family, d: int, *, shifts: str = "none") -> Family:
    """Return the family of gauges with this name, in d dimensions.

    Parameters
    ----------
    name : str
        ``"general"``, ``"orthogonal"``, ``"diagonal"`` (positive), ``"signed-diagonal"``,
        ``"signs"``, ``"permutation"``, ``"scaling"`` and ``"negation"`` (of the whole vector),
        ``"identity"``, or ``"layernorm"``, which is
        :math:`cQ + 1u^\\top` with :math:`Q1 = 1`. Join names by commas for their product.
        A :class:`Family` of the right width is returned as it is.
    d : int
        Number of dimensions.
    shifts : {"none", "ones", "any"}
        What may be added to the vectors: nothing, a multiple of the ones vector, or anything.

    Examples
    --------
    >>> after_relu = gl.family("diagonal,permutation", 3)
    >>> after_relu
    positive diagonal and permutation
    >>> print(np.linalg.cond(after_relu.draw(kappa=5, seed=0)).round(6))
    5.0
    """
    d = check.as_count(d, "d")
    if isinstance(name, Family):
        _check_known(name)
        if name.d != d:
            raise ValueError(f"the family acts in {name.d} dimensions, but the vectors have {d}")
        return name
    kinds = tuple(each.strip() for each in name.split(",")) if isinstance(name, str) else ()
    if not kinds or not set(kinds) <= set(KINDS):
        raise ValueError(f"family must be a site's, or one of {', '.join(KINDS)}; got {name!r}")
    if sum(kind in STRETCHING for kind in kinds) > 1:
        raise ValueError(f"at most one factor of a family may stretch, got {name!r}")
    if "rotary" in kinds and d % 2:
        raise ValueError(f"a rotary family turns pairs of coordinates, and {d} is odd")
    if shifts not in tuple(SHIFTS):
        raise ValueError(f"shifts must be one of {', '.join(SHIFTS)}, got {shifts!r}")
    return Family(d, (Block(kinds, (tuple(range(d)),), shifts=shifts),))


def doubt_about(family: Family) -> str:
    """Return why a family could not be told, or "" if it could."""
    return family.doubt if isinstance(family, Found) else ""


def _check_known(family: Family) -> None:
    if doubt := doubt_about(family):
        raise ValueError(
            f"cannot tell which gauges exist here, since {doubt}. Use another site, "
            'or name a family that you know to exist, such as "diagonal"'
        )


def nothing_to_test(family: Family, reason: str) -> ValueError:
    """Return the error for a test that this family would pass whatever the vectors were."""
    advice = "Name a larger family, or leave it out to try every linear map"
    if family.shifts:
        advice = "Its shifts can change cosines and neighbours: gl.invariance tries them"
    elif isinstance(family, Found):
        advice = (
            "Unless the vectors are the model's output, the search may have missed gauges. Try the "
            "site with extra_layer=True, or leave out the family to try every linear map"
        )
    return ValueError(f'nothing to test with the family "{family}": {reason}. {advice}')


def check_matrices_move(family: Family) -> None:
    """Raise if the identity is the family's only matrix."""
    if family.kinds == {"identity"} and not family.swaps:
        raise nothing_to_test(family, "its only matrix is the identity")


def _draw(kind: str, d: int, kappa: float, rng: np.random.Generator, alone: bool) -> Floats:
    """Draw one (d, d) matrix of a kind. Beside other blocks, its stretches are centred on 1."""

    def stretches(count: int) -> Floats:
        if count == 1:  # one factor has no condition number, but may still differ from 1
            return kappa ** rng.uniform(-0.5, 0.5, 1)
        return rng.permutation(log_spaced_stretches(count, kappa))

    match kind:
        case "general":
            return random_gauge(d, kappa, seed=rng) if d > 1 else np.diag(stretches(1))
        case "orthogonal":
            return haar_orthogonal(d, rng)
        case "layernorm":
            Q, shear = (_draw(k, d, kappa, rng, alone) for k in ("centered-rotation", "shear"))
            return Q @ shear
        case "centered-rotation" if d > 1:
            basis = np.linalg.qr(np.ones((d, 1)), mode="complete").Q[:, 1:]  # orthogonal to 1
            return basis @ haar_orthogonal(d - 1, rng) @ basis.T + 1 / d
        case "shear" if d > 1:
            # In the plane of 1 and w this is [[a, s], [0, 1]], and s gives it condition kappa.
            one, w = np.ones(d) / np.sqrt(d), rng.standard_normal(d)
            w, a = (
                (w - w.mean()) / (w.std() * np.sqrt(d)),
                kappa ** (alone * rng.uniform(-0.5, 0.5)),
            )
            s = np.sqrt(max(a * (kappa + 1 / kappa) - a**2 - 1, 0))
            return np.eye(d) + np.outer(one, (a - 1) * one + s * w)
        case "rotary":
            z = np.diag(stretches(d // 2) * np.exp(2j * np.pi * rng.random(d // 2)))
            return np.kron(z.real, np.eye(2)) + np.kron(z.imag, [[0, -1], [1, 0]])
        case "signed-diagonal":
            return np.diag(stretches(d) * rng.choice([-1, 1], d))
        case "diagonal":
            return np.diag(stretches(d))
        case "signs":
            return np.diag(rng.choice([-1.0, 1.0], d))
        case "negation":
            return np.eye(d) * rng.choice([-1.0, 1.0])
        case "permutation":
            return np.eye(d)[rng.permutation(d)]
    return np.eye(d)


def _product(A: Floats, B: Floats) -> Floats:
    if np.count_nonzero(A) > len(A):
        return A @ B
    rows, columns = np.nonzero(A)  # one entry to a row, which saves seconds on a wide layer
    return A[rows, columns, None] * B[columns]
