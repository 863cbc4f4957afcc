"""What was not tested must never read as invariant."""

import numpy as np
import pytest
import torch
from torch import nn

import gaugelib as gl
from gaugelib import networks
from gaugelib.geometry.families import Block, Family, Found
from tests.library.oracles import gaussian

H = gaussian(30, 4) + 0.5


def cosine(X):
    X = torch.as_tensor(X)
    return torch.cosine_similarity(X[0], X[1], dim=0)


def found(name, doubt="", shifts="none"):
    return Found(4, gl.family(name, 4, shifts=shifts).blocks, doubt)


TESTS = {
    "audit": lambda family: gl.audit(H, family=family),
    "sweep": lambda family: gl.sweep(H, [10], family=family, draws=1),
    "extremes": lambda family: networks.extremes(cosine, H, family=family, starts=1, steps=5),
    "invariance": lambda family: gl.invariance(cosine, H, family=family),
}
USES = TESTS | {
    "family": lambda family: gl.family(family, 4),
    "draw": lambda family: family.draw(),
    "draw_shift": lambda family: family.draw_shift(),
}


@pytest.mark.parametrize("use", USES)
def test_a_family_that_could_not_be_told_is_refused_with_the_reason(use):
    USES[use](found("diagonal"))
    with pytest.raises(ValueError, match="the vector is zero"):
        USES[use](found("identity", "the vector is zero"))


def test_a_family_that_could_not_be_told_is_not_the_identity():
    identity, unknown = gl.family("identity", 4), found("identity", "the vector is zero")
    assert found("identity") == identity and identity == found("identity")
    assert unknown != identity and identity != unknown and unknown != found("identity")


def test_two_joined_relus_never_pass_for_having_no_gauge():
    class Joined(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right, self.head = nn.Linear(3, 2), nn.Linear(3, 2), nn.Linear(4, 2)

        def forward(self, x):
            return self.head(torch.cat([self.left(x).relu(), self.right(x).relu()], dim=1))

    torch.manual_seed(0)
    family = networks.site(Joined(), "head", 5 * torch.randn(30, 3), at="input").family
    assert family.stretches and family.kinds == {"diagonal", "permutation"}
    assert not gl.invariance(gl.cosine, gaussian(30, 4), family=family).invariant.all()


@pytest.mark.parametrize("family", ["identity", found("identity")], ids=["named", "found"])
@pytest.mark.parametrize("test", TESTS)
def test_a_family_that_moves_nothing_is_refused(test, family):
    with pytest.raises(ValueError, match="nothing to test"):
        TESTS[test](family)


@pytest.mark.parametrize("test", ["audit", "sweep", "extremes"])
def test_a_family_of_shifts_alone_is_sent_to_the_test_that_tries_them(test):
    shifts = gl.family("identity", 4, shifts="ones")
    assert TESTS["invariance"](shifts).invariant.to_dict() == {"shift": False}
    with pytest.raises(ValueError, match=r"gl\.invariance"):
        TESTS[test](shifts)


@pytest.mark.parametrize("family", [found("permutation"), gl.family("signs", 4, shifts="any")])
def test_a_sweep_gives_no_zeros_where_other_gauges_may_change_neighbours(family):
    with pytest.raises(ValueError, match="no stretch"):
        TESTS["sweep"](family)


def test_extremes_gives_a_range_of_no_width_only_to_what_could_have_changed():
    family = gl.family("permutation", 4, shifts="ones")
    ends = networks.extremes(lambda X: X.var(dim=1).sum(), H, family=family)
    assert ends.low == pytest.approx(ends.high)
    with pytest.raises(ValueError, match="shifts change"):
        networks.extremes(cosine, H, family=family)
    with pytest.raises(ValueError, match="ignores its argument"):
        networks.extremes(lambda X: 3.0, H, family=family)


def test_gauges_that_miss_the_vectors_give_no_empty_table():
    last_two = Family(4, (Block(("general",), ((2, 3),)),))
    with pytest.raises(ValueError, match="nothing to test"):
        gl.invariance(cosine, H * [1, 1, 0, 0], family=last_two)


@pytest.mark.parametrize("seed", range(8))
def test_a_draw_that_happens_to_be_the_identity_does_not_cost_a_row(seed):
    table = gl.invariance(np.sum, H[:, :2], family="signs,permutation", draws=1, seed=seed)
    assert table.invariant.to_dict() == {"signs": False, "permutation": True}
