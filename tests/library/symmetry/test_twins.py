"""A twin is the same function on every output and branch, in training and after saving."""

import copy
import io
import pickle
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn.utils import parametrizations, prune

import gaugelib as gl
from gaugelib import networks
from tests.library.symmetry.models import (
    IDS,
    NEW_IDS,
    RELU,
    SIZES,
    TWO,
    Net,
    assert_twin,
    between,
    draw,
    logits,
    off,
    shaken,
    tiny,
    tiny_t5,
    wired,
)

X, NEW_X, D = draw(12, 5), 3 * draw(200, 5, seed=1), gl.random_gauge(6, seed=0)
CODEBOOK = draw(9, 6, seed=2).double()


def codes(h):
    return torch.cdist(h.detach().double(), CODEBOOK).argmin(dim=1)


@pytest.mark.parametrize(
    "pack",
    [
        lambda y, c: (y, c),
        lambda y, c: {"y": y, "chosen": c == 3},
        lambda y, c: (y, c.tolist()),
        lambda y, c: SimpleNamespace(y=y, codes=c.numpy()),
        lambda y, c: (y, "".join(map(str, c.tolist()))),
    ],
    ids=["integers", "flags", "list", "object", "text"],
)
def test_outputs_that_are_not_floats_count(pack):
    site = networks.site(wired(lambda net, x: pack(net.b(h := net.a(x)), codes(h)), **TWO), "a", X)
    for gauge in (D, gl.random_gauge(6, seed=0) * 1e-4 + np.eye(6)):  # no code of X sees the last
        with pytest.raises(ValueError, match="no twin"):
            site.twin(gauge)


def test_integers_that_follow_from_the_logits_forbid_nothing():
    model = wired(lambda net, x: (y := net.b(net.a(x)), y.argmax(dim=1)), **TWO)
    assert torch.equal(networks.site(model, "a", X).twin(D)(NEW_X)[1], model(NEW_X)[1])


@pytest.mark.parametrize(
    ("bend", "bias", "gauge", "shift"),
    [
        (nn.ReLU(), 9.0, np.eye(6) + 0.1, None),
        (nn.ReLU(), 9.0, np.eye(6), np.full(6, 0.1)),
        (nn.ReLU6(), 0.0, 1.5 * np.eye(6), None),
    ],
    ids=["mixing", "shift", "ceiling"],
)
def test_a_bend_that_the_inputs_never_reach_still_forbids_a_gauge(bend, bias, gauge, shift):
    model = between(bend)
    nn.init.constant_(model[0].bias, bias)
    with pytest.raises(ValueError, match="no twin"):
        networks.site(model, "1", X).twin(gauge, shift)


def test_the_part_of_a_vector_that_meets_no_bend_takes_any_matrix():
    def half_linear(net, x):
        h = net.a(x)
        return net.b(torch.cat([h[:, :3], h[:, 3:].relu()], dim=1))

    model = wired(half_linear, **TWO)
    site, mixing = networks.site(model, "a", X), np.eye(6)
    mixing[:3, :3] = gl.random_gauge(3, seed=0)
    assert off(site.twin(mixing)(NEW_X), model(NEW_X)) < 1e-5


def test_one_step_proves_nothing_about_a_recurrence_and_hides_no_maximum():
    model = shaken(
        Net(lambda net, x: net.b(net.m(x)[0]), m=nn.GRU(5, 6, batch_first=True), b=nn.Linear(6, 3))
    )
    assert "several different" in str(networks.site(model, "m", draw(4, 1, 5)).family)
    assert networks.site(model, "m", draw(4, 3, 5)).family.kinds == {"signs", "permutation"}
    pooled = wired(lambda net, x: net.b(net.a(x).amax(dim=1)), **TWO)
    assert networks.site(pooled, "a", draw(4, 1, 5)).family.kinds == RELU


def with_a_training_head(net, x):
    h = net.a(x)
    return (net.b(h), net.spare(h)) if net.training else net.b(h)


def test_a_layer_that_the_inputs_did_not_use_must_be_named():
    model = wired(with_a_training_head, **TWO, spare=(6, 2))
    site = networks.site(model, "a", X)
    for ignore, cause in [
        ((), "did not use spare"),
        ("b", "did not use spare"),
        ("x", "must name"),
    ]:
        with pytest.raises(ValueError, match=cause):
            site.twin(D, ignore=ignore)
    twin = site.twin(D, ignore=site.unseen).train()
    found, wanted = twin(NEW_X), model.train()(NEW_X)
    assert off(found[0], wanted[0]) < 1e-5 < 0.1 < off(found[1], wanted[1])


def test_an_unused_parameter_counts_and_a_spare_name_for_a_tied_weight_does_not():
    (model := between())[0].register_parameter("spare", nn.Parameter(torch.ones(6)))
    assert networks.site(model, "0", X).unseen == ["0.spare"]
    assert networks.site(hf.BertForMaskedLM(hf.BertConfig(**SIZES)), "cls", IDS).unseen == []


@pytest.mark.parametrize(
    "wiring",
    [
        lambda net, x: net.b(h := net.a(x)) + (h.square().mean() if net.training else 0),
        lambda net, x: net.b((h := net.a(x)) + net.training * torch.randn_like(h)),
        lambda net, x: net.b(net.a(x)) if not net.training else 1 / 0,
    ],
    ids=["penalty", "noise", "needs targets"],
)
def test_what_happens_only_in_training_counts(wiring):
    model = wired(wiring, **TWO)
    site = networks.site(model, "a", X)
    with pytest.raises(ValueError, match="in training mode"):
        site.twin(D)
    assert off(site.twin(D, eval_only=True)(NEW_X), model(NEW_X)) < 1e-5


def test_a_new_batch_norm_without_a_gain_does_not_pass_for_linear():
    model = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6, affine=False), nn.Linear(6, 3))
    with pytest.raises(ValueError, match="batch_norm"):
        networks.site(model, "0", X).twin(D)


def test_dropout_is_no_reason_to_refuse_though_it_commutes_with_few_gauges():
    model = between(nn.Dropout()).train()
    site = networks.site(model, "0", X)

    def with_one_mask(net):
        with torch.random.fork_rng(devices=[]):
            return net(NEW_X)

    assert off(with_one_mask(site.twin(np.diag(np.diag(D)))), with_one_mask(model)) < 1e-5
    assert off(with_one_mask(site.twin(D)), with_one_mask(model)) > 0.1


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_a_stretch_before_a_batch_norm_moves_its_statistics(scale):
    model = between(nn.BatchNorm1d(6), nn.ReLU())
    site = networks.site(model, "0", X)
    twin = site.twin(scale * site.family.draw(seed=0), scale * site.family.draw_shift(seed=0))
    assert twin[1].running_var.min() >= 0 and off(twin(NEW_X), model(NEW_X)) < 1e-5
    if scale == 1:  # a variance near epsilon trains differently, whatever we do
        assert torch.equal(twin[1].weight.abs().sort()[0], model[1].weight.abs().sort()[0])
        for mode in (True, False):  # the statistics that training leaves agree as well
            assert off(twin.train(mode)(NEW_X), model.train(mode)(NEW_X)) < 1e-3


@pytest.mark.parametrize(
    ("make", "layer"),
    [
        (lambda: tiny("GPT2"), "transformer.h.0"),
        (lambda: shaken(hf.BertForMaskedLM(hf.BertConfig(**SIZES))), "cls.predictions.transform"),
        (tiny_t5, "decoder.block.0"),
    ],
    ids=["a stream", "several ties", "ties that loading restores"],
)
def test_a_default_draw_reloads_as_the_same_function(make, layer, tmp_path):
    model = make()
    keys = ["input_ids", "decoder_input_ids"][: 1 + model.config.is_encoder_decoder]
    site = networks.site(model, layer, dict.fromkeys(keys, IDS))
    site.twin(site.family.draw(seed=1), quiet=True).save_pretrained(tmp_path)
    loaded, new = type(model).from_pretrained(tmp_path), dict.fromkeys(keys, NEW_IDS)
    assert off(loaded(**new).logits, model(**new).logits) < 1e-4


@pytest.mark.parametrize(
    "make",
    [
        lambda model: networks.site(model, "model.layers.0", IDS).twin(3 * np.eye(24)),
        lambda model: networks.site(model, "model.norm", IDS, extra_layer=True).twin(np.tri(24)),
        lambda model: networks.insert_gauge(model, "model.layers.0.mlp.up_proj", np.tri(24)),
    ],
    ids=["epsilon", "extra layer", "insert_gauge"],
)
def test_a_twin_that_its_weights_cannot_describe_is_saved_whole_or_not_at_all(make, tmp_path):
    model = tiny("Llama")
    torch.save(make(model), whole := io.BytesIO())
    twin = torch.load(io.BytesIO(whole.getvalue()), weights_only=False)
    assert off(logits(twin, NEW_IDS), logits(model, NEW_IDS)) < 1e-4
    for part in (twin, twin.model):
        with pytest.raises(ValueError, match="torch.save"):
            part.save_pretrained(tmp_path)
    assert not any(tmp_path.iterdir())
    with pytest.raises(RuntimeError, match="Unexpected key"):
        copy.deepcopy(model).load_state_dict(twin.state_dict())


def test_twins_pickled_by_a_release_give_the_same_outputs():
    saved = pickle.loads(
        (Path(__file__).parents[2] / "saved/site-twins-da7b8c1.pickle").read_bytes()
    )
    x, twins = torch.tensor(saved["x"]), saved["twins"]
    for twin in twins.values():
        np.testing.assert_allclose(twin(x).detach(), saved["outputs"], atol=1e-5)
    gauged = networks.activations(twins["output"], "4", x, at="input")
    np.testing.assert_allclose(gauged, saved["gauged"], atol=1e-6)


COMPUTED = {
    "parametrised": parametrizations.weight_norm,
    "orthogonal": parametrizations.orthogonal,
    "spectral": nn.utils.spectral_norm,
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
}


@pytest.mark.parametrize("kind", COMPUTED)
def test_a_computed_weight_is_named_and_spoils_only_its_own_places(kind):
    model = shaken(nn.Sequential(*between(nn.ReLU()), nn.Tanh(), nn.Linear(3, 4), nn.Linear(4, 2)))
    COMPUTED[kind](model[4])
    model.eval()
    for layer, reader in [("3", "4"), ("4", "5")]:
        site = networks.site(model, layer, X)
        assert site.readers == [reader] and "'4' computes its weight" in str(site.family)
    site = networks.site(model, "1", X)
    assert site.family.kinds == RELU and not site.unseen
    assert_twin(site, model, NEW_X)
    assert off(networks.insert_gauge(model, "2", D)(NEW_X), model(NEW_X)) < 1e-4


@pytest.mark.parametrize(
    "hook",
    [
        nn.utils.spectral_norm,
        COMPUTED["pruned"],
        lambda layer: layer.register_forward_hook(lambda _, given, y: 2 * y),
        lambda layer: layer.register_forward_pre_hook(lambda _, given: 2 * given[0]),
    ],
)
def test_insert_gauge_does_not_drop_a_layers_hooks(hook):
    hook((model := between())[1])
    with pytest.raises(ValueError, match="has hooks"):
        networks.insert_gauge(model, "1", D)


MAKERS = [
    lambda model, D, **options: networks.insert_gauge(model, "1", D, **options),
    lambda model, D, **options: networks.site(model, "0", X).twin(D, **options),
]


@pytest.mark.parametrize("make", MAKERS)
def test_a_precision_that_cannot_carry_the_gauge_is_refused_unless_asked_for(make):
    model, strong = between().bfloat16(), gl.random_gauge(6, 1000, seed=0)
    make(between(), strong), make(model, gl.random_gauge(6, 3, seed=0))
    with pytest.raises(ValueError, match="bfloat16 cannot carry"):
        make(model, strong)
    x = NEW_X.bfloat16()
    assert off(make(model, strong, allow_rounding=True)(x), model(x)) > 0.05


@pytest.mark.parametrize("make", MAKERS)
def test_weights_that_are_elsewhere_or_cannot_be_copied_are_named(make):
    with pytest.raises(ValueError, match="meta device"):
        make(between().to("meta"), D)
    (model := between()).lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be copied"):
        make(model, D)


def test_a_model_that_will_not_fit_is_refused_with_the_estimate():
    huge, rows = nn.Linear(5, 1, bias=False), psutil.virtual_memory().total
    huge.weight = nn.Parameter(torch.zeros(1, 5).expand(rows, 5))  # a view, which takes no room
    with pytest.raises(ValueError, match=r"takes about [\d,.]+ GiB"):
        networks.site(nn.Sequential(huge), "0", X)


def test_a_model_on_the_cpu_starts_no_gpu_and_sets_no_default(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("the driver is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("_lazy_init", "get_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, refuse)
    model = wired(lambda net, x: net.b(net.a(x)) @ torch.eye(3), **TWO)
    monkeypatch.setattr(torch, "set_default_dtype", refuse)  # other threads would feel it
    assert off(networks.site(model, "a", X).twin(D)(NEW_X), model(NEW_X)) < 1e-5


class WithoutFloat64(torch.Tensor):
    """Stands in for a tensor on MPS, which has to leave its device before it is widened."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        if func is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        if func in (torch.Tensor.to, torch.Tensor.double) and result.dtype == torch.float64:
            raise TypeError("MPS has no float64")
        return result


def test_weights_leave_their_device_before_they_are_widened():
    model = between()
    model[0].weight = nn.Parameter(model[0].weight.detach().as_subclass(WithoutFloat64))
    assert networks.site(model, "0", X).family.kinds == {"general"}


@pytest.mark.parametrize("x", [torch.ones(4, 5), torch.zeros(4, 5)], ids=["ones", "zeros"])
def test_inputs_that_happen_to_be_alike_do_not_pass_for_a_constant(x):
    model = wired(lambda net, x: net.b((2 * x + net.a(x)).tanh()), a=(5, 5), b=(5, 3))
    assert networks.site(model, "a", x).family.kinds == {"identity"}


def test_an_expert_that_no_token_chose_is_unseen():
    def routed(net, x):
        h, y = net.a(x), torch.zeros(len(x), 3)
        for expert, rows in [(net.b, torch.arange(len(x))), (net.spare, torch.arange(0))]:
            y.index_add_(0, rows, expert(h[rows]))
        return y

    site = networks.site(wired(routed, **TWO, spare=(6, 3)), "a", X)
    assert site.unseen == ["spare"] and site.readers == ["b"] and site.family.kinds == {"general"}


def test_the_messages_name_the_activation_and_one_way_to_save(capsys):
    with pytest.raises(ValueError, match="stopped by relu"):
        networks.site(between(nn.BatchNorm1d(6), nn.ReLU()), "2", X).twin(D)
    networks.site(tiny("Llama"), "model.layers.0", IDS).twin(3 * np.eye(24))
    printed = capsys.readouterr().out
    assert "untied" in printed and "torch.save" in printed and "save_pretrained" not in printed
