"""Read a whole vector from one cell, as Python, NumPy, torch or JSON prints it."""

import re

import numpy as np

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


def vector_length(cell: object) -> int:
    """Count the numbers in a list, or in a printed one even if cut short. Otherwise return 0."""
    if isinstance(cell, list | np.ndarray) and len(cell) and not isinstance(cell[0], str | dict):
        return len(cell) * np.size(cell[0])
    if isinstance(cell, str) and _may_be_vector(cell) and _has_no_words(text := _unwrap(cell)):
        if text.endswith(tuple(CLOSING)) or not set(text) & set(CLOSING):  # not "(1, 2) 3"
            return len(re.findall(r"\d[-+.\deE]*", text))
    return 0


def is_vector(cell: object) -> bool:
    """Say whether a cell holds several numbers, unlike a name such as "[1]"."""
    return vector_length(cell) > 1


def parse_vector(cell: str) -> list[float]:
    """Return the numbers in a cell. Nothing in it is evaluated."""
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
    return list(map(float, inside.split("," if "," in inside else None)))
