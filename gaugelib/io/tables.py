"""Read a text table, past its title and header, one row at a time."""

import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from statistics import mode

import numpy as np

from gaugelib.io.columns import Layout, Table
from gaugelib.io.literals import counts, is_number, is_vector, is_whole, parse_numbers, parse_vector
from gaugelib.io.text_rows import SAMPLE, Row, first_gap, is_blank, split_rows

ends_in_number = re.compile(r'[ \t,;]"?-?\d+\.\d+(e-?\d+)?$').search


def read_table(path: Path, lines: Iterator[str], key: str | None, aside: Collection[str]) -> Table:
    """Read a table or word vectors as float64. Columns headed as in `aside` are no coordinates."""
    rows, words, promised = split_rows(lines)
    blanks: list[Row] = []
    rows = _without_blanks(rows, blanks)
    head = list(islice(rows, SAMPLE))
    start = 0 if promised is not None else _first_data_row(head, words)
    above = head[start - 1][1] if start else []
    layout, sample = _find_layout(head, start, words, key, aside)
    comma = _has_decimal_comma(sample)

    others: dict[int, list[str]] = {j: [] for j in layout.others}
    values = array("d")  # an array grows in place, so the numbers are held only once
    d, width = None, len(layout.titles)
    for number, cells in chain(head[start:], rows):
        if cells == above:
            raise ValueError(f"line {number} repeats the header; delete it")
        if len(cells) != width:
            raise ValueError(
                f"line {number} has {len(cells)} cells, not {width}; mend or delete it"
            )
        for j in reversed(others):
            others[j].append(cells.pop(j))
        if layout.in_cells:
            row = parse_vector(cells[0], f"line {number}", d).tolist()
        else:
            row = parse_numbers(cells, f"line {number}", comma)
        values.fromlist(row)
        d = len(row)
    vectors = np.frombuffer(values).reshape(-1, len(row))
    gap = None if promised else first_gap(blanks, head[start][0], number, len(vectors))
    # In two dimensions, only the count of rows tells an "n d" line from a vector.
    if head[0][1] == [str(len(vectors) - 1), "2"] and not layout.texts and (vectors % 1).any():
        vectors = vectors[1:]

    if promised not in (None, len(vectors)):
        raise ValueError(
            f"the first line promises {promised} rows, but there are {len(vectors)}; "
            "copy the file again, or correct that line"
        )
    if len(sample) > 20:
        _refuse_cut_number(path, number, cells[-1], sample[:-1])
    if words and not any(layout.headings):  # nothing stands beside a token but its coordinates
        return Table(vectors, others[0], {}, gap)
    return layout.table(vectors.T, others, gap)


def _find_layout(
    head: list[Row], start: int, words: bool, key: str | None, aside: Collection[str]
) -> tuple[Layout, list[str]]:
    """Return the layout, and a sample of the cells that hold one coordinate each."""
    if start == len(head):
        raise ValueError("it has no rows of numbers; give each coordinate a column of its own")
    width = mode(len(cells) for _, cells in head[start:])
    columns = list(zip(*(cells for _, cells in head[start:] if len(cells) == width), strict=True))
    line, above = head[start - 1] if start else (0, [])
    header = _header(above, width)
    if len(above) == width and any(is_vector(cell) for column in columns for cell in column[:2]):
        header = [cell.strip() for cell in above]  # however few there are
    # A token is a name, however much it looks like a number.
    layout = Layout(header, [["token"], *columns[1:]] if words else columns, key, aside)
    if layout.in_cells:
        if header[layout.kept[0]] == "":
            raise ValueError(f"line {line} has no vector; if a title, delete it")
        return layout, []
    if layout.texts and not any(header):
        if above and not above[0].startswith(("#", "sep=")):
            raise ValueError(f"line {line} has no numbers; if a title, delete it")
        if all(map(ends_in_number, columns[layout.texts[0]])):
            raise ValueError(f"line {head[start][0]} mixes separators; use one between all cells")
    return layout, [cell for j in layout.kept for cell in columns[j]]


def _without_blanks(rows: Iterator[Row], blanks: list[Row]) -> Iterator[Row]:
    for row in rows:
        if is_blank(row):
            blanks.append(row)
        else:
            yield row


def _first_data_row(head: list[Row], words: bool) -> int:
    """Pass over titles and a header, which pandas by default makes of the numbers 0, 1, 2, ..."""
    rows = [] if words else [cells for _, cells in head[:20]]
    found = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if is_vector(cell)]
    if found and 2 * len(found) >= len(rows) - found[0][0]:  # the header stands over the vectors
        first, j = found[0]
        fitting = (i for i in range(first) if len(rows[i]) == len(rows[first]))
        return next((i + 1 for i in fitting if rows[i][j].strip()), first)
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
        if rising and not cells[0] or counts(numbers) and stands_out:
            return i + 1
        headed = i and any(_header(head[i - 1][1], len(cells)))
        if not headed and (counts(numbers) or rising and stands_out):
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


def _has_decimal_comma(sample: list[str]) -> bool:
    commas = [cell.strip() for cell in sample if "," in cell and is_number(cell)]
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise ValueError(f"the comma in {commas[0]} may mark thousands; save with decimal points")
    return len(commas) > sum("." in cell for cell in sample)


def _refuse_cut_number(path: Path, line: int, last: str, sample: list[str]) -> None:
    """Raise if the file stops, with no line break, in a number shorter than any other."""
    with path.open("rb") as file:
        file.seek(-2, 2)
        ended = set(file.read()) & set(b"\r\n")
    if not ended and len(last.strip(" -")) < min(len(cell.strip(" -")) for cell in sample):
        raise ValueError(f"line {line} looks cut short; if it is whole, end it with a line break")
