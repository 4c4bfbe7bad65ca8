"""A geometric program, as the convex problem that it is in the logarithms of its variables."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from cvxprop.compiler.compiled import assigned
from cvxprop.support.checks import dense
from cvxprop.support.errors import InputError
from cvxprop.support.probes import probe_generator


def in_logarithms(problem: cp.Problem) -> cp.reductions.Dgp2Dcp | None:
    """CVXPY's reduction, if it agrees with the problem at a random point.

    It drops attributes such as `symmetric`, some atoms' axes, and the zeros of `diag`.
    """
    if problem.is_mixed_integer():
        raise InputError("With gp=True, CVXPY would drop the need for integers.")
    variables = problem.variables()
    if not (variables and problem.is_dgp() and all(map(_is_only_positive, variables))):
        return None
    reduction = cp.reductions.Dgp2Dcp(problem)
    convex, random = reduction.reduce(), probe_generator()
    if _counts(convex) != _counts(problem):  # an atom brought variables of its own
        return None
    logs = {v: random.uniform(-1, 1, v.shape) for v in convex.variables()}
    found = Solution(cp.OPTIMAL, 0.0, {v.id: value for v, value in logs.items()}, {}, {})
    values = reduction.retrieve(found).primal_vars
    with assigned(logs | {v: values[v.id] for v in variables}), np.errstate(all="ignore"):
        pairs = zip(_sides(problem), _sides(convex), strict=True)
        is_same = all(a.shape == b.shape and np.allclose(np.log(a), b, 0, 1e-9) for a, b in pairs)
    return reduction if is_same else None


def _is_only_positive(variable: cp.Variable) -> bool:
    settings = (setting for name, setting in variable.attributes.items() if name != "pos")
    return all(setting is None or setting is False for setting in settings)


def _counts(problem: cp.Problem) -> tuple[int, int]:
    return len(problem.variables()), len(problem.constraints)


def _sides(problem: cp.Problem) -> list[Any]:
    parts = (problem.objective, *problem.constraints)
    return [dense(side.value) for part in parts for side in part.args]
