"""`networks.site` on real float32 weights, with twins checked on inputs that it never saw."""

import numpy as np
import pytest
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.models import resnet18

import gaugelib as gl
from gaugelib import networks
from tests.library.test_sites import RELU, assert_twin, draw
from tests.library.test_sites_of_transformers import logits, shapes
from tools.site.hub import REVISIONS

RESNET, GPT = "timm/resnet18.a1_in1k", "distilbert/distilgpt2"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SEEN, NEW = "A gauge leaves every prediction alone.", "Nobody showed this sentence to the search!"


def load(kind, name):
    return kind.from_pretrained(name, revision=REVISIONS[name])


def tokens(name):
    tokenizer = load(hf.AutoTokenizer, name)
    return [tokenizer(text, return_tensors="pt").input_ids for text in (SEEN, NEW)]


@pytest.mark.hub(RESNET)
def test_one_diagonal_gauge_serves_a_whole_stage_of_resnet18():
    model, images = resnet18().eval(), draw(2, 3, 32, 32)
    weights = hf_hub_download(RESNET, "model.safetensors", revision=REVISIONS[RESNET])
    model.load_state_dict(load_file(weights))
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
    assert layer in stream.readers and stream.family.kinds == {"identity"}
    # A new layer can add a shear, which the next LayerNorm removes, but nothing more.
    added = networks.site(model, "encoder.layer.3.attention", seen, extra_layer=True)
    assert added.family.kinds == {"shear"}
    for site in (stream, added):
        with pytest.raises(ValueError, match="no twin"):
            site.twin(D)
    values = networks.site(model, "encoder.layer.3.attention.self.value", seen)
    assert shapes(values.family) == [("general", 32, 1, 0)] * 12
    assert_twin(values, model, new, outputs=lambda model, ids: model(ids)[0])
