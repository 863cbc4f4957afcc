"""Tables that hold more than coordinates, and files as other programs save them."""

import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import gaugelib as gl
from gaugelib.io.formats import load_labels

pytestmark = pytest.mark.filterwarnings("error")
H = np.random.default_rng(0).standard_normal((12, 40)).round(4)
NAMES = ["two\nlines", "007", "nan", "a,b", '"', "猫", "2024-01-02", *"abcde"]
CLIPS = pd.DataFrame({"file": ["a.wav", "b.wav"] * 6, "start": np.arange(12) * 1.5, "end": 99.5})
BARE = pd.DataFrame(H).to_csv(index=False, header=False, lineterminator="\n")
WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".parquet": lambda frame, path: frame.rename(columns=str).to_parquet(path),
}
PRINTERS = {
    "list": lambda h: str(h.tolist()),
    "tuple": lambda h: str(tuple(h.tolist())),
    "tuple of NumPy 2 scalars": lambda h: f"({', '.join(f'np.float64({x})' for x in h)})",
    "list of NumPy 2 scalars": lambda h: f"[{', '.join(f'np.float32({x})' for x in h)}]",
    "NumPy str": str,
    "NumPy repr": lambda h: repr(h.astype(np.float32)),
    "NumPy exponents": lambda h: np.array2string(h, formatter={"float": "{:.5e}".format}),
    "batch of one": lambda h: str(h[None]),
    "torch": lambda h: str(torch.tensor(h)),
    "torch with a graph": lambda h: str(torch.tensor(h[None], requires_grad=True) * 1),
    "torch on a GPU": lambda h: str(torch.tensor(h).float())[:-1] + ", device='cuda:0')",
    "list of tensors": lambda h: str(list(torch.tensor(h))),
    "JSON": lambda h: json.dumps(h.tolist(), separators=",:"),
    "indented JSON": lambda h: json.dumps(h.tolist(), indent=1),
}


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, suffix=".csv", **options):
        path = tmp_path / f"vectors{suffix}"
        if isinstance(content, pd.DataFrame):
            WRITERS[suffix](content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        vectors, names = gl.load_embeddings(path, **options)
        return vectors.tolist(), names

    return write_and_load


@pytest.mark.parametrize("form", PRINTERS)
def test_a_vector_in_one_cell(load, form):
    frame = pd.DataFrame({"text": NAMES, "vector": map(PRINTERS[form], H)})
    assert load(frame.to_csv(sep=";")) == (H.tolist(), NAMES)
    assert load(frame.iloc[:, ::-1].to_csv(index=False, header=False)) == (H.tolist(), NAMES)
    assert load(frame.vector.to_csv(index=False)) == (H.tolist(), None)
    with pytest.warns(UserWarning, match="left out stars, score"):
        assert load(frame.assign(stars=3, score=H[:, 0])) == (H.tolist(), NAMES)


def test_a_vector_longer_than_the_sample_and_the_csv_field_limit(load):
    wide = np.random.default_rng(0).standard_normal((2, 8000))
    cells = [json.dumps(h, indent=1) for h in wide.tolist()]
    assert load(pd.DataFrame({"v": cells, "id": ["a", "b"]})) == (wide.tolist(), ["a", "b"])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (str(np.ones(2000)), "abbreviated"),
        (repr(np.ones(2000)), "abbreviated"),
        (str(torch.ones(2000)), "abbreviated"),
        ("[0.5, 1.5, 2...", "abbreviated"),
        ("[0.5, 1.5, 2", "not a whole vector"),
        ("[[0.5, 1.5], [2.5, 3.5]]", "a matrix"),
        ("[0.5, nan, 1.5]", "missing or infinite"),
    ],
)
def test_damaged_vectors_are_refused_and_not_taken_for_names(load, cell, message):
    with pytest.raises(ValueError, match=f"line 2.*{message}"):
        load(CLIPS.assign(vector=cell))


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("row", [0, 11])
@pytest.mark.parametrize("bad", [None, [0.5, 1.5], [None] * 40])
def test_a_missing_or_short_vector_is_refused(load, suffix, row, bad):
    vectors = H.tolist()
    vectors[row] = bad
    with pytest.raises(ValueError, match=r"(line|row) \d+"):
        load(CLIPS.assign(vector=vectors), suffix)


def test_a_cell_is_never_evaluated(load):
    with pytest.raises(ValueError, match="line 4"):
        load(pd.DataFrame({"v": ["[1, 2]", "[3, 4]", "[1+1, 2*3]"]}))


@pytest.mark.parametrize("suffix", WRITERS)
def test_key_picks_a_column_of_lists(load, suffix):
    frame = pd.DataFrame({"text": NAMES, "small": H[:, :3].tolist(), "large": H.tolist()})
    assert load(frame[["text", "large"]], suffix) == (H.tolist(), NAMES)
    with pytest.warns(UserWarning, match="left out large"):
        assert load(frame, suffix, key="small") == (H[:, :3].tolist(), NAMES)
    for key in (None, "text"):
        with pytest.raises(ValueError, match="--key from: small, large"):
            load(frame, suffix, key=key)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("heading", ["{}", "x{}", "dim_{:03}", "emb[{}]", "{:.2f}"])
def test_beside_numbered_headings_nothing_is_a_coordinate(load, suffix, heading):
    frame = CLIPS.join(pd.DataFrame(H).rename(columns=heading.format)).assign(box=[[1, 2]] * 12)
    with pytest.warns(UserWarning, match="left out start, end, box"):
        assert load(frame, suffix) == (H.tolist(), list(CLIPS.file))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_few_numbered_columns_do_not_displace_the_vectors(load, suffix):
    frame = pd.DataFrame(H[:, :3]).add_prefix("pca").assign(vector=H.tolist())
    with pytest.warns(UserWarning, match="left out pca0, pca1, pca2"):
        assert load(frame, suffix) == (H.tolist(), None)


def test_an_index_of_pairs_is_not_the_vectors(load):
    pairs = [f"({i}, 1)" for i in range(12)]
    frame = pd.DataFrame(H[:, :3], index=pairs, columns=list("xyz"))
    assert load(frame.to_csv()) == (H[:, :3].tolist(), pairs)


def test_ordinary_headings_may_end_in_digits(load):
    frame = pd.DataFrame(H[:, :6], columns="age height weight pulse q1 q2".split())
    assert load(frame) == (H[:, :6].tolist(), None)


def test_parquet_keeps_its_index_and_says_how_to_get_pyarrow(load, monkeypatch):
    frame = pd.DataFrame({"v": H.tolist()}, index=NAMES)
    assert load(frame, ".parquet") == (H.tolist(), NAMES)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ValueError, match="pip install pyarrow"):
        load(b"PAR1", ".parquet")


@pytest.mark.parametrize("blank", ["\n", "," * 39 + "\n"])
@pytest.mark.parametrize("vectors", [H, (100 * H).round()])
def test_a_blank_row_between_unnamed_vectors_is_refused(load, blank, vectors):
    header, *lines = pd.DataFrame(vectors).add_prefix("x").to_csv(index=False).splitlines(True)
    assert load("".join([header, blank, *lines, blank]))[0] == vectors.tolist()
    with pytest.raises(ValueError, match="line 3 is blank"):
        load("".join([header, lines[0], blank, *lines[1:]]))


def test_a_blank_row_cannot_shift_names_or_labels_from_another_file(tmp_path, load):
    header, *lines = pd.DataFrame(H, index=TOKENS).to_csv().splitlines(True)
    text = "".join([header, lines[0], "\n", *lines[1:]])
    assert load(text) == (H.tolist(), TOKENS)
    (path := tmp_path / "other.txt").write_text("\n".join("abcdefghijkl"))
    with pytest.raises(ValueError, match="line 3 is blank"):
        load(text, names=path)
    path.write_text("species\ncat\n\n" + "dog\n" * 10)  # a header, and the second label missing
    with pytest.raises(ValueError, match="line 3 is blank"):
        load_labels(path, 12, None)


@pytest.mark.parametrize("d", [2, 3, 16])
@pytest.mark.parametrize("comments", ["# ", ""])
def test_savetxt_with_its_shape_as_a_header(tmp_path, d, comments):
    np.savetxt(tmp_path / "h.txt", H[:, :d], header=f"12 {d}", comments=comments)
    vectors, names = gl.load_embeddings(tmp_path / "h.txt")
    assert (vectors.tolist(), names) == (H[:, :d].tolist(), None)


def test_tokens_that_end_in_a_number_and_the_nodes_of_a_graph(load):
    for names in (["R$ 0,00", "web 2.0", *"abcdefghij"], [str(7 * i % 12) for i in range(12)]):
        lines = [" ".join([n, *map("{:.4f}".format, h)]) for n, h in zip(names, H, strict=True)]
        assert load("\n".join(["12 40", *lines, ""]), ".emb") == (H.tolist(), names)


def test_half_precision_is_read_bit_for_bit(tmp_path):
    half = H.astype(np.float16)
    pd.DataFrame({"v": list(half)}).to_parquet(tmp_path / "h.parquet")
    torch.save(torch.tensor(half), tmp_path / "h.bin")
    for name in ("h.parquet", "h.bin"):
        np.testing.assert_array_equal(gl.load_embeddings(tmp_path / name)[0], half)


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch_model_bin(tmp_path, zipped):
    path = tmp_path / "pytorch_model.bin"
    torch.save({"wte": torch.tensor(H)}, path, _use_new_zipfile_serialization=zipped)
    try:
        torch.load(path, weights_only=True)
    except pickle.UnpicklingError:  # as torch 2.16 says of the old format
        assert not zipped
        with pytest.raises(ValueError, match="not in torch's zip format"):
            gl.load_embeddings(path)
    else:
        np.testing.assert_array_equal(gl.load_embeddings(path)[0], H)


@pytest.mark.parametrize(
    ("suffix", "step"),
    [
        (".safetensors.index.json", "weight_map"),
        (".json", "lines=True"),
        (".bin", "gensim"),
        (".txt", "gensim"),
        (".mat", "loadmat"),
        (".h5", "h5py"),
        (".jsonl", "damaged"),
        (".parquet", "damaged"),
    ],
)
def test_refusals_give_the_next_step(load, suffix, step):
    with pytest.raises(ValueError, match=step):
        load(b"2 1\ncat \x00\x00\x80?\n", suffix)


TOKENS = ['"', " the", "a,b", "name", "nan", *"abcdefg"]
NAME_FILES = {
    "vocabulary.tsv": "\n".join(TOKENS) + "\n",
    "headed.txt": "\r\n".join(["word", *TOKENS, "", ""]),
    "metadata.tsv": "count\tterm\n" + "".join(f"{i}\t{t}\n" for i, t in enumerate(TOKENS)),
    "series.csv": pd.Series(TOKENS).to_csv(),
}


@pytest.mark.parametrize("name", NAME_FILES)
def test_names_from_a_file_are_kept_as_typed(tmp_path, load, name):
    (tmp_path / name).write_bytes(NAME_FILES[name].encode())
    assert load(BARE, names=tmp_path / name) == (H.tolist(), TOKENS)
    with pytest.raises(ValueError, match="names for 24 vectors"):
        load(BARE * 2, names=tmp_path / name)


@pytest.mark.parametrize("seed", range(5))
def test_random_text_files_come_back_the_same(load, seed):
    rng = np.random.default_rng(seed)
    pieces = [*"abé猫#'\",;|([]. ", "nan", "12", "0.5", "null"]
    for _ in range(30):
        n, d = rng.choice([3, 9, 230], p=[0.45, 0.45, 0.1]), rng.integers(2, 12)
        style = rng.choice(["{!r}", "{:.6f}", "{:.8e}"])
        numbers = rng.standard_normal((n, d)) * 10.0 ** rng.integers(-3, 4)
        cells = [list(map(str(style).format, row)) for row in numbers.tolist()]
        expected = [list(map(float, row)) for row in cells]
        names = ["".join(rng.choice(pieces, 3)) + "w" for _ in range(n)]
        layout, header = rng.choice(["words", "bare", "named", "cells"]), bool(rng.integers(2))
        if layout == "words":
            names = [" ".join(name.split()) for name in names]
            lines = [" ".join([name, *row]) for name, row in zip(names, cells, strict=True)]
            text = "\n".join([f"{n} {d}"] * header + lines) + "\n"
        else:
            frame = pd.DataFrame(cells, index=names).add_prefix(rng.choice(["", "x"]))
            separator = str(rng.choice([*",;\t|"]))
            if layout == "cells":
                frame = ("[" + frame.agg(", ".join, axis=1) + "]").to_frame("vector")
            elif separator != "," and rng.integers(2):
                frame = frame.map(lambda cell: cell.replace(".", ","))
            options = {"sep": separator, "header": header, "lineterminator": "\n"}
            text = frame.to_csv(index=layout != "bare", **options)
        text = text.replace("\n", rng.choice(["\n", "\r\n"]))
        loaded = load(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])), ".txt")
        assert loaded == (expected, None if layout == "bare" else names), text[:500]
