"""What a reader of the audit's report sees."""

import html
import itertools
import re

import numpy as np
import pytest

import gaugelib as gl
from tests.library.oracles import brute_cosine, brute_distortion, brute_neighbors, gaussian

LABELS = np.repeat([0, 1, 2], [6, 8, 10])
H = gaussian(24, 4) + gaussian(3, 4, 1)[LABELS] + 0.5
W = gaussian(3, 4, 2)
PATH = "/data/imagenet/train/n01440764/n01440764_1002_crop.JPEG"


@pytest.fixture(scope="module")
def report():
    return gl.audit(H, labels=LABELS, readout=W, k=3, seed=7, source="cats & dogs.csv")


@pytest.fixture(scope="module", params=["terminal", "html"])
def printed(report, request):
    text = str(report)
    if request.param == "html":
        text = html.unescape(re.sub("<[^>]*>", " ", re.sub("</?span[^>]*>", "", page(report))))
    return " ".join(text.split())


def page(report):
    return report._repr_html_().partition("</style>")[2]


def renamed(report, name):
    found = report.to_dict()
    found["input"]["source"] = name
    for race in found["fragility"]["most_fragile"]:
        for role in ["query", "nearest", "rival"]:
            race[role]["name"] = name
    return gl.Audit(found)


def purity(vectors):
    return (LABELS[brute_neighbors(vectors, 3)] == LABELS[:, None]).mean()


def test_the_printed_spread_is_right(printed):
    cosines = brute_cosine(H)[np.triu_indices(24, 1)]
    shares = np.linalg.eigvalsh(H.T @ H) / (H**2).sum()
    assert "24 vectors in 4 dimensions. Neighbours are the 3 nearest" in printed
    assert f"mean cosine of two vectors is {cosines.mean():.3f};" in printed
    assert f"holds {shares.max():.0%} of" in printed and "it is 4, of a possible 4" in printed
    assert f"spread over {1 / (shares**2).sum():.1f} dimensions" in printed


def test_the_printed_sweep_is_right(printed):
    def spread(values, form, sign=""):
        return f"{np.mean(values):{sign}{form}} +/- {np.std(values, ddof=1):{form}}"

    assert "kappa share of neighbours new nearest one changed mean change of cosine pr" in printed
    rng, room = np.random.default_rng(7), 1 - (brute_cosine(H)[np.triu_indices(24, 1)] ** 2).mean()
    for kappa in [2, 5, 10, 50]:
        gauged = [H @ gl.random_gauge(4, kappa, seed=rng).T for _ in range(5)]
        moved = [list(brute_distortion(H, each, 3).values()) for each in gauged]
        change, _, replaced, flips = np.transpose(moved)
        variance = np.log(kappa) * (kappa**2 + 1) / (kappa**2 - 1) - 1
        cells = [spread(replaced, ".1%"), spread(flips, ".1%"), spread(change, ".3f")]
        assert f" {kappa} {' '.join(cells)} {room * np.sqrt(variance / (2 * np.pi)):.3f}" in printed
        purities = np.array([purity(each) for each in gauged])
        points = spread(100 * (purities - purity(H)), ".1f", "+z")
        assert f"kappa = {kappa} {spread(purities, '.1%')} {points}" in printed
        if kappa == 10:
            assert f"nearest neighbour of {flips.mean():.1%} of these vectors" in printed
            assert f"replaces {replaced.mean():.1%} of the 3 neighbours" in printed
            assert f"from {purity(H):.1%} to {purities.mean():.1%}" in printed


def test_the_printed_metrics_and_labels_are_right(printed):
    for name, vectors in {"whitened": np.linalg.qr(H).Q, "readout": H @ (W - W.mean(0)).T}.items():
        change, _, replaced, flips = brute_distortion(H, vectors, 3).values()
        assert f"{name} {replaced:.1%} {flips:.1%} {change:.3f}" in printed
        points = 100 * (purity(vectors) - purity(H))
        assert f"{name} {purity(vectors):.1%} {points:+z.1f}" in printed
    chance = np.mean([a == b for a, b in itertools.combinations(LABELS, 2)])
    assert f"It is {purity(H):.1%} as given, where chance is {chance:.1%}." in printed


def test_the_printed_fragility_is_right(printed):
    least, nearest = gl.flip_kappa(H), brute_neighbors(H, 1)[:, 0]
    median, below = np.sort(least)[11], (least < 2).mean()
    assert below != 0.5
    assert f"median is {median:.2f}, and it is below 2 for {below:.1%} of" in printed
    assert f"a stretch of about {median:.2f} times" in printed
    assert f"0 are tied already and {np.isinf(least).sum()} cannot" in printed
    table = "kappa* most fragile query its nearest would become"
    for query in least.argsort()[:8]:
        rival = brute_neighbors(H @ gl.flip_gauge(H, query).T, 1)[query, 0]
        table += f" {least[query]:.5f} row {query} row {nearest[query]} row {rival}"
    assert table in printed


def test_it_opens_with_its_file_and_verdict(report, printed, tmp_path):
    assert re.match(r"Gauge audit of cats & dogs.csv -* ?Can these neighbours be trusted", printed)
    assert "Rows count from 0" in printed
    report.save(tmp_path / "a.html")
    report.save(tmp_path / "a.json")
    assert "<title>Gauge audit of cats &amp; dogs.csv<" in (tmp_path / "a.html").read_text("utf-8")
    assert str(gl.Audit.load(tmp_path / "a.json")) == str(report)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("c’est\xa0?\u202f東京\u3000駅 👩\u200d🔬 \U0001fae9 [1] row 2", None),
        ("می\u200cخواهم שלום!", None),
        ("a\x1b[2J\n\x9b\u202e\u2069\ud800", r"a\x1b[2J\n\x9b\u202e\u2069\ud800"),
    ],
)
def test_names_are_shown_as_typed_but_for_control_characters(report, name, shown):
    report, shown = renamed(report, name), shown or name
    assert page(report).count(f"<bdi>{shown}</bdi>") == str(report).count(shown) > 0
    assert str(report).count(f"\u2068{shown}\u2069") == (
        str(report).count(shown) if "שלום" in name else 0
    )


def test_a_terminal_shows_long_names_whole_and_wide_ones_aligned(report):
    text = str(renamed(report, PATH))
    assert text.count(PATH) == str(renamed(report, "qqq")).count("qqq") > 0
    assert max(map(len, text.splitlines())) <= 88
    text = str(renamed(report, "東京e\u0301")).replace("東京e\u0301", "wwwwe")
    (table,) = (part for part in text.split("\n\n") if "would become" in part)
    assert len(set(map(len, table.splitlines()))) == 1
