"""The rules that keep the three packages apart."""

import ast
import graphlib
import sys
from collections import Counter

from tools.source.pages import ROOT


def modules(*packages):
    """Map the dotted name of each module to its file."""
    files = [file for package in packages for file in (ROOT / package).rglob("*.py")]
    return {".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in files}


def imports(file):
    """Name all that a file imports, within its functions too."""
    found = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


def imported_by(*packages):
    return {name for file in modules(*packages).values() for name in imports(file)}


def top_level(names):
    return {name.partition(".")[0] for name in names}


def test_no_two_modules_share_a_name():
    names = Counter(file.stem for file in modules("gaugelib", "assignments", "tools").values())
    assert {name for name, count in names.items() if count > 1} <= {"__init__", "__main__"}


def test_the_library_needs_neither_other_package_and_the_grader_no_tools():
    assert not top_level(imported_by("gaugelib")) & {"assignments", "tools"}
    assert "tools" not in top_level(imported_by("assignments"))


def test_the_tools_take_from_the_assignments_through_one_module():
    taken = {name for name in imported_by("tools") if name.startswith("assignments")}
    assert len({name.rpartition(".")[0] for name in taken}) == 1, taken


def test_the_installer_needs_only_the_standard_library():
    needed = imported_by("tools/installer") | imports(ROOT / "tools/install.py")
    outside = {name for name in needed if not name.startswith("tools.installer.")}
    assert top_level(outside) <= sys.stdlib_module_names


def test_the_tools_import_each_other_in_no_circle():
    tools = modules("tools")
    graph = {}
    for name, file in tools.items():
        taken = imports(file)
        graph[name] = tools.keys() & (taken | {each.rpartition(".")[0] for each in taken})
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()  # which raises, and names the circle
