"""The search on real float32 weights, with twins checked on inputs that it never saw."""

import copy

import numpy as np
import pytest
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.models import resnet18

import gaugelib as gl
from gaugelib import networks
from tests.library.symmetry.models import RELU, assert_twin, draw, logits, shapes
from tools.site.hub import REVISIONS

RESNET, GPT = "timm/resnet18.a1_in1k", "distilbert/distilgpt2"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SEEN, NEW = "A gauge leaves every prediction alone.", "Nobody showed this sentence to the search!"


def load(kind, name):
    return kind.from_pretrained(name, revision=REVISIONS[name])


def trained_resnet():
    model = resnet18().eval()
    weights = hf_hub_download(RESNET, "model.safetensors", revision=REVISIONS[RESNET])
    model.load_state_dict(load_file(weights))
    return model


def tokens(name):
    tokenizer = load(hf.AutoTokenizer, name)
    return [tokenizer(text, return_tensors="pt").input_ids for text in (SEEN, NEW)]


@pytest.mark.hub(RESNET)
def test_one_diagonal_gauge_serves_a_whole_stage_of_resnet18():
    model, images = trained_resnet(), draw(2, 3, 32, 32)
    site = networks.site(model, "layer2.0", images)
    assert site.family.kinds == RELU and not site.family.shifts
    assert site.readers == ["layer2.1.conv1", "layer3.0.conv1", "layer3.0.downsample.0"]
    twin = assert_twin(site, model, draw(3, 3, 48, 48, seed=1), axis=1)
    assert not torch.equal(twin.layer2[1].bn2.weight, model.layer2[1].bn2.weight)
    with pytest.raises(ValueError, match="no twin"):
        site.twin(-np.eye(128))
    assert networks.site(model, "avgpool", images, extra_layer=True).family.kinds == {"general"}


@pytest.mark.hub(GPT)
def test_the_stream_and_the_values_of_distilgpt2():
    model, (seen, new) = load(hf.AutoModelForCausalLM, GPT), tokens(GPT)
    values = networks.site(model, "transformer.h.0.attn.c_proj", seen, at="input")
    assert shapes(values.family) == [("general", 64, 1, 0)] * 12
    assert_twin(values, model, new, outputs=logits)
    stream = networks.site(model, "transformer.h.2", seen)
    assert stream.family == gl.family("layernorm", 768, shifts="ones")
    assert_twin(stream, model, new, outputs=logits)


@pytest.mark.hub(ENCODER)
def test_a_twin_refuses_what_insert_gauge_cannot_notice_in_minilm():
    model, (seen, new) = load(hf.AutoModel, ENCODER), tokens(ENCODER)
    layer, D = "encoder.layer.3.intermediate.dense", gl.random_gauge(384, seed=0)
    blind = networks.insert_gauge(model, layer, D)
    assert torch.allclose(blind(new)[0], model(new)[0], atol=1e-4)
    stream = networks.site(model, layer, seen, at="input")
    assert layer in stream.readers and stream.family.kinds == {"negation", "scaling"}
    # A new layer can add a shear, which the next LayerNorm removes, but nothing more.
    added = networks.site(model, "encoder.layer.3.attention", seen, extra_layer=True)
    assert added.family.kinds == {"shear"}
    for site in (stream, added):
        with pytest.raises(ValueError, match="no twin"):
            site.twin(D)
    values = networks.site(model, "encoder.layer.3.attention.self.value", seen)
    assert shapes(values.family) == [("general", 32, 1, 0)] * 12
    assert_twin(values, model, new, outputs=lambda model, ids: model(ids)[0])


@pytest.mark.hub(RESNET)
@torch.no_grad()
def test_resnet18_is_recognised_in_our_twin_and_in_one_made_by_hand():
    twin = copy.deepcopy(model := trained_resnet())
    for block in (*twin.layer1, *twin.layer4):
        order = torch.arange(block.bn1.num_features).roll(3)
        s = torch.linspace(0.3, 3, len(order))
        for x in (
            block.conv1.weight,
            *block.bn1.parameters(),
            block.bn1.running_mean,
            block.bn1.running_var,
        ):
            x.copy_(x[order])
        block.bn1.weight.mul_(s), block.bn1.bias.mul_(s)
        block.conv2.weight.copy_(block.conv2.weight[:, order] / s[:, None, None])
    group = networks.symmetries(model, draw(2, 3, 32, 32))
    for pair in map(group.align, (twin, group.twin())):
        assert pair.same and pair.distance < 1e-5
    assert group.align(twin.bfloat16()).same


@pytest.mark.hub(ENCODER)
@torch.no_grad()
def test_a_shift_of_minilms_stream_changes_its_anisotropy_and_is_seen_through():
    model, (seen, new) = load(hf.AutoModel, ENCODER), tokens(ENCODER)
    twin, t = copy.deepcopy(model), 3 * draw(384)
    twin.encoder.layer[3].output.LayerNorm.bias += t
    attention = twin.encoder.layer[4].attention
    for reader in (attention.self.query, attention.self.key, attention.self.value):
        reader.bias -= reader.weight @ t
    attention.output.dense.bias -= t

    def anisotropy(model):
        H = networks.activations(model, "encoder.layer.3", new, pool="tokens")
        return gl.cosine(H - H.mean(axis=1, keepdims=True)).mean()

    assert anisotropy(twin) > 0.9 > 0.5 > anisotropy(model)
    group = networks.symmetries(model, seen)
    assert not group.invariance(anisotropy, draws=1).invariant["encoder.layer.*.output.LayerNorm"]
    for pair in map(group.align, (twin, group.twin())):
        assert pair.same and pair.distance < 1e-5
