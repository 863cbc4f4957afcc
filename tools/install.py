"""Make .venv, or add to it: ``python -m tools.install [EXTRA ...]``."""

import subprocess
import sys

from tools.installer.machine import PYTHON, ROOT, obstacle, venv_works


def main() -> "int | str":
    problem = obstacle()
    if problem is None:
        from tools.installer import environment  # which an older Python cannot import

        return environment.main(sys.argv[1:])
    if venv_works():  # it was made with another Python, which need not be named again
        return subprocess.call([str(PYTHON), "-m", "tools.install", *sys.argv[1:]], cwd=ROOT)
    return problem


if __name__ == "__main__":
    sys.exit(main())
