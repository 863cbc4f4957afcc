"""`gaugelib audit`, from the files that it reads to what it prints and saves."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gaugelib as gl
from gaugelib.cli import main
from gaugelib.files import staging_folder
from gaugelib.io.formats import load_labels
from gaugelib.paper import cifar_data

H = np.random.default_rng(0).standard_normal((24, 4))
NAMES = [f"猫{i}" for i in range(24)]
LABELS = [str(i % 3) for i in range(24)]
LINES = "\n".join(LABELS) + "\n"
TABLE = pd.DataFrame({"word": NAMES, "label": LABELS})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("h.npy", H)
    np.savez("two.npz", first=H[::-1], second=H)
    pd.DataFrame(H, index=NAMES).to_csv("h.csv")
    Path("labels.txt").write_text(LINES)


def test_it_prints_and_saves_what_the_library_finds(capsys):
    options = "--key second --labels labels.txt -k 3 --seed 5 --output out.json"
    assert main(["audit", "two.npz", *options.split()]) == 0
    expected = gl.audit(H, labels=LABELS, k=3, seed=5, source="two.npz")
    assert capsys.readouterr() == (f"{expected}\n\nSaved as out.json\n", "")
    assert json.loads(Path("out.json").read_text()) == expected.to_dict()


def test_eight_rows_need_no_k(capsys):
    np.save("few.npy", H[:8])
    assert main(["audit", "few.npy"]) == 0
    assert capsys.readouterr().out == f"{gl.audit(H[:8], k=3, source='few.npy')}\n"
    assert main(["audit", "few.npy", "-k", "10"]) == 1


def test_html_holds_the_names_from_the_file():
    np.save("labels.npy", LABELS)
    assert main("audit h.csv --labels labels.npy --output out.html".split()) == 0
    page = Path("out.html").read_text(encoding="utf-8")
    assert page.startswith("<!DOCTYPE html>") and "猫" in page and "Purity" in page


LABEL_FILES = {
    "lines.txt": LINES,
    "blank lines.txt": "\ufeff" + LINES.replace("\n", " \r\n\r\n"),
    "headed.csv": "species\n" + LINES,
    "series.csv": pd.Series(LABELS).to_csv(),
    "table.csv": TABLE.to_csv(),
    "title.csv": "My labels\n\n" + TABLE.to_csv(sep=";"),
    "pairs.tsv": TABLE.to_csv(sep="\t", index=False, header=False),
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_labels_as_people_save_them(name):
    Path(name).write_bytes(LABEL_FILES[name].encode())
    assert load_labels(name, 24, NAMES) == LABELS


BAD_LABELS = {
    "23 labels for 24": "label\n" + LINES[2:],
    "25 labels for 24": LINES + "1\n",
    "line 2 has no label": TABLE.assign(label=["", *LABELS[1:]]).to_csv(),
    "line 24 has 2 cells": LINES[:-1] + ",2\n",
    "which column": pd.DataFrame({"a": LABELS, "b": LABELS}).to_csv(),
    "different order": TABLE[::-1].to_csv(),
}


@pytest.mark.parametrize("message", BAD_LABELS)
def test_labels_that_may_not_line_up_are_refused(message):
    Path("bad.csv").write_bytes(BAD_LABELS[message].encode())
    with pytest.raises(ValueError, match=message):
        load_labels("bad.csv", 24, NAMES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.npy", "absent.npy: there is no such file"),
        ("two.npz", "--key from: first"),
        ("odd.npz", "--key from: a  [2Jb"),
        ("h.csv --names word", "word: there is no such file or column"),
        ("h.npy --names labels.txt --output link.json", "is an input"),
        ("h.npy -k 24", "from 1 to 23"),
        ("h.npy --seed -1", "non-negative"),
        ("h.npy --labels h.npy", "one entry for each of 24"),
        ("absent.npy --output out.pdf", "must end in .html or .json"),
        ("absent.npy --output nowhere/out.json", "a folder that exists"),
        ("h.csv --output h.csv", "is an input"),
        ("h.npy --labels labels.txt --output link.json", "is an input"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(capsys, arguments, message):
    os.link("labels.txt", "link.json")
    np.savez("odd.npz", **{"a\n\x1b[2Jb": H, "c": H})
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["audit", *arguments.split()]) == 1
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and message in err
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def audited(capsys, arguments):
    """Return the findings and the warnings of one run."""
    assert main(["audit", *arguments.split(), "--output", "out.json"]) == 0
    return json.loads(Path("out.json").read_text(encoding="utf-8")), capsys.readouterr().err


def test_a_label_column_is_explained_and_then_used(capsys):
    pd.DataFrame(H, index=NAMES).assign(label=LABELS).to_csv("both.csv")
    found, err = audited(capsys, "both.csv")
    assert "warning" in err and "--labels label" in err and "Traceback" not in err
    assert found["labels"] is None
    vectors = gl.load_embeddings("h.csv")[0]
    expected = gl.audit(vectors, names=NAMES, labels=LABELS, source="both.csv").to_dict()
    for labels in ("label", "both.csv"):
        assert audited(capsys, f"both.csv --labels {labels}") == (expected, "")


def test_names_come_from_a_column_or_a_file(capsys):
    frame = pd.DataFrame(H, columns=list("wxyz"))
    frame.assign(id=[f"n{i}" for i in range(24)], name=NAMES, y2=LABELS).to_csv(
        "t.csv", index=False
    )
    Path("names.tsv").write_text("\n".join(NAMES), encoding="utf-8")
    expected = gl.audit(H, names=NAMES, labels=LABELS, source="t.csv").to_dict()
    for names, unused in {"name": "id", "names.tsv": "id, name"}.items():
        found, err = audited(capsys, f"t.csv --names {names} --labels y2")
        assert found == expected and f"left out {unused}, as" in err and "--names" in err


@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on the size of files")
def test_a_full_disk_names_the_file(tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    report = gl.audit(H)

    def save_array(path):
        with staging_folder(path.parent) as scratch:
            np.save(scratch / path.name, np.ones(10_000))

    def download(path):
        cifar_data.download(Path("h.csv").absolute().as_uri())

    savers = {"out.json": report.save, "hidden.npy": save_array, cifar_data.PARTIAL: download}
    for name, save in savers.items():
        with mock.patch.dict(os.environ, GAUGELIB_DATA=str(tmp_path)):
            with pytest.raises(OSError, match="no space left") as raised:
                try:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
                    save(tmp_path / name)
                finally:
                    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert str(tmp_path / name) in str(raised.value) and not [*tmp_path.glob(".incomplete*")]


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gaugelib", "--help"]
    environment = os.environ | {"PYTHONPATH": str(Path(gl.__file__).parents[1])}
    run = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    heavy = "sklearn pandas scipy tqdm safetensors threadpoolctl platformdirs torch matplotlib"
    assert "gaugelib.cli" in loaded and not loaded & set(heavy.split())


def start(*arguments, **environment):
    environment |= {"PYTHONPATH": str(Path(gl.__file__).parents[1])}
    return subprocess.Popen(
        [sys.executable, "-m", "gaugelib", "audit", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | environment,
    )


def test_names_that_the_terminal_cannot_print_are_escaped():
    process = start("h.csv", PYTHONIOENCODING="ascii")
    out, err = process.communicate()
    assert (process.returncode, err) == (0, b"") and rb"\u732b" in out


def test_a_closed_pipe_is_quiet_and_the_report_is_still_saved():
    with start("h.npy", "--output", "out.json") as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert gl.Audit.load("out.json").to_dict()["input"]["rows"] == 24
