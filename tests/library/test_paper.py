import numpy as np
import pytest
import torch

from gaugelib import networks, paper
from gaugelib.cli import main


def test_reproduction_without_the_images(data_folder):
    table = paper.reproduce()
    assert list(table.columns) == ["quantity", "paper", "ours", "source"]
    assert not data_folder.exists()
    table = table.set_index("quantity")
    ours = table.ours

    # Written out here, so that a slip in the library's own copy cannot hide one in the protocol.
    assert ours["Digits: test accuracy"] == pytest.approx(0.9711, rel=5e-3)
    assert ours["Digits: mean |dcos|"] == pytest.approx(0.1328, abs=1e-4)
    assert ours["Digits: Jaccard@10"] == pytest.approx(0.7209, abs=1e-3)
    assert ours["Digits: smallest eigenvalue"] == pytest.approx(0.0150, abs=1e-4)
    assert ours["Digits: largest eigenvalue"] == pytest.approx(36.58, abs=0.01)
    assert ours["CIFAR-10: test accuracy"] == pytest.approx(0.6823, abs=0.02)

    assert table.index[table.paper.isna()].tolist() == ["Digits: test accuracy"]
    rounding = table.paper.between(1e-9, 1e-4)
    assert (ours[rounding] < 1e-4).all()
    comparable = table[table.paper.notna() & ~rounding]
    digits = comparable[comparable.index.str.startswith("Digits")]
    np.testing.assert_allclose(digits.ours, digits.paper, rtol=5e-3)
    np.testing.assert_allclose(comparable.ours, comparable.paper, atol=0.08)
    assert ours.filter(like="agreement").tolist() == [1.0] * 8
    read = table[~table.source.str.startswith("computed")].source
    assert read.to_dict() == {"CIFAR-10: test accuracy": "training record (images absent)"}


def test_the_command_credits_the_paper_with_no_digits_accuracy(data_folder, capsys):
    assert main(["reproduce"]) == 0
    header, *rows = capsys.readouterr().out.splitlines()
    end = header.index("paper") + len("paper")
    accuracies = [row[:end].split() for row in rows if "test accuracy" in row]
    assert [" ".join(words) for words in accuracies] == [
        "Digits: test accuracy not printed",
        "CIFAR-10: test accuracy 0.6823",
    ]


def test_what_needs_the_images_is_none_without_them(data_folder):
    cnn = paper.cifar10()
    assert cnn.inputs is None and cnn.images is None and cnn.labels is None


def test_shipped_representations_lie_where_the_shipped_weights_can_put_them(cifar):
    """Needs no images: h = Af + b with f >= 0, and f is zero on every dead channel."""
    layer = cifar.model.embedding
    A, b = (each.detach().double().numpy() for each in (layer.weight, layer.bias))
    features = np.linalg.solve(A, (cifar.hidden - b).T).T
    assert features.min() > -1e-2 * features.max()
    assert np.linalg.solve(A, (cifar.hidden[:, ::-1] - b).T).min() < -features.max()


@pytest.mark.cifar10
def test_shipped_representations_and_accuracy_come_from_the_shipped_weights(cifar):
    H = networks.activations(cifar.model, cifar.hidden_layer, cifar.inputs)
    np.testing.assert_allclose(H, cifar.hidden, atol=1e-3)
    predictions = cifar.model.readout(torch.from_numpy(H)).argmax(dim=1).numpy()
    accuracy = (predictions == cifar.labels).mean()
    assert accuracy == pytest.approx(cifar.record["test_accuracy"], abs=3e-4)


def test_the_shipped_run_followed_the_protocol(cifar):
    protocol = {"seed": 42, "epochs": 5, "batch_size": 128, "train_examples": 50_000}
    assert protocol.items() <= cifar.record.items()


def test_another_seed_trains_another_network_on_the_same_split(digits):
    state = torch.get_rng_state()
    with torch.no_grad():
        other = paper.digits(seed=np.random.default_rng(0))
    paper.cifar10()
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(other.inputs, digits.inputs)
    assert not np.allclose(other.hidden, digits.hidden, atol=0.1)


def test_the_two_spectra_of_the_papers_gauge():
    for sweep, ends in [(False, [20**0.5, 20**-0.5]), (True, [20, 1])]:
        spectrum = np.linalg.svd(paper.gauge(16, 20, 0, sweep=sweep), compute_uv=False)
        np.testing.assert_allclose(spectrum, np.geomspace(*ends, 16), rtol=1e-5)


def test_digits_trains_exactly_as_torchs_own_adam_and_loader_would():
    digits, nn, data = paper.digits(seed=3), torch.nn, torch.utils.data
    examples = data.TensorDataset(digits.train_inputs, torch.from_numpy(digits.train_labels))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(3)
        model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
        for _ in range(50):
            for inputs, targets in data.DataLoader(examples, batch_size=128, shuffle=True):
                optimiser.zero_grad()
                nn.functional.cross_entropy(model(inputs), targets).backward()
                optimiser.step()
    assert all(map(torch.equal, model.parameters(), digits.model.parameters()))
