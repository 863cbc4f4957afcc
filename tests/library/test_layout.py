"""The library keeps its shape: imports point one way, and old addresses still lead somewhere."""

import ast
import importlib
import re

import pytest

import gaugelib as gl
from gaugelib import paper
from tools.source.pages import ROOT

PACKAGE = ROOT / "gaugelib"
MAY_IMPORT = {
    "geometry": set(),
    "networks": {"geometry"},
    "figures": {"geometry"},
    "io": {"geometry", "files"},
    "auditing": {"geometry", "figures", "files", "_version"},
    "paper": {"geometry", "networks", "files"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def length(files):
    return sum(len(file.read_text(encoding="utf-8").splitlines()) for file in files)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way_and_use_the_engines_door(part):
    for file in (PACKAGE / part).rglob("*.py"):
        for name in filter(lambda name: name.split(".")[0] == "gaugelib", imports(file)):
            assert name != "gaugelib" and name.split(".")[1] in {part, *MAY_IMPORT[part]}, file
            assert "_blocks." not in name or file.parent.name == "_blocks", file


def test_the_reading_path_stays_short():
    text = (ROOT / "book/api.md").read_text(encoding="utf-8")
    path = re.findall(r"`(geometry/\w+\.py)`", text)
    assert len(path) >= 5 and length(PACKAGE / name for name in path) <= 1000


@pytest.mark.parametrize(
    ("old", "function"),
    [
        ("auditing.loading", gl.load_embeddings),
        ("geometry.alignment", gl.cka),
        ("geometry.search", gl.neighbors),
        ("geometry.symmetries", gl.invariance),
        ("paper.cifar_experiment", paper.cifar10),
    ],
)
def test_a_function_is_still_found_in_the_module_that_released_it(old, function):
    assert getattr(importlib.import_module(f"gaugelib.{old}"), function.__name__) is function
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(f"gaugelib.{old}_misspelt")
