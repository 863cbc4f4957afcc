"""Fetching other people's files with npm and pip: pinned, checked by hash, and cached."""

import base64
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from gaugelib.files import checksum, staging_folder
from tools.source.pages import ROOT

CACHE = ROOT / ".downloads" / "packages"
#: Seconds to wait for one package, on a connection that is slow or has silently dropped.
PATIENCE = 600


class Unavailable(RuntimeError):
    """A package is not cached, and cannot be fetched here."""


class WrongHash(RuntimeError):
    """A registry gave another file than the one that was pinned."""


def npm_package(name: str, version: str, integrity: str) -> dict[str, bytes]:
    """Return a package's files by path. `integrity` is from ``npm view NAME dist.integrity``."""
    algorithm, _, encoded = integrity.partition("-")
    file = CACHE / f"{name.removeprefix('@').replace('/', '-')}-{version}.tgz"
    command = ["npm", "pack", f"{name}@{version}", "--ignore-scripts", "--loglevel=error"]
    command += ["--fetch-retries=1", "--fetch-retry-mintimeout=2000"]
    _fetch(file, command, algorithm, base64.b64decode(encoded).hex())
    with tarfile.open(file) as archive:
        return {
            member.name.partition("/")[2]: content.read()
            for member in archive
            if (content := archive.extractfile(member))
        }


def wheel(filename: str, sha256: str) -> Path:
    """Return the path of a wheel from PyPI, which may be for another platform than this one."""
    name, version, python, _, platform = filename.removesuffix(".whl").split("-")
    command = [sys.executable, "-m", "pip", "download", f"{name}=={version}", "--no-deps"]
    command += ["--only-binary=:all:", f"--platform={platform}", f"--python-version={python[2:]}"]
    command += ["--retries=1", "--quiet", "--disable-pip-version-check"]
    _fetch(CACHE / filename, command, "sha256", sha256)
    return CACHE / filename


def _fetch(file: Path, command: list[str], algorithm: str, digest: str) -> None:
    """Run a command that downloads `file` to its working folder, unless the cache has it intact."""
    if file.exists() and checksum(file, algorithm) == digest:
        return
    program = shutil.which(command[0])
    if program is None:
        raise Unavailable(f"{file.name} is fetched with {command[0]}, which is not installed")
    with staging_folder(file.parent, file.name) as scratch:
        try:
            ran = subprocess.run(
                [program, *command[1:]], cwd=scratch, capture_output=True, timeout=PATIENCE
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(f"{file.name} did not arrive in {PATIENCE} s") from None
        if not (fetched := scratch / file.name).exists():
            said = ran.stderr.decode(errors="replace").strip().splitlines()[:3]
            raise Unavailable("\n  ".join([f"{file.name} could not be fetched:", *said]))
        if (found := checksum(fetched, algorithm)) != digest:
            raise WrongHash(f"{file.name} has the {algorithm} {found}, and not the pinned {digest}")
        fetched.replace(file)
