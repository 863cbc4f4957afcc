"""Write the lecture slides from a finished build of the book."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

from tools.site.built_files import watch
from tools.site.packages import Unavailable, WrongHash
from tools.slides.lectures import deck_sources, write_slides
from tools.slides.results import Results, Unresolved
from tools.source.pages import ROOT


def listing(results: Results, page: str) -> Iterator[str]:
    """Yield what a page offers, in its own order and as a deck would ask for it."""
    items = [item for item in results.items if item.page == page]
    if not items:
        raise Unresolved(f"the book has no executed page “{page}”")
    for item in sorted(items, key=lambda item: item.place):
        if item.kind == "output":
            yield indent((item.content or "(not run)").rstrip(), "    ")
        elif item.kind == "vote":
            yield f"{{vote}} {page}: {item.key}"
        else:
            live = item.kind == "figure" and "text/html" in (item.content or {})
            yield f"{{{'live' if live else item.kind}}} {item.key}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.slides", description=__doc__)
    parser.add_argument("decks", nargs="*", help="names such as class-1, or paths; all if none")
    parser.add_argument("--book", type=Path, default=ROOT, help="the folder that holds _build")
    parser.add_argument("--output", type=Path, help="by default, _build/html/slides of the book")
    parser.add_argument("--list", metavar="PAGE", help="only list what a deck can take from a page")
    options = parser.parse_args(arguments)
    known = {source.stem: source for source in deck_sources(ROOT)}
    sources = [known.get(name, Path(name)) for name in options.decks or known]
    for source in sources:
        if not source.is_file():
            parser.error(f"“{source}” is neither a file nor one of {', '.join(known)}")
    results = Results(options.book, options.book / "_build" / "jupyter_execute")
    output = options.output or options.book / "_build" / "html" / "slides"
    try:
        if options.list:
            print("\n".join(listing(results, options.list)))
            return
        if options.output is None:
            watch(options.book / "_build", output)
        for deck in write_slides(sources, results, output):
            name = f"{deck.source.stem}.html"
            print(f"{output / name}: {len(deck.slides)} slides, {deck.minutes} minutes")
    except (Unresolved, Unavailable, WrongHash) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
