import re
from functools import partial
from itertools import permutations

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial import procrustes
from sklearn.decomposition import PCA

import gaugelib as gl
from gaugelib.geometry._blocks import rows as row_blocks
from tests.library.oracles import gaussian, peak_mib

pytestmark = pytest.mark.filterwarnings("error")
MEASURES = {
    "cka": gl.cka,
    "debiased": partial(gl.cka, debiased=True),
    "rbf": partial(gl.cka, kernel="rbf"),
    "cca": gl.cca,
    "svcca": partial(gl.svcca, variance=0.8),
    "procrustes": gl.procrustes,
}


@pytest.fixture
def pair(monkeypatch):
    monkeypatch.setattr(row_blocks, "BLOCK_ENTRIES", 200)
    X = gaussian(120, 5) * [1, 2, 3, 4, 5] + 7
    return X, np.tanh(X @ gaussian(5, 8, 1) / 20) + 0.1 * gaussian(120, 8, 2)


def hsic(K, L, debiased):
    n = len(K)
    if not debiased:
        centre = np.eye(n) - 1 / n
        return np.trace(K @ centre @ L @ centre)
    K, L = K - np.diag(np.diag(K)), L - np.diag(np.diag(L))
    return np.sum(K * L) + K.sum() * L.sum() / (n - 1) / (n - 2) - 2 * (K @ L).sum() / (n - 2)


def test_cka_matches_the_values_published_by_kornblith_et_al():
    r = np.random.RandomState(1337)
    X = r.randn(100, 10)
    Y = r.randn(100, 10) + X
    assert gl.cka(X, Y) == pytest.approx(0.55761, abs=5e-6)
    assert gl.cka(X, Y, debiased=True) == pytest.approx(0.51346, abs=5e-6)
    assert gl.cka(X, Y, kernel="rbf", bandwidth=0.5) == pytest.approx(0.65483, abs=5e-6)


@pytest.mark.parametrize("debiased", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_cka_equals_its_definition_by_gram_matrices(pair, kernel, debiased):
    def gram(X):
        squares = ((X[:, None] - X) ** 2).sum(axis=2)
        return X @ X.T if kernel == "linear" else np.exp(-squares / (2 * np.median(squares)))

    K, L = map(gram, pair)
    expected = hsic(K, L, debiased) / np.sqrt(hsic(K, K, debiased) * hsic(L, L, debiased))
    assert gl.cka(*pair, kernel=kernel, debiased=debiased) == pytest.approx(expected)


def test_debiasing_removes_the_similarity_of_wide_noise():
    X, Y = gaussian(20, 500), gaussian(20, 500, 1)
    assert gl.cka(X, Y, debiased=False) == pytest.approx(0.957, abs=5e-4)
    assert gl.cka(X, Y, debiased=True) == pytest.approx(0.0065, abs=5e-5)
    assert min(gl.cka(X, gaussian(20, 500, seed), debiased=True) for seed in range(1, 9)) < 0


def test_cka_of_wide_noise_is_the_usual_one_and_warns_its_caller():
    X, Y = gaussian(100, 4096), gaussian(100, 4096, 1)
    with pytest.warns(UserWarning, match="0.976") as caught:
        assert gl.cka(X, Y) == gl.cka(X, Y, debiased=False) == pytest.approx(0.976, abs=1e-3)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_warning_gives_the_mean_over_all_shuffles(kernel):
    X = gaussian(5, 8) + 3
    Y = np.c_[X, gaussian(5, 3, 1)]
    shuffles = [Y[list(order)] for order in permutations(range(5))]
    mean = np.mean([gl.cka(X, each, kernel=kernel, debiased=False) for each in shuffles])
    with pytest.warns(UserWarning) as caught:
        assert gl.cka(X, Y, kernel=kernel) > mean + 0.05
    (told,) = re.findall(r"0\.\d+", str(caught[0].message))
    assert float(told) == pytest.approx(mean, abs=5e-4)


def test_the_warning_begins_where_unrelated_data_score_a_half():
    # For white noise that score is close to d / (n + d).
    assert 0.4 < gl.cka(gaussian(100, 85), gaussian(100, 85, 1)) < 0.5
    with pytest.warns(UserWarning, match="unrelated"):
        assert 0.5 < gl.cka(gaussian(100, 115), gaussian(100, 115, 1)) < 0.6


def test_cca_gives_the_cosines_of_the_principal_angles(pair):
    angles = subspace_angles(*(each - each.mean(axis=0) for each in pair))
    np.testing.assert_allclose(gl.cca(*pair), np.cos(angles[::-1]), atol=1e-10)


def test_svcca_is_cca_after_pca(pair):
    angles = subspace_angles(*(PCA(0.9).fit_transform(each) for each in pair))
    assert gl.svcca(*pair, variance=0.9) == pytest.approx(np.cos(angles).mean())
    assert gl.svcca(*pair, variance=1) == pytest.approx(gl.cca(*pair).mean())


@pytest.mark.parametrize("rows", [120, 6])
def test_procrustes_is_scipys_disparity_with_padding(pair, rows):
    X, Y = (each[:rows] for each in pair)
    assert gl.procrustes(X, Y) == pytest.approx(procrustes(np.pad(X, [(0, 0), (0, 3)]), Y)[2])


@pytest.mark.parametrize("name", MEASURES)
def test_only_cca_survives_a_general_gauge(pair, name):
    X, Y = pair
    table = gl.invariance(lambda H: MEASURES[name](H, Y), X)
    assert table.index[~table.invariant].tolist() == (
        [] if name == "cca" else ["diagonal", "general"]
    )


def test_dead_units_are_dropped():
    X = np.pad(gaussian(200, 3), [(0, 0), (0, 2)])
    np.testing.assert_allclose(gl.cca(X, X), [1, 1, 1])


def test_too_few_rows_for_cca():
    with pytest.raises(ValueError, match="every correlation is 1"):
        gl.cca(gaussian(21, 20), gaussian(21, 20, 1))
    with pytest.warns(UserWarning, match=r"11 correlation\(s\) must be 1"):
        assert np.isclose(gl.cca(gaussian(30, 20), gaussian(30, 20, 1)), 1).sum() == 11


@pytest.mark.parametrize("name", MEASURES)
def test_constant_or_unpaired_input_is_refused(name):
    with pytest.raises(ValueError, match="Y is constant"):
        MEASURES[name](gaussian(30, 3), np.full((30, 3), 0.1))
    with pytest.raises(ValueError, match=r"\(30, 3\) and \(31, 3\)"):
        MEASURES[name](gaussian(30, 3), gaussian(31, 3))


@pytest.mark.parametrize("name", [name for name in MEASURES if name != "rbf"])
def test_fifty_thousand_rows_need_little_memory(name):
    X, Y = gaussian(50_000, 8), gaussian(50_000, 8, 1)
    assert peak_mib(lambda: MEASURES[name](X, Y)) < 16


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (gaussian(50_000, 2), {"kernel": "rbf"}, "at most 5,000 rows"),
        (gaussian(3, 2), {"debiased": True}, "at least 4 rows"),
        (np.eye(6), {"debiased": True}, "equally similar"),
        (np.eye(9)[:, :1], {"kernel": "rbf"}, "median distance is zero"),
        (gaussian(9, 2), {"kernel": "poly"}, "'linear' or 'rbf'"),
        (gaussian(9, 2), {"kernel": "rbf", "bandwidth": 0}, "bandwidth"),
    ],
)
def test_cka_names_what_it_cannot_do(X, options, message):
    with pytest.raises(ValueError, match=message):
        gl.cka(X, X, **options)
