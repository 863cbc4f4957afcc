"""Finding a site's family by experiment: try a member of each, and keep those that pass."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from gaugelib.geometry.families import Block, Family, family
from gaugelib.networks.outputs import error, floats_in
from gaugelib.networks.symmetry.actions import (
    Map,
    Obstacle,
    Plan,
    Weights,
    apply,
    is_monomial,
    multiplier,
)
from gaugelib.networks.symmetry.experiments import Place, Replay
from gaugelib.networks.symmetry.heads import Heads, find_heads, mixes_tokens, rotary_blocks
from gaugelib.networks.symmetry.plans import Planner

#: Trial gauges are this strong and this large, so that they reach any threshold or ceiling.
KAPPA, SCALE = 30.0, 1e4
#: A trial matrix is then half a gibibyte.
MAX_WIDTH = 8192
STEPS = {"permutation": "permutation", "diagonal": "diagonal", "signs": "diagonal"}
CENTERED = ["layernorm", "centered-rotation,shear"]


class Search:
    """The experiments at one place. `known` shares their results with other places."""

    def __init__(
        self, replay: Replay, place: Place, extra_layer: bool, known: dict[Any, Any] | None = None
    ) -> None:
        self.replay, self.place, self.extra_layer = replay, place, extra_layer
        self.known = {} if known is None else known
        self.node, self.d = replay.vectors[place].node, self.vector(place).shape[-1]
        planner = Planner(replay.wiring, self.node, self.d, extra_layer, replay.epsilons)
        self.planner, self.plans = planner, cache(planner.plans)

    def vector(self, place: Place) -> torch.Tensor:
        """Return what passed a place in the unedited model, with its features last."""
        return self.replay.vectors[place].values.movedim(self.replay.vectors[place].axis, -1)

    @cached_property
    def heads(self) -> dict[str, Heads]:
        return find_heads(self.planner)

    def doubt(self) -> str:
        """Say why no experiment here would mean anything, if that is so."""
        if self.node not in self.replay.wiring.sources:
            return "autograd shows no path from this vector to the outputs"
        if not self.vector(self.place).any():
            return "the vector is zero on these inputs"
        if self.d > MAX_WIDTH and not self._is_output():
            return f"matrices are tried in at most {MAX_WIDTH:,} dimensions"
        if blind := self._blind_spot():
            return blind
        written = self.replay.wiring.sources[self.node]
        if written and not (self.plans("diagonal") or self.heads or self._is_output()):
            return "it is joined or flattened from narrower vectors; try the layers that write them"
        # The test has to pass with no change, and to fail with a bad one.
        if "repeatable" not in self.known:
            self.known["repeatable"] = self._unnoticed(None)
        if not self.known["repeatable"]:
            return "the model gives two results for the same inputs"
        if self._unnoticed(lambda h: h + h.abs().max() * torch.randn_like(h)):
            return "on these inputs the outputs do not depend on this vector"
        if self.extra_layer and self.place[1] == "input" and self._goes_round():
            return (
                "a skip or another layer reads it too, and an extra layer here would not reach "
                "them; name the layer whose output it is"
            )
        return ""

    def _blind_spot(self) -> str:
        """Name what works on this vector and could not be edited, or could not have objected."""
        wiring = self.replay.wiring
        writers = wiring.space(self.node, through=True)
        readers = wiring.downstream(self.node, through=True)
        near = readers if self.extra_layer else wiring.ordered(writers | {*wiring.reading(writers)})
        if self._is_output():
            return ""
        for op in near:
            if op.kind == "computed":
                return (
                    f"{op.layer!r} computes its weight from others; make the weight plain first, "
                    "with torch's remove_parametrizations, remove_weight_norm, "
                    "remove_spectral_norm or prune.remove"
                )
        nodes = [op.node for op in wiring.ordered(writers)] + wiring.between(writers)
        return next((self.replay.idle[node] for node in nodes if node in self.replay.idle), "")

    def _goes_round(self) -> bool:
        """Say whether the tensor that enters the layer has other readers as well."""

        def spoil_for_the_others(h: torch.Tensor) -> torch.Tensor:
            own = h.clone()
            h += own.abs().max() * torch.randn_like(h)
            return own

        edge = self.node.next_functions[0]  # our node is a copy, made for this layer alone
        shared = sum(edge in node.next_functions for node in self.replay.wiring.nodes) > 1
        return shared or not self._unnoticed(spoil_for_the_others)

    def _unnoticed(self, change: Map | None) -> bool:
        try:
            return bool(self.replay.check(self.replay.weights, [self.place], change))
        except Obstacle:
            return False

    def _is_output(self) -> bool:
        return any(
            map(self.replay.vectors[self.place].values.equal, floats_in(self.replay.outputs))
        )

    def family(self) -> Family:
        """Return the largest family that passes."""
        if self._is_output():
            return family("identity", self.d)
        if blocks := self._head_blocks():
            return Family(self.d, blocks)
        shifts = next((s for s in ("any", "ones") if self._shifts(s)), "none")
        return family(self._kinds(shifts), self.d, shifts=shifts)

    def _kinds(self, shifts: str) -> str:
        wiring = self.replay.wiring
        nodes = wiring.between(wiring.space(self.node))
        attends = not self.extra_layer and any(map(mixes_tokens, nodes))
        centered = shifts == "ones" or any("LayerNorm" in node.name() for node in nodes)
        if not self.extra_layer and any(plan.norms for plan in self.plans("dense")):
            streams = CENTERED if centered else ["orthogonal"]  # first, since each try is slow
            if found := next(filter(self._holds, streams), None):
                return found
        small = [k for k in STEPS if not (attends and k == "permutation") and self._holds(k)]
        # A family can exist only if the smaller ones inside it do.
        larger = ["general"] * (len(small) == 3) + CENTERED * centered
        larger += ["orthogonal"] * ({"signs", "permutation"} <= set(small))
        larger = larger * ("permutation" in small) + ["shear"] * (
            centered and "diagonal" not in small
        )
        if found := next(filter(self._holds, larger), None):
            return found
        return ",".join(small[::-1]).replace("signs,diagonal", "signed-diagonal") or "identity"

    def _head_blocks(self) -> tuple[Block, ...]:
        found: tuple[Block, ...] = ()
        for name, (blocks, gauge, shift) in self.heads.items():
            options = [blocks, *(rotary_blocks(blocks) if name == "keys" else ())]
            if name == "keys":  # leaving out the queries must fail, or passing would prove nothing
                parts = [
                    (c, tuple(x for x in legs if x.role == "writes")) for c, legs in gauge.parts
                ]
                if not self.extra_layer and self._passes(
                    [Plan(tuple(parts))], Family(self.d, blocks)
                ):
                    continue
            for option in options:
                if self._passes([gauge], Family(self.d, option)):
                    shifted = tuple(replace(block, shifts="any") for block in option)
                    allowed = self._passes([shift], Family(self.d, shifted), shift=True)
                    found += shifted if allowed else option
                    break
        return found

    def _holds(self, name: str) -> bool:
        return self._passes(self.plans(STEPS.get(name, "dense")), family(name, self.d))

    def _shifts(self, shifts: str) -> bool:
        return self._passes(self.plans("shift"), family("identity", self.d, shifts=shifts), True)

    def _passes(self, plans: list[Plan], tried: Family, shift: bool = False) -> bool:
        """Say whether one of the plans carries out every trial member of a family."""
        for plan in plans:
            if (key := (plan, tried, shift)) not in self.known:
                # Other places in the same space would make the same experiment, so watch them too.
                places = self._neighbours
                for member in _members(tried, shift):
                    D, t = (None, member) if shift else (member, None)
                    try:
                        places = self._moved(apply(plan, member, self.replay.weights), D, t, places)
                    except Obstacle:
                        places = []
                    if not places:
                        break
                self.known[key] = places
            if self.place in self.known[key]:
                return True
        return False

    @cached_property
    def _neighbours(self) -> list[Place]:
        wiring, vectors = self.replay.wiring, self.replay.vectors
        space = set() if self.extra_layer else wiring.space(self.node, through=True)
        near = [p for p in self.replay.places if space & wiring.sources.get(vectors[p].node, set())]
        return [self.place, *(p for p in near if self.vector(p).shape[-1] == self.d)]

    def _moved(
        self, weights: Weights, D: torch.Tensor | None, t: torch.Tensor | None, places: list[Place]
    ) -> list[Place]:
        """Check the outputs, and return the places whose h has become D h + t."""
        linear = torch.clone if D is None else multiplier(D)

        def gauged(h: torch.Tensor) -> torch.Tensor:
            return linear(h) if t is None else linear(h) + t

        seen = self.replay.check(weights, places, gauged if self.extra_layer else None)
        return [p for p in seen if error(seen[p], gauged(self.vector(p))) <= self.replay.tolerance]

    def realise(self, D: torch.Tensor, t: torch.Tensor | None) -> Weights:
        """Return weights under which h becomes D h + t, or raise the first Obstacle met.

        It leaves the edits that it made in `steps`.
        """
        gauges, shifts = ([getattr(h, f) for h in self.heads.values()] for f in ("gauge", "shift"))
        merged = [
            [Plan(sum((p.parts for p in each), ()))] * bool(each) for each in (gauges, shifts)
        ]
        routes = [[(merged[0] + self.plans("dense"), D, D)]]
        if is_monomial(D):  # one factor at a time, since each may need other weights
            order, signed = D.sign().abs(), D.sign()
            signs, sizes = (M.sum(dim=1).diag() for M in (signed, D.abs()))
            steps = [
                ("permutation", order, order),
                ("diagonal", signs, signed),
                ("diagonal", sizes, D),
            ]
            identity = torch.eye(self.d).to(D)
            route = [(self.plans(s), M, total) for s, M, total in steps if not M.equal(identity)]
            routes.insert(len(merged[0]), route)
        obstacles = []
        for route in routes:
            try:
                weights, self.steps = self.replay.weights, list[tuple[Plan, torch.Tensor]]()
                for plans, M, total in route:
                    weights = self._step(plans, M, weights, total, None)
                if t is not None and t.any():
                    weights = self._step(merged[1] + self.plans("shift"), t, weights, D, t)
                return weights
            except Obstacle as obstacle:
                obstacles.append(str(obstacle))
        raise Obstacle(obstacles[0])

    def _step(
        self, plans: list[Plan], change: torch.Tensor, before: Weights, D: torch.Tensor, t: Any
    ) -> Weights:
        obstacles = []
        for plan in plans:
            try:
                if self._moved(weights := apply(plan, change, before), D, t, [self.place]):
                    self.steps.append((plan, change))
                    return weights
                obstacles.append("no edit of the weights before it gives the vector that change")
            except Obstacle as obstacle:
                obstacles.append(str(obstacle))
        raise Obstacle(obstacles[0] if obstacles else self._why_no_plan())

    def _why_no_plan(self) -> str:
        wiring = self.replay.wiring
        writers = set() if self.extra_layer else wiring.space(self.node)
        for op in wiring.ordered(writers) + wiring.downstream(self.node):
            if op.channelwise:
                return f"{op.layer!r} treats each coordinate by itself, and cannot mix them"
        return "nothing that writes it has weights for such a change"


def _members(tried: Family, shift: bool) -> Iterator[torch.Tensor]:
    """Yield members that between them disturb every coordinate, in both directions."""
    rng = np.random.default_rng(0)
    if shift:
        t = torch.from_numpy(tried.draw_shift(rng) * SCALE**0.5)
        yield from (t, -t)
        return
    for draw in range(1 if tried.d > 16 else 3):  # few coordinates leave room for luck
        if tried.kinds == {"permutation"} and not draw:
            D, cycle = np.zeros((tried.d, tried.d)), rng.permutation(tried.d)
            D[cycle, np.roll(cycle, 1)] = 1
        else:
            D = tried.draw(KAPPA, rng)
        scalable = tried.kinds <= {"general", "diagonal"} and tried.blocks[0].size == tried.d
        yield torch.from_numpy(D * (SCALE if scalable else 2 if "layernorm" in tried.kinds else 1))
        if tried.kinds == {"signs"}:
            yield torch.from_numpy(-D)
