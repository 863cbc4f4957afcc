"""The checks on the book can fail, and syncing loses nothing. Each test has a toy checkout."""

import re
import shutil
import subprocess
import textwrap

import pytest

from tests.tooling.toybook import edit, make_book, make_checkout, run, sync_all
from tools.site.freshness import library_fingerprint
from tools.source.pairing import agrees


@pytest.fixture
def root(tmp_path):
    return make_book(tmp_path)


def commit(root):
    identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "book"], ["commit", "-m", "pages"]):
        subprocess.run(["git", *identity, *command], cwd=root, check=True, capture_output=True)


def test_a_sound_book_passes_and_its_pages_see_no_gpu_though_later_tests_do(tmp_path):
    root = make_checkout(tmp_path)
    look = "import os\nassert os.environ['CUDA_VISIBLE_DEVICES'] == '{}'\n"
    edit(root / "book/toy.md", "two = 1 + 1", look.format(-1) + "two = 1 + 1")
    sync_all(root)
    later = "def test_later():\n" + textwrap.indent(look.format(0), "    ")
    (root / "tests/test_later.py").write_text(later)
    done = run(root, "-m", "pytest", "-rA", CUDA_VISIBLE_DEVICES="0")
    assert done.returncode == 0, done.stdout
    passed = re.findall(r"(?m)^PASSED \S+::(\w+)", done.stdout)
    assert passed.index("Cell") < passed.index("readers_notebook") < passed.index("test_later")
    assert "test_pair_agrees" in passed


def test_a_false_assert_a_stale_pair_and_an_unlisted_page_each_fail_the_run(tmp_path):
    root = make_checkout(tmp_path)
    edit(root / "book/toy.md", "== 2", "== 3")
    sync_all(root)
    edit(root / "book/toy.py", "1 + 1", "2 * 1")
    (root / "book/new.md").write_text("# New\n")
    done = run(root, "-m", "pytest", "-k", "not readers_notebook")
    assert done.returncode == 1
    assert sorted(re.findall(r"(?m)^FAILED \S+::(\w+)", done.stdout)) == [
        "Cell",
        "test_every_page_is_in_the_table_of_contents",
        "test_pair_agrees",
    ]


@pytest.mark.parametrize("change", [("1 + 1", "2 * 1"), ("# Toy", "# Top"), ("-input", "-cell")])
@pytest.mark.parametrize(("edited", "other"), [(".md", ".py"), (".py", ".md")])
def test_an_edit_to_either_half_is_carried_over_whichever_is_newer(root, edited, other, change):
    page = root / "book/toy.md"
    edit(page.with_suffix(edited), *change)
    page.with_suffix(other).touch()
    assert not agrees(page)
    assert sync_all(root) == []
    assert agrees(page) and change[1] in page.with_suffix(other).read_text()


def test_two_edits_are_both_kept(root):
    edit(root / "book/toy.md", "# Toy", "# Top")
    edit(root / "book/toy.py", "1 + 1", "2 * 1")
    (problem,) = sync_all(root)
    assert "each may hold an edit" in problem
    assert "# Top" in (root / "book/toy.md").read_text()
    assert "2 * 1" in (root / "book/toy.py").read_text()


def test_in_a_fresh_clone_the_commit_tells_which_half_was_edited(root):
    commit(root)
    shutil.rmtree(root / "_build")
    edit(root / "book/toy.py", "1 + 1", "2 * 1")
    assert sync_all(root) == []
    assert "2 * 1" in (root / "book/toy.md").read_text()


def test_undoing_a_committed_change_counts_as_an_edit(root):
    for half in ("toy.md", "toy.py"):
        edit(root / "book" / half, "1 + 1", "2 * 1")
    commit(root)
    edit(root / "book/toy.md", "2 * 1", "1 + 1")
    assert sync_all(root) == []
    assert "1 + 1" in (root / "book/toy.py").read_text()


def test_upgrading_or_adding_a_dependency_changes_the_execution_cache(tmp_path, monkeypatch):
    def key():
        return library_fingerprint(tmp_path / "package", tmp_path / "data")

    def with_version(version):
        info = tmp_path / version / f"toy-{version}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: toy\nVersion: {version}\n")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(info.parent)
            return key()

    before = key()
    assert len({before, with_version("1.0"), with_version("1.1")}) == 3 and key() == before


def test_the_execution_cache_is_keyed_on_the_library_and_the_data(tmp_path):
    package, data = tmp_path / "package", tmp_path / "data"
    seen = set()
    for path, text in [
        (package / "a.py", "one"),
        (package / "a.py", "two"),
        (data / "cifar-10-batches-bin/test_batch.bin", ""),
        (package / "__pycache__/a.pyc", "ignored"),
    ]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        seen.add(library_fingerprint(package, data))
    assert len(seen) == 3
