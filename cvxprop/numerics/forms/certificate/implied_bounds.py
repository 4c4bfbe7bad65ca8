"""A box that holds an optimum, which may be far smaller than the one that the statement gives."""

import numpy as np

from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Constraint, Term
from cvxprop.numerics.structure import entry_rows


def implied_bounds(form: Form) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds on some optimum."""
    lower, upper = form.lower, form.upper
    for constraint in form.constraints:
        if np.isinf(upper).any():
            upper = _capped(constraint, lower, upper)
    if _obeys_maximum_principle(form):
        low, high = _range_of_data(form)
        lower, upper = np.maximum(lower, low), np.minimum(upper, high)
    return lower, upper


def _capped(constraint: Constraint, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The upper bounds that follow from a limit on a sum of entries, such as a simplex's."""
    if not np.isfinite(lower).any():
        return upper
    argument = constraint.argument.flattened()
    sign = -1.0 if argument.left.data.max(initial=0) <= 0 else 1.0
    limit = max(sign * end for end in constraint.set.bounds)
    coefficients, places = sign * argument.left.data, argument.left.indices
    if np.isinf(limit) or not coefficients.min(initial=1) > 0:
        return upper
    spare = (limit - sign * argument(lower)).clip(0).ravel()[entry_rows(argument.left)]
    caps, upper = lower.take(places) + spare / coefficients, upper.copy()
    np.fmin.at(upper.ravel(), places, caps)
    return upper


def _obeys_maximum_principle(form: Form) -> bool:
    """Whether clipping `X` to an interval can only lower the parts that couple its entries."""
    if form.constraints or form.linear[~form.fixed].any():
        return False
    return all(q.graph is not None for q in form.quadratics) and all(map(_smooths, form.terms))


def _smooths(term: Term) -> bool:
    argument = term.argument
    if not argument.takes_differences or argument.right is not None or argument.offset.any():
        return False
    return term.atom.grows_with_magnitude


def _range_of_data(form: Form) -> tuple[float, float]:
    """An interval that meets each entry's box, and holds the minimisers of its own losses."""
    values = [form.centre[form.curvature > 0]]
    for part in form.separables:
        values += [(end - part.offset) / part.factor for end in part.atom.minimizers]
    wanted = np.concatenate(values)
    low = min(form.upper.min(), wanted.min(initial=np.inf))
    high = max(form.lower.max(), wanted.max(initial=-np.inf))
    if low > high:  # any constant between the two will do
        low = high = float(np.clip(0.0, high, low))
    return low, high
