"""Turn a text file into numbered rows of cells, finding its separator."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path
from statistics import mode

from gaugelib.io.literals import is_number, is_vector, is_whole

Row = tuple[int, list[str]]
#: The layout of a file is judged from this many lines, and then enforced on all of them.
SAMPLE = 200
FROM_WORD2VEC = (
    "convert binary word2vec with gensim: "
    "KeyedVectors.load_word2vec_format(FILE, binary=True).save_word2vec_format('vectors.txt')"
)
#: Latin-1 only fills the five holes in Windows-1252, so that no encoding is ever guessed.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]


def read_lines(path: Path) -> Generator[str, None, None]:
    """Yield the lines of a file, with a progress bar if that takes long."""
    from bs4.dammit import EncodingDetector, UnicodeDammit
    from tqdm import tqdm

    with path.open("rb") as raw:  # lines cannot be found in UTF-16 without its byte order
        _, marked = EncodingDetector.strip_byte_order_mark(raw.read(4))
    size = path.stat().st_size
    bar = tqdm(desc="read", total=size, unit="B", unit_scale=True, delay=2, leave=False)
    with bar, path.open(encoding=marked or "utf-8", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise ValueError(f"line {number} is binary; save as UTF-8 text, or {FROM_WORD2VEC}")
            bar.update(len(line) * (2 if marked in ("utf-16le", "utf-16be") else 1))
            if not line.isascii():
                # One leading mark is dropped, and after the first line it must not be a token's.
                data = (b"" if number == 1 else BOM_UTF8) + line.encode(errors="surrogateescape")
                line = UnicodeDammit(data, ENCODINGS).unicode_markup or ""
            yield line


def first_gap(blanks: list[Row], first: int, last: int, n: int) -> str | None:
    """Name the first blank among the `n` rows on these lines, unless they are double-spaced."""
    between = [(number, cells) for number, cells in blanks if first < number < last]
    if between and (len(between) % (n - 1) or any(cells for _, cells in between)):
        return f"line {between[0][0]}"
    return None


def is_blank(row: Row) -> bool:
    """Say whether a row has nothing in any cell."""
    return not any(map(str.strip, row[1]))


def split_at(separator: str, lines: Iterable[str]) -> Iterator[Row]:
    """Yield each row with its line number. Quotes count, unless the separator is a space."""
    if separator == " ":
        yield from enumerate((re.findall(r"[^ \t\n]+", line) for line in lines), 1)
        return
    reader, number = csv.reader(lines, delimiter=separator, strict=True), 1
    swallowed = re.compile(rf"[{separator}]-?\d+[.,]\d+(?i:e[-+]\d+)?\n")
    try:
        for cells in reader:
            if reader.line_num > number and any(map(swallowed.search, cells)):
                raise csv.Error("a quotation runs over the end of a row")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f'line {number}: {error}; write a " in a name as "", within quotes'
        ) from None


def split_rows(lines: Iterator[str]) -> tuple[Iterator[Row], bool, int | None]:
    """Return the rows, whether they are word vectors, and the number of rows that is promised."""
    head = list(islice(lines, SAMPLE))
    lines = chain(head, lines)
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))  # a cell may hold a long vector
    if separator := _separator_around_vectors(head):
        return split_at(separator, lines), False, None

    def numbers_found(separator: str) -> int:
        found = 0
        for line in head[-20:]:
            with suppress(ValueError):
                found += sum(
                    bool(is_number(c)) for _, row in split_at(separator, [line]) for c in row
                )
        return found if separator == " " else 2 * found  # spaces also occur inside names

    if (separator := max("\t;|, ", key=numbers_found)) != " ":
        return split_at(separator, lines), False, None
    sample = [cells for _, cells in split_at(" ", head) if cells]
    d = mode(len(list(takewhile(is_number, reversed(cells[1:])))) for cells in sample[-50:])
    if len(sample[0]) == 2 and all(map(is_whole, sample[0])) and (d > 1 or len(sample) == 1):
        n, width = map(int, sample[0])
        words = any(len(cells) != width or not is_number(cells[0]) for cells in sample[1:])
        if words and width != d:
            raise ValueError(f"the first line promises {width} dimensions, but rows have {d}")
        rows = _words(lines, d) if words else split_at(" ", lines)
        return islice(dropwhile(is_blank, rows), 1, None), words, n
    if d and 2 * sum(not is_number(cells[0]) for cells in sample) > len(sample):
        return _words(lines, d), True, None
    return split_at(" ", lines), False, None


def _separator_around_vectors(head: list[str]) -> str | None:
    """Return the separator that leaves most rows with a whole vector in a cell, if one does."""
    scores = {}
    for separator in "\t;,|":
        rows = list(csv.reader(head, delimiter=separator))
        # The last vector of the sample may stop at a line break, but "( 0.1 0.2" is a word vector.
        whole = sum(any(is_vector(c) and re.search(r"[])}\n]|\.\.", c) for c in r) for r in rows)
        if whole and 2 * whole >= sum(bool(re.search(r"\d", "".join(r))) for r in rows):
            scores[separator] = whole, sum(map(len, rows))
    return max(scores, key=scores.__getitem__, default=None)


def _words(lines: Iterable[str], d: int) -> Iterator[Row]:
    """Split `d` numbers off the end of each line, so that a token may hold spaces or quotes."""
    for number, line in enumerate(lines, 1):
        line = line.rstrip(" \t\n")
        cells = line.rsplit(" ", d)
        if "\t" in line or "" in cells[1:]:
            cells = re.sub(r"[ \t]+", " ", line).rsplit(" ", d)
        _, space, last = cells[0].rpartition(" ")
        if space and is_number(last) and _is_written_like(last, cells[1:]):
            cells[:1] = cells[0].rsplit(" ", 1)  # a number too many
        yield number, cells if line else []


def _is_written_like(number: str, coordinates: list[str]) -> bool:
    """Tell one more coordinate from the end of "route 66", "R$ 0,00" or "web 2.0"."""
    if is_whole(number):
        return all(map(is_whole, coordinates))
    if "," in number and "," not in "".join(coordinates):
        return False
    return len(number) + 2 >= min(len(cell.lstrip("-")) for cell in coordinates)
