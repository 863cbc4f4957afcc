"""Tell the vectors in a text table from its title, header, names and labels."""

import re
import warnings
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from math import isfinite
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugelib.io.columns import Table, best_names, heads_names, numbered
from gaugelib.io.frames import read_frame
from gaugelib.io.literals import is_vector, vector_length
from gaugelib.io.splitting import SAMPLE, Row, is_blank, is_number, is_whole, split_rows

#: Such as 1,234.5 or 12%, which must be refused and not be taken for names.
resembles_number = re.compile(r"\W*\d[\W\deE]*").fullmatch
ends_in_number = re.compile(r'[ \t,;]"?-?\d+\.\d+(e-?\d+)?$').search


def read_table(path: Path, lines: Iterator[str], key: str | None, aside: Collection[str]) -> Table:
    """Read a table or word vectors as float64. Columns headed as in `aside` are no coordinates."""
    rows, words, promised = split_rows(lines)
    blanks: list[Row] = []
    rows = _without_blanks(rows, blanks)
    head = list(islice(rows, SAMPLE))
    if not words and _has_vectors_in_cells(head, key, aside):
        frame = _as_frame([*head, *rows])
        _warn_of_blanks(path, blanks, frame.index[0], frame.index[-1], len(frame))
        return read_frame(frame, key, aside)
    if key is not None:
        raise ValueError("no column holds whole vectors, so leave out the key")
    start = 0 if promised is not None else _first_data_row(head)
    above = head[start - 1][1] if start else []
    header, texts, kept, sample = _find_columns(head, start, above, words, aside)
    comma = _has_decimal_comma(sample)

    others: dict[int, list[str]] = {j: [] for j in sorted({*range(len(header))} - {*kept})}
    values = array("d")  # an array grows in place, so the numbers are held only once
    for number, cells in chain(head[start:], rows):
        _check_row(number, cells, above, len(header))
        for j in reversed(others):
            others[j].append(cells.pop(j))
        values.fromlist(_numbers(cells, number, comma))
    vectors = np.frombuffer(values).reshape(-1, len(kept))
    names = best_names([others[j] for j in texts])
    _warn_of_blanks(path, blanks, head[start][0], number, len(vectors))
    # In two dimensions, only the count of rows tells an "n d" line from a vector.
    if head[0][1] == [str(len(vectors) - 1), "2"] and not texts and (vectors % 1).any():
        vectors = vectors[1:]

    if promised not in (None, len(vectors)):
        raise ValueError(
            f"the first line promises {promised} rows, but there are {len(vectors)}; "
            "copy the file again, or correct that line"
        )
    if len(sample) > 20:
        _refuse_cut_number(path, number, cells[-1], sample[:-1])
    if not words and names and names[-1].lower() in ("total", "totals", "grand total"):
        raise ValueError(f"line {number} looks like a total; delete it, or move it up if a vector")
    if not words:
        _refuse_identifiers(vectors, kept)
    listed = [j for j in others if header[j] or j in texts and header[j] is None]
    return Table(vectors, names, {header[j] or f"column {j + 1}": others[j] for j in listed})


def _find_columns(
    head: list[Row], start: int, above: list[str], words: bool, aside: Collection[str]
) -> tuple[Sequence[str | None], list[int], list[int], list[str]]:
    """Return the headings, the columns of text and of coordinates, and a sample of the latter."""
    if start == len(head):
        raise ValueError("it has no rows of numbers; give each coordinate a column of its own")
    width = mode(len(cells) for _, cells in head[start:])
    columns = list(zip(*(cells for _, cells in head[start:] if len(cells) == width), strict=True))
    header = _header(above, width)
    texts = [0] if words else [j for j in range(width) if _is_text(j, header[j], columns)]
    texts += [j for j in range(width) if header[j] in aside and j not in texts]
    filled = [j for j in range(width) if header[j] or "".join(columns[j]).strip()]
    kept = [j for j in filled if j not in texts]
    kept = [kept[j] for j in numbered([header[j] for j in kept])] or kept
    if not kept:
        raise ValueError("it has no columns of numbers; give each coordinate a column of its own")
    if texts and not any(header):
        if above and not above[0].startswith(("#", "sep=")):
            raise ValueError(f"line {head[start - 1][0]} has no numbers; if a title, delete it")
        if all(map(ends_in_number, columns[texts[0]])):
            raise ValueError(f"line {head[start][0]} mixes separators; use one between all cells")
    return header, texts, kept, [cell for j in kept for cell in columns[j]]


def _without_blanks(rows: Iterator[Row], blanks: list[Row]) -> Iterator[Row]:
    for row in rows:
        if is_blank(row):
            blanks.append(row)
        else:
            yield row


def _warn_of_blanks(path: Path, blanks: list[Row], first: int, last: int, n: int) -> None:
    """Warn of blank rows between the first and last of `n` vectors, unless double-spaced."""
    between = [(number, cells) for number, cells in blanks if first < number < last]
    if between and (len(between) % (n - 1) or any(cells for _, cells in between)):
        warnings.warn(
            f"{path}: skipped {len(between)} blank row(s) between vectors, the first at line "
            f"{between[0][0]}; later rows move up, so check that any labels still line up",
            stacklevel=1,
        )


def _check_row(number: int, cells: list[str], header: list[str], width: int) -> None:
    if cells == header:
        raise ValueError(f"line {number} repeats the header; delete it")
    if len(cells) != width:
        raise ValueError(f"line {number} has {len(cells)} cells, not {width}; mend or delete it")


def _has_vectors_in_cells(head: list[Row], key: str | None, aside: Collection[str]) -> bool:
    """Say whether a column holds vectors, and is not a name or a box beside the coordinates."""
    rows = [cells for _, cells in head[:20]]
    found = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if is_vector(cell)]
    if not found or 2 * len(found) < len(rows) - found[0][0]:
        return False
    first, j = found[0]
    header = _header(rows[first - 1] if first else [], len(rows[first]))
    heading, alone = header[j], all(column == j for _, column in found)
    holds_names = alone and heading is not None and (heads_names(heading) or heading in aside)
    outnumbered = len(numbered(header)) > max(map(vector_length, rows[first]))
    return key is not None or not (holds_names or outnumbered)


def _as_frame(rows: list[Row]) -> Any:
    """Return a DataFrame, indexed by line, of a table that has a vector in one cell."""
    from pandas import DataFrame, Index

    first = next(cells for _, cells in rows if any(map(is_vector, cells)))
    width, j = len(first), [*map(is_vector, first)].index(True)
    start = next(i for i, (_, cells) in enumerate(rows) if len(cells) == width and cells[j].strip())
    header = [] if rows[start][1] is first else rows[start][1]
    if start and not header and len(rows[start - 1][1]) == width:
        raise ValueError(f"line {rows[start - 1][0]} has no vector; if a title, delete it")
    numbers, cells = zip(*rows[start + bool(header) :], strict=True)
    for number, row in zip(numbers, cells, strict=True):
        _check_row(number, row, header, width)
    headings = [heading.strip() for heading in header] or [f"column {j + 1}" for j in range(width)]
    frame = DataFrame(cells, Index(numbers, name="line"), headings, dtype=object)
    return frame.loc[:, (frame != "").any()]


def _counts(cells: Sequence[str]) -> bool:
    """Say whether the cells count 0, 1, 2, ... or 1, 2, 3, ..."""
    numbers = [float(cell) if is_whole(cell) else None for cell in cells]
    return any(numbers == list(range(first, first + len(cells))) for first in (0, 1))


def _first_data_row(head: list[Row]) -> int:
    """Pass over titles and a header, which pandas by default makes of the numbers 0, 1, 2, ..."""
    for i, (number, cells) in enumerate(head):
        numbers = list(filter(is_number, cells))
        if not numbers or _is_comment(cells, head[-1][1]):
            continue
        with suppress(ValueError):  # a spreadsheet may have formatted the header as 0.0, 1.0, 2.0
            if len(numbers) > 2 and list(map(float, numbers)) == list(range(len(numbers))):
                numbers = list(map(str, range(len(numbers))))
        if len(numbers) < 2 or not all(map(is_whole, numbers)):
            return i
        rising = (np.diff([-1, *map(float, numbers)]) > 0).all()
        below = [cell for _, row in head[i + 1 :] for cell in row if is_number(cell)]
        stands_out = any(re.search(r"[.,]\d*[1-9]", cell) for cell in below)
        if rising and not cells[0] or _counts(numbers) and stands_out:
            return i + 1
        headed = i and any(_header(head[i - 1][1], len(cells)))
        if not headed and (_counts(numbers) or rising and stands_out):
            raise ValueError(
                f"line {number} could be a header or a vector; name the columns in words, such as "
                "x0, x1, in place of it or above it"
            )
        return i
    return len(head)


def _is_comment(cells: list[str], last_row: list[str]) -> bool:
    """Tell "# 40 16" or "# rate 0.1" from the vector of something called "#1"."""
    if not cells[0].startswith("#"):
        return False
    if all(map(is_number, cells[1:])):
        return cells[0] == "#" and all(map(is_number, last_row)) and not is_whole(last_row[0])
    return len(cells) != len(last_row) or bool(is_whole(next(filter(is_number, cells))))


def _header(cells: list[str], width: int) -> Sequence[str | None]:
    """Return a heading for each column, or None for each if these cells are only a title."""
    fits = (width + 1,) if cells[:1] == ["#"] else (width - 1, width)  # savetxt writes "# x y z"
    if len(cells) not in fits or sum(map(bool, cells)) < max(2, width / 2):
        return [None] * width
    return [cell.strip("# ") for cell in ["", *cells][-width:]]  # R leaves out the first heading


def _is_text(j: int, heading: str | None, columns: list[tuple[str, ...]]) -> bool:
    """Say whether a column holds names, ids or labels, and not coordinates."""
    cells = [cell for cell in columns[j] if cell.strip()]
    numeric = [cell for cell in cells if is_number(cell) or resembles_number(cell)]
    if 2 * len(numeric) <= len(cells):
        return bool(cells)
    if heading is not None and heads_names(heading):
        if all(is_number(c) and not is_whole(c) for c in cells) and heading[-2:].lower() != "id":
            raise ValueError(
                f"column {j + 1} is headed {heading!r} but holds fractions; head it 'id' if it is "
                "no coordinate, and otherwise delete the line above the numbers"
            )
        return True
    if j > 0 or all(map(is_whole, chain(*columns[1:]))):
        return False
    is_index = len(cells) > 2 and _counts(cells)
    return is_index or len(numeric) < len(cells) and all(map(is_whole, numeric))


def _has_decimal_comma(sample: list[str]) -> bool:
    commas = [cell.strip() for cell in sample if "," in cell and is_number(cell)]
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise ValueError(f"the comma in {commas[0]} may mark thousands; save with decimal points")
    return len(commas) > sum("." in cell for cell in sample)


def _numbers(cells: list[str], number: int, comma: bool) -> list[float]:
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
                f"line {number}: {cell[:30]!r} is not a finite number with a decimal "
                f"{'comma' if comma else 'point'}; put one such number in each cell"
            )
    return row


def _refuse_cut_number(path: Path, line: int, last: str, sample: list[str]) -> None:
    """Raise if the file stops, with no line break, in a number shorter than any other."""
    with path.open("rb") as file:
        file.seek(-2, 2)
        ended = set(file.read()) & set(b"\r\n")
    if not ended and len(last.strip(" -")) < min(len(cell.strip(" -")) for cell in sample):
        raise ValueError(f"line {line} looks cut short; if it is whole, end it with a line break")


def _refuse_identifiers(vectors: NDArray[Any], kept: list[int]) -> None:
    """Raise if an outer column is whole numbers that vary, among fractions or counting upwards."""
    for j in (0, -1):
        column = vectors[:, j]
        if (column % 1).any() or not np.ptp(column):
            continue
        if (vectors[:SAMPLE] % 1).any() or len(column) > 3 and (np.diff(column) == 1).all():
            raise ValueError(
                f"column {kept[j] + 1} holds only whole numbers, like an id or a label; delete it "
                "or head it 'id' or 'label', or if it is a coordinate save the table as .npy"
            )
