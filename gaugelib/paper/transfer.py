"""Downloading a file from a slow host, without ever losing what has arrived."""

import http.client
import re
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from gaugelib.files import raise_if_full


def fetch(url: str, path: Path, title: str) -> None:
    """Complete `path` from `url`, connecting again for as long as each try brings something new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        had = _size(path)
        try:
            return _append(url, path, had, title)
        except (OSError, http.client.HTTPException) as error:
            raise_if_full(error, path)
            if _size(path) == had:
                kept = f"; {had:,} bytes are kept in {path}, so run it again to resume"
                raise OSError(f"could not download {url}: {error}{kept if had else ''}") from error


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _append(url: str, path: Path, had: int, title: str) -> None:
    request = Request(url, headers={"Range": f"bytes={had}-"} if had else {})
    try:
        response = urlopen(request, timeout=60)
    except HTTPError as error:
        error.close()
        if had and error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there is no more
        raise
    # A server may ignore the range. Its first bytes are then passed over.
    start = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    position = int(start[1]) if start else 0
    length = response.headers.get("Content-Length")
    end = position + int(length) if length else None
    bar = tqdm(desc=title, initial=position, total=end, unit="B", unit_scale=True)
    with response, bar, path.open("ab") as file:
        while block := response.read1(1 << 16):
            file.write(block[max(had - position, 0) :])
            position += len(block)
            bar.update(len(block))
    if end and position < end:
        raise OSError("the connection closed early")
