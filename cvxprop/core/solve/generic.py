"""The generic solver: a statement handed to CVXPY, in sensible units and settings."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import is_not
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.nodes import nodes_of
from cvxprop.core.solve.attainment import is_attained
from cvxprop.core.solve.attempts import Attempt, attempts
from cvxprop.core.solve.conflicts import move_to_affine_point, rechecked
from cvxprop.core.solve.cost import require_generic_memory
from cvxprop.core.solve.solver_call import CVXPY_OPTIONS, SolverCall, is_discrete, tolerances
from cvxprop.core.solve.units import in_own_units, rescaled
from cvxprop.core.statement import Statement, require_dcp
from cvxprop.support.checks import dense
from cvxprop.support.errors import InfeasibleError, InputError, SolveError, import_extra

# The solvers' defaults are too loose for their answers to serve as a check.
_SETTINGS: dict[str, dict[str, Any]] = {
    "SCS": tolerances("SCS", 1e-9),
    "OSQP": tolerances("OSQP", 1e-9) | {"max_iter": 100_000},
}
_MIXED_INTEGER_SETTINGS: dict[str, dict[str, Any]] = {
    "HIGHS": {"mip_rel_gap": 0.0, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-9},
    "SCIPY": {"scipy_options": {"method": "highs", "mip_rel_gap": 0.0}},
    "GUROBI": {"MIPGap": 0.0},
}
_NOT_OF_ACCURACY = {"max_iter", "deadline", "starts_tight", "verbose", *CVXPY_OPTIONS}
_RESTATEMENTS = 2  # the first may be in the units of a poor point
_UNSCALABLE = ("integer", "boolean", "bounds")


@dataclass(frozen=True)
class Outcome:
    """The result of a generic solve, in the problem's own units.

    `size` is that of the objective's parts, and `worth` what a move by their natural units would
    change them by. `solution` is CVXPY's own, in the units that the solver saw.
    """

    x: np.ndarray
    value: float
    solver: str
    accurate: bool
    sense: int = 1
    gap: float = math.inf
    duals: Mapping[Any, Any] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)
    values: Mapping[cp.Variable, np.ndarray] = field(default_factory=dict)
    limit: str = ""
    size: float = math.nan
    worth: float = math.nan
    is_ordinary: bool = False
    solution: Any = None

    def gap_at(self, objective: float) -> float:
        """For a point of this objective. Loose epigraphs raise `value`, but by at most the gap."""
        above = self.sense * (objective - self.value)
        return max(self.gap + max(above, 0.0), -above) if self.accurate else math.inf


def is_cvxpy_solver(name: str) -> bool:
    """Whether CVXPY knows a solver of this name, installed or not."""
    return name.upper() in cp.settings.SOLVERS


def solve_statement(
    statement: Statement, solver: str, scale: float, options: Mapping[str, Any]
) -> Outcome:
    """The first of the `outcomes`."""
    return next(outcomes(statement, solver, scale, options))


def outcomes(
    statement: Statement,
    solver: str,
    scale: float,
    options: Mapping[str, Any],
    unit: float = 1.0,
    offset: float = 0.0,
) -> Iterator[Outcome]:
    """Ever better ones from a CVXPY solver, or from the one that suits the statement for "generic".

    The solver sees the objective divided by `scale`, and the variables divided by `unit`, after
    `offset` is taken from `x`.
    """
    require_dcp(statement)
    stated = statement.problem
    if is_our_choice := solver == "generic":
        solver = _suitable_solver(stated)
        options = {k: v for k, v in options.items() if k != "max_iter" or solver == "CLARABEL"}
    solver = solver.upper()
    if solver == "SCIP":
        import_extra("pyscipopt", "mip")
    require_generic_memory(stated, solver)

    objective, constraints = stated.objective, stated.constraints
    variables = stated.variables()
    is_ordinary = 1e-3 < unit < 1e3 and not offset
    if is_ordinary or any(v.attributes[a] for v in variables for a in _UNSCALABLE):
        unit, offsets = 1.0, {}
    else:
        offsets = {statement.x: offset} if offset and statement.x.sign == "UNKNOWN" else {}
        objective = rescaled(objective, unit, offsets)
        constraints = [
            c.copy([rescaled(side, unit, offsets) / unit for side in c.args]) for c in constraints
        ]
    if solver == "SCS" and not constraints:  # SCS refuses a problem without any
        constraints = [cp.Variable() == 0]
    scaled = cp.Problem(
        type(objective)(objective.expr / scale) if scale != 1 else objective, constraints
    )
    settings = (_MIXED_INTEGER_SETTINGS if is_discrete(stated) else _SETTINGS).get(solver, {})
    may_refine = solver == "CLARABEL" and options.keys() <= _NOT_OF_ACCURACY
    options = copy.deepcopy(settings) | dict(options)
    for attempt, limit, seen in _attempts(scaled, solver, options, may_refine, is_our_choice):
        solution = attempt.solution
        solved = dict(zip(map(id, stated.constraints), seen, strict=False))
        values = {v: unit * _value_of(v) + offsets.get(v, 0.0) for v in variables}
        info = {"status": cp.OPTIMAL if attempt.is_accurate else cp.OPTIMAL_INACCURATE}
        info["iterations"] = solution.attr.get(cp.settings.NUM_ITERS) or 0
        yield Outcome(
            x=np.array(values[statement.x]),
            value=float(solution.opt_val) * scale,
            solver=attempt.other_solver or solver,
            accurate=attempt.is_accurate,
            sense=statement.sense,
            gap=np.nan_to_num(attempt.gap * scale, nan=math.inf, posinf=math.inf),
            duals={
                name: _scaled(solved[id(c)].dual_value, scale / unit)
                for name, c in statement.named.items()
            },
            info=info | ({} if math.isnan(attempt.violation) else {"violation": attempt.violation}),
            values=values,
            limit=limit,
            size=attempt.size * scale,
            worth=attempt.worth * scale,
            is_ordinary=attempt.is_ordinary,
            solution=solution,
        )


def _attempts(
    problem: cp.Problem, solver: str, options: dict[str, Any], may_refine: bool, may_hand_over: bool
) -> Iterator[tuple[Attempt, str, list[cp.Constraint]]]:
    """Each with the limit that it met, and the constraints that hold its duals.

    The cone of a power holds a constant 1, which no scaling of rows and columns brings near a tiny
    or huge argument. So the last ones restate the atoms in the units of the point before, or, where
    such a cone looks like a conflict, in those of a point that meets the affine constraints.
    """
    call, stated, claim = SolverCall(problem, solver, options), problem.constraints, None
    try:
        for attempt in attempts(call, may_refine=may_refine, may_hand_over=may_hand_over):
            if attempt.is_accurate and (is_discrete(problem) or call.is_regularised):
                attempt = replace(
                    attempt, is_accurate=is_attained(problem, attempt.solution.opt_val)
                )
            yield attempt, call.limit(attempt.solution), stated
    except InfeasibleError as error:
        claim = rechecked(error, problem, solver)
        may_refine &= not (claim.is_proved or problem.is_qp())
    if may_refine and (claim is None or move_to_affine_point(problem)):
        for attempt, limit, restated in _restated_attempts(problem, solver, options):
            if attempt.is_accurate or claim is None:
                claim = None
                yield attempt, limit, restated
    if claim:
        raise claim


def _restated_attempts(
    problem: cp.Problem, solver: str, options: dict[str, Any]
) -> Iterator[tuple[Attempt, str, list[cp.Constraint]]]:
    parts = (problem.objective, *problem.constraints)
    for _ in range(_RESTATEMENTS):
        own = [in_own_units(part) for part in parts]
        if not any(map(is_not, own, parts)):
            return
        with suppress(SolveError):
            call = SolverCall(cp.Problem(own[0], restated := own[1:]), solver, options)
            for attempt in attempts(call, may_refine=True):
                yield attempt, call.limit(attempt.solution), restated


def _suitable_solver(problem: cp.Problem) -> str:
    if not is_discrete(problem):
        return "CLARABEL"
    others = [c for c in problem.constraints if not isinstance(c, cp.FiniteSet)]
    # CVXPY calls `dotsort` piecewise linear whatever it sorts.
    inner = [node.args[0] for node in nodes_of(problem) if isinstance(node, cp.dotsort)]
    is_linear = cp.Problem(problem.objective, others).is_qp() and problem.objective.expr.is_pwl()
    return "HIGHS" if is_linear and all(part.is_pwl() for part in inner) else "SCIP"


def _value_of(variable: cp.Variable) -> np.ndarray:
    value = variable.value_sparse if variable.attributes["sparsity"] else variable.value
    return dense(value)


def _scaled(dual: Any, scale: float) -> Any:
    if isinstance(dual, list):
        return [_scaled(part, scale) for part in dual]
    return None if dual is None else dual * scale


def check_solver_name(solver: Any, fast_names: list[str]) -> None:
    """Refuse a name that is neither a fast path's nor a CVXPY solver's."""
    if isinstance(solver, str) and (solver in ("generic", *fast_names) or is_cvxpy_solver(solver)):
        return
    choices = ", ".join(map(repr, [*fast_names, "generic", *cp.installed_solvers()]))
    raise InputError(f"solver={solver!r} is unknown here. Choose from {choices}.")
