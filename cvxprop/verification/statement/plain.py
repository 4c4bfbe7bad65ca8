"""A user's `cvxpy.Problem`, as a `Problem`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.problem import Problem
from cvxprop.core.statement import Statement, default_variable
from cvxprop.support.errors import InputError


class Plain(Problem):
    """Its main variable is `x`: by default the one so named, or else the largest."""

    def __init__(self, problem: cp.Problem, x: cp.Variable | None = None) -> None:
        self.stated, self.x = problem, default_variable(problem) if x is None else x

    def formulate(self) -> Any:
        """The statement, with its main variable under the user's own name."""
        return Statement(self.stated, self.x, {})

    def about(self, candidate: Any) -> "Plain":
        """The same problem, whose main variable is the one that the candidate is a value of."""
        variables = self.stated.variables()
        if isinstance(candidate, Mapping):
            given = [variable_for(key, variables) for key in candidate]
            return Plain(self.stated, max(given, key=lambda v: v.name() == "x", default=None))
        if len(variables) == 1 or [variable.name() for variable in variables].count("x") == 1:
            return self
        shape = np.shape(np.asarray(candidate, dtype=object))
        for wanted in (shape, shape[::-1]):
            if len(fitting := [v for v in variables if v.shape == wanted]) == 1:
                return Plain(self.stated, fitting[0])
        listed = ", ".join(f"{variable.name()} {variable.shape}" for variable in variables)
        raise InputError(
            f"The candidate's shape, {shape}, does not tell which variable it is: {listed}. "
            "Pass a dict from variables, or their names, to values."
        )


def variable_for(key: Any, variables: list[cp.Variable]) -> cp.Variable:
    """The variable that a key of a candidate stands for: itself, or the one of its name."""
    if isinstance(key, cp.Variable) and any(key is variable for variable in variables):
        return key
    name = key.name() if isinstance(key, cp.Variable) else key
    named = [v for v in variables if isinstance(name, str) and v.name() == name]
    if len(named) > 1:
        raise InputError(f"{len(named)} variables are named {name!r}. Use the variable as the key.")
    if not named:
        listed = ", ".join(repr(variable.name()) for variable in variables)
        raise InputError(f"The candidate names {name!r}, but the variables are {listed}.")
    return named[0]


def solved_leaves(problem: cp.Problem) -> list[cp.Variable]:
    """Those whose values a solve sets: the variables and the duals."""
    duals = [dual for constraint in problem.constraints for dual in constraint.dual_variables]
    return [*problem.variables(), *duals]


@contextmanager
def left_as_found(leaves: Iterable[cp.Variable | cp.Parameter]) -> Iterator[None]:
    """Give them back their values, even if those are edited in place."""
    # `value` itself warns for a variable with a sparsity pattern.
    saved = [(leaf, copy(leaf._value)) for leaf in leaves]  # noqa: SLF001
    try:
        yield
    finally:
        for leaf, value in saved:
            leaf._value = value  # noqa: SLF001
