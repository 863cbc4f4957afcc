"""The test that a gauge must pass: run the model in float64 with edited weights, and compare."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from gaugelib.networks.copies import check_room, computed_layers, hollow_copy, own_parameters
from gaugelib.networks.interrupts import EXCLUSIVE
from gaugelib.networks.outputs import Results, counted, floats_in
from gaugelib.networks.probing import as_arguments, call, evaluating, find_layer, same_draws
from gaugelib.networks.replay import Place, intercept, watch
from gaugelib.networks.symmetry.actions import SMALL, Edit, Weights
from gaugelib.networks.symmetry.tracing.graph import OUTPUT
from gaugelib.networks.symmetry.tracing.rules import Tracing
from gaugelib.networks.symmetry.tracing.tracer import Tracer, Weight

#: Far above the rounding of float64, and far below that of float32.
TOLERANCE = 1e-9
NARROW = (torch.float32, torch.float16, torch.bfloat16)
#: These ask about a weight, and need none of its numbers.
QUESTIONS = ("size", "dim", "numel", "is_floating_point", "__len__", "data_ptr", "is_contiguous")


class Task(NamedTuple):
    """The inputs on which gauges are tried, and the caller's pick of the outputs."""

    inputs: Any
    outputs: Callable[[Any], Any] | None

    def run(self, model: nn.Module, *modes: Any, training: bool = False) -> Results:
        """Run a model, with the same random draws each time, and leave it as it was."""
        results = []

        def forward(*args: Any, **kwargs: Any) -> None:
            results.append(counted(model(*args, **kwargs), self.outputs))

        # In inference mode torch would not break its operations into the basic ones.
        with (
            evaluating(model),
            same_draws(model),
            torch.inference_mode(False),
            ExitStack() as stack,
        ):
            stack.enter_context(torch.no_grad())
            arguments = as_arguments(self.inputs, model)
            if training:
                for module in model.train().modules():
                    module.training &= not _stays_in_eval_mode(module)
            for mode in modes:
                stack.enter_context(mode)
            call(model, arguments, forward)
        return results[0]


def _stays_in_eval_mode(module: nn.Module) -> bool:
    """These train as they evaluate, but for dropout or for statistics that every edit moves."""
    drops_branches = type(module).__name__.endswith(("DropPath", "StochasticDepth"))
    known = nn.modules.batchnorm._BatchNorm | nn.RNNBase | nn.MultiheadAttention | nn.RReLU
    return drops_branches or isinstance(module, known)


def tensors_of(model: nn.Module) -> dict[str, torch.Tensor]:
    """Return all that a gauge may edit: parameters, with ties apart; statistics; and epsilons."""
    tensors = {name: weight.detach() for *_, name, weight in own_parameters(model)}
    buffers = model.named_buffers()
    tensors |= {name: x for name, x in buffers if name.endswith(("running_mean", "running_var"))}
    for layer, module in model.named_modules():
        for value, name in _epsilons(layer, module).items():
            tensors[name] = torch.tensor([value], dtype=torch.float64)
    return tensors


def _epsilons(layer: str, module: nn.Module) -> dict[float, str]:
    numbers = {key: x for key, x in vars(module).items() if "eps" in key and isinstance(x, float)}
    return {value: f"{layer}.{key}" if layer else key for key, value in numbers.items()}


class Replay(TorchFunctionMode):
    """A hollow copy of a model, to which each weight is handed, widened, as a pass needs it."""

    def __init__(self, model: nn.Module, task: Task) -> None:
        super().__init__()
        check_room(model, 0, "the search")
        self.model, self.task, self.hollow = model, task, hollow_copy(model).cpu().double()
        for module, key, _, tied in own_parameters(self.hollow):
            setattr(module, key, nn.Parameter(tied.data))
        self.offsets: dict[str, float] = {}
        self.virtual: dict[str, torch.Tensor] = {}
        self.originals = tensors_of(model)
        named = [*self.hollow.named_parameters(), *self.hollow.named_buffers()]
        self.names = {id(x): name for name, x in named if name in self.originals}
        self.used: set[str] = set()
        self._weights = self.weights()
        self._tracer: Tracer | None = None

    def weights(self) -> Weights:
        """Return the model's weights as they are now, for it may have been trained since."""
        return Weights(tensors_of(self.model) | self.virtual, self.offsets)

    def run(
        self,
        weights: Weights | None = None,
        changes: dict[Place, Edit] | None = None,
        training: bool = False,
        tracer: Tracer | None = None,
    ) -> Results:
        """Return the outputs with these weights, and with `changes` made to some vectors."""
        with EXCLUSIVE, ExitStack() as undo:
            self._weights, self._tracer = weights or Weights(tensors_of(self.model), {}), tracer
            for name in set(self._weights.edited) - set(self.names.values()):
                layer, _, key = name.rpartition(".")
                module = self.hollow.get_submodule(layer)
                undo.callback(setattr, module, key, getattr(module, key))
                setattr(module, key, float(self._weights[name]))
            for (layer, at), change in (changes or {}).items():
                hook = partial(lambda change, _, x: change(x), change)
                undo.enter_context(intercept(find_layer(self.hollow, layer), at, hook))
            modes: list[Any] = [self]
            if tracer:
                modes.append(Tracing(tracer, computed_layers(self.hollow)))
                self._tell_layers(tracer, undo)
                undo.enter_context(
                    watch(self.hollow, "input", lambda x: tracer.note_given(floats_in(x)))
                )
            return self.task.run(self.hollow, *modes, training=training)

    def _tell_layers(self, tracer: Tracer, undo: ExitStack) -> None:
        for layer, module in self.hollow.named_modules():
            enter = partial(
                lambda entry, _: tracer.layers.append(entry), (layer, _epsilons(layer, module))
            )
            undo.enter_context(watch(module, "input", enter))
            undo.enter_context(watch(module, "output", lambda _: tracer.layers.pop()))

    def trace(self, tracer: Tracer, changes: dict[Place, Edit]) -> Results:
        """Make the first pass, which draws the graph, and return its outputs."""
        try:
            results = self.run(None, changes, tracer=tracer)
        except RuntimeError as failure:
            self.task.run(self.model)  # if the inputs are at fault, this says so
            raise ValueError(
                f"cannot tell, since the model does not run in float64 on the CPU: {failure}"
            ) from failure
        if not floats_in(results):
            raise ValueError("the model returns no floating-point tensor to compare")
        if any(x.isnan().any() for x in floats_in(results)):
            raise ValueError("the model's outputs hold NaN on these inputs, so no test could fail")
        tracer.pin([tracer.labels(x) for x in results.values() if x.numel()], OUTPUT, layer=OUTPUT)
        self.offsets = tracer.graph.offsets
        return results

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Supply the weights, stay in float64, which many norms leave, and turn dropout off."""
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in QUESTIONS or name == "__get__" and not torch.is_tensor(func(*args)):
            return func(*args, **kwargs)
        args, kwargs = [*map(self._supply, args)], {k: self._supply(v) for k, v in kwargs.items()}
        if name in ("float", "half", "bfloat16"):
            return args[0].double()
        if "dropout" in name:
            return args[0]
        if "grouped_mm" in name:
            return _grouped_product(*args, **kwargs)
        if name == "scaled_dot_product_attention":
            kwargs.pop("dropout_p", None)
            args[4:5] = [0.0] if args[4:] else []
        if name == "full" and isinstance(args[1] if args[1:] else None, float):
            kwargs["dtype"] = kwargs.get("dtype") or torch.float64  # it may be float64's least
        if name in ("numpy", "tolist", "__array__") and self._tracer:
            self._tracer.pin([self._tracer.labels(args[0])], "a copy that left torch")
        result = func(*args, **kwargs)
        is_new = (
            torch.is_tensor(result) and result.dtype in NARROW and not floats_in([args, kwargs])
        )
        return result.double() if is_new else result

    def _supply(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._supply, value))
        if isinstance(value, torch.dtype):
            return torch.float64 if value in NARROW else value
        if (name := self.names.get(id(value))) is None:
            return value
        self.used.add(name)
        x = self._weights.stored(name)
        if x.numel() <= SMALL:  # a small one is held, and a pass may work in place
            x = x.clone()
        if self._tracer:
            self._tracer.name_weight(x, Weight(name, tuple(x.shape)))
        return x


def _grouped_product(
    x: torch.Tensor, stack: torch.Tensor, offs: torch.Tensor, **_: Any
) -> torch.Tensor:
    """Multiply each expert's tokens by its matrix. Torch's own kernel has no float64."""
    ends = offs.tolist()
    parts = zip(stack, [0, *ends[:-1]], ends, strict=True)
    return torch.cat([x[start:end] @ W for W, start, end in parts if start < end])
