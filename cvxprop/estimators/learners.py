"""The learners that `AutoClassifier` blends.

Each gives `scores` for all rows from class numbers, with -1 where unknown. Some also give the
`held_out` scores of the labelled rows in closed form; the others are fitted on folds.
"""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from cvxprop.core.solve.solving import solve
from cvxprop.evaluation.fitting import fit_on_shown
from cvxprop.fastpaths.local_global import spreading_energy
from cvxprop.fastpaths.responses import poisson_held_out, spreading_among
from cvxprop.formulations.poisson import Poisson
from cvxprop.graphs.graph import Graph, structure_of
from cvxprop.labels.held_out import FOLDS, MOST_EXACT
from cvxprop.numerics import conjugate_gradients
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.neighbors import nearest
from cvxprop.numerics.structure import row_shares
from cvxprop.support.checks import Matrix
from cvxprop.support.folds import label_folds
from cvxprop.support.labels import one_hot

_ROUGH = 1e-3  # of a row's scores; a blend needs no more
_RIDGE = 0.5


class Learner:
    """Every class of the `codes` has a label, also in each fold."""

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """A row for each node. One that is constant says nothing."""
        raise NotImplementedError

    def held_out(self, codes: np.ndarray) -> np.ndarray | None:
        """A row for each labelled node, found without its label; or None if that takes folds."""
        return None


def standard_scores(learner: Learner, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray] | str:
    """The scores and the held-out ones, centred and of a common size; or why there are none.

    The only label of a class is not held out, and its row is NaN.
    """
    rows = np.flatnonzero(codes >= 0)
    try:
        with warnings.catch_warnings(action="ignore"):  # a poor learner only earns a small weight
            Z = learner.scores(codes)
            if (H := learner.held_out(codes) if len(rows) <= MOST_EXACT else None) is None:
                H = np.zeros((len(rows), Z.shape[1]))
                for fold in label_folds(codes, FOLDS, keep_sole_labels=True):
                    rest = np.where(np.isin(range(len(codes)), fold), -1, codes)
                    H[np.searchsorted(rows, fold)] = learner.scores(rest)[fold]
        if Z.shape != (len(codes), codes.max() + 1):
            return f"its scores have shape {Z.shape}"
    except Exception as error:
        return f"it raised {type(error).__name__}: {error}"
    if not (np.isfinite(Z).all() and np.isfinite(H).all()):
        return "its scores hold NaN or infinite values"
    Z, H = (scores - scores.mean(axis=1, keepdims=True) for scores in (Z, H))
    H[np.bincount(codes[rows])[codes[rows]] == 1] = np.nan
    size = np.sqrt(np.mean(Z**2)) or 1.0
    return Z / size, H / size


@dataclass
class Spreading(Learner):
    """Local-global consistency, in which each label and then each class has the same mass."""

    graph: Graph
    alpha: float
    _energies: dict[bytes, DirichletProblem] = field(default_factory=dict)

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        Y, energy = one_hot(codes), self._energy(codes)
        sources = Y / self._masses(energy, len(Y)) / Y.sum(axis=0)
        return row_shares(energy.minimize(_ROUGH, sources, relative=True).x.clip(0))

    def held_out(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        known, energy = codes >= 0, self._energy(codes)
        Y, block = one_hot(codes)[known], spreading_among(energy, known, 1e-7)
        scores = block @ (Y / self._masses(energy, len(codes))[known])
        return row_shares(scores / (Y.sum(axis=0) - Y).clip(1))

    def _energy(self, codes: np.ndarray) -> DirichletProblem:
        unreached = ~structure_of(self.graph).connected_to(codes >= 0)
        if (key := np.packbits(unreached).tobytes()) not in self._energies:
            self._energies = {key: spreading_energy(self.graph, 1 / self.alpha - 1, unreached)}
        return self._energies[key]

    def _masses(self, energy: DirichletProblem, n: int) -> np.ndarray:
        if "_mass" not in vars(self):
            self._mass = energy.minimize(_ROUGH * (1 - self.alpha), np.ones((n, 1))).x
        return self._mass


@dataclass
class Sources(Learner):
    """Poisson learning. Dividing by the root of their length tames the rows near the labels."""

    graph: Graph

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        problem = Poisson(self.graph, codes, unlabeled=-1)
        return self._tamed(solve(problem, tol=_ROUGH / 10).x)

    def held_out(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        scores = poisson_held_out(Poisson(self.graph, codes, unlabeled=-1), _ROUGH / 10)
        return self._tamed(np.where(scores.sum(axis=1, keepdims=True) > 0.5, 0.0, scores))

    @staticmethod
    def _tamed(F: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(F, axis=1, keepdims=True)
        return F / np.sqrt(np.where(lengths > 0, lengths, 1.0))


@dataclass
class Ridge(Learner):
    """Ridge regression on the centred features, whose kernel has a mean diagonal of 1."""

    points: Matrix

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        known = codes >= 0
        rows, targets = self._centred[0][known], self._targets(codes)

        def apply(coefficients: np.ndarray, _: Any) -> np.ndarray:
            return self._kernel(rows, rows, coefficients) + _RIDGE * coefficients

        found = conjugate_gradients.solve(apply, targets, np.full(targets.shape[1], 1e-8))
        return self._kernel(self._centred[0], rows, found)

    def held_out(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        rows, targets = self._centred[0][codes >= 0], self._targets(codes)
        identity = np.eye(len(targets))
        inverse = np.linalg.inv(self._kernel(rows, rows, identity) + _RIDGE * identity)
        return targets - inverse @ targets / inverse.diagonal()[:, None]

    @staticmethod
    def _targets(codes: np.ndarray) -> np.ndarray:
        Y = one_hot(codes)[codes >= 0]
        return Y - Y.mean(axis=0)

    @cached_property
    def _centred(self) -> tuple[Matrix, np.ndarray]:
        """Scaled points, and the mean that is still to be taken from sparse ones."""
        points = self.points / (abs(self.points).max() or 1.0)
        points = points - points.mean(axis=0) if isinstance(points, np.ndarray) else points
        mean = points.mean(axis=0)
        size = np.sqrt(max((points**2).sum() / points.shape[0] - mean @ mean, 0.0)) or 1.0
        return points / size, mean / size

    def _kernel(self, left: Matrix, right: Matrix, coefficients: np.ndarray) -> np.ndarray:
        mean = self._centred[1]
        directions = right.T @ coefficients - np.outer(mean, coefficients.sum(axis=0))
        return left @ directions - mean @ directions


@dataclass
class Nearest(Learner):
    """1-NN."""

    points: Matrix
    metric: str

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        return self._votes(codes, self.points)

    def held_out(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        return self._votes(codes, None)

    def _votes(self, codes: np.ndarray, queries: Matrix | None) -> np.ndarray:
        known = codes >= 0
        distances, indices = nearest(self.points[known], 1, self.metric, queries)
        return one_hot(codes)[known][indices[:, 0]] * np.isfinite(distances)


@dataclass
class Users(Learner):
    """A user's classifier, or a function that makes a problem from `(graph, y)`."""

    learner: Any
    graph: Graph
    X: Any

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """See `Learner`."""
        if not isinstance(self.learner, BaseEstimator):
            solution = solve(self.learner(self.graph, np.where(codes >= 0, codes, np.nan)))
            return solution.scores * ~solution.unreached[:, None]
        X = self.graph if get_tags(self.learner).input_tags.pairwise else self.X
        fit = fit_on_shown(clone(self.learner), X, codes, codes >= 0)
        if hasattr(fit.learner, "label_distributions_"):
            return np.asarray(fit.learner.label_distributions_, dtype=float)
        methods = [m for m in ("predict_proba", "decision_function") if hasattr(fit.estimator, m)]
        found = np.asarray(fit.output([*methods, "predict"]))
        if not methods:
            return one_hot(found, codes.max() + 1)
        return np.c_[-found, found] if found.ndim == 1 else found.astype(float)
