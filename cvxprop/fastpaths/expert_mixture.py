"""Mixing experts: the pooled programme through its dual, and the queries' mean by steps."""

import numpy as np
from scipy.optimize import linprog

from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.solving import solve
from cvxprop.fastpaths.local_optima import StepSolver, register_steps
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.expert_mixture import ExpertMixture, MixtureStep
from cvxprop.numerics.hinge import Hinge
from cvxprop.support.errors import InfeasibleError, SolveError

_MOST_STEPS = 300
_ROUNDING = 1e-12

shortcut(ExpertMixture, "shape")(lambda problem: problem.differences.shape[1:])
shortcut(MixtureStep, "shape")(lambda step: step.anchor.shape)


def _needs_no_queries(problem: ExpertMixture) -> str | None:
    return None if problem.queries is None else "the mean over queries is no linear programme"


def _needs_queries(problem: ExpertMixture) -> str | None:
    return "there are no queries" if problem.queries is None else None


def _whitening(rows: np.ndarray) -> np.ndarray:
    """`T` for which `rows @ T` is orthonormal. It drops constant and repeated experts."""
    sizes = np.abs(rows).max(axis=0)
    scaling = np.divide(1, sizes, np.zeros(len(sizes)), where=sizes > 0)
    _, values, directions = np.linalg.svd(rows * scaling, full_matrices=False)
    kept = values > _ROUNDING * values[0]
    return scaling[:, None] * directions[kept].T / values[kept]


@fast_path(ExpertMixture, applies=_needs_no_queries)
def dual_simplex(problem: ExpertMixture) -> Answer:
    """The dual has a row for each expert: the largest `t` with `A'u = t A'1` and `|u| <= 1`."""
    A = problem.differences[problem.differences.any(axis=1)]
    T = _whitening(A) * len(A) ** 0.5
    Q, mean = A @ T, A.mean(axis=0) @ T
    if np.abs(mean).max() < _ROUNDING:
        return Answer(np.zeros(len(T)), Certificate(_ROUNDING * len(A) ** 0.5, "gap"))
    direction = mean / np.linalg.norm(mean)
    costs, bounds = np.r_[np.zeros(len(A)), -1], np.r_[[[-1, 1]] * len(A), [[0, np.inf]]]
    found = linprog(costs, A_eq=np.c_[Q.T, -direction], b_eq=0 * mean, bounds=bounds)
    if not found.success:
        raise SolveError(f"HiGHS failed: {found.message}")
    weights, u, t = found.eqlin.marginals, found.x[:-1], found.x[-1]
    u += Q @ (t * direction - u @ Q) / len(A)  # so that the bound is true
    bound = min(np.abs(u).max() * len(A) * np.linalg.norm(mean) / t, 1.0)
    if (Q @ weights).min() > -1e-9 * np.abs(weights).max():
        weights = _widest(Q, direction)
    margins = Q @ weights / np.abs(Q @ weights).sum()
    certificate = Certificate(
        bound - margins.sum() + _ROUNDING, "gap", gap_unit(margins.sum(), 1.0)
    )
    return Answer(T @ weights / np.abs(Q @ weights).sum(), certificate)


def _widest(Q: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Of the mixtures that reverse no pair, one that leaves none tied if it can."""
    rows, costs = np.c_[-Q, np.linalg.norm(Q, axis=1)], np.r_[0 * direction, -1]
    level = {"A_eq": [np.r_[direction, 0]], "b_eq": [1]}
    return linprog(costs, rows, np.zeros(len(Q)), bounds=(None, None), **level).x[:-1]


@shortcut(MixtureStep, "objective")
def step_objective(step: MixtureStep, x: np.ndarray) -> float:
    """The objective of a step."""
    margins, move = step.differences @ x, x - step.anchor
    gain = step.slopes @ margins - step.kinks @ np.abs(margins)
    return step.level + gain - move @ step.metric @ move / 2


@fast_path(MixtureStep)
def hinge(step: MixtureStep) -> Answer:
    """`|m| = m + 2 max(0, -m)`, and the linear part only moves the centre of the square."""
    A, bent = step.differences, (step.kinks > 0) & step.differences.any(axis=1)
    T = _whitening(np.sqrt(step.curvatures)[:, None] * A)
    centre = step.anchor + T @ ((step.slopes - step.kinks) @ A @ T)
    if not bent.any():
        return Answer(centre, Certificate(_ROUNDING, "gap"))
    rows, offsets = A[bent] @ T, -A[bent] @ centre
    sizes = 2 * np.maximum(np.abs(offsets), np.linalg.norm(rows, axis=1))
    costs = 2 * step.kinks[bent] * sizes
    found = Hinge(rows / sizes[:, None], costs, offsets / sizes, T.shape[1]).solve()
    return Answer(centre + T @ found.x, Certificate(found.bound + _ROUNDING, "gap"))


@fast_path(ExpertMixture, applies=_needs_queries, with_terms=True)
def ascent(problem: ExpertMixture, tol: float) -> Answer:
    """Steps from the pooled optimum, each by the solver that suits it."""
    return _climb(problem, lambda step, *_: solve(step, None, 1.0), tol / 10)


def _climb(problem: ExpertMixture, solve_step: StepSolver, tol: float) -> Answer:
    """Take a step if the mean ratio rises by a share of what it promised, else a stiffer one."""
    x, stiffness = solve_step(problem.replace(queries=None), tol, None).x, 1.0
    value = problem.step(x).objective(x)
    if value < 0 and not problem.extra_terms:  # the ratios are odd in x
        x, value = -x, -value
    for taken in range(_MOST_STEPS):  # noqa: B007
        found = solve_step(problem.step(x, stiffness), tol, None)
        promised = found.objective - value
        if promised * max(stiffness, 1.0) <= tol or stiffness > 1 / tol:
            break
        length = 1.0 if problem.extra_terms else np.abs(problem.differences @ found.x).sum()
        reached = problem.step(trial := found.x / length).objective(trial)
        if reached >= value + promised / 4:
            x, value, stiffness = trial, reached, max(stiffness / 2, 1e-3)
        else:
            stiffness *= 4
    last = solve_step(problem.step(x), tol, None)
    certificate = Certificate(
        last.objective + last.certificate - value, "gap", gap_unit(value, 1.0)
    )
    info = {"iterations": taken, "local": True}
    return Answer(x, certificate, info, duals=last.duals, objective=value)


register_steps(ExpertMixture, _climb, _needs_queries)


@shortcut(ExpertMixture, "hint")
def likely_cause(problem: ExpertMixture, error: SolveError) -> str:
    """Why a generic solve failed, in the user's own terms."""
    hint = "The statement limits the length of x. Leave that free, and rescale the answer."
    return hint * isinstance(error, InfeasibleError)
