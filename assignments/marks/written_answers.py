"""Finds all that each student put under a written question."""

import dataclasses
import re

from assignments.authoring.editions import WRITE_HERE, student_edition
from assignments.authoring.source import Assignment, Question
from assignments.intake.submissions import Cell
from assignments.marks.history import digest

#: In the digests: the key of the whole notebook, and the value of an answer with no place.
WHOLE, NOT_FOUND = "whole notebook", "not found"


def find(
    assignment: Assignment, question: Question, work: dict[str, list[Cell]]
) -> dict[str, list[Cell] | None]:
    """Return the cells that each student added or changed, or None if the question is gone."""
    blank = [Cell(cell.cell_type, cell.source) for cell in student_edition(assignment).cells]
    given = {"".join(cell.source.split()) for cell in _under(assignment, question, blank)}
    label = re.escape(WRITE_HERE.format(number=question.number))
    found: dict[str, list[Cell] | None] = {}
    for name, cells in work.items():
        under = _under(assignment, question, cells)
        theirs = [c for c in under if c.images or "".join(c.source.split()) not in given]
        theirs = [
            dataclasses.replace(c, source=re.sub(rf"{label}\s*(\.\.\.)?", "", c.source))
            for c in theirs
        ]
        found[name] = [c for c in theirs if c.source.strip() or c.images] if under else None
    return found


def digests(assignment: Assignment, work: dict[str, list[Cell]]) -> dict[str, dict[str, str]]:
    """Return, for each student, fingerprints of the notebook and of each written answer."""
    prints = {name: {WHOLE: _digest(cells)} for name, cells in work.items()}
    for question in assignment.written:
        for name, cells in find(assignment, question, work).items():
            prints[name][question.name] = NOT_FOUND if cells is None else _digest(cells)
    return prints


def _digest(cells: list[Cell]) -> str:
    return digest([(cell.kind, cell.source, cell.outputs, cell.images) for cell in cells])


def _under(assignment: Assignment, question: Question, cells: list[Cell]) -> list[Cell]:
    """Return the cells from a question's heading, or its place to write, to the next question's."""
    under, inside = [], False
    for cell in cells:
        opened = [q for q in assignment.questions if _opens(q, cell.source)]
        here = any(q is question for q in opened)
        if here or (inside and not opened):
            under.append(cell)
        inside = opened[-1] is question if opened else inside
    return under


def _opens(question: Question, source: str) -> bool:
    heading = f"# Question {question.number}: {question.title} ("
    return heading in source or WRITE_HERE.format(number=question.number) in source
