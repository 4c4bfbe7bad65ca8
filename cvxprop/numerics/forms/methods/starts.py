"""Where a run starts."""

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals

_FAINT = 1e-8
_PASSES, _MOST_OF_ROOM = 12, 0.9
_BLUR = 1e-5  # of the largest argument


def first_point(form: Form) -> np.ndarray:
    """Each entry at its own target, or else at the mean of its column's targets."""
    known, values = form.fixed | (form.curvature > 0), np.where(form.fixed, form.lower, form.centre)
    for part in form.separables:
        fresh = ~known.take(part.entries) & part.offset.any()
        values.put(part.entries[fresh], (-part.offset / part.factor)[fresh])
        known.put(part.entries[fresh], True)
    # A target with next to no pull may be very far away.
    heard = known & ~((form.curvature > 0) & (form.curvature < _FAINT * form.curvature.max()))
    counts = np.einsum("ij->j", heard, dtype=float)
    means = np.einsum("ij,ij->j", values, heard, dtype=float) / counts.clip(1)
    X = np.where(
        known,
        values,
        np.where(counts > 0, means, 1 / values.shape[1] if len(form.simplices[0]) else 0.0),
    )
    for part in form.separables:  # off the ends of a domain, where a loss is steep
        if np.isfinite(part.atom.domain).any():
            lower, upper = form.lower.take(part.entries), form.upper.take(part.entries)
            inset = np.minimum(upper - lower, 1 / np.abs(part.factor)) / (2 * X.shape[1] + 2)
            X.put(part.entries, X.take(part.entries).clip(lower + inset, upper - inset))
    return form.settled(X)


def cold_start(form: Form) -> np.ndarray:
    """The `first_point`, moved to the constraints if nothing else shows the answer's size."""
    X = first_point(form)
    return _near_constraints(form, X) if form.is_allocation else X


def _near_constraints(form: Form, X: np.ndarray) -> np.ndarray:
    """Kaczmarz's steps, kept short of the bounds, where a loss may have a pole."""
    rows = [(c, c.argument.mapped(np.square).row_norms) for c in form.constraints]
    for constraint, squares in rows * _PASSES:
        argument = constraint.argument
        values = argument(X)
        excess = values - constraint.atom.prox(values, 1.0)
        pull = excess / np.where(squares > 0, squares, np.inf)
        direction = argument.adjoint(pull) * ~form.fixed
        if length := np.vdot(direction, direction):
            move = -np.vdot(excess, pull) / length * direction
            X = X + move.clip(_MOST_OF_ROOM * (form.lower - X), _MOST_OF_ROOM * (form.upper - X))
    return form.settled(X)


def zero_duals(form: Form, X: np.ndarray) -> Duals:
    """Duals of zero, with the quadratics linearised at `X`."""
    duals = [np.zeros(term.argument.shape, np.float32) for term in form.dualised]
    return Duals(duals, [X] * len(form.quadratics))


def warm_duals(form: Form, tables: Tabulation, X: np.ndarray, earlier: Duals | None) -> Duals:
    """The duals of an earlier solve where they fit, or else the subgradients at `X`."""
    duals, points = zero_duals(form, X)
    known = list(earlier.terms) if earlier else []
    for position, term in enumerate(form.dualised):
        fitting = (i for i, dual in enumerate(known) if dual.shape == term.argument.shape)
        if (found := next(fitting, None)) is not None:
            duals[position] = known.pop(found)
        elif position < len(form.terms):
            duals[position] = _blurred_subgradient(tables[term].near, term.argument(X))
    if earlier and [p.shape for p in earlier.linearisation_points] == [X.shape] * len(points):
        points = earlier.linearisation_points
    return Duals(duals, points)


def _blurred_subgradient(atom: Atom, argument: np.ndarray) -> np.ndarray:
    """Near a kink, the mean of those on both sides."""
    blur = _BLUR * (np.abs(argument).max() or 1.0)
    return (atom.subgradient(argument - blur) + atom.subgradient(argument + blur)) / 2
