"""Iterates that run off along a ray show that a Form has no solution."""

import numpy as np

from cvxprop.numerics.forms.model.form import Form
from cvxprop.support.errors import InfeasibleError, UnboundedError

_FAR = 1e7  # times the size of the iterates: no feasible point is looked for beyond
_FARTHEST = 1e12  # and no optimum
_ROUNDING = 1e-9


def require_feasible(form: Form, X: np.ndarray, ray: list[np.ndarray]) -> None:
    """Raise if these duals combine the constraints into one that the box cannot meet."""
    gradient, least, size = np.zeros(X.shape), 0.0, 0.0
    for term, duals in zip(form.constraints, ray, strict=True):
        duals = term.set.barrier_cone.project(duals)
        gradient += term.argument.adjoint(duals)
        least += np.sum(duals * term.argument(X)) - np.sum(term.set.support(duals))
        size += np.sum(
            np.abs(duals) * (term.argument.magnitudes(np.abs(X)) + np.abs(term.argument.offset))
        )
    reach = _FAR * (np.abs(X).max() or 1.0)
    room = np.where(gradient > 0, X - form.lower, form.upper - X)
    if least - np.sum(np.abs(gradient) * np.where(np.isinf(room), reach, room)) > _ROUNDING * size:
        raise InfeasibleError("The problem is infeasible: its constraints conflict.")


def require_bounded(form: Form, X: np.ndarray, move: np.ndarray) -> None:
    """Raise if the objective keeps falling from a feasible `X`, as far as numbers can tell."""
    rays = [move]
    # The usual ray lifts whole components of the graph, and the iterates only come near to that.
    if (graph := form.find_graph()) is not None:
        rays.append((graph.component_means(np.ones(len(X))) @ move)[graph.components])
    if any(_falls_along(form, X, ray) for ray in rays):
        raise UnboundedError("The problem is unbounded: its objective improves without end.")


def _falls_along(form: Form, X: np.ndarray, ray: np.ndarray) -> bool:
    blocked = np.isfinite(np.where(ray > 0, form.upper, form.lower)) | (form.curvature > 0)
    ray = np.where(blocked, 0.0, ray)
    if not ray.any():
        return False
    ray *= np.abs(X).max() / np.abs(ray).max()
    for term in form.constraints:
        sizes = term.argument.row_norms * np.abs(ray).max()
        if (term.set.recession_cone.violation(term.argument.linear(ray)) > _ROUNDING * sizes).any():
            return False
    start, near = (form.objective(X + t * ray) for t in (0, _FARTHEST / 1e3))
    if not near < start:
        return False
    far = form.objective(X + _FARTHEST * ray)
    slope = np.sum(np.abs(form.linear * ray)) + sum(
        np.sum(t.weights * t.argument.magnitudes(np.abs(ray))) for t in form.terms
    )
    falls = (start - near, near - far)
    # A logarithm falls by as much in each decade, where an objective with a floor levels off.
    return falls[1] > max(falls[0] / 4, 1e-17 * _FARTHEST * slope)
