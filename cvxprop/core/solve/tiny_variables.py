"""Variables that look like a solver's noise around 0, but that a curved constraint makes tiny."""

import cvxpy as cp
import numpy as np

from cvxprop.compiler.constraints import constant_of, is_inequality
from cvxprop.core.solve.violations import change_if_scaled
from cvxprop.support.checks import dense

_TINY = 1e-4
_VISIBLE = 1e-3  # of a constraint's limit


def tiny_variable_ids(problem: cp.Problem) -> set[int]:
    """At their values: those that a limit tells from 0, as in `log_det(Z) >= -40`."""
    curved = [c for c in problem.constraints if is_inequality(c) and not c.expr.is_affine()]
    return {
        variable.id
        for variable in problem.variables()
        if 0 < np.abs(dense(variable.value)).max(initial=0.0) < _TINY
        and any(_tells_from_zero(c, variable) for c in curved)
    }


def _tells_from_zero(stated: cp.Constraint, variable: cp.Variable) -> bool:
    if not any(other is variable for other in stated.variables()):
        return False
    with np.errstate(all="ignore"):
        limit = constant_of(stated)
        is_alike = change_if_scaled(stated, [variable], 0.0) <= _VISIBLE * limit
    return bool(np.any(~is_alike & (limit > 0)))
