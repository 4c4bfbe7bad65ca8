"""The structured solver for a plain `cvxpy.Problem`."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution

from cvxprop.compiler import Compiled, UnreadableError
from cvxprop.core.solution import FIRST_ORDER_TOL, Solution
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.solve.solving import finished, plain_solution, warn_if_uncertified
from cvxprop.core.solve.structured import MAX_ITER, answer_of, solve_form
from cvxprop.core.statement import Statement, default_variable, require_dcp, require_values
from cvxprop.support.checks import as_array, as_number
from cvxprop.support.errors import InfeasibleError, InputError, UnboundedError

_OPTIONS = ("max_iter", "warm_start")


def solve(
    cvxpy_problem: cp.Problem,
    *,
    tol: float | None = None,
    time_limit: float | None = None,
    callback: Callable[[Any], Any] | None = None,
    verbose: bool | None = None,
    **options: Any,
) -> Solution:
    """Solve a plain CVXPY problem with the structured solver.

    The objective must be a sum of losses of affine expressions, and the constraints linear. It sets
    the variables' values, the constraints' duals, `value` and `status`, as CVXPY does.

    Parameters
    ----------
    cvxpy_problem : cvxpy.Problem
        The statement. Its Parameters are read now.
    tol : float, optional
        The relative duality gap to reach. The default is 1e-4.
    time_limit, callback, verbose
        As for `Problem.solve`.
    **options
        `max_iter`, the most steps to take; and `warm_start`, which is True to start from the
        variables' values, an earlier `Solution`, or a value of `x`.

    Returns
    -------
    Solution
        Its `x` is the variable named "x", or else the largest. Its `duals` are by position.

    Raises
    ------
    InputError
        If a term cannot be read. The message names it.
    SolveError
        If the problem is infeasible or unbounded.

    Examples
    --------
    >>> x = cp.Variable(4)
    >>> fused = cp.sum_squares(x - [0, 0, 3, 3]) / 2 + cp.norm1(cp.diff(x))
    >>> solution = cx.solve(cp.Problem(cp.Minimize(fused)), tol=1e-9)
    >>> x.value.round(3), solution.certificate.meets(1e-9)
    (array([0.5, 0.5, 2.5, 2.5]), True)
    """
    monitor, problem = Monitor(perf_counter(), time_limit, callback, verbose), cvxpy_problem
    if not isinstance(problem, cp.Problem):
        raise InputError(
            f"cvxpy_problem must be a cvxpy.Problem, not {type(problem).__name__}. "
            'For one of cvxprop\'s, call its solve("structured").'
        )
    if unknown := sorted(options.keys() - set(_OPTIONS)):
        raise InputError(
            f"solve has no option {unknown[0]!r}. It takes tol, max_iter and warm_start."
        )
    tol = FIRST_ORDER_TOL if tol is None else as_number(tol, "tol")
    x = default_variable(problem)
    statement = Statement(problem, x, dict(enumerate(problem.constraints)))
    require_values(problem)
    require_dcp(statement)
    try:
        compiled = Compiled(problem).equilibrated
        start = _start(statement, warm_start := options.get("warm_start"))
        optimum = solve_form(
            statement, compiled, tol, options.get("max_iter", MAX_ITER), start, warm_start, monitor
        )
    except UnreadableError as error:
        raise InputError(
            f"The structured solver does not apply: {error}. "
            "The problem's own solve() takes any term."
        ) from None
    except (InfeasibleError, UnboundedError) as error:
        status, value = (
            (cp.INFEASIBLE, math.inf)
            if isinstance(error, InfeasibleError)
            else (cp.UNBOUNDED, -math.inf)
        )
        problem.unpack(CvxpySolution(status, statement.sense * value, {}, {}, {}))
        raise
    answer = answer_of(statement, compiled, optimum)
    solution = plain_solution(answer, "structured", tol)
    status = cp.OPTIMAL if solution.certificate.meets(tol) else cp.OPTIMAL_INACCURATE
    values = {variable.id: value for variable, value in compiled.layout.unpack(optimum.x).items()}
    by_id = {constraint.id: solution.duals[place] for place, constraint in statement.named.items()}
    with np.errstate(all="ignore"):
        problem.unpack(CvxpySolution(status, answer.objective, values, by_id, {}))
    warn_if_uncertified(solution := finished(solution, monitor), tol)
    return solution


def register() -> None:
    """Make `cvxpy_problem.solve(method="cvxprop")` call `solve`, and return the optimal value.

    Importing cvxprop registers nothing.

    Examples
    --------
    >>> cx.register()
    >>> x = cp.Variable(2, nonneg=True)
    >>> nearest = cp.Problem(cp.Minimize(cp.sum_squares(x - [3, -2])))
    >>> print(f"{nearest.solve(method='cvxprop'):.1f}")
    4.0
    """
    cp.Problem.register_solve("cvxprop", _solve_for_cvxpy)


def _solve_for_cvxpy(problem: cp.Problem, **options: Any) -> Any:
    solve(problem, **options)
    return problem.value


def _start(statement: Statement, warm_start: Any) -> dict[cp.Variable, np.ndarray]:
    if warm_start is None or warm_start is False:
        return {}
    start = {v: v.value for v in statement.problem.variables() if v.value is not None}
    if warm_start is not True:
        start[statement.x] = point = as_array(warm_start, "warm_start")
        if point.shape != statement.x.shape:
            raise InputError(f"warm_start has shape {point.shape}, but x has {statement.x.shape}.")
    return start
