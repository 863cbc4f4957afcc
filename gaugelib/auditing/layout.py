"""Setting a report's sections as HTML or for a terminal, with names shown as they were typed."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 88
#: What a terminal would obey, what would reorder the text around it, and what UTF-8 cannot hold.
HARMFUL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
#: A name lies between Unicode's isolates, which keep right-to-left text from moving its neighbours.
NAME = re.compile("\u2068(.*?)\u2069")
#: Numbers that are read as one, and so stay on one line.
NUMBERS = re.compile(r"\S*\d%? \+/- \S+|\[[^]]*]|\(?row \d+\)?")

Table = Sequence[dict[str, str]]


class Section(NamedTuple):
    """One part of a report. Each of its `notes` is a label and a paragraph."""

    title: str
    text: str
    table: Table = ()
    has_figure: bool = False
    notes: Sequence[tuple[str, str]] = ()


def visible(text: str) -> str:
    """Spell out control characters, and leave every other as it is."""
    return HARMFUL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_typed(name: str) -> str:
    """Mark someone's own text, so that each layout shows it unchanged."""
    return f"\u2068{visible(name)}\u2069"


def unmarked(text: str) -> str:
    """Drop the isolates, which some terminals draw, unless a name runs from right to left."""
    needed = any(unicodedata.bidirectional(c) in ("R", "AL", "AN") for c in text)
    return text if needed else NAME.sub(r"\1", text)


def _columns(text: str) -> int:
    """Count a terminal's columns: two for a wide character, none for an accent or a joiner."""
    drawn = [c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf")]
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in drawn)


def _text_table(table: Table) -> str:
    headings = list(table[0])
    lines = [headings, *([unmarked(cell) for cell in row.values()] for row in table)]
    widths = [max(map(_columns, column)) for column in zip(*lines, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) > WIDTH:  # then each row becomes a list of its cells
        indent = max(map(len, headings))
        lists = [[f"{h:>{indent}}  {unmarked(cell)}" for h, cell in row.items()] for row in table]
        return "\n\n".join(map("\n".join, lists))
    return "\n".join(
        "  ".join(" " * (w - _columns(cell)) + cell for cell, w in zip(line, widths, strict=True))
        for line in lines
    )


def as_text(section: Section) -> str:
    """Set a section for a terminal."""
    title = unmarked(section.title)
    paragraphs = [section.text, *map(" ".join, section.notes)]
    text = "\n\n".join(textwrap.fill(each, WIDTH, break_on_hyphens=False) for each in paragraphs)
    table = f"\n\n{_text_table(section.table)}" if section.table else ""
    return f"{title}\n{'-' * min(_columns(title), WIDTH)}\n{text}{table}"


def _markup(text: str) -> str:
    pieces = NAME.split(html.escape(text))  # our words and names, in turn
    pieces[::2] = [NUMBERS.sub(r'<span class="number">\g<0></span>', p) for p in pieces[::2]]
    pieces[1::2] = [f"<bdi>{name}</bdi>" for name in pieces[1::2]]
    return "".join(pieces).replace("$", "<span>$</span>")  # so that no name is read as LaTeX


def as_html(section: Section) -> str:
    """Set a section as HTML. A cell carries its heading, for screens too narrow for columns."""
    text = f"<h4>{_markup(section.title)}</h4><p>{_markup(section.text)}</p>"
    for label, paragraph in section.notes:
        text += f"<p><strong>{label}</strong> {_markup(paragraph)}</p>"
    if not section.table:
        return text
    head, body = "".join(f"<th>{heading}</th>" for heading in section.table[0]), ""
    for row in section.table:
        cells = [f'<td data-heading="{h}"><div>{_markup(c)}</div></td>' for h, c in row.items()]
        body += f"<tr>{''.join(cells)}</tr>"
    return f"{text}<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
