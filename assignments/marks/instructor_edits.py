"""Works out what the instructor typed in a saved gradebook, and refuses one that is damaged."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from assignments.authoring.source import Assignment
from assignments.marks.history import History, Note, Version
from assignments.marks.spreadsheet import Row, Sheet, as_text, damaged, same

# With their spaces, these two can be no question's name.
ATTENTION, STAMP = "needs attention", "row stamp"
#: The columns in which nothing typed is kept.
REWRITTEN = ("submission", "status", "reason", ATTENTION, STAMP)


@dataclass
class Edit:
    """A row as last written, with the instructor's changes to whichever copy they had open."""

    opened: Version
    last: Version
    row: Row
    typed: set[str] = field(default_factory=set)
    cleared: list[Note] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def collect(
    path: Path, sheet: Sheet, history: History, assignment: Assignment, names: Collection[str]
) -> tuple[dict[str, Edit], list[Row]]:
    """Return each submission's edit, and the rows that are nobody's, such as an average."""
    _check_columns(path, sheet, history, assignment)
    saved: dict[str, Row] = {}
    loose, edits = [], {}
    for row in sheet.rows:
        name = _owner(row, history, names)
        if not name or (name in saved and row.get("status") == "no file" and not row.get(STAMP)):
            loose.append(row)
        elif saved.setdefault(name, row) is not row:
            raise damaged(path, f"there are two rows for {name}, or with its `{STAMP}`")
    _check_for_swallowed_rows(path, saved, history, {*names, *history.latest})

    for name, row in saved.items():
        last, stamp = history.last(name), row.get(STAMP, "").strip()
        opened = history.versions.get(stamp) if stamp else history.unstamped(name)
        if last and not (opened and opened.name == name):
            causes = "cells have shifted, one column was sorted alone, or the file was cut short"
            raise damaged(path, f"the row of {name} lacks its own `{STAMP}`, so {causes}")
        opened = opened or Version(name)
        edits[name] = _merge(row, opened, last or history.last(opened.name) or opened)
    for name in names if sheet.columns else [*names, *history.latest]:
        if name not in edits:
            last = history.last(name) or Version(name)
            edits[name] = Edit(last, last, {**last.row})
            if kept := [f"{c} {last.row[c]!r}" for c in _instructors(last) if last.row[c]]:
                text = f"its row was missing, and is back with your {', '.join(kept)}"
                edits[name].notes.append(Note(text, event=True))
    return edits, loose


def _owner(row: Row, history: History, names: Collection[str]) -> str:
    written = row["submission"]
    # Some spreadsheets drop the apostrophe when they save.
    spellings = [written[1:], written] if as_text(written[1:]) == written else [written]
    for name in spellings:
        if name in names or name in history.latest:
            return name
    # The stamp finds a name that a spreadsheet or an encoding has spoilt.
    stamped = history.versions.get(row.get(STAMP, "").strip())
    return stamped.name if stamped else spellings[0]


def _check_columns(path: Path, sheet: Sheet, history: History, assignment: Assignment) -> None:
    if not (sheet.rows and history.latest):
        return
    if not any(question.name in sheet.columns for question in assignment.questions):
        raise damaged(path, f"it has none of the questions of {assignment.name}")
    opened = [v for row in sheet.rows if (v := history.versions.get(row.get(STAMP, "")))]
    for column in [*(question.name for question in assignment.written), "comment"]:
        if column not in sheet.columns and any(column in version.row for version in opened):
            raise damaged(path, f"the column `{column}` has been removed or renamed")


def _check_for_swallowed_rows(
    path: Path, saved: dict[str, Row], history: History, names: set[str]
) -> None:
    """A spreadsheet that opens an unclosed quote saves the later rows, tidily, inside one cell."""
    for name, row in saved.items():
        for column, cell in row.items():
            stamps = [stamp for stamp in re.findall(r"r[\da-f]{12}", cell) if stamp != cell]
            inside = [history.versions[s].name for s in stamps if s in history.versions]
            for other in (n for n in names if n in cell):  # older rows have no stamp to go by
                rest_of_row = r'"|(?:[,;\t][^,;\t\n]*){4}' + ("" if other in saved else "|$")
                if re.search(rf"""[\r\n]["']*{re.escape(other)}(?:{rest_of_row})""", cell):
                    inside.append(other)
            for other in (other for other in inside if other != name):
                where = f"the cell `{column}` of {name}"
                raise damaged(path, f"{where} holds the row of {other}: is a quote unclosed?")


def _merge(saved: Row, opened: Version, last: Version) -> Edit:
    """Take from the saved row only what differs from the copy that was opened."""
    edit = Edit(opened, last, {**last.row})
    if saved.get(ATTENTION, "absent").strip() == "":
        edit.cleared = opened.notes
    for column in opened.row.keys() - saved.keys() - {*last.own}:
        edit.row.pop(column, None)
    for column, cell in saved.items():
        then, now = opened.row.get(column, ""), last.row.get(column, "")
        if column in REWRITTEN or same(cell, now):
            edit.row[column] = cell
            continue
        if not same(cell, then):
            edit.row[column] = cell
            edit.typed.add(column)
        if not same(then, now) and column in _instructors(last):
            kept, other = (cell, now) if column in edit.typed else (now, cell)
            text = f"an older copy of the gradebook was saved; {column} is {kept!r}, not {other!r}"
            edit.notes.append(Note(text, event=True, column=column))
    return edit


def _instructors(version: Version) -> list[str]:
    return [column for column in version.row if column not in (*version.own, *REWRITTEN)]
