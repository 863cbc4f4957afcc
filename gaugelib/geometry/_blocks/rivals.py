"""The cheapest rival of each query's nearest neighbour, found without pricing them all.

A gauge moves each artanh(cosine) by at most ln(kappa), and so a gap by twice that. Once one rival
has a price, any row too far behind the neighbour to catch up for less is skipped.
"""

from collections.abc import Callable

import numpy as np

from gaugelib.geometry._blocks.nearest import FLAT, TIE, find_nearest
from gaugelib.geometry._blocks.rows import Rows
from gaugelib.geometry._blocks.tiles import Tile, visit_tiles
from gaugelib.geometry.validation import Floats, Indices, dot

#: Rivals are priced about this many numbers at a time, and the rest pruned again in between.
BATCH_ENTRIES = 2**16
#: One direction can fill three roles at most: query, nearest neighbour and rival.
COPIES = 3
#: Takes unit queries, neighbours and rivals, one triple to a row, and returns kappa for each.
Price = Callable[[Floats, Floats, Floats], Floats]


def cheapest_rivals(rows: Rows, queries: Indices, price: Price) -> tuple[Floats, Indices, Indices]:
    """Return each query's least price, its nearest neighbour, and the rival at that price."""
    stand_ins = _stand_ins(rows)
    kept = np.flatnonzero(stand_ins == np.arange(len(rows)))
    if len(kept) == len(rows):
        return _search(rows, queries, price)
    asked, back = np.unique(np.searchsorted(kept, stand_ins[queries]), return_inverse=True)
    least, nearest, rivals = _search(rows.only(kept), asked, price)
    return least[back], kept[nearest[back]], kept[rivals[back]]


def _stand_ins(rows: Rows) -> Indices:
    """Map each row to itself or, past the first `COPIES` in its direction, to the last of those."""
    # Parallel rows cast the same shadow on any line, so sorting the shadows brings them together.
    line = np.random.default_rng(0).standard_normal(rows.shape[1])
    shadows = np.concatenate([rows.units(block) @ line for block in rows.blocks()])
    order = np.argsort(shadows)
    edges = np.flatnonzero(np.r_[True, np.diff(shadows[order]) > FLAT, True])
    stand_ins = np.arange(len(rows))
    for run in np.flatnonzero(np.diff(edges) > COPIES):
        members = np.sort(order[edges[run] : edges[run + 1]])
        alike, first = rows.only(members), rows.units(members[:1])
        gaps = [np.linalg.norm(alike.units(block) - first, axis=1) for block in alike.blocks()]
        copies = members[np.concatenate(gaps) <= FLAT / 2]
        stand_ins[copies[COPIES:]] = copies[:COPIES][-1]
    return stand_ins


def _search(rows: Rows, queries: Indices, price: Price) -> tuple[Floats, Indices, Indices]:
    leaders = find_nearest(rows, queries, min(COPIES + 1, len(rows) - 1)).indices
    nearest, rivals = leaders[:, 0], leaders[:, 0].copy()
    least = np.full(len(queries), np.inf)
    step = max(1, BATCH_ENTRIES // rows.shape[1])

    def visit(tile: Tile) -> None:
        best, best_rival = least[tile.positions], rivals[tile.positions]
        q, a = tile.query_units, rows.units(nearest[tile.positions])
        # The first runner-up that can flip at all is usually the answer, and prunes most others.
        for runner_up in leaders[tile.positions, 1:].T:
            if tile.start == 0 and (unpriced := np.isinf(best)).any():
                best_rival[unpriced] = runner_up[unpriced]
                best[unpriced] = price(q[unpriced], a[unpriced], rows.units(runner_up[unpriced]))
        x = dot(q, a)
        sine = np.linalg.norm(a - x[:, None] * q, axis=1)
        artanh_x = np.arcsinh(x / np.maximum(sine, FLAT))  # accurate even where x rounds to 1

        def floors() -> Floats:
            """Return the cosine that a row needs in order to beat each query's best price."""
            reachable = np.where(sine > FLAT, np.tanh(artanh_x - 2 * np.log(best)), 1.0)
            tied_copies = (best == 1) & (x >= 1 - TIE)  # there may be thousands, and none cheaper
            return np.where(tied_copies, np.inf, reachable - 2 * TIE)

        query, row, y = tile.reaching(floors())
        rival = tile.start + row
        pending = np.flatnonzero(
            (rival != nearest[tile.positions][query]) & (rival != best_rival[query])
        )
        pending = pending[np.argsort(x[query[pending]] - y[pending])]  # closest races first
        while pending.size:
            now, pending = pending[:step], pending[step:]
            kappa = price(q[query[now]], a[query[now]], tile.row_units[row[now]])
            np.minimum.at(best, query[now], kappa)
            won = now[kappa == best[query[now]]]
            best_rival[query[won]] = rival[won]
            pending = pending[y[pending] >= floors()[query[pending]]]

    visit_tiles([rows], queries, visit)
    return least, nearest, rivals
