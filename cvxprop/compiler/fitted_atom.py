"""The CVXPY atom that a `FittedLoss` makes: a quadratic spline of each entry.

As a sum of Huber atoms, it would take a pass over the entries for each piece. Importing this
module, as unpickling does, adds the atom to CVXPY's tables.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.reductions.dcp2cone import dcp2cone

from cvxprop.compiler.nodes import nodes_of
from cvxprop.numerics.spline import Spline
from cvxprop.support.checks import dense

WHERE_NONCONVEX = (
    "A FittedLoss that is not convex can be used only in the edge_loss or label_loss of "
    "Propagation and its estimators, with a positive weight, on an affine expression or its 2-norm."
)


class FittedAtom(Elementwise):
    """The `spline` of each entry of an expression."""

    def __init__(self, x: Any, spline: Spline) -> None:
        self.spline = spline
        super().__init__(x)

    def get_data(self) -> list[Spline]:
        """What a copy needs beside the argument."""
        return [self.spline]

    def name(self) -> str:
        """CVXPY's `DCPError` shows this, and has no other place for advice."""
        return f"fitted({self.args[0].name()})" + f" [{WHERE_NONCONVEX}]" * (not self.is_dcp())

    def numeric(self, values: list[Any]) -> np.ndarray:
        """The values."""
        return self.spline(dense(values[0]))

    def sign_from_args(self) -> tuple[bool, bool]:
        """Whether it is known to be nonnegative, and nonpositive."""
        values, slopes = self.spline.values, self.spline.slopes
        turns_at_points = (slopes[:-1] * slopes[1:] * np.diff(self.spline.points) >= 0).all()
        return (
            bool(turns_at_points and values.min() >= 0 and slopes[0] <= 0 <= slopes[-1]),
            bool(turns_at_points and values.max() <= 0 and slopes[0] >= 0 >= slopes[-1]),
        )

    def is_atom_convex(self) -> bool:
        """Whether the spline is convex."""
        return self.spline.is_convex

    def is_atom_concave(self) -> bool:
        """Whether the spline is concave."""
        return self.spline.is_concave

    def is_incr(self, idx: int) -> bool:
        """Whether it never falls where its argument can be."""
        return bool(self._reachable_slopes().min() >= 0)

    def is_decr(self, idx: int) -> bool:
        """Whether it never rises where its argument can be."""
        return bool(self._reachable_slopes().max() <= 0)

    def has_quadratic_term(self) -> bool:
        """Its squares may go into a solver's quadratic objective."""
        return True

    def _reachable_slopes(self) -> np.ndarray:
        low = 0.0 if self.args[0].is_nonneg() else -np.inf
        return self.spline.slopes_between(low, 0.0 if self.args[0].is_nonpos() else np.inf)

    def _grad(self, values: list[Any]) -> list[Any]:
        slopes = self.spline.derivative(dense(values[0]))
        return [self.elemwise_grad_to_diag(slopes, self.args[0].size, self.size)]


def fitted_atoms(node: Any) -> Iterator[FittedAtom]:
    """Those in an expression."""
    return (part for part in nodes_of(node) if isinstance(part, FittedAtom))


def _canonicalize(
    table: dict[type, Any], atom: FittedAtom, args: list[Any], **context: Any
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The argument as a sum of shares of the pieces. Convexity fills them outwards, in order.

    That takes one variable for each piece and entry, where a Huber atom takes three.
    """
    spline = atom.spline
    points, slopes, extent = spline.points, spline.slopes, spline.span[1] - spline.span[0]
    origin, starts = np.abs(slopes).argmin(), np.flatnonzero(np.diff(points))
    inner, outer = starts + (starts < origin), starts + (starts >= origin)
    widths = np.r_[points[outer] - points[inner], -extent, extent]  # the last two are the tails

    def summed(weights: np.ndarray, vector: cp.Expression) -> cp.Expression:
        # On a matrix of shares times a vector, CVXPY's time grows with the square of the entries.
        return sp.kron(weights[None], sp.eye_array(atom.size), "csc") @ vector

    shares = cp.Variable(atom.size * len(widths))
    moved = cp.reshape(args[0], (atom.size,), order="F") - points[origin]
    constraints = [shares >= 0, summed(widths / extent, shares) == moved / extent]
    total = spline.values[origin] + summed(widths * slopes[np.r_[inner, 0, -1]], shares)
    if starts.size:
        squares = cp.square(bounded := shares[: -2 * atom.size])
        squares, cones = table[type(squares)](squares, squares.args, **context)
        total += summed(widths[:-2] * (slopes[outer] - slopes[inner]) / 2, squares)
        constraints += [bounded <= 1, *cones]
    return cp.reshape(total, atom.shape, order="F"), constraints


# CVXPY looks up an atom's conic form and cones in these tables, with no public way to add one.
for _table in (dcp2cone.cone_canon_methods, dcp2cone.quad_canon_methods):
    _table[FittedAtom] = partial(_canonicalize, _table)
cp.atoms.SOC_ATOMS.append(FittedAtom)
