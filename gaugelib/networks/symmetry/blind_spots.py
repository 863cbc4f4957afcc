"""What a pass on these inputs could not have noticed, so that passing there would prove nothing."""

import torch
from torch.autograd.graph import GradientEdge

from gaugelib.networks.symmetry.heads import mixes_tokens
from gaugelib.networks.symmetry.wiring import Node, Wiring

REDUCING = ("Amax", "Amin", "MaxBackward0", "MinBackward0", "AdaptiveMaxPool", "Logsumexp")
MORE_TOKENS = "pass several different tokens, or steps, for each example"


def idle_nodes(wiring: Wiring, outputs: list[torch.Tensor]) -> dict[Node, str]:
    """Return the nodes that did no work on these inputs, each with the reason."""
    idle = dict.fromkeys(_idle_attention(wiring, outputs), "attention has nothing to choose from")
    for node in wiring.nodes:
        if node.name().startswith(REDUCING):
            before, which = node.next_functions[0]
            sizes = before._input_metadata[which].shape, node._input_metadata[0].shape
            if torch.Size(sizes[0]).numel() == torch.Size(sizes[1]).numel():
                idle[node] = "a maximum is taken over one position"
    # In its first step, a recurrent layer multiplies its weights by a state of zeros.
    dense = [op for op in wiring.cuts.values() if op.kind == "dense"]
    fed = {op.weight for op in dense if op.operand[0] is not None or _constant_input(op.node).any()}
    idle |= {
        op.node: f"{op.weight!r} multiplies only zeros" for op in dense if op.weight not in fed
    }
    return {node: f"on these inputs {reason}; {MORE_TOKENS}" for node, reason in idle.items()}


def _constant_input(node: Node) -> torch.Tensor:
    names = ("_saved_mat1", "_saved_self", "_saved_input")
    return next(getattr(node, name) for name in names if hasattr(node, name))


def _idle_attention(wiring: Wiring, outputs: list[torch.Tensor]) -> set[Node]:
    """With one token, or equal ones, the outputs have no gradient in the queries and keys."""
    edges = [
        (node, GradientEdge(*edge))
        for node in wiring.nodes
        if mixes_tokens(node) or node.name().startswith("Softmax")
        for edge in node.next_functions
        if edge[0] is not None
    ]
    if not edges:
        return set()
    outputs = [each for each in outputs if each.grad_fn]
    generator = torch.Generator().manual_seed(0)
    probes = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in outputs]
    slopes = torch.autograd.grad(
        outputs, [edge for _, edge in edges], probes, retain_graph=True, allow_unused=True
    )
    sizes = [0.0 if slope is None else float(slope.abs().max()) for slope in slopes]
    rounding = 1e-12 * max(sizes)
    return {node for (node, _), size in zip(edges, sizes, strict=True) if size <= rounding}
