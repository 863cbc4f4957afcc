"""What is slow to import is loaded on first use, and nobody can tell."""

import inspect
import subprocess
import sys

import pytest

import gaugelib as gl
from assignments.runner import scoring

HEAVY = "matplotlib pandas platformdirs safetensors scipy sklearn threadpoolctl torch tqdm".split()
FIRST_USE = """
import sys, gaugelib as gl
H = [[1, 0], [1, 2], [0, 3], [5, 1], [2, 2], [4, 7]]
gl.cosine(H), gl.whiten(H), gl.cca(H, H), gl.cka(H, H)
assert set(gl.__all__) <= set(dir(gl))
print(*sys.modules)
"""


def test_importing_and_first_calls_load_nothing_heavy():
    loaded = subprocess.check_output([sys.executable, "-c", FIRST_USE], text=True).split()
    assert "numpy" in loaded
    assert [name for name in HEAVY if name in loaded] == []


def test_a_lazy_name_is_like_any_other():
    names = {}
    exec("from gaugelib import *", names)
    assert names["Whitener"] is gl.Whitener is dict(inspect.getmembers(gl))["Whitener"]
    with pytest.raises(AttributeError, match="no attribute 'Whitner'"):
        _ = gl.Whitner


@pytest.mark.parametrize(
    ("body", "counted"),
    [
        ("gl.Whitener", set()),
        ("from gaugelib import Whitener", set()),
        ("dir(gl), hasattr(gl, 'nothing')", set()),
        ("gl.Whitener().fit([[1], [2]])", {"Whitener"}),
        ("gl.whiten([[1], [2]])", {"whiten"}),
    ],
)
def test_the_grader_counts_calls_and_not_loading(body, counted, monkeypatch):
    # Make the module load again, inside the answer, and put the first copy back afterwards.
    monkeypatch.delitem(sys.modules, gl.Whitener.__module__)
    monkeypatch.delattr(gl.geometry, "whitening")
    student = {"gl": gl}
    exec(f"def answer(): {body}", student)
    with scoring.library_calls(student, allow=[]) as called:
        student["answer"]()
    assert called == counted
