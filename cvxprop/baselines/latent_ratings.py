"""Rating baselines with latent classes, fitted by EM. Each predicts the mean rating."""

import numpy as np
import scipy.sparse as sp

from cvxprop.estimators.base import parameters
from cvxprop.estimators.ratings import Recommender
from cvxprop.support.checks import as_count, as_number


@parameters
class _LatentModel(Recommender):
    """The arguments and the probability tables of a model that is fitted by EM."""

    n_iter: int = 50
    smoothing: float = 0.3
    random_state: int = 0

    def _start(self, *shapes: tuple[int, ...]) -> list[np.ndarray]:
        """Random tables, whose last axis sums to 1."""
        generator = np.random.default_rng(self.random_state)
        return [generator.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes]

    def _shares(self, counts: np.ndarray) -> np.ndarray:
        counts = counts + as_number(self.smoothing, "smoothing")
        return counts / counts.sum(axis=-1, keepdims=True)


def _totals(groups: np.ndarray, size: int, weights: np.ndarray) -> np.ndarray:
    """The rows of `weights`, summed by group."""
    members = (np.ones(len(groups)), (groups, np.arange(len(groups))))
    return sp.csr_array(members, shape=(size, len(groups))) @ weights


@parameters
class AspectModel(_LatentModel):
    """Predicts ratings from a mixture of latent tastes, fitted by EM.

    The prediction for user `u` and item `i` is the mean rating `r` under::

        P(r | u, i) = sum_z P(z | u) P(r | z, i)

    Parameters
    ----------
    $shrinkage
    n_iter : int, default=50
        The number of EM steps.
    $em_parameters
    n_classes : int, default=5
        The number of tastes `z`.

    Attributes
    ----------
    $rating_attributes

    References
    ----------
    Hofmann and Puzicha, "Latent Class Models for Collaborative Filtering".

    Examples
    --------
    >>> AspectModel().fit([("ann", "x", 4), ("bo", "y", 4)]).predict([("ann", "y")])
    array([4.])
    """

    n_classes: int = 5

    def _learn(self) -> None:
        levels, rated = np.unique(self._ratings, return_inverse=True)
        users, items, z = len(self.users_), len(self.items_), as_count(self.n_classes, "n_classes")
        tastes, ratings = self._start((users, z), (items, z, len(levels)))
        for _ in range(as_count(self.n_iter, "n_iter")):
            posterior = tastes[self._users] * ratings[self._items, :, rated]
            posterior /= posterior.sum(axis=1, keepdims=True)
            tastes = self._shares(_totals(self._users, users, posterior))
            counts = _totals(self._items * len(levels) + rated, items * len(levels), posterior)
            ratings = self._shares(counts.reshape(items, -1, z).transpose(0, 2, 1))
        self._tastes, self._means = tastes, ratings @ levels

    def _rate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.sum(self._tastes[users] * self._means[items], axis=1)


@parameters
class FlexibleMixture(_LatentModel):
    """Predicts ratings from latent classes of both users and items, fitted by EM.

    The prediction for user `u` and item `i` is the mean rating `r` under::

        P(r | u, i) = sum_ab P(a | u) P(b | i) P(r | a, b)

    Parameters
    ----------
    $shrinkage
    n_iter : int, default=150
        The number of EM steps.
    $em_parameters
    n_user_classes : int, default=5
        The number of user classes `a`.
    n_item_classes : int, default=10
        The number of item classes `b`.

    Attributes
    ----------
    $rating_attributes

    References
    ----------
    $wu
    It is a baseline in section 3.3.

    Examples
    --------
    >>> FlexibleMixture().fit([("ann", "x", 4), ("bo", "y", 4)]).predict([("ann", "y")])
    array([4.])
    """

    n_user_classes: int = 5
    n_item_classes: int = 10
    n_iter: int = 150

    def _learn(self) -> None:
        levels, rated = np.unique(self._ratings, return_inverse=True)
        a, b = (
            as_count(self.n_user_classes, "n_user_classes"),
            as_count(self.n_item_classes, "n_item_classes"),
        )
        users, items = len(self.users_), len(self.items_)
        tastes, kinds, ratings = self._start((users, a), (items, b), (a, b, len(levels)))
        by_level = [(self._users[rated == r], self._items[rated == r]) for r in range(len(levels))]
        for _ in range(as_count(self.n_iter, "n_iter")):
            user_counts, item_counts, counts = map(np.zeros_like, (tastes, kinds, ratings))
            for level, (who, what) in enumerate(by_level):
                taste, kind, table = tastes[who], kinds[what], ratings[:, :, level]
                taste /= np.sum(taste @ table * kind, axis=1, keepdims=True)
                user_counts += _totals(who, users, taste * (kind @ table.T))
                item_counts += _totals(what, items, kind * (taste @ table))
                counts[:, :, level] = table * (taste.T @ kind)
            tastes, kinds, ratings = map(self._shares, (user_counts, item_counts, counts))
        self._tastes, self._means = tastes, kinds @ (ratings @ levels).T

    def _rate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.sum(self._tastes[users] * self._means[items], axis=1)
