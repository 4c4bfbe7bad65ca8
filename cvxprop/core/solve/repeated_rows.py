"""Long rows that CVXPY writes out many times over, as it does the mean in `x - mean(x)`."""

import math
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import MulExpression

from cvxprop.compiler.nodes import entries_in_use, nodes_of
from cvxprop.compiler.refusal import atom_name

_LONG, _MANY = 100, 10  # coefficients in a row, and copies of it
_COPYING = ("promote", "broadcast_to", "special_index", "multiply", "mulexpression", "kron")
_SLIDING = ("conv", "convolve")


def repeated_coefficients(problem: cp.Problem) -> int:
    """How many coefficients the copies have, at least. No constant in the statement shows them."""
    if sum(variable.size for variable in problem.variables()) <= _LONG:
        return 0
    total, lengths = 0, dict[int, int]()
    for node in nodes_of(problem.objective, *problem.constraints):
        if (name := atom_name(node)) not in (*_COPYING, *_SLIDING) or node.is_constant():
            continue
        source = next(arg for arg in node.args if not arg.is_constant())
        if name in _SLIDING:
            total += source.size * node.args[0].size * (node.args[0].size > _LONG)
        elif node.size >= _MANY * source.size and (length := _row_length(source, lengths)) > _LONG:
            total += min(node.size, _terms(node)) * length
    return total


def _row_length(node: Any, known: dict[int, int]) -> int:
    """How many unknowns an entry depends on. Parts may overlap, so only the longest counts."""
    if not isinstance(node, AffAtom) or not node.size or node.is_constant():
        return 1
    if id(node) not in known:
        parts = [_row_length(arg, known) for arg in node.args]
        known[id(node)] = max(_terms(node) // node.size, *parts)
    return known[id(node)]


def _terms(node: Any) -> int:
    """How many entries of its arguments all its own entries add up."""
    if atom_name(node) == "sum":
        return int(node.args[0].size)
    if atom_name(node) == "kron":
        return math.prod(map(entries_in_use, node.args))
    if type(node) is not MulExpression:
        return int(node.size)
    left, right = node.args
    factor, other, axis = (left, right, -1) if left.is_constant() else (right, left, 0)
    inner = factor.shape[axis] if factor.ndim else 1
    return int(entries_in_use(factor) * other.size // max(inner, 1))
