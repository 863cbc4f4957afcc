"""Finds and ends every process that one submission started."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterable

import psutil

#: Set to a value of its own in each submission's environment, which its processes inherit.
MARKER = "GAUGELIB_GRADING"
PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """On Linux, become the parent of descendants that lose theirs, so that none slips away."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def is_alive(process: psutil.Process) -> bool:
    """Return whether a process has yet to end."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def descendants(root: psutil.Process) -> list[psutil.Process]:
    """Return a process's children, theirs, and so on; none if it has ended."""
    try:
        return root.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def memory(family: Iterable[psutil.Process]) -> int:
    """Return the resident bytes of some processes."""
    total = 0
    for process in family:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def end_family(root: psutil.Process, marker: str | None) -> None:
    """Kill the descendants of ``root``, and orphans that carry its marker, but not ``root``."""
    # On Windows, a virtual environment's python.exe stays alive as the real one's parent.
    spared = {root, *psutil.Process().parents()}
    # One may start another between the listing and the kill, so list again until none is left.
    for _ in range(20):
        family = {*descendants(root), *(_marked(marker) if marker else [])}
        living = [process for process in family - spared if _kill(process)]
        if not living:
            return
        psutil.wait_procs(living, timeout=0.2)


def _marked(marker: str) -> list[psutil.Process]:
    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(MARKER) == marker:
                found.append(process)
    return found


def _kill(process: psutil.Process) -> bool:
    try:
        if not is_alive(process):
            return False
        process.kill()
    except psutil.Error:
        return False
    return True
