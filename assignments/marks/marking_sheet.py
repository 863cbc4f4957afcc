"""A page for each written question, on which students' text stays text."""

import base64
import html
import re
import secrets
from importlib import metadata
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from assignments.authoring.editions import heading
from assignments.authoring.source import Assignment, Question, role
from assignments.intake.submissions import Bundle, Cell
from assignments.marks import written_answers

PAGE = Path(__file__).with_suffix(".html")
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/svg+xml")
#: People write an HTML tag to give a picture a size.
IMAGE_TAG = re.compile(r"""<img\b[^<>]*?\bsrc=["']([^"'<>]+)["'][^<>]*>""", re.I)
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def mathjax() -> Path:
    """Return the script that the pages expect beside them, as ``mathjax.js``."""
    try:
        package = metadata.distribution("sphinx-mathjax-offline")
    except metadata.PackageNotFoundError as error:
        raise ValueError('the marking sheets need MathJax: pip install ".[grading]"') from error
    return Path(str(package.locate_file("sphinx-mathjax-offline/static/mathjax/tex-svg-full.js")))


def page(
    assignment: Assignment,
    question: Question,
    work: dict[str, list[Cell]],
    other_files: dict[str, list[str]],
) -> str:
    """Return a question's rubric, and a section for every submission in ``other_files``."""
    found, sections = written_answers.find(assignment, question, work), []
    # None is left out, or marks typed down the gradebook's column would slip by a row.
    for name, others in other_files.items():
        if name not in found:
            body = _remark("No notebook could be read: see the gradebook.")
        elif (cells := found[name]) is None:
            body = _remark("The question was not found: look in the notebook.")
        else:
            body = "".join(map(_cell, cells)) or _remark("Left blank.")
        if others:
            more = f" and {len(others) - 10} more" * (len(others) > 10)
            body += _remark(f"Also handed in: {', '.join(others[:10])}{more}")
        sections.append(
            f'<section><h2>{html.escape(name)}</h2><div class="answer">{body}</div></section>'
        )
    model = [c.source for c in question.cells if (c.cell_type, role(c)) == ("markdown", "solution")]
    return Template(PAGE.read_text(encoding="utf-8")).substitute(
        nonce=secrets.token_hex(16),
        title=html.escape(heading(question)),
        column=question.name,
        prompt=_markdown(question.cells[0].source.partition("\n")[2], {}),
        model=_markdown("\n\n".join(model), {}),
        rubric=_markdown(question.text("rubric"), {}),
        answers="\n".join(sections),
    )


def _remark(text: str) -> str:
    return f'<p class="remark">{html.escape(text)}</p>'


def _cell(cell: Cell) -> str:
    if cell.kind == "markdown":
        shown = _markdown(cell.source, cell.images)
    else:
        shown = f'<pre class="code">{html.escape(cell.source)}</pre>'
        shown += "".join(map(_output, cell.images.values()))
    return shown + "".join(map(_output, cell.outputs))


def _output(bundle: Bundle) -> str:
    for kind in filter(bundle.__contains__, PICTURES):
        data = bundle[kind]
        if "<" in data:  # SVG is stored as text; as an image, it can run and fetch nothing
            data = base64.b64encode(data.encode(errors="replace")).decode()
        return _picture(f"data:{kind};base64,{''.join(data.split())}")
    for kind in filter(bundle.__contains__, ("text/latex", "text/markdown")):
        return _markdown(bundle[kind], {})
    text = bundle.get("text/plain", "")
    if not text or text.startswith("<IPython."):  # the name of an object, and not its content
        text = bundle.get("text/html") or text or "[Something that only the notebook can show.]"
    return f"<pre>{html.escape(COLOUR_CODE.sub('', text))}</pre>"


def _picture(address: str) -> str:
    return f'<img src="{html.escape(address)}" alt="A picture from the notebook">'


def _markdown(text: str, images: dict[str, Bundle]) -> str:
    unused = dict(images)
    text = IMAGE_TAG.sub(r"![](<\1>)", text)
    shown = MARKDOWN.render(text, {"images": images, "unused": unused})
    return shown + "".join(map(_output, unused.values()))


def _image(_: Any, tokens: list[Token], index: int, __: Any, env: dict[str, Any]) -> str:
    address, caption = str(tokens[index].attrs["src"]), html.escape(tokens[index].content)
    name = unquote(address).removeprefix("attachment:")
    name = name if name in env["images"] else name.rpartition("/")[2]
    if address.startswith(tuple(f"data:{kind};" for kind in PICTURES)):
        shown = _picture(address)
    elif name in env["images"]:
        env["unused"].pop(name, None)
        shown = _output(env["images"][name])
    else:
        shown = f"<mark>[A picture not in the notebook: {html.escape(unquote(address))}]</mark>"
    return f'{shown} <span class="remark">{caption}</span>'


def _formula(_: Any, tokens: list[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    kind = "formula" if token.type == "math_inline" else "formula display"
    return f'<span class="{kind}">{html.escape(token.content)}</span>'


# Links stay as they were typed, so that nothing is hidden and nothing leads away.
MARKDOWN = MarkdownIt("js-default").disable(["link", "autolink", "reference"])
MARKDOWN.use(dollarmath_plugin, double_inline=True, allow_labels=False).use(amsmath_plugin)
MARKDOWN.add_render_rule("image", _image)
for _rule in ("math_inline", "math_inline_double", "math_block", "amsmath"):
    MARKDOWN.add_render_rule(_rule, _formula)
