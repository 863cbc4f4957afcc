"""Starts a process for each submission that it is sent, and holds it to its limits.

Jobs arrive on standard input, so that no hidden check is ever on the disk. On Linux the worker
imports the libraries once and forks. Windows cannot fork, and macOS cannot do so safely.
A fork inherits its memory, so the worker reads no submission's cells or results.
"""

import contextlib
import gc
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from assignments.runner import kernel
from assignments.runner.kernel import PROGRESS, Job, Outcome
from assignments.runner.processes import (
    MARKER,
    adopt_orphans,
    descendants,
    end_family,
    is_alive,
    memory,
)
from assignments.runner.run_result import GRADER_ERROR
from gaugelib.files import write_whole

STARTUP_SECONDS = 300
#: In the worker's folder once a submission has ended: a status and a reason, if it was stopped.
ENDED = "ended.json"


def _leave_with(grader: psutil.Process, folder: Path) -> None:
    """Once the grader has gone, stop everything and remove the worker's folder."""
    while is_alive(grader):
        time.sleep(0.1)
    _end_submission()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _supervise(job: Job, grader: psutil.Process) -> Outcome:
    child = _fork(job) if job["fork"] else _spawn(job)
    ended_for = _watch(child, job, grader)
    _end_submission()
    with contextlib.suppress(ChildProcessError):
        while sys.platform != "win32" and os.waitpid(-1, os.WNOHANG)[0]:
            pass  # collect the dead, adopted ones too
    return {"status": ended_for[0], "reason": ended_for[1]} if ended_for else {}


def _end_submission() -> None:
    # On Linux no orphan slips away, and the search would read the instructor's environment.
    end_family(psutil.Process(), None if sys.platform == "linux" else os.environ[MARKER])


def _fork(job: Job) -> psutil.Process:
    assert sys.platform != "win32"
    kernel.load(job, *job["late_imports"])
    gc.freeze()  # or the child's collector would copy every page that it shares
    if pid := os.fork():
        return psutil.Process(pid)
    kernel.main(job)


def _spawn(job: Job) -> psutil.Process:
    child = psutil.Popen([sys.executable, "-m", "assignments.runner.kernel"], stdin=subprocess.PIPE)
    with child.stdin as pipe:
        pipe.write(json.dumps(job).encode())
    return child


def _watch(child: psutil.Process, job: Job, grader: psutil.Process) -> tuple[str, str] | None:
    """Wait for the child to end, or return a status and the reason for ending it."""
    folder, us = Path(job["folder"]), psutil.Process()
    guards = {child} if job["sandbox"] else set()
    started, deadline, sampled = False, time.monotonic() + STARTUP_SECONDS, 0.0
    while is_alive(child):
        now = time.monotonic()
        if not started and (folder / PROGRESS).stat().st_size:
            started, deadline = True, now + job["seconds"]
        if now > deadline:
            if not started:
                return GRADER_ERROR, "the kernel did not start"
            return "timed out", f"still running after {job['seconds']:g} seconds"
        if now > sampled + 0.5:
            sampled = now
            if memory({*descendants(us)} - guards) > job["gigabytes"] * 2**30:
                return "out of memory", f"used more than {job['gigabytes']:g} GB"
        if not is_alive(grader):
            _leave_with(grader, folder.parent)
        time.sleep(0.05)
    return None


def main() -> None:
    home = Path(sys.argv[1])
    adopt_orphans()
    # The input ends when the grader does, however it does.
    with contextlib.suppress(psutil.NoSuchProcess):
        grader = psutil.Process(int(sys.argv[2]))
        while (line := sys.stdin.readline()).endswith("\n"):
            try:
                outcome = _supervise(json.loads(line), grader)
            except Exception as error:
                reason = f"could not start: {kernel.describe(error)}"
                outcome = {"status": GRADER_ERROR, "reason": reason}
            write_whole(home / ENDED, json.dumps(outcome))
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    main()
