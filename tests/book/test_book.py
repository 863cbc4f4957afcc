"""Rules that hold for every page. The pages' own cells are run by nbval."""

import re

import pytest

from tools.source.pages import ROOT, contents, paired_pages, read_page, sources
from tools.source.pairing import agrees

each_page = pytest.mark.parametrize("page", paired_pages(ROOT), ids=lambda page: page.stem)


def code_cells(page):
    cells = read_page(page.read_text(encoding="utf-8"), ".md").cells
    return [cell for cell in cells if cell.cell_type == "code"]


def test_every_page_is_in_the_table_of_contents():
    listed = {page for _, _, pages in contents(ROOT) for page in pages}
    assert set(sources(ROOT, ".md")) - listed == set(), "add these to _toc.yml"


@each_page
def test_pair_agrees(page):
    assert agrees(page), f"{page.name} and its .py differ; run `make sync`"


@each_page
def test_every_figure_has_a_caption_and_alt_text(page):
    for cell in code_cells(page):
        if "plt.show()" in cell.source or "figures.live(" in cell.source:
            described = cell.metadata.get("mystnb", {})
            assert described.get("figure", {}).get("caption"), cell.source
            assert described.get("image", {}).get("alt"), cell.source


@each_page
def test_cells_are_plain_python_that_fits_the_page(page):
    for cell in code_cells(page):
        compile(cell.source, page.name, "exec")  # shell commands and magics do not compile
        assert [line for line in cell.source.splitlines() if len(line) > 80] == []


@each_page
def test_every_exercise_has_a_hint_and_a_solution(page):
    text = page.read_text(encoding="utf-8")
    exercises = re.findall(r"\{exercise\}.*\n:label: (\S+)", text)
    assert exercises == re.findall(r"\{solution(?:-start)?\} (\S+)", text)
    assert text.count("{admonition} Hint") >= len(exercises)
