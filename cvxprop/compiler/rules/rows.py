"""Rules for atoms of a whole row, column or vector."""

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.operand import matrix_shape
from cvxprop.compiler.affine.reader import LinearReader, is_constant, reduced_axes
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.parts import Parts, QuadraticForm, Rule, Summand
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.model.affine import Affine


def of_rows(atom: Atom, *, p: float | None = None, inner: str | None = None) -> Rule:
    """The rule that reads a node as this atom, if it has this `p` and this `inner` atom."""

    def rule(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
        if (p and node.p != p) or (inner and atom_name(node.args[0]) != inner):
            return None
        argument = rows_under(node, linear, signless=atom.grows_with_magnitude)
        return [Summand(atom, argument, weights.reshape(-1, 1), (node,))]

    return rule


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
