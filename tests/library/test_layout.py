"""The library keeps its shape: imports point one way."""

import ast

import pytest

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


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way_and_use_the_engines_door(part):
    for file in (PACKAGE / part).rglob("*.py"):
        for name in filter(lambda name: name.split(".")[0] == "gaugelib", imports(file)):
            assert name != "gaugelib" and name.split(".")[1] in {part, *MAY_IMPORT[part]}, file
            assert "_blocks." not in name or file.parent.name == "_blocks", file
