"""A class whose results are made up, so that the record-keeping is tested without a kernel."""

import csv
import json
import sys
from functools import cache
from pathlib import Path

from assignments import grade
from assignments.authoring.editions import student_edition
from assignments.authoring.source import load
from assignments.marks import gradebook
from assignments.runner.worker_pool import Result

TOY = str(Path(__file__).with_name("toy_assignment.md"))
#: Only Linux has the sandbox. Elsewhere the tests do without it, as an instructor would.
SANDBOX = sys.platform == "linux"
OPTIONS = [] if SANDBOX else ["--no-sandbox"]
SAVED = Path(__file__).parents[1] / "saved"
FULL = Result("graded", passed={"move": [True, True], "double": [True]})
ZERO = Result(
    "graded",
    passed={"move": [False, False], "double": [False]},
    advice={"move": ["Not answered."], "double": ["Not answered."]},
)


@cache
def blank():
    return json.dumps(student_edition(load(TOY)))


def answered(answer="Rows.", *more, **fields):
    """Return a notebook with an answer to question 2, and more cells after it."""
    content = json.loads(blank())
    cells = content["cells"]
    [place] = [n for n, cell in enumerate(cells) if cell["source"].startswith("**Your answer")]
    cells[place].update(source=cells[place]["source"].replace("...", answer), **fields)
    cells[place + 1 : place + 1] = more
    return json.dumps(content)


def table(path):
    return {row["submission"]: row for row in gradebook.read(path).rows}


def save(path, rows, encoding="utf-8", delimiter=","):
    with path.open("w", encoding=encoding, newline="") as file:
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        writer = csv.DictWriter(file, columns, delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows.values())


class Classroom:
    def __init__(self, root, monkeypatch, names=("ann.ipynb", "bob.ipynb", "cy.ipynb")):
        self.folder, self.output = root / "week1", root / "week1-grades" / "toy_assignment"
        self.book, self.results = self.output / "gradebook.csv", {}
        self.folder.mkdir()
        for name in names:
            self.hand_in(name)
        monkeypatch.setattr(grade, "run_all", self.run_all)

    def run_all(self, assignment, work, *_):
        return {name: self.results.get(name, FULL) for name in work}

    def hand_in(self, name, text=None):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(answered() if text is None else text, encoding="utf-8")

    def grade(self):
        return grade.main([TOY, str(self.folder)])

    def type(self, name, **cells):
        rows = table(self.book)
        rows[name].update(cells)
        save(self.book, rows)

    def clear(self, name):
        self.type(name, **{"needs attention": ""})

    def column(self, column):
        return [row[column] for row in table(self.book).values()]

    @property
    def attention(self):
        return (self.output / "attention.txt").read_text(encoding="utf-8")

    @property
    def feedback(self):
        return {f.stem: f.read_text(encoding="utf-8") for f in self.output.glob("feedback/*")}

    def files(self):
        return {file: file.read_bytes() for file in self.output.rglob("*") if file.is_file()}
