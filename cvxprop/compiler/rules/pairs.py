"""Rules for atoms of two affine expressions, which go side by side in a row."""

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.operand import Operand, as_matrix, stacked, submatrix
from cvxprop.compiler.affine.reader import LinearReader, is_constant, is_linear
from cvxprop.compiler.refusal import atom_name
from cvxprop.compiler.rules.parts import Parts, Summand, Weighted
from cvxprop.compiler.rules.rows import as_rows
from cvxprop.compiler.rules.sums import broadcast, repeated
from cvxprop.numerics.forms.atoms.perspectives import Divergence, SquareOverLinear
from cvxprop.numerics.forms.model.affine import Affine


def divergence(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """`cp.kl_div` or `cp.rel_entr`, with variables on both sides."""
    if any(is_constant(arg) or not is_linear(arg) for arg in node.args):
        return None
    sides = [linear(arg).broadcast(node.shape) for arg in node.args]
    if (argument := _row_by_row(*sides)) and as_matrix(weights, node.shape).shape[1] == 1:
        every = as_matrix(weights, node.shape)
    else:
        columns = [_column(repeated(arg, node.shape)) for arg in node.args]
        argument, every = (
            linear(cp.hstack(columns)).in_grid((node.size, 2)),
            np.broadcast_to(weights, node.shape).reshape(-1, 1),
        )
    pairs = zip(node.args, (weights, -weights), strict=True)
    rest = [broadcast(*pair, node) for pair in pairs if atom_name(node) == "rel_entr"]
    domains = (_domain(arg, node) for arg in node.args)
    return [Summand(Divergence(), argument, every, (node,)), *rest, *domains]


def square_over_linear(
    node: cp.Expression, weights: np.ndarray, linear: LinearReader
) -> Parts | None:
    """`cp.quad_over_lin`, with a variable in its divisor."""
    if is_constant(divisor := node.args[1]) or not all(map(is_linear, node.args)):
        return None
    pairs = cp.hstack([as_rows(node), _column(repeated(divisor, (node.size,)))])
    argument = linear(pairs).in_grid(pairs.shape)
    return [
        Summand(SquareOverLinear(), argument, weights.reshape(-1, 1), (node,)),
        _domain(divisor, node),
    ]


def _row_by_row(first: Operand, second: Operand) -> Affine | None:
    """Each row of the first and then that of the second, if both are products `A X`."""
    affines = [first.affine, second.affine]
    if first.flipped or second.flipped or any(a.flat or a.right is not None for a in affines):
        return None
    count, width = first.affine.shape
    rows = np.arange(2 * count).reshape(2, count).T.ravel()
    return submatrix(stacked(affines), rows, np.arange(width)).in_rows(count)


def _column(node: cp.Expression) -> cp.Expression:
    return cp.reshape(node, (node.size, 1), order="C")


def _domain(arg: cp.Expression, node: cp.Expression) -> Weighted:
    """A loss of no weight that keeps the argument positive, or has the statement refused."""
    return Weighted(-cp.log(arg), np.zeros(()), node)
