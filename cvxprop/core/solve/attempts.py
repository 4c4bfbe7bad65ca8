"""A CVXPY solver's results, each with what it proves. Clarabel is asked again in other units."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.solve.far_points import is_beaten_far_away
from cvxprop.core.solve.solver_call import SolverCall, tolerances
from cvxprop.numerics.conic import ConicProgram
from cvxprop.numerics.conic_checks import ConicChecks
from cvxprop.numerics.simplex import optimal_vertex
from cvxprop.support.errors import InfeasibleError, NoOptimumError, SolveError, UnboundedError

_FEASIBLE = 1e-6
# The last three decide how closely a ray is found.
_TIGHT: dict[str, Any] = tolerances("CLARABEL", 1e-12)
_TIGHT |= {"tol_infeas_abs": 1e-14, "tol_infeas_rel": 1e-14, "tol_ktratio": 1e-12}
_DERAILED = ("MaxIterations", "InsufficientProgress", "NumericalError")
_TRUSTED = 1e7  # within this factor of 1, a solver's absolute tolerances mean something
_SIMPLEX_SECONDS = 0.3  # beyond Clarabel's own time: the simplex method can take 30 times as long
_MOST_IN_CONES = 1e10
_LEAST_COST = 1e-3  # in all: below it, they hide a part of the objective


@dataclass(frozen=True)
class Attempt:
    """CVXPY's `solution`. The figures are NaN where the solver gives no vectors to check."""

    solution: Any
    is_accurate: bool
    gap: float = math.nan
    violation: float = math.nan
    size: float = math.nan
    worth: float = math.nan
    is_ordinary: bool = False
    other_solver: str = ""
    leaves_a_slope: bool = False


def attempts(
    call: SolverCall, *, may_refine: bool, may_hand_over: bool = False
) -> Iterator[Attempt]:
    """Ever better ones, or the error that says why there is none."""
    started = perf_counter()
    raw = _tightly(call) if may_refine and call.starts_tight else call.run()
    if not _vectors(raw):
        yield _on_trust(call, raw)
        return
    checks, failure = ConicChecks(call.program, call.data["dims"].zero), None
    try:
        yield (first := _checked(call, checks, raw))
        may_refine &= not call.limit(first.solution)
    except SolveError as error:
        failure = _if_proved(error, call, call.program, raw)
    if may_refine and not (isinstance(failure, NoOptimumError) and failure.is_proved):
        seconds = min(perf_counter() - started + _SIMPLEX_SECONDS, call.seconds_left)
        vertices = _at_a_vertex(call, checks, seconds) if may_hand_over else ()
        try:
            for attempt in chain(vertices, _refined(call, checks)):
                if _overrules(attempt, failure):
                    failure = None
                    yield attempt
        except NoOptimumError as error:
            failure = error if error.is_proved or failure else None
        except SolveError:
            pass
    if failure:
        raise failure


def _overrules(attempt: Attempt, failure: SolveError | None) -> bool:
    """An unproved ray may still be real, and too slow to show in a gap."""
    if isinstance(failure, UnboundedError) and attempt.leaves_a_slope:
        return False
    return attempt.is_accurate or not isinstance(failure, NoOptimumError)


def _tightly(call: SolverCall) -> Any:
    """Among linear inequalities, the last digits cost Clarabel a step or two, or derail it."""
    if not (call.data["dims"].nonneg and call.program.is_linear.all()):
        return call.run()
    raw = call.run(**_TIGHT)
    return call.run() if str(raw.status) in _DERAILED else raw


def _vectors(raw: Any) -> list[np.ndarray]:
    """The point, the slacks and the duals of Clarabel or SCS. Other solvers give none."""
    if hasattr(raw, "z") and hasattr(raw, "s"):
        return [np.array(part) for part in (raw.x, raw.s, raw.z)]
    is_scs = isinstance(raw, dict) and raw.keys() >= {"x", "s", "y"}
    return [raw[name] for name in "xsy"] if is_scs else []


def _checked(call: SolverCall, checks: ConicChecks, raw: Any, gap: float | None = None) -> Attempt:
    solution, (v, s, z) = call.unpack(raw), _vectors(raw)
    violation, size = checks.violation(v, s), checks.size(v)
    gap = checks.gap(v, s, z) if gap is None or not checks.worth else gap
    is_accurate = violation <= _FEASIBLE and solution.status != cp.USER_LIMIT
    if not math.isfinite(gap) or call.has_no_gap or is_beaten_far_away(call.problem, gap):
        gap, is_accurate = math.inf, False
    figures = (gap, violation, size, checks.worth, checks.is_ordinary)
    leaves_a_slope = bool(checks.unbalanced_slopes(z)[call.program.q != 0].any())
    return Attempt(solution, is_accurate, *figures, leaves_a_slope=leaves_a_slope)


def _at_a_vertex(call: SolverCall, checks: ConicChecks, seconds: float) -> Iterator[Attempt]:
    """Among ordinary numbers Clarabel needs no help, and its answer splits ties evenly."""
    program, equalities = call.program, call.data["dims"].zero
    if checks.is_ordinary or not (found := optimal_vertex(program, equalities, seconds)):
        return
    v, z, steps = found
    s = (program.b - program.A @ v).clip(0)
    gap = checks.gap(v, s, z) + checks.far_gap(np.maximum(np.abs(v), checks.units), z)
    attempt = _checked(call, checks, call.as_result(v, s, z, steps), gap)
    yield replace(attempt, other_solver="HIGHS")


def _refined(call: SolverCall, checks: ConicChecks) -> Iterator[Attempt]:
    """In natural units, each centred on the last. A proof ends them."""
    program, proofs, steps = call.program, [], []

    def solve(P: Any, q: np.ndarray, A: Any, b: np.ndarray) -> tuple[Any, Any, Any]:
        raw = call.run({"P": sp.csc_array(P), "c": q, "A": sp.csc_array(A), "b": b}, **_TIGHT)
        steps.append(raw.iterations)
        try:
            if call.limit(call.read(raw)) == "time_limit":
                raise SolveError("CLARABEL ran out of time.")
        except NoOptimumError as error:
            scaled = ConicProgram(sp.csr_array(P), q, sp.csr_array(A), b, program.cones)
            proofs.append(_if_proved(error, call, scaled, raw))
            raise
        return np.array(raw.x), np.array(raw.s), np.array(raw.z)

    with suppress(NoOptimumError):
        for found in program.refinements(solve):
            raw = call.as_result(found.v, found.s, found.z, sum(steps))
            # Where the first solve fails, the reason may be an optimum that is far away.
            yield _checked(
                call, checks, raw, float(found.gaps.sum()) + checks.far_gap(found.v, found.z)
            )
    if proofs:
        raise max(proofs, key=lambda error: error.is_proved)


def _if_proved(error: SolveError, call: SolverCall, program: ConicProgram, raw: Any) -> Any:
    """The error, with its claim withdrawn unless the solver's ray proves it."""
    checks, (v, s, z) = ConicChecks(program, call.data["dims"].zero), _vectors(raw)
    if isinstance(error, InfeasibleError):
        limits = np.abs(call.program.b[call.program.b != 0])
        is_ordinary = ConicChecks(call.program, 0).is_ordinary and limits.min(initial=1) > 1e-4
        return error if checks.proves_infeasible(z, is_ordinary=is_ordinary) else error.unproved()
    if not isinstance(error, UnboundedError):
        return error
    if not checks.proves_descent(v, s, call.data["dims"]):
        return error.unproved()
    data = {"P": sp.csc_array(program.P.shape), "c": 0 * v, "A": sp.csc_array(program.A)}
    raw = call.run(data | {"b": program.b})  # a ray needs a point to start from
    try:
        call.read(raw)
    except InfeasibleError as conflict:
        return _if_proved(conflict, call, program, raw)
    v, s, _ = _vectors(raw)
    return error if checks.violation(v, s) <= _FEASIBLE else error.unproved()


def _on_trust(call: SolverCall, raw: Any) -> Attempt:
    """A solver that shows no proof is believed if the problem's numbers suit its tolerances."""
    is_trusted = _suits_absolute_tolerances(call.data)
    try:
        solution = call.unpack(raw)
    except NoOptimumError as error:
        # OSQP's rays are approximate: they take a steep chain of bounds for a conflict.
        is_trusted &= call.solver != "OSQP" and not call.is_regularised
        # SCIP skips a row `0 == 1`.
        is_trusted &= call.solver != "SCIP" or isinstance(error, InfeasibleError)
        raise error if is_trusted else error.unproved() from None
    if solution.status == cp.USER_LIMIT and not call.is_feasible():
        raise SolveError(f"{call.solver} reached its limit before it found a feasible point.")
    if call.solver == "SCIP" and call.data["dims"].soc:  # a power's epigraph can outgrow the data
        is_trusted &= bool(np.abs(raw["primal"]).max() < _MOST_IN_CONES)
    return Attempt(solution, is_trusted and solution.status == cp.OPTIMAL and not call.has_no_gap)


def _suits_absolute_tolerances(data: Mapping[str, Any]) -> bool:
    def sizes(*names: str) -> np.ndarray:
        arrays = [a.data if sp.issparse(a) else a for a in map(data.get, names) if a is not None]
        every = np.abs(np.concatenate([[], *arrays], axis=None))
        return every[(every > 0) & np.isfinite(every)]

    limits, costs = sizes("b", "h", "lower_bounds", "upper_bounds"), sizes("c", "q", "P")
    every = np.r_[1.0, sizes("A", "F", "G"), costs, limits.max(initial=0) or 1.0]
    is_tiny = 0 < costs.sum() < _LEAST_COST
    return bool(every.min() > 1 / _TRUSTED and every.max() < _TRUSTED and not is_tiny)
