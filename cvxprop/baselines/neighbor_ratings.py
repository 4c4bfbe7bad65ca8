"""Rating baselines that compare users. Where they know nothing, they give the biases."""

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from cvxprop.estimators.base import parameters
from cvxprop.estimators.ratings import Recommender
from cvxprop.numerics.structure import Structure
from cvxprop.support.checks import as_number
from cvxprop.support.memory import require_memory


@parameters
class Biases(Recommender):
    """Predicts the mean rating, plus a bias for the user and a bias for the item.

    The biases are fitted by alternating steps on::

        minimise  sum_rated (r_ui - mean - b_u - b_i)^2 + shrinkage (sum_u b_u^2 + sum_i b_i^2)

    The other recommenders give this prediction wherever they have none of their own.

    Parameters
    ----------
    $shrinkage

    Attributes
    ----------
    $rating_attributes

    Examples
    --------
    >>> Biases().fit([("ann", "x", 5), ("bo", "y", 1)]).predict([("ann", "y")])
    array([3.])
    """


class _UserComparison(Recommender):
    def _dense(self) -> tuple[np.ndarray, np.ndarray]:
        """The ratings with 0 for none, and a 0/1 mask of those given."""
        users, items = len(self.users_), len(self.items_)
        require_memory(64 * users * (users + items), type(self).__name__, "Use fewer users.")
        return self._matrix(self._ratings).toarray(), self._matrix(1.0).toarray()

    def _correlations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The users' correlations over shared items, their means, their deviations and the mask."""
        ratings, given = self._dense()
        means = ratings.sum(axis=1, keepdims=True) / given.sum(axis=1, keepdims=True)
        deviations = (ratings - means) * given
        spreads = deviations**2 @ given.T
        correlations = _quotient(deviations @ deviations.T, np.sqrt(spreads * spreads.T), 0.0)
        np.fill_diagonal(correlations, 0.0)
        return correlations, means, deviations, given

    def _rate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._predictions[users, items]


@parameters
class Pearson(_UserComparison):
    """Predicts a user's mean rating, plus the deviations of correlated users from their own means.

    With `m` the users' means, and `c_uv` the correlation of two users over the items that both
    rated, the sums run over the users `v` who rated the item::

        r_ui = m_u + sum_v c_uv (r_vi - m_v) / sum_v |c_uv|

    Parameters
    ----------
    $shrinkage

    Attributes
    ----------
    $rating_attributes

    References
    ----------
    Breese, Heckerman and Kadie, "Empirical Analysis of Predictive Algorithms for Collaborative
    Filtering", 1998.

    Examples
    --------
    >>> ratings = [("ann", "x", 4), ("ann", "y", 2), ("bo", "x", 4), ("bo", "y", 1), ("bo", "z", 4)]
    >>> Pearson().fit(ratings).predict([("ann", "z")])
    array([4.])
    """

    def _learn(self) -> None:
        correlations, means, deviations, given = self._correlations()
        self._predictions = means + _quotient(correlations @ deviations, abs(correlations) @ given)


@parameters
class ItemPropagation(_UserComparison):
    """Predicts each item's ratings by their harmonic function on a graph of the users.

    The weight `w_uv` is the correlation of two users, where that is positive. For each item::

        minimise  sum_uv w_uv (f_u - f_v)^2   subject to  f_u = r_u for the users who rated it

    Parameters
    ----------
    $shrinkage

    Attributes
    ----------
    $rating_attributes

    References
    ----------
    $wu
    See equation 3.17.

    $zhu

    Examples
    --------
    >>> ratings = [("ann", "x", 4), ("ann", "y", 2), ("bo", "x", 4), ("bo", "y", 1), ("bo", "z", 3)]
    >>> ItemPropagation().fit(ratings).predict([("ann", "z")]).round(6)
    array([3.])
    """

    def _learn(self) -> None:
        correlations, means, deviations, given = self._correlations()
        weights = np.where(correlations > 1e-9, correlations, 0.0)
        components = Structure(sp.csr_array(weights)).components
        self._predictions = np.full(given.shape, np.nan)
        for users in (np.flatnonzero(components == c) for c in np.unique(components)):
            block = weights[np.ix_(users, users)]
            # One inverse serves every item: the answer is a constant plus the potential of
            # sources at its raters, which sum to zero.
            potentials = np.linalg.inv(np.diag(block.sum(axis=1)) - block + 1 / len(users))
            for item in np.flatnonzero(given[users].any(axis=0)):
                raters = given[users, item] > 0
                wanted = np.c_[
                    (means[:, 0] + deviations[:, item])[users][raters], np.ones(raters.sum())
                ]
                sources, even = np.linalg.solve(potentials[np.ix_(raters, raters)], wanted).T
                level = sources.sum() / even.sum()
                self._predictions[users, item] = (
                    level + (sources - level * even) @ potentials[raters]
                )


@parameters
class PersonalityDiagnosis(_UserComparison):
    """Predicts ratings by supposing that each user is one of the others, seen through noise.

    The noise is Gaussian, and an item that the other user did not rate is equally likely to get any
    rating. The prediction is the mean of the item's ratings, weighted by the posterior probability
    of being each user who rated it.

    Parameters
    ----------
    $shrinkage
    sigma : float, default=1.0
        The standard deviation of the noise, in the units of the ratings.

    Attributes
    ----------
    $rating_attributes

    References
    ----------
    $wu
    It is a baseline in section 3.3.

    Examples
    --------
    >>> ratings = [("ann", "x", 5), ("bo", "x", 5), ("bo", "y", 4), ("cy", "x", 1), ("cy", "y", 1)]
    >>> PersonalityDiagnosis().fit(ratings).predict([("ann", "y")]).round(2)
    array([4.])
    """

    sigma: float = 1.0

    def _learn(self) -> None:
        (ratings, given), sigma = self._dense(), as_number(self.sigma, "sigma")
        own = ratings**2 @ given.T
        squares = own + own.T - 2 * ratings @ ratings.T
        # Per shared item, relative to the even chance that an unshared one has.
        bonus = np.log(len(np.unique(self._ratings)) / (sigma * np.sqrt(2 * np.pi)))
        likelihood = bonus * (given @ given.T) - squares / (2 * sigma**2)
        np.fill_diagonal(likelihood, -1e300)
        posterior = softmax(likelihood, axis=1)
        self._predictions = _quotient(posterior @ ratings, posterior @ given)


def _quotient(top: np.ndarray, bottom: np.ndarray, default: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, default), where=bottom > 1e-200)
