"""CRanking by Newton's method, on sums over subsets in place of permutations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import orth

from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.generic import Outcome
from cvxprop.core.solve.generic_answer import solve_as_stated
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.cranking import CRanking, precedences
from cvxprop.numerics.newton import damped_newton
from cvxprop.numerics.orderings import Orderings
from cvxprop.support.errors import UnboundedError

_MOST_HALVINGS = 30
_FINE, _CLARABEL = 1e-12, 1e-8  # of the objective: the fall at which to stop
_FLAT, _LONG = 1e-4, 1e-3  # a last step so long, with so little curvature, leads on for ever
_FAR, _SMALL_OBJECTIVE = 1e6, 0.01
_REMEDY = (
    "so the likelihood rises for ever and the weights are unbounded. Pass ridge=, such as 1.0."
)

shortcut(CRanking, "shape")(lambda problem: problem.rankings.shape[1:2])


@dataclass(frozen=True)
class _Point:
    theta: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray


class _Likelihood:
    """The objective. A distance is a constant less the agreements, and the constant cancels."""

    def __init__(self, problem: CRanking) -> None:
        ranks, self._problem = problem.rankings, problem
        self._orderings = Orderings(ranks, problem.n_ordered)
        self._above = ranks[..., None] < ranks[..., None, :]
        self._observed = np.einsum("iab,ijab->ij", problem.truth_order, self._above)

    def at(self, theta: np.ndarray) -> _Point:
        logs, means, covariance = self._orderings.moments(-theta)
        ridge = self._problem.ridge
        return _Point(
            theta,
            np.sum(logs + self._observed @ theta) + ridge * theta @ theta,
            np.sum(self._observed - means, axis=0) + 2 * ridge * theta,
            covariance + 2 * ridge * np.eye(len(theta)),
        )

    def refuse_a_perfect_ranker(self) -> None:
        problem = self._problem
        if problem.ridge or problem.extra_terms:
            return
        own = precedences(problem.rankings, problem.n_ordered)
        most = np.einsum("ijab,ijab->j", own, self._above)
        for j, agreed in enumerate(self._observed.sum(axis=0)):
            if most[j] and min(agreed, most[j] - agreed) < 1e-9:
                always = "agrees with" if agreed else "reverses"
                raise UnboundedError(f"Ranker {j} {always} the truth in every case, {_REMEDY}")


class _Model(Problem):
    """The second-order model of the objective around a point, less its value there."""

    def __init__(self, point: _Point) -> None:
        self.point = point

    def formulate(self) -> cp.Problem:
        move = cp.Variable(len(self.point.theta), name="x") - self.point.theta
        curvature = cp.quad_form(move, self.point.hessian, assume_PSD=True) / 2
        return cp.Problem(cp.Minimize(self.point.gradient @ move + curvature))


@shortcut(CRanking, "objective")
def objective(problem: CRanking, theta: np.ndarray) -> float:
    """The negative log-likelihood and the penalty."""
    return _Likelihood(problem).at(theta).value


@fast_path(CRanking, with_terms=True)
def newton(problem: CRanking) -> Answer:
    """Halve each step until it helps. With extra terms, CVXPY finds the step."""
    likelihood, has_terms = _Likelihood(problem), bool(problem.extra_terms)
    likelihood.refuse_a_perfect_ranker()
    point = likelihood.at(np.zeros(problem.rankings.shape[1]))
    # Constant rankers, and the differences of equal ones, change nothing at any point.
    basis = np.eye(len(point.theta)) if problem.ridge else orth(point.hessian, 1e-11)
    terms = _Model(_Point(point.theta, 0.0, 0 * point.gradient, 0 * point.hessian))
    terms, duals, tol = terms.with_terms_of(problem), None, _CLARABEL if has_terms else _FINE

    def penalised(theta: np.ndarray) -> float:
        nonlocal point  # the derivatives come with the value, so they are kept for the step
        point = point if theta is point.theta else likelihood.at(theta)
        return point.value + (terms.objective(theta) if has_terms else 0.0)

    def step(theta: np.ndarray) -> tuple[np.ndarray, float]:
        nonlocal duals
        if not has_terms:
            move = -_inverse(point, basis) @ point.gradient
            return move, -point.gradient @ move / 2
        model = _Model(point).with_terms_of(problem)
        found = solve_as_stated(model, "generic", {})
        duals = found.duals
        return found.x - theta, terms.objective(theta) - model.objective(found.x)

    start = step(point.theta)[0] if has_terms else point.theta  # zero may be infeasible
    theta, move, fall, taken = damped_newton(
        penalised, step, start, lambda v: tol * max(abs(v), _SMALL_OBJECTIVE), _MOST_HALVINGS
    )
    value, length = penalised(theta), np.linalg.norm(basis.T @ move)
    is_flat = length > _LONG and move @ point.hessian @ move < _FLAT * length**2
    if is_flat and not problem.ridge and _leads_on(terms, theta, move / length):
        error = UnboundedError(f"Some mixture of the rankers is never wrong, {_REMEDY}")
        error.is_proved = not has_terms  # a bound may lie farther out than was tried
        raise error
    bound = (2 * fall, "residual") if has_terms else (_gap(problem, point, basis), "gap")
    # Clarabel's steps resolve no smaller objective.
    unit = max(gap_unit(value, problem.scale), has_terms * _SMALL_OBJECTIVE)
    certificate = Certificate(*bound, unit)
    return Answer(
        theta, certificate, {"iterations": taken + has_terms}, duals=duals, objective=value
    )


def _leads_on(terms: Problem, theta: np.ndarray, direction: np.ndarray) -> bool:
    """Whether the extra terms let `theta` go far in this direction at no cost."""
    statement, far, axes = terms.to_cvxpy(), theta + _FAR * direction, _FAR * np.eye(len(theta))
    x = statement.var_dict["x"]
    limits = [c for c in statement.constraints if all(v is x for v in c.variables())]

    def violations(point: np.ndarray) -> np.ndarray:
        x.value = point
        with np.errstate(all="ignore"):
            return np.concatenate([[], *(np.ravel(c.violation()) for c in limits)])

    # Each constraint has its own unit: what a move as long, along any axis, breaks it by.
    units = np.max([violations(theta + move) for move in (*axes, *-axes)], axis=0)
    is_allowed = bool(np.all(violations(far) <= _LONG * np.nan_to_num(units)))
    return is_allowed and terms.objective(far) <= terms.objective(theta) + _CLARABEL


def _inverse(point: _Point, basis: np.ndarray) -> np.ndarray:
    return basis @ np.linalg.pinv(basis.T @ point.hessian @ basis, hermitian=True) @ basis.T


def _gap(problem: CRanking, point: _Point, basis: np.ndarray) -> float:
    """Newton's decrement, squared, bounds the gap if the curvature cannot fade within its reach.

    Over a move `v` it fades by at most `exp(pairs |v|_1)`, since the objective is a log-sum-exp.
    """
    inverse, items = _inverse(point, basis), problem.truth.shape[1]
    squared = abs(point.gradient @ inverse @ point.gradient)
    fading = items * (items - 1) / 2 * np.sqrt(np.abs(inverse.diagonal()) * squared).sum()
    by_ridge = point.gradient @ point.gradient / (4 * problem.ridge) if problem.ridge else np.inf
    return min(squared if fading < 1 else np.inf, by_ridge, point.value) + 1e-14 * point.value


@shortcut(CRanking, "generic")
def bounded(problem: CRanking, solver: str, options: Mapping[str, Any]) -> Outcome:
    """The generic solve, unless there is no optimum: a solver would just stop somewhere far out."""
    outcome = solve_as_stated(problem, solver, options)
    if not problem.ridge:
        newton(problem)
    return outcome
