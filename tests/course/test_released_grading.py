"""What was stored with the released grader still opens, and programs that call it still run."""

import shutil
import threading

import numpy as np
import pytest

from assignments import grade
from assignments.authoring import autograder
from assignments.authoring.source import load
from assignments.intake import submissions
from assignments.marks import feedback, gradebook
from assignments.runner import scoring, worker_pool
from tests.course.classroom import SANDBOX, SAVED, table

NAME = "answered.ipynb"
LIMITS = worker_pool.Limits(300, 4, SANDBOX)


@pytest.fixture
def saved(tmp_path):
    saved = shutil.copytree(SAVED / "grading-71d2c9c", tmp_path / "saved")
    (saved / "class").mkdir()
    (saved / "student-notebook.json").rename(saved / "class" / NAME)
    return saved


def test_a_source_notebook_and_gradebook_still_work(saved, capsys):
    toy, output = load(str(saved / "toy.md")), saved / "grades"
    results = grade.grade(toy, saved / "class", output, LIMITS, 1, False)
    assert results[NAME].status == "graded" and "not run again" not in capsys.readouterr().out
    row = table(output / "gradebook.csv")[NAME]
    wanted = {"move": "3", "why": "2", "total": "5", "comment": "Well put."}
    assert {column: row[column] for column in wanted} == wanted
    sheet = (output / "marking/why.html").read_text("utf-8")
    assert '<div class="answer"><p>Each example is a row.</p>\n</div>' in sheet


def test_a_program_can_still_grade_step_by_step(saved):
    toy, book, zipped = load(str(saved / "toy.md")), saved / "new.csv", saved / "autograder.zip"
    assert submissions.find(saved / "class") == {NAME: saved / "class" / NAME}
    cells = submissions.read(saved / "class" / NAME, toy)
    assert cells == [submissions.Cell(cell.kind, cell.source) for cell in cells]
    autograder.write_autograder(toy, zipped, library=False)
    result = worker_pool.run(cells, zipped, LIMITS, threading.Event())
    assert result.passed == {"move": [True, True], "double": [False]}

    rows, warnings = gradebook.update(
        book, toy, {NAME: worker_pool.Result("graded", "", result.passed)}
    )
    (row,) = gradebook.read(book).rows
    assert (row["move"], row["why"], rows[NAME]["autograded"], warnings) == ("3", "", "3", [])
    assert "Move the vectors: 3 of 3" in feedback.feedback(toy, NAME, result, row)
    assert result.advice["double"][0] in feedback.feedback(toy, NAME, result, {})
    assert feedback.failed_checks(toy, {NAME: result}).startswith(f"{NAME}: double: ")
    released = (saved / "grades/marking/why.md").read_text("utf-8")
    assert feedback.marking_sheet(toy, toy.written[0], {NAME: cells}) == released

    now = autograder.checks_of(toy, toy.coded[0])
    checks = scoring.Checks(now.hidden, now.visible, now.allow, now.seed)
    marks = scoring.mark(checks, {"np": np, "move": lambda H, D: np.array(H) @ D})
    assert list(marks.passed.values()) == [True, False] and "Dᵀ" in marks.advice[0]


def test_a_stamped_folder_opens_whole(saved):
    before = SAVED / "grading-da7b8c1"
    output, text = shutil.copytree(before, saved / "stamped"), (saved / "class" / NAME).read_bytes()
    (saved / "class" / "Muñoz.ipynb").write_bytes(text)
    (saved / "class" / "cut.ipynb").write_bytes(text[:99])
    grade.grade(load(str(saved / "toy.md")), saved / "class", output, LIMITS, 1, False)
    assert table(output / "gradebook.csv") == table(before / "gradebook.csv")
    assert table(output / "gradebook.csv")["Muñoz.ipynb"]["total"] == "5.5"
    for file in [*before.glob("feedback/*"), *before.glob("earlier/*"), before / "attention.txt"]:
        assert (output / file.relative_to(before)).read_text("utf-8") == file.read_text("utf-8")
