"""A ray excludes only the points within its reach, and a power's epigraph can lie far beyond."""

import cvxpy as cp

from cvxprop.compiler.affine.reader import exponent
from cvxprop.compiler.nodes import nodes_of
from cvxprop.compiler.rules.scalar_function import domain_of
from cvxprop.core.solve.attempts import attempts
from cvxprop.core.solve.solver_call import SolverCall, is_discrete
from cvxprop.support.errors import InfeasibleError, SolveError


def is_conflict_confirmed(problem: cp.Problem, solver: str) -> bool:
    """Whether it remains without the objective, and without powers above the square."""
    if solver not in ("CLARABEL", "SCS", "SCIP"):
        return True
    objective = problem.objective.expr
    limits = [*problem.constraints, *(c for c in domain_of(objective) if c.is_dcp())]
    kept = [c.copy() for c in limits if not any(map(_is_steep, nodes_of(c)))]
    if solver == "CLARABEL" and objective.is_qpwa() and len(kept) == len(limits):
        return True
    if not any(c.variables() for c in kept):
        return False
    bare = cp.Problem(cp.Minimize(0), kept)
    try:
        call = SolverCall(bare, solver if is_discrete(bare) else "CLARABEL", {})
        next(attempts(call, may_refine=True))
    except SolveError as error:
        return isinstance(error, InfeasibleError) and error.is_proved
    return False


def _is_steep(node: cp.Expression) -> bool:
    return isinstance(node, cp.Expression) and (exponent(node) or 0) > 2 and not node.is_constant()
