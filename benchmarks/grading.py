"""Time the grading of a class: ``python benchmarks/grading.py [--checkout FOLDER]``.

Of every ten submissions, five are right, three have a declared wrong answer, one stops halfway, and
one is right but starts with Colab's import. CPU time is counted on Linux and macOS only.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from assignments.authoring.editions import solution_edition, student_edition  # noqa: E402
from assignments.authoring.source import load, names  # noqa: E402

MIX = ["right", "wrong", "half", "right", "colab", "wrong", "right", "right", "wrong", "right"]
GRADE = """
import sys
from assignments import grade
if {spawn}:
    from assignments.runner import worker_pool
    worker_pool.FORK = False
sys.exit(grade.main())
"""


def write_class(name: str, folder: Path, size: int) -> None:
    declared = (ROOT / "tests" / "wrong_answers" / f"{name}.toml").read_text(encoding="utf-8")
    mistakes = itertools.cycle(tomllib.loads(declared)["wrong"])
    assignment = load(name)
    blank = student_edition(assignment).cells
    solved = {cell.source.partition("\n")[0]: cell for cell in solution_edition(assignment).cells}
    for number, kind in zip(range(size), itertools.cycle(MIX), strict=False):
        notebook = student_edition(assignment)
        for place, cell in enumerate(blank[: len(blank) // 2] if kind == "half" else blank):
            if "# Replace the next line" in cell.source:
                notebook.cells[place].source = solved[cell.source.partition("\n")[0]].source
        if kind == "wrong":
            notebook.cells.append(new_code_cell(next(mistakes)["code"]))
        if kind == "colab":
            notebook.cells.insert(1, new_code_cell("from google.colab import drive"))
        nbformat.write(notebook, folder / f"{number:03}-{kind}.ipynb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("assignments", nargs="*", default=["whitening"], help=f"of {', '.join(names())}")
    add("--submissions", type=int, default=20)
    add("--jobs", type=int, default=2)
    add("--checkout", type=Path, default=ROOT, help="the grader and library to time")
    add("--spawn", action="store_true", help="start each process afresh, as Windows and macOS do")
    add("--no-sandbox", action="store_true", help="as Windows and macOS must")
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    print(
        "| Assignment | Submissions | CPU seconds each | Wall seconds in all |\n|---|---|---|---|"
    )
    for name in options.assignments:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary, "class")
            folder.mkdir()
            write_class(name, folder, options.submissions)
            grader = [sys.executable, "-c", GRADE.format(spawn=options.spawn)]
            flags = ["--no-sandbox"] if options.no_sandbox else []
            before, began = os.times(), time.perf_counter()
            finished = subprocess.run(
                [*grader, name, folder, "--jobs", str(options.jobs), *flags],
                cwd=checkout,
                env={**os.environ, "PYTHONPATH": str(checkout)},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            wall, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
        if f"Graded {options.submissions} of {options.submissions}" not in finished.stdout:
            sys.exit(f"Not every submission was graded:\n{finished.stdout}{finished.stderr}")
        print(f"| {name} | {options.submissions} | {cpu / options.submissions:.1f} | {wall:.0f} |")


if __name__ == "__main__":
    main()
