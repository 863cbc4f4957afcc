"""Serves Markdown and Python to JupyterLab as notebooks, and writes back only real edits.

Lab's save request does not say which version it started from. So each opened document carries a
ticket in its metadata, and a save is accepted only while the disk holds what that ticket last saw.
"""

import hashlib
import json
import secrets
from pathlib import Path
from typing import Any

import nbformat
from jupyter_server.services.contents.largefilemanager import LargeFileManager
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from tornado.web import HTTPError

from assignments.authoring.coursework import KERNEL
from gaugelib.files import write_whole
from tools.source import pairing
from tools.source.pages import paired_pages, read_page

FOLDER = Path(".jupyter") / "edit"
TICKET = "opened_from"
# What Lab records about a cell as it is viewed and run. A file's own values wait under AUTHORED.
LAB_KEYS = {
    *("collapsed", "deletable", "editable", "execution", "id", "jp-MarkdownHeadingCollapsed"),
    *("jupyter", "raw_mimetype", "scrolled", "slideshow", "trusted"),
}
AUTHORED = "as_written"

Cells = list[NotebookNode]
Model = dict[str, Any]


def _digest(value: Any) -> str:
    # JavaScript hands 1.0 back as 1, which is no edit.
    same_numbers = json.loads(json.dumps(value), parse_int=float)
    return hashlib.sha256(json.dumps(same_numbers, sort_keys=True).encode()).hexdigest()


def _version(cells: Cells) -> str:
    return _digest([(cell.cell_type, cell.source, cell.metadata) for cell in cells])


def _for_lab(cell: NotebookNode) -> NotebookNode:
    metadata = {key: value for key, value in cell.metadata.items() if key not in pairing.LAYOUT}
    if authored := {key: value for key, value in metadata.items() if key in LAB_KEYS}:
        metadata[AUTHORED] = authored
    return nbformat.from_dict({**cell, "metadata": metadata})


def _from_lab(sent: list[Model]) -> Cells:
    """Return the cells as they belong in a file, without the traces of viewing and running."""
    cells = []
    for cell in sent:
        metadata = {
            key: value
            for key, value in cell["metadata"].items()
            if key not in LAB_KEYS and (key, value) != ("tags", [])
        }
        metadata.update(metadata.pop(AUTHORED, {}))
        source = "".join(cell["source"])
        cells.append(nbformat.from_dict({**cell, "source": source, "metadata": metadata}))
    # Running the last cell adds an empty one.
    while cells and not cells[-1].source.strip() and not cells[-1].metadata:
        cells.pop()
    return cells


def _plain_text(cells: Cells, suffix: str) -> str:
    def text(cell: NotebookNode) -> str:
        if suffix == ".md" and cell.cell_type == "code":
            return f"```python\n{cell.source}\n```"
        if suffix == ".py" and cell.cell_type != "code":
            return "\n".join(f"# {line}".rstrip() for line in cell.source.split("\n"))
        return cell.source

    return "\n\n".join(map(text, cells)) + "\n"


class Source:
    """What lies behind a path: a pair, an assignment, or a plain file shown as one cell."""

    def __init__(self, root: Path, file: Path) -> None:
        self.root, self.file, self.page = root, file, file.with_suffix(".md")
        self.paired = self.page in paired_pages(root)
        assignment = file.is_relative_to(root / "assignments") and file.suffix == ".md"
        self.plain = not (self.paired or assignment)
        self.files = [self.page, file.with_suffix(".py")] if self.paired else [file]

    def exists(self) -> bool:
        return any(file.exists() for file in self.files)

    def read(self) -> NotebookNode:
        file = pairing.current_half(self.root, self.page) if self.paired else self.file
        text = file.read_text(encoding="utf-8")
        if not self.plain:
            return read_page(text, file.suffix)
        new_cell = new_markdown_cell if file.suffix == ".md" else new_code_cell
        return new_notebook(cells=[new_cell(text.removesuffix("\n"))])

    def version(self) -> str:
        return _version(_from_lab([_for_lab(cell) for cell in self.read().cells]))

    def with_cells(self, cells: Cells) -> NotebookNode:
        """Put cells under the front matter on disk, since Lab rewrites its own copy unasked."""
        notebook = self.read()
        # Equal metadata is taken from the disk too, where its keys are in the author's order.
        known = [cell.metadata for cell in notebook.cells]
        for cell in cells:
            cell.metadata = next((old for old in known if old == cell.metadata), cell.metadata)
        notebook.cells = cells
        return notebook

    def write(self, cells: Cells) -> None:
        if self.plain:  # in place, so that a script stays executable
            text = _plain_text(cells, self.file.suffix)
            self.file.write_text(text, encoding="utf-8", newline="\n")
            return
        notebook = self.with_cells(cells)
        # Both texts are made first, so that a failure changes neither half.
        for file, text in [(file, pairing.render(notebook, file)) for file in self.files]:
            write_whole(file, text)
        if self.paired:
            pairing.sync(self.root, [self.page])

    def create(self, cells: Cells, origin: "Source | None") -> None:
        """Serve Save As, with the front matter and layout of the original if there is one."""
        if origin and origin.plain:
            write_whole(self.file, _plain_text(cells, self.file.suffix))
            return
        notebook, like = new_notebook(metadata={"kernelspec": KERNEL}), ""
        notebook.cells = cells
        if origin and origin.exists():
            notebook = origin.with_cells(cells)
            for file in origin.files:
                if file.suffix == self.file.suffix and file.exists():
                    like = file.read_text(encoding="utf-8")
        write_whole(self.file, pairing.render(notebook, self.file, like))
        if self.page in paired_pages(self.root):
            pairing.sync(self.root, [self.page])


class SourceManager(LargeFileManager):
    """Synchronous, so that no other request comes between a save's check and its write."""

    formats = ""  # jupytext's server extension wraps any manager without this in its own

    def _source(self, path: str) -> Source:
        return Source(Path(self.root_dir), Path(self._get_os_path(path)))

    def get(
        self,
        path: str,
        content: bool = True,
        type: str | None = None,
        format: str | None = None,
        require_hash: bool = False,
    ) -> Model:
        if type != "notebook" or Path(path).suffix not in pairing.FORMATS:
            return super().get(path, content, type, format, require_hash)
        model = super().get(path, False, "file", None, require_hash)
        model.update(type="notebook", mimetype=None)
        if content:
            try:
                notebook = self._source(path).read()
            except pairing.UNREADABLE as error:
                raise HTTPError(409, f"{error} (To see the text: Open With > Editor.)") from error
            notebook.cells = [_for_lab(cell) for cell in notebook.cells]
            ticket = {
                "id": secrets.token_hex(8),
                "path": path.strip("/"),
                "version": _version(_from_lab(notebook.cells)),
            }
            kernel = notebook.metadata.get("kernelspec", KERNEL)
            notebook.metadata = {"kernelspec": kernel, TICKET: ticket}
            model.update(content=notebook, format="json")
        return model

    def save(self, model: Model, path: str = "") -> Model:
        if model.get("type") != "notebook" or Path(path).suffix not in pairing.FORMATS:
            return super().save(model, path)
        path = path.strip("/")
        cells = _from_lab(model["content"]["cells"])
        try:
            self._save_cells(cells, path, model["content"]["metadata"].get(TICKET, {}))
        except (*pairing.UNREADABLE, OSError) as error:
            copy = self._set_aside(cells, path)
            raise HTTPError(409, f"Not saved. {error} This tab's cells are in {copy}.") from error
        return self.get(path, content=False, type="notebook")

    def _save_cells(self, cells: Cells, path: str, ticket: Model) -> None:
        source, version = self._source(path), _version(cells)
        if any(cell.get("attachments") and "attachment:" in cell.source for cell in cells):
            raise ValueError("A text file cannot hold a pasted image. Link to a file instead.")
        # What the tab and the disk held at its last save: a file, as a tab can outlive the server.
        record = Path(self.root_dir, FOLDER, "saves", _digest(ticket))
        opened = [ticket.get("version")] * 2
        in_tab, on_disk = record.read_text("ascii").split() if record.exists() else opened
        if not source.exists():
            if ticket.get("path") == path:
                raise ValueError(f"{path} was moved or deleted after this tab opened it.")
            source.create(cells, self._source(ticket["path"]) if ticket else None)
            return  # the tab stays on its own file
        if version == in_tab and source.file.exists():
            return
        if (found := source.version()) == on_disk:
            source.write(cells)
        elif found != version or not source.file.exists():
            names = " or ".join(file.name for file in source.files)
            raise ValueError(
                f"{names} changed on disk after this tab opened it. "
                "Reload it from the File menu, then copy your edit back in."
            )
        write_whole(record, f"{version} {source.version()}")

    def _set_aside(self, cells: Cells, path: str) -> str:
        """Keep a refused edit in a notebook, which can hold anything and which git ignores."""
        copy = f"{path.rpartition('.')[0]}.unsaved-{_version(cells)[:6]}.ipynb"
        if not self.file_exists(copy):
            notebook = {**new_notebook(metadata={"kernelspec": KERNEL}), "cells": cells}
            write_whole(Path(self._get_os_path(copy)), json.dumps(notebook, indent=1))
        return copy

    def rename_file(self, old_path: str, new_path: str) -> None:
        """Rename both halves of a pair, or the next sync would bring the old name back."""
        old, new = Path(old_path), Path(new_path)
        moves = [(old_path, new_path)]
        if old.suffix == new.suffix and old.suffix in pairing.FORMATS and old != new:
            twins = pairing.twin(old).as_posix(), pairing.twin(new).as_posix()
            if self._source(old_path).paired and self.file_exists(twins[0]):
                if self.exists(twins[1]):
                    raise HTTPError(409, f"File already exists: {twins[1]}")
                moves.append(twins)
        for move in moves:
            super().rename_file(*move)
