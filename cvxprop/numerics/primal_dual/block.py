"""The problem for one column, or for all columns under the row norm.

    minimise  sum_e w_e phi(v_i - v_j) + sum_i weight_i psi_i(v_i / scale_i),   low <= v <= high.

Its dual variable `u` holds a slope of `phi` for each edge. With the steps `ratio / d_i` for the
nodes and `1 / (2 ratio)` for the edges, the primal-dual method converges for any `ratio`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.primal_dual.tables import Table

Point = tuple[np.ndarray, np.ndarray]  # v, with a row per node, and u, with a row per edge


@dataclass(frozen=True)
class Nodes:
    """Each entry's box, and its label loss: a position in `tables`, or -1 for none."""

    low: np.ndarray
    high: np.ndarray
    kinds: np.ndarray
    tables: list[Table]
    scales: np.ndarray
    weight: float

    @cached_property
    def groups(self) -> list[tuple[Table, tuple[np.ndarray, ...]]]:
        """Each table, with the rows and columns of its entries."""
        used = np.unique(self.kinds[self.kinds >= 0])
        return [(self.tables[kind], np.nonzero(self.kinds == kind)) for kind in used]

    def prox(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The proximal map of the box and the label losses."""
        moved = points.clip(self.low, self.high)
        for table, (rows, columns) in self.groups:
            scales = self.scales[rows]
            pull = steps[rows] * self.weight / scales**2
            moved[rows, columns] = scales * table.prox(points[rows, columns] / scales, pull)
        return moved

    def bounds(self, v: np.ndarray, forces: np.ndarray) -> tuple[float, float]:
        """Bounds on the label losses at `v`, and on the least of them plus `forces . v`."""
        least, loss = np.minimum(forces * self.low, forces * self.high), 0.0
        for table, entries in self.groups:
            scales = self.scales[entries[0]]
            loss += self.weight * table.above(v[entries] / scales).sum()
            slopes = -forces[entries] * scales / self.weight
            least[entries] = -self.weight * table.conjugate_above(slopes)
        return loss, least.sum()


@dataclass(frozen=True)
class Block:
    """`edge_loss` is a table for a single column, or the multiple of the row norm."""

    edges: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    edge_loss: Table | float
    nodes: Nodes

    @cached_property
    def inertia(self) -> np.ndarray:
        """The degrees; an isolated node may take a step of any length."""
        return np.where(self.degrees > 0, self.degrees, 1e-6 * self.nodes.weight)


def interleave(edges: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges reordered locally, so that two in a row seldom update the same node."""
    order, whole = np.arange(len(edges)), len(edges) // 256 * 256
    order[:whole] = order[:whole].reshape(-1, 16, 16).transpose(0, 2, 1).ravel()
    return edges[order].astype(np.uint32), weights[order]


class PlainSteps:
    """The steps in NumPy, which small problems use. `kernels.CompiledSteps` is its fast twin."""

    def __init__(self, block: Block) -> None:
        self._block = block
        m, n = len(block.weights), len(block.degrees)
        values = np.outer(block.weights, [1, -1]).ravel()
        self._gather = sp.csr_array((values, (block.edges.ravel(), np.arange(m).repeat(2))), (n, m))

    def set_ratio(self, ratio: float) -> None:
        """Choose the ratio of the primal to the dual step."""
        loss = self._block.edge_loss
        self._primal, self._dual = ratio / self._block.inertia, 0.5 / ratio
        if isinstance(loss, Table):
            self._corners = loss.dual_prox(self._dual)

    def step(self, point: Point) -> Point:
        """One primal-dual step."""
        block, (v, u) = self._block, point
        moved = block.nodes.prox(v - self._primal[:, None] * (self._gather @ u), self._primal)
        pushed = u + self._dual * self._differences(2 * moved - v)
        if isinstance(block.edge_loss, Table):
            return moved, np.interp(pushed, *self._corners)
        lengths = np.linalg.norm(pushed, axis=1, keepdims=True)
        return moved, pushed * (block.edge_loss / np.maximum(lengths, block.edge_loss))

    def advance(self, point: Point, anchor: Point, done: int, count: int) -> None:
        """Take `count` reflected steps in place, each drawn a little towards the anchor."""
        for taken in range(done, done + count):
            for part, moved, home in zip(point, self.step(point), anchor, strict=True):
                part[:] = ((taken + 1) * (2 * moved - part) + home) / (taken + 2)

    def edge_bounds(self, point: Point) -> tuple[float, float, np.ndarray]:
        """Upper bounds on the edge losses at `v` and their conjugates at `u`, and the forces."""
        block, (v, u) = self._block, point
        loss, differences = block.edge_loss, self._differences(v)
        if isinstance(loss, Table):
            losses, conjugates = loss.above(differences[:, 0]), loss.conjugate_above(u[:, 0])
            return block.weights @ losses, block.weights @ conjugates, self._gather @ u
        return loss * block.weights @ np.linalg.norm(differences, axis=1), 0.0, self._gather @ u

    def _differences(self, v: np.ndarray) -> np.ndarray:
        return v.take(self._block.edges[:, 0], axis=0) - v.take(self._block.edges[:, 1], axis=0)
