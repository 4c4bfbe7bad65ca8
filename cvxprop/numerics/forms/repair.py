"""Repair the duals, so that they put no force on an entry that nothing would stop.

Where an entry has neither bounds nor curvature, the least force on it makes the dual bound infinite.
The repair is the smallest change of the duals that cancels those forces, a least-squares problem.
"""

from collections.abc import Callable

import numpy as np

from cvxprop.numerics.conjugate_gradients import solve_preconditioned
from cvxprop.numerics.forms.duality import Duals, Judge, Review
from cvxprop.numerics.forms.form import Form, Term
from cvxprop.numerics.forms.losses import EntryLoss, EuclideanNorm, Norm
from cvxprop.numerics.forms.steps import quadratic_inertia, term_inertia
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.numerics.structure import Structure, links_of, scaled_rows
from cvxprop.numerics.threads import ThreadPool

_ROUNDING = 1e-12  # of the largest force: what is left of the excess after a repair
_MOST_STEPS = 300
_AMPLE, _LEAST_ROOM = 30.0, float(__import__("os").environ.get("ROOM",0.01))
_GAIN = 0.1  # of the Laplacian solves that precondition it


def repaired(
    judge: Judge, review: Review, duals: Duals, stiffness: list[np.ndarray], pool: ThreadPool
) -> Review | None:
    """The review with a true gap, if a repair is found. Stiffer terms take more of the change."""
    form, needy = judge.form, judge.needy()
    excess = review.forces - judge.bearable(review.forces)
    ranges = [_slope_range(judge, term) for term in form.dualised]
    slopes = [judge.tangent(t, s) for t, s in zip(form.dualised, duals.slopes, strict=True)]
    helpers = {
        position: _Helper(term, stiffness[position], slopes[position], ends)
        for position, (term, ends) in enumerate(zip(form.dualised, ranges, strict=True))
        if ends is not None and ends[0] < 0 < ends[1]
    }

    def apply(move: np.ndarray) -> np.ndarray:
        image = sum((2 * q.product(move)[0] for q in form.quadratics), np.zeros(move.shape))
        for helper in helpers.values():
            image += helper.term.argument.adjoint(helper.force(move))
        return np.where(needy, image, 0.0)

    sizes = [np.abs(form.linear), *(quadratic_inertia(q, needy.shape) * np.abs(review.X) for q in form.quadratics)]
    pairs = zip(form.dualised, duals.slopes, strict=True)
    sizes += [t.argument.magnitudes.adjoint(np.abs(t.weights * slopes)) for t, slopes in pairs]
    allowed = _ROUNDING * max(size.max() for size in sizes)
    invert = _preconditioner(form, [helper.term for helper in helpers.values()], needy, pool)
    move = solve_preconditioned(apply, invert, -excess, allowed / 4, _MOST_STEPS)

    overshoot = 1.0
    for position, helper in helpers.items():
        weights = form.dualised[position].weights
        slopes[position] += helper.force(move) / np.where(weights > 0, weights, 1.0)
        overshoot = max(overshoot, helper.used(slopes[position]).max())
    pivots = [np.where(form.fixed, review.X, (pivot + move) / overshoot) for pivot in duals.pivots]
    mended = judge.review(review.X, Duals([s / overshoot for s in slopes], pivots), rounding=allowed)
    return mended if np.isfinite(mended.gap) else None


class _Helper:
    """A term that can take some of the change. A slope at the end of its range takes little."""

    def __init__(
        self, term: Term, stiffness: np.ndarray, slopes: np.ndarray, ends: tuple[float, float]
    ) -> None:
        self._loss, self._ends, self._outward = term.loss, ends, None
        used = np.zeros((1, 1)) if np.isinf(ends).all() else self.used(slopes)
        room = (_AMPLE * (1 - used)).clip(_LEAST_ROOM, 1)
        if isinstance(term.loss, EuclideanNorm):  # along its sphere, a row has room
            self._outward, room = slopes * (np.sqrt(1 - room) / used.clip(0.5)), np.ones((1, 1))
        self.term = Term(term.loss, term.argument, stiffness * room)

    def used(self, slopes: np.ndarray) -> np.ndarray:
        """How far each slope is towards the end of its range."""
        if isinstance(self._loss, Norm):
            return self._loss.dual_norm(slopes)
        return np.maximum(slopes / self._ends[0], slopes / self._ends[1])

    def force(self, move: np.ndarray) -> np.ndarray:
        """The change of the slopes, times their weights, for this move of `X`."""
        change = self.term.argument.linear(move)
        if self._outward is not None:
            change -= self._outward * np.einsum("ij,ij->i", self._outward, change)[:, None]
        change *= self.term.weights
        return change


def _slope_range(judge: Judge, term: Term) -> tuple[float, float] | None:
    if isinstance(term.loss, EntryLoss):
        return judge.tables[term].below.conjugate.domain
    return (-1.0, 1.0) if isinstance(term.loss, Norm) else None


def _preconditioner(
    form: Form, helpers: list[Term], needy: np.ndarray, pool: ThreadPool
) -> Callable[[np.ndarray], np.ndarray]:
    """A solve with the parts that are Laplacians, and the diagonal of the rest."""
    links, diagonal = [], np.zeros(needy.shape)
    for quadratic in form.quadratics:
        if quadratic.graph is not None and not quadratic.flat:
            links.append(quadratic.graph.weights * (2 * quadratic.weights.mean()))
        else:
            diagonal += quadratic_inertia(quadratic, needy.shape)
    for term in helpers:
        argument = term.argument
        if argument.takes_differences and not argument.flat and argument.right is None:
            rows = np.mean(term.weights * argument.factor**2, axis=1)
            links.append(links_of(argument.left.T.tocsr() @ scaled_rows(argument.left, rows)))
        elif argument.shape[0] * 100 > argument.left.nnz:
            diagonal += argument.mapped(np.square).adjoint(term.weights)
        else:  # a dense row adds one large eigenvalue, and next to nothing elsewhere
            diagonal += 1e-3 * term_inertia(term)
    if not links:
        return lambda residual: residual / np.where(diagonal > 0, diagonal, np.inf)
    graph, held = Structure(sum(links[1:], links[0])), ~needy.any(axis=1)
    ground = diagonal.mean(axis=1)
    ground += 1e-6 * (graph.degrees.mean() or 1.0) * ~graph.connected_to(held | (ground > 0))
    invert = LaplacianSystem(graph, ground, held, small=form.is_small).rough_inverse(pool, _GAIN)
    return lambda residual: np.where(needy, invert(residual), 0.0)
