"""Tiny networks with generic weights, and checks on them that use none of the search."""

import numpy as np
import torch
import transformers as hf
from torch import nn

from gaugelib.paper.experiment import seeded

RELU, SIGNED = {"diagonal", "permutation"}, {"signed-diagonal", "permutation"}
TWO = {"a": (5, 6), "b": (6, 3)}
SIZES = dict(vocab_size=30, hidden_size=24, num_hidden_layers=2, num_attention_heads=4)
SIZES |= dict(intermediate_size=20, bos_token_id=0, eos_token_id=0, pad_token_id=0)
GROUPED = dict(num_key_value_heads=2, head_dim=8, tie_word_embeddings=True)
EXPERTS = GROUPED | dict(num_local_experts=4, num_experts_per_tok=2)
MODELS = {
    "GPT2": ("GPT2LMHeadModel", {}),
    "GPTNeoX": ("GPTNeoXForCausalLM", dict(num_attention_heads=2, rotary_pct=0.5)),
    "Llama": ("LlamaForCausalLM", GROUPED),
    "Gemma": ("GemmaForCausalLM", GROUPED),
    "Gemma2": ("Gemma2ForCausalLM", GROUPED),
    "Qwen3": ("Qwen3ForCausalLM", GROUPED),
    "Mixtral": ("MixtralForCausalLM", EXPERTS),
    "GPTJ": ("GPTJForCausalLM", dict(rotary_dim=4)),
    "Bert": ("BertForSequenceClassification", {}),
}
IDS, NEW_IDS = (
    torch.randint(1, 30, shape, generator=torch.Generator().manual_seed(0))
    for shape in [(2, 6), (3, 11)]
)


class Net(nn.Module):
    """Named layers, wired by a function."""

    def __init__(self, wiring, **layers):
        super().__init__()
        self.wiring = wiring
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.wiring(self, x)


class Adapted(nn.Module):
    """A linear layer with a low-rank adapter beside it."""

    def __init__(self, base, rank=2):
        super().__init__()
        self.base = base
        self.A = nn.Linear(base.in_features, rank, bias=False)
        self.B = nn.Linear(rank, base.out_features, bias=False)

    def forward(self, x):
        return self.base(x) + 2 * self.B(self.A(x))


def adapted(llama):
    for layer in llama.model.layers:
        layer.self_attn.v_proj = Adapted(layer.self_attn.v_proj)
    return llama


def shaken(model, seed=0, size=0.3):
    """Give every gain, bias and running statistic a value of its own."""
    with seeded(seed), torch.no_grad():
        for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 2)
            elif isinstance(tensor, nn.Parameter) or name.endswith("running_mean"):
                is_gain = tensor.ndim == 1 and name.endswith(("weight", "lambda1"))
                tensor.normal_(0.0, size).add_(float(is_gain))
    return model.eval()


def tiny(name, seed=0, **changes):
    kind, options = MODELS[name]
    return shaken(
        getattr(hf, kind)(getattr(hf, f"{name}Config")(**SIZES | options | changes)), seed
    )


def tiny_t5():
    config = hf.T5Config(vocab_size=30, d_model=16, d_kv=4, d_ff=12, num_layers=1, num_heads=3)
    return shaken(hf.T5ForConditionalGeneration(config))


def tiny_resnet(seed=0):
    config = hf.ResNetConfig(
        embedding_size=4, hidden_sizes=[4, 8], depths=[2, 1], layer_type="basic"
    )
    return shaken(hf.ResNetForImageClassification(config), seed)


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def between(*middle):
    return shaken(nn.Sequential(nn.Linear(5, 6), *middle, nn.Linear(6, 3)))


def wired(wiring, **widths):
    return shaken(Net(wiring, **{name: nn.Linear(*each) for name, each in widths.items()}))


def logits(model, ids):
    return model(ids).logits


def result(model, x):
    """The first tensor that a model returns."""
    with torch.no_grad():
        y = model(**x) if isinstance(x, dict) else model(x)
    return y if torch.is_tensor(y) else y[0]


def off(found, wanted):
    return float((found - wanted).detach().abs().max() / wanted.detach().abs().max())


def shapes(family):
    """List each block's kind, size and numbers of copies and duals."""
    return sorted((b.kinds[0], b.size, len(b.copies), len(b.duals)) for b in family.blocks)


def assert_twin(site, model, unseen, *, outputs=lambda model, x: model(x), axis=-1, tol=2e-4):
    """Draw from the family, and check the twin with plain hooks on inputs that are new to it."""
    D, t = site.family.draw(kappa=5, seed=1, swaps=True), site.family.draw_shift(seed=1)
    twin, seen = site.twin(D, t, quiet=True), []

    def keep(value):
        value = value[0] if isinstance(value, tuple) else value
        seen.append(value.movedim(axis, -1).double().numpy().copy())

    results = []
    for each in (model, twin):
        layer = each.get_submodule(site.layer)
        if site.at == "input":
            hook = layer.register_forward_pre_hook(lambda _, args: keep(args))
        else:
            hook = layer.register_forward_hook(lambda _, args, output: keep(output))
        with hook, torch.no_grad():
            results.append(outputs(each, unseen))
    assert (results[1] - results[0]).abs().max() <= tol * results[0].abs().max()
    wanted = seen[0] @ D.T + t
    assert np.abs(seen[1] - wanted).max() <= tol * np.abs(wanted).max()
    if not site.extra_layer:
        shapes = [{k: v.shape for k, v in each.state_dict().items()} for each in (model, twin)]
        assert shapes[0] == shapes[1]
    return twin
