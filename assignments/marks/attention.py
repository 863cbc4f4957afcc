"""Decides what in a row needs the instructor's eye, and writes the list."""

import dataclasses
from collections.abc import Iterator

from assignments.authoring.source import Assignment
from assignments.marks.history import Note, Version
from assignments.marks.instructor_edits import ATTENTION, Edit
from assignments.marks.spreadsheet import Row, number, same
from assignments.marks.written_answers import NOT_FOUND, WHOLE
from assignments.runner.run_result import GRADER_ERROR, Result

HOW_TO_CLEAR = f"When you have dealt with one, empty its cell under `{ATTENTION}` and grade again."


def maxima(assignment: Assignment) -> dict[str, int]:
    """Return the most that each column of marks can hold."""
    coded = sum(question.points for question in assignment.coded)
    written = sum(question.points for question in assignment.written)
    points = {question.name: question.points for question in assignment.questions}
    return {**points, "autograded": coded, "written": written, "total": coded + written}


def review(version: Version, edit: Edit, found: list[Note]) -> None:
    """Give a version the notes just found and those still open, less those that were cleared."""
    found = [dataclasses.replace(note, about=version.work.get(WHOLE, "")) for note in found]
    cleared = [*edit.last.cleared, *edit.cleared]
    earlier = [n for n in edit.last.notes if n.event and n.column not in edit.typed]
    earlier = [note for note in earlier if note not in edit.cleared]
    version.cleared = [n for n in found if n in cleared and not (n.mistake or n.event)]
    version.notes = [n for n in dict.fromkeys([*found, *earlier]) if n not in version.cleared]


def of_marks(assignment: Assignment, version: Version, ours: Row) -> Iterator[Note]:
    """Marks that cannot be right, and marks typed over the grader's."""
    for column, most in maxima(assignment).items():
        cell = version.row.get(column, "").strip()
        if not cell or column in version.own:
            continue
        if (mark := number(cell)) is None or not 0 <= mark <= most:
            text = f"{cell!r} for {column} is not a mark from 0 to {most}"
            yield Note(text, holds=True, mistake=True)
        elif column in ours and not same(cell, ours[column]):
            yield Note(f"kept your {cell} for {column}; the grader has {ours[column] or 'nothing'}")


def of_result(assignment: Assignment, version: Version, result: Result) -> Iterator[Note]:
    """Zeros and blanks that an error caused."""
    ours = [question.name for question in assignment.coded if question.name in version.own]
    zeros = [column for column in ours if number(version.row[column]) == 0]
    error = " ".join(result.error.split())
    if result.status == GRADER_ERROR and ours:
        yield Note(f"the grader failed ({result.reason})", holds=True, mistake=True)
    elif result.status != "graded" and result.passed and ours:
        yield Note(
            f"{result.status} ({result.reason}), so has only the marks known by then. {error}"
        )
    elif result.status != "graded" and zeros:
        yield Note(f"0 for all the code: {result.status} ({result.reason})")
    elif result.error and zeros:
        yield Note(f"0 for {', '.join(zeros)}, after an error. {error}")
    for question in assignment.written:
        if version.work.get(question.name) == NOT_FOUND and not version.row.get(question.name):
            yield Note(f"the place for the answer to {question.name} is gone: see the notebook")


def of_changes(assignment: Assignment, version: Version, edit: Edit) -> Iterator[Note]:
    """Marks that this run changed, and work that is no longer what the instructor marked."""
    before = edit.last.scores
    changes = [
        f"{column} from {before[column]} to {mark}"
        for column, mark in version.scores.items()
        if before.get(column) and not same(before[column], mark)
    ]
    if changes:
        cut_short = version.row["status"] != "graded"  # perhaps only by a busy machine
        yield Note(f"regrading changed {', '.join(changes)}", holds=cut_short, event=True)
    for column in [*maxima(assignment), "comment"]:
        marked = (edit.opened if column in edit.typed else edit.last).work
        if not version.row.get(column, "").strip() or column in version.own:
            continue
        if marked and marked[WHOLE] != version.work[WHOLE]:
            if column not in marked:
                text = f"the notebook changed after you typed its {column}"
            elif marked[column] != version.work.get(column):
                text = f"the answer to {column} changed after you marked it"
            else:
                continue
            yield Note(text, holds=True, event=True, column=column)


def of_files(name: str, namesakes: list[str], results: dict[str, Result]) -> Iterator[Note]:
    """Submissions that have gone, and students who have more than one."""
    if name not in results:
        yield Note("no such file now, so its row is kept as it was")
        return
    if present := [other for other in namesakes if other in results]:
        yield Note(f"seems to be from the same student as {', '.join(present)}", holds=True)
    if gone := [other for other in namesakes if other not in results]:
        yield Note(f"seems to replace {', '.join(gone)}, whose row keeps what you typed")


def summary(notes: dict[str, list[Note]]) -> str:
    """Return the list for the instructor, with the feedback that is held back first."""
    lines = []
    for name in sorted(notes, key=lambda name: not holds(notes[name])):
        if notes[name]:
            lines.append(name + " (feedback held back)" * holds(notes[name]))
            lines += [f"    {note.text}" for note in notes[name]]
    if not lines:
        return "Nothing needs your attention.\n"
    return "\n".join(["Needs your attention:", *lines, HOW_TO_CLEAR, ""])


def holds(notes: list[Note]) -> bool:
    """Say whether a student's feedback must wait."""
    return any(note.holds for note in notes)
