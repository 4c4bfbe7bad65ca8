"""The reduction of a quadratic energy on a graph to a Laplacian system."""

from functools import partial
from typing import Any

import numpy as np

from cvxprop.numerics.blocks import by_blocks, is_one_block
from cvxprop.numerics.laplacian.system import LaplacianSystem
from cvxprop.numerics.laplacian.walk import ROUNDING
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import Structure


class DirichletProblem:
    """Minimise, with `F = anchors` on the `boundary`,

        sum_e w_e ||s_i F_i - s_j F_j||^2 + sum_i pull_i ||F_i - anchors_i||^2 - 2 <sources, F>.

    In `V = s F`, for the positive `scales` `s`, that is `(L + diag(pull / s^2)) V = B`. A component
    with neither boundary nor pull *floats*: its `sources / s` must sum to zero, and of its many
    minimisers the one with `d'V = 0` is returned.
    """

    def __init__(
        self,
        structure: Structure,
        boundary: np.ndarray,
        pull: np.ndarray | float = 0.0,
        scales: np.ndarray | float = 1.0,
    ) -> None:
        self._structure, self._given = structure, (boundary, pull, scales)
        degrees, linked = structure.degrees, structure.degrees > 0
        scales = np.broadcast_to(scales, len(degrees))
        ground = pull / scales**2
        self._floating = ~structure.connected_to(boundary | (ground > 0))
        self._held = np.zeros(len(degrees), dtype=bool)  # at 0, one in each floating component
        if self._floating.any():
            self._held[structure.hubs] = self._floating[structure.hubs]
        given = boundary | self._held
        diagonal = np.where(given, np.inf, degrees + ground)
        # In units of the smallest scale, V underflows no sooner than F, and bounds its error.
        stretch = np.where(linked, scales / np.min(scales, where=linked, initial=np.inf), 1.0)
        self._stretch = None if (stretch == 1).all() else stretch[:, None]
        self._per_anchor = (stretch * np.where(boundary, 1.0, ground / diagonal))[:, None]
        self._per_source = (stretch / scales**2 / diagonal)[:, None]
        self._system = LaplacianSystem(structure, ground, given | ~linked)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the graph alone, and makes its own hierarchy."""
        return _of_weights, (self._structure.weights, *self._given)

    def minimize(
        self,
        tol: float,
        anchors: np.ndarray | None = None,
        sources: np.ndarray | None = None,
        start: np.ndarray | None = None,
        method: str = "auto",
        relative: bool = False,
        n_jobs: int | None = None,
    ) -> Result:
        """`F`, with the bound of `LaplacianSystem.solve`. Many columns are solved in blocks."""
        inputs = (anchors, sources, start)
        if anchors is None or not relative or is_one_block(anchors.shape[1], n_jobs):
            return by_blocks(partial(self._solve, tol, method, relative), inputs, n_jobs)
        means = anchors.mean(axis=1, keepdims=True)
        solve = partial(self._solve_beside, means, tol / (2 + tol), method)
        result = by_blocks(solve, (anchors, start), n_jobs)
        bound = 2 * result.bound / (1 - result.bound) if result.bound < 1 else np.inf
        return Result(result.x, bound, result.info)

    def _solve_beside(
        self, means: np.ndarray, tol: float, method: str, anchors: np.ndarray, start: Any
    ) -> Result:
        """Relative to the block's row sums plus its share of all columns'; twice those in all."""
        share = means * anchors.shape[1]
        start = None if start is None else np.hstack([start, start.sum(axis=1, keepdims=True)])
        result = self._solve(tol, method, True, np.hstack([anchors, share]), None, start)
        return Result(result.x[:, :-1], result.bound, result.info)

    def _solve(
        self, tol: float, method: str, relative: bool, anchors: Any, sources: Any, start: Any
    ) -> Result:
        values: Any = 0.0 if anchors is None else self._per_anchor * anchors
        if sources is not None:
            values = values + self._per_source * sources
        if start is not None and self._stretch is not None:
            start = start * self._stretch
        if self._floating.any():
            result = self._solve_floating(values, tol, start, method)
        else:
            result = self._system.solve(values, tol, start, method, relative)
        F = result.x if self._stretch is None else result.x / self._stretch
        return Result(F, result.bound, result.info)

    def _solve_floating(
        self, values: np.ndarray, tol: float, start: np.ndarray | None, method: str
    ) -> Result:
        """Solve with one node of each floating component at 0, and then centre the component."""
        structure, components = self._structure, self._structure.components
        if start is not None:
            start = start - (structure.component_means(self._held) @ start)[components]
        result = self._system.solve(values, tol / 2, start, method)
        means = structure.component_means(structure.degrees * self._floating) @ result.x
        rounding = 4 * np.sqrt(structure.size) * ROUNDING * max(result.x.max(), -result.x.min())
        return Result(result.x - means[components], 2 * result.bound + rounding, result.info)


def _of_weights(weights: Any, *rest: Any) -> DirichletProblem:
    return DirichletProblem(Structure(weights), *rest)
