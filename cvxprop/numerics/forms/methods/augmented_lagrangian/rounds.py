"""The rounds of the augmented Lagrangian method, and the growth of its penalties."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from cvxprop.numerics.forms.backends.plain import QuadraticDual
from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.methods.augmented_lagrangian.descent import Descent
from cvxprop.numerics.forms.methods.augmented_lagrangian.envelopes import Envelope
from cvxprop.numerics.forms.methods.augmented_lagrangian.preconditioner import (
    LaplacianPreconditioner,
)
from cvxprop.numerics.forms.methods.method import Context
from cvxprop.numerics.forms.model.iterate import Duals, Iterate
from cvxprop.numerics.forms.model.terms import Constraint, Separable, Term

_FIRST_PENALTY = 40.0  # times the dual step of the primal-dual method
_TERM_GROWTH, _CONSTRAINT_GROWTH, _BOX_GROWTH = 3.0, 2.0, 5.0
_CONSTRAINT_PENALTY = 2.5  # times the curvature of the entries that it reads
_WEAK_PENALTY = 10.0  # times the least eigenvalue: for long rows, and at first for the box
_ENOUGH = 1e-2  # of a round's largest fall: after so small a one, new duals help more
_SETTLED = 1e-3  # of the allowed gap
_STEPS, _STEPS_AMONG_KINKS = (30, 150), (6, 50)  # in a round, and in a closing one
_EXACT = 1e12  # a dual step so long that it gives a quadratic's own gradient


class Rounds:
    """One run. After a round, `dual_change` and `gradient_worth` are in the objective's units.

    With kinks on most edges, a high penalty would stall the descent. So the rounds are short, as in
    ADMM, and a penalty rises only while its duals move further than the point does.
    """

    def __init__(self, context: Context, start: Iterate, has_many_kinks: bool) -> None:
        self._has_many_kinks, self._fall = has_many_kinks, np.inf
        (X, duals), form, backend = start, context.form, context.backend
        self._form, self._backend, self._budget = form, backend, context.budget
        self._tables, self._first_duals = context.evaluator.tables, duals
        self._shared, self._extent = backend.shared(form), step_sizes.extent(form, X)
        self._envelopes: dict[Term | Separable, Envelope] = {}
        for term, dual in zip(form.terms, duals.terms, strict=False):
            self._add_loss(term, term, dual)
        for part in form.separables:
            self._add_loss(part, part.as_term(X.shape), np.zeros((len(part.entries), 1)))
        zeros = np.zeros(X.shape)
        squares = [backend.quadratic_dual(q, zeros, self._shared) for q in form.quadratics]
        for square in squares:
            square.step = _EXACT

        coupling = sum(self._envelopes[t].penalty / 10 * t.majorant() for t in form.terms)
        self.majorant = coupling + sum(square.majorant for square in squares) + 2 * form.curvature
        self.majorant += 1e-6 * self.majorant.mean()
        self._diagonal = self.majorant.mean(axis=1)
        own = step_sizes.entry_secants(form, self._tables, X, self._extent) - 2 * form.curvature
        self._least_box_penalty = _WEAK_PENALTY * own.max(axis=1) if own.any() else 0.0

        self._kept = next((c for c, sums in form.row_sums.items() if sums.are_distinct), None)
        self._sums = form.row_sums[self._kept] if self._kept else None
        free = ~form.fixed
        held = (free, self._sums.shares(free) if self._sums else np.zeros(len(X)))
        self.X = self._sums.met(X, free) if self._sums else X
        # A method would make a reference cycle, which keeps gigabytes until it is collected.
        add = partial(_add_gradients, self._envelopes.values(), squares)
        self._descent = Descent(self._shared, add, held, backend.pool, apart=form.has_own_columns)
        self._preconditioner = LaplacianPreconditioner(
            form, self._diagonal, self._shared, backend.pool, is_even=has_many_kinks
        )
        self._bound_duals, self._box_share = zeros, 0.0
        self._changes: dict[Envelope, float] = {}
        self._slow: list[Envelope] = []
        self.dual_change = self.gradient_worth = np.inf

    def run_round(self, is_closing: bool, allowed: float, stationary: float) -> None:
        """A closing round goes on until the gradient is worth less than `stationary`."""
        descent, largest = self._descent, 0.0
        self._centre(is_closing)
        descent.begin()
        self._fall = 0.0
        for _ in range((_STEPS_AMONG_KINKS if self._has_many_kinks else _STEPS)[int(is_closing)]):
            fall = descent.step(self._preconditioner)
            self._budget.spend()
            largest, self._fall = max(largest, fall), self._fall + fall
            self.gradient_worth = descent.gradient_norm * self._extent / 2
            if is_closing and fall < _SETTLED * allowed and self.gradient_worth < stationary:
                break
            if not (fall > (not is_closing) * _ENOUGH * largest and self._budget.left):
                break
        descent.finish()
        self._update(fall)

    @property
    def penalties(self) -> list[np.ndarray]:
        """For each term and constraint, the weighted duals that a unit of its argument adds."""
        envelopes = map(self._envelopes.get, self._form.dualised)
        usual = np.full((1, 1), self._diagonal.mean())
        return [e.first_penalty * e.term.weights if e else usual for e in envelopes]

    def point(self) -> Iterate:
        """`X` and the duals. Those of the terms are not copies."""
        form = self._form
        duals = [self._envelopes[term].duals for term in form.terms]
        for constraint in form.constraints:
            if envelope := self._envelopes.get(constraint):
                duals.append(envelope.term.weights * envelope.duals)
            elif self._sums:
                gradient = self._descent.raw_gradient()[:, : self.X.shape[1]] + self._bound_duals
                duals.append(self._sums.duals(gradient, ~form.fixed))
        return Iterate(self.X, Duals(duals, [self.X] * len(form.quadratics)))

    def _add_loss(self, part: Term | Separable, term: Term, dual: np.ndarray) -> None:
        step = step_sizes.first_step(term, self._tables[part].smooth, self._extent)
        envelope = Envelope(term, dual, _FIRST_PENALTY * step, self._shared, self._backend)
        self._envelopes[part] = envelope

    def _add_constraints(self) -> None:
        form, typical = self._form, float(self.majorant.mean())
        duals = self._first_duals.terms[len(form.terms) :]
        for constraint, dual in zip(form.constraints, duals, strict=True):
            if constraint is not self._kept:
                term = step_sizes.weighted(constraint, self.majorant, typical)
                penalty = self._box_share if term.argument.has_long_rows else _CONSTRAINT_PENALTY
                envelope = Envelope(term, dual / term.weights, penalty, self._shared, self._backend)
                envelope.centre(self.X, constraint.atom)
                self._envelopes[constraint] = envelope

    @property
    def _box_penalty(self) -> np.ndarray:
        return np.maximum(self._box_share * self._diagonal, self._least_box_penalty)

    def _centre(self, is_closing: bool) -> None:
        form, X, envelopes = self._form, self.X, self._envelopes
        for part, envelope in envelopes.items():
            if isinstance(part, Constraint):
                is_slow = envelope in self._slow or envelope.term.argument.has_long_rows
                envelope.raise_penalty(_CONSTRAINT_GROWTH if is_slow else 1.0)
            elif is_closing and part.atom.is_tabulated:
                # Its curvature may have no bound. The envelope's is at most the penalty.
                envelope.penalty = envelope.first_penalty
            elif self._has_many_kinks:
                is_behind = self._changes.get(envelope, 0.0) > 2 * self._fall
                envelope.raise_penalty(_CONSTRAINT_GROWTH if is_behind else 1.0)
            elif self._box_share:  # not in the first round
                envelope.raise_penalty(_TERM_GROWTH * (1 if part.atom.is_tabulated else 2))
            envelope.centre(X, self._tables[part].smooth)
        active = np.einsum("ij->i", self._bound_duals != 0, dtype=float) / X.shape[1]
        self._preconditioner.fit(list(envelopes.values()), active * self._box_penalty, self._extent)
        if not self._box_share:
            self._box_share = min(_WEAK_PENALTY * self._preconditioner.softest, 1.0)
            self._add_constraints()
            self._preconditioner.fit(list(envelopes.values()), active, self._extent)

        constant = form.linear + 2 * form.curvature * (X - form.centre)
        constant += sum(2 * quadratic.product(X)[0] for quadratic in form.quadratics)
        pushed = X + self._bound_duals / self._box_penalty[:, None]
        box = (form.lower - pushed, form.upper - pushed, self._box_penalty)
        self._descent.set_entries(constant, 2 * form.curvature, *box)

    def _update(self, last_fall: float) -> None:
        form, penalty = self._form, self._box_penalty[:, None]
        self.X = self.X + self._descent.move[:, : self.X.shape[1]]
        pushed = self.X + self._bound_duals / penalty
        duals = penalty * (pushed - pushed.clip(form.lower, form.upper))
        change, self._bound_duals = duals - self._bound_duals, duals
        box_change = float(np.einsum("ij,ij", change, change / penalty))
        before, now = self._changes, {e: e.dual_change() for e in self._envelopes.values()}
        self._slow = [e for e, then in before.items() if now[e] > max(then / 4, last_fall)]
        self._changes, self.dual_change = now, box_change + sum(now.values())
        if box_change > last_fall:  # the box binds, by more than the descent's own error
            self._box_share = min(_BOX_GROWTH * self._box_share, 1.0)


def _add_gradients(envelopes: Iterable[Envelope], squares: list[QuadraticDual]) -> None:
    for envelope in envelopes:
        envelope.evaluate()
    for square in squares:
        square.advance()
