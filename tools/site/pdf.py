"""A Sphinx extension that gives the PDF's chapters the numbers that they have on the site."""

from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

STOP_NUMBERING = r"\edef\booknumdepth{\the\value{secnumdepth}}\setcounter{secnumdepth}{-1}"
RESUME_NUMBERING = r"\setcounter{secnumdepth}{\booknumdepth}"


def _skip_unnumbered_pages(app: Sphinx, doctree: nodes.document, name: str) -> None:
    """LaTeX numbers every chapter, so a page before Part I would shift all the rest."""
    if app.builder.format != "latex":
        return
    unnumbered = app.env.found_docs - app.env.toc_secnumbers.keys()
    for page in doctree.findall(addnodes.start_of_file):
        if page["docname"] in unnumbered:
            page.insert(0, nodes.raw("", STOP_NUMBERING, format="latex"))
            page.append(nodes.raw("", RESUME_NUMBERING, format="latex"))


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("doctree-resolved", _skip_unnumbered_pages)
    return {"parallel_read_safe": True}
