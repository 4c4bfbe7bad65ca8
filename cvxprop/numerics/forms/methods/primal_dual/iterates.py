"""The primal and dual variables of one run, and the lengths of their steps."""

import numpy as np

from cvxprop.numerics.forms.backends.backend import Backend
from cvxprop.numerics.forms.backends.plain import Dual, TermDual
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals, Iterate
from cvxprop.numerics.forms.model.terms import Constraint

_CONSTRAINT_SHARE = 0.2  # of the objective's inverse primal step, at first
_LEAST_SHARE = 0.05  # and at least
_LEAST_INVERSE_STEP = 1e-6  # of the mean, for an entry that no dualised part reads
_UNREAD = 1e-20
_MISTUNED = 1.5  # decades
_PRIMAL_BIAS = 1.1  # measured: the best steps favour the primal side a little


class Iterates:
    """`X` and the duals, on one backend."""

    is_one_step = False  # from the optimum

    def __init__(self, form: Form, tables: Tabulation, start: Iterate, backend: Backend) -> None:
        (X, duals), shared = start, backend.shared(form)
        self._form, self._tables, self._shared = form, tables, shared

        extent, count = step_sizes.extent(form, X), len(form.terms)
        majorants = [term.majorant() for term in form.terms]
        first = [step_sizes.first_step(term, tables[term].near, extent) for term in form.terms]
        total = sum(step * majorant for step, majorant in zip(first, majorants, strict=True))
        squares = sum(quadratic.majorant(X.shape) for quadratic in form.quadratics)
        total = total + step_sizes.QUADRATIC_STEP * squares
        curvature = total + step_sizes.entry_secants(form, tables, X, extent)
        typical = self._typical = float(curvature.mean()) or 1.0
        self._least, self._first_total = _LEAST_INVERSE_STEP * typical, float(np.mean(total))
        parts = list(zip(form.terms, duals.terms, majorants, strict=False))
        for constraint, dual in zip(form.constraints, duals.terms[count:], strict=True):
            term = step_sizes.weighted(constraint, curvature, typical)
            parts.append((term, dual / term.weights, term.majorant()))
        first += [_CONSTRAINT_SHARE if self._first_total else 1.0] * len(form.constraints)
        first += [step_sizes.QUADRATIC_STEP] * len(form.quadratics)

        self.primal = backend.primal(form, X, shared)
        self._terms = [backend.term_dual(t, y, shared, m, trial=False) for t, y, m in parts]
        pairs = zip(form.quadratics, duals.linearisation_points, strict=True)
        self._quadratics = [backend.quadratic_dual(q, point, shared) for q, point in pairs]
        self.duals: list[Dual] = [*self._terms, *self._quadratics]
        self._mark()
        self.prepare(first)
        gradient = shared.gradients[0, :, : X.shape[1]]
        for term, dual, _ in parts:
            gradient += term.argument.adjoint(term.weights * dual) if dual.any() else 0.0
        gradient += sum(dual.state[1] for dual in self._quadratics)

    @property
    def steps(self) -> list[float]:
        """The length of each dual's step."""
        return [dual.step for dual in self.duals]

    def is_mistuned(self) -> bool:
        """Whether the entries' own curvature, which set the first steps, has changed a lot."""
        if not (form := self._form).is_allocation:
            return False
        X = self.primal.state.astype(float)
        secants = step_sizes.entry_secants(form, self._tables, X, step_sizes.extent(form, X))
        return bool(_MISTUNED < abs(np.log10(secants.mean() / self._typical)) < np.inf)

    def prepare(self, steps: list[float]) -> None:
        """Take these dual steps from now on, on the latest tables."""
        tables, self._version = self._tables, self._tables.version
        inverse = self.inverse_steps = np.zeros(self.primal.state.shape)
        for dual, step in zip(self.duals, steps, strict=True):
            dual.step = step
            inverse += step * dual.majorant
        for dual in self._terms:
            dual.prepare(dual.step, tables[dual.term].near)
        inverse[inverse < _UNREAD * self._least] = self._least
        self.primal.prepare(inverse, list(map(tables.confined, self._form.separables)))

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
        self.primal.anchor[:] = self.primal.state
        for dual in self.duals:
            dual.restart()

    @property
    def penalties(self) -> list[np.ndarray]:
        """For each term and constraint, the weighted duals that a unit of its argument adds."""
        return [dual.step * dual.term.weights for dual in self._terms]

    def point(self) -> Iterate:
        """`X` and the duals. Those of the terms are not copies."""
        count = len(self._form.terms)
        duals = [dual.state.reshape(dual.term.argument.shape) for dual in self._terms[:count]]
        duals += [dual.term.weights * dual.state for dual in self._terms[count:]]
        points = [dual.state[0].astype(float) / 2 for dual in self._quadratics]
        return Iterate(self.primal.state.astype(float), Duals(duals, points))

    def _mark(self) -> list[float]:
        """Measure moves from here on, and give the squared length of each dual's last."""
        self._marked: np.ndarray = self.primal.state.copy()
        return [dual.squared_move() for dual in self.duals]

    def _balanced_steps(self) -> list[float]:
        """Steps that give the longer one to the side that has had further to go since last time."""
        move, steps = self.primal.state - self._marked, []
        for dual, distance in zip(self.duals, self._mark(), strict=True):
            primal = self._primal_distance(dual, move)
            wanted = (
                (distance / primal) ** 0.5 / _PRIMAL_BIAS if primal > 0 < distance else dual.step
            )
            steps.append(float(dual.step * np.clip(wanted / dual.step, 1e-3, 1e3) ** 0.5))
        least = self._least_constraint_step(steps)
        pairs = zip(self.duals, steps, strict=True)
        return [max(step, least) if _is_constraint(dual) else step for dual, step in pairs]

    def _primal_distance(self, dual: Dual, move: np.ndarray) -> float:
        """The squared length of a move, as this part sees it."""
        return float(np.sum(dual.majorant * np.square(move)))

    def _least_constraint_step(self, steps: list[float]) -> float:
        """A dual near 0 hardly moves, but its constraint must still be enforced."""
        pairs = zip(self.duals, steps, strict=True)
        total = sum(step * float(d.majorant.mean()) for d, step in pairs if not _is_constraint(d))
        return _LEAST_SHARE * (total / self._first_total if self._first_total else 1.0)


def _is_constraint(dual: Dual) -> bool:
    return isinstance(dual, TermDual) and isinstance(dual.term, Constraint)
