"""Repair the duals, so that they put no force on an entry that nothing would stop.

Where an entry has neither bounds nor curvature, any force on it makes the dual bound infinite.
The repair is the smallest change of the duals that cancels those forces: a least-squares problem.
"""

from collections.abc import Callable

import numpy as np

from cvxprop.numerics.conjugate_gradients import solve_preconditioned
from cvxprop.numerics.forms.atoms.base import EntryLoss, EuclideanNorm, Norm
from cvxprop.numerics.forms.backends.plain import quadratic_inertia, term_inertia
from cvxprop.numerics.forms.certificate.convergence import Duals, Review
from cvxprop.numerics.forms.certificate.gap import Judge
from cvxprop.numerics.forms.model.form import Form, Term
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.numerics.structure import Structure, links_of, scaled_rows
from cvxprop.numerics.threads import ThreadPool

_ROUNDING = 1e-12  # of the largest force: what is left of the excess after a repair
_ROUGH, _MARGIN = 0.03, 10.0  # of the largest excess force
_MOST_STEPS = 200
_AMPLE, _LEAST_ROOM = 30.0, 0.02
_GAIN = 0.1  # of the Laplacian solves that precondition it


def repaired(
    judge: Judge, review: Review, duals: Duals, stiffness: list[np.ndarray], pool: ThreadPool
) -> Review:
    """The review with a true gap, if a good repair is found. Stiffer terms take more of it.

    A change can push slopes beyond their range. Rough repairs, each cut back to the range, make
    that overshoot small. What is left of it is divided out of all the duals, at a cost in the gap.
    """
    form, X = judge.form, review.X
    repair = _Repair(judge, X, duals, stiffness, pool)
    sizes = [
        np.abs(form.linear),
        *(quadratic_inertia(q, X.shape) * np.abs(X) for q in form.quadratics),
    ]
    pairs = zip(form.dualised, repair.slopes, strict=True)
    sizes += [t.argument.magnitudes.adjoint(np.abs(t.weights * slopes)) for t, slopes in pairs]
    rounding = _ROUNDING * max(size.max() for size in sizes)
    allowed = (judge.tol - review.inner_gap / (review.unit or 1.0)) / 2
    last = np.inf
    while (overshoot := repair.cancel(_ROUGH, rounding / 4) - 1) > allowed:
        if not overshoot < last / 2:
            return review
        last = overshoot
    if np.isinf(overshoot := repair.cancel(0.0, rounding / 4)):
        return review
    pivots = [np.where(form.fixed, X, pivot / overshoot) for pivot in repair.pivots]
    mended = Duals([slopes / overshoot for slopes in repair.slopes], pivots)
    after = judge.review(X, mended, rounding=rounding)
    return after if after.meets(judge.tol) else review


class _Repair:
    """Duals under repair."""

    def __init__(
        self,
        judge: Judge,
        X: np.ndarray,
        duals: Duals,
        stiffness: list[np.ndarray],
        pool: ThreadPool,
    ) -> None:
        self._judge, self._form, self._stiffness, self._pool = judge, judge.form, stiffness, pool
        self.slopes = duals.slopes
        self.pivots = [np.where(self._form.fixed, X, pivot) for pivot in duals.pivots]

    def cancel(self, share: float, target: float) -> float:
        """Leave this share of the excess forces, or the target. Return the slopes' overshoot."""
        form, judge, forces, helpers = self._form, self._judge, self._form.linear.copy(), {}
        self.slopes = [judge.tangent(t, s) for t, s in zip(form.dualised, self.slopes, strict=True)]
        for position, (term, slopes) in enumerate(zip(form.dualised, self.slopes, strict=True)):
            forces += term.argument.adjoint(term.weights * slopes)
            if ends := _slope_range(judge, term):
                helpers[position] = _Helper(term, self._stiffness[position], slopes, ends)
        forces += sum(
            2 * q.product(p)[0] for q, p in zip(form.quadratics, self.pivots, strict=True)
        )

        def apply(move: np.ndarray) -> np.ndarray:
            image = sum((2 * q.product(move)[0] for q in form.quadratics), np.zeros(move.shape))
            for helper in helpers.values():
                image += helper.term.argument.adjoint(helper.force(move))
            return np.where(needy, image, 0.0)

        excess = forces - judge.bearable(forces)
        needy = judge.needy(forces, _MARGIN * np.abs(excess).max())  # the others can take force
        invert = _preconditioner(form, [h.term for h in helpers.values()], needy, self._pool)
        target = max(target, share * np.abs(excess).max())
        move = solve_preconditioned(apply, invert, -excess, target, _MOST_STEPS)
        if not np.abs(apply(move) + excess).max() <= 2 * target:  # no change cancels the forces
            return np.inf
        self.pivots, overshoot = [pivot + move for pivot in self.pivots], 1.0
        for position, helper in helpers.items():
            weights = form.dualised[position].weights
            self.slopes[position] += helper.force(move) / np.where(weights > 0, weights, 1.0)
            overshoot = max(overshoot, helper.used(self.slopes[position]).max())
        return float(overshoot)


class _Helper:
    """A term that can take some of the change. A slope at the end of its range takes little."""

    def __init__(
        self, term: Term, stiffness: np.ndarray, slopes: np.ndarray, ends: tuple[float, float]
    ) -> None:
        self._loss, self._ends, self._outward = term.loss, ends, None
        used = self.used(slopes)
        room = (_AMPLE * (1 - used)).clip(_LEAST_ROOM, 1)
        if not ends[0] < 0 < ends[1]:  # no division brings such a slope back into its range
            spare = np.minimum(slopes - ends[0], ends[1] - slopes)
            room = (_AMPLE * spare / (np.abs(slopes).max() or 1.0)).clip(0, 1)
        if isinstance(term.loss, EuclideanNorm):  # along its sphere, a row has room
            self._outward, room = slopes * (np.sqrt(1 - room) / used.clip(0.5)), np.ones((1, 1))
        self.term = Term(term.loss, term.argument, stiffness * room)

    def used(self, slopes: np.ndarray) -> np.ndarray:
        """How far each slope is towards the end of its range."""
        if isinstance(self._loss, Norm):
            return self._loss.dual_norm(slopes)
        if np.isinf(self._ends).all() or not self._ends[0] < 0 < self._ends[1]:
            return np.zeros((1, 1))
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
    graph, held = Structure(sum(links[1:], links[0])), np.count_nonzero(needy, axis=1) == 0
    ground = diagonal.mean(axis=1)
    ground += 1e-6 * (graph.degrees.mean() or 1.0) * ~graph.connected_to(held | (ground > 0))
    invert = LaplacianSystem(graph, ground, held, small=form.is_small).rough_inverse(pool, _GAIN)
    return lambda residual: np.where(needy, invert(residual), 0.0)
