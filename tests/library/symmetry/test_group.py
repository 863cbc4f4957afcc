"""`networks.symmetries`: twins, verdicts, the balanced gauge and alignment, against hand work."""

import copy

import numpy as np
import pytest
import torch
import torchvision
import transformers as hf
from sklearn.decomposition import PCA
from torch import nn

import gaugelib as gl
from gaugelib import networks
from tests.library.symmetry.models import (
    IDS,
    NEW_IDS,
    SIZES,
    TWO,
    Net,
    adapted,
    between,
    draw,
    off,
    result,
    shaken,
    tiny,
    tiny_resnet,
    tiny_t5,
    wired,
)

X, IMAGES, STEPS = 3 * draw(30, 5), draw(2, 3, 16, 16), draw(3, 4, 5)


def deep(seed=0):
    layers = [each for _ in range(4) for each in (nn.Linear(6, 6), nn.ReLU())]
    return shaken(nn.Sequential(nn.Linear(5, 6), nn.ReLU(), *layers, nn.Linear(6, 3)), seed)


def recurrent(kind):
    layers = dict(r=kind(5, 6, 2, batch_first=True), b=nn.Linear(6, 3))
    return shaken(Net(lambda net, x: net.b(net.r(x)[0]), **layers))


def causal(name, **options):
    return shaken(
        hf.AutoModelForCausalLM.from_config(getattr(hf, f"{name}Config")(**SIZES | options))
    )


def encoder(norm_first=True):
    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, norm_first=norm_first)
    return shaken(nn.Sequential(nn.Linear(5, 8), layer, nn.LayerNorm(8), nn.Linear(8, 3)))


def grouped():
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 6, 3, groups=2), nn.ReLU()
    return shaken(nn.Sequential(*layers, nn.Conv2d(6, 2, 3)))


def bottlenecks():
    stage = [torchvision.models.efficientnet.MBConvConfig(2, 3, 1, 8, 8, 3)]
    return shaken(torchvision.models.EfficientNet(stage, 0.1, 0.9, num_classes=4, last_channel=8))


def swin():
    return shaken(
        torchvision.models.SwinTransformer([2, 2], 8, [2, 1], [2, 2], [2, 2], num_classes=5)
    )


MODELS = {
    **{
        name: (lambda name=name: tiny(name), IDS)
        for name in "GPT2 Llama Qwen3 Gemma2 Mixtral Bert GPTJ".split()
    },
    "LoRA": (lambda: shaken(adapted(tiny("Llama"))), IDS),
    "T5": (tiny_t5, dict(input_ids=IDS, decoder_input_ids=IDS)),
    "ResNet": (tiny_resnet, IMAGES),
    "five ReLUs": (deep, X),
    "linear": (lambda: between(nn.Linear(6, 9), nn.Linear(9, 6), nn.Tanh()), X),
    "LSTM": (lambda: recurrent(nn.LSTM), STEPS),
    "MultiheadAttention": (encoder, STEPS),
    "post-norm": (lambda: encoder(norm_first=False), STEPS),
    "Bloom": (lambda: causal("Bloom"), IDS),
    "Cohere": (lambda: causal("Cohere"), IDS),
    "Olmo2": (lambda: causal("Olmo2"), IDS),
    "XGLM": (lambda: causal("XGLM", ffn_dim=12), IDS),
    "grouped convolutions": (grouped, IMAGES),
    "stochastic depth": (bottlenecks, IMAGES),
    "Swin": (swin, IMAGES),
    "DenseNet": (lambda: shaken(torchvision.models.DenseNet(4, (2, 2), 8, num_classes=4)), IMAGES),
}


def unseen(x):
    if isinstance(x, dict):
        return dict.fromkeys(x, NEW_IDS)
    return 2 * draw(5, *x.shape[1:], seed=1) if x.is_floating_point() else NEW_IDS


def geometry(model, x):
    """Every matrix's singular values, and the inner products of the vectors that each reads."""
    found = [
        torch.linalg.svdvals(p.flatten(1)) for p in model.state_dict().values() if p.ndim in (2, 4)
    ]

    def keep(layer, args):
        rows = args[0].movedim(1, -1) if isinstance(layer, nn.Conv2d) else args[0]
        found.append((rows := rows.flatten(0, -2)[:50]) @ rows.T)

    readers = [m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d | hf.Conv1D)]
    hooks = [layer.register_forward_pre_hook(keep) for layer in readers]
    result(model, x)
    for hook in hooks:
        hook.remove()
    return found


@pytest.mark.parametrize("name", MODELS)
def test_a_twin_is_far_from_the_model_but_computes_balances_and_aligns_alike(name):
    make, x = MODELS[name]
    model, new = make(), unseen(x)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    group = networks.symmetries(model, x)
    twin = group.twin(quiet=True)
    assert not any("cannot tell" in str(family) for family in group.spaces.family)
    assert max(off(twin.state_dict()[key], w) for key, w in before.items() if w.ndim > 1) > 0.5
    ours, theirs = group.balanced(quiet=True), networks.symmetries(twin, x).balanced(quiet=True)
    pair = group.align(twin)
    for each in (twin, ours, theirs, *pair.models):
        assert off(result(each, new), result(model, new)) < 2e-4
    assert max(map(off, geometry(ours, new), geometry(theirs, new))) < 1e-4
    if name != "LSTM":  # which has signs and permutations only
        assert max(map(off, geometry(twin, new), geometry(model, new))) > 0.1
    assert pair.same and pair.distance < 1e-5
    torch.testing.assert_close(*(each.state_dict() for each in pair.models), atol=1e-3, rtol=0)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert torch.equal(state, torch.get_rng_state())


@torch.no_grad()
def gpt2_by_hand(model):
    """Fold and centre as interpretability libraries do, and then turn the stream and one head."""
    twin = copy.deepcopy(model).double()
    twin.lm_head.weight = nn.Parameter(twin.lm_head.weight.clone())
    body, Q = twin.transformer, torch.tensor(gl.family("centered-rotation", 24).draw(seed=3))
    writers = [body.wte.weight, body.wpe.weight]
    for block in body.h:
        for norm, reader in [(block.ln_1, block.attn.c_attn), (block.ln_2, block.mlp.c_fc)]:
            reader.bias += norm.bias @ reader.weight
            W = norm.weight[:, None] * reader.weight
            reader.weight.copy_(Q @ (W - W.mean(dim=0)))
            norm.weight.fill_(1), norm.bias.zero_()
        writers += [*block.attn.c_proj.parameters(), *block.mlp.c_proj.parameters()]
    for W in writers:
        W.copy_(3 * (W - W.mean(dim=-1, keepdim=True)) @ Q.T)
    body.ln_f.bias.copy_(Q @ (body.ln_f.bias / body.ln_f.weight))
    twin.lm_head.weight.copy_(twin.lm_head.weight * body.ln_f.weight @ Q.T)
    body.ln_f.weight.fill_(1)
    for norm in filter(lambda m: isinstance(m, nn.LayerNorm), twin.modules()):
        norm.eps *= 9
    attention, D = body.h[0].attn, torch.tensor(gl.random_gauge(6, seed=4))
    for W in attention.c_attn.parameters():
        W[..., 48:54] = W[..., 48:54] @ D.T
    attention.c_proj.weight[:6] = D.inverse().T @ attention.c_proj.weight[:6]
    return twin.float()


@torch.no_grad()
def mixtral_by_hand(model):
    twin = copy.deepcopy(model)
    experts, attention = twin.model.layers[1].mlp, twin.model.layers[0].self_attn
    for W in experts.parameters():
        W.copy_(W.roll(1, 0))
    for W in (
        attention.q_proj.weight,
        attention.k_proj.weight,
        attention.v_proj.weight,
        attention.o_proj.weight.T,
    ):
        W.copy_(W.roll(len(W) // 2, 0))
    return twin


@pytest.mark.parametrize(
    ("name", "by_hand"), [("GPT2", gpt2_by_hand), ("Mixtral", mixtral_by_hand)]
)
def test_a_twin_made_by_hand_is_recognised(name, by_hand):
    twin = by_hand(model := tiny(name))
    assert off(result(twin, NEW_IDS), result(model, NEW_IDS)) < 1e-4
    pair = networks.symmetries(model, IDS).align(twin)
    assert pair.same and pair.distance < 1e-5


@pytest.mark.parametrize("name", ["Bert", "stochastic depth"])
def test_gains_that_are_all_one_leave_no_sign_undecided(name):
    make, x = MODELS[name]
    for norm in (model := make()).modules():
        if isinstance(norm, nn.LayerNorm | nn.BatchNorm2d):
            norm.reset_parameters()
    group = networks.symmetries(model, x)
    assert group.align(group.twin()).distance < 1e-5


def test_rounding_is_forgiven_and_a_smaller_fine_tune_or_another_seed_is_not():
    group = networks.symmetries(model := tiny("GPT2"), IDS)
    twin, tuned = group.twin(quiet=True), group.twin(quiet=True)
    tuned(IDS, labels=IDS).loss.backward()
    torch.optim.Adam(tuned.parameters(), 3e-5).step()
    rounded = [group.align(each) for each in (twin.bfloat16(), copy.deepcopy(twin).float())]
    near, far = group.align(tuned), group.align(tiny("GPT2", seed=1))
    assert all(pair.same for pair in rounded) and not near.same and not far.same
    with torch.no_grad():
        for weight in tuned.parameters():
            weight.mul_(1 + 0.02 * draw(*weight.shape))
    assert not group.align(tuned.bfloat16()).same
    assert near.distance < rounded[0].distance < 0.02 and far.distance > 0.5
    assert off(result(far.models[1], NEW_IDS), result(tiny("GPT2", seed=1), NEW_IDS)) < 1e-4
    assert off(result(far.models[0], NEW_IDS), result(model, NEW_IDS)) < 1e-4


def test_dead_units_are_zeroed_on_both_sides_and_are_no_obstacle():
    model = deep()
    with torch.no_grad():
        model[2].weight[:2], model[2].bias[:2], model[6].weight[:, 3] = 0, 0, 0
    group, other = networks.symmetries(model, X), copy.deepcopy(model)
    with torch.no_grad():
        other[4].weight[:, :2], other[4].weight[3] = draw(6, 2), draw(6)
    balanced = group.balanced()
    assert not balanced[4].weight[:, :2].any() and not balanced[4].weight[3].any()
    assert group.align(networks.symmetries(other, X).twin()).same


def test_the_balanced_gauge_has_the_least_sum_of_squares():
    def squares(model):
        return sum(float(p.detach().square().sum()) for p in model.parameters())

    balanced = networks.symmetries(deep(), X).balanced()
    nearby = networks.symmetries(balanced, X)
    assert all(squares(nearby.twin(1.05, seed)) > squares(balanced) for seed in range(10))
    linear = nn.Sequential(nn.Linear(5, 6, bias=False), nn.Linear(6, 3, bias=False))
    nuclear = torch.linalg.matrix_norm(linear[1].weight @ linear[0].weight, "nuc").item()
    assert squares(networks.symmetries(linear, X).balanced()) == pytest.approx(
        2 * nuclear, rel=1e-5
    )


def test_a_balanced_batch_norm_divides_by_one():
    norms = [
        m
        for m in networks.symmetries(tiny_resnet(), IMAGES).balanced().modules()
        if isinstance(m, nn.BatchNorm2d)
    ]
    assert norms and all(torch.allclose(m.running_var + m.eps, torch.ones(1)) for m in norms)


def test_another_architecture_is_refused():
    group = networks.symmetries(between(nn.ReLU()), X)
    for other, cause in [
        (between(nn.Tanh()), "'1' is ReLU in this one and Tanh"),
        (deep(), "one architecture"),
        (None, "Module"),
    ]:
        with pytest.raises(ValueError, match=cause):
            group.align(other)
    with pytest.raises(ValueError, match="another architecture"):
        networks.symmetries(tiny("GPT2"), IDS).align(tiny("GPT2", num_attention_heads=3))


def hidden(model, layer):
    return networks.activations(model, layer, X)


def stretched(model):
    twin, s = copy.deepcopy(model), torch.linspace(0.3, 3, 6)
    with torch.no_grad():
        twin[0].weight.mul_(s[:, None]), twin[0].bias.mul_(s), twin[2].weight.div_(s)
    return twin


STATISTICS = {
    "weight norms": (lambda m: m[2].weight.norm(dim=0).sort()[0], False),
    "activation times weight norm": (
        lambda m: np.sort(hidden(m, "1").mean(0) * m[2].weight.norm(dim=0).detach().numpy()),
        True,
    ),
    "a volume": (lambda m: m[0].bias.abs().log().sum(), False),
    "scikit-learn": (lambda m: PCA(2).fit(hidden(m, "1")).explained_variance_ratio_, False),
    "two layers by CKA": (lambda m: gl.cka(hidden(m, "1"), hidden(m, "2")), False),
    "two layers by CCA": (lambda m: gl.cca(hidden(m, "1"), X).mean(), True),
    "a difference that is zero": (lambda m: m(X) - between(nn.ReLU())(X), True),
    "a rank": (lambda m: torch.linalg.matrix_rank(m[0].weight), True),
    "predictions": (lambda m: m(X).argmax(dim=1), True),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_a_verdict_agrees_with_a_twin_made_by_hand(name):
    (statistic, survives), model = STATISTICS[name], between(nn.ReLU())
    values = [
        torch.as_tensor(statistic(each)).detach().double() for each in (model, stretched(model))
    ]
    assert torch.allclose(*values, atol=1e-4) == survives
    table = networks.symmetries(model, X).invariance(statistic)
    assert list(table.columns) == ["change", "invariant"] and table.invariant.to_dict() == {
        "0": survives
    }
    assert "Only a change is proof" in repr(table)


def test_a_failure_says_where():
    model = shaken(adapted(tiny("Llama")))
    group = networks.symmetries(model, IDS)

    def failing(statistic, **options):
        table = group.invariance(statistic, draws=1, **options)
        return [name.split(".")[-2:] for name in table.index[~table.invariant]]

    def update(m):
        values = m.model.layers[0].self_attn.v_proj
        return (values.B.weight @ values.A.weight).norm()

    assert ["v_proj", "base (values)"] in failing(update) and ["v_proj", "A"] not in failing(update)
    assert failing(
        lambda m: m.model.layers[0].self_attn.v_proj.A.weight.norm(),
        within="model.layers.0.self_attn",
    ) == [["v_proj", "A"]]
    lengths = lambda m: m(IDS, output_hidden_states=True).hidden_states[1].norm(dim=-1)  # noqa: E731
    assert failing(lengths) == [["model", "embed_tokens"]]
    assert (
        failing(lambda m: lengths(m) / lengths(m).mean())
        == failing(lambda m: m(NEW_IDS).logits)
        == []
    )


def test_a_post_norm_streams_anisotropy_is_a_gauge_in_sixteen_bits_too():
    def anisotropy(model):
        H = networks.activations(model, "bert.encoder.layer.0", NEW_IDS, pool="tokens")
        return gl.cosine(H - H.mean(axis=1, keepdims=True)).mean()

    group = networks.symmetries(tiny("Bert").bfloat16(), IDS)
    table = group.invariance(anisotropy, draws=1).invariant
    assert table.index[~table].tolist() == ["bert.encoder.layer.*.output.LayerNorm"]
    assert group.twin(2).dtype == torch.bfloat16


def test_what_was_not_tested_never_passes():
    odd = wired(
        lambda net, x: net.c(net.b(torch.fft.fft(net.a(x)).real).relu()),
        a=(5, 6),
        b=(6, 4),
        c=(4, 3),
    )
    table = networks.symmetries(odd, X).invariance(lambda m: m(X))
    assert table.invariant.to_dict() == {"b": True, "a (untested)": False}
    idle = networks.symmetries(tiny("Llama"), IDS[:, :1]).invariance(
        lambda m: m(IDS).logits, draws=1
    )
    assert [name.endswith("(untested)") for name in idle.index] == (
        ~idle.invariant
    ).tolist() and not idle.invariant.all()
    with pytest.raises(ValueError, match="NaN"):
        networks.symmetries(between(nn.ReLU()), X.log())
    with pytest.raises(ValueError, match="no gauge was found"):
        networks.symmetries(nn.Linear(5, 3), X).invariance(lambda m: m.weight)
    group = networks.symmetries(model := between(nn.ReLU()), X)
    for statistic, cause in [
        (lambda _: model[0].weight, "ignores its argument"),
        (lambda m: m(torch.randn(2, 5)), "two results"),
        (lambda m: (1e7 * m(X).double()).sin(), "rounding alone"),
    ]:
        with pytest.raises(ValueError, match=cause):
            group.invariance(statistic)


def test_the_table_of_spaces_says_what_blocks_a_larger_family():
    spaces = networks.symmetries(
        between(nn.LayerNorm(6), nn.Linear(6, 4), nn.Linear(4, 6), nn.GELU()), X
    ).spaces
    assert list(spaces.columns) == ["name", "width", "family", "layers", "blocked"]
    assert spaces.width.tolist() == [6, 6, 4, 6, 3] and spaces.layers[2] == ["2", "3"]
    assert [f.kinds for f in spaces.family] == [
        {"layernorm"},
        {"signed-diagonal", "permutation"},
        {"general"},
        {"permutation"},
        {"identity"},
    ]
    assert spaces.blocked.tolist() == [
        "layer_norm in '1'",
        "the gain '1.weight'",
        "",
        "gelu in '4'",
        "(the model's output)",
    ]


def test_within_leaves_the_rest_alone_and_a_twin_saves(tmp_path):
    group = networks.symmetries(model := tiny("Llama"), IDS)
    twin = group.twin(within="model.layers.1")
    changed = {k for k, w in model.state_dict().items() if not w.equal(twin.state_dict()[k])}
    assert changed == {k for k in model.state_dict() if k.startswith("model.layers.1.")}
    assert twin.lm_head.weight is twin.model.embed_tokens.weight
    with pytest.raises(ValueError, match="no gauge was found within"):
        group.twin(within="lm_head")
    group.twin(quiet=True).save_pretrained(tmp_path)
    assert (
        off(result(type(model).from_pretrained(tmp_path), NEW_IDS), result(model, NEW_IDS)) < 1e-4
    )


def test_the_callers_pick_of_outputs_decides():
    model = wired(lambda net, x: {"h": (h := net.a(x)), "y": net.b(h)}, **TWO)
    both, one = (networks.symmetries(model, X, outputs=pick) for pick in (None, lambda o: o["y"]))
    assert (both.outputs, both.dimension) == (["h", "y"], 0) and one.dimension == 6 * 6 + 6 - 3


def test_unused_layers_and_training_count_as_they_do_at_a_site():
    spare = wired(lambda net, x: net.b(net.a(x)), **TWO, spare=(6, 3))
    noisy = wired(lambda net, x: net.b((h := net.a(x)) + net.training * torch.randn_like(h)), **TWO)
    for model, cause, way_out in [
        (spare, "did not use spare", {"ignore": ["spare"]}),
        (noisy, "training mode", {"eval_only": True}),
    ]:
        with pytest.raises(ValueError, match=cause):
            networks.symmetries(model, X).twin()
        assert off(networks.symmetries(model, X, **way_out).twin()(X), model(X)) < 1e-5


def test_a_gauge_that_the_trace_suggests_but_the_outputs_refuse_is_dropped():
    def peeking(net, x):  # reads h behind torch's back
        h = net.a(x)
        return net.c(net.b(h).relu()) + float(np.from_dlpack(h.detach())[0, 0])

    model = wired(peeking, a=(5, 6), b=(6, 4), c=(4, 3))
    group = networks.symmetries(model, X)
    assert "fails its test" in group.spaces.blocked[0] and group.spaces.family[1].stretches
    assert off(result(group.twin(), 2 * X), result(model, 2 * X)) < 1e-5


def test_the_search_finds_the_same_in_inference_mode_and_in_a_compiled_model():
    model = between(nn.LayerNorm(6), nn.Linear(6, 6), nn.ReLU())
    expected = networks.symmetries(model, X).dimension
    with torch.inference_mode():
        group = networks.symmetries(model, X)
        twins = [group.twin(quiet=True), group.balanced(quiet=True)]
    compiled = networks.symmetries(torch.compile(model, backend="eager"), X)
    assert group.dimension == compiled.dimension == expected
    for twin in [*twins, compiled.twin(quiet=True)]:
        assert off(result(twin, 2 * X), result(model, 2 * X)) < 1e-4
