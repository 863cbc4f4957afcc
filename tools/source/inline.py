"""Roles and links as plain Markdown, for notebooks that are read without Sphinx."""

import re
from collections.abc import Callable
from pathlib import Path

from tools.source.citations import Citations

#: Gives the address of a page and an anchor in it (or ""), or None if there is nowhere to go.
Address = Callable[[Path, str], str | None]


def on_site(site: str | None) -> Address:
    """Send links to the website, if its address is known."""
    return lambda page, anchor: site and f"{site.rstrip('/')}/book/{page.stem}.html{anchor}"


def headings(page: Path) -> dict[str, str]:
    """Map the anchors that MyST gives a page's headings to their text, the title first."""
    prose = re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))
    titles = re.findall(r"(?m)^#{1,3} (.+)$", prose)
    return {
        "#" + re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"): title for title in titles
    }


class Inline:
    """Rewrites the text of one page, and collects what it cites."""

    def __init__(self, page: Path, address: Address) -> None:
        self.page, self.address = page, address
        self.citations = Citations(page.parent / "references.bib")

    def plain(self, text: str) -> str:
        text = re.sub(r"(?m)^\$\$ \([\w-]+\)$", "$$", text)  # an equation's label
        text = re.sub(r"\{([a-z:]+)\}`([^`]+)`", self._role, text)
        return re.sub(r"\[([^\]]+)\]\((?:([\w-]+\.md)|(?=#))(#[\w-]+)?\)", self._link, text)

    def _role(self, found: re.Match[str]) -> str:
        role, target = found.groups()
        if role in ("cite:t", "cite:p"):
            return self.citations.cite(target, in_sentence=role == "cite:t")
        if role == "eq":
            return "given above"
        if role == "term" or role == "ref" and "<" in target:
            return target.partition(" <")[0]
        if role == "prf:ref":
            stated = re.compile(rf"\{{prf:proposition\}} (.*)\n:label: {re.escape(target)}\n")
            for page in self.page.parent.glob("*.md"):
                if title := stated.search(page.read_text(encoding="utf-8")):
                    return f"Proposition “{title[1]}”"
        raise ValueError(f"{self.page.name}: {found[0]} has no plain form in {__name__}")

    def _link(self, found: re.Match[str]) -> str:
        text, name, anchor = found.groups()
        address = self.address(self.page.with_name(name or self.page.name), anchor or "")
        return f"[{text}]({address})" if address else f"*{text}*"
