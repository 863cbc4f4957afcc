"""Every function of an array treats every kind of array alike."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
import torch

import gaugelib as gl
from tests.library.oracles import gaussian

D = gl.random_gauge(6, seed=0)
OTHER = gaussian(40, 6, 1)
BY_COSINE = {
    "cosine": gl.cosine,
    "cosine under a metric": lambda H: gl.cosine(H, metric=D.T @ D),
    "neighbors": gl.neighbors,
    "flip_kappa": gl.flip_kappa,
    "flip_gauge": lambda H: gl.flip_gauge(H, 3),
    "distortion": lambda H: astuple(gl.distortion(H, OTHER)),
    "sweep": lambda H: gl.sweep(H, [3], draws=2).to_numpy(),
}
SCALE_FREE = {
    **BY_COSINE,
    "whiten": gl.whiten,
    "cka": lambda H: gl.cka(H, OTHER),
    "debiased rbf cka": lambda H: gl.cka(OTHER, H, kernel="rbf", debiased=True),
    "cca": lambda H: gl.cca(H, OTHER),
    "svcca": lambda H: gl.svcca(H, OTHER, variance=0.8),
    "procrustes": lambda H: gl.procrustes(H, OTHER),
    "invariance": lambda H: gl.invariance(np.abs, H).change,
}
FUNCTIONS = {
    **SCALE_FREE,
    "apply_gauge": lambda H: gl.apply_gauge(H, D),
    "compensate": lambda H: gl.compensate(H, D),
}
FORMS = {
    "list": np.ndarray.tolist,
    "float16": lambda H: H.astype(np.float16),
    "int8": lambda H: H.astype(np.int8),
    "fortran": np.asfortranarray,
    "frame": pd.DataFrame,
    "nullable frame": lambda H: pd.DataFrame(H).convert_dtypes(),
    "tensor with grad": lambda H: torch.tensor(H, requires_grad=True),
    "bfloat16": lambda H: torch.tensor(H, dtype=torch.bfloat16),
}


@pytest.fixture
def H():
    """Whole numbers that every dtype holds exactly, and whose squares overflow the narrow ones."""
    return np.round(40 * gaussian(40, 6)).clip(-127, 127)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_form_gives_the_float64_answer(name, H, tmp_path):
    expected = FUNCTIONS[name](H.copy())
    np.save(tmp_path / "H.npy", H)
    given = {form: convert(H) for form, convert in FORMS.items()}
    given["read-only memory map"] = np.load(tmp_path / "H.npy", mmap_mode="r")
    for form, values in given.items():
        np.testing.assert_allclose(FUNCTIONS[name](values), expected, atol=1e-10, err_msg=form)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_input_and_global_random_state_are_untouched(name, H):
    copy, state = H.copy(), np.random.get_state()  # noqa: NPY002
    FUNCTIONS[name](H)
    np.testing.assert_array_equal(H, copy)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


@pytest.mark.parametrize("scale", [1e-5, 1e-200, 1e200])
@pytest.mark.parametrize("name", SCALE_FREE)
def test_scale_does_not_matter(name, scale, H):
    np.testing.assert_allclose(SCALE_FREE[name](scale * H), SCALE_FREE[name](H), atol=1e-9)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_row_that_is_not_finite_is_named(name, bad, H):
    H[17, 2] = bad
    with pytest.raises(ValueError, match="row 17 "):
        FUNCTIONS[name](H)


@pytest.mark.parametrize("name", BY_COSINE)
def test_a_zero_row_is_named(name, H):
    H[17] = 0
    with pytest.raises(ValueError, match="row 17 .* is zero"):
        BY_COSINE[name](H)


def test_float16_cosines_stay_in_range():
    H = (40 * gaussian(50, 64)).astype("float16")
    assert np.abs(gl.cosine(H)).max() <= 1
    np.testing.assert_array_equal(gl.cosine(H), gl.cosine(H.astype(np.float64)))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, 3], r"2-D array, got shape \(3,\)"),
        (np.ones((0, 3)), r"got shape \(0, 3\)"),
        ([[1, 2], [3]], "rectangular"),
        ([["a", "b"]], "real numbers"),
        (np.ones((2, 2), complex), "real numbers"),
        (pd.DataFrame({"word": ["cat"], "x": [1.0]}), "cat"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "row 1 "),
    ],
)
def test_what_is_not_a_matrix_is_refused(values, message):
    with pytest.raises(ValueError, match=message):
        gl.cosine(values)


@pytest.mark.parametrize(
    "function",
    [
        gl.whiten,
        gl.Whitener().fit,
        lambda H: gl.invariance(gl.cosine, H),
        lambda H: gl.random_gauge(H.shape[1]),
        lambda H: gl.cca(H, H[:, :2]),
        lambda H: gl.cca(H[:, :2], H),
    ],
)
def test_a_hopeless_width_is_refused_before_it_is_factorised(function, monkeypatch):
    svd = np.linalg.svd

    def small_svd(A, **options):
        assert A.size < 10_000
        return svd(A, **options)

    monkeypatch.setattr(np.linalg, "svd", small_svd)
    monkeypatch.delattr(np.linalg, "qr")
    with pytest.raises(ValueError, match="pool the features"):
        function(gaussian(20, 50_000))


@pytest.mark.parametrize("compare", [gl.cca, gl.svcca, gl.cka, gl.procrustes])
def test_comparisons_that_need_no_square_matrix_take_any_width(compare):
    X, Y = gaussian(20, 3), gaussian(20, 4, 1)
    isometry = np.linalg.qr(gaussian(50_000, 3, 2)).Q
    np.testing.assert_allclose(compare(X @ isometry.T, Y), compare(X, Y))
