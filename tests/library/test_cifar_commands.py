"""Downloading, reading and training, on a miniature CIFAR-10 served from this process."""

import hashlib
import io
import json
import pickle
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
from torchvision.datasets import CIFAR10

from gaugelib import networks, paper
from gaugelib.cli import main
from gaugelib.paper import cifar_data, cifar_network, cifar_runs

RECORDS = np.random.default_rng(0).integers(0, 256, (60, 3073), dtype=np.uint8)
RECORDS[:, 0] %= 10


def md5(content):
    return hashlib.md5(content).hexdigest()


def interrupt(*_):
    raise KeyboardInterrupt


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def archive(monkeypatch):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in cifar_data.BATCH_MD5:
            member = tarfile.TarInfo(f"{cifar_data.BINARY_FOLDER}/{name}")
            member.size = RECORDS.size
            tar.addfile(member, io.BytesIO(RECORDS.tobytes()))
            monkeypatch.setitem(cifar_data.BATCH_MD5, name, md5(RECORDS.tobytes()))
    monkeypatch.setattr(cifar_data, "ARCHIVE_MD5", md5(buffer.getvalue()))
    return buffer.getvalue()


@pytest.fixture
def starts():
    """The byte from which each request asked for the archive."""
    return []


@pytest.fixture
def download(archive, starts, data_folder, monkeypatch):
    size = len(archive)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            starts.append(start)
            start = 0 if self.path == "/no-ranges" else start
            if self.path == "/missing" or start >= size:
                return self.send_error(404 if self.path == "/missing" else 416)
            self.send_response(206 if start else 200)
            if start:
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.send_header("Content-Length", str(size - start))
            self.end_headers()
            end = {"/cut": 5000, "/drops": start + 400_000}.get(self.path)
            self.wfile.write((archive[::-1] if self.path == "/wrong" else archive)[start:end])

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield lambda path: main(["download", "cifar10", "--url", url + path])
        server.shutdown()


def test_a_download_is_read_in_the_official_layout(download, data_folder):
    assert download("/good") == 0
    assert files_in(data_folder) == sorted(cifar_data.BATCH_MD5)
    images, labels = cifar_data.read_split("test")
    np.testing.assert_array_equal(labels, RECORDS[:, 0])
    assert images[7, 2, 5, 1] == RECORDS[7, 1 + 1024 + 2 * 32 + 5]
    assert len(cifar_data.read_split("train")[0]) == 300
    assert download("/missing") == 0  # whole already, so nothing is fetched


@pytest.mark.parametrize("path", ["/wrong", "/missing"])
def test_a_broken_download_leaves_nothing(download, data_folder, path, capsys):
    assert download(path) == 1
    assert path in capsys.readouterr().err.split("gaugelib: error:")[1]
    assert list(data_folder.iterdir()) == []


@pytest.mark.parametrize("mirror", ["/good", "/no-ranges"])
def test_a_download_that_was_cut_goes_on_from_there(download, data_folder, starts, mirror, capsys):
    assert download("/cut") == download("/missing") == 1
    assert capsys.readouterr().err.count("5,000 bytes are kept") == 2
    assert cifar_data.read_split("test") is None
    starts.clear()
    assert download(mirror) == 0 and starts == [5000]
    assert files_in(data_folder) == sorted(cifar_data.BATCH_MD5)


def test_a_connection_that_keeps_dropping_is_taken_up_again(download, starts):
    assert download("/drops") == 0 and starts == [0, 400_000, 800_000]


@pytest.mark.parametrize("size", [5000, 2_000_000])
@pytest.mark.parametrize("mirror", ["/good", "/no-ranges"])
def test_a_corrupt_partial_file_is_replaced(download, data_folder, starts, size, mirror, capsys):
    data_folder.mkdir()
    (data_folder / cifar_data.PARTIAL).write_bytes(bytes(size))
    assert download(mirror) == 0 and starts == [size, 0]
    assert "starts again" in capsys.readouterr().err


def test_ctrl_c_keeps_the_archive_which_then_needs_no_host(download, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(tarfile, "open", interrupt)
        assert download("/good") == 130
    assert "run it again to resume" in capsys.readouterr().err
    assert download("/missing") == 0


def test_a_damaged_file_is_reported_and_a_download_repairs_it(download, data_folder):
    download("/good")
    (data_folder / cifar_data.BINARY_FOLDER / "test_batch.bin").write_bytes(RECORDS[:9].tobytes())
    with pytest.raises(ValueError, match="test_batch.bin is missing or damaged"):
        paper.cifar10()
    download("/good")
    assert len(paper.cifar10().images) == 60


def test_a_torchvision_folder_is_read(data_folder, monkeypatch):
    folder = data_folder / cifar_data.TORCHVISION_FOLDER
    folder.mkdir(parents=True)
    with pytest.raises(ValueError, match="incomplete or damaged"):
        paper.cifar10()
    batch = pickle.dumps({"data": RECORDS[:, 1:], "labels": RECORDS[:, 0].tolist()})
    meta = pickle.dumps({"label_names": cifar_data.CLASSES})
    for name, content in {"data_batch_1": batch, "test_batch": batch, "batches.meta": meta}.items():
        (folder / name).write_bytes(content)
    monkeypatch.setattr(CIFAR10, "train_list", [["data_batch_1", md5(batch)]])
    monkeypatch.setattr(CIFAR10, "test_list", [["test_batch", md5(batch)]])
    monkeypatch.setitem(CIFAR10.meta, "md5", md5(meta))
    for root in (data_folder, folder):
        monkeypatch.setenv("GAUGELIB_DATA", str(root))
        cnn = paper.cifar10()
        np.testing.assert_array_equal(cnn.labels, RECORDS[:, 0])
        red = RECORDS[7, 1 + 2 * 32 + 5] / 255
        assert cnn.inputs[7, 0, 2, 5].item() == pytest.approx((red - 0.4914) / 0.2470, abs=1e-5)


TRAIN = ["train", "cifar10", "--epochs", "1", "--device", "cpu"]


def test_training_writes_a_usable_run_to_the_data_folder(download, data_folder, capsys):
    download("/good")
    shipped, run = paper.cifar10().record, data_folder / "cifar10-run"
    assert main(TRAIN) == 0
    assert "epoch 1/1" in capsys.readouterr().err
    assert paper.cifar10().record == shipped

    ours = paper.cifar10(run=run)
    H = networks.activations(ours.model, ours.hidden_layer, ours.inputs)
    np.testing.assert_allclose(H, ours.hidden, atol=1e-5)
    accuracy = paper.reproduce(run=run).set_index("quantity").loc["CIFAR-10: test accuracy"]
    assert (accuracy.ours, accuracy.source) == (
        ours.record["test_accuracy"],
        "computed: test images",
    )

    assert main(TRAIN) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*TRAIN, "--overwrite", "--seed", "1"]) == 0
    assert paper.cifar10(run=run).record["seed"] == 1


@pytest.mark.parametrize("moment", [(torch.optim.AdamW, "step"), (cifar_runs, "checksum")])
def test_ctrl_c_while_training_or_saving_leaves_no_file(download, data_folder, moment, monkeypatch):
    download("/good")
    monkeypatch.setattr(*moment, interrupt)
    assert main(TRAIN) == 130
    assert list((data_folder / "cifar10-run").iterdir()) == []


def test_training_without_data_says_how_to_get_it(data_folder, capsys):
    assert main(TRAIN) == 1
    assert "gaugelib download cifar10" in capsys.readouterr().err
    assert not data_folder.exists()


@pytest.mark.parametrize(
    ("cuda", "mps", "best"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_an_accelerator_is_preferred(cuda, mps, best, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert cifar_network.best_device() == best


def test_a_mixed_or_newer_run_is_refused(tmp_path):
    cifar_runs.save_run(cifar_runs.load_run(cifar_runs.SHIPPED), tmp_path)
    np.save(tmp_path / cifar_runs.HIDDEN, np.ones((3, 128)))
    with pytest.raises(ValueError, match="not the file that record.json lists"):
        paper.cifar10(run=tmp_path)
    (tmp_path / cifar_runs.RECORD).write_text(json.dumps({"format_version": 2, "sha256": {}}))
    with pytest.raises(ValueError, match="format version 2"):
        paper.cifar10(run=tmp_path)
