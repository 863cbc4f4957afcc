"""What a pointwise operation lets through, found by trying it on numbers of every size."""

from collections.abc import Callable
from typing import NamedTuple

import torch

SAMPLES = 512


class Law(NamedTuple):
    """How f answers when its inputs are scaled, negated or shifted. None means "in no simple way".

    A ReLU has degree 1 and no parity. A product has degree 1 in each input. A sum has neither, but
    `scales` and `negates` when all its inputs do so together.
    """

    #: k for each input x such that f(cx) = c^k f(x) for c > 0.
    degrees: tuple[float | None, ...] = (None,)
    #: 1 for each input in which f is odd, and 0 for each in which it is even.
    parities: tuple[int | None, ...] = (None,)
    #: s for each input such that f(x + t) = f(x) + s t.
    slopes: tuple[float | None, ...] = (None,)
    linear_in: tuple[bool, ...] = (False,)
    scales: bool = False
    negates: bool = False
    is_linear: bool = False
    #: The inputs that are not floats, and so take no part in any of this.
    masks: tuple[int, ...] = ()


OPAQUE = Law()
PRODUCT = Law((1, 1), (1, 1), (None, None), (True, True))
#: A maximum over positions.
EXTREME = Law(degrees=(1,), slopes=(1.0,))
SQUARE, ROOT = Law((2,), (0,)), Law((0.5,))


def linear(*slopes: float | None) -> Law:
    """Return the law of a sum, or of anything else that is linear in all its inputs together."""
    nothing = (None,) * len(slopes)
    return Law(nothing, nothing, slopes, (False,) * len(slopes), True, True, True)


def find_law(f: Callable[..., torch.Tensor], dtypes: list[torch.dtype]) -> Law:
    """Try a function of tensors with these dtypes."""
    generator = torch.Generator().manual_seed(0)

    def sample(dtype: torch.dtype, decades: float = 6) -> torch.Tensor:
        sign, size = torch.rand(2, SAMPLES, generator=generator, dtype=torch.float64) * 2 - 1
        return (
            sign.sign() * 10 ** (decades * size)
            if dtype.is_floating_point
            else (sign > 0).to(dtype)
        )

    def at(xs: list[torch.Tensor], changes: dict[int, torch.Tensor]) -> torch.Tensor:
        return f(*(changes.get(i, x).clone() for i, x in enumerate(xs))).double()

    wide, mild = [sample(each) for each in dtypes], [sample(each, 1) for each in dtypes]
    floats = [i for i, dtype in enumerate(dtypes) if dtype.is_floating_point]
    y = at(wide, {})

    def factor(which: list[int], c: float, options: list[float]) -> float | None:
        """Return the k among the options for which scaling these inputs by c scales f by c^k."""
        scaled = at(wide, {i: c * wide[i] for i in which})
        return next((k for k in options if _close(scaled, c**k * y)), None)

    def adds(which: list[int]) -> bool:
        other = {i: sample(dtypes[i], 1) for i in which}
        both = at(mild, {i: mild[i] + x for i, x in other.items()})
        return _close(both, at(mild, {}) + at(mild, other)) and factor(which, -4, [1]) == 1

    def slope(i: int) -> float | None:
        rise = at(wide, {i: wide[i] + 1}) - y
        return round(float(rise[0]), 9) if float((rise - rise[0]).abs().max()) < 1e-8 else None

    def each(find: Callable[[int], object], otherwise: object = None) -> tuple:
        return tuple(find(i) if i in floats else otherwise for i in range(len(dtypes)))

    return Law(
        degrees=each(lambda i: factor([i], 4, [1, 0, 2, 3, 4, -1, -2, 0.5, -0.5])),
        parities=each(lambda i: factor([i], -1, [1, 0])),
        slopes=each(slope),
        linear_in=each(lambda i: adds([i]), False),
        scales=factor(floats, 4, [1]) == 1,
        negates=factor(floats, -1, [1]) == 1,
        is_linear=adds(floats),
        masks=tuple(i for i in range(len(dtypes)) if i not in floats),
    )


def _close(a: torch.Tensor, b: torch.Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-9, atol=0, equal_nan=True)
