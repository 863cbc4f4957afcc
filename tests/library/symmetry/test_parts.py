"""The parts of the search, each against arithmetic done by hand."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gaugelib.networks.symmetry.actions import SMALL, Leg, Weights
from gaugelib.networks.symmetry.discovery import Search
from gaugelib.networks.symmetry.experiments import Task
from gaugelib.networks.symmetry.kinds.classes import join
from gaugelib.networks.symmetry.tracing.laws import find_law
from tests.library.symmetry.models import TWO, Net, between, draw, shaken, wired


@pytest.mark.parametrize(
    ("f", "degree", "parity", "slope"),
    [
        (torch.relu, 1, None, None),
        (torch.tanh, None, 1, None),
        (torch.abs, 1, 0, None),
        (torch.square, 2, 0, None),
        (torch.rsqrt, -0.5, None, None),
        (F.relu6, None, None, None),
        (F.gelu, None, None, None),
        (lambda x: x.clamp(max=65504), None, None, None),
        (lambda x: 3 * x, 1, 1, 3),
        (lambda x: x + 1, None, None, 1),
    ],
)
def test_the_law_of_a_function_of_one_number(f, degree, parity, slope):
    law = find_law(f, [torch.float64])
    assert (law.degrees, law.parities, law.slopes) == ((degree,), (parity,), (slope,))
    assert law.is_linear == (slope == 3)


def test_a_sum_scales_only_as_a_whole_and_a_product_in_each_factor():
    total, product, larger = (
        find_law(f, [torch.float64] * 2) for f in (torch.sub, torch.mul, torch.maximum)
    )
    assert total.is_linear and total.degrees == (None, None) and total.slopes == (1, -1)
    assert not product.is_linear and product.degrees == (1, 1) and product.linear_in == (True, True)
    assert larger.scales and not larger.negates and not larger.is_linear


def test_links_carry_powers_and_a_contradiction_tears_its_class():
    links = [(2, 3, 1), (3, 4, 2), (5, 4, -1), (6, 7, 1), (7, 6, -1)]
    classes = join(9, [(np.array([a]), np.array([b]), k) for a, b, k in links])
    assert len(set(classes.of[2:6])) == 1 and len(set(classes.of)) == 5
    assert classes.power[2:6].tolist() == [1, 1, 2, -2]
    assert classes.torn[classes.of].tolist() == [False] * 6 + [True, True, False]


def test_a_leg_acts_on_its_own_rows_and_columns_only():
    x, B = draw(5, 7).double(), draw(1, 2, 2, seed=1).double()
    leg = Leg("x", 1, np.array([[[0, 3], [1, 6]]]), wire=0, rows=(1, 4))
    cases = [
        (leg.transform(B, x.clone()), B[0]),
        (leg.multiply(torch.tensor([2.0, 3.0]), x.clone()), torch.tensor([2.0, 3.0]).diag()),
        (leg.reorder(np.array([[1, 0]]), x.clone()), torch.eye(2).flip(0)),
    ]
    for found, matrix in cases:
        wanted = x.clone()
        for columns in ([0, 3], [1, 6]):
            wanted[1:4, columns] = x[1:4, columns] @ matrix.double().T
        torch.testing.assert_close(found, wanted)


@pytest.mark.parametrize("size", [3, SMALL + 1])
@pytest.mark.parametrize("hold", [False, True])
def test_edits_act_in_order_on_the_weight_with_its_offset_and_spare_the_original(size, hold):
    original = torch.ones(size, dtype=torch.float64)
    weights = Weights({"w": original, "other": original}, {"w": 1.0}, hold=hold)
    weights.edit("w", lambda x: x.mul_(3))
    weights.edit("w", lambda x: x.sub_(2))
    assert weights.edited == ["w"] and (original == 1).all()
    assert (weights["w"] == 4).all() and (weights.stored("w") == 3).all()


def kinds(model, x):
    """What the trace suggests, before any experiment could correct it."""
    return sorted(type(gauge).__name__ for gauge in Search(model, Task(x, None)).gauges)


WRITTEN_OUT = {
    "rsqrt": lambda h: (
        (c := h - h.mean(-1, keepdim=True)) * (c.pow(2).mean(-1, keepdim=True)).rsqrt()
    ),
    "var": lambda h: (h - h.mean(-1, keepdim=True)) / h.var(-1, keepdim=True).sqrt(),
    "std": lambda h: (h - h.mean(-1, keepdim=True)) / h.std(-1, keepdim=True),
    "norm": lambda h: F.normalize(h - h.mean(-1, keepdim=True), dim=-1),
}


@pytest.mark.parametrize("norm", WRITTEN_OUT.values(), ids=WRITTEN_OUT)
def test_a_norm_that_is_written_out_is_traced_like_the_built_in_one(norm):
    built_in = between(nn.LayerNorm(6, eps=0.0, elementwise_affine=False))
    found = kinds(wired(lambda net, x: net.b(norm(net.a(x))), **TWO), draw(4, 5))
    assert found == kinds(built_in, draw(4, 5))
    assert {"Rotation", "Ignored"} <= set(found) and "General" not in found


def in_place(net, x):
    h = net.a(x)
    h[:, :3].relu_()
    return net.b(h)


def by_slices(net, x):
    h = torch.zeros(len(x), 6)
    h[:, 3:], h[:, :3] = net.a(x)[:, 3:], net.a(x)[:, :3].relu()
    return net.b(h)


@pytest.mark.parametrize("wiring", [in_place, by_slices])
def test_work_in_place_is_seen_through_a_view(wiring):
    assert kinds(wired(wiring, **TWO), draw(4, 5)) == ["General", "Permutation", "Scaling", "Shift"]


def test_constants_that_differ_by_coordinate_forbid_a_permutation_and_equal_ones_do_not():
    for constants, expected in [
        (torch.arange(1.0, 7), []),
        (torch.full((6,), 2.0), ["Permutation"]),
    ]:
        model = shaken(
            Net(
                lambda net, x: net.b(F.gelu(net.a(x) * net.c)), a=nn.Linear(5, 6), b=nn.Linear(6, 3)
            )
        )
        model.register_buffer("c", constants)
        assert kinds(model, draw(4, 5)) == expected
