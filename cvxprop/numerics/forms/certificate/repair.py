"""Repair the duals, so that they leave no dual residual.

Where an entry has neither bounds nor curvature, any gradient of the Lagrangian there makes the dual
bound infinite. The repair is the smallest change of the duals that cancels it, by least squares.
"""

from copy import copy
from dataclasses import replace

import numpy as np
from sklearn.utils import gen_batches

from cvxprop.numerics.conjugate_gradients import solve_preconditioned
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.certificate.convergence import ConvergenceInfo
from cvxprop.numerics.forms.certificate.gap import GapEvaluator
from cvxprop.numerics.forms.model.iterate import Duals
from cvxprop.numerics.forms.model.preconditioning import rough_inverse
from cvxprop.numerics.forms.model.terms import Term
from cvxprop.numerics.threads import ThreadPool

_ROUNDING = 1e-12  # of the largest part of the gradient: what a repair may leave
_OWN_ROUNDING = 1e-7  # and of the entry's own parts
_ROUGH, _MARGIN = 0.08, 10.0  # of the largest dual residual
_NEARLY, _FAINT = 0.5, 0.01
_MOST_STEPS, _MOST_RETREATS = 200, 2
_AMPLE, _LEAST_ROOM = 30.0, 0.02
_CACHED_ROWS = 4096
_GAIN = 0.5  # of the Laplacian solves that precondition it


def repaired(
    evaluator: GapEvaluator,
    info: ConvergenceInfo,
    duals: Duals,
    penalties: list[np.ndarray],
    pool: ThreadPool,
) -> ConvergenceInfo:
    """The point with a true gap, if a good repair is found. Larger penalties take more of it.

    A change can push duals out of their domain. Rough repairs, each projected back, make that
    overshoot small. What is left of it is divided out of all the duals, at a cost in the gap.
    """
    form, X = evaluator.form, info.X
    repair = _Repair(evaluator, X, duals, penalties, pool)
    sizes = [np.abs(form.linear), *(q.majorant(X.shape) * np.abs(X) for q in form.quadratics)]
    pairs = zip(form.dualised, repair.duals, strict=True)
    sizes += [t.argument.magnitudes.adjoint(np.abs(t.weights * dual)) for t, dual in pairs]
    rounding = _ROUNDING * max(size.max() for size in sizes)
    allowed = (evaluator.tol - info.partial_gap / (info.scale or 1.0)) / 2
    last = np.inf
    while (overshoot := repair.cancel(_ROUGH, rounding / 4) - 1) > allowed:
        if not overshoot < last / 2:
            return info
        last = overshoot
    # Dividing the duals leaves a residual where a linear part or a fixed entry pulls against them.
    is_pulled = form.linear.any() or (bool(form.quadratics) and form.fixed.any())
    overshoot = repair.cancel(0.0, rounding / 4)
    for _ in range(_MOST_RETREATS * is_pulled):
        if 1 < overshoot < np.inf:
            repair.duals = [dual / overshoot**3 for dual in repair.duals]
            overshoot = repair.cancel(0.0, rounding / 4)
    if np.isinf(overshoot):
        return info
    points = [np.where(form.fixed, X, point / overshoot) for point in repair.points]
    mended = Duals([dual / overshoot for dual in repair.duals], points)
    # An entry whose parts are all tiny may be in other units, and have far to go.
    own = [np.abs(form.linear), *(q.majorant(X.shape) * np.abs(X).max() for q in form.quadratics)]
    pairs = zip(form.dualised, mended.terms, strict=True)
    own += [t.argument.magnitudes.adjoint(t.weights * np.abs(dual).max()) for t, dual in pairs]
    after = evaluator.evaluate(X, mended, rounding=np.minimum(rounding, _OWN_ROUNDING * sum(own)))
    return after if after.meets(evaluator.tol) else info


class _Repair:
    """The `duals` and the linearisation `points` under repair."""

    def __init__(
        self,
        evaluator: GapEvaluator,
        X: np.ndarray,
        duals: Duals,
        penalties: list[np.ndarray],
        pool: ThreadPool,
    ) -> None:
        self._evaluator, self._penalties, self._pool = evaluator, penalties, pool
        self.duals = duals.terms
        self.points = [np.where(evaluator.form.fixed, X, p) for p in duals.linearisation_points]

    def cancel(self, share: float, target: float) -> float:
        """Leave this share of the dual residual, or the target. Return the duals' overshoot."""
        evaluator, form = self._evaluator, self._evaluator.form
        self.duals = list(map(evaluator.feasible_duals, form.dualised, self.duals))
        gradient, changes = form.linear.copy(), []
        for term, dual, penalty in zip(form.dualised, self.duals, self._penalties, strict=True):
            gradient += term.argument.adjoint(term.weights * dual)
            changes.append(
                _Change(term, evaluator.tables[term].minorant.dual_domain, penalty, dual)
            )
        for quadratic, point in zip(form.quadratics, self.points, strict=True):
            gradient += 2 * quadratic.product(point)[0]

        least, largest = evaluator.gradient_limits()
        residual = gradient - gradient.clip(least, largest)
        if np.abs(residual).max() <= target:
            return 1.0
        margin = _MARGIN * np.abs(residual).max()
        active = (gradient <= least + margin) | (gradient >= largest - margin)
        stages = [(changes, max(target, share * np.abs(residual).max()))]
        if any(change.is_along_boundary for change in changes) and not share:
            # The last digits hardly move the duals, and come far sooner in any direction.
            rough = max(target, _NEARLY * np.abs(residual).max())
            stages = [(changes, rough), ([change.in_any_direction() for change in changes], target)]
        for stage, left in stages:
            residual = self._moved(stage, residual, active, left)
            if not np.abs(residual).max() <= 2 * left:  # no change cancels it
                return np.inf
        gauges = (change.domain.gauge(y) for change, y in zip(changes, self.duals, strict=True))
        return max([1.0, *(float(gauge.max()) for gauge in gauges if gauge is not None)])

    def _moved(
        self, changes: list["_Change"], residual: np.ndarray, active: np.ndarray, target: float
    ) -> np.ndarray:
        """Change the duals, and give what is left of the residual."""
        form, movable = self._evaluator.form, [c for c in changes if c.term.weights.any()]

        def apply(move: np.ndarray) -> np.ndarray:
            image = sum((2 * q.product(move)[0] for q in form.quadratics), np.zeros(move.shape))
            for change in movable:
                image += change.term.argument.adjoint(change(move))
            return np.where(active, image, 0.0)

        terms = [change.term for change in movable]
        is_small, nothing = self._evaluator.is_plain, np.zeros((1, 1))
        invert = rough_inverse(form, terms, nothing, active, self._pool, _GAIN, is_small)
        move = solve_preconditioned(apply, invert, -residual, target, _MOST_STEPS)
        self.points = [point + move for point in self.points]
        for term, dual, change in zip(form.dualised, self.duals, changes, strict=True):
            dual += change(move) / np.where(term.weights > 0, term.weights, 1.0)
        return apply(move) + residual


class _Change:
    """How a term's duals follow a move of `X`. One at the edge of its `domain` follows little."""

    def __init__(self, term: Term, domain: ConvexSet, penalty: np.ndarray, dual: np.ndarray):
        self.domain, self.outward, self._shares, self._ray = domain, None, None, None
        if (gauge := domain.gauge(dual)) is None:  # no division brings such a dual back
            room = (_AMPLE * domain.depth(dual) / (np.abs(dual).max() or 1.0)).clip(0, 1)
        else:
            room = (_AMPLE * (1 - gauge)).clip(_LEAST_ROOM, 1)
        if (normal := domain.normal(dual)) is not None:  # along a smooth boundary there is room
            self.outward, room = normal * np.sqrt(1 - room), np.ones((1, 1))
        if domain.fixes_sum:
            self._shares, room = room, np.ones((1, 1))
        if domain.is_cone and not domain.is_elementwise:  # each row may grow or shrink
            sizes = np.linalg.norm(dual, axis=1, keepdims=True)
            self._ray, room = dual / sizes.clip(1e-300), sizes / (sizes.max() or 1.0)
        self.term = replace(term, weights=penalty * room)

    @property
    def is_along_boundary(self) -> bool:
        """Whether a dual follows less across its boundary, which a Laplacian does not."""
        return self.outward is not None

    def in_any_direction(self) -> "_Change":
        """The same without that, and faint unless it is a Laplacian's."""
        other = copy(self)
        other.outward = None
        if not self.term.argument.takes_differences:
            other.term = replace(self.term, weights=_FAINT * self.term.weights)
        return other

    def __call__(self, move: np.ndarray) -> np.ndarray:
        """The change of the duals, times their weights."""
        change = self.term.argument.linear(move)
        if self.outward is not None:
            for rows in gen_batches(len(change), _CACHED_ROWS):
                part, outward = change[rows], self.outward[rows]
                part -= outward * np.einsum("ij,ij->i", outward, part)[:, None]
        if self._ray is not None:
            change = self._ray * np.einsum("ij,ij->i", self._ray, change)[:, None]
        if (shares := self._shares) is not None:
            totals = shares.sum(axis=1, keepdims=True).clip(1e-300)
            change = shares * (change - np.sum(shares * change, axis=1, keepdims=True) / totals)
        change *= self.term.weights
        return change
