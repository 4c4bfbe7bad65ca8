"""The primal and dual variables of one run, and the lengths of their steps."""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.affine import compact
from cvxprop.numerics.forms.curves import Curve
from cvxprop.numerics.forms.duality import Duals
from cvxprop.numerics.forms.form import Form, Term
from cvxprop.numerics.forms.losses import EntryLoss
from cvxprop.numerics.forms.steps import (
    Dual,
    Primal,
    QuadraticDual,
    Shared,
    TermDual,
    quadratic_inertia,
    term_inertia,
)
from cvxprop.numerics.forms.tabulation import Tabulation
from cvxprop.numerics.threads import ThreadPool, thread_count

import os
E=lambda n,d: float(os.environ.get(n,d))
_MOST_THREADS = 8  # each has forces of its own, which must all be added up
_WORK_PER_THREAD = 300_000
_CONSTRAINT_SHARE = E('SHARE',0.2)  # of the objective's inertia, at first
_LEAST_INERTIA = 1e-6  # of the mean, for an entry that no dualised part reads
_PRIMAL_BIAS = E('BIAS',1.5)  # measured: the best fixed steps favour the primal side
_LEAST_SHARE = E('LEAST',0.05)
_SMOOTH=E('SMOOTH',0.5)


class Iterates:
    """`X` and the duals, in numbers of one type."""

    def __init__(
        self,
        form: Form,
        tables: Tabulation,
        X: np.ndarray,
        duals: Duals,
        dtype: type,
        pool: ThreadPool,
        stiffness: float = 1.0,
    ) -> None:
        self._form, self._tables = form, tables
        threads = max(1, min(thread_count(), _MOST_THREADS, form.work // _WORK_PER_THREAD))
        self._shared = Shared.of(X.shape, 1 if form.is_small else threads, dtype, pads=not form.is_small)
        forces = self._shared.forces[..., : X.shape[1]]

        inertias = [term_inertia(term) for term in form.terms]
        first = [_first_step(term, self._curve(term), X, form) for term in form.terms]
        total = sum(step * inertia for step, inertia in zip(first, inertias, strict=True))
        total += sum(quadratic_inertia(q, X.shape) for q in form.quadratics) * E('QSTEP',0.5)
        typical = _typical_stiffness(form, total, X)
        self._least_inertia, self._first_total = _LEAST_INERTIA * typical, float(np.mean(total))
        if not self._first_total:
            total = 2 * form.curvature
        parts = list(zip(form.terms, duals.slopes, inertias, strict=False))
        for constraint, multipliers in zip(form.constraints, duals.slopes[len(parts) :], strict=True):
            term, inertia = _weighted(constraint, form, total, typical)
            parts.append((term, multipliers / term.weights, inertia))
        first += [_CONSTRAINT_SHARE if self._first_total else E("PSHARE",1.0)] * len(form.constraints) + [E('QSTEP',0.5)] * len(form.quadratics)

        self.primal, self.duals = self._made(X, parts, duals.pivots, pool)
        self._balanced = [part.state.copy() for part in (self.primal, *self.duals)]
        self.prepare([stiffness * step for step in first])
        for term, slopes, _ in parts:
            forces[0] += term.argument.adjoint(term.weights * slopes) if slopes.any() else 0.0
        forces[0] += sum(dual.state[1] for dual in self.duals[len(parts) :])

    @property
    def steps(self) -> list[float]:
        """The length of each dual's step."""
        return [dual.step for dual in self.duals]

    def prepare(self, steps: list[float]) -> None:
        """Take these dual steps from now on, on the latest tables."""
        self._version = self._tables.version
        self.inertia = np.full(self.primal.state.shape, self._least_inertia)
        for dual, step in zip(self.duals, steps, strict=True):
            dual.prepare(step, self._curve(dual.term) if isinstance(dual, TermDual) else None)
            self.inertia += step * dual.inertia
        self.primal.prepare(self.inertia, [self._tables[part].near for part in self._form.separables])

    def advance(self, mix: tuple[float, float, float]) -> float:
        """Take one step, and return its length."""
        self._shared.mix[:] = mix
        length = self.primal.advance()
        for dual in self.duals:
            length += dual.advance()
        return length**0.5

    def restart(self, *, rebalance: bool) -> None:
        """Make the present point the anchor."""
        if rebalance or self._version != self._tables.version:
            self.prepare(self._balanced_steps() if rebalance else self.steps)
        for part in (self.primal, *self.duals):
            part.anchor[:] = part.state

    @property
    def stiffness(self) -> list[np.ndarray]:
        """For each term and constraint, the force that a unit of its argument adds in a step."""
        return [dual.step * dual.term.weights for dual in self.duals if isinstance(dual, TermDual)]

    def point(self) -> tuple[np.ndarray, Duals]:
        """`X` and the duals. The slopes of the terms are not copies."""
        count, terms = len(self._form.terms), [d for d in self.duals if isinstance(d, TermDual)]
        slopes = [dual.state for dual in terms[:count]]
        slopes += [dual.term.weights * dual.state for dual in terms[count:]]
        pivots = [dual.state[0].astype(float) / 2 for dual in self.duals[len(terms) :]]
        return self.primal.state.astype(float), Duals(slopes, pivots)

    def _balanced_steps(self) -> list[float]:
        """Steps that give the longer one to the side that has had further to go since last time."""
        moved = np.square(self.primal.state - self._balanced[0], dtype=float)
        steps = []
        for dual, before in zip(self.duals, self._balanced[1:], strict=True):
            primal = np.einsum("ij,ij", np.broadcast_to(dual.inertia, moved.shape), moved)
            distance = dual.squared_norm(np.subtract(dual.state, before, out=before))
            before[:] = dual.state
            wanted = (distance / primal) ** 0.5 / _PRIMAL_BIAS if primal > 0 < distance else dual.step
            steps.append(float(dual.step * np.clip(wanted / dual.step, 1e-3, 1e3) ** _SMOOTH))
        self._balanced[0][:] = self.primal.state
        # A multiplier near 0 hardly moves, but its constraint must still be enforced.
        first = len(self._form.terms)
        places = range(first, first + len(self._form.constraints))
        others = [i for i in range(len(steps)) if i not in places]
        total = sum(steps[i] * float(self.duals[i].inertia.mean()) for i in others)
        for i in places:
            least = _LEAST_SHARE * (total / self._first_total if self._first_total else 1.0)
            steps[i] = max(steps[i], least)
        return steps

    def _curve(self, term: Term) -> Curve | None:
        return self._tables[term].near if isinstance(term.loss, EntryLoss) else None

    def _made(
        self,
        X: np.ndarray,
        parts: list[tuple[Term, np.ndarray, np.ndarray]],
        pivots: list[np.ndarray],
        pool: ThreadPool,
    ) -> tuple[Primal, list[Dual]]:
        form, shared = self._form, self._shared
        squares = list(zip(form.quadratics, pivots, strict=True))

        def plain(term: Term, slopes: np.ndarray, inertia: np.ndarray) -> Dual:
            return TermDual(term, slopes.astype(float, order="C"), shared, inertia)

        if form.is_small:
            duals = [plain(*part) for part in parts]
            return Primal(form, X, shared), duals + [QuadraticDual(*s, shared) for s in squares]
        from cvxprop.numerics.forms import compiled_steps as fast  # imports Numba

        duals = [
            fast.CompiledTermDual(term, slopes, shared, inertia, pool)
            if fast.can_compile(term)
            else plain(term, slopes, inertia)
            for term, slopes, inertia in parts
        ]
        duals += [fast.CompiledQuadraticDual(*square, shared, pool) for square in squares]
        return fast.CompiledPrimal(form, X, shared, pool), duals


def extent(form: Form, X: np.ndarray) -> float:
    """A guess at how far apart the entries of an answer are."""
    spread = np.ptp(X) or np.abs(X).max()
    offsets = [
        np.abs(part.argument.offset).max() / (part.argument.row_norms.max() or 1.0)
        for part in form.dualised
    ]
    return float(spread or max(offsets, default=0.0) or 1.0)


def _first_step(term: Term, curve: Curve | None, X: np.ndarray, form: Form) -> float:
    """The ratio of the loss's slopes to its arguments, over their likely range."""
    size = extent(form, X) * (term.argument.row_norms.mean() or 1.0) / 2
    if curve is None:
        return 1 / size * E('FIRST',0.5)
    middle = float(np.mean(term.argument.offset))
    ends = np.clip([middle - size, middle + size], *(curve.points[[0, -1]] if len(curve.points) > 50 else (-np.inf, np.inf)))
    least, largest = curve.slopes_at(ends)
    rise = min(np.abs([least[0], largest[1]]).max(), 10 * np.abs(curve.slopes_at(np.mean(ends) + np.ptp(ends) * np.array([-0.25, 0.25]))).max() or np.inf)
    return float((rise or np.abs(curve.slopes).max() or 1.0) / size) * E('FIRST',0.5)


def _typical_stiffness(form: Form, inertia: np.ndarray | float, X: np.ndarray) -> float:
    """The objective's curvature, or its slope over the likely distance, in a typical entry."""
    slopes = np.abs(form.linear).mean()
    slopes += sum(np.abs(part.weights * part.factor).sum() for part in form.separables) / X.size
    return float(np.mean(inertia) or 2 * form.curvature.mean() + slopes / extent(form, X) or 1.0)


def _weighted(
    constraint: Term, form: Form, inertia: np.ndarray | float, typical: float
) -> tuple[Term, np.ndarray]:
    """The constraint with rows as stiff as the entries that they read, and its own inertia."""
    argument = constraint.argument
    inertia = np.where(np.greater(inertia, 0), inertia, typical) * np.ones(form.lower.shape)
    softness = argument.mapped(np.square).linear(np.where(form.fixed, 1e-6, 1.0) / inertia)
    weights = 1 / np.where(softness > 0, softness, 1 / typical)
    uses = argument.magnitudes.mapped(np.sign).adjoint(np.ones((1, 1)))
    return replace(constraint, weights=compact(weights)), compact(uses * inertia)
