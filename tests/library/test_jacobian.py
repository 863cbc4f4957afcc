import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import gaugelib as gl
from gaugelib import networks


@pytest.fixture
def model():
    torch.manual_seed(0)
    layers = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(), nn.Linear(4, 2)
    return nn.Sequential(*layers).double()


X = torch.tensor([0.3, -1.0, 0.5], dtype=torch.float64)


def test_it_equals_finite_differences_through_batch_norm_in_eval_mode(model):
    front = copy.deepcopy(model[:4]).eval()
    theta = parameters_to_vector(front.parameters()).detach()

    def h(values):
        vector_to_parameters(values, front.parameters())
        return front(X[None])[0].detach()

    steps = 1e-6 * torch.eye(len(theta), dtype=torch.float64)
    expected = np.stack([(h(theta + step) - h(theta - step)) / 2e-6 for step in steps], axis=1)
    with torch.no_grad():
        np.testing.assert_allclose(networks.jacobian(model, "3", X), expected, atol=1e-8)
    assert model.training and all(p.grad is None for p in model.parameters())


def test_named_parameters_come_in_the_order_given_even_if_frozen_or_downstream(model):
    whole = networks.jacobian(model, "2", X[None])
    model.requires_grad_(False)
    part = networks.jacobian(model, "2", X, parameters=["0.bias", "4.bias", "0.weight"])
    np.testing.assert_array_equal(part, np.c_[whole[:, 12:16], np.zeros((4, 2)), whole[:, :12]])


def test_a_gauge_multiplies_it_from_the_left(model):
    D, names = gl.random_gauge(4, seed=0), ["0.weight", "1.bias"]
    twin = networks.insert_gauge(model, "4", D)
    J = networks.jacobian(model, "3", X, parameters=names)
    np.testing.assert_allclose(networks.jacobian(twin, "4.gauge", X, parameters=names), D @ J)


def test_the_digits_pullback_metric_has_one_eigenvalue_per_active_unit(digits):
    J = networks.jacobian(digits.model, digits.hidden_layer, digits.inputs[0])
    assert J.shape == (64, 4160)
    expected = np.diag(digits.hidden[0] > 0) * (digits.inputs[0].square().sum().item() + 1)
    np.testing.assert_allclose(J @ J.T, expected, rtol=1e-5)


def test_an_image_needs_no_batch_axis_and_an_in_place_relu_does_not_reach_back():
    cnn = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(2, 1))
    nn.init.constant_(cnn[0].bias, -100)
    J = networks.jacobian(cnn, "0", torch.ones(1, 3, 3), parameters=["0.bias"])
    np.testing.assert_array_equal(J, np.eye(2))


def test_bad_requests_are_named(model):
    with pytest.raises(ValueError, match=r"one example, got shape \(5, 3\)"):
        networks.jacobian(model, "2", torch.ones(5, 3))
    with pytest.raises(ValueError, match="0.wieght"):
        networks.jacobian(model, "2", X, parameters=["0.wieght"])
    with pytest.raises(ValueError, match="depends on no parameter"):
        networks.jacobian(nn.Sequential(nn.Tanh(), model), "0", X)
    with pytest.raises(ValueError, match="over 1 GiB"):
        networks.jacobian(nn.Sequential(nn.Linear(700, 700)), "0", torch.ones(700))


class Positions(nn.Module):
    """Its first parameter has three axes, though a batch of ids has two."""

    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.ones(1, 4, 3))
        self.embed, self.head = nn.Embedding(9, 3), nn.Linear(3, 2)

    def forward(self, x):
        return self.head(((x if x.is_floating_point() else self.embed(x)) + self.table).mean(dim=1))


@pytest.mark.parametrize("x", [torch.arange(4), torch.ones(4, 3)])
def test_a_position_table_does_not_add_an_axis(x):
    model = Positions()
    expected = np.tile(model.head.weight.detach() / 4, 4)
    for example in x, x[None], {"x": x[None]}:
        J = networks.jacobian(model, "head", example, parameters=["table"])
        np.testing.assert_allclose(J, expected, rtol=1e-6)
    with pytest.raises(ValueError, match="one example"):
        networks.jacobian(model, "head", torch.stack([x, x]))


def test_a_time_first_example_is_not_read_as_many():
    torch.manual_seed(0)
    model, x = nn.RNN(2, 1), torch.randn(3, 1, 2)
    rows = [torch.autograd.grad(h, model.bias_hh_l0, retain_graph=True) for h in model(x)[0]]
    J = networks.jacobian(model, "", x, parameters=["bias_hh_l0"])
    np.testing.assert_allclose(J, torch.tensor(rows), rtol=1e-5)
    with pytest.raises(ValueError, match="time first"):
        networks.jacobian(model, "", x.transpose(0, 1))
