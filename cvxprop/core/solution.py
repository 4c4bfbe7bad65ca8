"""What a solve returns."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from cvxprop.labels.ties import accuracy_of, best_classes
from cvxprop.support.checks import as_array, as_choice, check_nonnegative
from cvxprop.support.display import Displayed
from cvxprop.support.errors import InputError


class Certificate(float):
    """A bound computed from an answer, which compares like the number that it is.

    Parameters
    ----------
    bound : float
        The bound. Infinity, the default, and NaN claim nothing.
    kind : {"error", "gap", "residual"}
        Whether it bounds every entry of `x - x*`, or `f(x) - f(x*)`. A "residual" proves neither:
        it is what the optimality conditions miss by, weighted by the size of `x`.
    unit : float
        What a tolerance is relative to.

    Examples
    --------
    >>> cx.Certificate(2e-5, "gap", unit=100.0).meets(1e-6)
    True
    """

    kind: str
    unit: float

    def __new__(cls, bound: float = math.inf, kind: str = "error", unit: float = 1.0) -> Self:
        """Make a certificate."""
        made = super().__new__(cls, math.inf if math.isnan(bound) else max(bound, 0.0))
        made.kind, made.unit = as_choice(kind, "kind", ("error", "gap", "residual")), float(unit)
        return made

    def meets(self, tol: float) -> bool:
        """Whether the bound is within a tolerance.

        Parameters
        ----------
        tol : float
            The tolerance, in multiples of `unit`.

        Returns
        -------
        bool
            False if nothing is claimed.
        """
        return self <= tol * self.unit


def gap_unit(objective: float, scale: float) -> float:
    """What a gap is relative to: the objective, unless that is nearly zero."""
    return max(abs(objective), 1e-3 * scale)


@dataclass(frozen=True, eq=False)
class Answer:
    """What a fast path returns when it has more to say than `x`.

    Parameters
    ----------
    x : ndarray
        The value of the main variable.
    certificate : Certificate, optional
        A bound for it. The default is the problem's own, if it has one.
    info : dict, optional
        Whatever the solver reports of its work.
    duals : dict, optional
        The multipliers of the constraints given to `with_terms`, by name.
    objective : float, optional
        The objective at `x`, if it is known already.

    Examples
    --------
    >>> cx.Answer(np.zeros(3), cx.Certificate(1e-9), {"iterations": 12}).info
    {'iterations': 12}
    """

    x: np.ndarray
    certificate: Certificate | None = None
    info: Mapping[str, Any] = field(default_factory=dict)
    duals: Mapping[Any, Any] | None = field(default=None, kw_only=True)
    objective: float | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Displayed):
    """A point of a problem, with its objective, read-out and certificate.

    Attributes
    ----------
    x : ndarray
        The value of the main variable. `np.asarray(solution)` gives it too.
    objective : float
        The objective at `x`.
    scores : ndarray
        What `x` stands for. Each problem says what that is.
    solver : str
        The fast path or CVXPY solver that ran.
    seconds : float
        How long the solve took.
    certificate : Certificate
        A bound on the error or the gap of `x`. Infinity claims nothing.
    duals : dict
        The multipliers of the constraints given to `with_terms`, by name or position.
    info : dict
        Whatever the solver reports of its work.
    tol : float or None
        The tolerance that it was solved to, and at which `verify` judges it.

    Examples
    --------
    >>> solution = cx.Harmonic(path, [0, -1, -1, -1, 1]).solve()
    >>> solution.solver, round(solution.objective, 6), solution.certificate.meets(1e-6)
    ('laplacian', 0.5, True)
    """

    x: np.ndarray
    objective: float
    scores: np.ndarray
    solver: str
    seconds: float
    certificate: Certificate
    duals: Mapping[Any, Any]
    info: Mapping[str, Any]
    tol: float | None = None

    @property
    def violation(self) -> float | None:
        """The most that `x` breaks a constraint by, relative to its size, if the solver says."""
        return self.info.get("violation")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.x, dtype=dtype)

    def _facts(self) -> dict[str, Any]:
        bound = self.certificate
        claim = "none" if math.isinf(bound) else f"{bound.kind} <= {float(bound):.1e}"
        return {
            "solver": self.solver + (f" ({self.info['method']})" if "method" in self.info else ""),
            "objective": self.objective,
            "certificate": "local " * bool(self.info.get("local")) + claim,
            **({"violation": f"{self.violation:.1e}"} if self.violation else {}),
            "seconds": f"{self.seconds:.3g}",
            "x": self.x,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassificationSolution(Solution):
    """A solution whose `scores` have a row per node and a column per class.

    Attributes
    ----------
    classes : ndarray
        The classes, in the order of the columns.
    labeled, unreached : ndarray of bool
        Which nodes had a label, and which no label reaches.
    index : Index
        The nodes' names.
    """

    classes: np.ndarray
    labeled: np.ndarray
    unreached: np.ndarray
    index: pd.Index
    _shares: np.ndarray
    _votes: np.ndarray | None = None
    _untied: np.ndarray | None = None  # the scores, once they are known to have no tie

    @property
    def tied(self) -> np.ndarray:
        """A mask of the nodes whose best scores are equal, to within the solver's noise.

        Their neighbours decide their labels. Unreached nodes do not count as tied.
        """
        if self._untied is self.scores:
            return np.zeros(len(self.scores), dtype=bool)
        return np.einsum("ij->i", tied_classes(self))

    @property
    def labels(self) -> np.ndarray:
        """The best class of each node, as the user's own values."""
        return self.classes[best_codes(self)]

    def to_frame(self) -> pd.DataFrame:
        """A row per node: its label, whether it is unreached, and each class's score."""
        scores = {f"score_{name}": self.scores[:, c] for c, name in enumerate(self.classes)}
        columns = {"label": self.labels, "unreached": self.unreached, **scores}
        return pd.DataFrame(columns, index=self.index)

    def with_class_prior(self, class_prior: Any = "labeled") -> Self:
        """Class mass normalisation: scale each class's mass on the unlabelled nodes to its prior.

        Only the read-out changes: `x` stays, and so do labelled and unreached nodes. Rows are
        not scaled back to sum to 1.

        Parameters
        ----------
        class_prior : {"labeled", "uniform"}, array_like or dict
            The labelled shares, equal shares, or a number for each class.

        Returns
        -------
        ClassificationSolution
            With other scores.

        Examples
        --------
        >>> solution = cx.Harmonic(path, ["a", None, None, None, "b"]).solve()
        >>> solution.with_class_prior({"a": 0.1, "b": 0.9}).labels.tolist()
        ['a', 'b', 'b', 'b', 'b']
        """
        if self.scores.min() < 0:
            raise InputError("Class mass normalisation needs scores that are not negative.")
        prior = read_prior(class_prior, self.classes, self._shares)
        free = ~self.labeled & ~self.unreached
        return dataclasses.replace(self, scores=normalize_mass(self.scores, free, prior))

    def _facts(self) -> dict[str, Any]:
        counts = np.bincount(best_codes(self), minlength=len(self.classes))
        shown = ", ".join(f"{name}: {n}" for name, n in zip(self.classes, counts, strict=True))
        facts = {"labels": shown, "unreached": int(self.unreached.sum())}
        return super()._facts() | facts | ({"tied": tied} if (tied := self.tied.sum()) else {})


def tied_classes(solution: ClassificationSolution) -> np.ndarray:
    """A mask of the equal best scores of the tied nodes."""
    bound = solution.certificate
    accuracy = accuracy_of(bound, bound.kind, bound.unit)
    return best_classes(solution.scores, ~solution.unreached, accuracy)


def best_codes(solution: ClassificationSolution) -> np.ndarray:
    """The column of each node's label."""
    codes, votes = solution.scores.argmax(axis=1), solution._votes  # noqa: SLF001  of this module
    if votes is None:
        return codes
    best = tied_classes(solution)
    return np.where(best.any(axis=1), np.where(best, votes, -1.0).argmax(axis=1), codes)


def read_prior(class_prior: Any, classes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One probability per class, from any form of `class_prior`."""
    if isinstance(class_prior, str):
        named = as_choice(class_prior, "class_prior", ("labeled", "uniform"))
        class_prior = shares if named == "labeled" else np.ones(len(classes))
    prior = by_class(class_prior, "class_prior", classes)
    return prior / prior.sum()


def by_class(numbers: Any, name: str, classes: np.ndarray) -> np.ndarray:
    """A number for each class, given in their order or by name. None is negative."""
    if isinstance(numbers, Mapping | pd.Series):
        if set(numbers.keys()) != set(classes.tolist()):
            raise InputError(f"{name} must name exactly the classes {classes.tolist()}.")
        numbers = [numbers[label] for label in classes.tolist()]
    numbers = as_array(numbers, name, 1)
    check_nonnegative(numbers, name)
    if len(numbers) != len(classes) or not numbers.any():
        raise InputError(f"{name} must have {len(classes)} entries, not all of them zero.")
    return numbers


def normalize_mass(scores: np.ndarray, rows: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Scale each column so that its mean over `rows` is its prior."""
    mass = scores[rows].sum(axis=0)
    scaled = scores.copy()
    scaled[rows] = scores[rows] / np.where(mass > 0, mass, 1.0) * prior * rows.sum()
    return scaled
