"""Read through pandas: JSON Lines, Parquet, and any table with a whole vector in each cell."""

from collections.abc import Callable, Collection, Iterable
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gaugelib.io.columns import Table, best_names, heads_names, numbered
from gaugelib.io.literals import is_vector, parse_vector, vector_length
from gaugelib.io.splitting import is_number

if TYPE_CHECKING:
    from pandas import DataFrame, Series


def open_frame(path: Path) -> "DataFrame":
    """Return the table in a Parquet or JSON Lines file, with an index that counts its rows."""
    import pandas as pd

    parquet = path.suffix.lower() == ".parquet"
    if parquet and not find_spec("pyarrow"):
        raise ValueError("reading Parquet needs pyarrow; get it with `pip install pyarrow`")
    exact_lines = {"lines": True, "encoding": "utf-8-sig", "dtype": False, "precise_float": True}
    try:
        frame = pd.read_parquet(path) if parquet else pd.read_json(path, **exact_lines)
    except ValueError as error:
        raise OSError(error) from None  # which is reported as a damaged file
    frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex))
    return frame.rename(columns=str).rename_axis("row")


def read_frame(frame: "DataFrame", key: str | None, aside: Collection[str]) -> Table:
    """Take the vectors from a column of lists, or else from one column for each coordinate."""
    if frame.columns.has_duplicates:
        raise ValueError("two columns have the same heading; rename one")
    lists = [h for h in frame if _mostly(is_vector, frame[h].dropna())]
    numbers = [h for h in frame.select_dtypes("number") if not heads_names(h) and h not in aside]
    used = [numbers[j] for j in numbered(numbers)]
    if key is not None or any(vector_length(frame[h].dropna().iloc[0]) >= len(used) for h in lists):
        if len(used := [h for h in lists if key in (None, h)]) != 1:
            found = ", ".join(lists) or "none, so leave it out"
            raise ValueError(f"choose the column of vectors with key= or --key from: {found}")
        vectors = _stack(frame[used[0]])
    else:  # whole numbers among fractions are counts or ids
        used = used or list(frame[numbers].select_dtypes("floating")) or numbers
        if len(used) < 2:
            raise ValueError(f"no column holds vectors; it has {', '.join(frame.columns[:20])}")
        vectors = np.column_stack([frame[h].to_numpy() for h in used])
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        place = f"{frame.index.name} {frame.index[finite.argmin()]}"
        raise ValueError(f"{place} has a missing or infinite number; mend or delete it")
    others = frame.drop(columns=used).astype(object)
    columns = {h: list(map(str, others[h].where(others[h].notna(), ""))) for h in others}
    texts = [c for h, c in columns.items() if heads_names(h) or not _mostly(_is_data, c)]
    return Table(vectors, best_names(texts), columns)


def _mostly(test: Callable[[Any], bool], column: Iterable[Any]) -> bool:
    passed = [test(cell) for cell in islice(column, 20)]
    return 2 * sum(passed) >= len(passed) > 0


def _is_data(cell: str) -> bool:
    return bool(is_number(cell)) or cell.startswith(("[", "{")) or is_vector(cell)


def _stack(column: "Series") -> NDArray[Any]:
    """Return a column of vectors as a matrix, in the precision in which they were saved."""
    rows: list[NDArray[Any]] = []
    for number, cell in column.items():
        try:
            row = np.asarray(parse_vector(cell) if isinstance(cell, str) else cell)
            row = np.asarray(row[0]) if row.shape[:1] == (1,) else row  # a batch of one
            if row.ndim != 1 or row.dtype.kind not in "biuf":
                raise ValueError("the cell is not one vector of numbers; mend or delete that row")
            if rows and len(row) != len(rows[0]):
                raise ValueError(f"the vector has {len(row)} numbers, not {len(rows[0])}; mend it")
        except ValueError as error:
            raise ValueError(f"{column.index.name} {number}: {error}") from None
        rows.append(row)
    return np.stack(rows)
