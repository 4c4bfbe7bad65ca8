"""The primal and dual variables of one run, and the lengths of their steps."""

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss
from cvxprop.numerics.forms.atoms.piecewise_quadratic import Curve
from cvxprop.numerics.forms.backends.plain import (
    Dual,
    Primal,
    QuadraticDual,
    Shared,
    TermDual,
    quadratic_inertia,
    term_inertia,
)
from cvxprop.numerics.forms.certificate.convergence import Duals
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.model.form import Form, Term
from cvxprop.numerics.threads import ThreadPool

_CONSTRAINT_SHARE = 0.2  # of the objective's inertia, at first
_LEAST_INERTIA = 1e-6  # of the mean, for an entry that no dualised part reads
_UNREAD = 1e-20
_PRIMAL_BIAS = 1.1  # measured: the best steps favour the primal side a little
_LEAST_SHARE = 0.05  # and at least


class Iterates:
    """`X` and the duals, in numbers of one type. If `exact`, no table is replaced by a look-up."""

    def __init__(
        self,
        form: Form,
        tables: Tabulation,
        X: np.ndarray,
        duals: Duals,
        dtype: type,
        pool: ThreadPool,
        *,
        exact: bool = False,
    ) -> None:
        self._form, self._tables, self.exact = form, tables, exact
        self._shared = Shared.for_form(form, dtype)
        forces = self._shared.forces[..., : X.shape[1]]

        extent, count = step_sizes.extent(form, X), len(form.terms)
        inertias = [term_inertia(term) for term in form.terms]
        first = [step_sizes.first_step(term, self._curve(term), extent) for term in form.terms]
        total = sum(step * inertia for step, inertia in zip(first, inertias, strict=True))
        total = total + step_sizes.QUADRATIC_STEP * sum(
            quadratic_inertia(q, X.shape) for q in form.quadratics
        )
        resistance = total + step_sizes.entry_stiffness(form, tables, X, extent)
        typical = float(resistance.mean()) or 1.0
        self._least_inertia, self._first_total = _LEAST_INERTIA * typical, float(np.mean(total))
        parts = list(zip(form.terms, duals.slopes, inertias, strict=False))
        for constraint, multipliers in zip(form.constraints, duals.slopes[count:], strict=True):
            term = step_sizes.weighted(constraint, resistance, typical)
            parts.append((term, multipliers / term.weights, term_inertia(term)))
        first += [_CONSTRAINT_SHARE if self._first_total else 1.0] * len(form.constraints)
        first += [step_sizes.QUADRATIC_STEP] * len(form.quadratics)

        self.primal, self.duals = self._made(X, parts, duals.pivots, pool)
        self._parts: list[Primal | Dual] = [self.primal, *self.duals]
        self._balanced = [part.state.copy() for part in self._parts]
        self.prepare(first)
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
        self.inertia = np.zeros(self.primal.state.shape)
        for dual, step in zip(self.duals, steps, strict=True):
            dual.prepare(step, self._curve(dual.term) if isinstance(dual, TermDual) else None)
            self.inertia += step * dual.inertia
        self.inertia[self.inertia < _UNREAD * self._least_inertia] = self._least_inertia
        self.primal.prepare(
            self.inertia, [self._tables[part].near for part in self._form.separables]
        )

    def advance(self, mix: tuple[float, float, float], *, measures: bool = True) -> float:
        """Take one step, and return its length if it `measures` that."""
        self._shared.mix[:] = (*mix, measures)
        length = self.primal.advance()
        for dual in self.duals:
            length += dual.advance()
        return length**0.5

    def restart(self, *, rebalance: bool) -> None:
        """Make the present point the anchor."""
        if rebalance or self._version != self._tables.version:
            self.prepare(self._balanced_steps() if rebalance else self.steps)
        for part in self._parts:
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
            wanted = (
                (distance / primal) ** 0.5 / _PRIMAL_BIAS if primal > 0 < distance else dual.step
            )
            steps.append(float(dual.step * np.clip(wanted / dual.step, 1e-3, 1e3) ** 0.5))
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
        from cvxprop.numerics.forms.backends import compiled as fast  # imports Numba

        duals = [
            fast.CompiledTermDual(term, slopes, shared, inertia, pool)
            if fast.can_compile(term) and not (self.exact and term.is_looked_up)
            else plain(term, slopes, inertia)
            for term, slopes, inertia in parts
        ]
        duals += [fast.CompiledQuadraticDual(*square, shared, pool) for square in squares]
        return fast.CompiledPrimal(form, X, shared, pool), duals
