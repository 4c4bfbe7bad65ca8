"""The solution of a problem whose answer is a graph."""

from dataclasses import dataclass
from typing import Any

from cvxprop.core.solution import Solution
from cvxprop.graphs.graph import Graph


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphSolution(Solution):
    """The solution of `BMatching` or `LocallyLinear`.

    Attributes
    ----------
    graph : Graph
        The graph that `x` stands for.
    """

    graph: Graph

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {"graph": str(self.graph)}
