"""The weights that a pass did not use, and that a twin might therefore break."""

from torch import nn

from gaugelib.networks.copies import own_parameters
from gaugelib.networks.symmetry.tracing.graph import Axis, Graph


def find_unseen(model: nn.Module, graph: Graph, used: set[str]) -> list[str]:
    """Name the layers that the pass did not use, and any unused parameters of the others."""
    spare, unseen = _spare_names(model, used), []
    for layer, module in model.named_modules():
        own = dict(module.named_parameters(layer, recurse=False))
        own = {name: weight for name, weight in own.items() if weight.is_floating_point()}
        unused = [name for name in own if name not in used]
        if isinstance(module, nn.Embedding) or all(each.ndim == 1 for each in own.values()):
            unused = [name for name in unused if name not in spare]
        if layer and own and len(unused) == len(own):
            unseen.append(layer)
        else:
            unseen += [name for name in unused if not _adopt(graph, name, own)]
    return unseen


def _spare_names(model: nn.Module, used: set[str]) -> set[str]:
    """Hugging Face keeps a second name for a tied table or bias, which nothing reads."""
    weights = {name: weight for *_, name, weight in own_parameters(model)}
    in_use = {id(weight) for name, weight in weights.items() if name in used}
    spare = {name for name, weight in weights.items() if id(weight) in in_use}
    for layer, module in model.named_modules():
        ties = getattr(module, "_tied_weights_keys", None)  # these outlast a twin's untying
        if isinstance(ties, dict):
            spare |= {f"{layer}.{name}".lstrip(".") for name in ties.values()}
    return spare


def _adopt(graph: Graph, name: str, siblings: dict[str, nn.Parameter]) -> bool:
    """Let an unused bias move with its matrix, and an unused token with the one token beside it."""
    shape = siblings[name].shape
    axes = [axis for axis in graph.axes.values() if axis.name in siblings]
    if name.endswith(".bias"):
        alike = [a for a in axes if a.role in ("writes", "gain-out") and a.wires.shape == shape]
        is_settled = len(alike) <= 1
    else:  # such as a mask token, beside a class token
        tables = [a for a in axes if a.role == "table" and siblings[a.name].ndim > 1 < len(shape)]
        alike = [a for a in tables if siblings[a.name].numel() == shape.numel() == shape[-1]]
        is_settled = len(alike) == 1
    if is_settled and alike:
        graph.axes[name, -1, None, ""] = Axis(name, len(shape) - 1, None, "unused", alike[0].wires)
    return is_settled
