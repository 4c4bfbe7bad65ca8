"""A claim of infeasibility, checked again on the constraints alone.

A ray excludes only the points within its reach, and a power's epigraph can lie far beyond. And the
cones of an objective, as of an entropy, blur the ray of a conflict that they have no part in.
"""

import cvxpy as cp

from cvxprop.compiler.affine.reader import exponent
from cvxprop.compiler.nodes import nodes_of
from cvxprop.compiler.rules.scalar_function import domain_of
from cvxprop.core.solve.attempts import attempts
from cvxprop.core.solve.solver_call import SolverCall, is_discrete
from cvxprop.support.errors import InfeasibleError, SolveError


def rechecked(claim: InfeasibleError, problem: cp.Problem, solver: str) -> InfeasibleError:
    """It is proved if it remains without the objective, and without powers above the square."""
    if solver != "CLARABEL" and not (solver in ("SCS", "SCIP") and claim.is_proved):
        return claim
    objective = problem.objective.expr
    limits = [*problem.constraints, *(c for c in domain_of(objective) if c.is_dcp())]
    kept = [c.copy() for c in limits if not any(map(_is_steep, nodes_of(c)))]
    if solver == "CLARABEL" and objective.is_qpwa() and len(kept) == len(limits):
        return claim
    if proof := _proved_conflict(kept, solver):
        return claim if claim.is_proved else proof
    return claim.unproved()


def move_to_affine_point(problem: cp.Problem) -> bool:
    """Whether the variables could be given values that meet the constraints with affine sides."""
    kept = [c.copy() for c in problem.constraints if all(side.is_affine() for side in c.args)]
    try:
        return _solve_alone(kept, "CLARABEL")
    except SolveError:
        return False


def _proved_conflict(constraints: list[cp.Constraint], solver: str) -> InfeasibleError | None:
    try:
        _solve_alone(constraints, solver)
    except SolveError as error:
        return error if isinstance(error, InfeasibleError) and error.is_proved else None
    return None


def _solve_alone(constraints: list[cp.Constraint], solver: str) -> bool:
    """Whether there was anything to solve."""
    bare = cp.Problem(cp.Minimize(0), constraints)
    if bare.variables():
        call = SolverCall(bare, solver if is_discrete(bare) else "CLARABEL", {})
        next(attempts(call, may_refine=True))
    return bool(bare.variables())


def _is_steep(node: cp.Expression) -> bool:
    return isinstance(node, cp.Expression) and (exponent(node) or 0) > 2 and not node.is_constant()
