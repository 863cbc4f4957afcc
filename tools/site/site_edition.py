"""A Sphinx extension that makes the site's edition of a page: predictions, stubs, and no claims.

``book/_static/predict.js`` does the covering, and ``book/_static/your-turn/`` makes a stub an
editor. Without them, a page is simply whole.
"""

import html
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from tools.source.activities import Choice, Prediction, YourTurn

PANEL = '<div class="your-turn-panel" data-stub="{stub}" data-checks="{checks}"></div>'


def _html(markup: str) -> nodes.raw:
    return nodes.raw("", markup, format="html")


def _box(title: str, *children: nodes.Node, classes: list[str]) -> nodes.admonition:
    return nodes.admonition("", nodes.title("", title), *children, classes=classes)


def _code(source: str) -> nodes.literal_block:
    return nodes.literal_block(source, source, language="python")


class Predict(SphinxDirective):
    """A question whose choices unfold to their feedback, which needs no script."""

    has_content = True

    def run(self) -> list[nodes.Node]:
        try:
            prediction = Prediction.parse("\n".join(self.content))
        except ValueError as fault:
            raise self.error(str(fault)) from fault
        question = self.parse_text_to_nodes(prediction.question)
        choices = nodes.bullet_list("", *map(self._item, prediction.choices))
        return [_box("Predict", *question, choices, classes=["predict"])]

    def _item(self, choice: Choice) -> nodes.list_item:
        return nodes.list_item(
            "",
            _html("<details><summary>"),
            *self.parse_text_to_nodes(choice.text),
            _html("</summary>"),
            *self.parse_text_to_nodes(f"**{choice.verdict}** {choice.feedback}"),
            _html("</details>"),
            classes=["right" if choice.right else "wrong"],
        )


def _your_turn(source: str) -> nodes.container:
    turn = YourTurn.parse(source)
    panel = PANEL.format(stub=html.escape(turn.stub), checks=html.escape(turn.forgiving_checks))
    how = nodes.paragraph("", "The notebook runs the same checks. They name the likely mistake.")
    checks = _box("The checks", how, _code(turn.checks), classes=["dropdown", "note"])

    def solution(title: str) -> nodes.admonition:
        return _box(title, _code(turn.solution), classes=["dropdown", "tip"])

    return nodes.container(
        "",
        _code(turn.stub),
        addnodes.only("", _html(panel), checks, solution("Show solution"), expr="html"),
        addnodes.only("", solution("A solution"), expr="not html"),
        classes=["your-turn-cell"],
    )


def _rewrite_cells(app: Sphinx, doctree: nodes.document) -> None:
    for cell in list(doctree.findall(nodes.container)):
        tags = cell.get("cell_metadata", {}).get("tags", [])
        if "claims" in tags:
            cell.parent.remove(cell)
        elif "your-turn" in tags:
            source = next(cell.findall(nodes.literal_block)).astext()
            cell.parent.replace(cell, _your_turn(source))


def _mark_what_follows(app: Sphinx, doctree: nodes.document, name: str) -> None:
    """Wrap all that follows each question, since any later sentence may give its answer away."""
    if app.builder.format != "html":
        return
    questions = [box for box in doctree.findall(nodes.admonition) if "predict" in box["classes"]]
    for number, node in enumerate(questions, start=1):
        while (parent := node.parent) is not doctree:
            start = parent.index(node) + 1
            if later := parent[start:]:
                classes = ["after-predict", f"after-predict-{number}"]
                parent[start:] = [nodes.container("", *later, classes=classes)]
            node = parent


def _offer_no_source(app: Sphinx, name: str, _: str, context: dict[str, Any], doctree: Any) -> None:
    for button in context.get("header_buttons", []):
        if button.get("label") == "download-buttons":
            button["buttons"] = [each for each in button["buttons"] if each["type"] != "link"]


def _withdraw_sources(app: Sphinx, error: Exception | None) -> None:
    """The sources hold the claims, and so every answer. The theme copies them in any case."""
    shutil.rmtree(Path(app.outdir) / "_sources", ignore_errors=True)


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("predict", Predict)
    app.connect("doctree-read", _rewrite_cells, priority=100)
    app.connect("doctree-resolved", _mark_what_follows, priority=900)
    app.connect("html-page-context", _offer_no_source, priority=900)
    app.connect("build-finished", _withdraw_sources)
    return {"parallel_read_safe": True}
