"""What the methods that label one graph have in common."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.classification import ClassificationProblem
from cvxprop.graphs.graph import as_graph
from cvxprop.support.checks import read_only
from cvxprop.support.labels import UNKNOWN
from cvxprop.support.memory import require_memory

_BYTES_PER_FACTOR_ENTRY = 32
REFERENCE_TOL = 1e-9  # of the solve that certifies a point found by other means


class GraphProblem(ClassificationProblem):
    """A classification problem on a graph: adds `graph`, and finds the `unreached` nodes.

    >>> class Soft(cx.GraphProblem):
    ...     def formulate(self):
    ...         F = cp.Variable(self.targets.shape, name="x")
    ...         fit = cp.sum_squares((F - self.targets)[self.labeled])
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(self.graph.incidence @ F) + fit))
    >>> Soft(path, ["a", None, None, "b", None]).solve().labels.tolist()
    ['a', 'a', 'b', 'b', 'b']
    """

    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        self.graph = self._adopt(graph, as_graph(graph))
        super().__init__(y, n_nodes=self.graph.n_nodes, nodes=self.graph.nodes, unlabeled=unlabeled)

    @cached_property
    def unreached(self) -> np.ndarray:
        """The nodes of components that hold no label."""
        return read_only(~self.graph._structure.connected_to(self.labeled))

    @property
    def _mean_degree(self) -> float:
        return float(self.graph.degrees.mean()) or 1.0

    def _pins(self) -> np.ndarray:
        """`Y`, with the labelled class shares on the unreached rows."""
        values = self.targets.copy()
        values[self.unreached] = self.shares
        return values

    def _check_generic_size(self, solver: str) -> None:
        entries = self.graph._structure.factor_entries * len(self.classes)
        require_memory(
            _BYTES_PER_FACTOR_ENTRY * entries + 1000 * self.graph.n_edges * len(self.classes),
            f"A generic solve on {self.graph.n_nodes:,} nodes",
            "Use a fast path (see explain()), or a smaller graph.",
        )

    def _facts(self) -> dict[str, Any]:
        return {"edges": f"{self.graph.n_edges:,}"} | super()._facts()


def quadratic_energy(F: cp.Expression, laplacian: sp.csr_array) -> cp.Expression:
    """`trace(F' L F)`, in a form that is DCP and runs no eigensolver."""
    return sum(cp.quad_form(F[:, c], laplacian, assume_PSD=True) for c in range(F.shape[1]))
