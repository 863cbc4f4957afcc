"""The codes of a quantised table are never returned as if they were its vectors."""

import json
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch

import gaugelib as gl

H = torch.randn(12, 8, generator=torch.Generator().manual_seed(0))
CODES, SCALES = (30 * H).to(torch.int8), H[:, :1].abs().clone()
PACKED, FP8 = CODES.clone().view(torch.int32), H.to(torch.float8_e4m3fn)
SAVERS = {
    ".safetensors": safetensors.torch.save_file,
    ".pt": torch.save,
    ".npz": lambda tensors, path: np.savez(path, **{k: t.numpy() for k, t in tensors.items()}),
}
#: The name of the codes, the codes, and the name of their scales.
LAYOUTS = {
    "MLX": ("embed.weight", PACKED.view(torch.uint32), "embed.scales"),
    "GPTQ and AWQ": ("head.qweight", PACKED, "head.scales"),
    "bitsandbytes, 4 bits": ("head.weight", CODES.view(torch.uint8), "head.weight.absmax"),
    "bitsandbytes, stored as floats": ("head.weight", H, "head.weight.absmax"),
    "bitsandbytes, 8 bits": ("head.weight", CODES, "head.SCB"),
    "compressed-tensors, packed": ("head.weight_packed", PACKED, "head.weight_scale"),
    "compressed-tensors, int8": ("head.weight", CODES, "head.weight_scale"),
    "FP8": ("head.weight", FP8, "head.weight_scale_inv"),
    "by hand": ("vectors", CODES, "row_scales"),
    "codes widened to floats": ("vectors", CODES.float(), "scale"),
}


@pytest.mark.parametrize(
    ("layout", "suffix"), [(k, s) for k in LAYOUTS for s in SAVERS if (k, s) != ("FP8", ".npz")]
)
def test_codes_are_refused_by_the_name_of_their_scales(tmp_path, layout, suffix):
    key, codes, scales = LAYOUTS[layout]
    SAVERS[suffix]({key: codes, scales: SCALES[:, 0].clone()}, path := tmp_path / f"m{suffix}")
    for given in (key, None):
        with pytest.raises(ValueError, match=f"quantised.*{scales}"):
            gl.load_embeddings(path, key=given)


@pytest.mark.parametrize("suffix", SAVERS)
def test_matrices_that_need_no_scales_are_vectors(tmp_path, suffix):
    saved = {"embed.weight": CODES, "head.scales": SCALES, "text": H, "logit_scale": torch.ones(1)}
    SAVERS[suffix](saved, path := tmp_path / f"m{suffix}")
    for key in ("embed.weight", "text"):
        np.testing.assert_array_equal(gl.load_embeddings(path, key=key)[0], saved[key])


def test_scales_that_are_not_arrays_in_the_same_file(tmp_path):
    torch.save({"codes": CODES, "scale": 0.1}, tmp_path / "m.pt")
    safetensors.torch.save_file({"codes": CODES}, tmp_path / "m.safetensors", {"scale": "0.1"})
    safetensors.torch.save_file({"a.qweight": PACKED}, tmp_path / "packed.safetensors")
    safetensors.torch.save_file({"a.weight": FP8}, shard := tmp_path / "1.safetensors")
    np.testing.assert_array_equal(gl.load_embeddings(shard)[0], FP8.float())
    shards = {"a.weight": shard.name, "a.weight_scale": "2.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for name in ("m.pt", "m.safetensors", "packed.safetensors", shard.name):
        with pytest.raises(ValueError, match="quantised.*scale"):
            gl.load_embeddings(tmp_path / name)


def test_scales_are_not_taken_for_the_only_matrix(tmp_path):
    np.savez(tmp_path / "m.npz", blocks=CODES.reshape(12, 2, 4), scales=H[:, :2])
    with pytest.raises(ValueError, match="--key"):
        gl.load_embeddings(tmp_path / "m.npz")


@pytest.mark.skipif(not hasattr(torch, "quantize_per_channel"), reason="this torch has none")
def test_torchs_own_quantised_tensors_give_the_true_table(tmp_path):
    true = CODES * SCALES
    with warnings.catch_warnings(action="ignore"):  # torch has deprecated them
        tensor = torch.quantize_per_channel(
            true, SCALES[:, 0], torch.zeros(12).long(), 0, torch.qint8
        )
        torch.save(tensor, tmp_path / "m.pt")
        np.testing.assert_allclose(gl.load_embeddings(tmp_path / "m.pt")[0], true, rtol=1e-6)
