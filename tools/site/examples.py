"""A Sphinx extension that makes each docstring's examples run when pasted into a fresh Python.

The doctests get their imports from ``conftest.py``, and share names within a docstring.
"""

import ast
import builtins
import doctest
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging

IMPORTS = {
    "plt": "import matplotlib.pyplot as plt",
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "torch": "import torch",
    "gl": "import gaugelib as gl",
    "figures": "from gaugelib import figures",
    "networks": "from gaugelib import networks",
    "paper": "from gaugelib import paper",
}


def _names(statements: list[doctest.Example]) -> tuple[set[str], set[str]]:
    """Return the names that the statements need from outside, and those that they define."""
    needed: set[str] = set()
    defined = set(dir(builtins))
    for statement in statements:
        read, bound = set(), set()
        for node in ast.walk(tree := ast.parse(statement.source)):
            match node:
                case ast.Name(id=name, ctx=ast.Load()):
                    read.add(name)
                case ast.Name(id=name) | ast.arg(arg=name):
                    bound.add(name)
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    bound.add(name)
                case ast.ExceptHandler(name=str(name)):
                    bound.add(name)
                case ast.alias(name=name, asname=alias):
                    bound.add(alias or name.partition(".")[0])
        match tree.body:
            case [ast.Assign(targets=[ast.Name(id=name)])]:  # `H = H + 1` needs an earlier H
                needed |= ({name} & read) - defined
        defined |= bound
        needed |= read - defined
    return needed, defined - set(dir(builtins))


def _as_typed(statement: doctest.Example) -> str:
    lines = statement.source.splitlines()
    # At a prompt, only an empty line ends a loop or a definition.
    if any(hasattr(node, "body") for node in ast.parse(statement.source).body) and lines[-1]:
        lines.append("")
    return ">>> " + "\n... ".join(lines) + "\n" + statement.want


def standing_alone(example: str, earlier: list[str]) -> str:
    """Put before ``example`` its imports, and those of the ``earlier`` examples that it needs."""
    parse = doctest.DocTestParser().get_examples
    statements = parse(example)
    for before in map(parse, reversed(earlier)):
        if _names(statements)[0] & _names(before)[1]:
            statements = before + statements
    needed = _names(statements)[0]
    if unknown := sorted(needed - IMPORTS.keys()):
        raise ValueError(f"an example uses {', '.join(unknown)} without defining or importing it")
    imports = [f">>> {line}\n" for name, line in IMPORTS.items() if name in needed]
    return "".join([*imports, *map(_as_typed, statements)]).rstrip("\n")


def _complete_examples(app: Sphinx, domain: str, kind: str, docstring: nodes.Element) -> None:
    earlier: list[str] = []
    for block in docstring.findall(nodes.doctest_block):
        if block.get("stands_alone"):  # a method's example, met again in its class
            continue
        example = block.astext()
        try:
            block.rawsource = standing_alone(example, earlier)
        except ValueError as fault:
            logging.getLogger(__name__).warning(str(fault), location=block)
        block[:] = [nodes.Text(block.rawsource)]
        block["stands_alone"] = True
        earlier.append(example)


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("object-description-transform", _complete_examples)
    return {"parallel_read_safe": True}
