"""A saved audit, on a phone and on a desktop."""

import pytest

import gaugelib as gl
from tests.library.oracles import gaussian

SPLIT_NUMBERS = """() => [...document.querySelectorAll(".number")]
  .filter(each => new Set([...each.getClientRects()].map(box => box.top)).size > 1)
  .map(each => each.textContent)"""


@pytest.mark.parametrize("width", [360, 560, 630, 1280])  # 630 just keeps the columns
def test_nothing_is_out_of_view_and_no_number_is_split(new_page, tmp_path, width):
    H, name = gaussian(2010, 4), "n01440764_" * 6
    gl.audit(H, names=[name] * 2010, labels=H[:, 0] > 0, source=name).save(tmp_path / "a.html")
    page = new_page(viewport={"width": width, "height": 800})
    page.goto((tmp_path / "a.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator(".number").count() > 50 and page.evaluate(SPLIT_NUMBERS) == []
