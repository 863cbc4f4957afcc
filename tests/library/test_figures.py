import matplotlib.pyplot as plt
import numpy as np
import pytest

import gaugelib as gl
from gaugelib import figures
from tests.library.oracles import brute_cosine, gaussian


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_the_scatter_holds_each_pair_once():
    H, H2, pairs = gaussian(20, 3), gaussian(20, 3, 1), np.triu_indices(20, 1)
    drawn = figures.cosine_shift(H, H2).axes[1].lines[0].get_data()
    np.testing.assert_allclose(drawn, [brute_cosine(H)[pairs], brute_cosine(H2)[pairs]])


def test_the_gallery_frames_newcomers_only():
    images = gaussian(5, 4).reshape(5, 2, 2)
    figure = figures.neighbor_gallery(images, [0], {"old": [[1, 2]], "new": [[2, 4]]})
    framed = [ax for ax in figure.axes if ax.spines["top"].get_linewidth() > 1]
    np.testing.assert_array_equal([ax.images[0].get_array() for ax in framed], images[[4]])


def test_sweep_bands_draw_the_mean():
    table = gl.sweep(gaussian(30, 4), [2, 5], draws=3)
    drawn = figures.sweep_bands(table).axes[1].lines[0].get_ydata()
    np.testing.assert_allclose(drawn, table.jaccard.to_numpy().reshape(2, 3).mean(axis=1))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="got 2001"):
        figures.cosine_shift(gaussian(2001, 2), gaussian(2001, 2))
    with pytest.raises(ValueError, match=r"\(2, k\)"):
        figures.neighbor_gallery(np.ones((5, 2, 2)), [0, 1], {"old": [[1, 2]]})


def test_the_band_runs_from_the_5th_to_the_95th_percentile():
    table = gl.sweep(gaussian(30, 4), [2, 5], draws=21)
    corners = figures.sweep_bands(table).axes[0].collections[0].get_paths()[0].vertices
    for kappa, draws in table.groupby("kappa").mean_abs_delta_cos:
        drawn = corners[corners[:, 0] == kappa, 1]
        # Of 21 values in order, those percentiles are the second and the last but one.
        np.testing.assert_allclose([drawn.min(), drawn.max()], np.sort(draws)[[1, -2]])
