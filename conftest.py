"""Hands every page with code to nbval, and gives the doctests their usual imports."""

import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import nbformat
import psutil
import pytest
from nbval.plugin import IPyNbFile

from tools.notebooks.gpus import no_gpu
from tools.site.hub import missing_models, why_missing
from tools.source.pages import cells_of, has_code, models_of, read_page, sources
from tools.trials import try_other_settings

# A page's .py half is a notebook, not a module to import for doctests.
collect_ignore_glob = ["book/*.py", "*.ipynb"]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers() -> int:
    """One process of one thread for each core, if each can have a pretrained model's 4 GB."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    return max(1, min(joblib.cpu_count(), psutil.virtual_memory().available // 2**32))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Begin with the long files, since one that began last would leave the other cores idle."""

    @cache
    def turn(file: Path) -> int:
        if file.suffix == ".md":
            return 0 if models_of(cells_of(file)) else 1
        return 2

    items.sort(key=lambda item: turn((item.getparent(Page) or item).path))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    root = parent.config.rootpath
    if (
        file_path.suffix != ".md"
        or file_path not in sources(root, ".md")
        or not has_code(file_path)
    ):
        return None
    return Page.from_parent(parent, path=file_path)


class Page(pytest.File):
    """A Markdown page, so that ``pytest book/digits.md`` selects its cells."""

    def setup(self) -> None:
        _do_without(list(missing_models(self.path).values()), self.path.name)
        # nbval's kernel takes this process's environment. Other tests may still use a GPU.
        patch = pytest.MonkeyPatch()
        self.addfinalizer(patch.undo)
        for name, value in no_gpu().items():
            patch.setenv(name, value)

    def collect(self) -> list[pytest.Collector | pytest.Item]:
        # nbval gets the page as written, claims and all, and runs it in its own empty folder.
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.config.add_cleanup(folder.cleanup)
        notebook = Path(folder.name, f"{self.path.stem}.ipynb")
        nbformat.write(read_page(self.path.read_text(encoding="utf-8"), ".md"), notebook)
        return [
            IPyNbFile.from_parent(self, path=notebook, nodeid=self.nodeid),
            pytest.Function.from_parent(
                self, name="readers_notebook", callobj=lambda: try_other_settings(self.path)
            ),
        ]


def _do_without(models: list[str], who: str) -> None:
    if models:
        reason = f"{who} needs {', '.join(models)}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("hub"):
        _do_without(list(filter(None, map(why_missing, marker.args))), item.name)
    if item.get_closest_marker("cifar10"):
        from gaugelib.paper.cifar_data import read_split

        if read_split("test") is None:
            reason = "needs the CIFAR-10 images: run `gaugelib download cifar10`"
            # Whoever names a data folder in CI means these tests to run.
            expected = os.environ.get("CI") and os.environ.get("GAUGELIB_DATA")
            (pytest.fail if expected else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def _doctest_imports(request: pytest.FixtureRequest, doctest_namespace: dict[str, Any]) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        import numpy as np
        import torch

        import gaugelib as gl
        from gaugelib import networks, paper

        doctest_namespace.update(np=np, torch=torch, gl=gl, networks=networks, paper=paper)
