import numpy as np
import pytest

import gaugelib as gl
from tests.library.oracles import brute_cosine, gaussian

SEEDS = range(20)


def random_case(seed):
    rng = np.random.default_rng(seed)
    d = int(rng.integers(2, 40))
    first, second = (gl.random_gauge(d, 10 ** rng.uniform(0.3, 3), seed=rng) for _ in range(2))
    return rng.standard_normal((60, d)), rng.standard_normal((5, d)), first, second


@pytest.mark.parametrize("seed", SEEDS)
def test_compensated_weights_keep_the_outputs_and_uncompensated_ones_do_not(seed):
    H, W, D, _ = random_case(seed)
    np.testing.assert_allclose(gl.apply_gauge(H, D) @ gl.compensate(W, D).T, H @ W.T, atol=1e-9)
    assert not np.allclose(gl.apply_gauge(H, D) @ W.T, H @ W.T, atol=0.1)


@pytest.mark.parametrize("seed", SEEDS)
def test_gauges_compose_in_order(seed):
    H, W, A, B = random_case(seed)
    twice = gl.apply_gauge(gl.apply_gauge(H, A), B)
    np.testing.assert_allclose(twice, gl.apply_gauge(H, B @ A), atol=1e-9)
    np.testing.assert_allclose(
        gl.compensate(gl.compensate(W, A), B), gl.compensate(W, B @ A), rtol=1e-6, atol=1e-7
    )
    assert not np.allclose(twice, gl.apply_gauge(H, A @ B))


@pytest.mark.parametrize("seed", SEEDS)
def test_moving_the_vectors_equals_changing_the_metric(seed):
    H, _, D, _ = random_case(seed)
    np.testing.assert_allclose(gl.cosine(H, metric=D.T @ D), brute_cosine(H @ D.T), atol=1e-8)
    assert not np.allclose(gl.cosine(H), brute_cosine(H @ D.T), atol=0.01)


@pytest.mark.parametrize("kappa", [1, 2.5, 1000])
def test_random_gauge_has_a_log_spaced_spectrum(kappa):
    spectrum = np.linalg.svd(gl.random_gauge(7, kappa, seed=1), compute_uv=False)
    np.testing.assert_allclose(spectrum, np.geomspace(kappa**0.5, kappa**-0.5, 7))


def test_random_gauge_is_haar():
    rng = np.random.default_rng(0)
    draws = np.array([gl.random_gauge(3, 1, seed=rng) for _ in range(2000)])
    assert np.abs(draws.mean(axis=0)).max() < 0.05
    assert 0.45 < (np.linalg.det(draws) > 0).mean() < 0.55


def test_a_seed_repeats_and_a_generator_advances():
    np.testing.assert_array_equal(gl.random_gauge(4, seed=3), gl.random_gauge(4, seed=3))
    rng = np.random.default_rng(3)
    assert not np.allclose(gl.random_gauge(4, seed=rng), gl.random_gauge(4, seed=rng))


@pytest.mark.parametrize("scale", [0.5, 1e-30])
def test_a_tiny_determinant_is_still_a_gauge(scale):
    np.testing.assert_allclose(gl.compensate(np.ones((2, 64)), scale * np.eye(64)), 1 / scale)


def test_cosine_between_two_sets():
    H = gaussian(9, 4)
    np.testing.assert_allclose(gl.cosine(H[:3], H[3:]), brute_cosine(H)[:3, 3:], atol=1e-14)


def test_a_semidefinite_metric_is_accepted():
    H, W = gaussian(9, 6), gaussian(2, 6, 1)
    np.testing.assert_allclose(gl.cosine(H, metric=W.T @ W), brute_cosine(H @ W.T), atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.random_gauge(0), "d must be an integer"),
        (lambda: gl.random_gauge(3, 0.5), "kappa must be a number from 1"),
        (lambda: gl.random_gauge(3, np.nan), "kappa must be a number from 1"),
        (lambda: gl.random_gauge(1, 2), "1 x 1"),
        (lambda: gl.random_gauge(3, seed="a"), "seed must be"),
        (lambda: gl.apply_gauge(np.ones((4, 2)), np.ones((2, 2))), r"singular \(rank 1 of 2"),
        (lambda: gl.compensate(np.ones((4, 2)), np.eye(3)), r"\(2, 2\).*\(3, 3\)"),
        (lambda: gl.cosine(np.ones((4, 2)), np.ones((4, 3))), r"\(4, 2\) and \(4, 3\)"),
        (lambda: gl.cosine(np.eye(2), metric=[[1, 1], [0, 1]]), "symmetric"),
        (lambda: gl.cosine(np.eye(2), metric=np.diag([1, -1])), "semidefinite"),
        (lambda: gl.cosine(np.eye(2), metric=np.diag([1, 0])), "row 1 of X has length zero"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
