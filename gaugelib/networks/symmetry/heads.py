"""Attention's heads, found by asking which coordinates each of its outputs depends on.

Two outputs of one head depend on the same queries and keys, but each on a value of its own. That
tells the three apart, however they are fused, interleaved or shared between heads.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch.autograd.graph import GradientEdge

from gaugelib.geometry.families import Block, Coordinates
from gaugelib.networks.symmetry.actions import Leg, Plan
from gaugelib.networks.symmetry.plans import Planner, written
from gaugelib.networks.symmetry.wiring import Node, Op, Wiring, operands

#: Some coordinates of what one op writes or reads.
Slot = tuple[Op, Coordinates]


class Heads(NamedTuple):
    """The values or keys at a site: a block for each head, and how to gauge and to shift them."""

    blocks: tuple[Block, ...]
    gauge: Plan
    shift: Plan


def mixes_tokens(node: Node) -> bool:
    """Say whether a node multiplies activations by activations, as attention does."""
    return "Attention" in node.name() or node.name().startswith("Bmm") and len(operands(node)) > 1


def find_heads(planner: Planner) -> dict[str, Heads]:
    """Return the ``values`` and the ``keys`` that lie at a site. Queries count as keys."""
    wiring = planner.wiring
    nearest = wiring.ordered(wiring.sources.get(planner.node, ()))
    readers = [op for op in wiring.downstream(planner.node) if op.kind == "dense"]
    products = [*filter(mixes_tokens, wiring.between(wiring.space(planner.node)))]
    if len(readers) != 1 or not products:
        return {}
    reader, size = readers[0], products[-1]._input_metadata[0].shape[-1]
    before = wiring.nodes.index(planner.node) < wiring.nodes.index(products[-1])
    here = nearest[0] if before else reader
    if planner.extra_layer and not before:
        return {}  # a linear layer reads the site, and can undo anything
    # Heads that share their values share their keys, and so one gauge.
    outputs, pairs = defaultdict(list), defaultdict(list)
    for start, value, pair in _trace_heads(wiring, reader, size):
        outputs[value].append((reader, tuple(range(start, start + size))))
        if pair:
            pairs[value].append(pair)
    sides = {
        "values": [([value], reading) for value, reading in outputs.items()],
        "keys": [
            ([*dict.fromkeys(k for _, k in g)], [*dict.fromkeys(q for q, _ in g)])
            for g in pairs.values()
        ],
    }
    found = {name: _at(planner, here, reader, groups) for name, groups in sides.items()}
    return {name: heads for name, heads in found.items() if heads.blocks}


def _trace_heads(wiring: Wiring, reader: Op, size: int) -> Iterator[tuple[int, Slot, list[Slot]]]:
    """Yield each head's first output, its values, and its queries and keys in either order."""
    edge = GradientEdge(*reader.operand)
    shape = edge.node._input_metadata[edge.output_nr].shape  # the features are on axis 1
    writers = [op for op in wiring.ordered(wiring.sources[edge.node]) if op.kind == "dense"]
    noise = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def needs(start: int, stop: int) -> set[tuple[int, int]]:
        probe = torch.zeros_like(noise)
        probe[:, start:stop] = noise[:, start:stop]
        ends = [GradientEdge(op.node, 0) for op in writers]
        grads = torch.autograd.grad([edge], ends, [probe], retain_graph=True)
        used = [g.movedim(1, 0).flatten(1).any(dim=1).nonzero()[:, 0].tolist() for g in grads]
        return {(i, j) for i, coordinates in enumerate(used) for j in coordinates}

    def slot(found: list[tuple[int, int]]) -> Slot:
        return writers[found[0][0]], tuple(j for _, j in found)

    for start in range(0, shape[1] if writers and size > 1 else 0, size):
        shared = needs(start, start + 1) & needs(start + 1, start + 2)
        own, both = sorted(needs(start, start + size) - shared), sorted(shared)
        if len(own) == size:
            pair = [slot(both[:size]), slot(both[size:])] if len(both) == 2 * size else []
            yield start, slot(own), pair


def _at(
    planner: Planner, here: Op, reader: Op, groups: list[tuple[list[Slot], list[Slot]]]
) -> Heads:
    """Make plans for the groups that touch the site: B on one side of each, B^-T on the other."""
    wiring, blocks, gauge, shift = planner.wiring, [], [], []
    for sides in groups:
        mine = [tuple(where for op, where in side if op is here) for side in sides]
        if here is not reader and not mine[0]:
            sides, mine = sides[::-1], mine[::-1]
        if not (copies := mine[here is reader]) or max(map(max, copies)) >= planner.d:
            continue
        legs, adding = [], []
        for role, side in zip(("writes", "reads"), sides, strict=True):
            for op, where in side:
                if op is reader:
                    legs.append(Leg(role, op.weight, op.reads, (where,)))
                    biases = wiring.beside(op, "bias")
                    adding += [legs[-1]._replace(role="subtracts", bias=bias) for bias in biases]
                elif not (planner.extra_layer and op is here):
                    legs += [Leg(role, *each, (where,)) for each in written(wiring, op)]
                    biases = wiring.beside(op, "bias") if role == "writes" else []
                    adding += [Leg("adds", bias, 0, (where,)) for bias in biases]
        blocks.append(Block(("general",), copies, () if here is reader else mine[1]))
        gauge.append((copies[0], tuple(legs)))
        shift.append((copies[0], tuple(adding)))
    return Heads(tuple(blocks), Plan(tuple(gauge)), Plan(tuple(shift)))


def rotary_blocks(blocks: tuple[Block, ...]) -> Iterator[tuple[Block, ...]]:
    """Yield the ways in which rotary embeddings may pair a head's first coordinates."""

    def part(kind: str, block: Block, order: list[int]) -> Block:
        sides = (block.copies, block.duals)
        copies, duals = (tuple(tuple(c[i] for i in order) for c in side) for side in sides)
        return Block((kind,), copies, duals)

    size = blocks[0].size
    for turned in range(2, size + 1, 2):
        halves = [i + step for i in range(turned // 2) for step in (0, turned // 2)]
        for order in (halves, [*range(turned)]):
            parts = [("rotary", order), ("general", [*range(turned, size)])]
            yield tuple(part(kind, b, where) for kind, where in parts if where for b in blocks)
