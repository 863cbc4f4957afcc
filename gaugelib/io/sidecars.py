"""Read names or labels from a file of their own."""

from itertools import filterfalse

from gaugelib.io.columns import best_names, heads_labels, heads_names
from gaugelib.io.text_rows import first_gap, is_blank, split_at


def read_names(suffix: str, lines: list[str], n: int) -> list[str]:
    """Return `n` names as typed, from one a line or from the most varied column of a table."""
    if suffix == ".csv":
        separator = max(",;\t", key="".join(lines).count)
        rows = [cells or [""] for _, cells in split_at(separator, lines)]
    else:  # quotes are tokens here, as in the Embedding Projector's files
        rows = [line.rstrip("\n").split("\t", -1 if suffix == ".tsv" else 0) for line in lines]
    while len(rows) > n and not any(rows[-1]):
        rows.pop()
    if len(rows) == n + 1 and (len(rows[0]) > 1 or heads_names(rows[0][0].strip())):
        del rows[0]
    if len(rows) != n:
        raise ValueError(f"it has {len(rows)} names for {n} vectors; head any column 'name'")
    if len({len(cells) for cells in rows}) > 1:
        raise ValueError("its rows differ in length; save one name a line, as .txt")
    columns = [list(column) for column in zip(*rows, strict=True)]
    words = [column for column in columns if not "".join(column).isdecimal()]
    return best_names(words or columns) or []


def read_labels(suffix: str, lines: list[str], n: int, names: list[str] | None) -> list[str]:
    """Return `n` labels, from one a line or from the label column of a table."""
    if suffix == ".txt":
        rows = [(i, s.split("\t") if s else []) for i, s in enumerate(map(str.strip, lines), 1)]
    else:
        separator = "\t" if suffix == ".tsv" else max(",;\t", key="".join(lines).count)
        rows = list(split_at(separator, lines))
    blanks, rows = list(filter(is_blank, rows)), list(filterfalse(is_blank, rows))
    start = next((i for i, (_, cells) in enumerate(rows[:-n]) if any(map(heads_labels, cells))), 0)
    first = rows[start][1] if rows else []
    titled = [j for j, cell in enumerate(first) if heads_labels(cell)]
    headed = bool(titled) or len(rows) == n + 1
    if len(rows := rows[start + headed :]) != n:
        raise ValueError(f"it has {len(rows)} labels for {n} vectors; give one for each")
    if not titled and (gap := first_gap(blanks, rows[0][0], rows[-1][0], n)):
        raise ValueError(f"{gap} is blank, so later labels would move up; fill or delete it")
    for number, cells in rows:
        if len(cells) != len(first):
            raise ValueError(f"line {number} has {len(cells)} cells, not {len(first)}")
    columns = [list(column) for column in zip(*(cells for _, cells in rows), strict=True)]
    if len(found := titled or [j for j, c in enumerate(columns) if len(set(c)) < n]) != 1:
        raise ValueError("cannot tell which column holds the labels; head one of them 'label'")
    labels = [label.strip() for label in columns[found[0]]]
    if headed and first[0] and first[found[0]].strip() in labels:
        raise ValueError(
            f"it has {n + 1} labels for {n} vectors; if one is a header, write 'label'"
        )
    if "" in labels:
        raise ValueError(f"line {rows[labels.index('')][0]} has no label; give it one")
    if names and names not in columns and sorted(names) in map(sorted, columns):
        raise ValueError("its rows are in a different order from the vectors; sort them alike")
    return labels
