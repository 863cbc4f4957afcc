"""Where data lives, and how files are written without ever being half there."""

import errno
import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def data_folder() -> Path:
    """Return ``GAUGELIB_DATA`` if it is set, and otherwise the user's cache folder."""
    import platformdirs

    chosen = os.environ.get("GAUGELIB_DATA")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("gaugelib")


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file in one step, so that no interruption or other process meets half of it.

    Text is written as UTF-8, with its line endings as they are. Missing folders are made.
    """
    scratch = path.with_name(f".incomplete-{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise_if_full(error, path)
        raise


@contextmanager
def staging_folder(destination: Path, name: str = "") -> Iterator[Path]:
    """Yield a scratch folder inside `destination`, removed however the block ends.

    Being on the same disk, a finished file moves out of it in one atomic step. If the disk is
    full, the error names the file: `name`, or else those that were begun.
    """
    begun = []
    try:
        destination.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".incomplete-", dir=destination) as scratch:
            try:
                yield Path(scratch)
            finally:
                begun = sorted(file.name for file in Path(scratch).iterdir())
    except OSError as error:
        raise_if_full(error, destination / (name or ", ".join(begun)))
        raise


def raise_if_full(error: Exception, file: Path) -> None:
    """If `error` came of a full disk, raise one that says so and names the file."""
    number = getattr(error, "errno", None) or getattr(error.__cause__, "errno", None)
    short_write = "requested and" in str(error)  # np.save gives no error number
    if short_write or number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        message = f"no space left to save {file}; free some, or choose another folder"
        raise OSError(number or errno.ENOSPC, message) from None


def checksum(path: Path, algorithm: str) -> str:
    """Return the hexadecimal digest of a file."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest()


def installed_versions() -> list[str]:
    """Name every installed package with its version, so that a cache can tell when one changes."""
    from importlib.metadata import distributions

    # An interrupted pip leaves folders with no metadata, for which `.metadata` may raise.
    texts = (each.read_text("METADATA") or each.read_text("PKG-INFO") for each in distributions())
    headings = (re.findall("^(?:Name|Version): .*", text or "", re.M)[:2] for text in texts)
    return sorted({" ".join(each) for each in headings})
