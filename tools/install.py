"""Make .venv, or add to it: ``python -m tools.install [EXTRA ...]``.

This file runs on any Python, even 2.7, to say which one is needed. Hence its type comments.
"""

import os
import platform
import subprocess
import sys
import sysconfig

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
VENV = os.path.join(ROOT, ".venv")
PYTHON = os.path.join(VENV, *(["Scripts", "python.exe"] if os.name == "nt" else ["bin", "python"]))
OLDEST = (3, 11)
#: Where PyPI has wheels of torch 2.6 or later.
SUPPORTED = ["linux-x86_64", "linux-aarch64", "macosx-arm64", "win-amd64"]
NO_TORCH = {
    "macosx-x86_64": "an Intel Mac: work in a Linux container or virtual machine, or, if this Mac "
    "has Apple silicon, install the arm64 build of Python",
    "win-arm64": "Windows on ARM: work in WSL, or install the x64 build of Python",
    "win32": "32-bit Python: install the 64-bit build of Python",
}


def this_platform():
    # type: () -> str
    """Name what this Python is built for, which under emulation is not the hardware."""
    if sys.platform == "darwin":
        return "macosx-" + platform.machine()  # sysconfig would say universal2
    name = sysconfig.get_platform()
    if name.startswith("linux") and "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or ""):
        return name + " with musl"
    return name + " with 32-bit Python" if name in SUPPORTED and sys.maxsize < 2**32 else name


def obstacle(version, system):
    # type: (tuple[int, int], str) -> str | None
    """Say in one sentence why the book cannot be installed, and what to do."""
    if system not in SUPPORTED:
        other = system + ": work in a 64-bit Debian or Ubuntu container or virtual machine"
        return "PyPI has no current PyTorch for %s." % NO_TORCH.get(system, other)
    if version < OLDEST:
        return (
            "The book needs Python %d.%d or later, and this is %d.%d: install a newer one from "
            "python.org and use that, as in `make lab PYTHON=python3.13`." % (OLDEST + version)
        )
    return None


def venv_works():
    # type: () -> bool
    """Is .venv a whole environment, of a Python that is still there and is supported?"""
    probe = (
        "import sys; from tools.install import obstacle, this_platform\n"
        "sys.exit(bool(obstacle(sys.version_info[:2], this_platform())))"
    )
    activate = os.path.join(os.path.dirname(PYTHON), "activate")  # the last thing that venv writes
    try:
        return os.path.exists(activate) and subprocess.call([PYTHON, "-c", probe], cwd=ROOT) == 0
    except OSError:
        return False


def main():
    # type: () -> int | str
    problem = obstacle(sys.version_info[:2], this_platform())
    if problem is None:
        from tools.installer import environment

        return environment.main(sys.argv[1:])
    if venv_works():  # it was made with another Python, which need not be named again
        return subprocess.call([PYTHON, "-m", "tools.install"] + sys.argv[1:], cwd=ROOT)
    return problem


if __name__ == "__main__":
    sys.exit(main())
