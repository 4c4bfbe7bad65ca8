"""A logarithm falls without end, yet so slowly that it has no ray, and a solver's gap misses it."""

from contextlib import suppress

import cvxpy as cp
import numpy as np

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.constraints import is_equality, is_inequality
from cvxprop.compiler.nodes import nodes_of

_LARGE, _FARTHER = 100.0, 1e100


def is_beaten_far_away(problem: cp.Problem, gap: float) -> bool:
    """Whether inflating the variables' largest entries is feasible, and gains more than the gap."""
    if not any(isinstance(node, cp.log | cp.rel_entr) for node in nodes_of(problem.objective)):
        return False
    values = {v: v.value for v in problem.variables() if not v.attributes["sparsity"]}
    limits = [*problem.constraints, *(limit for variable in values for limit in variable.domain)]
    largest = max((np.abs(x).max(initial=0.0) for x in values.values()), default=0.0)
    if not largest > _LARGE or not all(is_equality(c) or is_inequality(c) for c in limits):
        return False
    far = {v: np.where(np.abs(x) > largest / _LARGE, _FARTHER * x, x) for v, x in values.items()}
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        value, misses = problem.objective.value, [limit.violation() for limit in limits]
        with assigned(far):
            pairs = zip(limits, misses, strict=True)
            is_feasible = all(np.all(limit.violation() <= miss) for limit, miss in pairs)
            return bool(is_feasible and sense * (value - problem.objective.value) > 2 * gap)
    return False
