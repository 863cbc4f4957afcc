"""Families of gauges, and `invariance` and `sweep` within one."""

from dataclasses import asdict

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import gaugelib as gl
from gaugelib.geometry.families import KINDS, Block, Family
from tests.library.oracles import gaussian

H = gaussian(60, 6) + 1
STRETCHING = ["general", "layernorm", "shear", "rotary", "signed-diagonal", "diagonal"]


def close(A, B):
    return np.allclose(A, B, rtol=0, atol=1e-9)


def is_of_kind(B, kind):
    """Each kind's definition, written without the library."""
    one, ones = np.eye(len(B)), np.ones(len(B))
    P, diagonal, orthogonal = one - 1 / len(B), close(B, np.diag(np.diag(B))), close(B.T @ B, one)
    gram, J = (P @ B).T @ (P @ B), np.kron(np.eye(len(B) // 2), [[0, -1], [1, 0]])
    return {
        "general": lambda: np.linalg.matrix_rank(B) == len(B),
        "orthogonal": lambda: orthogonal,
        "layernorm": lambda: close(gram, P * gram[0, 0] / P[0, 0]),  # centred lengths scale by c
        "centered-rotation": lambda: orthogonal and close(B @ ones, ones),
        "shear": lambda: close(P @ B, P),
        "rotary": lambda: close(B @ J, J @ B) and close(B * (1 - abs(J) - one), 0),
        "signed-diagonal": lambda: diagonal,
        "diagonal": lambda: diagonal and (np.diag(B) > 0).all(),
        "signs": lambda: diagonal and orthogonal,
        "permutation": lambda: orthogonal and np.isin(B, (0, 1)).all(),
        "negation": lambda: close(B, one) or close(B, -one),
        "scaling": lambda: B[0, 0] > 0 and close(B, B[0, 0] * one),
        "identity": lambda: close(B, one),
    }[kind]()


def blockwise(kind):
    """In 21 dimensions: a block with two copies and a dual, a plain one, and a fixed coordinate."""
    a, b, c, d, e = map(tuple, np.random.default_rng(0).permutation(21)[:20].reshape(5, 4).tolist())
    return Family(21, (Block((kind,), (a, b), (c,)), Block((kind,), (d,)), Block((kind,), (e,))))


def is_member(D, family):
    rebuilt = np.eye(family.d)
    for block in family.blocks:
        B = D[np.ix_(block.copies[0], block.copies[0])]
        if not is_of_kind(B, *block.kinds):
            return False
        for places, matrix in ((block.copies, B), (block.duals, np.linalg.inv(B).T)):
            for place in places:
                rebuilt[np.ix_(place, place)] = matrix
    return close(D, rebuilt)


@pytest.mark.parametrize("kappa", [1, 7])
@pytest.mark.parametrize("kind", KINDS)
def test_a_draw_is_a_member_with_the_condition_number_asked_for(kind, kappa):
    for family in gl.family(kind, 6), blockwise(kind):
        assert family.stretches == (kind in STRETCHING)
        for seed in range(5):
            D = family.draw(kappa, seed)
            assert is_member(D, family)
            assert np.linalg.cond(D) == pytest.approx(kappa if family.stretches else 1)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"general"}))
def test_the_definitions_can_refuse(kind):
    assert not is_of_kind(gl.random_gauge(6, seed=0), kind)


def test_single_scales_stretch_only_against_other_coordinates():
    two = Family(2, (Block(("diagonal",), ((0,),)), Block(("diagonal",), ((1,),))))
    assert two.stretches and 1 < np.linalg.cond(two.draw(5, 0)) <= 5
    assert not Family(2, (Block(("diagonal",), ((0,), (1,))),)).stretches


def verdicts(statistic, family, points=H, **options):
    return gl.invariance(statistic, points, family=family, **options).invariant.to_dict()


def test_invariance_has_a_row_for_each_factor_and_for_shifts():
    assert verdicts(gl.cosine, "diagonal,permutation") == {"diagonal": False, "permutation": True}
    assert verdicts(lambda X: X > 0, "diagonal") == {"diagonal": True}
    assert verdicts(lambda X: X > 0, "signed-diagonal") == {"signed-diagonal": False}
    assert verdicts(lambda X: np.linalg.det(X[:6]), "orthogonal") == {"orthogonal": False}
    shifted = gl.family("signs", 6, shifts="any")
    assert verdicts(pdist, shifted) == {"signs": True, "shift": True}
    assert verdicts(gl.cosine, shifted) == {"signs": True, "shift": False}


def test_the_centred_cosine_survives_a_layernorm_stream_and_the_cosine_does_not():
    def centred(X):
        return gl.cosine(X - X.mean(axis=1, keepdims=True))

    stream = gl.family("layernorm", 6, shifts="ones")
    rows = ["centered-rotation", "scaling", "shear", "shift"]
    assert verdicts(centred, stream) == dict.fromkeys(rows, True)
    assert verdicts(gl.cosine, stream) == dict(zip(rows, [True, True, False, False], strict=True))
    assert not gl.invariance(centred, H).invariant["orthogonal"]


@pytest.mark.parametrize("kind", ["general", "diagonal", "signed-diagonal", "rotary"])
def test_a_volume_is_not_passed_by_a_family_that_can_scale(kind):
    assert verdicts(lambda X: abs(np.linalg.det(X[:6])), kind) == {kind: False}


@pytest.mark.parametrize("kind", ["general", "rotary", "layernorm"])
def test_keys_keep_their_products_with_queries_only(kind):
    family, X = blockwise(kind), gaussian(9, 21)
    (keys, others), (queries,) = family.blocks[0].copies, family.blocks[0].duals
    assert all(verdicts(lambda X: X[:, keys] @ X[:, queries].T, family, X).values())
    assert not all(verdicts(lambda X: X[:, keys] @ X[:, others].T, family, X).values())


def test_a_family_with_no_stretch_ignores_kappa():
    one, other = (gl.invariance(np.max, H, family="orthogonal", kappa=k) for k in (1, 50))
    assert one.equals(other) and not one.invariant.any()


@pytest.mark.parametrize("name", ["general", "diagonal,permutation", "layernorm", "orthogonal"])
def test_sweep_measures_the_familys_own_draws(name):
    table, rng = gl.sweep(H, [9], family=name, draws=2, seed=3), np.random.default_rng(3)
    for row in table.to_dict("records"):
        expected = asdict(gl.distortion(H, H @ gl.family(name, 6).draw(9, rng).T))
        assert {key: row[key] for key in expected} == pytest.approx(expected, abs=1e-12)
    assert (table.jaccard == 1).all() == (name == "orthogonal")


def test_the_general_family_draws_what_random_gauge_draws():
    assert np.array_equal(gl.family("general", 6).draw(9, 3), gl.random_gauge(6, 9, seed=3))


@pytest.mark.parametrize(
    ("family", "message"), [("rotation", "one of general"), (gl.family("signs", 5), "5 dimensions")]
)
def test_a_wrong_family_is_named(family, message):
    with pytest.raises(ValueError, match=message):
        gl.invariance(np.sum, H, family=family)
    with pytest.raises(ValueError, match=message):
        gl.sweep(H, [2], family=family)
