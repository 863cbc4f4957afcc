from itertools import permutations, product

import numpy as np
import pytest
import torch
from scipy.linalg import orthogonal_procrustes

import gaugelib as gl
from gaugelib import networks
from gaugelib.geometry.families import KINDS, Block, Family
from tests.library.oracles import gaussian
from tests.library.test_families import blockwise, is_member


def cosine(X):
    return torch.cosine_similarity(X[0], X[1], dim=0)


def product_with(W):
    return lambda X: (X * torch.from_numpy(W)).sum()


def at(statistic, H, D):
    return float(statistic(torch.from_numpy(H @ D.T)))


@pytest.mark.parametrize(("n", "d", "kappa"), [(2, 2, 3), (90, 32, 10), (2, 32, 300), (9, 768, 10)])
def test_a_cosine_reaches_wielandts_bound(n, d, kappa):
    H = gaussian(n, d)
    found = networks.extremes(cosine, H, kappa=kappa, starts=2)
    moved = np.arctanh([found.low, found.high]) - np.arctanh(at(cosine, H, np.eye(d)))
    assert moved == pytest.approx([-np.log(kappa), np.log(kappa)], abs=1e-6)


@pytest.mark.parametrize("kappa", [1, 6])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "identity"])
def test_witnesses_are_members_that_beat_random_ones(kind, kappa):
    for family in gl.family(kind, 8), blockwise(kind):
        H, W = np.split(gaussian(6, family.d), 2)
        statistic = product_with(W)
        found = networks.extremes(statistic, H, family=family, kappa=kappa, starts=2, steps=25)
        for value, D in (found.low, found.low_gauge), (found.high, found.high_gauge):
            sizes = [1, *np.linalg.svd(D, compute_uv=False)]
            assert is_member(D, family) and max(sizes) <= (kappa + 1e-10) * min(sizes)
            assert at(statistic, H, D) == pytest.approx(value, rel=1e-12)
        assert found.low <= statistic(torch.from_numpy(H)) <= found.high
        if kappa > 1 and kind not in ("signs", "permutation"):
            drawn = [at(statistic, H, family.draw(kappa, seed)) for seed in range(20)]
            assert found.low <= min(drawn) + 1e-9 and max(drawn) <= found.high + 1e-9


@pytest.mark.parametrize("n", [2, 30])
def test_a_rotation_solves_procrustes_problem(n):
    H, W = np.split(gaussian(2 * n, 7), 2)
    best = orthogonal_procrustes(H, W)[1]
    for family, reach in ("orthogonal", best), ("general", 4 * best):
        found = networks.extremes(product_with(W), H, family=family, kappa=4)
        assert [found.low, found.high] == pytest.approx([-reach, reach], rel=1e-4)


def test_linear_statistics_reach_their_closed_forms():
    h, w = gaussian(2, 40)
    terms, pairs = h * w, np.linalg.norm(h.reshape(-1, 2), axis=1) @ np.hypot(w[::2], w[1::2])
    up, down = terms[terms > 0].sum(), terms[terms < 0].sum()
    for family, high in {
        "diagonal": max(5 * up + down, up + down / 5),
        "signed-diagonal": 5 * (up - down),
        "rotary": 5 * pairs,
        "centered-rotation": 40 * (h.mean() * w.mean() + h.std() * w.std()),
    }.items():
        found = networks.extremes(product_with(w), [h], family=family, kappa=5)
        assert found.high == pytest.approx(high, rel=1e-3), family


def test_a_shear_does_as_well_as_a_grid_of_all_shears():
    H, u = gaussian(2, 2), np.mgrid[-3:3:400j, -3:3:400j].reshape(2, -1).T
    D = np.eye(2) + u[:, None, :]
    D = D[(np.linalg.cond(D) <= 4) & (np.linalg.det(D) > 0)]
    grid = torch.cosine_similarity(torch.tensor(D @ H[0]), torch.tensor(D @ H[1])).numpy()
    found = networks.extremes(cosine, H, family="shear", kappa=4)
    assert (
        found.low <= grid.min() < found.low + 0.01 and found.high - 0.01 < grid.max() <= found.high
    )


def test_a_layernorm_stream_moves_a_cosine_but_not_the_centred_one():
    H = gaussian(2, 768)
    H[1] += (0.08 - at(cosine, H, np.eye(768))) * H[0]
    found = networks.extremes(cosine, H, family="layernorm", starts=2)
    assert found.low < -0.8 and found.high > 0.8
    found = networks.extremes(lambda X: cosine(X - X.mean(1, True)), H[:, :9], family="layernorm")
    assert found.high - found.low < 1e-12


def test_each_head_is_aimed_on_its_own():
    H, heads = gaussian(2, 8), [(0, 1, 2, 3), (4, 5, 6, 7)]
    family = Family(8, tuple(Block(("general",), (head,)) for head in heads))
    found = networks.extremes(lambda X: cosine(X[:, :4]) - cosine(X[:, 4:]), H, family=family)
    a, b = (np.arctanh(at(cosine, H[:, head], np.eye(4))) for head in heads)
    assert found.high == pytest.approx(np.tanh(a + np.log(10)) - np.tanh(b - np.log(10)))


def test_a_statistic_that_reads_other_rows_as_it_moves_is_followed():
    H = np.diag([1.0, 0.9, 0.8, 0.7, 0.6, 0.5])
    found = networks.extremes(lambda X: X.norm(dim=1).max(), H, family="diagonal", kappa=4)
    assert [found.low, found.high] == pytest.approx([1 / 4, 4], rel=1e-3)


def test_discrete_families_are_sampled_and_need_no_gradient():
    def statistic(X):
        return int((X.numpy() @ [1, 2, 4] > 0.5).sum())

    H = gaussian(40, 3)
    every = [
        np.eye(3)[list(p)] * s for p in permutations(range(3)) for s in product(*[(1, -1)] * 3)
    ]
    values = [at(statistic, H, D) for D in every]
    found = networks.extremes(statistic, H, family="signs,permutation")
    assert (found.low, found.high) == (min(values), max(values))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_is_seeded_and_leaves_no_trace(mode):
    weight, H = torch.ones(3, dtype=torch.float64, requires_grad=True), gaussian(2, 3)
    state, given = torch.get_rng_state(), H.copy()
    first = networks.extremes(lambda X: cosine(X.mul_(weight)), H, starts=1)
    with mode():
        second = networks.extremes(lambda X: cosine(X.mul_(weight)), torch.tensor(H), starts=1)
    assert np.array_equal(first.low_gauge, second.low_gauge) and first.low < first.high
    assert weight.grad is None and torch.equal(state, torch.get_rng_state()) and (H == given).all()


@pytest.mark.parametrize(
    ("statistic", "options", "message"),
    [
        (lambda X: (X > 0).double().mean(), {}, "no finite, nonzero gradient"),
        (lambda X: X.sign().mean(), {}, "no finite, nonzero gradient"),
        (lambda X: gl.cosine(X)[0, 1], {}, "no finite, nonzero gradient"),
        (lambda X: float(X.numpy().sum()), {}, "no finite, nonzero gradient"),
        (lambda X: (X - X).sqrt().sum(), {}, "no finite, nonzero gradient"),
        (lambda X: X[0], {}, "one number"),
        (lambda X: X.sum() / 0, {}, "must be finite"),
        (3, {}, "function of H"),
        (cosine, {"kappa": 0.5}, "kappa"),
        (cosine, {"starts": 0}, "starts"),
        (cosine, {"family": "rotation"}, "one of general"),
    ],
)
def test_bad_arguments_are_named(statistic, options, message):
    with pytest.raises(ValueError, match=message):
        networks.extremes(statistic, gaussian(4, 3), **options)
