"""Padding and caches. Expected rows come from running each example alone, unpadded."""

import numpy as np
import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn.utils import rnn

from gaugelib.networks import activations, jacobian

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:.*past_key_values:FutureWarning", "ignore:enable_nested_tensor"
)

LENGTHS = torch.tensor([3, 6, 2, 5])
REAL = torch.arange(6) < LENGTHS[:, None]
SMALL = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def tokens(real=REAL):
    return torch.randint(3, 30, real.shape) * real


def same(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, atol=2e-5)


def by_hand(model, layer, examples, axis=1):
    """Return the mean over tokens of what a hook sees, for each dict of arguments."""
    seen = []

    def keep(_, given, output):
        seen.append((output if torch.is_tensor(output) else output[0]).mean(dim=axis))

    with model.get_submodule(layer).register_forward_hook(keep):
        for arguments in examples:
            model.eval()(**arguments)
    return torch.cat(seen)


def unpadded(**padded):
    rows = zip(*padded.values(), strict=True)
    return [{key: x[x > 0][None] for key, x in zip(padded, row, strict=True)} for row in rows]


class OwnMask(nn.Module):
    """It finds the padding in its ids, and deals with it in one of the usual ways."""

    def __init__(self, how):
        super().__init__()
        self.how, self.embed, self.out = how, nn.Embedding(30, 8), nn.Linear(8, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.lstm = nn.LSTM(8, 4, batch_first=True, bidirectional=True)

    def forward(self, ids):
        h, real = self.embed(ids), ids != 0
        if self.how == "torch":
            h = self.block(h, src_key_padding_mask=~real)
        elif self.how == "packed":
            packed = rnn.pack_padded_sequence(h, real.sum(dim=1), True, enforce_sorted=False)
            h = rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]
        elif self.how == "leaky":
            h = h * real[..., None] + h.mean(dim=1, keepdim=True)
        else:
            visible = real[:, None].expand(-1, ids.shape[1], -1)
            visible = visible.tril() if self.how == "causal" else visible
            h = (h @ h.mT / 8).masked_fill(~visible, -1e9).softmax(dim=-1) @ h
        return self.out(h)


@pytest.mark.parametrize("how", ["torch", "packed", "by hand", "causal"])
@pytest.mark.parametrize("layer", ["embed", "out"])
@pytest.mark.parametrize("real", [REAL, REAL[[0, 1, 2, 3, 0, 2]], REAL.repeat(40, 1)])
def test_a_mask_made_inside_the_model(how, layer, real):
    model, ids = OwnMask(how), tokens(real)
    H = activations(model, layer, ids, pool="mean")
    same(H[-6:], by_hand(model, layer, unpadded(ids=ids[-6:])))
    assert len(activations(model, layer, ids, pool="tokens")) == real.sum()


@pytest.mark.parametrize("how", ["torch", "packed", "by hand"])
@pytest.mark.parametrize("real", [REAL[:1], REAL[[0, 0]], REAL[[0, 2, 3]]])
def test_padding_is_found_when_no_example_is_full(how, real):
    model, ids = OwnMask(how), tokens(real)
    same(activations(model, "out", ids, pool="mean"), by_hand(model, "out", unpadded(ids=ids)))


def test_marked_tokens_that_reach_the_others_are_asked_about():
    model, ids = OwnMask("leaky"), tokens()
    with pytest.raises(ValueError, match="mask="):
        activations(model, "out", ids, pool="mean")
    H = activations(model, "out", ids, pool="first", mask=lambda ids: ids != 0)
    same(H, model(ids)[:, 0])


def test_flags_that_are_not_padding_are_left_alone():
    class Segments(OwnMask):
        def forward(self, ids):
            second, future = ids > 15, torch.ones(2 * [ids.shape[1]]).triu(1) > 0
            h = self.embed(ids) + second[..., None] + (ids == 1)[..., None]
            return self.out(self.block(h) + self.lstm(h)[0] * future.any())

    ids = torch.tensor([[1, 4, 20, 21], [1, 5, 6, 22], [1, 23, 24, 25], [1, 7, 8, 9]])
    model = Segments(None).eval()
    same(activations(model, "out", ids, pool="mean"), model(ids).mean(dim=1))


def test_a_mask_that_leaves_out_a_prompt_does_not_hide_it_from_the_model():
    model, ids = OwnMask("causal"), tokens(torch.ones(4, 6, dtype=torch.bool))
    H = activations(model, "out", ids, pool="mean", mask=lambda x: torch.ones_like(x).cumsum(1) > 2)
    same(H, model(ids)[:, 2:].mean(dim=1))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("batch_first", [True, False])
def test_packed_inputs(kind, batch_first):
    model = kind(3, 4, batch_first=batch_first)
    sequences = [torch.randn(n, 3) for n in LENGTHS.repeat(40)]
    packed = rnn.pack_sequence(sequences, enforce_sorted=False)
    expected = torch.stack([model(each)[0][-1] for each in sequences])
    same(activations(model, "", packed, pool="last"), expected)


def test_a_model_that_sorts_its_examples_to_pack_them_is_refused():
    class Sorting(OwnMask):
        def forward(self, ids):
            lengths, order = (ids != 0).sum(dim=1).sort(descending=True)
            packed = rnn.pack_padded_sequence(self.embed(ids)[order], lengths, True)
            return self.out(rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0][order.argsort()])

    with pytest.raises(ValueError, match="mask="):
        activations(Sorting(None), "out", tokens(), pool="mean")


@pytest.mark.parametrize("target", ["as long", "shorter", "padded", "labels"])
def test_each_half_of_t5_has_its_own_mask(target):
    config = hf.T5Config(vocab_size=30, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    config.decoder_start_token_id = 0
    model, ids = hf.T5ForConditionalGeneration(config), tokens()
    real = (
        REAL.flip(0) if target == "padded" else torch.ones(4, 4 if target == "shorter" else 6) > 0
    )
    wanted = {"labels" if target == "labels" else "decoder_input_ids": tokens(real)}
    batch = {"input_ids": ids, "attention_mask": REAL.long()} | wanted
    if target == "padded":
        batch["decoder_attention_mask"] = real.long()
    layers = ["encoder.block.0", "decoder.block.0.layer.0", "decoder.final_layer_norm"]
    for layer, H in activations(model, layers, batch, pool="mean").items():
        same(H, by_hand(model, layer, unpadded(input_ids=ids, **wanted)))


class Translator(nn.Module):
    """Its arguments' names do not say which one the mask is for."""

    def __init__(self, masks_answer):
        super().__init__()
        self.embed, self.masks_answer = nn.Embedding(30, 8), masks_answer
        self.both = nn.Transformer(8, 2, 1, 1, 8, batch_first=True)
        self.both.encoder.use_nested_tensor = False

    def forward(self, question, answer, attention_mask=None):
        hide = question == 0 if attention_mask is None else attention_mask == 0
        return self.both(
            self.embed(question),
            self.embed(answer),
            src_key_padding_mask=hide,
            memory_key_padding_mask=hide,
            tgt_key_padding_mask=answer == 0 if self.masks_answer else None,
        )


@pytest.mark.parametrize("masks_answer", [True, False])
@pytest.mark.parametrize("given", [{}, {"attention_mask": REAL}])
def test_two_streams_of_one_length_are_told_apart(masks_answer, given):
    model = Translator(masks_answer)
    batch = {"question": tokens(), "answer": tokens(REAL.flip(0) | (not masks_answer))}
    found = activations(model, ["both.encoder", "both.decoder"], batch | given, pool="mean")
    for layer, H in found.items():
        same(H, by_hand(model, layer, unpadded(**batch)))


@pytest.mark.parametrize("batch_first", [True, False])
def test_torchs_transformer_with_a_mask_for_each_half(batch_first):
    model, x = nn.Transformer(4, 2, 1, 1, 8, batch_first=batch_first), torch.randn(2, 4, 6, 4)
    axis, real = int(batch_first), {"src": REAL, "tgt": REAL.flip(0)}
    batch = {key: each.movedim(1, axis) for key, each in zip(real, x, strict=True)}
    alone = [
        {key: each[i, real[key][i]].unsqueeze(1 - axis) for key, each in zip(real, x, strict=True)}
        for i in range(4)
    ]
    batch |= {f"{key}_key_padding_mask": ~each for key, each in real.items()}
    batch["memory_key_padding_mask"] = ~REAL
    for layer, H in activations(model, ["encoder", "decoder"], batch, pool="mean").items():
        same(H, by_hand(model, layer, alone, axis))


def test_bert_with_all_that_its_tokenizer_gives():
    model, ids = hf.BertModel(hf.BertConfig(vocab_size=30, **SMALL)), tokens()
    batch = {"input_ids": ids, "token_type_ids": 0 * ids, "attention_mask": REAL.long()}
    H = activations(model, "encoder.layer.0", batch, pool="mean")
    same(H, by_hand(model, "encoder.layer.0", unpadded(input_ids=ids)))


@pytest.mark.parametrize("n", [4, 140])
def test_a_cache_is_used_and_left_as_it_was(n):
    model = hf.LlamaModel(hf.LlamaConfig(vocab_size=30, initializer_range=0.5, **SMALL)).eval()
    real = torch.cat([torch.ones(4, 3) > 0, REAL], dim=1).repeat(n // 4, 1)
    ids = tokens(real)
    cache = model(ids[:, :3]).past_key_values
    batch = {"input_ids": ids[:, 3:], "attention_mask": real.long(), "past_key_values": cache}
    expected = model(ids)[0][range(n), real.sum(dim=1) - 1]
    same(activations(model, "norm", batch, pool="last"), expected)
    same(activations(model.double(), "norm", batch, pool="last"), expected)
    assert cache.get_seq_length() == 3 and cache.layers[0].keys.dtype == torch.float32


def test_a_jacobian_leaves_a_cache_as_it_was():
    model = hf.LlamaModel(hf.LlamaConfig(vocab_size=30, **SMALL)).eval()
    ids, names = torch.tensor([[4, 5, 6, 7]]), ["layers.0.mlp.down_proj.weight"]
    cache = model(ids[:, :3]).past_key_values
    batch = {"input_ids": ids[:, 3:], "past_key_values": cache}
    J = jacobian(model, "norm", batch, parameters=names)
    same(J, jacobian(model, "norm", ids, parameters=names)[-8:])
    assert cache.get_seq_length() == 3
