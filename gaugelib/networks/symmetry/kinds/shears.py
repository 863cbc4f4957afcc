"""h + 1 (w . h), where matrices read h and a skip takes it on to a LayerNorm.

The norm subtracts whatever lies along the ones, and the matrices can undo any shear. This is the
place of a post-norm block's input, when a matrix or a table writes it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from gaugelib.geometry.families import family
from gaugelib.geometry.validation import Floats
from gaugelib.networks.symmetry.actions import Leg, Weights
from gaugelib.networks.symmetry.kinds.classes import gather
from gaugelib.networks.symmetry.kinds.ignored import centred_only, centres_whole_vector
from gaugelib.networks.symmetry.kinds.matrices import General, sort_linear
from gaugelib.networks.symmetry.tracing.graph import Graph


@dataclass(eq=False)
class Shear(General):
    """I + 1 w^T."""

    kind = "shear"

    def _draw(self, size: int, kappa: float, rng: np.random.Generator) -> Floats:
        return family("shear", size).draw(kappa, rng)

    def narrowed(self, most: int) -> Self:
        return self  # the ones of a sample are not the norm's

    def dimension(self, weights: Weights) -> int:
        return self.shape[1] - self._unreached(weights, self._sides()[0])

    def balance(self, weights: Weights) -> bool:
        """Make what the readers take from the ones unrelated to the rest, and of average size.

        With Q their Gram matrix and e the unit vector along the ones, that makes e an eigenvector
        of Q, whose eigenvalue is the mean of the others.
        """
        Q, d = self._grams(weights)[1][0], self.shape[1]
        e = torch.full((d,), d**-0.5, dtype=torch.float64)
        along, across = e @ Q @ e, Q @ e - (e @ Q @ e) * e
        if not along > 1e-12 * Q.trace():
            return False  # they take nothing from the ones
        mean = (Q.trace() - along - across @ across / along) / (d - 1)
        change = ((mean / along).sqrt() - 1) * e - across / along
        if not change.norm() > 4 * weights.settled(self.legs) or not mean > 0:
            return False
        dual = (torch.eye(d).to(e) + torch.outer(change, e))[None]
        self._apply(weights, torch.linalg.inv(dual).mT, dual)
        return True

    def align(self, weights: Weights, target: Weights, legs: list[Leg], turned: set[Leg]) -> None:
        """Balancing left nothing."""


def find_shears(graph: Graph) -> list[Shear]:
    # Before a gain, what the norm ignores is no longer the ones.
    ignored = {step for step, route in centred_only(graph).items() if route and not route.gain}
    ends = [s for s in graph.steps if centres_whole_vector(s) or s in ignored and s.kind != "gain"]
    classes, free, usage, constants, _, normed = sort_linear(graph, ends=set(ends))
    reaching = classes.holding(wires for step in ends for wires in step.inputs)
    chosen = free & ~normed & (constants == 0) & reaching & classes.holding(graph.inputs_of("read"))
    widths = {len(step.out) for step in ends}
    found = [Shear(*each) for each in gather(graph, classes, chosen, usage, least=2)]
    return [gauge for gauge in found if gauge.shape[0] == 1 and gauge.shape[1] in widths]
