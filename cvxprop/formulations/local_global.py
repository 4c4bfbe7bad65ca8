"""Local and global consistency: smooth on the graph, and close to the labels everywhere.

Labels are not clamped, so a wrong one can be outvoted. `F` fades with the distance from the
labels, and the scores are its rows scaled to sum to 1.
"""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.solution import Certificate
from cvxprop.formulations.graph_problem import REFERENCE_TOL, GraphProblem, quadratic_energy
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import LaplacianSystem, Result
from cvxprop.numerics.laplacian.goals import UNDERFLOW
from cvxprop.support.checks import as_number
from cvxprop.support.labels import UNKNOWN


class LocalGlobal(GraphProblem):
    """Minimise `sum_e w_e ||F_i/sqrt(d_i) - F_j/sqrt(d_j)||^2 + mu ||F - Y||^2`.

    `mu = (1 - alpha) / alpha`, and `x` is `F`, `n x k`. The certificate bounds the error of both
    `x` and the scores, however small a row of `F` is.

    >>> cx.LocalGlobal(path, ["a", None, None, "b", None], alpha=0.5).solve().labels.tolist()
    ['a', 'a', 'b', 'b', 'b']
    """

    def __init__(
        self, graph: Any, y: Any, *, alpha: float = 0.99, unlabeled: Any = UNKNOWN
    ) -> None:
        self.alpha = as_number(alpha, "alpha", 0, 1)
        self.mu = (1 - self.alpha) / self.alpha
        super().__init__(graph, y, unlabeled=unlabeled)

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.targets.shape, name="x")
        smoothness = quadratic_energy(F, self.graph.laplacian(normalized=True))
        return cp.Problem(cp.Minimize(smoothness + self.mu * cp.sum_squares(F - self.targets)))

    def scores(self, x: np.ndarray) -> np.ndarray:
        """The rows of `F`, scaled to sum to 1."""
        sums = np.einsum("ij->i", np.abs(x))
        return x / np.where(sums > 0, sums, 1.0)[:, None]

    def certify(self, x: np.ndarray) -> Certificate:
        """A bound on the largest error in `x` and in its scores."""
        exact, bound = self._from_system(self._system().solve(REFERENCE_TOL))
        reached = ~self._unreached_at(exact)
        score_error = np.abs(self.scores(x) - self.scores(exact))[reached].max()
        return Certificate(max(np.abs(x - exact).max(), score_error) + bound)

    @cached_property
    def _root_degrees(self) -> np.ndarray:
        """`sqrt(d)` in units of the largest, and 1 on isolated nodes."""
        roots = np.sqrt(self.graph.degrees)
        return np.where(roots > 0, roots / (roots.max() or 1.0), 1.0)[:, None]

    def _system(self) -> LaplacianSystem:
        """The optimality conditions for `V = F / sqrt(d)`: `(L + mu D) V = mu sqrt(d) Y`."""
        degrees = self.graph.degrees
        fixed = self.unreached | (degrees == 0)
        values = self.targets * (
            np.where(fixed, 1.0, self.mu / (1 + self.mu))[:, None] / self._root_degrees
        )
        return LaplacianSystem(
            self.graph._structure, self.mu * degrees, fixed, values, relative=True
        )

    def _from_system(self, result: Result) -> tuple[np.ndarray, float]:
        """`F`, and the bound on it and its scores that the system's row-relative bound gives."""
        F = result.x.clip(0) * self._root_degrees
        on_scores = result.bound / (1 - result.bound) if result.bound < 1 else np.inf
        return F, on_scores * max(1.0, np.einsum("ij->i", F).max())

    def _unreached_at(self, x: np.ndarray) -> np.ndarray:
        return self.unreached | (np.einsum("ij->i", np.abs(x)) < UNDERFLOW)

    def _objective(self, x: np.ndarray) -> float:
        roots = np.sqrt(self.graph.degrees)
        smoothness = edge_energy(self.graph.weights, x / np.where(roots > 0, roots, 1.0)[:, None])
        misfit = x - self.targets
        return smoothness + self.mu * np.einsum("ij,ij", misfit, misfit)

    def _shape(self) -> tuple[int, ...]:
        return self.targets.shape
