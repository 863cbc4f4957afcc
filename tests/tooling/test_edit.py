"""The authors' JupyterLab writes real edits only, and loses none. Each test has a toy book."""

import json
import shutil

import nbformat
import pytest
from tornado.web import HTTPError

from tests.tooling.toybook import edit, make_book, sync_all
from tools.edit import with_defaults
from tools.source.lab_manager import SourceManager
from tools.source.pages import ROOT, paired_pages
from tools.source.pairing import agrees

FIGURE = """
```{code-cell} ipython3
---
mystnb:
  figure:
    caption: "Wrapped
      by hand"
  image: {scale: 1.0}
slideshow: {slide_type: skip}
---
print("figure")
```
"""
README = "---\ntitle:   x\n---\n# Read me  \n\n\n+++\n\n```python\n1 + 1\n```\n\n\n"
SCRIPT = '"""A module."""\n\n# %%\n\n\ndef greet():\n    pass  \n\n'
HALVES = ["book/toy.md", "book/toy.py"]
TASK = "assignments/task.md"


@pytest.fixture
def root(tmp_path):
    make_book(tmp_path)
    page = tmp_path / "book/toy.md"
    page.write_text(page.read_text() + FIGURE)
    assert sync_all(tmp_path) == []
    (tmp_path / "assignments").mkdir()
    shutil.copy(ROOT / "assignments/whitening.md", tmp_path / TASK)
    (tmp_path / "README.md").write_text(README)
    (tmp_path / "script.py").write_text(SCRIPT)
    return tmp_path


class Tab:
    """An open document, with the marks that Lab leaves. Each request meets a restarted server."""

    def __init__(self, root, path):
        self.root, self.path = root, path
        sent = json.dumps(manager(root).get(path, type="notebook")["content"], sort_keys=True)
        self.notebook = json.loads(sent.replace('"scale": 1.0', '"scale": 1'))
        self.notebook["metadata"]["kernelspec"]["display_name"] = "Python 3 (ipykernel)"
        self.notebook["metadata"]["language_info"] = {"name": "python"}
        self.cells = self.notebook["cells"]
        self.cells.append(nbformat.v4.new_code_cell())
        for cell in self.cells:
            cell["metadata"].setdefault("tags", [])
            cell["metadata"].update(editable=True, trusted=True, slideshow={"slide_type": ""})
            cell["metadata"].update(collapsed=True, jupyter={"source_hidden": True})

    def text(self):
        return "\n".join(cell["source"] for cell in self.cells)

    def type(self, old, new):
        cell = next(cell for cell in self.cells if old in cell["source"])
        cell["source"] = cell["source"].replace(old, new, 1)
        return self

    def save(self, path=None):
        model = json.loads(json.dumps({"type": "notebook", "content": self.notebook}))
        manager(self.root).save(model, path or self.path)


def manager(root):
    return SourceManager(root_dir=str(root))


@pytest.fixture(autouse=True)
def _own_signatures(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))


def texts(root):
    files = [*root.rglob("*.md"), *root.rglob("*.py")]
    return {file.relative_to(root).as_posix(): file.read_text(encoding="utf-8") for file in files}


def assert_refused(tab, reason, kept):
    before = texts(tab.root)
    with pytest.raises(HTTPError, match=reason) as refusal:
        tab.save()
    (copy,) = tab.root.rglob("*.ipynb")
    assert copy.name in refusal.value.log_message and kept in copy.read_text(encoding="utf-8")
    assert texts(tab.root) == before


@pytest.mark.parametrize("path", [*HALVES, TASK, "README.md", "script.py"])
def test_saving_without_an_edit_touches_nothing(root, path):
    def stamps():
        return {file: file.stat().st_mtime_ns for file in root.rglob("*")}

    before = stamps()
    Tab(root, path).save()
    assert stamps() == before


@pytest.mark.parametrize(
    ("path", "old", "changed"),
    [
        *[(half, old, HALVES) for half in HALVES for old in ("Toy", "1 + 1", 'print("figure")')],
        (TASK, "to the test", [TASK]),
        ("README.md", "Read me", ["README.md"]),
        ("script.py", "greet", ["script.py"]),
    ],
)
def test_an_edit_changes_its_own_line_and_no_other(root, path, old, changed):
    before = texts(root)
    Tab(root, path).type(old, "new").save()
    assert texts(root) == before | {name: before[name].replace(old, "new", 1) for name in changed}


def test_every_real_source_takes_an_edit_in_one_line(root):
    for file in [*paired_pages(ROOT), *ROOT.glob("assignments/*.md")]:
        path = file.relative_to(ROOT).as_posix()
        shutil.copy(file, root / path)
        Tab(root, path).type("import ", "import  ").save()
        before = file.read_text(encoding="utf-8").split("\n")
        after = (root / path).read_text(encoding="utf-8").split("\n")
        assert sum(old != new for old, new in zip(before, after, strict=True)) == 1, path


def test_cells_can_be_added_moved_tagged_and_deleted(root):
    tab = Tab(root, "book/toy.md")
    title, _, _, figure, _ = tab.cells
    figure["metadata"]["tags"] = ["hide-cell"]
    tab.cells[:] = [figure, title, nbformat.v4.new_markdown_cell("More")]
    tab.save()
    for half in HALVES:
        reopened = Tab(root, half)
        assert reopened.text() == 'print("figure")\n# Toy\nMore\n'
        assert reopened.cells[0]["metadata"]["tags"] == ["hide-cell"]
        assert "Wrapped" in texts(root)[half] and "skip" in texts(root)[half]


def test_a_tab_can_save_again_and_undo(root):
    before, tab = texts(root), Tab(root, "book/toy.md")
    for old, new in [("1 + 1", "2 * 1"), ("2 * 1", "4 / 2"), ("4 / 2", "1 + 1")]:
        tab.type(old, new).save()
        assert all(new in texts(root)[half] for half in HALVES)
    assert texts(root) == before


def test_a_sync_keeps_the_layout_of_the_other_half(root):
    before = texts(root)["book/toy.md"]
    edit(root / "book/toy.py", "1 + 1", "2 * 1")
    assert sync_all(root) == []
    assert texts(root)["book/toy.md"] == before.replace("1 + 1", "2 * 1")


def test_a_sync_after_a_save_knows_which_half_was_edited(root):
    Tab(root, "book/toy.md").type("1 + 1", "2 * 1").save()
    edit(root / "book/toy.py", "2 * 1", "1 + 1")
    assert sync_all(root) == [] and "1 + 1" in texts(root)["book/toy.md"]


@pytest.mark.parametrize(("edited", "opened"), [HALVES, HALVES[::-1]])
def test_opening_shows_an_edit_to_the_other_half(root, edited, opened):
    edit(root / edited, "1 + 1", "2 * 1")
    (root / opened).touch()
    before, tab = texts(root), Tab(root, opened)
    tab.save()
    assert "2 * 1" in tab.text() and texts(root) == before
    tab.type("Toy", "Top").save()
    assert all("2 * 1" in texts(root)[half] and "Top" in texts(root)[half] for half in HALVES)


def test_opening_reports_edits_to_both_halves(root):
    edit(root / "book/toy.md", "Toy", "Top")
    edit(root / "book/toy.py", "1 + 1", "2 * 1")
    with pytest.raises(HTTPError, match="each may hold an edit"):
        Tab(root, "book/toy.md")
    assert "Top" in manager(root).get("book/toy.md", type="file")["content"]


@pytest.mark.parametrize(
    ("opened", "edited"), [*[(a, b) for a in HALVES for b in HALVES], (TASK, TASK)]
)
def test_a_stale_save_is_refused_and_set_aside(root, opened, edited):
    tab = Tab(root, opened)
    edit(root / edited, "assert ", "assert  ")
    before = texts(root)
    tab.save()
    assert texts(root) == before
    assert_refused(tab.type("# ", "# Mine "), "changed on disk", kept="Mine")


@pytest.mark.parametrize("other", HALVES)
def test_the_slower_of_two_tabs_is_refused(root, other):
    slow, quick = Tab(root, "book/toy.md"), Tab(root, other)
    quick.type("1 + 1", "2 * 1").save()
    assert_refused(slow.type("Toy", "Mine"), "changed on disk", kept="Mine")


def test_front_matter_edited_elsewhere_is_kept(root):
    tab = Tab(root, TASK)
    edit(root / TASK, "\nseed: ", "\nseed: 7")
    tab.type("to the test", "to work").save()
    assert "\nseed: 7" in texts(root)[TASK] and "to work" in texts(root)[TASK]


@pytest.mark.parametrize(("old", "new"), [("Toy", "Mine\n\n```"), ("2", "2\n\n# %%\nMine")])
def test_an_edit_that_one_format_cannot_hold_changes_neither_half(root, old, new):
    assert_refused(Tab(root, "book/toy.md").type(old, new), "does not survive", kept="Mine")


def test_a_pasted_image_is_not_dropped(root):
    tab = Tab(root, "book/toy.md").type("Toy", "![](attachment:a.png)")
    tab.cells[0]["attachments"] = {"a.png": {"image/png": "TWluZQ=="}}
    assert_refused(tab, "pasted image", kept="TWluZQ==")


def test_a_deleted_file_is_not_brought_back(root):
    tab = Tab(root, TASK).type("to the test", "Mine")
    (root / TASK).unlink()
    assert_refused(tab, "moved or deleted", kept="Mine")


def test_save_as_makes_a_whole_source(root):
    Tab(root, TASK).save("assignments/new.md")
    Tab(root, "book/toy.py").save("book/new.md")
    assert texts(root)["assignments/new.md"] == texts(root)[TASK]
    assert texts(root)["book/new.md"] == texts(root)["book/toy.md"] and agrees(root / "book/new.md")


def test_renaming_moves_both_halves_and_the_tab_goes_on(root):
    tab = Tab(root, "book/toy.md")
    tab.type("Toy", "Top").save()
    manager(root).rename("book/toy.md", "book/new.md")
    tab.type("Top", "Tip").save("book/new.md")
    assert sorted(file.name for file in root.glob("book/*.??")) == ["new.md", "new.py"]
    assert "Tip" in texts(root)["book/new.py"]


def test_an_ordinary_notebook_is_not_paired(root):
    before = texts(root)
    path = manager(root).new_untitled("book", type="notebook")["path"]
    manager(root).save(manager(root).get(path), path)
    assert texts(root) == before


def test_an_argument_replaces_our_default():
    arguments = with_defaults(["--LabApp.default_url=/lab", "--no-browser"])
    assert [a for a in arguments if "default_url" in a] == ["--LabApp.default_url=/lab"]
    assert "--no-browser" in arguments
