"""Reads an assignment's source into questions, and refuses one that does not add up."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

import jupytext
from nbformat import NotebookNode

FOLDER = Path(__file__).parents[1]
PROJECT = FOLDER.parent
SOLUTION_BLOCK = re.compile(r"^( *)# BEGIN SOLUTION\n(.*?)^ *# END SOLUTION$", re.M | re.S)
RUBRIC_LINE = re.compile(r"^- (\d+): ", re.M)
PRIVATE = ("hidden", "solution", "rubric")
ROLES = (*PRIVATE, "visible")
GRADEBOOK_COLUMNS = ("submission", "status", "reason", "autograded", "written", "total", "comment")


@dataclass
class Question:
    """A question's cells, from its heading to the next question's."""

    name: str
    number: int
    points: int
    allow: list[str]
    cells: list[NotebookNode] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.cells[0].source.partition("\n")[0].lstrip("# ")

    @property
    def written(self) -> bool:
        return bool(self.text("rubric"))

    @property
    def functions(self) -> list[str]:
        """The names of the functions that the student completes."""
        return [name for cell in self.cells for name in answers_in(cell)]

    @property
    def hidden_points(self) -> dict[str, int]:
        """The points of each hidden check, by name."""
        return {
            node.name: ast.literal_eval(decorator.args[0])
            for node in ast.parse(self.text("hidden")).body
            if isinstance(node, ast.FunctionDef)
            for decorator in node.decorator_list
            if isinstance(decorator, ast.Call) and ast.unparse(decorator.func) == "points"
        }

    def text(self, tag: str) -> str:
        """Join the cells that have one role."""
        return "\n\n\n".join(cell.source for cell in self.cells if role(cell) == tag)


@dataclass
class Assignment:
    """The cells before the first question, and the questions."""

    name: str
    seed: int
    opening: list[NotebookNode]
    questions: list[Question]
    source: Path | None = field(default=None, compare=False)

    @property
    def title(self) -> str:
        return self.opening[0].source.partition("\n")[0].lstrip("# ")

    @property
    def cells(self) -> list[NotebookNode]:
        return [*self.opening, *(cell for question in self.questions for cell in question.cells)]

    @property
    def coded(self) -> list[Question]:
        return [question for question in self.questions if not question.written]

    @property
    def written(self) -> list[Question]:
        return [question for question in self.questions if question.written]


def names() -> list[str]:
    """Return the name of every assignment, in alphabetical order."""
    return sorted(path.stem for path in FOLDER.glob("*.md"))


def load(name: str) -> Assignment:
    """Read an assignment, given its name or the path of a source kept elsewhere."""
    path = Path(name) if name.endswith(".md") else FOLDER / f"{name}.md"
    if not path.is_file():
        raise ValueError(f"there is no assignment {name!r}; choose from {', '.join(names())}")
    try:
        return _parse(path)
    except (ValueError, SyntaxError) as error:
        raise ValueError(f"{path.name}: {error}") from error


def role(cell: NotebookNode) -> str:
    """Return a cell's tag, or "" for a cell that everybody sees as it is."""
    tags = cell.metadata.get("tags", [])
    # A misspelt tag would publish a solution, so none is ignored.
    if len(tags) > 1 or not set(tags) <= set(ROLES):
        raise ValueError(f"a cell may have one of the tags {', '.join(ROLES)}, but has {tags}")
    return tags[0] if tags else ""


def answers_in(cell: NotebookNode) -> list[str]:
    """Return the names of a cell's functions and classes that hold a solution."""
    if cell.cell_type != "code" or role(cell):
        return []
    nodes = ast.parse(cell.source).body
    starts = [cell.source.count("\n", 0, m.start()) for m in SOLUTION_BLOCK.finditer(cell.source)]
    found = []
    for line in starts:
        above = [node for node in nodes if node.lineno <= line]
        inside = cell.source.split("\n")[line].startswith(" ")
        if not (inside and above and isinstance(above[-1], ast.FunctionDef | ast.ClassDef)):
            raise ValueError(f"a solution must be inside a function:\n{cell.source}")
        found.append(above[-1].name)
    return list(dict.fromkeys(found))


def imports(cells: list[NotebookNode]) -> list[str]:
    """Return the import statements of the cells that students see."""
    nodes = _public_statements(cells)
    return [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def definitions(cells: list[NotebookNode], wanted: list[str]) -> list[str]:
    """Return the solved source of some functions or classes, and of all those that they use."""
    nodes = _public_statements(cells)
    defined = {n.name: n for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    needed = list(wanted)
    for name in needed:
        used = {node.id for node in ast.walk(defined[name]) if isinstance(node, ast.Name)}
        needed += used.intersection(defined).difference(needed)
    return [ast.unparse(node) for name, node in defined.items() if name in needed]


def _public_statements(cells: list[NotebookNode]) -> list[ast.stmt]:
    public = [cell for cell in cells if cell.cell_type == "code" and not role(cell)]
    return [node for cell in public for node in ast.parse(cell.source).body]


def _parse(path: Path) -> Assignment:
    notebook = jupytext.reads(path.read_text(encoding="utf-8"), fmt="md:myst")
    seed = notebook.metadata.get("seed")
    if not isinstance(seed, int) or seed < 0:
        raise ValueError("the front matter needs a `seed`, a whole number for the hidden checks")
    assignment = Assignment(path.stem, seed, [], [], path.resolve())
    cells = assignment.opening
    for cell in notebook.cells:
        _validate_cell(cell)
        if name := cell.metadata.get("question"):
            number, allow = len(assignment.questions) + 1, cell.metadata.get("allow", [])
            assignment.questions.append(Question(name, number, cell.metadata.get("points"), allow))
            cells = assignment.questions[-1].cells
        cells.append(cell)
    if not (assignment.opening and assignment.opening[0].source.startswith("# ")):
        raise ValueError("the first cell must start with a title")
    if not assignment.coded:
        raise ValueError("there is no coded question")
    if len({question.name for question in assignment.questions}) < len(assignment.questions):
        raise ValueError("two questions have the same name")
    for question in assignment.questions:
        _validate_question(question)
    return assignment


def _validate_cell(cell: NotebookNode) -> None:
    opening = cell.source.partition("\n")[0]
    if unknown := set(cell.metadata) - {"tags", "question", "points", "allow"}:
        raise ValueError(f"unknown metadata {sorted(unknown)} on the cell {opening!r}")
    kind = {"hidden": "code", "visible": "code", "rubric": "markdown"}.get(role(cell))
    if kind not in (None, cell.cell_type):
        raise ValueError(f"the {role(cell)} cell {opening!r} must be a {kind} cell")
    rest = SOLUTION_BLOCK.sub("", cell.source) if answers_in(cell) else cell.source
    if re.search(r"#\s*(BEGIN|END)\s*SOLUTION", rest, re.I):
        raise ValueError(f"a solution marker is unpaired or misplaced in the cell {opening!r}")
    if not role(cell) and re.search(r"^(@points\(|- \d+: |:tags:)", cell.source, re.M):
        raise ValueError(f"the cell {opening!r} looks like a hidden check or rubric: tag it")


def _validate_question(question: Question) -> None:
    name = question.name
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name) or not question.cells[0].source.startswith("#"):
        raise ValueError(f"question {name!r} needs a name like `find-gauge`, and a heading")
    if name in GRADEBOOK_COLUMNS:
        raise ValueError(f"question {name} has the name of another column of the gradebook")
    if question.written:
        if question.functions or question.hidden_points or not question.text("solution"):
            raise ValueError(f"question {name} has a rubric: give it a solution cell and no code")
        parts = [int(points) for points in RUBRIC_LINE.findall(question.text("rubric"))]
    else:
        if not (question.functions and question.text("visible") and question.hidden_points):
            raise ValueError(f"question {name} needs a solution, visible checks and hidden checks")
        parts = list(question.hidden_points.values())
        _validate_arguments(question)
    if sum(parts) != question.points:
        raise ValueError(f"question {name} has {question.points} points, but its parts are {parts}")


def _validate_arguments(question: Question) -> None:
    for node in ast.parse(question.text("hidden")).body:
        if isinstance(node, ast.FunctionDef) and node.name in question.hidden_points:
            known = ["rng", *question.functions]
            if unknown := [arg.arg for arg in node.args.args if arg.arg not in known]:
                raise ValueError(f"check {node.name} asks for {unknown}, but can have only {known}")
