"""What the search finds, beside what there is: the nullity of the Jacobian at generic weights."""

import re

import pytest
import torch
import transformers as hf
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from gaugelib import networks
from tests.library.symmetry.models import adapted, draw, shaken
from tools.source.pages import ROOT

SIZES = dict(vocab_size=12, hidden_size=8, num_hidden_layers=1, num_attention_heads=2)
SIZES |= dict(intermediate_size=6, tie_word_embeddings=False, max_position_embeddings=6)
SIZES |= dict(bos_token_id=0, eos_token_id=0, pad_token_id=None, attn_implementation="eager")
RMS = SIZES | dict(num_key_value_heads=2, head_dim=4, rms_norm_eps=0.1)
VISION = SIZES | dict(
    num_hidden_layers=2, image_size=4, patch_size=2, layer_norm_eps=0.1, num_labels=20
)
IDS = torch.randint(12, (60, 6), generator=torch.Generator().manual_seed(0))
IMAGES = draw(150, 3, 4, 4).double()


def causal(name, **options):
    return hf.AutoModelForCausalLM.from_config(getattr(hf, f"{name}Config")(**options))


def t5():
    sizes = dict(vocab_size=12, d_model=8, d_kv=4, d_ff=6, num_layers=1, num_heads=2)
    model = hf.T5ForConditionalGeneration(
        hf.T5Config(
            **sizes,
            relative_attention_num_buckets=4,
            relative_attention_max_distance=4,
            layer_norm_epsilon=0.1,
        )
    )
    for table in (model.encoder.embed_tokens, model.decoder.embed_tokens, model.lm_head):
        table.weight = nn.Parameter(table.weight.detach().clone())
    return model


def cnn():
    first = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()
    second = nn.Conv2d(4, 5, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*first, *second, nn.Linear(20, 6))


def mlp():
    bends = nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 4), nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 6)
    return nn.Sequential(*bends)


CASES = {
    "MLP": (mlp, 3 * draw(200, 6).double()),
    "CNN": (cnn, 3 * IMAGES),
    "Llama": (lambda: causal("Llama", **RMS), IDS),
    "Llama, grouped": (lambda: causal("Llama", **RMS | dict(num_key_value_heads=1)), IDS),
    "Qwen3": (lambda: causal("Qwen3", **RMS), IDS),
    "GPT-2": (lambda: causal("GPT2", **SIZES, n_inner=6, layer_norm_epsilon=0.1), IDS),
    "BERT": (
        lambda: hf.BertForTokenClassification(
            hf.BertConfig(**SIZES, num_labels=10, type_vocab_size=1, layer_norm_eps=0.1)
        ),
        IDS,
    ),
    "T5": (t5, dict(input_ids=IDS, decoder_input_ids=IDS.flip(0))),
    "ViT": (lambda: hf.ViTForImageClassification(hf.ViTConfig(**VISION)), IMAGES),
    "DINOv2": (
        lambda: hf.Dinov2ForImageClassification(
            hf.Dinov2Config(**VISION, mlp_ratio=1, use_mask_token=False)
        ),
        IMAGES,
    ),
    "Gemma-2": (lambda: causal("Gemma2", **RMS, query_pre_attn_scalar=4), IDS),
    "Mixtral": (
        lambda: causal("Mixtral", **RMS, num_local_experts=3, experts_implementation="eager"),
        IDS,
    ),
    "Llama with LoRA": (lambda: adapted(causal("Llama", **RMS)), IDS),
}
COMPLETE = ["MLP", "CNN", "Llama", "Llama, grouped", "Qwen3"]


class InFloat64(TorchFunctionMode):
    """Norms and softmaxes narrow to float32, whose rounding would blur the count."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        args, kwargs = tree_map(
            lambda x: torch.float64 if x is torch.float32 else x, (args, kwargs or {})
        )
        return args[0].double() if func is torch.Tensor.float else func(*args, **kwargs)


def nullity(model, inputs, at_least):
    """Random vector-Jacobian products span the Jacobian's rows, if they outnumber its rank."""
    with InFloat64():
        y = model(**inputs) if isinstance(inputs, dict) else model(inputs)
    y, weights = getattr(y, "logits", y), list(model.parameters())
    used = torch.autograd.grad(y.sum(), weights, retain_graph=True, allow_unused=True)
    weights = [w for w, slope in zip(weights, used, strict=True) if slope is not None]
    count = sum(w.numel() for w in weights)
    probes = draw(count - at_least + 20, *y.shape).double()
    rows = [torch.autograd.grad(y, weights, probe, retain_graph=True) for probe in probes]
    sizes = torch.linalg.svdvals(
        torch.stack([torch.cat([g.flatten() for g in row]) for row in rows])
    )
    rank = int((sizes > 1e-12 * sizes[0]).sum())
    assert sizes[rank - 1] > 1e4 * sizes[rank], "there is no clear gap to count by"
    return count - rank


@pytest.mark.parametrize("name", CASES)
def test_found_never_exceeds_counted_and_the_manual_gives_both(name):
    make, inputs = CASES[name]
    model = shaken(make(), size=0.6).double()
    few = {k: x[:3] for k, x in inputs.items()} if isinstance(inputs, dict) else inputs[:3]
    found = networks.symmetries(model, few).dimension
    counted = nullity(model, inputs, at_least=found)
    assert found == counted if name in COMPLETE else found <= counted
    row = re.search(
        rf"^\| {name} \| (\d+) \| (\d+) \|", (ROOT / "docs/sites.md").read_text("utf-8"), re.M
    )
    assert row and (int(row[1]), int(row[2])) == (found, counted)
