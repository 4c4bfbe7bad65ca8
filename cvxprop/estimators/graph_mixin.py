"""What every estimator that is fitted on a graph of its rows shares, whatever its targets are."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cvxprop.estimators.base import parameters
from cvxprop.estimators.neighborhood import Neighborhood
from cvxprop.graphs.graph import Graph
from cvxprop.labels.suggestions import suggest
from cvxprop.support.checks import warn_if_reordered


@parameters
class GraphMixin:
    """The arguments that describe a graph. Its `_neighborhood` extends an answer to new rows."""

    graph: Any = "knn"
    n_neighbors: int = 10
    metric: str = "euclidean"
    length_scale: Any = None
    solver: str | None = None

    def _fit_graph(self, X: Any, y: Any) -> tuple[Graph, pd.Index | None]:
        """The graph, and the names to match `y` with: only a precomputed graph goes by name."""
        self._neighborhood, graph = self._build_graph(X)
        if self._neighborhood.points is None:
            return graph, graph.nodes
        warn_if_reordered(X, y)
        return graph, None

    def _build_graph(self, X: Any) -> tuple[Neighborhood, Graph]:
        return Neighborhood.fit(self, X)

    def _suggest(self, count: int) -> np.ndarray:
        check_is_fitted(self)
        return suggest(getattr(self, "problem_", None), count)

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.graph, str) and self.graph == "precomputed"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transduction_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.pairwise = self._is_precomputed or np.array_equal(
            self.metric, "precomputed"
        )
        return tags
