"""Telling the directions that hold data from those that hold only rounding.

A column's rounding is in proportion to its size, so the columns are first levelled to one size.
Rounding then lies at the foot of a cliff in the singular values, and no gauge removes that cliff.
"""

import numpy as np

from gaugelib.geometry._blocks.rows import Rows
from gaugelib.geometry.validation import MAX_KAPPA, Floats

#: The relative error of each format. Float64's allows for long sums.
BFLOAT16, FLOAT16, FLOAT32, FLOAT64 = 2.0**-8, 2.0**-11, 2.0**-24, 2.0**-45
#: What float32 arithmetic leaves in an empty direction, as a share of the largest direction.
LEAST_NOISE, USUAL_NOISE, HIGH_NOISE, MOST_NOISE = 5e-9, 3e-7, 3e-6, 1e-5
#: A fall by this factor, from one singular value to the next, is a cliff.
CLIFF = 30


def relative_errors(rows: Rows) -> Floats:
    """Return the relative error of the format that each column's numbers were rounded to.

    The numbers are asked, and not the dtype, which is lost when they are copied.
    Columns of whole numbers are taken to be exact.
    """
    used = np.full(rows.shape[1], 2**52)  # every binary digit that a column uses; this one always
    whole = rows[:1][0] % 1 == 0
    for block in rows.blocks():
        values = rows[block]
        used |= np.bitwise_or.reduce(values.view(np.int64), axis=0)
        whole[whole] = (values[:, whole] == np.rint(values[:, whole])).all(axis=0)
        errors = (used & -used) / 2.0**53  # x & -x is the lowest digit of x that is 1
        if errors.max() < FLOAT16 and not whole.any():
            break
    errors = np.where(np.isin(errors, [BFLOAT16, FLOAT16]), errors, np.minimum(errors, FLOAT32))
    return np.where(whole | (errors < FLOAT32), FLOAT64, errors)


def levels(R: Floats, spreads: Floats, offsets: Floats, errors: Floats) -> Floats:
    """Return the size that each column's noise is in proportion to, or 0 if it is all noise."""
    # Arithmetic rounds a modest offset along with the rest; a huge one was added afterwards.
    sizes = np.where(spreads > 0, np.hypot(spreads, np.minimum(offsets, 10 * spreads)), offsets)
    alive = sizes > sizes.max() / MAX_KAPPA
    # Weight decay all but kills a few units of a wide layer, and any rotation would lose them.
    faint = alive & (sizes < USUAL_NOISE * np.median(sizes[alive]))
    if faint.sum() <= alive.sum() / 64:
        alive &= ~faint
    if alive.sum() > 3 and _uncorrelated(R[:, np.argsort(spreads)[-3:]]):
        sizes[:] = sizes.max()  # principal components: the small share the rounding of the large
    return np.where(alive, np.maximum(sizes, errors * np.hypot(spreads, offsets) / HIGH_NOISE), 0)


def _uncorrelated(columns: Floats) -> bool:
    products = columns.T @ columns
    lengths = np.sqrt(products.diagonal())
    return bool(np.triu(np.abs(products) < 1e-5 * np.outer(lengths, lengths), 1).sum() == 3)


def sort_directions(values: Floats, plain: Floats, stored: Floats, wide: bool) -> tuple[int, int]:
    """Return how many levelled singular values are real, and how many more may or may not be.

    `plain` is those before levelling, over their largest. `stored` is the most that storing the
    numbers can have added to each. `wide` says that they show more digits than float32 has, which
    they also do when float32 is multiplied in float64.
    """
    top = np.clip(values[0], 1, np.sqrt(len(values)))
    values = np.maximum(values, stored.min() / 2)  # so that none is zero
    falls = values[:-1] / values[1:]
    slopes = (values[0] / values[:-1]) ** (1 / np.arange(len(falls)).clip(1))  # mean fall so far
    sudden = (falls > CLIFF) & (np.abs(np.log2(falls / slopes)) > 1)
    # A column that is small by cancellation has its noise enlarged by the levelling.
    low = values < np.where(plain[: len(values)] < USUAL_NOISE, 30, 1) * MOST_NOISE * top
    cliffs = 1 + np.flatnonzero(sudden & low[1:])
    # A spectrum that falls smoothly is real for as long as the numbers can carry it.
    carried = int((values > (stored if wide else np.maximum(stored, USUAL_NOISE * top))).sum())
    if not cliffs.size or carried < cliffs[0]:
        return carried, 0
    rank = int(cliffs[0])
    foot = (np.arange(len(values)) >= rank) & (values > 10 / MAX_KAPPA)
    heights = (values / np.maximum(stored, top * (USUAL_NOISE if wide else HIGH_NOISE)))[foot]
    if foot.any() and np.median(heights) > 1:
        return rank, int((heights > 1).sum())
    # Float32 leaves more than this, unless a gauge shrank it, which shows in the real directions.
    if len(values) > 2 and values[rank] < LEAST_NOISE * min(1, values[rank - 1]) ** 2:
        return rank, int((foot & (values > stored)).sum())
    return rank, 0


def is_layer_norms(axis: Floats) -> bool:
    """Say whether an axis could be the one that LayerNorm empties: (1, ..., 1) over its gains."""
    return bool(abs(axis.sum()) > 3 and abs(np.sign(axis).mean()) > 0.8)
