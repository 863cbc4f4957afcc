"""Read the numbers in cells, and whole vectors as Python, NumPy, torch or JSON prints them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

is_number = re.compile(r"(?i)\s*[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+−]?\d+)?|nan?|inf)\s*").fullmatch
is_whole = re.compile(r"\s*[-+]?\d+\s*").fullmatch
CALL = (
    r"(?i:(?=[a-z])([a-z]+\.)*[a-z]*(array|tensor|vector|float\d*|int\d*)\(|Parameter containing:)"
)
#: Such as dtype=float32, shape=(768,) or grad_fn=<AddBackward0>.
OPTION = r",\s*[a-z_]+=(\([^)]*\)|[^,)]*)"
OPENING, CLOSING = "[({", "])}"
_may_be_vector = re.compile(rf"\s*([\[({{]|{CALL})").match
_has_no_words = re.compile(r"([-+\d\s.,…eE\[\](){}]++|nan|NaN|inf|Infinity|None|null)*+").fullmatch


def _unwrap(cell: str) -> str:
    """Turn ``tensor([np.float32(1), 2], device='cpu')`` into ``[1, 2]``, give or take spaces."""
    if "(" in cell:
        cell = re.sub(OPTION, "", re.sub(CALL, "(", cell))
        if "[" in cell:  # otherwise a tuple
            return cell.replace("(", " ").replace(")", " ").strip()
    return cell.strip()


def vector_length(cell: str) -> int:
    """Count the numbers in a printed list, even if it is cut short. Otherwise return 0."""
    if _may_be_vector(cell) and _has_no_words(text := _unwrap(cell)):
        if text.endswith(tuple(CLOSING)) or not set(text) & set(CLOSING):  # not "(1, 2) 3"
            return len(re.findall(r"\d[-+.\deE]*", text))
    return 0


def is_vector(cell: str) -> bool:
    """Say whether a cell holds several numbers, unlike a name such as "[1]"."""
    return vector_length(cell) > 1


def counts(cells: Sequence[str]) -> bool:
    """Say whether the cells count 0, 1, 2, ... or 1, 2, 3, ..."""
    numbers = [float(cell) if is_whole(cell) else None for cell in cells]
    return any(numbers == list(range(first, first + len(cells))) for first in (0, 1))


def parse_numbers(cells: list[str], place: str, comma: bool = False) -> list[float]:
    """Return the number in each cell of a row."""
    with suppress(ValueError):  # the quick way, for nearly every row
        if not comma and isfinite(sum(row := list(map(float, cells)))):
            return row
    row, marks = [], str.maketrans("−,.", "-.," if comma else "-,.")
    for cell in cells:
        try:
            row.append(float(cell.translate(marks)))
        except ValueError:
            row.append(np.nan)
        if not isfinite(row[-1]):
            raise ValueError(
                f"{place}: {cell[:30]!r} is not a finite number with a decimal "
                f"{'comma' if comma else 'point'}; put one such number in each cell"
            )
    return row


def parse_vector(cell: Any, place: str, d: int | None) -> NDArray[Any]:
    """Return the vector in a cell, which must have `d` numbers if given. Nothing is evaluated."""
    try:
        row = np.asarray(_parse_list(cell) if isinstance(cell, str) and cell.strip() else cell)
        row = np.asarray(row[0]) if row.shape[:1] == (1,) else row  # a batch of one
        if row.ndim != 1 or row.dtype.kind not in "biuf" or not np.isfinite(row).all():
            raise ValueError("the vector is nested, missing or infinite; mend or delete that row")
        if d not in (None, len(row)):
            raise ValueError(f"the vector has {len(row)} numbers, not {d}; mend it")
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    return row


def _parse_list(cell: str) -> list[float]:
    text = _unwrap(cell)
    if "..." in text or "…" in text:
        raise ValueError(
            "the vector is abbreviated with '...', so its numbers are lost; "
            "save the vectors again with .tolist(), or as .npy"
        )
    inside = text.lstrip(OPENING + " \n").rstrip(CLOSING + " \n")
    if not text.startswith(tuple(OPENING)) or not text.endswith(tuple(CLOSING)):
        raise ValueError(f"{cell[:30]!r} is not a whole vector; mend or delete that row")
    if set(inside) & set("[]"):
        raise ValueError("the cell holds a matrix; pool it to one vector")
    inside = inside.replace("(", " ").replace(")", " ")
    inside = inside.replace("None", "nan").replace("null", "nan")
    return list(map(float, inside.split("," if "," in inside else None)))
