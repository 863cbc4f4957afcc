"""Take one matrix from a file of named arrays, unless it holds the codes of quantised vectors."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gaugelib.io.text_rows import FROM_WORD2VEC

PICKLED = "it holds pickled objects, which could run code, or is damaged; save plain arrays"
SCALES = "q?scales?|scaling_factor|absmax|scb|quant_state|q?zeros|zero_points?|ranges|codebooks?"
names_scales = re.compile(rf"(?i)(?<![a-z])({SCALES})(?![a-z])").search
names_codes = re.compile(r"\b(qweight|weight_packed)$").search


def read_checkpoint(path: Path, suffix: str, key: str | None) -> tuple[Any, list[str] | None]:
    """Return the only matrix or the one called `key`, and any names that are stored with it."""
    if suffix == ".safetensors":
        from safetensors import safe_open

        with safe_open(path, "np") as file:
            key = _choose({k: file.get_slice(k).get_shape() for k in file.keys()}, key)
            needs_torch = file.get_slice(key).get_dtype().startswith(("BF", "F8", "F4"))
            stored = [*file.keys(), *(file.metadata() or {})]
        with safe_open(path, "pt" if needs_torch else "np") as file:
            return _unless_codes(path, key, file.get_tensor(key), stored), None
    if suffix == ".npz":
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as saved:
            arrays = {k: _unless_pickled(saved, k) for k in saved}
        key = _choose({k: getattr(a, "shape", "pickled") for k, a in arrays.items()}, key)
        if (matrix := arrays[key]) is None:
            raise ValueError(PICKLED)
        texts = [a for a in map(np.asarray, arrays.values()) if a.dtype.kind == "U"]
        texts = [a for a in texts if a.shape == matrix.shape[:1]]
        return _unless_codes(path, key, matrix, arrays), texts[0].tolist() if len(
            texts
        ) == 1 else None
    with path.open("rb") as stream:
        if suffix == ".bin" and not stream.read(2).startswith((b"PK", b"\x80")):  # zip or pickle
            raise ValueError(f"it was not saved by torch; {FROM_WORD2VEC}")
    import torch

    if torch.__version__ < "2.6":  # a TorchVersion, which compares by number
        raise ValueError("before torch 2.6 a crafted .pt file can run code; upgrade torch")
    tensors = dict(_tensors(torch.load(path, map_location="cpu", weights_only=True)))
    key = _choose({k: list(t.shape) for k, t in tensors.items() if hasattr(t, "shape")}, key)
    if tensors[key].is_quantized:  # torch's own kind, which carries its scales
        return tensors[key].dequantize(), None
    return _unless_codes(path, key, tensors[key], tensors), None


def _unless_codes(path: Path, key: str, matrix: Any, stored: Iterable[str]) -> Any:
    """Refuse codes that have scales beside them, since each library applies those its own way."""
    for index in path.parent.glob(f"*{path.suffix}.index.json"):  # they may be in another shard
        if (shards := json.loads(index.read_bytes()).get("weight_map", {})).get(key) == path.name:
            stored = shards
    layer = key[: key.rfind(".") + 1]
    beside = re.compile(rf"(?:{re.escape(key)}\.|{re.escape(layer)})([^.]*)").match
    scales = [k for k in stored if k != key and (own := beside(k)) and names_scales(own[1])]
    floats = re.search("float(16|32|64)", str(matrix.dtype)) and f"{key}.absmax" not in scales
    if names_codes(key) or scales and not (floats and (matrix[:1000] % 1).any()):
        raise ValueError(
            f"{key} holds quantised codes, which are not vectors without their scales "
            f"({', '.join(scales[:4]) or 'not in this file'}); open the unquantised model, or "
            "dequantise with the library that wrote the file and save the result as .npy"
        )
    return matrix


def _unless_pickled(saved: Any, key: str) -> Any:
    try:
        return saved[key]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return None


def _tensors(saved: Any, *keys: object) -> Iterator[tuple[str, Any]]:
    """Find the tensors and floats in nested dicts and lists, and join their keys with dots."""
    if hasattr(saved, "detach") or isinstance(saved, float):
        yield ".".join(map(str, keys)) or "tensor", saved
    elif isinstance(saved, Mapping | list | tuple):
        for key, value in saved.items() if isinstance(saved, Mapping) else enumerate(saved):
            yield from _tensors(value, *keys, key)


def _choose(shapes: dict[str, Any], key: str | None) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    alone = len(matrices) == 1 and (len(shapes) == 1 or not names_scales(matrices[0]))
    if key in shapes or (key is None and alone):
        return matrices[0] if key is None else key
    listed = [f"{name} {shapes[name]}" for name in matrices or shapes]
    problem = f"{len(matrices)} matrices" if key is None else f"no array called {key!r}"
    fix = "choose with key= or --key from" if matrices else "save one plain 2-D array; found"
    more = f" and {len(listed) - 20} more" if len(listed) > 20 else ""
    raise ValueError(f"it holds {problem}; {fix}: {', '.join(listed[:20]) or 'nothing'}{more}")
