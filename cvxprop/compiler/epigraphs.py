"""Recognise an expression that is one atom of each row of an affine one."""

from collections.abc import Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.reader import is_constant, is_linear, substituted
from cvxprop.compiler.objective import summands_of
from cvxprop.compiler.refusal import UnreadableError
from cvxprop.numerics.forms.atoms.atom import Atom


class OfRows(NamedTuple):
    """`weight * sum(atom(row)) + level`, for each of the `rows`."""

    atom: Atom
    rows: cp.Expression
    weight: float
    level: np.ndarray


def of_rows(node: cp.Expression) -> OfRows | None:
    """A convex node's entries in C order, if they are that. Its own values decide."""
    leaf, *others = {id(leaf): leaf for leaf in _affine_leaves(node)}.values()
    if others or leaf.size % node.size or leaf.ndim > 2:
        return None
    number = cp.Variable(leaf.shape)
    plain = substituted(node, {id(leaf): number})
    try:
        summand, *others = summands_of(plain)
    except (UnreadableError, ValueError):  # the second if there is none
        return None
    atom, weight = summand.atom, float(summand.weights.max())
    if others or not (isinstance(atom, Atom) and atom.takes_many_steps and weight > 0):
        return None
    low, high = np.clip([-1.0, 1.0], *atom.domain)
    draws = np.random.default_rng(0).uniform(low, high, (2, *leaf.shape))
    draws[1] = np.where((7 * draws[1]).clip(*atom.domain) == 7 * draws[1], 7, 1) * draws[1]
    shape = (node.size, leaf.size // node.size)
    for oriented in (lambda matrix: matrix, lambda matrix: matrix.T):
        ours, theirs = np.zeros((2, 2, node.size))
        for place, number.value in enumerate(draws):
            with np.errstate(all="ignore"):
                ours[place] = weight * atom(oriented(number.value).reshape(shape)).sum(axis=1)
                theirs[place] = np.ravel(plain.value)
        levels, rounding = theirs - ours, 1e-12 * (np.abs(ours) + np.abs(theirs)).sum(axis=0)
        if (np.abs(levels[0] - levels[1]) <= rounding).all() and np.isfinite(rounding).all():
            level = np.where(np.abs(levels[0]) > rounding, levels[0], 0.0)
            return OfRows(atom, cp.reshape(oriented(leaf), shape, order="C"), weight, level)
    return None


def _affine_leaves(node: cp.Expression) -> Iterator[cp.Expression]:
    if not is_linear(node):
        for arg in node.args:
            yield from _affine_leaves(arg) if isinstance(arg, cp.Expression) else ()
    elif not is_constant(node):
        yield node
