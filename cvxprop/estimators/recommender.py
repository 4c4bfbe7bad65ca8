"""Ratings by relation propagation over users and items."""

from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances

from cvxprop.core.solve.solving import solve
from cvxprop.estimators.base import parameters
from cvxprop.estimators.ratings import Recommender
from cvxprop.formulations.relation import RelationPropagation
from cvxprop.graphs.builders import neighbor_matrix, neighbor_weights
from cvxprop.numerics.neighbors import nearest, unit_rows
from cvxprop.support.checks import Matrix, as_array, as_choice, as_count, as_number
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory


@parameters
class RelationRecommender(Recommender):
    """Predicts ratings by propagating them over the product of a user graph and an item graph.

    With `A` the Kronecker product of the two graphs' normalised weights, it solves the problem
    `RelationPropagation` for the users x items matrix `F`::

        minimise  vec(F)'(I - A) vec(F)   subject to  F = the known values, where there are any

    Parameters
    ----------
    $shrinkage
    setup : {"residuals", "thesis"}, default="residuals"
        With "residuals", the known values are what the user and item biases leave of each rating,
        and users and items are compared by the cosines of those. "thesis" is Wu's set-up: the
        training users' whole rows are known, with 0 for "not rated", users are compared by an RBF
        kernel, and items by the cosines of their features. It only ranks items, and only for the
        other users.
    n_neighbors : int, default=20
        For "residuals", the number of neighbours of each user and each item.
    self_weight : float, default=10.0
        For "residuals", the weight that links each user and each item to itself.
    feature_weight : float, default=0.25
        For "residuals", the share that `item_features` have in the cosine of two items.
    kernel_width : float, default=1.0
        For "thesis", the width of the users' kernel, in units of their mean distance.
    n_components : int, tuple of two int or None, default=(20, 20)
        For "thesis", the numbers of eigenvectors of the user and item graphs that are kept.
    $solver
    tol : float, default=0.01
        The tolerance of the solve, as for `Problem.solve`.

    Attributes
    ----------
    $rating_attributes
    $problem_

    References
    ----------
    $wu
    See section 3.3.

    Examples
    --------
    >>> ratings = [("ann", "x", 5), ("ann", "y", 1), ("bo", "x", 5), ("bo", "y", 1), ("bo", "z", 4)]
    >>> RelationRecommender().fit(ratings).recommend("ann")["item"].tolist()
    ['z']
    """

    setup: str = "residuals"
    n_neighbors: int = 20
    self_weight: float = 10.0
    feature_weight: float = 0.25
    kernel_width: float = 1.0
    n_components: Any = (20, 20)
    solver: str | None = None
    tol: float = 1e-2

    def fit(
        self,
        ratings: pd.DataFrame,
        item_features: pd.DataFrame | None = None,
        training_users: Any = None,
    ) -> Self:
        """Learn from a table of ratings, and from the items' features if there are any.

        Parameters
        ----------
        ratings : DataFrame or list of tuple
            The columns `user`, `item` and `rating`. A user may rate an item only once.
        item_features : DataFrame, optional
            A row of numbers for each item, indexed by its id. It may hold items that nobody has
            rated. `setup="thesis"` needs it.
        training_users : list-like, optional
            For `setup="thesis"`, the users whose rows count as known. By default they are the more
            active half.

        Returns
        -------
        self
            The fitted recommender.
        """
        as_choice(self.setup, "setup", ("residuals", "thesis"))
        if item_features is not None and not (
            isinstance(item_features, pd.DataFrame) and item_features.index.is_unique
        ):
            raise InputError(
                "item_features must be a DataFrame with one row per item, indexed by it."
            )
        self._read_ratings(ratings, None if item_features is None else item_features.index)
        shape = (len(self.users_), len(self.items_))
        work = f"Propagating over {shape[0]:,} users x {shape[1]:,} items"
        require_memory(110 * shape[0] * shape[1], work, "Drop the rarest users or items.")
        features = None
        if item_features is not None:
            if not self.items_[self._items].isin(item_features.index).any():
                raise InputError("The index of item_features names no rated item.")
            features = as_array(
                item_features.reindex(self.items_, fill_value=0), "item_features", 2
            )
        if self.setup == "thesis":
            self._fit_thesis(features, training_users)
        else:
            self._fit_residuals(features)
        return self

    def _rate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        if self.setup == "residuals":
            return self._biases(users, items) + self.solution_.x[users, items]
        (low, high), scores = self.rating_range_, self.solution_.x
        least, spread = scores.min(axis=1)[users], np.ptp(scores, axis=1)[users]
        return low + (high - low) * (scores[users, items] - least) / np.where(
            spread > 0, spread, np.nan
        )

    def _fit_residuals(self, features: np.ndarray | None) -> None:
        residuals = self._ratings - self._biases(self._users, self._items)
        by_user = self._matrix(residuals)
        by_item = sp.csr_array(by_user.T)
        if features is not None:
            share = as_number(self.feature_weight, "feature_weight", 0, 1, closed="[]")
            parts = [
                (1 - share) ** 0.5 * unit_rows(by_item)[0],
                share**0.5 * unit_rows(features)[0],
            ]
            by_item = sp.hstack([sp.csr_array(part) for part in parts], format="csr")
        values = np.full(by_user.shape, np.nan)
        values[self._users, self._items] = residuals
        self.problem_ = RelationPropagation([self._links(by_user), self._links(by_item)], values)
        self.solution_ = solve(
            self.problem_, self.solver, self.tol
        )  # unreached cells keep their biases

    def _links(self, rows: Matrix) -> sp.csr_array:
        n = rows.shape[0]
        k = min(as_count(self.n_neighbors, "n_neighbors"), max(n - 1, 1))
        distances, indices = nearest(rows, k, "cosine")
        links = neighbor_matrix(neighbor_weights(distances, "cosine", "similarity"), indices, n)
        return sp.csr_array(
            (links + links.T) / 2 + as_number(self.self_weight, "self_weight") * sp.eye_array(n)
        )

    def _fit_thesis(self, features: np.ndarray | None, training_users: Any) -> None:
        if features is None:
            raise InputError('setup="thesis" compares items by their features: pass item_features.')
        rows = self._matrix(self._ratings)
        if training_users is None:
            counts = np.bincount(self._users)
            training = np.isin(
                np.arange(len(counts)), np.argsort(counts, kind="stable")[len(counts) // 2 :]
            )
        else:
            training = self.users_.isin(training_users)
        if not training.any():
            raise InputError("training_users names no user of ratings.")
        distances = euclidean_distances(rows)
        width = as_number(self.kernel_width, "kernel_width") * (distances.mean() or 1.0)
        similarities = [np.exp(-((distances / width) ** 2)), cosine_similarity(features).clip(0)]
        values = np.where(training[:, None], rows.toarray(), np.nan)
        self.problem_ = RelationPropagation(similarities, values, n_components=self.n_components)
        self.solution_ = solve(self.problem_, self.solver, self.tol)
