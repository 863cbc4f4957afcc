"""Keeps each page's .md and .py equal without ever discarding an edit.

``jupytext --sync`` trusts modification times, and so drops the older of two edits. Here a file is
overwritten only if it still holds what the pair last agreed on, at a sync or in a commit.
"""

import hashlib
import json
import shutil
import subprocess
from contextlib import suppress
from copy import deepcopy
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import jupytext
import yaml
from jupytext.myst import MystMetadataParsingError
from nbformat import ValidationError

from gaugelib.files import write_whole
from tools.source.pages import read_page

STATE = Path("_build") / "pairs.json"
FORMATS = {".md": "md:myst", ".py": "py:percent"}
LAYOUT = ("lines_to_next_cell", "lines_to_end_of_cell_marker", "cell_marker")
UNREADABLE = (ValueError, ValidationError, MystMetadataParsingError, yaml.YAMLError)

# The start and end of a run of lines, and the lines that replace it.
Hunk = tuple[int, int, list[str]]


def fingerprint(text: str, suffix: str) -> str:
    """Digest what both formats must share: cells, tags, captions and the page's own metadata."""
    return _digest(read_page(text, suffix))


def _digest(notebook: Any) -> str:
    cells = [
        (
            cell.cell_type,
            cell.source.strip(),
            {k: v for k, v in cell.metadata.items() if k not in LAYOUT},
        )
        for cell in notebook.cells
        if cell.source.strip()
    ]
    metadata = {key: value for key, value in notebook.metadata.items() if key != "jupytext"}
    return hashlib.sha256(json.dumps([metadata, cells], sort_keys=True).encode()).hexdigest()


def _on_disk(path: Path) -> str | None:
    return fingerprint(path.read_text(encoding="utf-8"), path.suffix) if path.exists() else None


def _committed(path: Path) -> str | None:
    if shutil.which("git") is None:
        return None
    shown = subprocess.run(
        ["git", "show", f"HEAD:./{path.name}"], cwd=path.parent, capture_output=True
    )
    return fingerprint(shown.stdout.decode(), path.suffix) if shown.returncode == 0 else None


def agrees(page: Path) -> bool:
    """Say whether both halves of a pair exist and hold the same notebook."""
    return _on_disk(page) == _on_disk(page.with_suffix(".py"))


def _standard_lines(notebook: Any, suffix: str) -> list[str]:
    notebook = deepcopy(notebook)
    for cell in notebook.cells:
        cell.metadata = {key: value for key, value in cell.metadata.items() if key not in LAYOUT}
    return jupytext.writes(notebook, fmt=FORMATS[suffix]).rstrip("\n").split("\n")


def _hunks(before: list[str], after: list[str]) -> list[Hunk]:
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [(start, end, after[i:j]) for tag, start, end, i, j in steps if tag != "equal"]


def _patched(lines: list[str], hunks: list[Hunk]) -> list[str]:
    lines = list(lines)
    for start, end, replacement in sorted(hunks, reverse=True):
        lines[start:end] = replacement
    return lines


def _wordings(notebook: Any, suffix: str, like: str) -> list[list[str]]:
    """List ways to write a notebook, starting with the one that keeps most of ``like``.

    jupytext rewraps captions and rewrites front matter. So the edit is found between two of its
    own texts, and the places where ``like`` departs from jupytext's habits are put back around it.
    """
    if not like:
        return [_standard_lines(notebook, suffix)]
    old, new = read_page(like, suffix), deepcopy(notebook)
    new.metadata["jupytext"] = old.metadata.get("jupytext", {})
    before, after = _standard_lines(old, suffix), _standard_lines(new, suffix)
    edits = _hunks(before, after)
    habits = [
        (start, end, lines)
        for start, end, lines in _hunks(before, like.rstrip("\n").split("\n"))
        if not any(start < j and i < end for i, j, _ in edits)
    ]
    first_blank = [*before, ""].index("")
    front_matter = [hunk for hunk in habits if hunk[1] <= first_blank]
    return [_patched(before, edits + habits), _patched(before, edits + front_matter), after]


def render(notebook: Any, target: Path, like: str | None = None) -> str:
    """Return a notebook's text, laid out like the target's, or fail if it would read back wrong."""
    if like is None:
        like = target.read_text(encoding="utf-8") if target.exists() else ""
    for lines in _wordings(notebook, target.suffix, like):
        text = "\n".join(lines) + "\n"
        with suppress(*UNREADABLE):
            if fingerprint(text, target.suffix) == _digest(notebook):
                return text
    raise ValueError(
        f"The notebook does not survive conversion to {target.name}. "
        "Look for an unclosed fence, or a cell marker (+++, # %%) inside a cell."
    )


def twin(half: Path) -> Path:
    """Return the other half of a pair."""
    return half.with_suffix(".py" if half.suffix == ".md" else ".md")


def _stale_half(page: Path, remembered: dict[str, str | None]) -> Path | None:
    if agrees(page):
        return None
    script = page.with_suffix(".py")
    commit = _committed(page)
    if remembered and remembered["commit"] == commit:
        agreed = remembered["agreed"]
    else:  # a commit or a checkout has happened since the last sync
        agreed = commit if commit == _committed(script) else None
    missing = [half for half in (page, script) if not half.exists()]
    stale = missing or [half for half in (page, script) if _on_disk(half) == agreed]
    if not stale:
        raise ValueError(
            f"{page.name} and {script.name} differ, and each may hold an edit. "
            "Put every edit into one of them, delete the other, and sync again."
        )
    return stale[0]


def _state(root: Path) -> dict[str, dict[str, str | None]]:
    file = root / STATE
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}


def current_half(root: Path, page: Path) -> Path:
    """Return a half that holds every edit to the pair, or fail if neither does. Writes nothing."""
    stale = _stale_half(page, _state(root).get(page.relative_to(root).as_posix(), {}))
    return page if stale is None else twin(stale)


def sync_pair(page: Path, remembered: dict[str, str | None]) -> dict[str, str | None]:
    """Bring the unedited half up to date, and return what to remember for the next time."""
    if stale := _stale_half(page, remembered):
        source = twin(stale)
        write_whole(
            stale, render(read_page(source.read_text(encoding="utf-8"), source.suffix), stale)
        )
        print(f"{source.name} -> {stale.name}")
    return {"commit": _committed(page), "agreed": _on_disk(page)}


def sync(root: Path, pages: list[Path]) -> list[str]:
    """Sync the given pairs, and return a message for each that had to be left alone."""
    state = _state(root)
    problems = []
    for page in pages:
        name = page.relative_to(root).as_posix()
        try:
            state[name] = sync_pair(page, state.get(name, {}))
        except ValueError as error:
            problems.append(f"{name}: {error}")
    write_whole(root / STATE, json.dumps(state, indent=1))
    return problems
