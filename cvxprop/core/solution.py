"""What a solve returns."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from cvxprop.support.checks import as_array, as_choice, check_nonnegative
from cvxprop.support.display import Displayed
from cvxprop.support.errors import InputError


class Certificate(float):
    """A bound computed from an answer, which compares like the number that it is.

    `kind` is "error" for a bound on every entry of `x - x*`, or "gap" for one on `f(x) - f(x*)`.
    The tolerance is relative to `unit`. A certificate of infinity claims nothing.

    >>> cx.Certificate(2e-5, "gap", unit=100.0).meets(1e-6)
    True
    """

    kind: str
    unit: float

    def __new__(cls, bound: float = math.inf, kind: str = "error", unit: float = 1.0) -> Self:
        """A bound that is NaN claims nothing."""
        made = super().__new__(cls, math.inf if math.isnan(bound) else max(bound, 0.0))
        made.kind, made.unit = as_choice(kind, "kind", ("error", "gap")), float(unit)
        return made

    def meets(self, tol: float) -> bool:
        """Whether the bound is within `tol` units."""
        return self <= tol * self.unit

    def _describe(self) -> str:
        return "none" if math.isinf(self) else f"{self.kind} <= {float(self):.1e}"


@dataclass(frozen=True, eq=False)
class Answer:
    """What a fast path returns when it has more to say than `x`.

    >>> cx.Answer(np.zeros(3), cx.Certificate(1e-9), {"iterations": 12}).info
    {'iterations': 12}
    """

    x: np.ndarray
    certificate: Certificate | None = None
    info: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Displayed):
    """A point `x` of a problem, with its objective, read-out (`scores`) and certificate.

    `duals` holds the multipliers of the constraints given to `with_terms`, and `info` whatever
    the solver reports of its work.
    """

    x: np.ndarray
    objective: float
    scores: np.ndarray
    solver: str
    seconds: float
    certificate: Certificate
    duals: Mapping[Any, Any]
    info: Mapping[str, Any]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.x, dtype=dtype)

    def _facts(self) -> dict[str, Any]:
        return {
            "solver": self.solver + (f" ({self.info['method']})" if "method" in self.info else ""),
            "objective": self.objective,
            "certificate": "local " * bool(self.info.get("local")) + self.certificate._describe(),
            "seconds": f"{self.seconds:.3g}",
            "x": self.x,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassificationSolution(Solution):
    """A solution whose `scores` have a row per node and a column per class."""

    classes: np.ndarray
    labeled: np.ndarray
    unreached: np.ndarray
    index: pd.Index
    _shares: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The best class of each node, as the user's own values."""
        return self.classes[self.scores.argmax(axis=1)]

    def to_frame(self) -> pd.DataFrame:
        """A row per node: its label, whether it is unreached, and each class's score."""
        scores = {f"score_{name}": self.scores[:, c] for c, name in enumerate(self.classes)}
        columns = {"label": self.labels, "unreached": self.unreached, **scores}
        return pd.DataFrame(columns, index=self.index)

    def with_class_prior(self, class_prior: Any = "labeled") -> Self:
        """Class mass normalisation: scale each class's mass on the unlabelled nodes to its prior.

        The prior is "labeled" (the labelled shares), "uniform", a number per class, or a dict.
        Only the read-out changes: `x` stays, and so do labelled and unreached nodes. Rows are
        not scaled back to sum to 1.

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
        counts = np.bincount(self.scores.argmax(axis=1), minlength=len(self.classes))
        shown = ", ".join(f"{name}: {n}" for name, n in zip(self.classes, counts, strict=True))
        return super()._facts() | {"labels": shown, "unreached": int(self.unreached.sum())}


def read_prior(class_prior: Any, classes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One probability per class, from any form of `class_prior`."""
    if isinstance(class_prior, str):
        named = as_choice(class_prior, "class_prior", ("labeled", "uniform"))
        class_prior = shares if named == "labeled" else np.ones(len(classes))
    elif isinstance(class_prior, Mapping | pd.Series):
        if set(class_prior.keys()) != set(classes.tolist()):
            raise InputError(f"class_prior must name exactly the classes {classes.tolist()}.")
        class_prior = [class_prior[name] for name in classes.tolist()]
    prior = as_array(class_prior, "class_prior", 1)
    check_nonnegative(prior, "class_prior")
    if len(prior) != len(classes) or not prior.any():
        raise InputError(f"class_prior must have {len(classes)} entries, not all of them zero.")
    return prior / prior.sum()


def normalize_mass(scores: np.ndarray, rows: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Scale each column so that its mean over `rows` is its prior."""
    mass = scores[rows].sum(axis=0)
    scaled = scores.copy()
    scaled[rows] = scores[rows] / np.where(mass > 0, mass, 1.0) * prior * rows.sum()
    return scaled
