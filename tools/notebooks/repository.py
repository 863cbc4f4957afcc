"""Which GitHub repository is being built, if any, and the addresses that follow from it."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

#: Colab opens only what is in a repository, so the workflow pushes the notebooks to this branch.
NOTEBOOK_BRANCH = "notebooks"
REMOTE = re.compile(r"(?:\w+://)?(?:[^/]*@)?github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")


@dataclass(frozen=True)
class Repository:
    """``owner/name``, and the commit if it is known to be published."""

    name: str
    commit: str | None = None

    @property
    def url(self) -> str:
        return f"https://github.com/{self.name}"

    def requirement(self, extras: str = "") -> str:
        """What pip needs to install gaugelib. An archive asks for no git on the reader's side."""
        return f"gaugelib{extras} @ {self.url}/archive/{self.commit or 'HEAD'}.zip"

    def colab(self, notebook: str) -> str:
        file = f"{self.name}/blob/{NOTEBOOK_BRANCH}/{notebook}"
        return f"https://colab.research.google.com/github/{file}"


def find_repository(root: Path) -> Repository | None:
    """Ask GitHub Actions, and then the remote ``origin``. Credentials in a remote are dropped."""
    if name := os.environ.get("GITHUB_REPOSITORY"):
        return Repository(name, os.environ.get("GITHUB_SHA"))
    if shutil.which("git") is None or not (root / ".git").exists():
        return None
    command = ["git", "config", "--get", "remote.origin.url"]
    origin = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
    return Repository(found[1]) if (found := REMOTE.fullmatch(origin)) else None
