"""Start JupyterLab on the sources of the pages and assignments: ``python -m tools.edit``."""

import json
import os
import sys
from pathlib import Path

from jupyterlab.labapp import LabApp

from tools.notebooks.gpus import no_gpu
from tools.source.lab_manager import FOLDER
from tools.source.pages import ROOT

VIEWERS = dict.fromkeys(["markdown", "python"], "Jupytext Notebook")
OPTIONS = {
    "--ServerApp.root_dir": ROOT,
    "--ServerApp.contents_manager_class": "tools.source.lab_manager.SourceManager",
    "--LabApp.user_settings_dir": ROOT / FOLDER / "settings",
    "--LabApp.default_url": "/lab/tree/book/index.md",
}


def prefer_notebooks(settings: Path) -> None:
    """Open Markdown and Python as notebooks, unless the author has settings for this already."""
    file = settings / "@jupyterlab" / "docmanager-extension" / "plugin.jupyterlab-settings"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"defaultViewers": VIEWERS}), encoding="utf-8")


def with_defaults(arguments: list[str]) -> list[str]:
    """Add our options, but not one that was given: Jupyter refuses an option that comes twice."""
    given = {argument.partition("=")[0] for argument in arguments}
    return [f"{name}={value}" for name, value in OPTIONS.items() if name not in given] + arguments


if __name__ == "__main__":
    # Settings and open tabs of the checkout's own, so that other projects are unaffected.
    prefer_notebooks(ROOT / FOLDER / "settings")
    os.environ.setdefault("JUPYTERLAB_WORKSPACES_DIR", str(ROOT / FOLDER / "workspaces"))
    os.environ.update(no_gpu())
    LabApp.launch_instance(with_defaults(sys.argv[1:]))
