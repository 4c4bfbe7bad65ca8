"""Multi-label ranking by rank propagation."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from cvxprop.estimators.base import checked_features, parameters
from cvxprop.estimators.label_sets import observed_means
from cvxprop.estimators.ranker import LabelRanker
from cvxprop.formulations.rank import CHUNK, Loss, RankPropagation, queries_per_chunk, score_queries
from cvxprop.graphs.builders import read_length_scale, scaled_squared_distances
from cvxprop.numerics.neighbors import unit_rows
from cvxprop.numerics.selection import strongest
from cvxprop.numerics.structure import weighted_means
from cvxprop.support.checks import Matrix, as_array, as_choice, as_count, check_nonnegative
from cvxprop.support.errors import InputError


@parameters
class RankPropagationClassifier(LabelRanker):
    """Rank propagation, which ranks a row's labels by the preferences of similar labelled rows.

    Each labelled row becomes a Markov chain `S_i` on the labels, which flows towards its own. For a
    query whose similarities to those rows are `w`, scaled to sum to 1, it solves the problem
    `RankPropagation`::

        minimise  sum_i w_i loss(S, S_i)   subject to  S >= 0, with columns that sum to 1

    The query's scores are the stationary vector of `S`, and sum to 1. `predict` gives it as many
    labels as the similar rows have on average. Unlabelled rows are not used. An unknown cell of a
    labelled row takes the commoner value among the similar rows.

    Parameters
    ----------
    loss : {"l1", "l2", "spectral"} or callable, default="l1"
        "l1" is the squared Frobenius norm of `S - S_i`, and "spectral" its squared spectral norm.
        "l2" minimises the largest eigenvalue of `sum_i w_i (S - S_i)'(S - S_i)`. A function gets
        `(S, S_i)` and returns a convex CVXPY expression. The weighted mean of the chains solves
        "l1" and "l2"; the others cost a generic solve for each query.
    a : float, default=1.0
        The preference between two labels that a row both has or both lacks.
    b : float, default=10.0
        The preference for a label that a row has over one that it lacks. It must exceed `a`.
    form : {"sdp", "compact"}, default="sdp"
        How "l2" is stated to a CVXPY solver: with a cone for each label set, or with one in all.
    kernel : {"cosine", "rbf", "precomputed"} or callable, default="cosine"
        The similarity of a query to a labelled row. Negative cosines count as 0. A function gets
        the queries and the labelled rows, and returns a matrix. With "precomputed", `X` holds each
        row's similarities to all the training rows.
    n_neighbors : int or None, default=30
        The number of most similar rows that each query keeps. None keeps them all.
    $length_scale
    $solver
    n_jobs : int, optional
        The number of joblib workers that share the queries that need a generic solve.

    Attributes
    ----------
    $label_names
    problem_ : RankPropagation
        The problem of a query that is equally similar to every labelled row.
    $features

    References
    ----------
    $wu
    See section 4.3.

    Examples
    --------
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
        """Keep the labelled rows and their labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, or their square matrix of similarities if the kernel is "precomputed".
        y : array-like of shape (n_samples, n_classes) or (n_samples,)
            A 0/1 label matrix, or one class a row. An unknown cell holds -1 or NaN.

        Returns
        -------
        self
            The fitted classifier.
        """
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
        observed = labels.observed[self._known]
        if len(partial := np.flatnonzero(~observed.all(axis=1))):
            parts = np.array_split(partial, 1 + len(partial) * len(sets) // CHUNK)
            places = np.flatnonzero(self._known)
            weights = (self._weights(points[places[rows]]) for rows in parts)
            votes = np.vstack([observed_means(each, sets, observed) for each in weights])
            sets[partial] = np.where(observed[partial], sets[partial], votes > 0.5)
        self._set_sizes = sets.sum(axis=1)
        options: dict[str, Any] = {"loss": self.loss, "a": self.a, "b": self.b, "form": self.form}
        self.problem_ = RankPropagation(np.ones(len(sets)), sets, **options)
        return self

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        queries = checked_features(self, X, fitting=False)
        total, step, counts = queries.shape[0], queries_per_chunk(self.problem_), []
        sizes = self._set_sizes

        def chunks() -> Iterator[Matrix]:
            for start in range(0, total, step):
                weights = self._weights(queries[start : start + step])
                counts.append(weighted_means(weights, sizes[:, None], sizes.mean())[:, 0])
                yield weights

        scores = score_queries(self.problem_, chunks(), total, self.solver, self.n_jobs)
        return scores, np.concatenate(counts)

    def _weights(self, queries: Matrix) -> Matrix:
        if callable(self.kernel):
            weights = as_array(self.kernel(queries, self._points), "kernel(X, examples)", 2)
            if weights.shape != (queries.shape[0], self._points.shape[0]):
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
