"""Decide which columns of a table hold its vectors and its names, whatever the file's format."""

import re
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from itertools import chain, pairwise
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gaugelib.io.checkpoints import names_scales
from gaugelib.io.literals import counts, is_number, is_vector, is_whole, vector_length
from gaugelib.io.text_rows import SAMPLE

LABEL = "(label|class|target|category|cluster)s?"
heads_labels = re.compile(rf"(?i)\s*{LABEL}\s*").fullmatch
NAME = rf"(.*[ _])?({LABEL}|id|idx|index|name|word|token)"
heads_names = re.compile(rf"(?i)({NAME}|unnamed: 0)?").fullmatch  # or no heading, as for an index
heads_projection = re.compile(r"(?i)(x_)?(umap|t.?sne|pca?)[ _.-]?\d").fullmatch
is_numbered = re.compile(r"(?i)(.*?)\d+([.,]\d+)?(e[-+]\d+)?[])]?").fullmatch
#: Also such as 1,234.5 or 12%, which must be refused and not be taken for names. A date is a name.
is_numeric = re.compile(r"(?i)(?!\d{4}-\d\d-\d\d)\W*(\d[\W\de]*|(nan?|inf)\s*)").fullmatch
is_nested = re.compile(r"""[\[{]\s*["'\[{\]}]""").match
Headings = Sequence[str | None]
Samples = Sequence[Sequence[str]]
#: A list of up to this many numbers may be a point, a box or an index, and not the vector.
BOX = 4
CHOOSE = "choose the vectors with key= or --key from"


class Table(NamedTuple):
    """The vectors in a file, their names, the other columns by heading, and any blank row."""

    vectors: NDArray[Any]
    names: list[str] | None
    columns: dict[str, list[str]]
    gap: str | None = None


class Layout:
    """The part that each column plays, judged from its heading and the text of its first cells."""

    def __init__(
        self, headings: Headings, samples: Samples, key: str | None, aside: Collection[str]
    ) -> None:
        """Choose the columns to keep. Those headed as in `aside` are no coordinates."""
        self.headings, self.key = headings, key
        self.titles = titles = [h or f"column {j + 1}" for j, h in enumerate(headings)]
        samples = [[cell for cell in sample if cell.strip()] for sample in samples]
        named = {j for j, h in enumerate(headings) if h is not None and heads_names(h)}
        named |= {0} if _is_index(samples) else set()
        free = [j for j, title in enumerate(titles) if j not in named and title not in aside]
        lists = [j for j, sample in enumerate(samples) if _mostly(is_vector, sample[:20])]
        lengths = {j: max(map(vector_length, samples[j][:20])) for j in lists}
        unnamed = [j for j in lists if j in free or lengths[j] > BOX and titles[j] not in aside]
        numbers = [j for j in free if j not in lists and _holds_numbers(headings[j], samples[j])]
        self.series = _series({j: headings[j] or "" for j in numbers})
        widest = max(map(len, self.series.values()), default=0)
        if key is not None:
            self.kept = self._matching(key, lists, numbers)
        elif any(lengths[j] >= widest for j in unnamed) or lists and not numbers:
            self.kept = unnamed or lists
            rivals = numbers if lengths[self.kept[0]] < min(BOX + 1, len(numbers)) else []
            if len(self.kept + rivals) > 1:
                raise ValueError(f"{CHOOSE}: {self._list(self.kept + rivals)}")
        else:
            self.kept = self._coordinates(numbers)
            if not self.series:
                for j in sorted(named):
                    _refuse_fractions(j, headings[j] or "", samples[j])
        self.in_cells = self.kept[0] in lists
        self.others = sorted({*range(len(titles))} - {*self.kept})
        filled = [j for j in self.others if samples[j]]
        self.texts = [j for j in filled if j in named or not _mostly(_is_data, samples[j][:20])]

    def table(self, coordinates: Any, others: dict[int, list[str]], gap: str | None) -> Table:
        """Finish the table, given an array for each coordinate and the other columns as text."""
        names = best_names([others[j] for j in self.texts])
        if gap and not names:
            raise ValueError(f"{gap} is blank, so later vectors would move up; fill or delete it")
        rest = {self.titles[j]: c for j, c in others.items() if self.headings[j] != "" and any(c)}
        scales = [title for title in self.titles if names_scales(title)]
        if scales and len(_whole(coordinates)) >= max(2, len(coordinates) - 1):
            raise ValueError(f"it holds quantised codes; apply {scales[0]} to them, and drop it")
        if not self.in_cells and self.key is None:
            if names and names[-1].lower() in ("total", "totals", "grand total"):
                raise ValueError("the last row looks like a total; delete it, or move it up")
            if strays := self._strays(coordinates):
                rest |= {self.titles[self.kept[i]]: [*map(str, coordinates[i])] for i in strays}
                coordinates = [c for i, c in enumerate(coordinates) if i not in strays]
        vectors = np.column_stack(coordinates) if isinstance(coordinates, list) else coordinates.T
        return Table(vectors, names, rest, gap)

    def _list(self, positions: Sequence[int]) -> str:
        return shorten(", ".join(self.titles[j] for j in positions), 300, placeholder=" ...")

    def _matching(self, key: str, lists: list[int], numbers: list[int]) -> list[int]:
        """Return the column of vectors called `key`, or the numbers that its patterns match."""
        if len(found := [j for j in lists if self.titles[j] == key]) == 1:
            return found
        matches = [
            {j for j in numbers if self.titles[j] == part or fnmatchcase(self.titles[j], part)}
            for part in map(str.strip, key.split(","))
        ]
        if not all(matches) or len(found := sorted(set(chain(*matches)))) < 2:
            choices = self._list(lists + numbers)
            raise ValueError(f"{key!r} gives no vectors; leave out the key, or {CHOOSE}: {choices}")
        return found

    def _coordinates(self, numbers: list[int]) -> list[int]:
        """Return the one series of numbered headings, or else every column of numbers."""
        if len(numbers) < (2 if any(self.headings) else 1):
            found = self._list(range(len(self.titles)))
            raise ValueError(f"no column holds vectors; it has {found}; give each number a column")
        longest, *rivals = sorted(self.series.values(), key=len, reverse=True) or [[]]
        if any(len(rival) > min(3, len(longest) / 2) for rival in rivals):
            choices = " or ".join(map(repr, self.series))
            raise ValueError(f"it has several series; {CHOOSE}: {choices}; a comma joins them")
        if 0 < 2 * len(longest) < len(numbers) and heads_projection(self.titles[longest[0]]):
            raise ValueError(f"some columns may be a projection; {CHOOSE}: {self._list(numbers)}")
        # Two among many, as in age, height, weight, q1, q2, are ordinary headings.
        enough = len(longest) >= min(3, len(numbers) / 2)
        self.series = {key: s for key, s in self.series.items() if enough and s is longest}
        return longest if enough else numbers

    def _strays(self, coordinates: Any) -> list[int]:
        """Find whole numbers that are plainly no coordinates, and refuse those that may be none."""
        d, whole = len(coordinates), _whole(coordinates)
        worded = any(self.headings) and not self.series
        sizes = np.array([np.abs(c[:SAMPLE], dtype=float).max() for c in coordinates])
        huge = 10 * (np.delete(sizes, whole).max() if len(whole) < d else np.median(sizes))
        strays = [i for i in whole if worded and 2 * len(whole) < d and sizes[i] > huge]
        for i in sorted({*whole} - {*strays}):
            if self.series and 0 < i < d - 1:
                continue
            column = coordinates[i].astype(float)
            if len(whole) == d:  # only an id or a year stands out from quantised coordinates
                odd = len(column) > 3 and (np.diff(column) == 1).all() or column.min() > huge > 0
            else:  # a constant may be a dead or saturated unit
                odd = np.ptp(column) > 0 or sizes[i] > (0 if worded else huge)
            if odd:
                key = next(iter(self.series), "*")
                raise ValueError(
                    f"{self.titles[self.kept[i]]!r} holds only whole numbers, like an id or a "
                    f"label; delete it, head it 'id' or 'label', or keep it with the key {key!r}"
                )
        return strays


def best_names(columns: Sequence[list[str]]) -> list[str] | None:
    """Return the most varied column, preferring words to numbers in a tie."""
    return max(columns, key=lambda c: (len(set(c)), not all(map(is_whole, c))), default=None)


def _series(headings: dict[int, str]) -> dict[str, list[int]]:
    """Group by a pattern the headings that number coordinates, such as 0, 1, 2 or x1, x2, x3."""
    stems = {j: found[1] if (found := is_numbered(h)) else None for j, h in headings.items()}
    repeated = dict.fromkeys(a for a, b in pairwise(stems.values()) if a is not None and a == b)
    return {f"{stem}[0-9]*": [j for j in stems if stems[j] == stem] for stem in repeated}


def _mostly(test: Callable[[str], Any], cells: Sequence[str]) -> bool:
    return 2 * sum(map(bool, map(test, cells))) >= len(cells) > 0


def _whole(coordinates: Any) -> list[int]:
    return [i for i, c in enumerate(coordinates) if not ((c[:20] % 1).any() or (c % 1).any())]


def _holds_numbers(heading: str | None, cells: Sequence[str]) -> bool:
    return _mostly(is_numeric, cells) if cells else bool(is_numbered(heading or ""))


def _is_data(cell: str) -> Any:
    return is_number(cell) or is_nested(cell) or is_vector(cell)


def _is_index(samples: Samples) -> bool:
    """Say whether the first column counts the rows, or mixes words with whole numbers."""
    first, numeric = samples[0], list(filter(is_numeric, samples[0]))
    if all(map(is_whole, chain(*samples[1:]))):
        return False
    mixed = 0 < len(numeric) < len(first) and all(map(is_whole, numeric))
    return mixed or len(first) > 2 and counts(first)


def _refuse_fractions(j: int, heading: str, cells: Sequence[str]) -> None:
    fractions = cells and all(is_number(cell) and not is_whole(cell) for cell in cells)
    if fractions and not heading.lower().endswith(("id", "target")):
        raise ValueError(
            f"column {j + 1} is headed {heading!r} but holds fractions; head it 'id' if it is "
            "no coordinate, and otherwise rename it or delete the line above the numbers"
        )
