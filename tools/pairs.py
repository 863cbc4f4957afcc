"""Carry an edit to the other half of its pair: ``python -m tools.pairs [PAGE ...]``."""

import sys
from pathlib import Path

from tools.source.pages import ROOT, paired_pages
from tools.source.pairing import sync

if __name__ == "__main__":
    named = [Path(argument).resolve().with_suffix(".md") for argument in sys.argv[1:]]
    unknown = [
        f"{page} is not a page with code" for page in named if page not in paired_pages(ROOT)
    ]
    sys.exit("\n".join(unknown or sync(ROOT, named or paired_pages(ROOT))) or None)
