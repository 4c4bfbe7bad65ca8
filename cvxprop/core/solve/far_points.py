"""A solver's gap covers points of about its answer's size, so larger ones are tried apart."""

from collections.abc import Iterator
from contextlib import suppress

import cvxpy as cp
import numpy as np

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.constraints import is_equality, is_inequality
from cvxprop.compiler.nodes import nodes_of
from cvxprop.compiler.refusal import ATOM_FAILURES
from cvxprop.compiler.rules.scalar_function import domain_of
from cvxprop.support.checks import dense

_LARGE, _FARTHER, _FARTHEST = 100.0, 1e3, 1e100
_ROUNDING = 1e-9

_Values = dict[cp.Variable, np.ndarray]


def is_beaten_far_away(problem: cp.Problem, gap: float) -> bool:
    """Whether inflating the variables' values is feasible, and gains more than the gap."""
    values = {v: dense(v.value) for v in problem.variables() if not v.attributes["sparsity"]}
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    with np.errstate(all="ignore"), suppress(*ATOM_FAILURES):
        for far in _inflated(problem, values):
            value = np.real(problem.objective.value)
            with assigned(far):
                gain = sense * (value - np.real(problem.objective.value))
            if gain > 2 * gap + _ROUNDING * abs(value) and _is_as_feasible(problem, far):
                return True
    return False


def _inflated(problem: cp.Problem, values: _Values) -> Iterator[_Values]:
    largest = max((np.abs(x).max(initial=0.0) for x in values.values()), default=0.0)
    if largest > _LARGE:
        yield {v: _FARTHER * x for v, x in values.items()}
        # A logarithm falls without end, yet so slowly that it has no ray.
        if any(isinstance(node, cp.log | cp.rel_entr) for node in nodes_of(problem.objective)):
            least = largest / _LARGE
            yield {v: np.where(np.abs(x) > least, _FARTHEST * x, x) for v, x in values.items()}


def _is_as_feasible(problem: cp.Problem, far: _Values) -> bool:
    def holds(limit: cp.Constraint) -> bool:
        if not (is_equality(limit) or is_inequality(limit)):
            return False
        miss = limit.violation()
        with assigned(far):
            return bool(np.all(limit.violation() <= miss))

    return (
        all(map(holds, problem.constraints))
        and all(holds(limit) for variable in far for limit in variable.domain)
        and all(map(holds, domain_of(problem.objective, *problem.constraints)))
    )
