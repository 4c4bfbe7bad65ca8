"""Rays that prove that a Form has no solution.

Iterates only come near to a ray, so it is first projected on the equations that it must meet. It
counts once each of them holds to rounding beside its own terms, which no choice of units changes.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Constraint, weighted_sum
from cvxprop.support.errors import InfeasibleError, UnboundedError

Map = Callable[[np.ndarray], np.ndarray]

_NEARLY, _ROUNDING = 1e-4, 1e-12  # of an equation's own terms
_ROUNDS, _MOST_STEPS = 4, 500
_DISTANCES = (1e40, 1e90, 1e140)  # times the point's size, or 1; their squares are still numbers


def require_feasible(form: Form, X: np.ndarray, ray: list[np.ndarray]) -> None:
    """Raise if duals near these combine the constraints into one that the box cannot meet."""
    maps = [constraint.argument for constraint in form.constraints]

    def cleaned(y: np.ndarray) -> np.ndarray:
        pairs = zip(form.constraints, _split(y, ray), strict=True)
        return _joined([c.set.barrier_cone.project(part) for c, part in pairs])

    def gradient(y: np.ndarray) -> np.ndarray:
        return sum(map(Affine.adjoint, maps, _split(y, ray)), np.zeros(X.shape))

    def image(move: np.ndarray) -> np.ndarray:
        return _joined([a.linear(move) for a in maps])

    def own_terms(y: np.ndarray) -> np.ndarray:
        return sum(map(Affine.adjoint, magnitudes, _split(np.abs(y), ray)), np.zeros(X.shape))

    def conflicts(y: np.ndarray, slopes: np.ndarray) -> bool:
        """Whether the combination is positive on all the box, if its unbounded part is left out."""
        corner = np.where(slopes > 0, form.lower, form.upper)
        corner = np.where(np.isinf(corner), X, corner)
        pairs = list(zip(form.constraints, _split(y, ray), strict=True))
        least = sum(
            np.sum(dual * c.argument(corner)) - c.set.support(dual).sum() for c, dual in pairs
        )
        size = np.sum(own_terms(y) * np.abs(corner))
        size += sum(np.sum(np.abs(dual * c.argument.offset)) for c, dual in pairs)
        return bool(least > 10 * _ROUNDING * size)

    magnitudes = [a.magnitudes for a in maps]
    y, unbounded = cleaned(_joined(ray)), np.zeros(X.shape, dtype=bool)
    lengths = _joined([np.broadcast_to(a.row_norms, a.shape) for a in maps])
    lengths = np.where(lengths > 0, lengths, np.inf)
    for _ in range(_ROUNDS):
        slopes, sizes = gradient(y), own_terms(y)
        if not conflicts(y, slopes):
            return
        escapes = np.isinf(np.where(slopes > 0, form.lower, form.upper))
        if not (escapes := escapes & (np.abs(slopes) > _ROUNDING * sizes)).any():
            raise InfeasibleError("The problem is infeasible: its constraints conflict.")
        if np.abs(slopes[escapes]).max() > 1e2 * _NEARLY * sizes.max():
            return
        unbounded |= escapes
        y = np.where(np.abs(y) * lengths < _NEARLY**2 * sizes.max(), 0.0, y)
        y = cleaned(_on_kernel(y, gradient, image, sizes * unbounded))


def require_bounded(form: Form, X: np.ndarray, move: np.ndarray) -> None:
    """Raise if the objective keeps falling from a feasible `X`, as far as float64 reaches."""
    rays = [move]
    # The usual ray lifts whole components of the graph, and the iterates only come near to that.
    if (graph := form.find_graph()) is not None:
        rays.append((graph.component_means(np.ones(len(X))) @ move)[graph.components])
    for ray in rays:
        blocked = np.isfinite(np.where(ray > 0, form.upper, form.lower)) | (form.curvature > 0)
        ray = np.where(blocked | (np.abs(ray) < _NEARLY**2 * np.abs(ray).max()), 0.0, ray)
        if _falls_along(form, X, ray, _NEARLY) and _falls_along(
            form, X, _exact(form, ray), _ROUNDING
        ):
            raise UnboundedError("The problem is unbounded: its objective improves without end.")


def _images(form: Form, ray: np.ndarray) -> list[np.ndarray]:
    """What the terms, the constraints and the quadratics make of a ray."""
    return [t.argument.linear(ray) for t in form.dualised] + [
        q.matrix @ (q.columns(ray) * q.weights) for q in form.quadratics
    ]


def _own_terms(form: Form, ray: np.ndarray) -> list[np.ndarray]:
    """The same with the magnitudes of the ray and the coefficients."""
    return [t.argument.magnitudes.linear(np.abs(ray)) for t in form.dualised] + [
        abs(q.matrix) @ (q.columns(np.abs(ray)) * q.weights) for q in form.quadratics
    ]


def _exact(form: Form, ray: np.ndarray) -> np.ndarray:
    """A ray nearby whose images are 0 wherever this one's nearly are."""
    if not (images := _images(form, ray)):
        return ray
    sizes, count = _joined(_own_terms(form, ray)), len(form.dualised)

    def backward(residual: np.ndarray) -> np.ndarray:
        parts = _split(residual, images)
        moves = [term.argument.adjoint(p) for term, p in zip(form.dualised, parts, strict=False)]
        for quadratic, part in zip(form.quadratics, parts[count:], strict=True):
            moves.append((quadratic.matrix @ part * quadratic.weights).reshape(ray.shape))
        return sum(moves, np.zeros(ray.shape)).ravel()

    def forward(move: np.ndarray) -> np.ndarray:
        return _joined(_images(form, move.reshape(ray.shape)))

    sizes *= np.abs(_joined(images)) <= _NEARLY * sizes
    return _on_kernel(ray.ravel(), forward, backward, sizes).reshape(ray.shape)


def _falls_along(form: Form, X: np.ndarray, ray: np.ndarray, noise: float) -> bool:
    if not ray.any():
        return False
    ray = ray / np.abs(ray).max() * np.abs(X).max(initial=1.0)
    pairs = zip(_images(form, ray), _own_terms(form, ray), strict=True)
    images = [np.where(np.abs(image) <= noise * own, 0.0, image) for image, own in pairs]
    if any(image.any() for image in images[len(form.dualised) :]):
        return False
    changes = [np.array(_DISTANCES) * np.sum(form.linear * ray)]
    size = np.array(_DISTANCES) * np.sum(np.abs(form.linear * ray))
    for term, image in zip(form.dualised, images, strict=False):
        if isinstance(term, Constraint):
            if term.set.recession_cone.violation(image).any():
                return False
        elif image.any():
            changes.append(_changes(term.atom, term.weights, term.argument(X), image))
    for part in form.separables:
        here, image = part.argument(X), part.factor * ray.take(part.entries)
        changes.append(_changes(part.atom, part.weights[:, None], here[:, None], image[:, None]))
    falls = -np.sum(changes, axis=0)
    if not (falls > 10 * _ROUNDING * (size + np.abs(changes[1:]).sum(axis=0))).all():
        return False
    # A logarithm falls by as much in each decade, where an objective with a floor levels off.
    first, second = np.diff(falls)
    return bool(second > 0.999 * first > 1e-3 * falls[0])


def _changes(atom: Atom, weights: np.ndarray, here: np.ndarray, image: np.ndarray) -> np.ndarray:
    far = [here + distance * image for distance in _DISTANCES]
    if (far[-1].clip(*atom.domain) != far[-1])[image != 0].any():
        return np.full(len(far), np.inf)
    return np.array([weighted_sum(lambda t, s: atom(t) - atom(s), weights, p, here) for p in far])


def _on_kernel(vector: np.ndarray, forward: Map, backward: Map, sizes: np.ndarray) -> np.ndarray:
    """The least relative change of the entries that brings `forward` of them to 0.

    An entry that it all but cancels becomes 0. `backward` is the transpose, and `sizes` holds each
    equation's own terms, or 0 for one that need not hold.
    """
    scales = 1 / np.where(sizes > 0, sizes, np.inf)
    operator = LinearOperator(
        (sizes.size, len(vector)),
        lambda share: (scales * forward(vector * share)).ravel(),
        lambda residual: vector * backward(scales * residual.reshape(sizes.shape)),
        dtype=float,
    )
    shares = np.ones(len(vector))
    for _ in range(2):  # the second mends the rounding of the first
        shares -= lsqr(operator, operator @ shares, atol=1e-15, btol=1e-15, iter_lim=_MOST_STEPS)[0]
    return vector * np.where(shares > _NEARLY**2, shares, 0.0)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=float)


def _split(vector: np.ndarray, like: list[np.ndarray]) -> list[np.ndarray]:
    parts = np.split(vector, np.cumsum([array.size for array in like])[:-1])
    return [part.reshape(array.shape) for part, array in zip(parts, like, strict=True)]
