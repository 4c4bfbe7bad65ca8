"""What CVXPY loses when it splits a complex problem into real and imaginary parts."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.support.errors import SolveError

_NEGLECTED = 1e-5  # CVXPY calls a constant imaginary if its real parts are all smaller
_KEPT = {"complex", "imag", "diag", "symmetric", "sparsity"}
_HERMITIAN = {"hermitian", "PSD", "NSD"}  # kept too, but not beside "imag"


def with_both_parts(node: Any) -> Any:
    """The node, or one that CVXPY splits rightly."""
    if isinstance(node, cp.Constant | cp.Parameter) and node.is_complex():
        if 0 < np.max(abs(node.value.real)) < _NEGLECTED:
            node = cp.Constant(node.value)
            node.is_imag = lambda: False
    elif isinstance(node, cp.quad_over_lin) and node.shape and node.args[0].is_complex():
        top, bottom = node.args  # CVXPY would stack the two parts, and sum along the wrong axis
        return node.copy([cp.real(top), bottom]) + node.copy([cp.imag(top), bottom])
    return node


def lost_shape(variable: cp.Variable) -> Iterator[cp.Constraint]:
    """The attributes that CVXPY forgets, as constraints."""
    if variable.is_complex() and variable.attributes["diag"]:
        yield variable == cp.diag(cp.diag(variable))
    if variable.is_complex() and variable.attributes["symmetric"]:
        yield variable == (variable.T if variable.ndim == 2 else cp.swapaxes(variable, -1, -2))


def require_kept_attributes(problem: cp.Problem) -> None:
    """Refuse the other attributes that it forgets, such as a sign."""
    for variable in filter(cp.Variable.is_complex, problem.variables()):
        kept = _KEPT if variable.attributes["imag"] else _KEPT | _HERMITIAN
        if lost := [name for name, on in variable.attributes.items() if on and name not in kept]:
            raise SolveError(
                f"CVXPY ignores {lost[0]!r} on the complex variable {variable.name()}. "
                "State it as a constraint."
            )
