"""The same expression in other units. CVXPY gives an atom's argument a variable of its own size."""

from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.reader import exponent
from cvxprop.compiler.nodes import is_opaque, rewritten
from cvxprop.support.checks import dense

_HOMOGENEOUS = cp.abs | cp.maximum | cp.minimum | cp.norm1 | cp.norm_inf | cp.Pnorm
_ORDINARY_DECADES = 4  # an argument whose power, or square, is this near to 1 is left as it is
_MOST_DECADES = 200  # of a factor that float64 holds with room to spare


def rescaled(node: Any, unit: float, offsets: Mapping[cp.Variable, float]) -> Any:
    """The expression with each variable counted in multiples of `unit`, from its offset."""
    if isinstance(node, cp.Variable):
        return unit * node + offsets[node] if node in offsets else unit * node
    if not node.variables():
        return node
    args = [rescaled(arg, unit, offsets) for arg in node.args]
    if isinstance(node, _HOMOGENEOUS):
        return unit * node.copy([arg / unit for arg in args])
    if isinstance(node, cp.Expression) and (rule := _rule_for(atom := node.copy(args))):
        return rule(unit, atom.copy([args[0] / unit, *args[1:]]))
    return node.copy(args)


def in_own_units(node: Any) -> Any:
    """The same function, with each atom whose cone holds a constant given an argument near 1.

    The arguments' sizes are read from the variables' present values.
    """

    def visit(atom: Any) -> Any:
        if type(atom) is cp.MatrixFrac:
            above, below = map(_size, atom.args)
            smaller = [atom.args[0] / above, atom.args[1] / below]
            return atom if above == below == 1 else above**2 / below * atom.copy(smaller)
        if not isinstance(atom, cp.Expression) or not (rule := _rule_for(atom)):
            return atom
        size = _size(atom.args[0], exponent(atom) or 2)
        return atom if size == 1 else rule(size, atom.copy([atom.args[0] / size, *atom.args[1:]]))

    return rewritten(node, visit)


def _size(argument: cp.Expression, power: float = 2) -> float:
    size = 1.0 if (value := argument.value) is None else float(np.abs(dense(value)).max())
    decades = max(abs(power), 2) * abs(np.log10(size or 1.0))
    return size if _ORDINARY_DECADES <= decades < _MOST_DECADES else 1.0


def _is_huber(atom: Any) -> bool:
    """`cp.huber` is a class in some versions of CVXPY, and a function in others."""
    return type(atom) is type(cp.huber(0))


def _rule_for(atom: Any) -> Callable[[float, Any], Any] | None:
    """How to get the atom back from the same atom of its argument divided by a size."""
    if is_opaque(atom) or not atom.args or atom.args[0].is_constant():
        return None
    if (power := exponent(atom)) is not None:
        return lambda size, small: size**power * small
    if isinstance(atom, cp.QuadForm | cp.quad_over_lin) and atom.args[1].is_constant():
        return lambda size, small: size**2 * small
    if _is_huber(atom):
        return lambda size, small: size**2 * cp.huber(small.args[0], atom.M.value / size)
    if type(atom) is cp.tr_inv:
        return lambda size, small: small / size
    if type(atom) is cp.log:
        return lambda size, small: small + np.log(size)
    if type(atom) is cp.entr:
        return lambda size, small: size * small - np.log(size) * atom.args[0]
    return None
