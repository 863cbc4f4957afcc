"""Citations and references as plain Markdown, for notebooks that are read without Sphinx."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pybtex.database import parse_string
from pybtex.richtext import Text


@cache
def _entries(bibtex: str) -> Any:
    return parse_string(bibtex, "bibtex").entries


def _plain(latex: str) -> str:
    return str(Text.from_latex(latex))


def _authors(entry: Any) -> str:
    names = [_plain(" ".join(p.prelast_names + p.last_names)) for p in entry.persons["author"]]
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} et al."


def author_and_year(entry: Any) -> str:
    return f"{_authors(entry)}, {entry.fields['year']}"


class Citations:
    """Writes out one notebook's citations, and remembers them for its list of references."""

    def __init__(self, bibliography: Path) -> None:
        self.bibliography = bibliography
        self.cited: dict[str, Any] = {}

    @cached_property
    def known(self) -> Any:
        return _entries(self.bibliography.read_text(encoding="utf-8"))

    def cite(self, keys: str, *, in_sentence: bool) -> str:
        parts = []
        for key in map(str.strip, keys.split(",")):
            if key not in self.known:
                raise ValueError(f"{key} is not in {self.bibliography.name}")
            entry = self.cited[key] = self.known[key]
            in_words = f"{_authors(entry)} ({entry.fields['year']})"
            parts.append(in_words if in_sentence else author_and_year(entry))
        return " and ".join(parts) if in_sentence else f"({'; '.join(parts)})"

    def references(self) -> str:
        lines = []
        for entry in self.cited.values():
            fields = entry.fields
            title = _plain(fields["title"])
            title = f"[{title}]({fields['url']})" if "url" in fields else f"*{title}*"
            venues = ("journal", "booktitle", "howpublished", "institution")
            venue = "".join(f" {_plain(fields[name])}." for name in venues if name in fields)
            lines.append(f"- {_authors(entry)} ({fields['year']}). {title}.{venue}")
        return "\n".join(sorted(lines))
