"""Other people's models, unchanged. Weights are random, since the symmetry holds for any."""

import numpy as np
import pytest
import torch
from torchvision.models import SwinTransformer, resnet18
from transformers import (
    BatchEncoding,
    DistilBertConfig,
    DistilBertForSequenceClassification,
    GPT2Config,
    GPT2Model,
)

import gaugelib as gl
from gaugelib import networks


def test_a_torchvision_resnet():
    torch.manual_seed(0)
    model, images, D = resnet18(), torch.randn(3, 3, 32, 32), gl.random_gauge(512, seed=0)
    twin = networks.insert_gauge(model, "fc", D)
    H = networks.activations(model, "avgpool", images)
    np.testing.assert_allclose(networks.activations(model, "layer4", images, pool="mean"), H)
    np.testing.assert_allclose(networks.activations(twin, "fc.gauge", images), H @ D.T, atol=1e-4)
    torch.testing.assert_close(twin.eval()(images), model.eval()(images), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="ran 2 times"):
        networks.activations(model, "layer1.0.relu", images, pool="mean")


@pytest.mark.parametrize(
    "layer", ["classifier", "distilbert.transformer.layer.0.attention.out_lin"]
)
def test_a_hugging_face_classifier(layer):
    torch.manual_seed(0)
    config = DistilBertConfig(vocab_size=30, dim=8, n_layers=1, n_heads=2, hidden_dim=16)
    model = DistilBertForSequenceClassification(config).double().eval()
    ids, D = torch.tensor([[5, 6, 7, 8], [9, 3, 0, 0]]), gl.random_gauge(8, seed=0)
    batch = BatchEncoding({"input_ids": ids, "attention_mask": (ids > 0).long()})
    twin = networks.insert_gauge(model, layer, D)
    torch.testing.assert_close(twin(**batch).logits, model(**batch).logits, atol=1e-12, rtol=0)

    H = networks.activations(model, layer, batch, at="input", pool="mean")
    gauged = networks.activations(twin, f"{layer}.gauge", batch, pool="mean")
    np.testing.assert_allclose(gauged, H @ D.T, atol=1e-12)
    unpadded = model.distilbert(ids[1:, :2]).last_hidden_state.mean(dim=1).detach()
    pooled = networks.activations(model, "distilbert", batch, pool="mean")
    np.testing.assert_allclose(pooled[1:], unpadded, atol=1e-7)


@pytest.mark.filterwarnings("error")
def test_swin_keeps_its_channels_last():
    torch.manual_seed(0)
    model, images = SwinTransformer([2, 2], 4, [2], [1], [2, 2]).eval(), torch.randn(4, 3, 8, 8)
    maps = model.features(images)  # (4, 4, 4, 4)
    for layer, values in [("features", maps), ("norm", model.norm(maps))]:
        H = networks.activations(model, layer, images, pool="mean")
        np.testing.assert_allclose(H, values.mean(dim=(1, 2)).detach(), atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_gpt2_padded_on_the_left_gives_each_sentence_alone():
    torch.manual_seed(0)
    model = GPT2Model(GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=2)).eval()
    ids = torch.tensor([[0, 0, 1, 2], [3, 4, 5, 6], [0, 7, 8, 1]])
    alone = [model(each[each > 0][None])[0].mean(dim=1).detach() for each in ids]
    batch = {"input_ids": ids, "attention_mask": (ids > 0).long()}
    H = networks.activations(model, "ln_f", batch, at="output", pool="mean")
    np.testing.assert_allclose(H, torch.cat(alone), atol=1e-5)
