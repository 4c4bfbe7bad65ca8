"""The first guess at the length of each dual step, in the units of the Form's own data."""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.atoms.piecewise_quadratic import Curve
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.model.affine import compact
from cvxprop.numerics.forms.model.form import Form, Term

QUADRATIC_STEP, _TERM_STEP = 0.3, 0.5


def extent(form: Form, X: np.ndarray) -> float:
    """A guess at how far apart the entries of an answer are."""
    offsets = (
        np.abs(part.argument.offset).max() / (part.argument.row_norms.max() or 1.0)
        for part in form.dualised
    )
    widths = form.upper - form.lower
    width = np.max(widths, where=np.isfinite(widths), initial=0.0)
    return float(
        np.ptp(X) or np.abs(X).max() or max(offsets, default=0.0) or min(width, 1.0) or 1.0
    )


def first_step(term: Term, curve: Curve | None, extent: float) -> float:
    """The ratio of the loss's slopes to its arguments, over their likely range."""
    size = extent * (term.argument.row_norms.mean() or 1.0)
    if curve is None:
        return _TERM_STEP / size
    sides = _slopes_around(curve, np.mean(term.argument.offset).reshape(1), size / 4)
    # At the end of a domain a slope is huge, and says nothing about those inside.
    slope = min(sides.max(), 100 * sides.min() or np.inf) or np.abs(curve.slopes).max()
    return _TERM_STEP * float(slope or 1.0) / size


def entry_stiffness(form: Form, tables: Tabulation, X: np.ndarray, extent: float) -> np.ndarray:
    """The force with which each entry's own parts resist a move, per unit of it."""
    stiffness = 2 * form.curvature + np.abs(form.linear) / extent
    for part in form.separables:
        sizes = np.abs(part.factor)
        slopes = _slopes_around(tables[part].near, part.argument(X), sizes * extent / 4).min(axis=0)
        stiffness.put(
            part.entries, stiffness.take(part.entries) + part.weights * sizes * slopes / extent
        )
    return stiffness


def weighted(constraint: Term, stiffness: np.ndarray, typical: float) -> Term:
    """The constraint with each row as stiff as the entries that it reads, whatever its units."""
    argument = constraint.argument
    squares = argument.mapped(np.square)
    lengths = np.where(squares.row_norms > 0, squares.row_norms, 1.0)
    means = squares.linear(stiffness) / lengths
    return replace(constraint, weights=compact(np.where(means > 0, means, typical) / lengths))


def _slopes_around(curve: Curve, points: np.ndarray, distance: np.ndarray | float) -> np.ndarray:
    return np.abs([curve.slopes_at(points - distance)[0], curve.slopes_at(points + distance)[1]])
