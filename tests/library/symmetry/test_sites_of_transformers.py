"""`networks.site` on tiny random transformers, most of which its code never mentions."""

import numpy as np
import pytest
import torch
import transformers as hf
from torch import nn

import gaugelib as gl
from gaugelib import networks
from tests.library.symmetry.models import (
    IDS,
    NEW_IDS,
    SIGNED,
    SIZES,
    adapted,
    assert_twin,
    draw,
    logits,
    off,
    shaken,
    shapes,
    tiny,
    tiny_t5,
)

TURNS, POST_NORM = {"orthogonal", "scaling"}, {"permutation", "negation", "scaling"}


@pytest.mark.parametrize(
    ("name", "layer", "at", "kinds"),
    [
        ("GPT2", "transformer.h.0", "output", {"layernorm"}),
        ("GPT2", "transformer.wte", "output", {"layernorm"}),
        ("GPT2", "transformer.h.1.ln_2", "output", SIGNED),
        ("GPT2", "transformer.ln_f", "output", SIGNED),
        ("GPT2", "transformer.h.0.mlp.act", "output", {"permutation"}),
        ("GPTNeoX", "gpt_neox.layers.0", "output", {"layernorm"}),
        ("GPTJ", "transformer.h.0", "output", {"layernorm"}),
        ("Llama", "model.layers.0", "output", TURNS),
        ("Llama", "model.layers.0.mlp.down_proj", "input", SIGNED),
        ("Llama", "model.norm", "output", SIGNED),
        ("Gemma", "model.layers.0", "output", TURNS),
        ("Bert", "bert.encoder.layer.0", "output", POST_NORM),
        ("Gemma2", "model.layers.0.input_layernorm", "output", SIGNED),
        ("Gemma2", "model.layers.0", "output", {"signs", "permutation", "scaling"}),
        ("Qwen3", "model.layers.0.self_attn.k_proj", "output", {"signs", "scaling"}),
        ("Qwen3", "model.layers.0.self_attn.k_norm", "output", {"signed-diagonal"}),
        ("Mixtral", "model.layers.0", "output", TURNS),
    ],
)
def test_streams_norms_and_neurons(name, layer, at, kinds):
    site = networks.site(tiny(name), layer, IDS, at=at)
    assert site.family.kinds == kinds
    assert_twin(site, tiny(name), NEW_IDS, outputs=logits)
    forbidden = "general" if kinds == TURNS else "orthogonal"
    with pytest.raises(ValueError, match="no twin"):
        site.twin(gl.family(forbidden, site.width).draw(seed=0))


ALONE, PAIRED = ("general", 6, 1, 0), ("general", 6, 1, 1)


@pytest.mark.parametrize(
    ("name", "layer", "at", "blocks"),
    [
        ("GPT2", "transformer.h.0.attn.c_proj", "input", [ALONE] * 4),
        ("GPT2", "transformer.h.0.attn.c_attn", "output", [ALONE] * 4 + [PAIRED] * 4),
        ("Bert", "bert.encoder.layer.1.attention.self.key", "output", [ALONE] * 4),
        ("Bert", "bert.encoder.layer.1.attention.self.query", "output", [ALONE] * 4),
        ("Bert", "bert.encoder.layer.1.attention.self.value", "output", [ALONE] * 4),
        ("Llama", "model.layers.0.self_attn.v_proj", "output", [("general", 8, 1, 0)] * 2),
        ("Llama", "model.layers.0.self_attn.o_proj", "input", [("general", 8, 2, 0)] * 2),
        ("Llama", "model.layers.0.self_attn.k_proj", "output", [("rotary", 8, 1, 0)] * 2),
        ("Llama", "model.layers.0.self_attn.q_proj", "output", [("rotary", 8, 2, 0)] * 2),
        (
            "GPTNeoX",
            "gpt_neox.layers.0.attention.query_key_value",
            "output",
            [("general", 6, 1, 1)] * 2 + [("general", 12, 1, 0)] * 2 + [("rotary", 6, 1, 1)] * 2,
        ),
        (
            "GPTJ",
            "transformer.h.0.attn.k_proj",
            "output",
            [("general", 2, 1, 0)] * 4 + [("rotary", 4, 1, 0)] * 4,
        ),
    ],
)
def test_heads_fused_separate_grouped_and_rotary(name, layer, at, blocks):
    site = networks.site(tiny(name), layer, IDS, at=at)
    assert shapes(site.family) == blocks
    assert_twin(site, tiny(name), NEW_IDS, outputs=logits)
    with pytest.raises(ValueError, match="no twin"):
        site.twin(gl.random_gauge(site.width, seed=0))


@pytest.mark.parametrize("ids", [IDS[:, :1], IDS[:, :1].repeat(1, 5)], ids=["one", "equal"])
@pytest.mark.parametrize("part", ["k_proj", "v_proj"])
def test_tokens_that_leave_attention_idle_prove_nothing_about_its_heads(ids, part):
    site = networks.site(tiny("Llama"), f"model.layers.0.self_attn.{part}", ids)
    assert "cannot tell" in str(site.family)
    with pytest.raises(ValueError, match="several different tokens"):
        site.twin(gl.random_gauge(site.width, seed=0))
    neurons = networks.site(tiny("Llama"), "model.layers.0.mlp.up_proj", ids)
    assert_twin(neurons, tiny("Llama"), NEW_IDS, outputs=logits)


def test_readers_are_followed_through_skips_and_norms():
    readers = networks.site(tiny("GPT2"), "transformer.h.0", IDS).readers
    assert readers == ["transformer.h.1.attn.c_attn", "transformer.h.1.mlp.c_fc", "lm_head"]


def test_a_twin_says_that_it_untied_and_folded_and_can_be_saved(capsys, tmp_path):
    model = tiny("Llama")
    site = networks.site(model, "model.layers.0", IDS)
    twin = site.twin(site.family.draw(seed=0))
    assert {"untied", "folded", "state_dict"} <= set(capsys.readouterr().out.split())
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert model.config.tie_word_embeddings
    twin.save_pretrained(tmp_path)
    loaded = hf.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert torch.allclose(logits(loaded, NEW_IDS), logits(model, NEW_IDS), atol=1e-3)
    capsys.readouterr()
    networks.site(model, "model.layers.0.mlp.up_proj", IDS).twin(np.diag(np.arange(1.0, 21)))
    assert capsys.readouterr().out == ""


def test_an_extra_layer_cannot_rotate_half_a_stream():
    site = networks.site(tiny("Llama"), "model.layers.0", IDS, extra_layer=True)
    assert site.family.kinds == {"identity"}


@pytest.mark.parametrize(("norm_first", "kinds"), [(True, {"layernorm"}), (False, POST_NORM)])
def test_torchs_own_encoder(norm_first, kinds):
    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, norm_first=norm_first)
    model = shaken(nn.Sequential(nn.Linear(5, 8), layer, nn.LayerNorm(8), nn.Linear(8, 3)))
    site = networks.site(model, "1", draw(2, 4, 5))
    assert site.family.kinds == kinds
    assert_twin(site, model, draw(3, 6, 5, seed=1))
    before = networks.site(model, "0", draw(2, 4, 5))
    assert before.family.kinds == (kinds if norm_first else kinds | {"shear"})
    assert_twin(before, model, draw(3, 6, 5, seed=1))


def test_a_vision_transformers_class_token_and_positions_move_with_the_stream():
    config = hf.ViTConfig(**SIZES, image_size=8, patch_size=4)
    model = shaken(hf.ViTForImageClassification(config))
    site = networks.site(model, "vit.layernorm", draw(2, 3, 8, 8), at="input")
    assert site.family.kinds == {"layernorm"}
    assert_twin(site, model, draw(3, 3, 8, 8, seed=1), outputs=logits)


def test_cross_attention_and_the_stream_of_a_decoder():
    model = tiny_t5()

    def both(model, ids):
        return model(input_ids=ids, decoder_input_ids=ids).logits

    inputs = dict(input_ids=IDS, decoder_input_ids=IDS)
    values = networks.site(model, "decoder.block.0.layer.1.EncDecAttention.v", inputs)
    assert shapes(values.family) == [("general", 4, 1, 0)] * 3
    assert_twin(values, model, NEW_IDS, outputs=both)
    for layer in ("decoder.block.0", "encoder.block.0"):
        stream = networks.site(model, layer, inputs)
        assert stream.family.kinds == TURNS and stream.outputs == ["logits"]
        assert_twin(stream, model, NEW_IDS, outputs=both)
    kept = networks.site(model, layer, inputs, outputs=lambda o: o.encoder_last_hidden_state)
    assert "orthogonal" not in kept.family.kinds


def test_a_post_norm_stream_takes_any_shift():
    site = networks.site(model := tiny("Bert"), "bert.encoder.layer.0", IDS)
    twin = site.twin(np.eye(24), t := draw(24).numpy())
    ours, theirs = (m.bert.encoder.layer[0].output.LayerNorm.bias for m in (twin, model))
    assert site.family.blocks[0].shifts == "any" and np.allclose(
        (ours - theirs).detach(), t, atol=1e-6
    )
    assert torch.allclose(logits(twin, NEW_IDS), logits(model, NEW_IDS), atol=1e-4)


def test_an_adapter_hides_no_gauge_of_the_values():
    model = shaken(adapted(tiny("Llama")))
    site = networks.site(model, "model.layers.0.self_attn.v_proj", IDS)
    assert shapes(site.family) == [("general", 8, 1, 0)] * 2
    assert_twin(site, model, NEW_IDS, outputs=logits)


def test_a_stream_with_layer_scales_and_an_unused_mask_token():
    model = shaken(hf.Dinov2Model(hf.Dinov2Config(**SIZES, image_size=8, patch_size=4)))
    site = networks.site(model, "encoder.layer.0", draw(2, 3, 12, 12))
    assert site.family.kinds == {"shear", "negation", "scaling"} and site.family.shifts
    x, masked = draw(3, 3, 8, 8, seed=1), torch.tensor([[True, False, False, True]] * 3)
    assert_twin(site, model, x, outputs=lambda model, x: model(x)[0])
    twin = networks.symmetries(model, x).twin()
    assert off(*(each(x, bool_masked_pos=masked)[0] for each in (twin, model))) < 1e-4


def test_swaps_of_heads_change_what_is_said_of_one_head_but_not_of_all():
    model, layer = tiny("Llama", num_key_value_heads=4), "model.layers.1.self_attn.o_proj"
    family = networks.site(model, layer, IDS, at="input").family
    H = networks.activations(
        model, layer, NEW_IDS.repeat(3, 1).roll(1, 0).cumsum(0) % 30, at="input", pool="tokens"
    )

    def with_the_next(H):
        return [
            gl.cca(H[:, i : i + 8], H[:, j : j + 8]).mean()
            for i in (0, 8, 16)
            for j in range(i + 8, 32, 8)
        ]

    one = gl.invariance(lambda H: with_the_next(H)[0], H, family=family).invariant
    assert one.to_dict() == {"general": True, "swap": False}
    assert gl.invariance(lambda H: sorted(with_the_next(H)), H, family=family).invariant.all()
