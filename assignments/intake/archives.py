"""Lists the files in folders and zips alike. Nothing is unpacked, so no two names can clash."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

#: Files that Gradescope's export and file managers leave beside the submissions.
CLUTTER = {"submission_metadata.yml", "Thumbs.db", "desktop.ini", "__MACOSX"}
UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
UTF8_FLAG = 0x800


@dataclass(frozen=True)
class File:
    """A file on a disk or in a zip, by its path from the top."""

    parts: tuple[str, ...]
    size: int
    read: Callable[[], bytes]

    @property
    def is_zip(self) -> bool:
        return self.parts[-1].lower().endswith(".zip")

    def unzip(self) -> list["File"]:
        """Return the members, as if this zip were a folder."""
        members = in_zip(io.BytesIO(self.read()))
        return [replace(member, parts=self.parts + member.parts) for member in members]


def on_disk(path: Path) -> list[File]:
    """Return a file, or all that a folder holds."""
    files = (
        [file for file in sorted(path.rglob("*")) if file.is_file()] if path.is_dir() else [path]
    )
    return [
        File(parts, file.stat().st_size, file.read_bytes)
        for file in files
        if not any(map(is_clutter, (parts := (path.name, *file.relative_to(path).parts))[1:]))
    ]


def in_zip(source: Path | io.BytesIO) -> list[File]:
    """Return the members of a zip."""
    archive, files = zipfile.ZipFile(source), []
    for member in archive.infolist():
        name = member.filename.replace("\\", "/")
        if not member.flag_bits & UTF8_FLAG:  # many programs write UTF-8 without saying so
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        parts = tuple(part for part in name.split("/") if part not in ("", ".", ".."))
        if parts and not name.endswith("/") and not any(map(is_clutter, parts)):
            files.append(File(parts, member.file_size, partial(archive.read, member)))
    return files


def is_clutter(name: str) -> bool:
    """Say whether a file or folder is nobody's work."""
    return name in CLUTTER or name.startswith(".")
