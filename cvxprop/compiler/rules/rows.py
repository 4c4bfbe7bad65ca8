"""Rules for atoms of a whole row, column or vector."""

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.operand import matrix_shape
from cvxprop.compiler.affine.reader import LinearReader, is_constant, reduced_axes
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.parts import Parts, QuadraticForm, Rule, Summand
from cvxprop.compiler.rules.scalar_function import read_entrywise, varying_leaves
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.of_norm import OfNorm
from cvxprop.numerics.forms.model.affine import Affine


def of_rows(atom: Atom, *, p: float | None = None, inner: str | None = None) -> Rule:
    """The rule that reads a node as this atom, if it has this `p` and this `inner` atom."""

    def rule(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
        if (p and node.p != p) or (inner and atom_name(node.args[0]) != inner):
            return None
        argument = rows_under(node, linear, signless=atom.grows_with_magnitude)
        return [Summand(atom, argument, weights.reshape(-1, 1), (node,))]

    return rule


def loss_of_norm(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """An elementwise function of one 2-norm. It is read with `abs` of a number in its place."""
    norm, *others = varying_leaves(node)
    if others or norm is node or atom_name(norm) != "norm" or norm.p != 2:
        return None
    number, sign = cp.Variable(norm.shape), 1.0 if node.is_convex() else -1.0
    scalar = node.tree_copy({id(norm): cp.abs(number)})
    try:
        (loss,) = read_entrywise(scalar, sign, LinearReader(Layout([number])), 1).atoms
    except UnreadableError:
        return None
    if np.isfinite(loss.domain).any() or (sign * weights).min() < 0:
        return None
    argument = rows_under(norm, linear, signless=True)
    atom = OfNorm(loss, argument.shape[1])
    return [Summand(atom, argument, sign * weights.reshape(-1, 1), (node,))]


def rows_under(node: cp.Expression, linear: LinearReader, *, signless: bool) -> Affine:
    """The node's argument, with a row for each of its values. A `signless` one may drop `abs`."""
    inner, axes = node.args[0], reduced_axes(node)
    operand = linear(inner.args[0] if signless and atom_name(inner) == "abs" else inner)
    if len(axes) == inner.ndim:
        return operand.in_grid((1, inner.size))
    operand = operand.transposed() if axes == (0,) else operand
    return operand.in_grid(matrix_shape(operand.shape))


def quadratic_form(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """`cp.quad_form`."""
    vector, matrix = node.args
    if not is_constant(matrix):
        raise UnreadableError(node, "has a matrix that is not constant")
    form, column = QuadraticForm(linear.symmetric(matrix)), linear(vector).in_grid((vector.size, 1))
    return [Summand(form, column, weights.reshape(1, 1), (node,))]
