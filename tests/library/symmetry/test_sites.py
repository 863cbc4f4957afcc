"""`networks.site` on small networks, against the families that can be proved by hand."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import gaugelib as gl
from gaugelib import networks
from tests.library.symmetry.models import (
    RELU,
    SIGNED,
    TWO,
    assert_twin,
    between,
    draw,
    shaken,
    wired,
)


def swiglu(net, x):
    return net.down(F.silu(net.gate(x)) * net.up(x))


def reglu(net, x):
    return net.down(net.gate(x).relu() * net.up(x).relu())


def fused_swiglu(net, x):
    gate, up = net.both(x).chunk(2, dim=-1)
    return net.down(F.silu(gate) * up)


def concatenated(net, x):
    return net.c(torch.cat([net.a(x).relu(), net.b(x).relu()], dim=-1))


def cosine_reader(net, x):
    return F.linear(F.normalize(net.a(x), dim=-1), F.normalize(net.b.weight, dim=-1))


def second_reader(net, x):
    h = net.a(x)
    return (
        net.b(h) + 1e-6 * (h.detach().exp() @ torch.eye(6).cumsum(0))[:, :3]
    )  # float32 would miss it


def reused_weight(net, x):
    return net.b(net.a(x)) + net.b.weight.detach().square().sum()


GATED = {"gate": (5, 6), "up": (5, 6), "down": (6, 3)}
CASES = {
    "linear": (between(), "0", "output", {"general"}),
    "after ReLU": (between(nn.ReLU()), "1", "output", RELU),
    "before a ReLU in place": (between(nn.ReLU(inplace=True)), "0", "output", RELU),
    "PReLU": (between(nn.PReLU(6)), "1", "output", RELU),
    "GELU": (between(nn.GELU()), "1", "output", {"permutation"}),
    "tanh": (between(nn.Tanh()), "1", "output", {"signs", "permutation"}),
    "a ceiling never reached": (between(nn.ReLU6()), "1", "output", {"permutation"}),
    "batch norm": (between(nn.BatchNorm1d(6), nn.ReLU()), "2", "output", RELU),
    "before batch norm": (between(nn.BatchNorm1d(6), nn.ReLU()), "0", "output", SIGNED),
    "after LayerNorm": (between(nn.LayerNorm(6)), "1", "output", SIGNED),
    "before LayerNorm": (between(nn.LayerNorm(6)), "0", "output", {"layernorm"}),
    "before a bare LayerNorm": (
        between(nn.LayerNorm(6, elementwise_affine=False)),
        "0",
        "output",
        {"layernorm"},
    ),
    "before RMSNorm": (between(nn.RMSNorm(6, eps=1e-6)), "1", "input", {"orthogonal", "scaling"}),
    "SwiGLU's product": (wired(swiglu, **GATED), "down", "input", SIGNED),
    "SwiGLU's gate": (wired(swiglu, **GATED), "gate", "output", {"permutation"}),
    "fused SwiGLU": (wired(fused_swiglu, both=(5, 12), down=(6, 3)), "down", "input", SIGNED),
    "concatenated": (wired(concatenated, a=(5, 4), b=(5, 6), c=(10, 3)), "b", "output", RELU),
    "a cosine reader": (wired(cosine_reader, **TWO), "a", "output", {"orthogonal", "scaling"}),
    "a second reader": (wired(second_reader, **TWO), "a", "output", {"identity"}),
    "joined": (wired(concatenated, a=(5, 4), b=(5, 6), c=(10, 3)), "c", "input", RELU),
    "a product of two ReLUs": (wired(reglu, **GATED), "up", "output", RELU),
    "a squared ReLU": (wired(lambda n, x: n.b(n.a(x).relu() ** 2), **TWO), "b", "input", RELU),
    "a ReLU by a mask": (
        wired(lambda n, x: n.b((h := n.a(x)) * (h > 0)), **TWO),
        "a",
        "output",
        RELU,
    ),
    "the logits": (between(), "1", "output", {"identity"}),
    "the inputs": (between(), "0", "input", {"identity"}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_family_is_the_one_proved_by_hand_and_its_twins_hold_on_new_inputs(case):
    model, layer, at, kinds = CASES[case]
    site = networks.site(model, layer, draw(12, 5), at=at)
    assert site.family.kinds == kinds
    assert_twin(site, model, 3 * draw(50, 5, seed=1))
    if kinds != {"general"}:
        with pytest.raises(ValueError, match="no twin was found"):
            site.twin(gl.random_gauge(site.width, seed=0))


def test_a_weight_that_is_also_used_out_of_sight_allows_only_what_keeps_that_use():
    site = networks.site(wired(reused_weight, **TWO), "a", draw(12, 5))
    assert site.family.kinds == {"orthogonal"}


@pytest.mark.parametrize(
    ("case", "shifts"),
    [("linear", "any"), ("after ReLU", "none"), ("before LayerNorm", "ones")]
    + [("after LayerNorm", "any"), ("before batch norm", "any"), ("before RMSNorm", "none")],
)
def test_shifts_are_those_that_biases_allow(case, shifts):
    model, layer, at, _ = CASES[case]
    site = networks.site(model, layer, draw(12, 5), at=at)
    assert site.family.blocks[0].shifts == shifts
    if shifts != "any":
        with pytest.raises(ValueError, match="no twin"):
            site.twin(np.eye(6), np.arange(6.0))


def test_units_that_are_always_on_or_always_off_do_not_pass_for_linear():
    model = between(nn.ReLU())
    with torch.no_grad():
        model[0].bias[:] = torch.tensor([9.0, 9, 9, 9, 9, -9])
    family = networks.site(model, "0", draw(12, 5)).family
    assert family.kinds == RELU and not family.shifts


def test_a_refusal_names_the_layer_that_notices():
    model = shaken(nn.Sequential(nn.Linear(5, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 3)))
    with pytest.raises(ValueError, match="stopped by the gain '1.weight'"):
        networks.site(model, "0", draw(12, 5)).twin(gl.family("layernorm", 6).draw(seed=0))
    with pytest.raises(ValueError, match="stopped by"):
        networks.site(model, "1", draw(12, 5)).twin(gl.random_gauge(6, seed=0))
    deep = shaken(nn.Sequential(*between(nn.ReLU()), nn.Linear(3, 3)))
    with pytest.raises(ValueError, match="stopped by relu in '1'.*positive diagonal"):
        networks.site(deep, "1", draw(12, 5)).twin(-np.eye(6))


@pytest.mark.parametrize("tail", [nn.Flatten(), nn.Sequential(nn.MaxPool2d(1), nn.Flatten())])
@pytest.mark.parametrize("layer", ["2", "4"])
def test_channels_of_plain_depthwise_and_flattened_convolutions(layer, tail):
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()]
    layers += [nn.Conv2d(4, 4, 3, groups=4), nn.ReLU(), tail, nn.Linear(16, 3)]
    model = shaken(nn.Sequential(*layers))
    site = networks.site(model, layer, draw(3, 3, 4, 4))
    assert (site.width, site.readers, site.family.kinds) == (4, ["6"], RELU)
    assert_twin(site, model, draw(5, 3, 4, 4, seed=1), axis=1)


def test_zero_padding_forbids_a_shift_but_not_a_general_gauge():
    for padding, shifts in [(0, True), (1, False)]:
        model = shaken(nn.Sequential(nn.ConvTranspose1d(2, 5, 3), nn.Conv1d(5, 2, 3, 1, padding)))
        site = networks.site(model, "0", draw(3, 2, 5))
        assert (site.family.kinds, site.family.shifts) == ({"general"}, shifts)
        assert_twin(site, model, draw(4, 2, 7, seed=1), axis=1)


def test_an_extra_layer_frees_a_relu_but_not_the_vector_before_it():
    model = between(nn.ReLU())
    site = networks.site(model, "1", draw(12, 5), extra_layer=True)
    assert site.family.kinds == {"general"} and site.family.shifts
    twin = assert_twin(site, model, x := draw(50, 5, seed=1))
    assert torch.equal(twin[0].weight, model[0].weight)
    assert torch.equal(
        pickle.loads(pickle.dumps(twin)).double()(x.double()).float() > 0, twin(x) > 0
    )
    assert networks.site(model, "0", draw(12, 5), extra_layer=True).family.kinds == RELU


def test_rounding_neither_passes_for_a_fault_nor_hides_one():
    site = networks.site(CASES["before RMSNorm"][0], "0", draw(12, 5))
    Q = gl.random_gauge(6, kappa=1, seed=0)
    site.twin(torch.tensor(Q).float(), quiet=True)
    with pytest.raises(ValueError, match="no twin"):
        site.twin(gl.random_gauge(6, kappa=1 + 1e-7, seed=0))
    linear = networks.site(between(), "0", draw(12, 5))
    with pytest.raises(ValueError, match="float32 cannot carry"):
        linear.twin(gl.random_gauge(6, kappa=1e7, seed=0))


@pytest.mark.parametrize(
    ("wiring", "reason"),
    [
        (lambda net, x: net.b(torch.fft.fft(net.a(x)).real), "no rule for"),
        (lambda net, x: net.b(0 * net.a(x)), "do not depend"),
        (lambda net, x: net.b(net.a(x)) + np.random.default_rng().random(), "two results"),
    ],
)
def test_it_says_when_it_cannot_tell(wiring, reason):
    site = networks.site(wired(wiring, **TWO), "a", draw(12, 5))
    assert "cannot tell" in str(site.family) and reason in str(site.family)
    with pytest.raises(ValueError, match="cannot be checked"):
        site.twin(2 * np.eye(6))


def test_a_branch_that_the_inputs_never_took_is_named():
    model = wired(lambda net, x: net.b(net.a(x)), **TWO, spare=(6, 3))
    assert "untested: spare" in repr(networks.site(model, "a", draw(12, 5)))


def test_the_model_and_the_random_state_are_left_alone():
    model = between(nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout()).train().requires_grad_(False)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        site = networks.site(model, "2", draw(12, 5))
    assert site.family.kinds == RELU and site.twin(site.family.draw(seed=0)).training
    assert model.training and torch.equal(state, torch.get_rng_state())
    assert torch.get_default_dtype() == torch.float32
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert not any(module._forward_hooks for module in model.modules())


def test_sites_lists_what_site_finds():
    model, x = between(nn.LayerNorm(6), nn.Linear(6, 6), nn.Tanh()), draw(12, 5)
    table = networks.sites(model, x)
    assert list(table.columns) == ["layer", "at", "width", "readers", "family"] and len(table) == 8
    for row in table.itertuples():
        alone = networks.site(model, row.layer, x, at=row.at)
        assert (row.width, row.readers, row.family) == (alone.width, alone.readers, alone.family)
    assert networks.sites(model, x, within="2").layer.tolist() == ["2", "2"]


@pytest.mark.parametrize(
    ("D", "shift", "cause"),
    [
        (np.eye(5), None, r"\(6, 6\)"),
        (np.ones((6, 6)), None, "singular"),
        (np.eye(6)[[0, 0, 1, 2, 3, 4]], None, "singular"),
        (np.eye(6), np.ones(5), "shift must have shape"),
        (np.eye(6), np.full(6, np.nan), "NaN"),
    ],
)
def test_a_bad_gauge_is_refused_with_its_cause(D, shift, cause):
    with pytest.raises(ValueError, match=cause):
        networks.site(between(), "0", draw(12, 5)).twin(D, shift)


def test_a_bad_place_is_refused_with_its_cause():
    twice = wired(lambda net, x: net.a(net.a(x)), a=(5, 5))
    for arguments, cause in [({}, "2 times"), ({"at": "inside"}, "at must be")]:
        with pytest.raises(ValueError, match=cause):
            networks.site(twice, "a", draw(12, 5), **arguments)
    with pytest.raises(ValueError, match="no floating-point"):
        networks.site(wired(lambda net, x: net.a(x).argmax(1), a=(5, 5)), "a", draw(12, 5))


def test_a_layer_may_be_as_wide_as_a_vocabulary():
    for middle, kinds in [(nn.Identity(), {"general"}), (nn.ReLU(), RELU)]:
        model = nn.Sequential(nn.Linear(5, 50_000), middle, nn.Linear(50_000, 1))
        assert networks.site(model, "0", draw(2, 5)).family.kinds == kinds


def test_a_model_that_refuses_float64_is_not_called_gaugeless():
    narrow = torch.eye(3)
    model = wired(lambda net, x: net.b(net.a(x)) @ narrow, **TWO)
    with pytest.raises(ValueError, match="does not run in float64"):
        networks.site(model, "a", draw(12, 5))
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        networks.site(model, "a", draw(12, 4))


@pytest.mark.parametrize(
    "wiring",
    [
        lambda net, x: net.b(h := net.a(x)) + h[:, :3],
        lambda net, x: (h := net.a(x))[:, :3].sin() + net.b(h),
        lambda net, x: net.b(h := net.a(x)) + h.detach()[:, :3],
    ],
    ids=["after", "before", "hidden"],
)
def test_an_extra_layer_at_an_input_does_not_overlook_a_skip(wiring):
    site = networks.site(wired(wiring, **TWO), "b", draw(12, 5), at="input", extra_layer=True)
    with pytest.raises(ValueError, match="reads it too"):
        site.twin(gl.random_gauge(6, seed=0))
    alone = networks.site(between(nn.ReLU()), "2", draw(12, 5), at="input", extra_layer=True)
    assert alone.family.kinds == {"general"}
