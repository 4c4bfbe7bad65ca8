"""Where a run starts."""

import numpy as np

from cvxprop.numerics.forms.duality import Duals, Judge
from cvxprop.numerics.forms.form import Form
from cvxprop.numerics.forms.losses import EntryLoss


def first_point(form: Form) -> np.ndarray:
    """Each entry at its own target, or else at the mean of its column's targets."""
    known, values = form.fixed | (form.curvature > 0), np.where(form.fixed, form.lower, form.centre)
    for part in form.separables:
        fresh = ~known.take(part.entries) & part.offset.any()
        values.put(part.entries[fresh], (-part.offset / part.factor)[fresh])
        known.put(part.entries[fresh], True)
    counts = np.einsum("ij->j", known, dtype=float)
    means = np.einsum("ij,ij->j", values, known, dtype=float) / counts.clip(1)
    X = np.where(known, values, np.where(counts > 0, means, 1 / values.shape[1] if form.simplices else 0.0))
    for part in form.separables:  # off the ends of a domain, where a loss is steep
        if np.isfinite(part.loss.domain).any():
            lower, upper = form.lower.take(part.entries), form.upper.take(part.entries)
            inset = np.minimum(upper - lower, 1 / np.abs(part.factor)) / (2 * X.shape[1] + 2)
            X.put(part.entries, X.take(part.entries).clip(lower + inset, upper - inset))
    return form.settled(X)


def no_duals(form: Form, X: np.ndarray) -> Duals:
    """Slopes of zero."""
    slopes = [np.zeros(term.argument.shape, np.float32) for term in form.dualised]
    return Duals(slopes, [X] * len(form.quadratics))


def duals_at(judge: Judge, X: np.ndarray) -> Duals:
    """The slopes that the losses have at a point. Near a kink, the mean of both sides."""
    duals = no_duals(judge.form, X)
    for position, term in enumerate(judge.form.terms):
        argument = term.argument(X)
        if isinstance(term.loss, EntryLoss):
            curve = judge.tables[term].near
            blur = 1e-5 * np.abs(argument).max()
            least, largest = curve.slopes_at(argument - blur)[0], curve.slopes_at(argument + blur)[1]
            duals.slopes[position] = (least + largest) / 2
        else:
            duals.slopes[position] = term.loss.dual_prox(1e4 * argument / (np.abs(argument).max() or 1.0), 1e4 / (np.abs(argument).max() or 1.0))
    return duals
