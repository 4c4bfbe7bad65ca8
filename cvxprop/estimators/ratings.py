"""What every recommender shares: ids, the bias model, and `recommend`."""

from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cvxprop.estimators.base import parameters
from cvxprop.support.checks import as_array, as_count, as_number
from cvxprop.support.errors import InputError

_BIAS_SWEEPS = 20


@parameters
class Recommender(BaseEstimator):
    """Predicts a mean plus user and item biases, shrunk as if by `shrinkage` average ratings.

    A subclass improves on that for the users and items that it has seen.
    """

    shrinkage: float = 5.0

    def fit(self, ratings: pd.DataFrame) -> Self:
        """Learn from a table of ratings.

        Parameters
        ----------
        ratings : DataFrame or list of tuple
            The columns `user`, `item` and `rating`. A user may rate an item only once.

        Returns
        -------
        self
            The fitted recommender.
        """
        self._read_ratings(ratings)
        self._learn()
        return self

    def predict(self, pairs: Any) -> np.ndarray:
        """Predict the rating of each pair of a user and an item.

        Parameters
        ----------
        pairs : DataFrame or list of tuple
            The columns `user` and `item`. A pair with an id that `fit` did not see gets the mean
            rating, plus the bias of the other id.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The ratings, within `rating_range_`.
        """
        return self._unclipped(pairs).clip(*self.rating_range_)

    def recommend(self, user: Any, n: int = 10) -> pd.DataFrame:
        """List the best items that a user has not rated.

        Parameters
        ----------
        user : hashable
            The user's id. One that `fit` did not see gets the items of the highest bias.
        n : int, default=10
            The greatest number of items to list.

        Returns
        -------
        DataFrame
            The columns `item` and `rating`, with the best item first.
        """
        check_is_fitted(self)
        rated = self._items[self._users == self.users_.get_indexer([user])[0]]
        items = self.items_.delete(rated)
        ratings = self._unclipped(pd.DataFrame({"user": [user] * len(items), "item": items}))
        best = np.argsort(-ratings, kind="stable")[: as_count(n, "n")]
        return pd.DataFrame(
            {"item": items[best], "rating": ratings[best].clip(*self.rating_range_)}
        )

    def _learn(self) -> None:
        """Fit whatever goes beyond the biases."""

    def _rate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The ratings for positions in `users_` and `items_`; NaN leaves one to the biases."""
        return np.full(len(users), np.nan)

    def _read_ratings(self, ratings: Any, more_items: pd.Index | None = None) -> None:
        table = _with_columns(ratings, ["user", "item", "rating"], "ratings")
        self._ratings = as_array(table["rating"], "ratings['rating']", 1)
        if table[["user", "item"]].isna().any(axis=None):
            raise InputError("ratings has a row without a user or an item. Drop it.")
        if (repeated := table.duplicated(["user", "item"])).any():
            user, item, _ = table[repeated].astype(object).iloc[0]
            raise InputError(
                f"User {user!r} rates item {item!r} more than once. Keep one rating, for example "
                'with drop_duplicates(["user", "item"], keep="last").'
            )
        self._users, self.users_ = pd.factorize(table["user"].astype(object))
        self._items, self.items_ = pd.factorize(table["item"].astype(object))
        self.users_, self.items_ = self.users_.infer_objects(), self.items_.infer_objects()
        if more_items is not None:
            self.items_ = self.items_.append(more_items[~more_items.isin(self.items_)])
        self.rating_range_ = (float(self._ratings.min()), float(self._ratings.max()))
        self._fit_biases(as_number(self.shrinkage, "shrinkage"))

    def _fit_biases(self, shrinkage: float) -> None:
        def shrunk_means(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
            # One entry more than there are ids: position -1, for an unseen id, has no bias.
            counts = np.bincount(groups, minlength=size + 1)
            return np.bincount(groups, values, size + 1) / (counts + shrinkage)

        self._mean = self._ratings.mean()
        centred, self._user_bias = self._ratings - self._mean, np.zeros(len(self.users_) + 1)
        for _ in range(_BIAS_SWEEPS):
            rest = centred - self._user_bias[self._users]
            self._item_bias = shrunk_means(self._items, rest, len(self.items_))
            rest = centred - self._item_bias[self._items]
            self._user_bias = shrunk_means(self._users, rest, len(self.users_))

    def _biases(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._mean + self._user_bias[users] + self._item_bias[items]

    def _matrix(self, values: Any) -> sp.csr_array:
        """One value per rating, as a users x items array."""
        shape = (len(self.users_), len(self.items_))
        values = np.broadcast_to(values, len(self._ratings)).astype(float)
        return sp.csr_array((values, (self._users, self._items)), shape=shape)

    def _unclipped(self, pairs: Any) -> np.ndarray:
        check_is_fitted(self)
        table = _with_columns(pairs, ["user", "item"], "pairs")
        users, items = (
            self.users_.get_indexer(table["user"]),
            self.items_.get_indexer(table["item"]),
        )
        ratings, seen = self._biases(users, items), (users >= 0) & (items >= 0)
        better = self._rate(users[seen], items[seen])
        ratings[seen] = np.where(np.isnan(better), ratings[seen], better)
        return ratings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # a table of ids and ratings, not of features
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _with_columns(table: Any, columns: list[str], name: str) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        try:
            return pd.DataFrame(list(table), columns=columns)
        except (TypeError, ValueError):
            raise InputError(
                f"{name} must be a DataFrame, or a list of ({', '.join(columns)})."
            ) from None
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"{name} has no column {missing[0]!r}. It needs {columns}: rename yours.")
    return table[columns]
