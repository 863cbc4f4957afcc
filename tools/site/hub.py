"""Pages that need pretrained models, on a machine that may not reach the model hub.

The cell that loads a model names it in its ``hub_models`` metadata. As a Sphinx extension, this
builds a page whose models cannot be had without running it, and says so at the top. A build for
publishing fails instead.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.config import Config

from tools.site.publishing import for_publishing
from tools.source.pages import cells_of, models_of, sources

#: The pages assert on these models' outputs, so each is loaded as it was at one commit.
REVISIONS = {
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
WEIGHTS = ["config.json", "model.safetensors"]
#: Without these, transformers makes a tokenizer that knows no words, and raises nothing.
TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]
FILES = {
    "distilbert/distilgpt2": WEIGHTS + TOKENIZER,
    "sentence-transformers/all-MiniLM-L6-v2": WEIGHTS + TOKENIZER,
    "timm/resnet18.a1_in1k": WEIGHTS,
}
NOTICE = """
:::{{admonition}} This page was built without its results
:class: warning

It needs {models} from huggingface.co, which could not be reached. The text and the code are all
here, but no cell has been run, so the figures and outputs are missing. Build the book again with a
connection; once downloaded, models are kept and work offline.
:::
"""


@cache
def why_missing(model: str) -> str | None:
    """Download what the cache lacks of a model. If that fails, name the file and the cause."""
    import huggingface_hub as hub

    for file in FILES[model]:
        try:
            hub.hf_hub_download(model, file, revision=REVISIONS[model])
        except Exception as error:  # each HTTP client that the hub has used raises its own kinds
            cause = error.__cause__ or error  # the hub words every failure as a lost connection
            return f"{model} ({file}: {type(cause).__name__}: {' '.join(str(cause).split())})"
    return None


def missing_models(page: Path) -> dict[str, str]:
    """Map each model that a page needs, and that cannot be had whole, to the reason."""
    return {model: reason for model in models_of(cells_of(page)) if (reason := why_missing(model))}


def _exclude_from_execution(app: Sphinx, config: Config) -> None:
    unrunnable = []
    for page in sources(Path(app.srcdir), ".md"):
        if missing := missing_models(page):
            if for_publishing():
                raise SystemExit(
                    f"error: {page.name} needs {', '.join(missing.values())}\n"
                    "A build for publishing needs every result. Run it again when the hub answers."
                )
            unrunnable.append(page.name)
    # Sphinx rereads every page when this setting changes, so the notice goes when the hub returns.
    config.nb_execution_excludepatterns = [*config.nb_execution_excludepatterns, *unrunnable]
    if unrunnable:
        # Not a warning, which would fail the build. Last, where it will be seen.
        message = f"Built without results, for want of a pretrained model: {', '.join(unrunnable)}"
        app.connect("build-finished", lambda *_: print(message), priority=999)


def _add_notice(app: Sphinx, docname: str, source: list[str]) -> None:
    if missing := missing_models(Path(app.env.doc2path(docname))):
        print(f"\n{docname} is built without results: could not get {', '.join(missing.values())}")
        notice = NOTICE.format(models=" and ".join(f"`{model}`" for model in missing))
        source[0] = re.sub(r"(?m)^# .*\n", lambda title: title[0] + notice, source[0], count=1)


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", _exclude_from_execution)
    app.connect("source-read", _add_notice)
    return {"parallel_read_safe": True}
