"""Rules for atoms that weigh a row's entries by their size: maxima, `p`-norms, singular values."""

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.reader import LinearReader, is_linear
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.parts import Parts, Summand
from cvxprop.compiler.rules.rows import (
    in_rows,
    is_euclidean,
    loss_of_magnitude,
    rows_under,
    unshaped,
)
from cvxprop.compiler.rules.scalar_function import read_entrywise, varying_leaves
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.interval import Interval
from cvxprop.numerics.forms.atoms.largest import LargestLosses
from cvxprop.numerics.forms.atoms.max_norm import L1Ball, MaxNorm
from cvxprop.numerics.forms.atoms.power_norm import PowerBall
from cvxprop.numerics.forms.atoms.simplex import CappedSimplex
from cvxprop.numerics.forms.atoms.spectral import SpectralSet
from cvxprop.numerics.forms.atoms.support_function import SupportFunction
from cvxprop.numerics.forms.model.affine import Affine

_PROBES = 2.0 ** np.arange(-60, 60, 1 / 16)


def largest_magnitude(
    node: cp.Expression, weights: np.ndarray, linear: LinearReader
) -> Parts | None:
    """The inf-norm, in either spelling."""
    inner = unshaped(node)
    is_signless = atom_name(inner) == "abs" and is_linear(inner.args[0])
    if not (is_signless or (atom_name(node) == "norm_inf" and is_linear(inner))):
        return None
    return _summand(MaxNorm(), rows_under(node, linear, signless=True), weights, node)


def largest(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """`cp.max` or `cp.sum_largest` of entries, or of one even loss of entries or of 2-norms."""
    inner = unshaped(node)
    count = float(min(getattr(node, "k", 1), inner.size // node.size))
    if is_linear(inner):
        atom = SupportFunction(CappedSimplex(count), f"the {count:g} largest")
        return _summand(atom, rows_under(node, linear, signless=False), weights, node)
    leaf, *others = varying_leaves(inner)
    if is_euclidean(leaf) and not others and leaf.shape == inner.shape and node.size == 1:
        loss, (argument, group) = loss_of_magnitude(inner, leaf, 1.0), _in_groups(leaf, linear)
    else:
        try:
            read = read_entrywise(inner, 1.0, linear, 1)
        except UnreadableError:
            return None
        loss, argument, group = read.atoms[0], in_rows(read.argument, node), 1
    if loss is None or not _is_even(loss):
        return None
    return _summand(LargestLosses(loss, count, group), argument, weights, node)


def power_norm(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """`cp.pnorm` of entries, or of 2-norms."""
    if (p := float(node.p)) <= 1:
        return None
    if is_euclidean(inner := unshaped(node)) and node.size == 1:
        argument, group = _in_groups(inner, linear)
    else:
        argument, group = rows_under(node, linear, signless=True), 1
    ball = PowerBall(p / (p - 1), group)
    atom = SupportFunction(ball, f"the {p:g}-norm", grows_with_magnitude=True)
    return _summand(atom, argument, weights, node)


def singular_values(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """Their sum or their largest. Each has the other's ball for its duals."""
    is_sum = atom_name(node) == "normNuc"
    if node.args[0].ndim != 2:
        return None
    matrix = linear(node.args[0]).affine  # perhaps the transpose
    ball = spectral_ball(matrix.shape, is_sum=not is_sum)
    atom = SupportFunction(ball, "the nuclear norm" if is_sum else "the largest singular value")
    return _summand(atom, matrix.in_rows(1), weights, node)


def spectral_ball(shape: tuple[int, int], *, is_sum: bool) -> ConvexSet:
    """The matrices whose singular values have a sum, or a largest, of at most 1."""
    return SpectralSet(L1Ball() if is_sum else Interval(-1.0, 1.0), shape)


def _summand(atom: Atom, argument: Affine, weights: np.ndarray, node: cp.Expression) -> Parts:
    return [Summand(atom, argument, weights.reshape(-1, 1), (node,))]


def _in_groups(norm: cp.Expression, linear: LinearReader) -> tuple[Affine, int]:
    """The vectors of a 2-norm, end to end in one row, and their length."""
    rows = rows_under(norm, linear, signless=True)
    return rows.in_rows(1), rows.shape[1]


def _is_even(loss: Atom) -> bool:
    """A loss with a table is only probed, but the check against CVXPY follows."""
    if np.isfinite(loss.domain).any():
        return False
    with np.errstate(all="ignore"):
        return np.allclose(loss(_PROBES), loss(-_PROBES), rtol=1e-14, atol=0)
