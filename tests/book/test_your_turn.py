"""Each chapter's function to write: its checks pass the solution, and explain anything else."""

import ast
import contextlib
import io
import re
import subprocess
import sys
import tomllib

import pytest

from assignments.authoring.coursework import SOLUTION_BLOCK, load, names
from tools.source.activities import YourTurn, tags
from tools.source.pages import ROOT, cells_of, chapters, paired_pages

each_chapter = pytest.mark.parametrize("page", chapters(ROOT), ids=lambda page: page.stem)
SLIPS = ["pass", "return 0", "return 'x'", "return []", "return 1 / 0", "return misspelt", "exit()"]


def turn_of(page):
    (cell,) = [cell for cell in cells_of(page) if "your-turn" in tags(cell)]
    return YourTurn.parse(cell.source)


def report(turn, function):
    """Run a function's cell and then its checks, with no other cell before them."""
    namespace, printed = {"exit": sys.exit}, io.StringIO()
    with contextlib.redirect_stdout(printed):
        exec(compile(function, "the reader's cell", "exec"), namespace)
        exec(turn.forgiving_checks, namespace)
    return printed.getvalue()


def with_body(turn, body):
    return SOLUTION_BLOCK.sub(rf"\1{body}", turn.function)


def verdicts(text):
    return set(re.findall(r"(?m)^\w+", text))


@each_chapter
def test_the_solution_passes_and_the_stub_waits(page):
    turn = turn_of(page)
    assert verdicts(report(turn, turn.solution)) == {"passed"}
    assert verdicts(report(turn, turn.stub)) == {"waiting"}


@each_chapter
def test_it_needs_only_numpy(page):
    turn = turn_of(page)
    imports = re.findall(r"(?m)^\s*(?:import|from) .*", f"{turn.function}\n{turn.checks}")
    assert imports == ["import numpy as np"]
    script = f"{turn.solution}\n{turn.forgiving_checks}"
    command = [sys.executable, "-I", "-X", "utf8", "-W", "error", "-"]
    done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
    assert (done.stderr, verdicts(done.stdout)) == ("", {"passed"})


@each_chapter
def test_it_is_short_comes_mid_chapter_and_is_in_no_assignment(page):
    turn, text = turn_of(page), page.read_text(encoding="utf-8")
    assert len(SOLUTION_BLOCK.search(turn.function)[2].splitlines()) <= 8
    assert text.index("{admonition} Your turn") < text.index("[your-turn]") < text.index("## Summ")
    written = {node.name for node in ast.parse(turn.function).body if hasattr(node, "name")}
    assert not written & {f for name in names() for q in load(name).questions for f in q.functions}


@pytest.mark.filterwarnings("ignore")
@each_chapter
def test_no_slip_passes_or_ends_in_a_traceback(page):
    turn = turn_of(page)
    for slip in SLIPS:
        assert "FAILED" in verdicts(report(turn, with_body(turn, slip))), slip
    assert "return" in report(turn, with_body(turn, "pass"))
    assert "Run the cells above first" in report(turn, "")


@pytest.mark.filterwarnings("ignore")
@each_chapter
def test_each_wrong_answer_is_told_its_mistake(page):
    file = ROOT / "tests" / "wrong_answers" / "chapters" / f"{page.stem}.toml"
    turn, answers = turn_of(page), tomllib.loads(file.read_text(encoding="utf-8"))["wrong"]
    assert len({answer["told"] for answer in answers}) >= 3
    failed = set()
    for answer in answers:
        text = report(turn, f"import numpy as np\n{answer['code']}")
        failures = re.findall(r"(?m)^FAILED +([^:]+): (.*)", text)
        # The first message is the one that a reader acts on.
        assert failures and answer["told"] in failures[0][1], f"{answer['mistake']}:\n{text}"
        failed |= {name for name, _ in failures}
    assert len(failed) == turn.checks.count("@check"), "some check catches no wrong answer"


def test_no_page_with_a_turn_escapes_the_rules_for_chapters():
    with_turn = {p for p in paired_pages(ROOT) if "[your-turn]" in p.read_text(encoding="utf-8")}
    assert with_turn <= set(chapters(ROOT)), "number these, or give them an In this chapter box"


def test_an_error_in_the_function_is_placed_and_named():
    turn = turn_of(ROOT / "book/whitening.md")
    text = report(turn, "def whiten(H):\n    n = len(H)\n    return np.linalg.inv(H[0])")
    assert "LinAlgError" in text and "Look at line 3, in whiten." in text
