import json
from html.parser import HTMLParser
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ks_2samp

import gaugelib as gl
from gaugelib.auditing import findings, measurements
from gaugelib.geometry._blocks import Rows
from tests.library.oracles import (
    brute_cosine,
    brute_distortion,
    brute_neighbors,
    gaussian,
    peak_mib,
)

LABELS = np.arange(120) % 4
H = gaussian(120, 16) + gaussian(4, 16, 1)[LABELS] + 0.5
W = gaussian(4, 16, 2)
SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def report():
    return gl.audit(H, labels=LABELS, readout=W, k=5, seed=3)


def purity(vectors):
    return (LABELS[brute_neighbors(vectors, 5)] == LABELS[:, None]).mean()


def test_the_cloud_is_described_as_by_brute_force(report):
    cloud, cosines = report.to_dict()["cloud"], brute_cosine(H)[np.triu_indices(120, 1)]
    eigenvalues = np.linalg.eigvalsh(H.T @ H)
    assert cloud["mean_cosine"] == pytest.approx(cosines.mean())
    assert cloud["mean_sine_squared"] == pytest.approx(1 - (cosines**2).mean())
    assert cloud["top_share"] == pytest.approx(eigenvalues[-1] / eigenvalues.sum())
    assert cloud["participation_ratio"] == pytest.approx(
        eigenvalues.sum() ** 2 / sum(eigenvalues**2)
    )


def test_the_sweep_is_the_librarys_and_near_its_prediction(report):
    flips = gl.sweep(H, [2, 5, 10, 50], draws=5, k=5, seed=3).groupby("kappa").top1_flip_rate
    for found in report.to_dict()["sweep"]:
        draws = flips.get_group(found["kappa"])
        expected = {"mean": draws.mean(), "std_over_gauges": draws.std(), "interval": None}
        assert found["top1_flip_rate"] == pytest.approx(expected)
        measured = found["mean_abs_delta_cos"]["mean"]
        assert measured == pytest.approx(found["predicted_abs_delta_cos"], rel=0.2)


@pytest.mark.parametrize("n", [3, 5, 9])
def test_the_audits_gauges_move_cosines_with_the_distribution_of_random_gauge(n):
    X, rng = gaussian(n, 6) * np.geomspace(1, 9, 6), np.random.default_rng(0)
    spanned = measurements.within_span(Rows(X))[:]
    assert spanned.shape == (n, min(n, 6))
    ours = [spanned @ measurements.gauge_for_cosines(6, min(n, 6), 10, rng).T for _ in range(2000)]
    theirs = [X @ gl.random_gauge(6, 10, seed=rng).T for _ in range(2000)]

    def statistics(gauged):
        changes = np.array([brute_cosine(each) for each in gauged]) - brute_cosine(X)
        return changes[:, 0, 1], changes[:, -1, -2], np.abs(changes).mean(axis=(1, 2))

    for a, b in zip(statistics(ours), statistics(theirs), strict=True):
        assert ks_2samp(a, b).pvalue > 0.005


def test_the_span_keeps_the_cosines_of_tiny_and_repeated_rows():
    X = gaussian(5, 40)[[0, 1, 2, 3, 4, 0]]
    spanned = measurements.within_span(Rows(X * np.geomspace(1e-150, 1e150, 6)[:, None]))
    np.testing.assert_allclose(brute_cosine(spanned[:]), brute_cosine(X), atol=1e-14)


def test_an_audit_of_few_wide_rows_agrees_with_the_sweep(monkeypatch):
    monkeypatch.setattr(measurements, "KAPPAS", (10,))
    monkeypatch.setattr(measurements, "DRAWS", 100)
    X = gaussian(20, 60) + 0.5
    (found,), table = gl.audit(X, k=3).findings.sweep, gl.sweep(X, [10], draws=100, k=3)
    for name in ["mean_abs_delta_cos", "jaccard", "replaced", "top1_flip_rate"]:
        ours, theirs = getattr(found, name), table[name]
        assert ours.mean == pytest.approx(theirs.mean(), abs=0.45 * theirs.std())  # 3 s.e.
        assert ours.std_over_gauges == pytest.approx(theirs.std(), rel=0.3)


@pytest.mark.parametrize("metric", ["whitened", "readout"])
def test_the_invariant_metrics_match_brute_force_in_any_gauge(report, metric):
    logits = H @ W.T
    vectors = np.linalg.qr(H).Q if metric == "whitened" else logits - logits.mean(1, keepdims=True)
    found = report.to_dict()["metrics"][metric]
    for name, value in brute_distortion(H, vectors, 5).items():
        assert found[name]["mean"] == pytest.approx(value)
    assert found["purity_change"]["mean"] == pytest.approx(purity(vectors) - purity(H))

    D = gl.random_gauge(16, 30, seed=0)
    twin = gl.audit(H @ D.T, labels=LABELS, readout=gl.compensate(W, D), k=5).to_dict()
    assert twin["metrics"][metric]["purity"]["mean"] == pytest.approx(purity(vectors))
    assert twin["labels"]["purity"]["mean"] != pytest.approx(purity(H))


def test_zero_rows_are_counted_and_the_rest_keep_their_numbers_and_names():
    padded, least = np.vstack([np.zeros((3, 16)), H]), gl.flip_kappa(H)
    names, labels = [f"w{i}" for i in range(123)], [None] * 3 + list(LABELS)
    report = gl.audit(padded, names=names, labels=labels, k=5)
    found, row = report.to_dict(), least.argmin() + 3
    assert found["input"]["zero_rows"] == 3 and "3 were left out" in " ".join(str(report).split())
    assert found["fragility"]["most_fragile"][0]["query"] == {"row": row, "name": f"w{row}"}
    assert found["fragility"]["percentiles"][0] == pytest.approx(least.min())
    assert found["labels"]["purity"]["mean"] == pytest.approx(purity(H))


@pytest.mark.parametrize(("n", "skipped"), [(17, True), (18, False)])
def test_whitening_too_few_rows_is_left_out_aloud(n, skipped):
    report = gl.audit(H[:n])
    assert ("metric was left out" in " ".join(str(report).split())) == skipped
    assert len(report.to_dict()["sweep"]) == 4


@pytest.mark.parametrize(("n", "k"), [(3, 1), (8, 3), (11, 5), (21, 10), (40, 10)])
def test_few_rows_need_no_k_and_get_lists_that_can_change(n, k):
    found = gl.audit(H[:n, :4]).findings
    assert found.input.k == k and found == gl.audit(H[:n, :4], k=k).findings
    assert n == 3 or found.quoted.replaced.mean > 0


def test_a_rank_that_cannot_be_told_costs_only_the_whitening(tmp_path):
    X = (H * np.r_[np.ones(15), 1e-6]) @ gl.random_gauge(16, 1, seed=0)
    with pytest.raises(ValueError, match="rank"):
        gl.whiten(X)
    gl.audit(X).save(tmp_path / "a.json")
    report = gl.Audit.load(tmp_path / "a.json")
    found, values = report.findings, np.linalg.svd(X, compute_uv=False)
    assert found.cloud.rank is None and isinstance(found.metrics.whitened, findings.Skipped)
    assert found.cloud.singular_values == pytest.approx(values / values[0])
    assert found.quoted.replaced.mean > 0.1 and "rtol" in report._repr_html_()


def test_sampled_intervals_cover_the_answer_for_all_queries(report, monkeypatch):
    monkeypatch.setattr(measurements, "ALL_QUERIES", 50)
    monkeypatch.setattr(measurements, "SAMPLED_QUERIES", 30)
    whole, covered = report.to_dict(), []
    for seed in range(20):
        sample = gl.audit(H, labels=LABELS, k=5, seed=seed)
        found = sample.to_dict()
        for name, each in found["metrics"]["whitened"].items():
            low, high = each["interval"]
            covered.append(low <= whole["metrics"]["whitened"][name]["mean"] <= high)
            assert high - low < 0.4
        low, high = found["fragility"]["median_interval"]
        covered.append(low <= whole["fragility"]["percentiles"][50] <= high)
    assert np.mean(covered) > 0.9 and "random sample of 30" in sample._repr_html_()


def test_a_memory_map_is_not_copied_and_long_work_shows_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(measurements, "SAMPLED_QUERIES", 4)
    monkeypatch.setattr(measurements, "KAPPAS", (10,))
    np.save(tmp_path / "H.npy", gaussian(700_000, 16).astype(np.float32))  # 85 MiB as float64
    assert peak_mib(lambda: gl.audit(np.load(tmp_path / "H.npy", mmap_mode="r"))) < 60
    assert "audit:" in capsys.readouterr().err


def test_json_is_strict_and_opens_again(tmp_path):
    report = gl.audit(
        np.vstack([H, H]), labels=torch.arange(240) % 4, seed=np.random.default_rng(0)
    )
    report.save(tmp_path / "a.json")
    saved = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    assert saved == report.to_dict() and saved["fragility"]["percentiles"][50] is None
    assert (saved["format_version"], saved["gaugelib_version"]) == (1, gl.__version__)
    assert saved == gl.audit(np.vstack([H, H]), labels=[*LABELS] * 2, seed=saved["seed"]).to_dict()
    assert gl.Audit.load(tmp_path / "a.json")._repr_html_() == report._repr_html_()


def test_an_audit_saved_in_format_1_opens_whole():
    path = SAVED / "audit-format-1.json"
    report = gl.Audit.load(path)
    assert report.to_dict() == json.loads(path.read_text())
    assert "Does it matter for the labels?" in str(report)
    assert findings.to_plain(report.findings) == report.to_dict()
    assert report.findings.fragility.most_fragile[0].rival == findings.Row(1545, "w1545")
    assert str(gl.Audit(report.to_dict() | {"a later key": 1})) == str(report)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"rank": 4', '"rank": "4"', "cloud.rank is missing or damaged"),
        ('"rank": 4', '"rnak": 4', "cloud.rank is missing or damaged"),
        ('"mean": 0.231,', '"mean": NaN,', r"sweep\[0\].top1_flip_rate.mean"),
        ('"percentiles": [', '"percentiles": [1,', "101 values"),
        ('"median_interval": [', '"median_interval": [1,', "median_interval"),
        ('"kappa": 10,', '"kappa": 11,', "kappa = 10"),
        ('"purity_change"', '"other"', "no purities"),
        ('"format_version": 1', '"format_version": "1"', "format_version"),
    ],
)
def test_damage_to_a_saved_audit_is_located(tmp_path, old, new, message):
    (tmp_path / "a.json").write_text((SAVED / "audit-format-1.json").read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"a.json is not an audit.*{message}"):
        gl.Audit.load(tmp_path / "a.json")


@pytest.mark.parametrize("text", ['{"format_version": 3}', '{"format_version": 1}', "[]", "{"])
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match="version 3" if "3" in text else "not an audit"):
        gl.Audit.load(tmp_path / "a.json")


def test_names_stay_text_and_the_page_is_self_contained(tmp_path):
    name, tags, text = '<script src="x">&amp; $a$ é', [], []
    report, settings = gl.audit(H, names=pd.Series([name + "\x1b[2J"] * 120)), dict(mpl.rcParams)
    report.save(tmp_path / "a.HTML")
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((tmp_path / "a.HTML").read_text(encoding="utf-8"))
    assert name in "".join(text) and "\x1b" not in str(report)
    (image,) = (each for _, each in tags if "src" in each or "href" in each)
    assert image["src"].startswith("data:image/png") and image["alt"]
    assert dict(mpl.rcParams) == settings


def test_a_failed_save_keeps_the_old_file(report, tmp_path, monkeypatch):
    def disk_full(path, data):
        path.write_text(data[:9].decode())
        raise OSError("disk full")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(OSError, match="disk full"):
        report.save(tmp_path / "a.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(ValueError, match=r"\.html or \.json"):
        report.save(tmp_path / "a.pdf")


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        (np.broadcast_to(np.nan, (10**9, 128)), {}, "at most 5,000,000 rows"),
        (np.broadcast_to(np.nan, (500, 50_000)), {}, r"500 rows of 50,000; pool [^?]*$"),
        (np.zeros((30, 4)), {}, "3 nonzero rows"),
        (np.r_[H, [[np.nan] * 16]], {}, "row 120"),
        (H[:8], {"k": 10}, "from 1 to 7"),
        (H, {"labels": LABELS[1:]}, r"120 rows, got shape \(119,\)"),
        (H, {"labels": np.where(LABELS == 3, np.nan, 1)}, "label of row 3 is missing"),
        (H, {"names": "abc"}, "names must have one entry"),
        (H, {"readout": W.T}, r"\(classes, 16\), got \(16, 4\)"),
        (H, {"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(vectors, options, message):
    with pytest.raises(ValueError, match=message):
        gl.audit(vectors, **options)
