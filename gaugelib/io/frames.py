"""Read JSON Lines and Parquet, as pandas frames."""

import json
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from gaugelib.io.columns import Layout, Table
from gaugelib.io.literals import parse_numbers, parse_vector
from gaugelib.io.text_rows import SAMPLE, read_lines


def read_frame(path: Path, key: str | None, aside: Collection[str]) -> Table:
    """Read a table, and keep the precision in which its vectors were saved."""
    frame = _open(path)
    if not len(filled := np.flatnonzero(frame.notna().any(axis=1))):
        raise ValueError("it has no rows of numbers; save the vectors again")
    blank = np.setdiff1d(np.arange(filled[0], filled[-1]), filled, assume_unique=True)
    gap = frame.index[blank[0]] if len(blank) else None
    frame = frame.iloc[filled] if len(filled) < len(frame) else frame
    columns = [column for _, column in frame.items()]
    layout = Layout([str(h).strip() for h in frame], list(map(_sample, columns)), key, aside)
    coordinates: Any = [columns[j].to_numpy() for j in layout.kept]
    if layout.in_cells:
        cells = coordinates[0]
        d = len(parse_vector(cells[0], frame.index[0], None))
        coordinates = np.stack([*map(parse_vector, cells, frame.index, [d] * len(cells))]).T
    elif not all(c.dtype.kind in "iuf" and np.isfinite(c).all() for c in coordinates):
        rows = frame.iloc[:, layout.kept].iterrows()
        coordinates = np.array([parse_numbers(_as_text(row), place) for place, row in rows]).T
    return layout.table(coordinates, {j: _as_text(columns[j]) for j in layout.others}, gap)


def _open(path: Path) -> Any:
    """Return a DataFrame whose index says where each row is in the file."""
    import pandas as pd

    if path.suffix.lower() != ".parquet":
        lines = ((f"line {i}", line) for i, line in enumerate(read_lines(path), 1) if line.strip())
        records = {place: _record(line, place) for place, line in lines}
        return pd.DataFrame(list(records.values()), index=list(records))
    if not find_spec("pyarrow"):
        raise ValueError("reading Parquet needs pyarrow; get it with `pip install pyarrow`")
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex))
    return frame.rename(index="row {}".format)


def _record(line: str, place: str) -> Any:
    try:
        return json.loads(line) or {}
    except json.JSONDecodeError as error:
        raise ValueError(f"{place} is damaged ({error.msg}); put one record on each line") from None


def _sample(column: Any) -> list[str]:
    """Return the first cells as text. Floats and lists are slow to print, and a few will do."""
    cells = column.iloc[:SAMPLE].dropna()
    slow = cells.dtype.kind == "f" or any(isinstance(cell, list | np.ndarray) for cell in cells)
    return _as_text(cells.iloc[:20] if slow else cells)


def _as_text(cells: Any) -> list[str]:
    """Return the cells as a CSV file would hold them."""
    plain = (cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells.tolist())
    return ["" if blank else str(cell) for cell, blank in zip(plain, cells.isna(), strict=True)]
