"""The answer that an audit opens with."""

import json
from pathlib import Path

import numpy as np
import pytest

import gaugelib as gl
from gaugelib import paper
from gaugelib.auditing.verdict import DIGITS_FLIPPED, DIGITS_REPLACED, Verdict, decide
from gaugelib.geometry.families import Found
from tests.library.oracles import brute_distortion, gaussian

SAVED = Path(__file__).parents[1] / "saved"


def clusters(count, size, width, seed=0):
    return np.repeat(gaussian(count, 24, seed), size, axis=0) + width * gaussian(
        count * size, 24, 9
    )


def nested(width):
    """Tight pairs within groups of four, so that three neighbours are a row's own group."""
    return np.repeat(clusters(12, 2, width), 2, axis=0) + 1e-5 * gaussian(48, 24, 3)


def flippable():
    """Groups of four, in which the gaps grow by half: enough for random gauges only."""
    steps = gaussian(48, 200, 1) * np.tile([0, 1, 1.5, 2.25], 12)[:, None]
    return np.repeat(gaussian(12, 200), 4, axis=0) + 0.01 * steps


NOISE = gaussian(48, 24)
CASES = {
    Verdict.NO: NOISE,
    Verdict.NEAREST: clusters(24, 2, 1e-4),
    Verdict.SETS: clusters(12, 4, 0.01),
    Verdict.RANDOM: flippable(),
    Verdict.YES: nested(0.01),
    Verdict.DUPLICATES: np.vstack([NOISE, NOISE[:24]]),
    Verdict.ONE_LINE: np.outer(NOISE[:, 0], gaussian(1, 40)).astype(np.float32),
}


def opening(report):
    return " ".join(str(report).partition("What was measured?")[0].split())


@pytest.mark.parametrize("expected", CASES)
def test_the_answer_follows_from_the_lists_and_the_nearest(expected):
    report = gl.audit(CASES[expected], k=3)
    assert decide(report.findings) is expected
    assert [each for each in Verdict if each.value in opening(report)] == [expected]
    for label in "Yardstick", "Next step", "cosines are its function":
        assert (label in opening(report)) == (expected is not Verdict.ONE_LINE)


@pytest.mark.parametrize(
    ("case", "lists_hold", "nearest_holds"),
    [
        (Verdict.NO, False, False),
        (Verdict.NEAREST, False, True),
        (Verdict.SETS, True, False),
        (Verdict.RANDOM, True, True),
        (Verdict.YES, True, True),
    ],
)
def test_each_answer_is_true_under_fresh_gauges(case, lists_hold, nearest_holds):
    X = CASES[case]
    moved = brute_distortion(X, X @ gl.random_gauge(X.shape[1], 10, seed=77).T, 3)
    assert (moved["replaced"] < 0.05) == lists_hold
    assert (moved["top1_flip_rate"] < 0.05) == nearest_holds
    assert (gl.flip_kappa(X) > 10).all() == (case in (Verdict.NEAREST, Verdict.YES))


def test_the_yardstick_is_what_the_digits_network_gives():
    report = gl.audit(paper.digits().hidden)
    assert report.findings.quoted.replaced.mean == pytest.approx(DIGITS_REPLACED, abs=0.01)
    assert report.findings.quoted.top1_flip_rate.mean == pytest.approx(DIGITS_FLIPPED, abs=0.01)


@pytest.mark.parametrize("k", [46, 47])
def test_lists_that_hold_nearly_every_row_earn_no_yes(k):
    assert decide(gl.audit(CASES[Verdict.YES], k=k).findings) is Verdict.NEAREST


def test_equal_lengths_put_the_cosine_trained_model_first():
    units = NOISE / np.linalg.norm(NOISE, axis=1, keepdims=True)
    assert "equal lengths" in opening(gl.audit(units))
    assert "equal lengths" not in opening(gl.audit(NOISE))


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (gl.family("permutation", 24), Verdict.NO_STRETCH),
        (Found(24, gl.family("permutation", 24).blocks), Verdict.NONE_FOUND),
        (gl.family("permutation", 24, shifts="any"), Verdict.SHIFTS),
        (gl.family("diagonal", 24, shifts="any"), Verdict.SHIFTS),
        (gl.family("diagonal", 24), Verdict.YES),
    ],
    ids=str,
)
def test_gauges_that_were_not_tried_earn_no_yes(family, expected, tmp_path):
    report = gl.audit(CASES[Verdict.YES], k=3, family=family, labels=np.arange(48) // 4)
    report.save(tmp_path / "a.json")
    assert decide(gl.Audit.load(tmp_path / "a.json").findings) is expected
    assert ("+/-" in str(report)) == family.stretches


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_audit_gets_a_verdict(version):
    assert Verdict.NO.value in opening(gl.Audit.load(SAVED / f"audit-format-{version}.json"))


def test_a_saved_audit_of_a_family_that_could_not_be_told_says_so():
    path = SAVED / "audit-cannot-tell-da7b8c1.json"
    report, saved = gl.Audit.load(path), json.loads(path.read_text())
    assert report.to_dict() == saved and saved["family"]["doubt"] in opening(report)
    assert decide(report.findings) is Verdict.NOT_TESTED and "+/-" not in str(report)
