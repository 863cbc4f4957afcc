"""Writes a notebook for someone to work in, and never over their work."""

import hashlib
import json
from enum import Enum
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from gaugelib.files import write_whole

#: The notebook's metadata remembers its cells as they were handed out.
STAMP = "handed_out"
FRESH_COPY = "For a fresh copy, rename or delete yours and run this again."


class Outcome(Enum):
    """What became of a file, in words that follow its name."""

    WRITTEN = "is up to date"
    KEPT = "has been worked in, so it was left as it is"
    OUTDATED = "was left as it is, since it may hold your work, but a newer version exists"


def _digest(notebook: NotebookNode) -> str:
    cells = [(cell.cell_type, cell.source, cell.get("outputs", [])) for cell in notebook.cells]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:16]


def hand_out(notebook: NotebookNode, path: Path) -> Outcome:
    """Write the notebook, unless the file there differs from what was last handed out."""
    fresh = _digest(notebook)
    if path.exists():
        try:
            theirs = nbformat.read(path, as_version=4)
            now, then = _digest(theirs), theirs.metadata.get(STAMP)
        except Exception:  # however it is damaged, there may be work to rescue from it
            return Outcome.OUTDATED
        if now == fresh:
            return Outcome.WRITTEN
        if now != then:
            return Outcome.KEPT if then == fresh else Outcome.OUTDATED
    stamped = NotebookNode(notebook, metadata=NotebookNode(notebook.metadata, **{STAMP: fresh}))
    write_whole(path, nbformat.writes(stamped) + "\n")
    return Outcome.WRITTEN
