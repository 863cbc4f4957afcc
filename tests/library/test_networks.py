import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import gaugelib as gl
from gaugelib import networks


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def mlp():
    return nn.Sequential(
        nn.Linear(4, 6), nn.ReLU(inplace=True), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 3)
    )


class Tokens(nn.Module):
    """A language model in miniature, with its head tied to its embedding."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(11, 5), nn.Linear(5, 11, bias=False)
        self.head.weight = self.embed.weight
        self.unused = nn.ReLU()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, input_ids, attention_mask=None):
        self.calls += 1
        return self.head(input=self.embed(input_ids))


def test_a_later_in_place_relu_does_not_reach_the_activations(mlp):
    x = torch.randn(300, 4)
    H = networks.activations(mlp, "0", x)
    np.testing.assert_allclose(H, mlp[0](x).detach(), atol=1e-6)
    assert H.min() < 0
    np.testing.assert_array_equal(networks.activations(mlp, "1", x, at="input"), H)


def test_every_form_of_input_agrees(mlp):
    x = torch.randn(300, 4)
    expected = copy.deepcopy(mlp).eval()(x).detach()
    loader = DataLoader(TensorDataset(x, torch.zeros(300)), batch_size=70)
    state = torch.get_rng_state()
    for inputs in (x, x.double().numpy(), {"input": x}, loader):
        np.testing.assert_allclose(networks.activations(mlp, "4", inputs), expected, atol=1e-6)
    assert torch.equal(state, torch.get_rng_state())


def test_an_in_place_first_layer_does_not_change_the_inputs():
    x = -torch.ones(3, 2)
    networks.activations(nn.Sequential(nn.ReLU(inplace=True)), "0", x)
    assert (x == -1).all()


@pytest.mark.parametrize("width", [4, 5])
def test_the_model_is_handed_back_as_it_was_even_after_an_error(mlp, width):
    mlp[3].eval()
    modes, state = [m.training for m in mlp.modules()], copy.deepcopy(mlp.state_dict())
    if width == 4:
        networks.activations(mlp, "2", torch.randn(8, width))
    else:
        with pytest.raises(RuntimeError):
            networks.activations(mlp, "2", torch.randn(8, width))
    assert [m.training for m in mlp.modules()] == modes
    torch.testing.assert_close(mlp.state_dict(), state)
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in mlp.modules())


def test_a_buffer_that_changes_in_eval_mode_is_restored():
    model = Tokens()
    networks.activations(model, "head", torch.ones(2, 3, dtype=torch.long), at="input", pool="mean")
    assert model.calls == 0


def test_a_tuple_gives_its_first_element():
    model, x = nn.Sequential(nn.LSTM(3, 4, batch_first=True)), torch.randn(5, 7, 3)
    last = networks.activations(model, "0", x, pool=lambda states: states[:, -1])
    np.testing.assert_allclose(last, model(x)[0][:, -1].detach(), atol=1e-6)


def test_pooling_leaves_out_padding_on_either_side():
    model = Tokens()
    ids, mask = torch.tensor([[1, 2, 0], [0, 3, 4]]), torch.tensor([[1, 1, 0], [0, 1, 1]])
    E = model.embed.weight.detach().numpy()
    for pool, expected in [
        ("mean", [(E[1] + E[2]) / 2, (E[3] + E[4]) / 2]),
        ("first", E[[1, 3]]),
        ("tokens", E[[1, 2, 3, 4]]),
        (lambda states: states[:, -1], E[[2, 4]]),
    ]:
        batch = {"input_ids": ids, "attention_mask": mask}
        np.testing.assert_allclose(networks.activations(model, "embed", batch, pool=pool), expected)


def test_feature_maps_need_pooling_unless_already_pooled():
    model, x = nn.Sequential(nn.Conv2d(1, 3, 2), nn.AdaptiveAvgPool2d(1)), torch.randn(4, 1, 6, 6)
    pooled = networks.activations(model, "1", x)
    np.testing.assert_allclose(networks.activations(model, "0", x, pool="mean"), pooled, atol=1e-6)
    assert networks.activations(model, "0", x, pool="tokens").shape == (100, 3)
    with pytest.raises(ValueError, match=r"\(4, 3, 5, 5\).*pool"):
        networks.activations(model, "0", x)


def test_a_layer_must_exist_and_run_once():
    relu, ids = nn.ReLU(), torch.ones(2, 3, dtype=torch.long)
    with pytest.raises(ValueError, match="ran 2 times"):
        networks.activations(nn.Sequential(relu, relu), "0", torch.ones(2, 2))
    with pytest.raises(ValueError, match="never ran"):
        networks.activations(Tokens(), "unused", ids)
    with pytest.raises(ValueError, match=r"closest names are \['embed'"):
        networks.activations(Tokens(), "embd", ids)


@pytest.mark.parametrize("seed", range(5))
def test_a_gauge_keeps_the_function_and_moves_the_vectors(mlp, seed):
    mlp, x, D = mlp.double().eval(), torch.randn(30, 4).double(), gl.random_gauge(6, 50, seed=seed)
    state, random_state = copy.deepcopy(mlp.state_dict()), torch.get_rng_state()
    twin = networks.insert_gauge(mlp, "4", D)
    torch.testing.assert_close(twin(x), mlp(x), atol=1e-12, rtol=0)
    H = networks.activations(mlp, "4", x, at="input")
    np.testing.assert_allclose(networks.activations(twin, "4.gauge", x), H @ D.T, atol=1e-12)
    torch.testing.assert_close(mlp.state_dict(), state)
    assert torch.equal(random_state, torch.get_rng_state())
    assert not {p.data_ptr() for p in twin.parameters()} & {p.data_ptr() for p in mlp.parameters()}


def test_a_tied_head_is_untied_in_the_copy_only():
    model, ids = Tokens(), torch.arange(11)[None]
    twin = networks.insert_gauge(model, "head", gl.random_gauge(5, seed=0))
    torch.testing.assert_close(twin(ids), model(ids), atol=1e-4, rtol=0)
    assert torch.equal(twin.embed.weight, model.embed.weight)
    assert model.head.weight is model.embed.weight


@pytest.mark.parametrize("grad", [True, False])  # without gradients torch takes a fused path
@pytest.mark.parametrize("layer", ["self_attn.out_proj", "linear1"])
def test_a_parent_that_reads_the_weights_gets_the_same_function(layer, grad):
    block, x = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), torch.randn(3, 5, 8)
    twin = networks.insert_gauge(block, layer, gl.random_gauge(8, seed=0))
    with torch.set_grad_enabled(grad):
        torch.testing.assert_close(twin(x), block(x), atol=1e-4, rtol=0)


def test_bad_gauges_and_layers_are_named(mlp):
    for layer, D, message in [
        ("1", np.eye(6), "is a ReLU"),
        ("4", np.eye(5), r"\(6, 6\)"),
        ("4", np.ones((6, 6)), "singular"),
        ("4", 1e60 * np.eye(6), "out of range"),
    ]:
        with pytest.raises(ValueError, match=message):
            networks.insert_gauge(mlp, layer, D)


def test_a_twin_pickled_by_the_first_release_gives_the_same_outputs():
    saved = pickle.loads((Path(__file__).parents[1] / "saved" / "twin-71d2c9c.pickle").read_bytes())
    twin, x = saved["twin"], torch.tensor(saved["x"])
    assert isinstance(twin[2], networks.GaugedLinear)
    np.testing.assert_allclose(twin(x).detach(), saved["outputs"], atol=1e-6)
    np.testing.assert_allclose(networks.activations(twin, "2.gauge", x), saved["gauged"], atol=1e-6)
