"""The test that a gauge must pass: edit a float64 copy of the model, run it, and compare."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from gaugelib.networks.capture.axes import FeatureTracer
from gaugelib.networks.copies import computed_layers, wide_copy
from gaugelib.networks.outputs import error, floats_in, largest_error, results_in
from gaugelib.networks.probing import as_arguments, call, evaluating, find_layer, same_draws
from gaugelib.networks.replay import Place, intercept
from gaugelib.networks.symmetry.actions import Map, Obstacle, Weights
from gaugelib.networks.symmetry.blind_spots import idle_nodes
from gaugelib.networks.symmetry.wiring import Node, Op, Wiring

#: Far above the rounding of float64, and far below that of float32.
TOLERANCE = 1e-9
NARROW = (torch.float32, torch.float16, torch.bfloat16)
COSTLY = ("linear", "addmm", "conv1d", "conv2d", "conv3d")


class Vector(NamedTuple):
    """What passed a place in the unedited model."""

    values: torch.Tensor
    axis: int
    node: Node


def outputs_of(
    model: nn.Module, inputs: Any, mode: Any = None, training: bool = False
) -> list[torch.Tensor]:
    """Run a model, with the same random draws each time, and leave it as it was."""
    results = []
    with evaluating(model), same_draws(model):
        arguments = as_arguments(inputs, model)
        if training:
            model.train()
            for module in filter(_stays_in_eval_mode, model.modules()):
                module.eval()
        with mode or ExitStack():
            call(model, arguments, lambda *a, **k: results.append(model(*a, **k)))
    return results_in(results)


def _stays_in_eval_mode(module: nn.Module) -> bool:
    """These train as they evaluate but for dropout, or for statistics that every edit moves."""
    if isinstance(module, nn.modules.batchnorm._BatchNorm):
        return module.affine
    return isinstance(module, nn.RNNBase | nn.MultiheadAttention | nn.RReLU)


class Replay(TorchFunctionMode):
    """A float64 copy of a model, with its weights untied, and a record of one forward pass."""

    def __init__(self, model: nn.Module, inputs: Any, places: list[Place], apart: bool) -> None:
        super().__init__()
        self.model = wide_copy(model)
        self.inputs, self.places, self.recording, self.tolerance = inputs, places, True, TOLERANCE
        self.saved: dict[tuple[int, int], tuple[torch.Tensor, torch.Tensor]] = {}
        self.edited: set[int] = set()
        self.used: set[int] = set()
        self.strict = True
        epsilons = {
            (layer, name): value
            for layer, module in self.model.named_modules()
            for name, value in vars(module).items()
            if "eps" in name and isinstance(value, float) and layer
        }
        self.vectors: dict[Place, Vector] = {}
        self.runs: Counter[Place] = Counter()
        tracer, opaque = FeatureTracer(), list[Op]()

        def record(place: Place, module: nn.Module, x: torch.Tensor) -> torch.Tensor:
            marked = [axis for axis, _ in tracer.marks.get(x, ())]
            spatial = any(each.ndim > 2 for each in module.parameters(recurse=False))
            if place[1] == "output" or x.grad_fn is None or apart and place in places:
                x = (x if x.requires_grad else x.detach().requires_grad_()).clone()  # its own node
            axis = marked[0] if len(marked) == 1 else 1 if spatial else -1
            self.vectors[place] = Vector(x.detach().clone(), axis, x.grad_fn)
            self.runs[place] += 1
            if place[0] in computed and place[1] == "output":
                before = self.vectors.get((place[0], "input"))
                operand = (before.node if before else None, 0)
                opaque.append(Op("computed", f"{place[0]}.weight", x.grad_fn, operand))
            return x

        computed = computed_layers(self.model)
        around = [(layer, at) for layer in computed for at in ("input", "output")]
        watched = dict.fromkeys(places + [(layer, "input") for layer, _ in epsilons] + around)
        try:
            with torch.enable_grad(), tracer:
                outputs = self._run({place: partial(record, place) for place in watched})
        except RuntimeError as failure:
            with torch.no_grad():
                outputs_of(model, inputs)  # if the inputs are at fault, this says so
            raise ValueError(
                f"cannot tell, since the model does not run in float64 on the CPU: {failure}"
            ) from None
        if not floats_in(outputs):
            raise ValueError("the model returns no floating-point tensor to compare")
        self.outputs, self.recording = [each.detach() for each in outputs], False
        ends = [each.grad_fn for each in outputs if each.grad_fn]
        self.wiring = Wiring(self.model, ends, opaque)
        self.idle, self.unseen = idle_nodes(self.wiring, outputs), self._unseen()
        self.epsilons = {
            f"{layer}.{name}": self.vectors[layer, "input"].node
            for layer, name in epsilons
            if (layer, "input") in self.vectors
        }
        numbers = {".".join(key): value for key, value in epsilons.items()}
        self.weights: Weights = ChainMap(self.wiring.tensors | numbers)

    def _unseen(self) -> list[str]:
        """Name the layers that the pass did not use, and any unused parameters of the others."""
        in_use = {p.data_ptr() for p in self.model.parameters() if id(p) in self.used}
        unseen = []
        for layer, module in self.model.named_modules():
            own = dict(module.named_parameters(layer, recurse=False))
            own = {name: p for name, p in own.items() if p.is_floating_point()}
            unused = [name for name, p in own.items() if id(p) not in self.used]
            # Hugging Face keeps a spare name for a tied table or bias, which nothing reads.
            if isinstance(module, nn.Embedding) or all(p.ndim == 1 for p in own.values()):
                unused = [name for name in unused if own[name].data_ptr() not in in_use]
            if layer and own and len(unused) == len(own):
                unseen.append(layer)
            else:  # a bias is edited with its weight, used or not
                unseen += [name for name in unused if not name.endswith(".bias")]
        return unseen

    def run(
        self, weights: Weights, changes: dict[Place, Map], training: bool = False
    ) -> list[torch.Tensor]:
        """Return the outputs with new weights, and with `changes` made to some vectors."""

        def change(place: Place, _: nn.Module, x: torch.Tensor) -> torch.Tensor:
            axis = self.vectors[place].axis if place in self.vectors else -1
            return changes[place](x.movedim(axis, -1)).movedim(-1, axis).contiguous()

        with torch.no_grad(), self._holding(weights, strict=False):
            return self._run({place: partial(change, place) for place in changes}, training)

    def check(
        self, weights: Weights, places: list[Place], extra: Map | None = None
    ) -> dict[Place, torch.Tensor]:
        """Run with new weights, and raise an Obstacle unless the outputs are as before.

        It returns the vectors at `places`, with their features last. `extra` acts at the first.
        """
        seen = {}

        def keep(place: Place, _: nn.Module, x: torch.Tensor) -> torch.Tensor:
            axis = self.vectors[place].axis
            if extra and place == places[0]:
                x = extra(x.movedim(axis, -1)).movedim(-1, axis).contiguous()
            seen[place] = x.movedim(axis, -1).clone()
            return x

        with torch.no_grad(), self._holding(weights, strict=True):
            outputs = self._run({place: partial(keep, place) for place in places})
        if not (moved := largest_error(outputs, self.outputs)) <= self.tolerance:
            raise Obstacle(f"the model's outputs change, by {moved:.1e} of their size")
        return seen

    @contextmanager
    def _holding(self, weights: Weights, strict: bool) -> Iterator[None]:
        with ExitStack() as undo:
            self.edited, self.strict = set(), strict
            for name, value in ChainMap(*weights.maps[:-1]).items():
                layer, _, attribute = name.rpartition(".")
                owner: Any = self.model.get_submodule(layer)
                if torch.is_tensor(value):
                    owner, attribute = getattr(owner, attribute), "data"
                    self.edited.add(id(owner))
                undo.callback(setattr, owner, attribute, getattr(owner, attribute))
                setattr(owner, attribute, value)
            yield

    def _run(
        self, hooks: dict[Place, Callable[..., torch.Tensor]], training: bool = False
    ) -> list[torch.Tensor]:
        self.calls: Counter[int] = Counter()
        with ExitStack() as stack:
            for (layer, at), hook in hooks.items():
                stack.enter_context(intercept(find_layer(self.model, layer), at, hook))
            return outputs_of(self.model, self.inputs, self, training)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Keep a pass in float64, which many norms leave, and turn dropout off."""
        name = getattr(func, "__name__", "")
        if name in ("float", "half", "bfloat16"):
            return args[0].double()
        if "dropout" in name:
            return args[0]
        args, kwargs = [*map(_widen, args)], {k: _widen(v) for k, v in (kwargs or {}).items()}
        if name == "scaled_dot_product_attention":
            kwargs.pop("dropout_p", None)
            args[4:5] = [0.0] if args[4:] else []
        result = self._recall(name, partial(func, *args, **kwargs), args)
        if self.recording and floats_in(result):
            self.used.update(
                id(x) for x in floats_in([args, kwargs]) if isinstance(x, nn.Parameter)
            )
        is_new = torch.is_tensor(result) and not floats_in([args, kwargs])
        return result.double() if is_new and result.dtype in NARROW else result

    def _recall(self, name: str, compute: Callable[[], Any], args: list[Any]) -> Any:
        """An unedited layer must get the input that it got before, and then we know its output."""
        own = [id(each) for each in args if isinstance(each, nn.Parameter)]
        if name not in COSTLY or not own or self.edited.intersection(own):
            return compute()
        x, weight = args[name == "addmm"], args[1 + (name == "addmm")]
        if not isinstance(weight, nn.Parameter):
            return compute()
        key = own[0], self.calls[own[0]]
        self.calls[own[0]] += 1
        if self.recording:
            y = compute()
            if not isinstance(x, nn.Parameter):
                self.saved[key] = x.detach().clone(), y.detach().clone()
            return y
        if key not in self.saved:
            return compute()
        if (moved := error(x, self.saved[key][0])) <= self.tolerance:
            return self.saved[key][1].clone()
        if self.strict:
            layer = self.wiring.names[own[0]].rpartition(".")[0]
            raise Obstacle(f"the input of {layer!r} changes, by {moved:.1e} of its size")
        return compute()


def _widen(value: Any) -> Any:
    return torch.float64 if isinstance(value, torch.dtype) and value in NARROW else value
