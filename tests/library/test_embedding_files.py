"""Files are written here by the programs that people use, and must come back the same."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import gaugelib as gl

H = np.random.default_rng(0).standard_normal((12, 4))
WORDS = [
    "new york",
    "null",
    "nan",
    '"',
    "#",
    "1984",
    "route 66",
    "café",
    "a,b",
    ". . .",
    "\x85",
    "NA",
]
NUMBERED = [str(i) for i in range(12)]
FRAME, NAMED = pd.DataFrame(H), pd.DataFrame(H, index=WORDS)
LETTERED = pd.DataFrame(H, index=list("abcdefghijkl"), columns=list("wxyz"))
GLOVE = "".join(f"{w} {' '.join(map(str, row))}\n" for w, row in zip(WORDS, H, strict=True))
BARE = FRAME.to_csv(index=False, header=False, lineterminator="\n")
LABELS = np.arange(12) % 3


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, suffix=".csv", encoding="utf-8"):
        path = tmp_path / f"vectors{suffix}"
        path.write_bytes(text.encode(encoding) if isinstance(text, str) else text)
        return gl.load_embeddings(path)

    return write_and_load


def same(loaded, names=None, vectors=H):
    np.testing.assert_array_equal(loaded[0], vectors)
    assert loaded[1] == names


WORD_FILES = {
    "GloVe": GLOVE,
    "word2vec": "12 4\n" + GLOVE,
    "fastText's trailing space": "12 4\n" + GLOVE.replace("\n", " \n"),
    "CRLF and blank lines": GLOVE.replace("\n", "\r\n\r\n"),
    "no last line break": GLOVE[:-1],
    "tab after the token": "".join(
        f"{w}\t{' '.join(map(str, row))}\n" for w, row in zip(WORDS, H, strict=True)
    ),
}


@pytest.mark.parametrize("form", WORD_FILES)
def test_every_token_is_kept_as_typed(load, form):
    same(load(WORD_FILES[form], ".vec"), WORDS)


def test_numeric_tokens_under_a_count_are_names(load):
    ids = [str(7 * i % 12) for i in range(12)]
    same(load("12 4\n" + FRAME.set_axis(ids).to_csv(sep=" ", header=False), ".txt"), ids)


TABLES = {
    "bare": (BARE, None),
    "pandas": (FRAME.to_csv(), NUMBERED),
    "pandas without index": (FRAME.to_csv(index=False), None),
    "pandas without header": (FRAME.to_csv(header=False), NUMBERED),
    "pandas with spaces": (FRAME.to_csv(sep=" "), NUMBERED),
    "pandas with names": (NAMED.to_csv(), WORDS),
    "pandas with tabs": (NAMED.to_csv(sep="\t"), WORDS),
    "names without header": (NAMED.to_csv(header=False), WORDS),
    "names last": (FRAME.assign(text=WORDS).to_csv(index=False), WORDS),
    "index and names": (FRAME.assign(text=WORDS).to_csv(), WORDS),
    "numeric id": (
        FRAME.set_axis(np.arange(12) ** 2).to_csv(index_label="item_id"),
        [str(i * i) for i in range(12)],
    ),
    "label column": (FRAME.assign(label=LABELS).to_csv(index=False), list(map(str, LABELS))),
    "R write.csv": (LETTERED.set_axis(NUMBERED).to_csv(quoting=2), NUMBERED),
    "R write.table": (LETTERED.to_csv(sep="\t", index_label=False), list("abcdefghijkl")),
    "decimal commas": (NAMED.to_csv(sep=";", decimal=","), WORDS),
    "quoted decimal commas": (NAMED.to_csv(decimal=","), WORDS),
    "bare decimal commas": (BARE.replace(",", ";").replace(".", ","), None),
    "title and blank rows": ("My vectors,,,,\n,,,,\n\n" + NAMED.to_csv() + ",,,,\n", WORDS),
    "title without header": ("My vectors\n" + BARE, None),
    "header formatted as numbers": ("0.00,1.00,2.00,3.00\n" + BARE, None),
    "a name like a comment": (
        NAMED.rename({"new york": "#1"}).to_csv(header=False),
        ["#1", *WORDS[1:]],
    ),
    "trailing separator": (BARE.replace("\n", ",\n"), None),
    "typeset minus": (BARE.replace("-", "−"), None),
    "old Mac line ends": (BARE.replace("\n", "\r"), None),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_give_the_same_vectors(load, form):
    text, names = TABLES[form]
    same(load(text), names)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks(load, encoding):
    same(load(NAMED.to_csv(lineterminator="\r\n"), encoding=encoding), WORDS)
    same(load(BARE, encoding=encoding))


def test_spaces_around_a_name_are_part_of_it(load):
    names = [" the", "the", "the ", " ", "\n", "two\nlines", *"abcdef"]
    same(load(FRAME.set_axis(names).to_csv()), names)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_accents_far_down_are_unharmed(load, encoding, suffix):
    names = [*map("n{}".format, range(297)), "Muñoz", "Šárka’s €5", "Ångström"]
    frame = pd.DataFrame({"name": names, "vector": [[0.5, 1.5]] * 300})
    text = frame.to_csv(index=False)
    if suffix == ".jsonl":
        text = frame.to_json(orient="records", lines=True, force_ascii=False)
    mark = "\ufeff" if "16" in encoding else ""
    same(load(mark + text, suffix, encoding), names, [[0.5, 1.5]] * 300)


def test_a_line_in_another_encoding_spoils_no_other(load):
    tokens = ["Muñoz".encode(), "Muñoz".encode("cp1252"), "\ufeff猫".encode(), b"a\x81"]
    loaded = load(b"".join(token + b" 0.5 1.5\n" for token in tokens), ".txt")
    same(loaded, ["Muñoz", "Muñoz", "\ufeff猫", "a\x81"], [[0.5, 1.5]] * 4)


def test_a_column_left_out_is_announced(load):
    with pytest.warns(UserWarning, match="left out label"):
        same(load(NAMED.assign(label=LABELS).to_csv()), WORDS)


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"delimiter": ","},
        {"header": "a b c d"},
        {"header": "3 layers 2 heads\nrate 0.1"},
        {"fmt": "%26.18e"},
    ],
)
def test_savetxt_keeps_its_first_column(tmp_path, suffix, options):
    np.savetxt(path := tmp_path / f"h{suffix}", H, **options)
    same(gl.load_embeddings(path))


def test_whole_numbers_and_dead_units_are_coordinates(load):
    quantized = (40 * H).astype(int)
    same(load(pd.DataFrame(quantized).to_csv()), NUMBERED, quantized)
    same(load(pd.DataFrame(quantized).to_csv(index=False, header=False)), None, quantized)
    same(load(BARE.replace("\n", ",0\n")), None, np.pad(H, [(0, 0), (0, 1)]))


def test_a_named_header_settles_a_first_row_that_counts(load):
    same(load("x0,x1,x2\n0,1,2\n5,3,4\n"), None, [[0, 1, 2], [5, 3, 4]])


SCIENTIFIC = FRAME.to_csv(index=False, header=False, float_format="%.6e", lineterminator="\n")
REFUSED = {
    "empty": ("", "empty"),
    "blank": ("\n \n", "no rows"),
    "header alone": ("a,b,c\n", "no rows"),
    "short row": (BARE + "1.5,2.5\n", "line 13 has 2 cells, not 4"),
    "short first row": ("1.5,2.5\n" + BARE, "line 1 has 2 cells"),
    "word": (BARE + "1.5,oops,2.5,3.5\n", "line 13: 'oops'"),
    "word in the first row": ("1.5,oops,2.5,3.5\n" + BARE, "line 1: 'oops'"),
    "word in the first column": (BARE + "oops,1.5,2.5,3.5\n", "line 13: 'oops'"),
    "word far down": (BARE * 50 + "oops,1.5,2.5,3.5\n", "line 601: 'oops'"),
    "gap": (BARE + "1.5,,2.5,3.5\n", "line 13: ''"),
    "nan": (BARE + "1.5,nan,2.5,3.5\n", "line 13: 'nan'"),
    "overflow": (BARE + "1.5,1e999,2.5,3.5\n", "line 13: '1e999'"),
    "name with no vector": ("cat,,,,\n" + NAMED.to_csv(header=False), "line 1 has no numbers"),
    "unmarked labels": (LETTERED.assign(n=LABELS).to_csv(), "'n' holds only whole"),
    "unmarked ids": (FRAME.set_axis(np.arange(12) ** 2).to_csv(header=False), "'column 1' holds"),
    "ids between coordinates": (
        FRAME.assign(n=LABELS)[[0, 1, "n", 2]].to_csv(index=False, header=False),
        "'column 3' holds",
    ),
    "header or vector": ("0,1,2\n5,3,4\n7,1,1\n", "line 1 could be a header"),
    "some columns of a frame": (FRAME[[0, 2, 3]].to_csv(index=False), "line 1 could be a header"),
    "appended frames": (FRAME.to_csv() * 2, "line 14 repeats the header"),
    "total row": (
        pd.concat([NAMED, NAMED.sum().to_frame("Total").T]).to_csv(),
        "last row looks like a total",
    ),
    "title like R's header": (
        "My best vectors\n" + BARE.replace(",", " "),
        "column 1 is headed ''",
    ),
    "two separators": ("cat,0.5 1.5 2.5 0.5\ndog,1.5 0.5 3.5 2.5\n", "line 1 mixes separators"),
    "thousands": ("1,234;5,678\n2,345;6,789\n", "thousands"),
    "mixed marks": (BARE.replace(",", ";").replace(".", ",") + "1.234;1;1;1\n", "line 13: '1.234'"),
    "stray quotes": ('a\t0.5\t1.5\n"\t2.5\t0.5\n5"\t1.5\t3.5\n', "line 2: a quot"),
    "cut in a number": (SCIENTIFIC[:-5], "line 12 looks cut short"),
    "rows missing": ("13 4\n" + GLOVE, "promises 13 rows, but there are 12"),
    "wrong width": ("12 3\n" + GLOVE, "promises 3 dimensions"),
    "number too many": (GLOVE + "cat 0.5 1.5 2.5 3.5 4.5\n", "line 13 has 6 cells"),
    "number too few": (GLOVE + "cat 0.5 1.5 2.5\n", "line 13 has 4 cells"),
    "binary word2vec": (b"2 1\ncat \x00\x00\x80?\n", "line 2 is binary"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_what_cannot_be_read_surely_is_refused(load, form):
    text, message = REFUSED[form]
    with pytest.raises(ValueError, match=f"vectors.csv: .*{message}"):
        load(text)


def test_npy_is_memory_mapped_and_read_only(tmp_path):
    np.save(tmp_path / "h.npy", H)
    same(loaded := gl.load_embeddings(tmp_path / "h.npy"))
    assert isinstance(loaded[0], np.memmap) and not loaded[0].flags.writeable


def test_arrays_appended_to_one_npy_are_refused(tmp_path):
    with (tmp_path / "h.npy").open("wb") as file:
        np.save(file, H)
        np.save(file, H)
    with pytest.raises(ValueError, match="more data follows"):
        gl.load_embeddings(tmp_path / "h.npy")


SAVERS = {
    ".npz": lambda arrays, path: np.savez(path, **arrays),
    ".safetensors": safetensors.numpy.save_file,
    ".pt": lambda arrays, path: torch.save({k: torch.tensor(a) for k, a in arrays.items()}, path),
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_the_only_matrix_or_a_list_of_keys(tmp_path, suffix):
    SAVERS[suffix]({"bias": H[0], "weight": H}, path := tmp_path / f"one{suffix}")
    same(gl.load_embeddings(path))
    with pytest.raises(ValueError, match=r"shape \(4,\)"):
        gl.load_embeddings(path, key="bias")
    SAVERS[suffix]({"first": 2 * H, "second": H}, path := tmp_path / f"two{suffix}")
    same(gl.load_embeddings(path, key="second"))
    for key in (None, "third"):
        with pytest.raises(ValueError, match="--key from: first .12, 4., second"):
            gl.load_embeddings(path, key=key)


def test_npz_names_and_nested_checkpoints(tmp_path):
    np.savez(tmp_path / "h.npz", vectors=H, words=WORDS, notes=np.array([{}]))
    same(gl.load_embeddings(tmp_path / "h.npz"), WORDS)
    weight = torch.nn.Parameter(torch.tensor(H))
    torch.save({"epoch": 3, "model": {"wte": weight, "head": weight.T}}, tmp_path / "h.pth")
    same(gl.load_embeddings(tmp_path / "h.pth", key="model.wte"))


@pytest.mark.parametrize("save", [safetensors.torch.save_file, torch.save])
def test_every_finite_bfloat16_is_exact(tmp_path, save):
    bits = np.arange(2**16, dtype=np.uint32)
    bits = bits[bits & 0x7F80 != 0x7F80].reshape(-1, 128)
    path = tmp_path / ("h.pt" if save is torch.save else "h.safetensors")
    save({"h": torch.tensor(bits.astype(np.int16)).view(torch.bfloat16)}, path)
    np.testing.assert_array_equal(gl.load_embeddings(path)[0].view(np.uint32), bits << 16)


class LeavesAMark:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return Path.touch, (self.mark,)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pt"])
def test_pickles_are_never_executed(tmp_path, suffix):
    code, path = LeavesAMark(tmp_path / "mark"), tmp_path / f"h{suffix}"
    if suffix == ".pt":
        torch.save(code, path)
    else:
        (np.save if suffix == ".npy" else np.savez)(path, np.array([[code]]))
    with pytest.raises(ValueError, match="pickled (objects|and)|arr_0 pickled"):
        gl.load_embeddings(path)
    assert not code.mark.exists()
    pickle.loads(pickle.dumps(code))
    assert code.mark.exists()


@pytest.mark.parametrize("suffix", [".npy", *SAVERS])
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.95])
def test_truncated_binary_files_are_refused(tmp_path, load, suffix, kept):
    whole = tmp_path / f"whole{suffix}"
    SAVERS.get(suffix, lambda arrays, path: np.save(path, H))({"h": H}, whole)
    with pytest.raises(ValueError, match="is damaged"):
        load(whole.read_bytes()[: int(kept * whole.stat().st_size)], suffix)


def test_wrong_paths_and_keys(tmp_path, load):
    with pytest.raises(ValueError, match="no such file"):
        gl.load_embeddings(tmp_path / "absent.npy")
    with pytest.raises(ValueError, match="is a folder"):
        gl.load_embeddings(tmp_path)
    with pytest.raises(ValueError, match="unknown format.*npz"):
        load(BARE, ".xlsx")
    load(BARE)
    with pytest.raises(ValueError, match="leave out the key"):
        gl.load_embeddings(tmp_path / "vectors.csv", key="h")
