"""The harmonic function: each unlabelled node is the weighted mean of its neighbours.

Its score for a class is the chance that a random walk from it meets that class's labels first.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.solution import Certificate
from cvxprop.formulations.graph_problem import REFERENCE_TOL, GraphProblem, quadratic_energy
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.support.labels import UNKNOWN


class Harmonic(GraphProblem):
    """Minimise `sum_e w_e ||F_i - F_j||^2` subject to `F = Y` on the labelled nodes.

    `x` is `F`, `n x k`. Rows that no label reaches are pinned to the labelled class shares.

    >>> cx.Harmonic(path, ["a", None, None, None, "b"]).solve().scores[:, 1].round(2)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """

    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        super().__init__(graph, y, unlabeled=unlabeled)
        self.scale = self._mean_degree

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.targets.shape, name="x")
        pinned = self.labeled | self.unreached
        energy = quadratic_energy(F, self.graph.laplacian())
        return cp.Problem(cp.Minimize(energy), [F[pinned] == self._pins()[pinned]])

    def certify(self, x: np.ndarray) -> Certificate:
        """A bound on the largest error in `x`."""
        exact = self._system().solve(REFERENCE_TOL)
        return Certificate(np.abs(x - exact.x).max() + exact.bound)

    def _system(self) -> LaplacianSystem:
        """The optimality conditions, `L_uu F_u = W_ul Y_l`."""
        no_ground = np.zeros(self.graph.n_nodes)
        pinned = self.labeled | self.unreached
        return LaplacianSystem(self.graph._structure, no_ground, pinned, self._pins())

    def _objective(self, x: np.ndarray) -> float:
        return edge_energy(self.graph.weights, x)

    def _shape(self) -> tuple[int, ...]:
        return self.targets.shape
