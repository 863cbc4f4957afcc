"""Time the library against a yardstick for each job: ``python benchmarks/costs.py [WORD ...]``.

Words choose jobs by their titles. Every timing has a fresh process.
"""

import statistics
import subprocess
import sys
from dataclasses import dataclass

SCRIPT = """
import time
{setup}
times = []
for _ in range({repeats}):
    started = time.perf_counter()
    {work}
    times.append(time.perf_counter() - started)
print(sorted(times)[len(times) // 2])
"""
LIBRARY = "import numpy as np, gaugelib as gl; rng = np.random.default_rng(0)"
GAUSSIAN = LIBRARY + "; H = rng.standard_normal(({}, {}))"


@dataclass(frozen=True)
class Job:
    title: str
    setup: str
    work: str
    yardstick: str
    processes: int = 1
    repeats: int = 1


JOBS = [
    Job("import and a cosine", "", "import gaugelib; gaugelib.cosine([[1, 2]])", "import numpy", 9),
    Job(
        "whiten, 16,384 x 4,096",
        GAUSSIAN.format(16_384, 4096),
        "gl.whiten(H)",
        "np.linalg.svd(H, full_matrices=False)",
    ),
    Job(
        "flip_kappa, 4,000 x 128, half the rows equal",
        GAUSSIAN.format(4000, 128) + "; equal = H.copy(); equal[::2] = H[0]",
        "gl.flip_kappa(equal)",
        "gl.flip_kappa(H)",
        repeats=5,
    ),
]
WIDE = ["gl.whiten(H)", "gl.sweep(H, [10])", "gl.invariance(np.sum, H)", "gl.audit(H)"]


def seconds(job: Job, work: str) -> float:
    """Time some work in a fresh process."""
    script = SCRIPT.format(setup=job.setup, work=work, repeats=job.repeats)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{work} failed:\n{done.stderr}")
    *said, time = done.stdout.splitlines()
    print(*said, end="\n" * bool(said))
    return float(time)


def compare(job: Job) -> None:
    ours, theirs = [], []
    for _ in range(job.processes):
        ours.append(seconds(job, job.work))
        theirs.append(seconds(job, job.yardstick))
    mine, other = statistics.median(ours), statistics.median(theirs)
    print(f"{job.title}: {mine:.3f} s, {mine / other:.2f} x {job.yardstick}", flush=True)


def wanted(title: str) -> bool:
    return any(word in title for word in sys.argv[1:] or [""])


if __name__ == "__main__":
    for job in JOBS:
        if wanted(job.title):
            compare(job)
    for call in WIDE if wanted("500 x 50,000") else []:
        job = Job("", GAUSSIAN.format(500, 50_000), call, yardstick="")
        attempt = f"try: {call}\n    except ValueError as refusal: print(refusal)"
        print(f"{call}, 500 x 50,000: {seconds(job, attempt):.2f} s", flush=True)
