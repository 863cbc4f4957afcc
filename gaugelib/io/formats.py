"""Open a file of vectors by its suffix, with its names and labels."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugelib.files import PathLike
from gaugelib.geometry.validation import as_numbers
from gaugelib.io.checkpoints import PICKLED, read_checkpoint
from gaugelib.io.columns import Table
from gaugelib.io.frames import read_frame
from gaugelib.io.sidecars import read_labels, read_names
from gaugelib.io.tables import read_table
from gaugelib.io.text_rows import read_lines

TEXT, FRAMES = (".csv", ".tsv", ".txt", ".vec", ".emb"), (".jsonl", ".ndjson", ".parquet")
FORMATS = (".npy", ".npz", ".safetensors", ".pt", ".pth", ".bin", *TEXT, *FRAMES)
METADATA = (".npy", ".csv", ".tsv", ".txt")
#: What to do with files that are not read, by how their names end.
NEXT_STEPS: dict[str | tuple[str, ...], str] = {
    ".index.json": "it only lists shards; open the one that its weight_map gives for your array",
    ".json": "save it as JSON Lines: frame.to_json('vectors.jsonl', orient='records', lines=True)",
    ".mat": "convert it: np.save('vectors.npy', scipy.io.loadmat(FILE)[NAME])",
    (".h5", ".hdf5", ".h5ad"): "convert it: np.save('vectors.npy', h5py.File(FILE)[NAME][:])",
}
OLD_CHECKPOINT = (
    "it is not in torch's zip format, the only one that this torch reads safely; "
    "if you trust it, load it with weights_only=False and save it again"
)


def load_embeddings(
    path: PathLike, *, key: str | None = None, names: PathLike | None = None
) -> tuple[NDArray[Any], list[str] | None]:
    """Return the (n, d) vectors in a file, and the names of the rows or None.

    A file that is damaged, or could be read in two ways, raises ValueError with the cause.
    Pickled code is never run.

    Parameters
    ----------
    path : str or path
        ``.npy`` (memory-mapped), ``.npz``, ``.safetensors``, or torch's ``.pt``, ``.pth`` or
        ``.bin``; ``.jsonl`` or ``.parquet``; or ``.csv``, ``.tsv``, ``.txt``, ``.vec`` or ``.emb``
        holding a table, or word2vec or GloVe text.
    key : str, optional
        Which array or column to read, or which columns, as in ``"emb_*"`` or ``"x,y,z"``.
    names : str or path, optional
        The column that names the rows, or a file with one name a line.
    """
    table = load_table(path, key, names)
    warn_of_unused_columns(path, table, "names=COLUMN returns one")
    return table.vectors, table.names


def load_table(
    path: PathLike, key: str | None, names: PathLike | None, labels: str | None = None
) -> Table:
    """Return all that a file holds. Columns called `names` or `labels` are no coordinates."""
    with _reading(path, FORMATS) as (file, suffix):
        table = _read(file, suffix, key, [str(given) for given in (names, labels) if given])
    for given in filter(None, (names, labels)):
        if given not in table.columns and not Path(given).expanduser().exists():
            columns = ", ".join(filter(None, table.columns)) or "none"
            raise ValueError(f"{given}: there is no such file or column (other columns: {columns})")
        if given not in table.columns and table.gap:
            raise ValueError(f"{path}: {table.gap} is blank, so {given} may not line up; delete it")
    if names is None:
        return table
    if isinstance(names, str) and names in table.columns:
        return table._replace(names=table.columns[names])
    with _reading(names, METADATA) as (file, suffix):
        lines = list(map(str, _npy(file))) if suffix == ".npy" else list(read_lines(file))
        return table._replace(names=read_names(suffix, lines, len(table.vectors)))


def load_labels(path: PathLike, n: int, names: list[str] | None) -> Any:
    """Return the labels in a file, for `n` vectors with these names."""
    with _reading(path, METADATA) as (file, suffix):
        if suffix == ".npy":
            return _npy(file)
        return read_labels(suffix, list(read_lines(file)), n, names)


def warn_of_unused_columns(path: PathLike, table: Table, advice: str) -> None:
    """List the columns that gave neither coordinates nor names, other than an index."""
    if unused := [h for h, column in table.columns.items() if h and column is not table.names]:
        message = f"{path}: left out {', '.join(unused)}, as not coordinates; {advice}"
        warnings.warn(message, stacklevel=3)


def _read(file: Path, suffix: str, key: str | None, aside: Collection[str]) -> Table:
    if suffix in TEXT:
        with closing(read_lines(file)) as lines:
            return read_table(file, lines, key, aside)
    if suffix in FRAMES:
        return read_frame(file, key, aside)
    if suffix == ".npy" and key is not None:
        raise ValueError("a .npy file holds one array, so leave out the key")
    values, names = (_npy(file), None) if suffix == ".npy" else read_checkpoint(file, suffix, key)
    array = as_numbers(values, "the array")
    if array.ndim != 2 or not array.size:
        raise ValueError(f"the array has shape {array.shape}; save (examples, dimensions)")
    return Table(values if suffix == ".npy" else array, names, {})


@contextmanager
def _reading(path: PathLike, suffixes: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
    """Check a file, and turn whatever goes wrong in reading it into a ValueError that names it."""
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            raise ValueError("it is a folder" if file.is_dir() else "there is no such file")
        for endings, step in NEXT_STEPS.items():
            if suffixes is FORMATS and file.name.lower().endswith(endings):
                raise ValueError(step)
        if file.suffix.lower() not in suffixes:
            raise ValueError(f"unknown format; save or unpack it as one of {', '.join(suffixes)}")
        if not file.stat().st_size:
            raise ValueError("the file is empty")
        yield file, file.suffix.lower()
    except (MemoryError, Warning):
        raise
    except Exception as error:  # each library has its own kinds of exception for a damaged file
        cause = f"it is damaged or not a {file.suffix} file; copy or save it again ({error})"
        if isinstance(error, UnpicklingError):
            cause = OLD_CHECKPOINT if "not in the zipfile format" in str(error) else PICKLED
        elif type(error) in (ValueError, PermissionError):
            cause = str(error)
        raise ValueError(f"{file}: {cause}") from None


def _npy(path: Path) -> np.memmap:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise (UnpicklingError if "Python objects" in str(error) else OSError)(error) from None
    if array.offset + array.nbytes < path.stat().st_size:
        raise ValueError("more data follows the first array; stack the arrays and save them once")
    return array
