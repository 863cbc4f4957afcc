"""Reading and, only when asked, downloading CIFAR-10 (Krizhevsky, Nair and Hinton)."""

import sys
import tarfile
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gaugelib.files import checksum, data_folder, staging_folder
from gaugelib.paper.transfer import fetch

Split = Literal["train", "test"]
LabelledImages = tuple[NDArray[np.uint8], NDArray[np.int64]]

CLASSES = tuple("airplane automobile bird cat deer dog frog horse ship truck".split())
URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
ARCHIVE_MD5 = "c32a1d4ab5d03f1284b67883e8d87530"
PARTIAL = "cifar-10-binary.tar.gz.partial"
BINARY_FOLDER = "cifar-10-batches-bin"
TORCHVISION_FOLDER = "cifar-10-batches-py"
BATCH_MD5 = {
    "data_batch_1.bin": "5dd7e06a14cb22eb9f671a540d1b7c25",
    "data_batch_2.bin": "5ea93a67294ea407fff1d09f752e9692",
    "data_batch_3.bin": "942cd6a4bcdd0dd3c604fbe906cb4421",
    "data_batch_4.bin": "ae636b3ba5c66a11e91e8cb52e771fcb",
    "data_batch_5.bin": "53f37980c15c3d472c316c40844f3f0d",
    "test_batch.bin": "803d5f7f4d78ea53de84dbe85f74fb6d",
}


def read_split(split: Split) -> LabelledImages | None:
    """Return (n, 32, 32, 3) images and their labels, or None if the split is not on disk."""
    root = _root()
    prefix = "data" if split == "train" else "test"
    batches = [root / BINARY_FOLDER / name for name in BATCH_MD5 if name.startswith(prefix)]
    if any(path.exists() for path in batches):
        return _read_binary(batches)
    if (root / TORCHVISION_FOLDER).is_dir():
        return _read_torchvision(root, split)
    return None


def _root() -> Path:
    # People point GAUGELIB_DATA at the batches themselves as often as at their parent.
    folder = data_folder()
    return folder.parent if folder.name in (BINARY_FOLDER, TORCHVISION_FOLDER) else folder


def _is_intact(batch: Path) -> bool:
    return batch.is_file() and checksum(batch, "md5") == BATCH_MD5[batch.name]


def _read_binary(batches: list[Path]) -> LabelledImages:
    for path in batches:
        if not _is_intact(path):
            raise ValueError(f"{path} is missing or damaged; run `gaugelib download cifar10`")
    # A record is one label byte, then the red, green and blue planes.
    records = np.concatenate([np.fromfile(path, np.uint8) for path in batches]).reshape(-1, 3073)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(images), records[:, 0].astype(np.int64)


def _read_torchvision(root: Path, split: Split) -> LabelledImages:
    from torchvision.datasets import CIFAR10

    try:
        dataset = CIFAR10(root, train=split == "train", download=False)
    except RuntimeError as error:
        raise ValueError(
            f"{root / TORCHVISION_FOLDER} is incomplete or damaged; run `gaugelib download cifar10`"
        ) from error
    return np.ascontiguousarray(dataset.data), np.asarray(dataset.targets, dtype=np.int64)


def download(url: str = URL) -> Path:
    """Fetch and verify CIFAR-10, unless it is already whole, and return its folder.

    A download that stops is kept, and the next call goes on from there.
    """
    target = _root() / BINARY_FOLDER
    if all(_is_intact(target / name) for name in BATCH_MD5):
        return target
    archive = target.parent / PARTIAL
    _fetch_verified(url, archive)
    with staging_folder(target.parent) as scratch:
        with tarfile.open(archive) as tar:
            for name in BATCH_MD5:
                member = tar.extractfile(f"{BINARY_FOLDER}/{name}")
                assert member is not None  # the checksum vouches for the contents
                (scratch / name).write_bytes(member.read())
        target.mkdir(exist_ok=True)
        for name in BATCH_MD5:
            (scratch / name).replace(target / name)
    archive.unlink()
    return target


def _fetch_verified(url: str, archive: Path) -> None:
    resumed = archive.exists()
    if not (resumed and checksum(archive, "md5") == ARCHIVE_MD5):
        fetch(url, archive, "CIFAR-10")
    if checksum(archive, "md5") == ARCHIVE_MD5:
        return
    size = archive.stat().st_size
    archive.unlink()
    if not resumed:
        raise ValueError(
            f"the {size:,} bytes from {url} fail CIFAR-10's MD5 check, "
            "so nothing was kept; try again"
        )
    print("The resumed download fails its MD5 check, so it starts again.", file=sys.stderr)
    _fetch_verified(url, archive)
