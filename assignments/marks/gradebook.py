"""The gradebook CSV, which the grader and the instructor both write in."""

from collections.abc import Collection
from pathlib import Path

from assignments.authoring.source import Assignment, Question
from assignments.intake import lms_names
from assignments.intake.submissions import Cell
from assignments.marks import attention, history, instructor_edits, spreadsheet, written_answers
from assignments.marks.history import Version
from assignments.marks.instructor_edits import ATTENTION, STAMP, Edit
from assignments.marks.spreadsheet import Row, Sheet, as_text, number, read, same
from assignments.runner.run_result import GRADER_ERROR, Result


def score(question: Question, result: Result) -> int:
    """Return the points that the hidden checks award."""
    passed = result.passed.get(question.name, [])
    return sum(n for n, ok in zip(question.hidden_points.values(), passed, strict=False) if ok)


def check(path: Path, assignment: Assignment, names: Collection[str]) -> None:
    """Refuse a damaged gradebook."""
    instructor_edits.collect(path, read(path), history.load(path.parent), assignment, names)


def record(
    path: Path, assignment: Assignment, results: dict[str, Result], work: dict[str, list[Cell]]
) -> dict[str, Version]:
    """Write new results into the gradebook, keeping what the instructor typed, and return it."""
    sheet, past = read(path), history.load(path.parent)
    edited, loose = instructor_edits.collect(path, sheet, past, assignment, results)
    namesakes, digests = lms_names.namesakes(edited), written_answers.digests(assignment, work)
    versions, rows = {}, []
    for name in dict.fromkeys([*results, *edited]):
        edit = edited[name]
        row = {**dict.fromkeys(_columns(assignment), ""), **edit.row, ATTENTION: "", STAMP: ""}
        row.update(submission=as_text(name), status="no file")
        own = [column for column in edit.last.own if column not in edit.typed]
        version = versions[name] = Version(name, row, own, edit.last.scores, edit.last.work)
        notes = [*attention.of_files(name, namesakes[name], results), *edit.notes]
        if name in results:
            version.work = digests.get(name, {written_answers.WHOLE: "unread"})
            ours = _fill(assignment, results[name], version, edit)
            notes += attention.of_marks(assignment, version, ours)
            notes += attention.of_result(assignment, version, results[name])
            notes += attention.of_changes(assignment, version, edit)
        attention.review(version, edit, notes)
        summary = " | ".join(note.text for note in version.notes)
        rows.append({**row, ATTENTION: as_text(summary), STAMP: past.add(version)})

    returned = [column for row in rows for column in row if row[column]]
    columns = list(dict.fromkeys([*sheet.columns, *_columns(assignment), *returned]))
    headings = {q.name: f"Q{q.number} {q.name} (out of {q.points})" for q in assignment.questions}
    past.save(path.parent)  # first: if the gradebook is then locked, it is merely an older copy
    spreadsheet.write(path, Sheet(columns, [*rows, *loose], sheet.delimiter), headings)
    return versions


def _columns(assignment: Assignment) -> list[str]:
    marks = attention.maxima(assignment)
    return ["submission", "status", "reason", *marks, "comment", ATTENTION, STAMP]


def _fill(assignment: Assignment, result: Result, version: Version, edit: Edit) -> Row:
    """Put the grader's values in the cells that are not the instructor's, and return them all."""
    row, ours = version.row, {}
    row.update(status=result.status, reason=as_text(result.reason))

    def put(column: str, value: float | None, is_sum: bool = False) -> None:
        ours[column] = "" if value is None else f"{value:g}"
        # A typed mark stays the instructor's even if the two come to agree, but a sum does not.
        agreed = (is_sum or not edit.last.row) and same(row[column], ours[column])
        if column in version.own or agreed or not row[column].strip():
            row[column], version.own = ours[column], sorted({*version.own, column})

    def add(columns: list[str]) -> float | None:
        marks = [number(row[column]) for column in columns]
        return None if None in marks else sum(mark or 0 for mark in marks)

    for question in assignment.coded:
        put(question.name, None if result.status == GRADER_ERROR else score(question, result))
    version.scores = {name: mark or edit.last.scores.get(name, "") for name, mark in ours.items()}
    put("autograded", add([question.name for question in assignment.coded]), is_sum=True)
    put("written", add([question.name for question in assignment.written]), is_sum=True)
    put("total", add(["autograded", "written"]), is_sum=True)
    return ours
