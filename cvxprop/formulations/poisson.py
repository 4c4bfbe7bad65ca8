"""Poisson learning: the labels are sources and sinks, and not clamped values.

With very few labels the harmonic function is flat except for a spike at each, and one class takes
nearly every node. Sources that sum to zero do not have that fault.
"""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.solution import Answer, Certificate
from cvxprop.formulations.graph_problem import REFERENCE_TOL, GraphProblem, quadratic_energy
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.support.checks import read_only
from cvxprop.support.labels import UNKNOWN


class Poisson(GraphProblem):
    """Minimise `sum_e w_e ||F_i - F_j||^2 / 2 - sum_l (Y_i - mean_l Y) . F_i`, with `d'F = 0`.

    The mean and the constraint are taken in each component. `x` and the scores are `F`, except
    that a component whose labels are of one class, where `F = 0`, scores 1 for it.

    >>> cx.Poisson(path, ["a", None, None, None, "b"]).solve().scores[:, 1].round(2) + 0
    array([-1. , -0.5,  0. ,  0.5,  1. ])
    """

    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        super().__init__(graph, y, unlabeled=unlabeled)
        self.scale = self._x_unit = 1 / self._mean_degree

    @cached_property
    def sources(self) -> np.ndarray:
        """On the labelled rows, `Y` minus the mean labelled row of their component."""
        sources = self.targets.copy()
        sources[self.labeled] -= self._label_means[self.graph.components[self.labeled]]
        return read_only(sources)

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.targets.shape, name="x")
        energy = quadratic_energy(F, self.graph.laplacian())
        work = cp.sum(cp.multiply(self.sources, F))
        centred = (
            self._averages(self.graph.degrees + (self.graph.degrees == 0)) @ F / self.scale == 0
        )
        return cp.Problem(cp.Minimize(energy / 2 - work), [centred])

    def scores(self, x: np.ndarray) -> np.ndarray:
        """`F`, plus 1 for the class of a component that has only one."""
        return x + (self._label_means == 1)[self.graph.components]

    def certify(self, x: np.ndarray) -> Certificate:
        """A bound on the largest error in `x`, where `tol` is relative to the largest entry."""
        exact = self._solve_system(REFERENCE_TOL)
        assert exact.certificate is not None
        bound = np.abs(x - exact.x).max() + exact.certificate
        return Certificate(bound, unit=exact.certificate.unit)

    def _averages(self, weights: np.ndarray) -> sp.csr_array:
        """The matrix that takes a weighted mean over each component."""
        components = self.graph.components
        totals = np.bincount(components, weights)
        shares = weights / np.where(totals > 0, totals, 1.0)[components]
        return sp.csr_array((shares, (components, np.arange(len(weights)))))

    @cached_property
    def _label_means(self) -> np.ndarray:
        return (self._averages(self.labeled * 1.0) @ self.targets).round(14)

    def _solve_system(
        self, tol: float, start: np.ndarray | None = None, method: str = "auto"
    ) -> Answer:
        """Solve `L F = sources` with one node of each component held at 0, then centre `F`."""
        degrees, components = self.graph.degrees, self.graph.components
        largest = np.zeros(components.max() + 1)
        np.maximum.at(largest, components, degrees)
        hubs = np.flatnonzero(degrees == largest[components])
        held = hubs[np.unique(components[hubs], return_index=True)[1]]
        fixed = self.unreached.copy()
        fixed[held] = True
        values = self.sources / np.where(degrees > 0, degrees, 1.0)[:, None]
        least_size = np.abs(values).max() / 2 or self.scale  # |L F| <= 2 d max|F|
        values[fixed] = 0.0
        system = LaplacianSystem(self.graph._structure, np.zeros(len(degrees)), fixed, values)
        start = None if start is None else start - start[held][components]
        result = system.solve(tol * least_size / 2, start, method)
        F = result.x - (self._averages(degrees) @ result.x)[components]
        return Answer(
            F, Certificate(2 * result.bound, unit=max(np.abs(F).max(), least_size)), result.info
        )

    def _objective(self, x: np.ndarray) -> float:
        work = np.sum(self.sources[self.labeled] * x[self.labeled])
        return edge_energy(self.graph.weights, x) / 2 - work

    def _shape(self) -> tuple[int, ...]:
        return self.targets.shape
