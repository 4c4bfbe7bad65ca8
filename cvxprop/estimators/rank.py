"""Multi-label ranking by rank propagation."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from cvxprop.estimators.base import checked_features, parameters
from cvxprop.estimators.ranker import LabelRanker
from cvxprop.formulations.rank import Loss, RankPropagation
from cvxprop.graphs.builders import read_length_scale, scaled_squared_distances
from cvxprop.numerics.neighbors import unit_rows
from cvxprop.numerics.selection import strongest
from cvxprop.support.checks import Matrix, as_array, as_choice, as_count, check_nonnegative
from cvxprop.support.errors import InputError


@parameters
class RankPropagationClassifier(LabelRanker):
    """Ranks a row's labels by the chain closest to its neighbours' chains; see `RankPropagation`.

    `kernel` is "cosine" (clipped at 0), "rbf", "precomputed", or a function of the queries and the
    labelled rows. Each query keeps its `n_neighbors` most similar, or all for None.

    >>> model = RankPropagationClassifier().fit([[1, 0], [0, 1]], [[1, 1, 0], [0, 0, 1]])
    >>> model.predict([[5, 1]])
    array([[1, 1, 0]])
    """

    loss: Loss = "l1"
    a: float = 1.0
    b: float = 10.0
    form: str = "sdp"
    kernel: Any = "cosine"
    n_neighbors: int | None = 30
    length_scale: Any = None
    solver: str | None = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the labelled rows. `problem_` is the problem of a query that resembles them all."""
        points = checked_features(self, X, fitting=True)
        labels = self._read_labels(y, points.shape[0])
        self._known = labels.known
        if not callable(self.kernel):
            as_choice(self.kernel, "kernel", ("cosine", "rbf", "precomputed"))
        if self.n_neighbors is not None:
            as_count(self.n_neighbors, "n_neighbors")
        if self.kernel == "precomputed" and points.shape[0] != points.shape[1]:
            raise InputError(f"A precomputed kernel must be square, not {points.shape}.")
        self._points, sets = points[self._known], labels.members[self._known]
        if self.kernel == "rbf":
            self._scales = read_length_scale(self.length_scale, self._points)
        elif self.kernel == "cosine":
            self._points = unit_rows(self._points)[0]
        self._set_sizes = sets.sum(axis=1)
        options: dict[str, Any] = {"loss": self.loss, "a": self.a, "b": self.b, "form": self.form}
        self.problem_ = RankPropagation(np.ones(len(sets)), sets, **options)
        return self

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        queries = checked_features(self, X, fitting=False)
        total, step, counts = queries.shape[0], self.problem_._queries_per_chunk, []

        def chunks() -> Iterator[Matrix]:
            for start in range(0, total, step):
                weights = self._weights(queries[start : start + step])
                sums = weights.sum(axis=1)
                usual = np.full(len(sums), self._set_sizes.mean())
                counts.append(np.divide(weights @ self._set_sizes, sums, out=usual, where=sums > 0))
                yield weights

        scores = self.problem_._score_chunks(chunks(), total, self.solver, self.n_jobs)
        return scores, np.concatenate(counts)

    def _weights(self, queries: Matrix) -> Matrix:
        if callable(self.kernel):
            weights = as_array(self.kernel(queries, self._points), "kernel(X, examples)", 2)
            if weights.shape != (queries.shape[0], len(self._set_sizes)):
                raise InputError("kernel must return a row per query and a column per example.")
        elif self.kernel == "precomputed":
            weights = as_array(queries[:, self._known], "X")
        elif self.kernel == "rbf":
            exponents = scaled_squared_distances(queries, self._points, self._scales)
            weights = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
        else:
            weights = as_array(unit_rows(queries)[0] @ self._points.T, "X").clip(0)
        check_nonnegative(weights, "kernel")
        return weights if self.n_neighbors is None else strongest(weights, self.n_neighbors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
