"""Pages see no GPU, and a reader keeps one that works."""

import os
import subprocess
import sys

import pytest
import torch
from nbformat.v4 import new_code_cell, new_notebook

from gaugelib import paper
from tools.notebooks import gpus
from tools.notebooks.warm_kernels import execute

LOOK = """
import os, warnings
warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old")
warnings.warn("something else")
print(os.environ["CUDA_VISIBLE_DEVICES"], end="")
"""


def test_a_kernel_sees_no_gpu_and_hears_nothing_of_its_driver(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    notebook = new_notebook(cells=[new_code_cell(LOOK)])
    execute(notebook)
    printed = {"stdout": "", "stderr": ""}
    for output in notebook.cells[0].outputs:
        printed[output.name] += output.text
    command, environment = [sys.executable, "-c", LOOK], os.environ | gpus.no_gpu()
    plain = vars(subprocess.run(command, env=environment, capture_output=True, text=True))
    for said in (printed, plain):
        assert said["stdout"] == "-1"
        assert "something else" in said["stderr"] and "too old" not in said["stderr"]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"


@pytest.mark.parametrize(("works", "seen"), [(True, "0"), (False, "-1")])
def test_a_readers_gpu_is_hidden_only_if_torch_cannot_use_it(tmp_path, monkeypatch, works, seen):
    (tmp_path / "torch.py").write_text(
        f"class cuda: is_available = lambda: {works}\nclass version: cuda = '13.0'"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpus, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(os, "environ", os.environ | {"CUDA_VISIBLE_DEVICES": "0"})
    gpus.hide_a_faulty_gpu()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == seen


def test_the_papers_experiments_neither_start_nor_seed_a_gpu(monkeypatch, data_folder):
    def touched(*_):
        pytest.fail("a GPU's random state was touched")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("get_rng_state", "set_rng_state", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, touched)
    before = torch.get_rng_state()
    paper.digits(), paper.cifar10(), paper.gauge(4, 10, seed=0)
    assert torch.equal(torch.get_rng_state(), before)
