"""Runs a notebook in a fresh kernel that has its heavy imports already done.

Importing torch and scikit-learn takes five seconds. On Linux one process imports them and runs
nothing else, and each kernel starts as a copy of it. Elsewhere copying a process is unsafe or
impossible, and a kernel starts from nothing, as it always does under nbval.
"""

import gc
import multiprocessing
import os
import secrets
import sys
import tempfile
import threading
import warnings
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from nbclient import NotebookClient

from tools.notebooks.gpus import OLD_DRIVER, no_gpu

#: Not matplotlib or tqdm.auto, which look for a notebook as they are imported.
PRELOADED = """
    ipykernel.kernelapp nbclient pandas scipy.stats sklearn.datasets sklearn.linear_model
    sklearn.model_selection torch torch._dynamo
""".split()
CELL_SECONDS = 600


def execute(notebook: Any) -> None:
    """Run a notebook in an empty folder with no GPU, and fill in its outputs as far as it gets."""
    manager = WarmManager if sys.platform == "linux" else AsyncKernelManager
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        NotebookClient(
            notebook,
            kernel_manager_class=manager,
            timeout=CELL_SECONDS,
            startup_timeout=CELL_SECONDS,
            record_timing=False,
            resources={"metadata": {"path": folder}},
        ).execute(env=os.environ | no_gpu())


class WarmManager(AsyncKernelManager):
    def __init__(self, **options: Any) -> None:
        # Socket files, unlike ports, cannot be claimed by two kernels that start together.
        sockets = Path(tempfile.gettempdir(), f"kernel-{secrets.token_hex(6)}")
        super().__init__(transport="ipc", ip=str(sockets), cache_ports=False, **options)
        self.provisioner = WarmProvisioner(kernel_spec=self.kernel_spec, parent=self)


class WarmProvisioner(LocalProvisioner):
    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        arguments = cmd[cmd.index("-f") :], options["cwd"], dict(options["env"])
        kernel = context.Process(target=_become_kernel, args=arguments)
        kernel.start()
        self.process, self.pid = _AsPopen(kernel), kernel.pid  # type: ignore[assignment]
        return self.connection_info


class _AsPopen:
    """What a provisioner asks of a ``subprocess.Popen``."""

    stdin = stdout = stderr = None

    def __init__(self, process: BaseProcess) -> None:
        self.process, self.pid = process, process.pid or 0
        self.wait, self.kill, self.terminate = process.join, process.kill, process.terminate

    def poll(self) -> int | None:
        return self.process.exitcode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)


def _become_kernel(arguments: list[str], folder: str, environment: dict[str, str]) -> None:
    import pandas
    from ipykernel.kernelapp import IPKernelApp

    def leave_with(starter: Any) -> None:
        starter.join()
        os._exit(1)

    threading.Thread(
        target=leave_with, args=[multiprocessing.parent_process()], daemon=True
    ).start()
    gc.freeze()  # the collector need never search what was imported
    pandas.options.display.max_columns = 20  # its default in a notebook, which it could not see
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    warnings.filterwarnings("ignore", OLD_DRIVER)  # it is too late for PYTHONWARNINGS
    IPKernelApp.launch_instance(arguments, parent_handle=os.getppid())  # else it prints a banner
