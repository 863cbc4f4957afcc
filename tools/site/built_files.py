"""Records what each build writes, so that ``make clean`` deletes that and no more.

``make clean`` installs nothing, so this needs only the standard library, of Python 3.9 or later.
"""

from __future__ import annotations

import atexit
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

#: In ``_build``: the digest of each file as a build left it.
RECORD = ".built.json"
CACHES = (".doctrees", ".jupyter_cache")
#: Notebooks to work in, and what `tools.source.pairing` needs to tell which half was edited.
SPARED = ("assignments", "pairs.json")


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _record(build: Path) -> dict[str, str]:
    return json.loads((build / RECORD).read_bytes()) if (build / RECORD).exists() else {}


def built_files(build: Path, within: Path) -> dict[Path, bool]:
    """Map each file that a build wrote `within` a folder to whether it is still as written."""
    digests = {build / name: digest for name, digest in _record(build).items()}
    return {
        file: _digest(file) == digest
        for file, digest in digests.items()
        if within in file.parents and file.is_file()
    }


def _times(folders: list[Path]) -> dict[Path, int]:
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return {file: file.stat().st_mtime_ns for file in files}


def _note_changes(build: Path, folders: list[Path], before: dict[Path, int]) -> None:
    from gaugelib.files import write_whole  # which a build has, and `make clean` may not

    written = [file for file, time in _times(folders).items() if time != before.get(file)]
    if not written:
        return
    record = _record(build) | {
        file.relative_to(build).as_posix(): _digest(file) for file in written
    }
    write_whole(build / RECORD, json.dumps(record))


def watch(build: Path, output: Path) -> None:
    """Record what this process writes to `output`, and the executed pages, however it ends."""
    folders = [output, build / "jupyter_execute"]
    atexit.register(_note_changes, build, folders, _times(folders))


def clean(build: Path) -> list[Path]:
    """Delete the caches and the files that are as a build left them. Return what remains."""
    for name in CACHES:
        if (build / name).exists():
            shutil.rmtree(build / name)
    for file, untouched in built_files(build, build).items():
        if untouched:
            file.unlink()
    folders = {build / folder for name in _record(build) for folder in Path(name).parents}
    (build / RECORD).unlink(missing_ok=True)
    for folder in sorted(folders, reverse=True):
        if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
            folder.rmdir()
    return sorted(path for path in build.glob("*") if path.name not in SPARED)


def setup(app: Any) -> dict[str, Any]:
    watch(Path(app.outdir).parent, Path(app.outdir))
    return {"parallel_read_safe": True}


if __name__ == "__main__":
    for kept in clean(Path("_build")):
        print(f"Kept {kept}: it holds something that no build is known to have written.")
