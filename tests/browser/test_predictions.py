"""A prediction hides its answer until the reader acts, and hides nothing from anyone else."""

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import HTML
from tools.source.pages import ROOT, chapters

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
SWITCH = "Uncover everything, on every page"

#: What is drawn below a question, whether text, code, output or figure.
IN_SIGHT_AFTER = """question =>
  [...document.querySelectorAll("article :is(p, pre, img, iframe, h2)")]
  .filter(each => question.compareDocumentPosition(each) == Node.DOCUMENT_POSITION_FOLLOWING)
  .filter(each => each.checkVisibility({visibilityProperty: true})).length"""


@pytest.fixture
def visit(new_page, site):
    def open_page(name="whitening.html", **options):
        page = new_page(**options)
        page.goto(f"{site}/book/{name}")
        return page

    return open_page


def questions_in_sight(page):
    return page.locator(".predict:visible").count()


def expect_whole(page):
    expect(page.get_by_role("heading", name="Further reading")).to_be_visible()


def expect_covered(page):
    expect(page.locator("#further-reading h2")).to_be_hidden()


@pytest.mark.parametrize("source", chapters(ROOT), ids=lambda source: source.stem)
def test_each_question_covers_what_follows_and_every_choice_has_feedback(visit, source):
    page = visit(f"{source.stem}.html", **PHONE)
    questions = page.locator(".predict").all()
    assert len(questions) == source.read_text(encoding="utf-8").count("{predict}") >= 2
    for question in questions:
        assert question.evaluate(IN_SIGHT_AFTER) == 0
        for choice in question.locator("details").all():
            feedback = choice.locator("> p").first
            expect(feedback).to_be_hidden()
            choice.locator("summary").tap()
            expect(feedback).to_be_visible()
            assert question.evaluate(IN_SIGHT_AFTER) > 0
        expect(question.get_by_text("Yes.", exact=True)).to_have_count(1)
    expect_whole(page)
    assert "Predict: " not in page.content(), "a claim is on the page"
    expect(page.locator(".your-turn-cell pre").first).to_contain_text("NotImplementedError")
    expect(page.locator(".your-turn-cell .tip")).to_contain_class("toggle-hidden")


def test_the_keyboard_chooses_and_skips_and_a_reload_keeps_the_place(visit):
    page = visit()
    first, second = page.locator(".predict").all()[:2]
    first.locator("summary").last.focus()
    page.keyboard.press("Tab")
    expect(first.get_by_role("button", name="Skip")).to_be_focused()
    page.keyboard.press("Enter")
    assert questions_in_sight(page) == 2 and first.locator("details[open]").count() == 0
    assert page.evaluate("document.activeElement.matches('.after-predict')")
    second.locator("summary").first.press("Space")
    assert questions_in_sight(page) == 3
    page.reload()
    assert questions_in_sight(page) == 3
    expect_covered(page)


def test_the_switch_is_remembered_on_every_page(visit, site):
    page = visit()
    page.get_by_role("switch", name=SWITCH).first.check()
    expect_whole(page)
    page.evaluate("sessionStorage.clear()")
    page.goto(f"{site}/book/digits.html")
    expect_whole(page)
    page.get_by_role("switch", name=SWITCH).first.uncheck()
    expect_covered(page)
    page.goto(f"{site}/book/whitening.html")
    expect_covered(page)


def test_a_link_uncovers_as_far_as_its_target(visit):
    page = visit("whitening.html#where-the-guarantee-ends", viewport={"width": 1400, "height": 900})
    expect(page.locator("#where-the-guarantee-ends h2")).to_be_in_viewport()
    expect_covered(page)
    page.locator(".bd-sidebar-secondary a[href='#exercises']").click()
    expect(page.locator("#exercises h2")).to_be_in_viewport()


def test_the_browsers_find_reaches_covered_text(visit):
    # A text fragment goes through the same steps as Find, which a test cannot open.
    page = visit("whitening.html#:~:text=three%20times%20as%20common")
    expect(page.get_by_text("three times as common")).to_be_in_viewport()
    assert page.locator(".predict.waiting").count() == 0


def test_a_page_is_whole_in_print_and_without_scripts(visit):
    page = visit()
    expect_covered(page)
    page.emulate_media(media="print")
    expect(page.locator("#further-reading h2")).to_be_visible()

    page = visit(java_script_enabled=False)
    expect_whole(page)
    page.locator(".predict .right summary").first.click()
    expect(page.get_by_text("Yes.", exact=True).first).to_be_visible()


def test_questions_work_where_storage_is_refused(new_page, site):
    page = new_page()
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('refused'); }")
    page.goto(f"{site}/book/whitening.html")
    page.get_by_role("switch", name=SWITCH).first.check()
    expect_whole(page)


def test_no_claim_is_among_the_sites_files(site):
    texts = [path for path in HTML.rglob("*") if path.suffix in (".md", ".txt", ".ipynb", ".html")]
    assert [path for path in texts if b"Predict: " in path.read_bytes()] == []
