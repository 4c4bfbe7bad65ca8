"""Rules for expressions that are one function of each entry of an affine expression."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxprop.compiler.affine.operand import Operand, submatrix
from cvxprop.compiler.affine.reader import LinearReader, is_constant, is_linear
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.parts import Parts, Summand, Weighted
from cvxprop.compiler.rules.scalar_function import read_entrywise
from cvxprop.compiler.rules.sums import broadcast, repeated
from cvxprop.numerics.forms.model.affine import Affine, rows_of

_MOST_KINDS = 200


def elementwise(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """Any of CVXPY's elementwise atoms, and whatever it holds."""
    return summands(node, weights, linear) if isinstance(node, Elementwise) else None


def sum_of_losses(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """Several losses of one argument, which are cheaper as one."""
    if node.size > 1 and sum(not is_constant(arg) for arg in node.args) > 1 and not is_linear(node):
        with suppress(UnreadableError):
            return summands(node, weights, linear, most_kinds=1)
    return None


def largest_of_several(
    node: cp.Expression, weights: np.ndarray, linear: LinearReader
) -> Parts | None:
    """`cp.maximum` or `cp.minimum` of affine expressions. Of two, that is one and a hinge."""
    if not all(map(is_linear, node.args)):
        return None
    for arg in node.args:  # no other spelling mends a fault in these
        if not is_constant(arg):
            linear(arg).broadcast(node.shape)
    with suppress(UnreadableError):
        return summands(node, weights, linear, most_kinds=1)
    if len(node.args) > 2:
        columns = [cp.vec(repeated(arg, node.shape), order="C") for arg in node.args]
        extreme = (cp.max if atom_name(node) == "maximum" else cp.min)(cp.vstack(columns), axis=0)
        return [Weighted(extreme, np.broadcast_to(weights, node.shape).ravel(), node)]
    first, second = node.args
    if second.is_zero():  # it is the hinge
        return None
    hinge = cp.pos(first - second) if atom_name(node) == "maximum" else -cp.neg(first - second)
    return [broadcast(second, weights, node), Weighted(hinge, weights, node)]


def summands(
    node: cp.Expression, weights: np.ndarray, linear: LinearReader, most_kinds: int = _MOST_KINDS
) -> list[Summand]:
    """One for each kind of entry. Entries that meet the same constants are of one kind."""
    sign = 1.0 if node.is_convex() else -1.0
    read = read_entrywise(node, sign, linear, most_kinds)
    affine, weights = read.argument.affine, sign * read.argument.to_grid(weights)
    if weights.min() < 0:
        raise UnreadableError(node, "is not convex with the weights that it has")
    return [
        Summand(atom, *_masked(affine, weights, read.kinds == kind), (node,))
        for kind, atom in enumerate(read.atoms)
    ]


def _masked(affine: Affine, weights: np.ndarray, mask: np.ndarray) -> tuple[Affine, np.ndarray]:
    """The entries in a compact mask, and their weights."""
    if mask.all():
        return affine, weights
    mask = np.broadcast_to(mask, affine.shape)
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not affine.flat and mask.sum() == len(rows) * len(columns):
        return submatrix(affine, rows, columns), rows_of(rows_of(weights, rows).T, columns).T
    operand = Operand(affine, affine.shape).taken(np.flatnonzero(mask))
    chosen = np.broadcast_to(weights, affine.shape)[mask]
    return operand.in_grid((len(chosen), 1)), chosen[:, None]
