"""The same expression in other units. CVXPY gives an atom's argument a variable of its own size."""

from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.reader import exponent

_HOMOGENEOUS = cp.abs | cp.maximum | cp.minimum | cp.norm1 | cp.norm_inf | cp.Pnorm


def rescaled(node: Any, unit: float, offsets: Mapping[cp.Variable, float]) -> Any:
    """The expression with each variable counted in multiples of `unit`, from its offset."""
    if isinstance(node, cp.Variable):
        return unit * node + offsets[node] if node in offsets else unit * node
    if not node.variables():
        return node
    args = [rescaled(arg, unit, offsets) for arg in node.args]
    if isinstance(node, _HOMOGENEOUS):
        return unit * node.copy([arg / unit for arg in args])
    if isinstance(node, cp.Expression) and (rule := rule_for(atom := node.copy(args))):
        return rule(unit, atom.copy([args[0] / unit, *args[1:]]))
    return node.copy(args)


def _is_huber(atom: Any) -> bool:
    """`cp.huber` is a class in some versions of CVXPY, and a function in others."""
    return type(atom) is type(cp.huber(0))


def rule_for(atom: Any) -> Callable[[float, Any], Any] | None:
    """How to get the atom back from the same atom of its argument divided by a size."""
    if not atom.args or atom.args[0].is_constant():
        return None
    if (power := exponent(atom)) is not None:
        return lambda size, small: size**power * small
    if isinstance(atom, cp.QuadForm | cp.quad_over_lin) and atom.args[1].is_constant():
        return lambda size, small: size**2 * small
    if _is_huber(atom):
        return lambda size, small: size**2 * cp.huber(small.args[0], atom.M.value / size)
    if type(atom) is cp.log:
        return lambda size, small: small + np.log(size)
    if type(atom) is cp.entr:
        return lambda size, small: size * small - np.log(size) * atom.args[0]
    return None
