"""Lets multiprocessing, joblib and torch work in the sandbox, which hides /dev/shm and /proc.

What they would keep in /dev/shm, which the whole machine shares, goes in the submission's folder.
Each Python that a submission starts runs a copy of this file, as its ``sitecustomize``.
"""

import _multiprocessing  # type: ignore[import-not-found]
import ctypes
import mmap
import multiprocessing.heap
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

SEMAPHORE_BYTES = 256  # more than any C library's sem_t


def _file(name: str) -> Path:
    return Path(os.environ["TMPDIR"], name.lstrip("/"))


class Semaphore(_multiprocessing.SemLock):
    """Python's own, in a mapped file."""

    name: Any = None

    def __new__(cls, kind: int, value: int, most: int, name: str, unlink: bool) -> "Semaphore":
        with _file(name).open("xb") as file:
            file.write(bytes(SEMAPHORE_BYTES))
        semaphore = cls._rebuild(0, kind, most, name)
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(semaphore.handle), True, value)
        if unlink:
            _file(name).unlink()
            semaphore.name = None
        return semaphore

    @classmethod
    def _rebuild(cls, handle: int, kind: int, most: int, name: Any) -> Any:
        with _file(name).open("r+b") as file:
            memory = mmap.mmap(file.fileno(), SEMAPHORE_BYTES)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        semaphore = super()._rebuild(address, kind, most, None)
        semaphore.name, semaphore.memory = name, memory
        return semaphore


def _without_psutil(module: Any) -> None:
    """joblib does without psutil, but not with one that cannot read /proc."""
    module.psutil, module._USE_PSUTIL = None, False


def _without_shared_tensors(torch: Any) -> None:
    """Have a loader do its own loading, and send tensors to other processes as copies."""
    torch.utils.data.DataLoader.num_workers = property(lambda _: 0, lambda *_: None)
    reducers = vars(ForkingPickler)["_extra_reducers"]
    for kind in [kind for kind in reducers if kind.__module__.partition(".")[0] == "torch"]:
        del reducers[kind]


AFTER_IMPORT = {
    "joblib.externals.loky.backend.utils": _without_psutil,
    "joblib.externals.loky.process_executor": _without_psutil,
    "torch": _without_shared_tensors,
}


class Adapter:
    """Changes those modules if they are imported. To import them all would take seconds."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in AFTER_IMPORT else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: Any) -> None:
                execute(module)
                AFTER_IMPORT[name](module)

            spec.loader.exec_module = execute_and_adapt
        return spec


def adapt() -> None:
    """Replace what needs /dev/shm or a socket, before any library has taken its own copy."""
    import _posixshmem  # type: ignore[import-not-found]

    vars(_multiprocessing).update(SemLock=Semaphore, sem_unlink=lambda name: _file(name).unlink())
    vars(_posixshmem).update(
        shm_open=lambda name, flags, mode=0o600: os.open(_file(name), flags, mode),
        shm_unlink=lambda name: _file(name).unlink(),
    )
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    # Python 3.14's default, a fork server, listens on a socket.
    default: Any = multiprocessing.context._default_context
    default._default_context = multiprocessing.get_context("fork")
    if Adapter not in sys.meta_path:
        sys.meta_path.insert(0, Adapter)


if __name__ == "sitecustomize":
    adapt()
