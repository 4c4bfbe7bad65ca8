"""`solve` for a plain `cvxpy.Problem`, which it leaves as CVXPY's own `solve` would."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution as CvxpySolution

from cvxprop.compiler.vectorising import vectorised
from cvxprop.core.problem import Problem
from cvxprop.core.restatement.exact_atoms import flat_problem
from cvxprop.core.solution import FIRST_ORDER_TOL, Answer, Certificate, Solution
from cvxprop.core.solve import solving
from cvxprop.core.solve.compiled_answer import Info
from cvxprop.core.solve.geometric import in_logarithms
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.solve.solver_call import CVXPY_OPTIONS
from cvxprop.core.solve.structured import STRUCTURED
from cvxprop.core.statement import Statement, default_variable, require_dcp, require_values
from cvxprop.support.checks import as_number
from cvxprop.support.errors import (
    InfeasibleError,
    InputError,
    NoOptimumError,
    SolveError,
    UnboundedError,
)

_OTHER_RULES = ("gp", "qcp", "nlp", "requires_grad")  # CVXPY's options that change the route
_LARGEST_LOGARITHM = 100.0  # of any likely objective


class _Assembled(Problem):
    """A `Statement` that is already built, as a `Problem` for the solvers."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement

    def formulate(self) -> Any:
        return self.statement


def solve(
    cvxpy_problem: cp.Problem,
    solver: str | None = None,
    *,
    tol: float | None = None,
    time_limit: float | None = None,
    callback: Callable[[Any], Any] | None = None,
    verbose: bool | None = None,
    **options: Any,
) -> Solution:
    """Solve a plain CVXPY problem, in place of its own `solve`.

    It chooses as `Problem.solve` does: the structured solver for a large problem that it can read,
    and a CVXPY solver for the rest or after a stall. It sets the variables' values, the
    constraints' duals, `value`, `status` and `solver_stats`, as CVXPY does.

    Parameters
    ----------
    cvxpy_problem : cvxpy.Problem
        The statement. Its Parameters are read now.
    solver : str, optional
        "structured", which never hands over; "generic"; or the name of a CVXPY solver.
    tol : float, optional
        The relative duality gap to reach. The default is 1e-4.
    time_limit, callback, verbose
        As for `Problem.solve`.
    **options
        `max_iter`, the most steps to take; `warm_start`, which is True to start from the variables'
        values, an earlier `Solution`, or a value of `x`; and those of CVXPY, or of a named solver.

    Returns
    -------
    Solution
        Its `x` is the variable named "x", or else the largest. Its `duals` are by position.

    Raises
    ------
    InputError
        If the problem is not convex, or "structured" cannot read a term. The message names it.
    SolveError
        If the problem is infeasible or unbounded, or every solver fails.

    Examples
    --------
    >>> x = cp.Variable(4)
    >>> fused = cp.sum_squares(x - [0, 0, 3, 3]) / 2 + cp.norm1(cp.diff(x))
    >>> solution = cx.solve(cp.Problem(cp.Minimize(fused)), tol=1e-9)
    >>> x.value.round(3), solution.status
    (array([0.5, 0.5, 2.5, 2.5]), 'optimal')
    """
    problem, warm_start = cvxpy_problem, options.pop("warm_start", None)
    if not isinstance(problem, cp.Problem):
        raise InputError(
            f"cvxpy_problem must be a cvxpy.Problem, not {type(problem).__name__}. "
            "For one of cvxprop's, call its own solve()."
        )
    unknown = options.keys() - {"max_iter", *CVXPY_OPTIONS, *_OTHER_RULES}
    if unknown and solver is None:
        raise InputError(f"solve has no option {min(unknown)!r}. If it is a solver's, name that.")
    short = vectorised(problem)
    require_values(short)
    monitor = Monitor(perf_counter(), time_limit, callback, verbose)
    other_rules = {name: value for name in _OTHER_RULES if (value := options.pop(name, False))}
    controls = {"time_limit": time_limit, "callback": callback, "verbose": verbose}
    if other_rules.keys() == {"gp"} and (reduction := in_logarithms(problem)):
        return _solve_geometric(problem, reduction, solver, tol, options | controls)
    if other_rules.keys() == {"qcp"} and short.is_dcp():
        other_rules = {}
    if (other_rules or not any(v.size for v in short.variables())) and solver != STRUCTURED.name:
        return _by_cvxpy(problem, solver, options | other_rules, monitor)
    x, flat = default_variable(short), flat_problem(short)
    named = dict(enumerate(flat.constraints[: len(problem.constraints)]))
    statement = Statement(flat, x, named, is_plain=True)
    require_dcp(statement)
    if isinstance(warm_start, bool):
        warm_start = x.value if warm_start and x.is_real() else None
    tol = FIRST_ORDER_TOL if tol is None else tol
    try:
        solution = _solve_plain(_Assembled(statement), solver, tol, warm_start, options | controls)
    except NoOptimumError as error:
        is_infeasible = isinstance(error, InfeasibleError)
        status = (cp.INFEASIBLE if is_infeasible else cp.UNBOUNDED) + "_inaccurate" * (
            not error.is_proved
        )
        value = statement.sense * (math.inf if is_infeasible else -math.inf)
        stats = SolverStats(error.solver, perf_counter() - monitor.started)
        _unpack(problem, CvxpySolution(status, value, {}, {}, {}), stats)
        raise
    assert isinstance(solution.info, Info)
    found, solution.info.solution = solution.info.solution, None
    found.status = _status_in_cvxpy(solution)
    steps = int(solution.history["iteration"].iloc[-1])
    stats = SolverStats(solution.solver, solution.seconds, num_iters=steps)
    _unpack(problem, found, stats, None if flat is problem else flat)
    return solution


def _solve_plain(
    problem: _Assembled, solver: str | None, tol: float, warm_start: Any, options: dict[str, Any]
) -> Solution:
    try:
        return solving.solve(problem, solver, tol, warm_start, **options)
    except SolveError as error:  # CVXPY might have chosen a solver that does not break down
        is_limited = options["time_limit"] is not None or "max_iter" in options
        if (
            solver
            or is_limited
            or not str(error).startswith("CLARABEL")
            or isinstance(error, NoOptimumError)
        ):
            raise
        with suppress(SolveError):
            return solving.solve(problem, "SCS", tol, None, **options)
        raise


def register() -> None:
    """Make `cvxpy_problem.solve(method="cvxprop")` call `solve`, and return the optimal value.

    Importing cvxprop registers no method.

    Examples
    --------
    >>> cx.register()
    >>> x = cp.Variable(2, nonneg=True)
    >>> nearest = cp.Problem(cp.Minimize(cp.sum_squares(x - [3, -2])))
    >>> print(f"{nearest.solve(method='cvxprop'):.1f}")
    4.0
    """
    cp.Problem.register_solve("cvxprop", _solve_for_cvxpy)


def _solve_for_cvxpy(problem: cp.Problem, *arguments: Any, **options: Any) -> Any:
    solve(problem, *arguments, **options)
    return problem.value


def _unpack(
    problem: cp.Problem, solution: CvxpySolution, stats: SolverStats, flat: cp.Problem | None = None
) -> None:
    """The value is the `flat` objective's, as CVXPY's own can be wrong for a nested term."""
    same = cp.Problem(flat.objective, problem.constraints + flat.constraints) if flat else problem
    with np.errstate(all="ignore"):
        same.unpack(solution)
    problem._status, problem._value, problem._solution = same.status, same.value, solution  # noqa: SLF001
    problem._solver_stats = stats  # noqa: SLF001  CVXPY sets it only from its own solvers
    # An interior point may be a hair outside an atom's domain, or a hair from symmetric.
    if np.isnan(problem.value) or (solution.status == cp.OPTIMAL and np.isinf(problem.value)):
        problem._value = solution.opt_val  # noqa: SLF001


def _solve_geometric(
    problem: cp.Problem,
    reduction: Any,
    solver: str | None,
    tol: float | None,
    options: dict[str, Any],
) -> Solution:
    convex, tol = reduction.reduce(), FIRST_ORDER_TOL if tol is None else as_number(tol, "tol")
    try:  # the gap in a logarithm must be small outright, and not beside its value
        found = solve(convex, solver, tol=tol / _LARGEST_LOGARITHM, **options)
    except UnboundedError as error:
        if isinstance(problem.objective, cp.Minimize):
            error.args = ("The problem has no minimum: its logarithm is unbounded, so it nears 0.",)
        raise
    finally:
        if convex.solution is not None:
            _unpack(problem, reduction.retrieve(convex.solution), convex.solver_stats)
    size, bound = float(problem.value), found.certificate
    if math.isfinite(bound):
        bound = Certificate(size * math.expm1(min(bound, _LARGEST_LOGARITHM)), bound.kind, size)
    answer = _present_answer(problem, bound, found.info)
    same = {name: getattr(found, name) for name in ("seconds", "_limit")}
    solution = replace(solving.plain_solution(answer, found.solver, tol), **same)
    _set_status(problem, _status_in_cvxpy(solution))
    return solution


def _by_cvxpy(
    problem: cp.Problem, solver: str | None, options: dict[str, Any], monitor: Monitor
) -> Solution:
    """For what is no convex statement in some variables. CVXPY's word is no proof."""
    monitor.decline("CVXPY's own solve")
    try:
        problem.solve(
            solver=None if solver == "generic" else solver, verbose=monitor.verbose, **options
        )
    except cp.SolverError as error:
        raise SolveError(str(error)) from error
    status = problem.status
    is_exact = not any(variable.size for variable in problem.variables())
    if status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED) and not is_exact:
        _set_status(problem, f"{status}_inaccurate")
    if status not in cp.settings.SOLUTION_PRESENT:
        raise SolveError(f"CVXPY calls the problem {status.replace('_', ' ')}.")
    answer = _present_answer(problem, None, {"status": problem.status})
    name = problem.solver_stats.solver_name if problem.solver_stats else "CVXPY"
    return solving.finished(solving.plain_solution(answer, name, None), monitor)


def _present_answer(problem: cp.Problem, bound: Certificate | None, info: Any) -> Answer:
    x = default_variable(problem).value if problem.variables() else np.zeros(0)
    duals = dict(enumerate(constraint.dual_value for constraint in problem.constraints))
    return Answer(x, bound, info, duals=duals, objective=problem.value)


def _status_in_cvxpy(solution: Solution) -> str:
    return cp.OPTIMAL if solution.status == "optimal" else cp.OPTIMAL_INACCURATE


def _set_status(problem: cp.Problem, status: str) -> None:
    problem.solution.status = problem._status = status  # noqa: SLF001  it has no setter
