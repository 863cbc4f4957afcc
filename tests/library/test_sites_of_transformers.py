"""`networks.site` on tiny random transformers, most of which its code never mentions."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers as hf
from torch import nn

import gaugelib as gl
from gaugelib import networks
from tests.library.test_sites import SIGNED, assert_twin, draw, shaken

SIZES = dict(vocab_size=30, hidden_size=24, num_hidden_layers=2, num_attention_heads=4)
SIZES |= dict(intermediate_size=20, bos_token_id=0, eos_token_id=0, pad_token_id=0)
GROUPED = dict(num_key_value_heads=2, head_dim=8, tie_word_embeddings=True)
MODELS = {
    "GPT2": ("GPT2LMHeadModel", {}),
    "GPTNeoX": ("GPTNeoXForCausalLM", dict(num_attention_heads=2, rotary_pct=0.5)),
    "Llama": ("LlamaForCausalLM", GROUPED),
    "Gemma": ("GemmaForCausalLM", GROUPED),
    "GPTJ": ("GPTJForCausalLM", dict(rotary_dim=4)),
    "Bert": ("BertForSequenceClassification", {}),
}
IDS, NEW_IDS = (
    torch.randint(1, 30, shape, generator=torch.Generator().manual_seed(0))
    for shape in [(2, 6), (3, 11)]
)


@cache
def tiny(name):
    kind, options = MODELS[name]
    return shaken(getattr(hf, kind)(getattr(hf, f"{name}Config")(**SIZES | options)))


def logits(model, ids):
    return model(ids).logits


def shapes(family):
    """List each block's kind, size and numbers of copies and duals."""
    return sorted((b.kinds[0], b.size, len(b.copies), len(b.duals)) for b in family.blocks)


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
        ("Llama", "model.layers.0", "output", {"orthogonal"}),
        ("Llama", "model.layers.0.mlp.down_proj", "input", SIGNED),
        ("Llama", "model.norm", "output", SIGNED),
        ("Gemma", "model.layers.0", "output", {"orthogonal"}),
        ("Bert", "bert.encoder.layer.0", "output", {"permutation"}),
    ],
)
def test_streams_norms_and_neurons(name, layer, at, kinds):
    site = networks.site(tiny(name), layer, IDS, at=at)
    assert site.family.kinds == kinds
    assert_twin(site, tiny(name), NEW_IDS, outputs=logits)
    forbidden = "general" if kinds == {"orthogonal"} else "orthogonal"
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


@pytest.mark.parametrize(("norm_first", "kind"), [(True, "layernorm"), (False, "permutation")])
def test_torchs_own_encoder(norm_first, kind):
    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, norm_first=norm_first)
    model = shaken(nn.Sequential(nn.Linear(5, 8), layer, nn.LayerNorm(8), nn.Linear(8, 3)))
    site = networks.site(model, "1", draw(2, 4, 5))
    assert site.family.kinds == {kind}
    assert_twin(site, model, draw(3, 6, 5, seed=1))


def test_a_vision_transformers_class_token_and_positions_move_with_the_stream():
    config = hf.ViTConfig(**SIZES, image_size=8, patch_size=4)
    model = shaken(hf.ViTForImageClassification(config))
    site = networks.site(model, "vit.layernorm", draw(2, 3, 8, 8), at="input")
    assert site.family.kinds == {"layernorm"}
    assert_twin(site, model, draw(3, 3, 8, 8, seed=1), outputs=logits)


def test_cross_attention_and_the_stream_of_a_decoder():
    config = hf.T5Config(vocab_size=30, d_model=16, d_kv=4, d_ff=12, num_layers=1, num_heads=3)
    model = shaken(hf.T5ForConditionalGeneration(config))

    def both(model, ids):
        return model(input_ids=ids, decoder_input_ids=ids).logits

    inputs = dict(input_ids=IDS, decoder_input_ids=IDS)
    values = networks.site(model, "decoder.block.0.layer.1.EncDecAttention.v", inputs)
    assert shapes(values.family) == [("general", 4, 1, 0)] * 3
    assert_twin(values, model, NEW_IDS, outputs=both)
    stream = networks.site(model, "decoder.block.0", inputs)
    assert stream.family.kinds == {"orthogonal"}
    assert_twin(stream, model, NEW_IDS, outputs=both)
