"""A marking sheet, opened from the disk."""

from playwright.sync_api import expect

from tests.course.classroom import marked_class


def test_it_typesets_offline_and_runs_nothing_of_the_students(new_page, tmp_path, monkeypatch):
    _, sheet = marked_class(tmp_path, monkeypatch)
    page, requests, errors = new_page(viewport={"width": 360, "height": 800}, offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(sheet.as_uri())
    page.locator("section").last.scroll_into_view_if_needed()
    expect(page.locator(".formula > mjx-container > svg")).to_have_count(8)
    assert requests == [sheet.as_uri(), sheet.with_name("mathjax.js").as_uri()] and not errors
    assert page.title().startswith("Question 2") and page.locator("main :is(a, b)").count() == 0
    assert page.locator("[data-mml-node=merror]").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [900] * 4
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    # The first student redefined ≤, and a later one used it.
    assert page.locator("section").nth(2).locator("[data-c='2264']").count() == 1
