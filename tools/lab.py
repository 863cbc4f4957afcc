"""Open the reader's own copies of the notebooks in JupyterLab: ``python -m tools.lab``."""

import argparse
import os
from pathlib import Path

from jupyterlab.labapp import LabApp

from assignments.authoring.coursework import FRESH_COPY, Outcome
from tools.notebooks.gpus import hide_a_faulty_gpu
from tools.notebooks.workbook import CONTENTS, fill
from tools.source.pages import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.lab",
        description=__doc__,
        epilog="Other arguments go to JupyterLab.",
        allow_abbrev=False,
    )
    parser.add_argument("--folder", type=Path, default=ROOT / "my-notebooks", help="where to work")
    options, for_jupyter = parser.parse_known_args()
    folder = options.folder.resolve()
    try:
        outcomes = fill(ROOT, folder)
    except OSError as error:
        parser.exit(1, f"error: could not write the notebooks to {folder}: {error}\n")
    for name, outcome in outcomes.items():
        if outcome is Outcome.OUTDATED:
            print(f"{name} {outcome.value}.")
    print(
        f"Your notebooks are in {folder}\nYour work is never overwritten. {FRESH_COPY}", flush=True
    )
    hide_a_faulty_gpu()
    # This turns off jupyterlab-myst, if it is installed: it shows a fold's mathematics as raw TeX.
    configuration = [str(ROOT / "tools/notebooks/jupyter"), os.environ.get("JUPYTER_CONFIG_PATH")]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, configuration))
    LabApp.launch_instance(
        [
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{CONTENTS}",
            # Its own tabs and layout, so that the reader's other projects are unaffected.
            f"--LabApp.workspaces_dir={folder / '.workspaces'}",
            *for_jupyter,
        ]
    )


if __name__ == "__main__":
    main()
