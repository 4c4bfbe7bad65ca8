"""Where a run starts."""

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss
from cvxprop.numerics.forms.certificate.convergence import Duals
from cvxprop.numerics.forms.certificate.gap import Judge
from cvxprop.numerics.forms.model.form import Form, Term

_BLUR = 1e-5  # of the largest argument


def first_point(form: Form) -> np.ndarray:
    """Each entry at its own target, or else at the mean of its column's targets."""
    known, values = form.fixed | (form.curvature > 0), np.where(form.fixed, form.lower, form.centre)
    for part in form.separables:
        fresh = ~known.take(part.entries) & part.offset.any()
        values.put(part.entries[fresh], (-part.offset / part.factor)[fresh])
        known.put(part.entries[fresh], True)
    counts = np.einsum("ij->j", known, dtype=float)
    means = np.einsum("ij,ij->j", values, known, dtype=float) / counts.clip(1)
    X = np.where(
        known, values, np.where(counts > 0, means, 1 / values.shape[1] if form.simplices else 0.0)
    )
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


def warm_duals(judge: Judge, X: np.ndarray, earlier: Duals | None) -> Duals:
    """The duals of an earlier solve where they fit, or else the losses' slopes at `X`."""
    form, duals = judge.form, no_duals(judge.form, X)
    known = list(earlier.slopes) if earlier else []
    for position, term in enumerate(form.dualised):
        fitting = (i for i, slopes in enumerate(known) if slopes.shape == term.argument.shape)
        if (found := next(fitting, None)) is not None:
            duals.slopes[position] = known.pop(found)
        elif position < len(form.terms):
            duals.slopes[position] = _slopes_at(judge, term, term.argument(X))
    if earlier and [pivot.shape for pivot in earlier.pivots] == [X.shape] * len(form.quadratics):
        duals.pivots[:] = earlier.pivots
    return duals


def _slopes_at(judge: Judge, term: Term, argument: np.ndarray) -> np.ndarray:
    """Near a kink, the mean of the slopes on both sides."""
    blur = _BLUR * (np.abs(argument).max() or 1.0)
    if not isinstance(term.loss, EntryLoss):
        return term.loss.dual_prox(argument / blur, 1 / blur)
    curve = judge.tables[term].near
    return (curve.slopes_at(argument - blur)[0] + curve.slopes_at(argument + blur)[1]) / 2
