"""What a solve returns."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from cvxprop.support.checks import as_choice
from cvxprop.support.display import Displayed
from cvxprop.support.moved import moved_to

__getattr__ = moved_to("cvxprop.labels.class_solution", "ClassificationSolution")

T = TypeVar("T")

DEFAULT_TOL, FIRST_ORDER_TOL = 1e-6, 1e-4
_ZERO, _UNIT_AT_ZERO = 1e-9, 1e-3
_HISTORY = ["iteration", "seconds", "objective", "bound", "violation"]
OF_ANOTHER = (
    "solution is not of this problem: {}. Pass what its own solve() returned, with the "
    "Parameters at the values that they had then."
)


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
        return math.isfinite(self) and self <= tol * self.unit


def gap_unit(size: float, scale: float) -> float:
    """What a gap is relative to, for an objective of this size above the sum of its terms' minima.

    No relative gap can be met at a size of 0. There the `scale` of a typical term gives the unit.
    """
    return abs(size) if abs(size) > _ZERO * scale else _UNIT_AT_ZERO * scale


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


class _UnlessAField(cached_property[T]):
    """A property, never cached, that gives way where a subclass has a field of its name."""

    def __get__(self, solution: Any, owner: Any = None) -> Any:
        if solution is None and self.attrname in inspect.get_annotations(owner):
            raise AttributeError(self.attrname)  # or it would be the field's default
        return self if solution is None else self.func(solution)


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
        The tolerance that it was solved to, and at which `verify` checks it.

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
    _rows: tuple[tuple[float, ...], ...] = ()
    _limit: str = ""

    @_UnlessAField
    def status(self) -> str:
        """One of "optimal", "inaccurate", "iteration_limit", "time_limit" and "stopped".

        "optimal" says that the certificate proves `tol`; for a problem that is not convex, of its
        last convex step. An integer solver gives no certificate, so there the word is its own.
        Otherwise it names the limit or the callback that cut the solve short.
        """
        bound = self.certificate
        tol = self.tol or (FIRST_ORDER_TOL if self.solver == "primal_dual" else DEFAULT_TOL)
        is_reported = math.isinf(bound) and self.info.get("status") == "optimal"
        if is_reported or (bound.kind != "residual" and bound.meets(tol)):
            return "optimal"
        return self._limit or self.info.get("_limit") or "inaccurate"

    @_UnlessAField
    def history(self) -> pd.DataFrame:
        """A row for each check: `iteration`, `seconds`, `objective`, `bound` and `violation`.

        The optimum is proved to be no better than `bound`. A solver that reports no checks has one
        row, with NaN for what it does not know. A solution of `LEAD` has a history of its own.
        """
        violation = math.nan if self.violation is None else self.violation
        last = (self.info.get("iterations", 0), self.seconds, self.objective, math.nan, violation)
        rows = self._rows or self.info.get("_rows")  # a fast path may keep its own
        return pd.DataFrame(rows or [last], columns=_HISTORY)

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
            "status": self.status,
            "objective": self.objective,
            "certificate": "local " * bool(self.info.get("local")) + claim,
            **({"violation": f"{self.violation:.1e}"} if self.violation else {}),
            "seconds": f"{self.seconds:.3g}",
            "x": self.x,
        }
