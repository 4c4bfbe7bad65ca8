"""The generic solver: a statement handed to CVXPY, in sensible units and settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.cost import require_generic_memory
from cvxprop.core.statement import Statement, require_dcp
from cvxprop.support.errors import (
    InfeasibleError,
    InputError,
    SolveError,
    UnboundedError,
    import_extra,
)

# The solvers' defaults are too loose for their answers to serve as a check.
_SETTINGS: dict[str, dict[str, Any]] = {
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 100_000},
}
_UNSCALABLE = ("integer", "boolean", "bounds")


@dataclass(frozen=True)
class Outcome:
    """The result of a generic solve, in the problem's own units."""

    x: np.ndarray
    value: float
    solver: str
    accurate: bool
    sense: int = 1
    gap: float = math.inf
    duals: Mapping[Any, Any] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)


def is_cvxpy_solver(name: str) -> bool:
    """Whether CVXPY knows a solver of this name, installed or not."""
    return name.upper() in cp.settings.SOLVERS


def solve_statement(
    statement: Statement, solver: str, scale: float, options: Mapping[str, Any], unit: float = 1.0
) -> Outcome:
    """Solve with a CVXPY solver, or with the one that suits the statement for "generic".

    The solver sees the objective divided by `scale`, and the variables divided by `unit`.
    """
    require_dcp(statement)
    stated = statement.problem
    if solver == "generic":
        solver = "SCIP" if stated.is_mixed_integer() else "CLARABEL"
    solver = solver.upper()
    if solver == "SCIP":
        import_extra("pyscipopt", "mip")
    require_generic_memory(stated, solver)

    objective, constraints = stated.objective, stated.constraints
    variables = stated.variables()
    if 1e-3 < unit < 1e3 or any(v.attributes[a] for v in variables for a in _UNSCALABLE):
        unit = 1.0
    else:
        objective = _rescaled(objective, unit)
        constraints = [
            c.copy([_rescaled(side, unit) / unit for side in c.args]) for c in constraints
        ]
    solved = dict(zip(map(id, stated.constraints), constraints, strict=True))
    if solver == "SCS" and not constraints:  # SCS refuses a problem without any
        constraints = [cp.Variable() == 0]
    scaled = cp.Problem(type(objective)(objective.expr / scale), constraints)
    raw, optimum = _run(scaled, solver, _SETTINGS.get(solver, {}) | dict(options))
    x = statement.x.value
    return Outcome(
        x=unit * np.array(x.toarray() if sp.issparse(x) else x, dtype=float),
        value=float(optimum) * scale,
        solver=solver,
        accurate=scaled.status == cp.OPTIMAL,
        sense=statement.sense,
        gap=_duality_gap(raw) * scale,
        duals={
            name: _scaled(solved[id(c)].dual_value, scale / unit)
            for name, c in statement.named.items()
        },
        info={"status": scaled.status},
    )


def _rescaled(node: Any, unit: float) -> Any:
    """The expression with each variable counted in multiples of `unit`."""
    if isinstance(node, cp.Variable):
        return unit * node
    if not node.variables():
        return node
    args = [_rescaled(arg, unit) for arg in node.args]
    if isinstance(node, cp.QuadForm):  # CVXPY makes its argument a variable too
        return unit**2 * node.copy([args[0] / unit, args[1]])
    return node.copy(args)


def _run(problem: cp.Problem, solver: str, settings: dict[str, Any]) -> Any:
    """CVXPY's `solve` in its three steps, which gives access to the solver's own result."""
    verbose = settings.pop("verbose", False)
    try:
        with np.errstate(invalid="ignore"):  # CVXPY's bound inference multiplies 0 by infinity
            data, chain, inverse = problem.get_problem_data(solver, solver_opts=settings)
        raw = chain.solve_via_data(problem, data, verbose=verbose, solver_opts=settings)
    except (cp.SolverError, cp.error.ParameterError, TypeError, ValueError) as error:
        raise SolveError(f"{solver} cannot solve this problem: {error}") from error
    solution = chain.invert(raw, inverse)
    if solution.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
        raise InfeasibleError(f"{solver} found the problem infeasible: its constraints conflict.")
    if solution.status in cp.settings.INF_OR_UNB:
        raise UnboundedError(f"{solver} found the problem {solution.status.replace('_', ' ')}.")
    if solution.status not in cp.settings.SOLUTION_PRESENT:
        raise SolveError(f"{solver} failed ({solution.status}). Try another solver.")
    with np.errstate(all="ignore"):  # an answer may be a hair outside an atom's domain
        problem.unpack(solution)
    return raw, solution.opt_val


def _duality_gap(raw: Any) -> float:
    if hasattr(raw, "obj_val_dual"):
        return abs(raw.obj_val - raw.obj_val_dual)
    if isinstance(raw, dict) and isinstance(raw.get("info"), dict) and "dobj" in raw["info"]:
        return abs(raw["info"]["pobj"] - raw["info"]["dobj"])
    return math.inf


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
