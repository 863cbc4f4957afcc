"""An audit within a family of gauges: its numbers, its words and its saved form."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import gaugelib as gl
from gaugelib.cli import main
from gaugelib.geometry.families import Block, Family
from tests.library.oracles import brute_cosine, gaussian

H, SAVED = gaussian(30, 4) + 0.5, Path(__file__).parents[1] / "saved"
HEADS = Family(4, tuple(Block(("general",), (tuple(head),)) for head in np.arange(4).reshape(2, 2)))


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("X", [H, gaussian(6, 9)], ids=["tall", "wide"])
@pytest.mark.parametrize("name", ["diagonal,permutation", "layernorm"])
def test_the_gauges_are_the_familys_own(name, X):
    family, rng = gl.family(name, X.shape[1]), np.random.default_rng(5)
    found, general = gl.audit(X, family=name, k=2, seed=5).findings, gl.audit(X, k=2).findings
    for each in found.sweep:
        moved = [brute_cosine(X @ family.draw(each.kappa, rng).T) for _ in range(5)]
        changes = np.abs(np.array(moved) - brute_cosine(X))[:, ~np.eye(len(X), dtype=bool)]
        assert each.mean_abs_delta_cos.mean == pytest.approx(changes.mean())
    assert found.fragility == general.fragility


def test_the_general_family_is_assumed_or_given_with_the_same_results():
    assumed, given = gl.audit(H), gl.audit(H, family="general")
    saved = given.to_dict()
    assert saved.pop("family") and saved == assumed.to_dict() and saved["format_version"] == 1
    assert "general one was assumed" in words(assumed) and "assumed" not in words(given)
    assert "general one was assumed" in words(gl.Audit.load(SAVED / "audit-format-1.json"))


@pytest.mark.parametrize("family", [None, "diagonal", "orthogonal", HEADS], ids=str)
def test_another_family_has_a_lower_bound_and_no_prediction(family, monkeypatch, tmp_path):
    report, general, labels = gl.audit(H, family=family, labels=H[:, 0] > 0), family is None, []

    def note_lines(figure, *_, **__):
        labels.extend(line.get_label() for ax in figure.axes for line in ax.lines)

    monkeypatch.setattr(Figure, "savefig", note_lines)
    for text in words(report), report._repr_html_(), json.dumps(report.to_dict()), labels:
        assert ("predicted" in text) == general
    assert ("lower bound" in words(report)) != general and str(report).isascii()
    report.save(tmp_path / "a.json")
    for again in gl.Audit.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(report)):
        assert again.findings.family == (family and gl.family(family, 4))
        assert str(again) == str(report) and again.findings.format_version == 2 - general


def test_a_family_with_no_stretch_changes_nothing_even_among_ties():
    report = gl.audit(np.vstack([np.eye(4), -np.eye(4)]), family="orthogonal", k=2)
    assert not any(each.top1_flip_rate.mean for each in report.findings.sweep)
    assert "change no cosine" in words(report) and "10 times" not in words(report)


@pytest.mark.parametrize("name", ["general", "layernorm", "orthogonal"])
def test_shifts_are_said_to_be_left_out(name):
    for shifts in "none", "ones":
        report = gl.audit(H, family=gl.family(name, 4, shifts=shifts), k=1)
        assert ("shifts were not drawn" in words(report)) == (shifts == "ones")


def test_an_audit_saved_in_format_2_opens_whole():
    report = gl.Audit.load(SAVED / "audit-format-2.json")
    assert report.findings.family == gl.family("layernorm", 4, shifts="ones")
    assert "lower bound" in words(report)


@pytest.mark.parametrize(
    ("old", "new"), [('"family"', '"x"'), ('"layernorm"', '"x"'), ('"copies"', '"x"')]
)
def test_a_damaged_family_is_not_read_as_the_general_one(tmp_path, old, new):
    (tmp_path / "a.json").write_text((SAVED / "audit-format-2.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match="not an audit"):
        gl.Audit.load(tmp_path / "a.json")


def test_the_command_takes_a_family(tmp_path, capsys):
    np.save(file := str(tmp_path / "h.npy"), H)
    assert main(["audit", file, "--family", "diagonal,signs"]) == 0
    assert capsys.readouterr().out == f"{gl.audit(H, family='diagonal,signs', source='h.npy')}\n"
    assert main(["audit", file, "--family", "relu"]) == 1
    assert "one of general" in capsys.readouterr().err


def test_a_familys_swaps_are_saved_with_it(tmp_path):
    heads = tuple(Block(("general",), (head,)) for head in [(0, 1), (2, 3)])
    family = gl.Family(4, heads, swaps=(Block(("permutation",), ((0, 2), (1, 3))),))
    gl.audit(H, family=family).save(tmp_path / "a.json")
    assert gl.Audit.load(tmp_path / "a.json").findings.family == family
    for swaps in (False, True):
        assert any(family.draw(seed=seed, swaps=swaps)[0, 2] for seed in range(9)) == swaps
