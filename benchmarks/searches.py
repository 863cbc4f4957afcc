"""Time the search for gauges and its uses: ``python benchmarks/searches.py [JOB ...]``. Linux only.

Each job runs in a process of its own, so that its peak memory is its own.
"""

import copy
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.models import resnet18

from gaugelib import networks

IDS = torch.randint(100, 1000, (1, 16), generator=torch.Generator().manual_seed(0))


def measure(title: str, job: Callable[[], Any]) -> Any:
    """Print the time that a call takes, and the process's peak memory so far."""
    started = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    verdict = f", {result}" if isinstance(result, networks.Alignment) else ""
    print(f"  {title}: {seconds:.2f} s, peak {peak:.1f} GiB{verdict}", flush=True)
    return result


def search_and_twin(model: Any, inputs: Any) -> tuple[networks.Symmetries, Any]:
    group = measure("symmetries", lambda: networks.symmetries(model, inputs))
    return group, measure("twin", lambda: group.twin(quiet=True))


def smollm2() -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    search_and_twin(hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), IDS)


def distilgpt2() -> None:
    model = hf.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    measure("site, the stream", lambda: networks.site(model, "transformer.h.2", IDS))
    measure("sites", lambda: networks.sites(model, IDS))
    group, twin = search_and_twin(model, IDS)
    measure("align a twin", lambda: group.align(twin))
    measure("align it in bfloat16", lambda: group.align(twin.bfloat16()))
    tuned = copy.deepcopy(model)
    tuned(IDS, labels=IDS).loss.backward()
    torch.optim.SGD(tuned.parameters(), 1e-3).step()
    tuned.zero_grad()
    measure("align a fine-tune of one step", lambda: group.align(tuned))


def resnet() -> None:
    from rebasin import PermutationCoordinateDescent

    model, images = resnet18().eval(), torch.randn(2, 3, 64, 64)
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    measure("sites", lambda: networks.sites(model, images))
    group, twin = search_and_twin(model, images)
    measure("align a twin", lambda: group.align(twin))
    permuted = group.twin(kappa=1)
    measure("align a twin with no stretch", lambda: group.align(permuted))
    rival = measure(
        "rebasin, its graph", lambda: PermutationCoordinateDescent(model, permuted, images)
    )
    measure("rebasin, its matching", rival.rebasin)


def depth() -> None:
    sizes: dict[str, Any] = dict(vocab_size=1000, hidden_size=128, intermediate_size=256)
    for layers in (2, 4, 40):  # the first only warms up
        config = hf.LlamaConfig(**sizes, num_attention_heads=4, num_hidden_layers=layers)
        model = hf.LlamaForCausalLM(config)
        measure(f"symmetries, {layers} layers", partial(networks.symmetries, model, IDS))


def billion() -> None:
    sizes: dict[str, Any] = dict(vocab_size=128_256, hidden_size=2048, intermediate_size=8192)
    sizes |= dict(num_attention_heads=32, num_key_value_heads=8, num_hidden_layers=16)
    config = hf.LlamaConfig(**sizes, tie_word_embeddings=True)
    model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    print(f"  {model.num_parameters():,} weights")
    search_and_twin(model, IDS)


JOBS = {job.__name__: job for job in (smollm2, distilgpt2, resnet, depth, billion)}

if __name__ == "__main__":
    if len(names := sys.argv[1:] or list(JOBS)) == 1:
        print(names[0])
        JOBS[names[0]]()
    else:
        for name in names:
            subprocess.run([sys.executable, __file__, name], check=True)
