"""Rules for atoms of a whole row, column or vector."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression

from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.operand import Operand, as_matrix, matrix_shape
from cvxprop.compiler.affine.reader import (
    LinearReader,
    constant_matrix,
    exponent,
    is_constant,
    is_linear,
    reduced_axes,
    scaling,
    substituted,
)
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.parts import Parts, QuadraticForm, Rule, Summand
from cvxprop.compiler.rules.scalar_function import read_entrywise, varying_leaves
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.of_norm import OfNorm
from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.numerics.structure import scaled_rows

_FEATURES = 8  # coefficients in each row of a map that is dense


def of_rows(atom: Atom, *, p: float | None = None) -> Rule:
    """The rule that reads a node as this atom, if it is no norm or the `p`-norm."""

    def rule(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
        if p and node.p != p:
            return None
        argument = rows_under(node, linear, signless=p is not None)
        return [Summand(atom, argument, weights.reshape(-1, 1), (node,))]

    return rule


def loss_of_norm(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """An elementwise function of one 2-norm."""
    norm, *others = varying_leaves(node)
    if others or norm is node or not is_euclidean(norm):
        return None
    sign = 1.0 if node.is_convex() else -1.0
    if (loss := loss_of_magnitude(node, norm, sign)) is None or (sign * weights).min() < 0:
        return None
    argument = rows_under(norm, linear, signless=True)
    atom = OfNorm(loss, argument.shape[1])
    return [Summand(atom, argument, sign * weights.reshape(-1, 1), (node,))]


def is_euclidean(node: cp.Expression) -> bool:
    """Whether it is a 2-norm."""
    return bool(atom_name(node) == "norm" and node.p == 2)


def loss_of(node: cp.Expression, leaf: cp.Expression, sign: float) -> Atom | None:
    """The one loss that `sign * node` is of its leaf. A norm is read as `abs` of a number."""
    number = cp.Variable(leaf.shape)
    stand_in = number if is_linear(leaf) else cp.abs(number)
    scalar = substituted(node, {id(leaf): stand_in})
    if any(variable is not number for variable in scalar.variables()):  # a sum took the leaf apart
        return None
    try:
        read = read_entrywise(scalar, sign, LinearReader(Layout([number])), 1)
    except UnreadableError:
        return None
    affine = read.argument.affine
    return None if affine.offset.any() or (affine.factor != 1).any() else read.atoms[0]


def loss_of_magnitude(node: cp.Expression, norm: cp.Expression, sign: float) -> Atom | None:
    """The same, if it is finite."""
    loss = loss_of(node, norm, sign)
    return None if loss is None or np.isfinite(loss.domain).any() else loss


def is_whole(node: cp.Expression) -> bool:
    """Whether it has one value for all of its argument."""
    return len(reduced_axes(node)) == node.args[0].ndim


def unshaped(node: cp.Expression) -> cp.Expression:
    """The argument, less any reshaping that makes no difference to a symmetric node."""
    inner = node.args[0]
    while is_whole(node) and atom_name(inner) in ("reshape", "transpose"):
        inner = inner.args[0]
    return inner


def as_rows(node: cp.Expression) -> cp.Expression:
    """The node's argument as a matrix, with a row for each of the node's values."""
    inner = node.args[0]
    if is_whole(node):
        return cp.reshape(inner, (1, inner.size), order="C")
    if inner.ndim > 2:
        raise UnreadableError(node, "is of an array of more than two dimensions")
    return inner.T if reduced_axes(node) == (0,) else inner


def rows_under(node: cp.Expression, linear: LinearReader, *, signless: bool) -> Affine:
    """A symmetric node's argument, with a row for each value. A `signless` one may drop `abs`."""
    inner = unshaped(node)
    return in_rows(linear(inner.args[0] if signless and atom_name(inner) == "abs" else inner), node)


def in_rows(operand: Operand, node: cp.Expression) -> Affine:
    """An operand like a symmetric node's argument, with a row for each of the node's values."""
    if is_whole(node):
        return operand.affine.in_rows(1)
    if len(operand.shape) > 2:
        operand = operand.along(reduced_axes(node))
    elif reduced_axes(node) == (0,):
        operand = operand.transposed()
    return operand.in_grid(matrix_shape(operand.shape))


def squares_of_features(
    node: cp.Expression, weights: np.ndarray, linear: LinearReader
) -> Parts | None:
    """`square(B @ e)` of a sparse `B` and a dense `e`: a quadratic form, so `B e` is not formed."""
    if exponent(node) != 2 or min(as_matrix(weights, node.shape).shape) > 1 or weights.min() < 0:
        return None
    weights, inner = as_matrix(weights, node.shape), node.args[0]
    while (found := scaling(inner)) and found[1].shape == inner.shape:
        weights, inner = weights * as_matrix(found[0], node.shape) ** 2, found[1]
    if type(inner) is not MulExpression or weights.shape[1] > 1 or not is_linear(inner):
        return None
    outer, features = inner.args
    if not (is_constant(outer) and sp.issparse(outer.value) and outer.ndim == 2):
        return None
    argument = linear(features).in_grid(matrix_shape(features.shape))
    if argument.offset.any() or argument.left.nnz < _FEATURES * argument.left.shape[0]:
        return None
    matrix = constant_matrix(outer)
    form = QuadraticForm(sp.csr_array(matrix.T @ scaled_rows(matrix, weights[:, 0])))
    return [Summand(form, argument, np.ones((1, 1)), (node,))]


def quadratic_form(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """`cp.quad_form`."""
    vector, matrix = node.args
    if not is_constant(matrix):
        raise UnreadableError(node, "has a matrix that is not constant")
    form, column = QuadraticForm(linear.symmetric(matrix)), linear(vector).in_grid((vector.size, 1))
    return [Summand(form, column, weights.reshape(1, 1), (node,))]
