"""Keeps the pages' kernels away from CUDA. The pages need no GPU, and a faulty one stops them."""

import os
import subprocess
import sys

from tools.installer.torch_wheels import has_nvidia_gpu

#: How torch's warning about an old driver begins. It can come with the GPUs hidden too.
OLD_DRIVER = "CUDA initialization"


def no_gpu() -> dict[str, str]:
    """Return the environment variables under which a new process sees no GPU."""
    filters = [os.environ.get("PYTHONWARNINGS"), f"ignore:{OLD_DRIVER}"]
    return {
        "CUDA_VISIBLE_DEVICES": "-1",  # Windows drops a variable that is empty
        "HIP_VISIBLE_DEVICES": "-1",
        "PYTHONWARNINGS": ",".join(filter(None, filters)),
    }


def hide_a_faulty_gpu() -> None:
    """Hide the GPU only if torch cannot use it, since a reader's own model may need it."""
    probe = "import torch; assert torch.cuda.is_available() or not torch.version.cuda"
    if (
        has_nvidia_gpu()
        and subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode
    ):
        os.environ.update(no_gpu())
        print("PyTorch cannot use this GPU, so the notebooks use the CPU. Is its driver too old?")
