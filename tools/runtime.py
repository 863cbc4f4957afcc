"""Fetch what the site runs Python with, ahead of a build: ``python -m tools.runtime``."""

import sys

from tools.site.browser.bundle import runtime_files
from tools.site.packages import Unavailable, WrongHash

if __name__ == "__main__":
    try:
        runtime_files()
    except (Unavailable, WrongHash) as error:
        sys.exit(str(error))
