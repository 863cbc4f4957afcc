"""All that `tools` may use of `assignments`: the checks, and the notebooks to hand out."""

from nbformat import NotebookNode

from assignments.authoring.editions import BLANK, HELPERS, KERNEL, student_edition
from assignments.authoring.handout import FRESH_COPY, Outcome, hand_out
from assignments.authoring.source import SOLUTION_BLOCK, load, names

__all__ = [
    "BLANK",
    "FRESH_COPY",
    "HELPERS",
    "KERNEL",
    "SOLUTION_BLOCK",
    "Outcome",
    "hand_out",
    "load",
    "names",
    "student_edition",
    "student_notebook",
]


def student_notebook(name: str) -> NotebookNode:
    """Return the notebook that students are given. Nothing is executed."""
    return student_edition(load(name))
