"""What the tests of grading share: notebooks, ways to run them, and a class to keep marks for."""

import base64
import csv
import io
import json
import re
import sys
import threading
import time
from functools import cache
from pathlib import Path

from PIL import Image

from assignments import grade
from assignments.authoring.editions import solution_edition, student_edition
from assignments.authoring.source import load
from assignments.intake.submissions import Cell
from assignments.marks import spreadsheet
from assignments.runner import worker_pool
from assignments.runner.run_result import Result
from assignments.runner.worker_pool import Limits

TOY = str(Path(__file__).with_name("toy_assignment.md"))
#: Only Linux has the sandbox. Elsewhere the tests do without it, as an instructor would.
SANDBOX = sys.platform == "linux"
OPTIONS = [] if SANDBOX else ["--no-sandbox"]
SAVED = Path(__file__).parents[1] / "saved"
ENDLESS = "import time\nwhile True: print('still here'); time.sleep(0.1)"
ALL_PASSED = {"move": [True, True], "double": [True]}
FULL = Result("graded", passed=ALL_PASSED)
ZERO = Result(
    "graded",
    passed={"move": [False, False], "double": [False]},
    advice={"move": ["Not answered."], "double": ["Not answered."]},
)


@cache
def toy_source():
    return load(TOY)


@cache
def _saved(assignment, edition):
    return json.dumps(edition(load(assignment)))


def blank():
    return _saved(TOY, student_edition)


def notebook(*code, assignment=TOY, edition=solution_edition, **changes):
    """Return a notebook's text, with more code at its end."""
    content = json.loads(_saved(assignment, edition))
    content["cells"] += [{"cell_type": "code", "source": source} for source in code]
    return json.dumps({**content, **changes})


def cells(*code, **which):
    return [
        Cell(c["cell_type"], c["source"]) for c in json.loads(notebook(*code, **which))["cells"]
    ]


def run(notebook, workers, sandbox=SANDBOX, **limits):
    return worker_pool.run(notebook, workers, Limits(sandbox=sandbox, **limits), threading.Event())


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def one_submission(root, *code):
    """Hand in one notebook, and return the command's arguments for grading it."""
    (root / "class").mkdir()
    (root / "class" / "a.ipynb").write_text(notebook(*code), encoding="utf-8")
    return [TOY, str(root / "class"), "--output", str(root / "grades"), *OPTIONS]


def only_row(root):
    return table(root / "grades" / "gradebook.csv")["a.ipynb"]


def answered(answer="Rows.", *more, **fields):
    """Return a notebook with an answer to question 2, and more cells after it."""
    content = json.loads(blank())
    cells = content["cells"]
    [place] = [n for n, cell in enumerate(cells) if cell["source"].startswith("**Your answer")]
    cells[place].update(source=cells[place]["source"].replace("...", answer), **fields)
    cells[place + 1 : place + 1] = more
    return json.dumps(content)


def words(text):
    """Return a text without its punctuation and layout."""
    return " ".join(re.findall(r"\w+", text))


def table(path):
    return {row["submission"]: row for row in spreadsheet.read(path).rows}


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


def picture(colour):
    data = io.BytesIO()
    Image.new("RGB", (900, 60), colour).save(data, "png")
    return base64.b64encode(data.getvalue()).decode()


PASTED, PLOTTED, INLINE, BESIDE = map(picture, ["tomato", "teal", "gold", "plum"])
MARKUP = '<script>document.title = "theirs"</script><b onclick="x">bold</b>'
OUTPUTS = [
    {"output_type": "stream", "name": "stdout", "text": ["\x1b[31mprinted\n", MARKUP]},
    {"output_type": "display_data", "data": {"image/png": PLOTTED, "text/plain": "<Figure>"}},
    {"output_type": "display_data", "data": {"text/html": MARKUP, "application/json": {"a": 1}}},
    {"output_type": "error", "ename": "NameError", "evalue": "no H", "traceback": []},
]
FULL_ANSWER = answered(
    r"First, $h_i \mapsto D h_i$ and $a_1 < b_2$: ![my sketch](attachment:my%20sketch.png)",
    {"cell_type": "code", "source": "print(H < 1)", "outputs": OUTPUTS},
    {"cell_type": "raw", "source": "in a raw cell"},
    {"cell_type": "code", "source": "odd outputs", "outputs": [7]},
    {
        "cell_type": "markdown",
        "source": "Lastly\n$$\\begin{aligned} H' &= H D^\\top \\\\ W' &= W D^{-1} \\end{aligned}$$"
        f'\n\n<img width="9" src="data:image/png;base64,{INLINE}"> ![](figures/scan.png)'
        f" ![](absent.png) [a link](absent.html) {MARKUP}"
        r" $\href{absent.html}{x}$ $\require{html}$ $\text{<b>}$ $\def\le{\ge} \le$",
    },
    attachments={"my sketch.png": {"image/png": PASTED}},
)


def marked_class(root, monkeypatch):
    """Grade a class with every kind of answer, and return it with the path of its sheet."""
    room = Classroom(root, monkeypatch, [])
    room.hand_in("ann/hw.ipynb", FULL_ANSWER)
    (room.folder / "ann/scan.png").write_bytes(base64.b64decode(BESIDE))
    room.hand_in("blank.ipynb", blank())
    room.hand_in("cy & co.ipynb", blank().replace("Why the transpose?", r"Typed here: $\\le$"))
    gone = json.loads(blank())
    gone["cells"] = [cell for cell in gone["cells"] if "uestion 2" not in cell["source"]]
    room.hand_in("gone.ipynb", json.dumps(gone))
    assert room.grade() == 0
    return room, room.output / "marking" / "why.html"
