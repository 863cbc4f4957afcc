"""Which rule each of torch's basic operations follows. No rule knows of any architecture."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gaugelib.networks.symmetry.tracing import movements, pointwise, products, reductions
from gaugelib.networks.symmetry.tracing.graph import FIXED, ZERO
from gaugelib.networks.symmetry.tracing.tracer import Labels, NotUnderstood, Tracer

#: Each takes the tracer and the operation's own arguments, and returns the result's labels.
RULES: dict[str, Callable[..., Labels]] = {
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], products.matmul),
    **dict.fromkeys(["addmm", "baddbmm", "addmv"], products.affine),
    **dict.fromkeys(reductions.LAWS, reductions.reduce),
    **dict.fromkeys(["var", "std"], reductions.variance),
    **dict.fromkeys(["softmax", "log_softmax", "safe_softmax"], reductions.softmax),
    **dict.fromkeys(["clone", "to_copy"], movements.cast),
    **dict.fromkeys(["index_add", "cumsum"], movements.add_along),
    "convolution": products.convolution,
    "embedding": products.embedding,
    "scaled_dot_product_flash_attention_for_cpu": products.attention,
    "linalg_vector_norm": reductions.length,
    "native_layer_norm": reductions.layer_norm,
    "fused_rms_norm": reductions.rms_norm,
    "native_group_norm": reductions.group_norm,
    "native_batch_norm": reductions.batch_norm,
    "glu": pointwise.glu,
}
CHOOSING = ("topk", "sort", "argmax", "argmin", "local_scalar_dense", "any", "all", "nonzero")
COMPUTED = (
    "{!r} computes its weight from others; make the weight plain first, with torch's "
    "remove_parametrizations, remove_weight_norm, remove_spectral_norm or prune.remove"
)


class Tracing(TorchDispatchMode):
    """Within ``with``, label the result of every operation. `computed` layers are not entered."""

    def __init__(self, tracer: Tracer, computed: list[str]) -> None:
        super().__init__()
        self.tracer, self.computed = tracer, computed

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the pass is never compiled, and loading the compiler takes over a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        t, kwargs = self.tracer, kwargs or {}
        options = {key: value for key, value in kwargs.items() if key != "out"}
        tensors = _tensors((args, options))
        t.operation = func.overloadpacket.__name__.strip("_")
        if _ignores_values(func, t.operation):
            return func(*args, **kwargs)
        if len(t.fixed(*tensors)) == len(tensors):
            result = func(*args, **kwargs)
            if any(map(t.is_given, tensors)):
                t.note_given(_tensors(result))
            return result
        if weight := pointwise.offset_weight(t, args, options):
            t.name_weight(result := func(*args, **kwargs), weight)
            return result
        # The rule comes first, since the operation may overwrite what it reads.
        labels = self._labels(func, args, options, tensors)
        result = func(*args, **kwargs)
        for x in _tensors(result)[: None if isinstance(labels, int) else 1]:
            if x.numel():
                t.label(x, labels)
        return result

    def _labels(self, func: Any, args: Any, options: Any, tensors: list[Any]) -> Labels | int:
        t = self.tracer
        weights = list(filter(None, map(t.weight, tensors)))
        if not all(x.numel() for x in tensors) and t.operation != "cat":
            t.idle |= {weight.name for weight in weights}  # as in an expert that no token chose
            return t.labels(args[0]) if t.operation.startswith("index_") else ZERO
        for layer in self.computed:
            if any(not layer or weight.name.startswith(f"{layer}.") for weight in weights):
                return t.unknown(tensors, COMPUTED.format(layer), layer=layer)
        try:
            return _apply_rule(t, func, args, options)
        except NotUnderstood as failure:
            doubt = str(failure)
        except (IndexError, RuntimeError, TypeError, ValueError):
            doubt = ""  # a rule that trips over an unusual use has not understood it either
        layer = t.layers[-1][0]
        reader = {"layer": layer} if layer in self.computed else {}
        return t.unknown(tensors, doubt or f"the search has no rule for this {t.says}", **reader)


def _apply_rule(t: Tracer, func: Any, args: Any, options: Any) -> Labels | int:
    name = t.operation
    if name in RULES:
        return RULES[name](t, *args, **options)
    if name == "zero":
        return ZERO
    if name == "fill" and not t.is_labelled(args[1]):
        return FIXED
    if name in CHOOSING:
        t.pin([t.labels(args[0])], routes=name == "topk")
        return FIXED
    if name in movements.COPYING:
        return movements.copy_about(t, func, args, options)
    if any(each in name for each in movements.SPATIAL):
        return movements.over_positions(t, func, args, options)
    if pointwise.is_pointwise(func, name):
        return pointwise.pointwise(t, func, args, options)
    raise NotUnderstood


def _tensors(values: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(values) if torch.is_tensor(x)]


def _ignores_values(func: Any, name: str) -> bool:
    is_view = func.is_view or torch.Tag.inplace_view in func.tags or name.startswith("unsafe_")
    return is_view or name.endswith("_like") or name.startswith(("new_", "sym_", "is_"))
