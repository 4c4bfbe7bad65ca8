"""The method of multipliers, for a Form whose large terms are smooth.

In each *round*, the terms, the constraints and the box are replaced by their `envelopes`, a
`descent` nearly minimises the sum, and its slopes become the next multipliers. The `metric` of the
descent is a Laplacian, so one step carries information across the whole graph.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss
from cvxprop.numerics.forms.atoms.piecewise_quadratic import Curve
from cvxprop.numerics.forms.backends.compiled import CompiledQuadraticDual
from cvxprop.numerics.forms.backends.plain import Shared, quadratic_inertia, term_inertia
from cvxprop.numerics.forms.certificate.convergence import Duals
from cvxprop.numerics.forms.certificate.gap import Judge
from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.methods.descent import Descent
from cvxprop.numerics.forms.methods.envelopes import Envelope
from cvxprop.numerics.forms.methods.preconditioner import Metric
from cvxprop.numerics.forms.model.form import Separable, Term
from cvxprop.numerics.forms.model.row_sums import RowSums
from cvxprop.numerics.threads import ThreadPool

_GENTLE = 40.0  # times the step of the primal-dual method
_TERM_GROWTH, _CONSTRAINT_GROWTH, _BOX_GROWTH = 3.0, 2.0, 5.0
_FIRM = 2.5  # times the stiffness of the entries that a constraint reads
_LOOSE = 10.0  # times that of the softest move: for long rows, and at first for the box
_ENOUGH = 1e-2  # of a round's largest fall: after so small a one, new multipliers help more
_SETTLED = 1e-3  # of the allowed gap
_STEPS, _LAST_STEPS = 30, 150
_EXACT = 1e12  # a dual step so long that it gives a quadratic's own gradient


class Multipliers:
    """One run, which has `taken` some steps. `lag` is how far its last round moved the duals."""

    def __init__(
        self, judge: Judge, start: tuple[np.ndarray, Duals], dtype: type, pool: ThreadPool
    ) -> None:
        (X, duals), form = start, judge.form
        self._form, self._judge, self._pool, self._first_duals = form, judge, pool, duals
        self._shared = Shared.for_form(form, dtype)
        self._extent = step_sizes.extent(form, X)
        self._envelopes: dict[Term | Separable, Envelope] = {}
        for term, slopes in zip(form.terms, duals.slopes, strict=False):
            self._add_loss(term, term, slopes)
        for part in form.separables:
            self._add_loss(part, part.as_term(X.shape), np.zeros((len(part.entries), 1)))
        zeros = np.zeros(X.shape)
        self._squares = [
            CompiledQuadraticDual(q, zeros, self._shared, pool) for q in form.quadratics
        ]
        for square in self._squares:
            square.prepare(_EXACT, None)

        coupling = sum(self._envelopes[t].gentle / 10 * term_inertia(t) for t in form.terms)
        coupling += sum(quadratic_inertia(quadratic, X.shape) for quadratic in form.quadratics)
        self.inertia = coupling + 2 * form.curvature
        self.inertia += 1e-6 * self.inertia.mean()
        self._diagonal = self.inertia.mean(axis=1)
        own = step_sizes.entry_stiffness(form, judge.tables, X, self._extent) - 2 * form.curvature
        self._least_box = _LOOSE * own.max(axis=1) if own.any() else 0.0

        self._sums = next(filter(None, map(RowSums.of, form.constraints)), None)
        free = ~form.fixed
        held = (free, self._sums.shares(free) if self._sums else np.zeros(len(X)))
        self.X = self._sums.met(X, free) if self._sums else X
        # A method would make a reference cycle, which keeps gigabytes until it is collected.
        push = partial(_push, self._envelopes.values(), self._squares)
        self._descent = Descent(self._shared, push, held, pool, apart=form.has_own_columns)
        self._metric = Metric(form, self._diagonal, self._shared.extrapolated.shape[1], pool)
        self._reactions, self._box_share = zeros, 0.0
        self._lags: dict[Envelope, float] = {}
        self._slow: list[Envelope] = []
        self.taken, self.lag, self.imbalance = 0, np.inf, np.inf

    def run_round(
        self, most_steps: int, allowed: float, balanced: float, tick: Callable[[int], object]
    ) -> bool:
        """Say whether it was a closing round, which one is once the `lag` is within `allowed`.

        That balances the forces until they are worth less than `balanced`.
        """
        is_closing, descent, largest = self.lag < allowed, self._descent, 0.0
        self._centre(is_closing)
        descent.begin()
        for _ in range(min(_LAST_STEPS if is_closing else _STEPS, most_steps - self.taken)):
            fall = descent.step(self._metric)
            largest, self.taken = max(largest, fall), self.taken + 1
            tick(1)
            self.imbalance = descent.imbalance * self._extent / 2
            if is_closing and fall < _SETTLED * allowed and self.imbalance < balanced:
                break
            if not fall > (not is_closing) * _ENOUGH * largest:
                break
        descent.finish()
        self._update(fall)
        return is_closing

    @property
    def stiffness(self) -> list[np.ndarray]:
        """For each term and constraint, the force that a unit of its argument adds."""
        envelopes = map(self._envelopes.get, self._form.dualised)
        usual = np.full((1, 1), self._diagonal.mean())
        return [e.gentle * e.term.weights if e else usual for e in envelopes]

    def point(self) -> tuple[np.ndarray, Duals]:
        """`X` and the duals. The slopes of the terms are not copies."""
        form = self._form
        slopes = [self._envelopes[term].slopes for term in form.terms]
        for constraint in form.constraints:
            if envelope := self._envelopes.get(constraint):
                slopes.append(envelope.term.weights * envelope.slopes)
            elif self._sums:
                forces = self._descent.forces()[:, : self.X.shape[1]] + self._reactions
                slopes.append(self._sums.multipliers(forces, ~form.fixed))
        return self.X, Duals(slopes, [self.X] * len(form.quadratics))

    def _add_loss(self, part: Term | Separable, term: Term, slopes: np.ndarray) -> None:
        gentle = _GENTLE * step_sizes.first_step(term, self._curve(part), self._extent)
        self._envelopes[part] = Envelope(term, slopes, gentle, self._shared, self._pool)

    def _add_constraints(self) -> None:
        form, typical = self._form, float(self.inertia.mean())
        multipliers = self._first_duals.slopes[len(form.terms) :]
        for constraint, earlier in zip(form.constraints, multipliers, strict=True):
            if not self._sums or constraint is not self._sums.constraint:
                term = step_sizes.weighted(constraint, self.inertia, typical)
                gentle = self._box_share if term.argument.has_long_rows else _FIRM
                envelope = Envelope(term, earlier / term.weights, gentle, self._shared, self._pool)
                envelope.centre(self.X, self._curve(constraint))
                self._envelopes[constraint] = envelope

    def _curve(self, part: Term | Separable) -> Curve | None:
        return self._judge.tables[part].smooth if isinstance(part.loss, EntryLoss) else None

    @property
    def _box_stiffness(self) -> np.ndarray:
        return np.maximum(self._box_share * self._diagonal, self._least_box)

    def _centre(self, is_closing: bool) -> None:
        form, X, envelopes = self._form, self.X, self._envelopes
        for part, envelope in envelopes.items():
            if part in form.constraints:
                is_slow = envelope in self._slow or envelope.term.argument.has_long_rows
                envelope.stiffen(_CONSTRAINT_GROWTH if is_slow else 1.0)
            elif is_closing and envelope.term.is_tabulated:
                # Its curvature may have no bound. A gentle envelope's has, and is balanced sooner.
                envelope.stiffness = envelope.gentle
            elif self.taken:
                envelope.stiffen(_TERM_GROWTH if envelope.term.is_tabulated else 2 * _TERM_GROWTH)
            envelope.centre(X, self._curve(part))
        pressed = np.einsum("ij->i", self._reactions != 0, dtype=float) / X.shape[1]
        self._metric.fit(list(envelopes.values()), pressed * self._box_stiffness, self._extent)
        if not self._box_share:
            self._box_share = min(_LOOSE * self._metric.softest, 1.0)
            self._add_constraints()
            self._metric.fit(list(envelopes.values()), pressed, self._extent)

        constant = form.linear + 2 * form.curvature * (X - form.centre)
        constant += sum(2 * quadratic.product(X)[0] for quadratic in form.quadratics)
        pushed = X + self._reactions / self._box_stiffness[:, None]
        box = (form.lower - pushed, form.upper - pushed, self._box_stiffness)
        self._descent.set_entries(constant, 2 * form.curvature, *box)

    def _update(self, last_fall: float) -> None:
        form, stiffness = self._form, self._box_stiffness[:, None]
        self.X = self.X + self._descent.move[:, : self.X.shape[1]]
        pushed = self.X + self._reactions / stiffness
        reactions = stiffness * (pushed - pushed.clip(form.lower, form.upper))
        change, self._reactions = reactions - self._reactions, reactions
        box_lag = float(np.einsum("ij,ij", change, change / stiffness))
        before, self._lags = self._lags, {e: e.lag() for e in self._envelopes.values()}
        self._slow = [e for e, lag in before.items() if self._lags[e] > max(lag / 4, last_fall)]
        self.lag = box_lag + sum(self._lags.values())
        if box_lag > last_fall:  # the box binds, by more than the descent's own error
            self._box_share = min(_BOX_GROWTH * self._box_share, 1.0)


def _push(envelopes: Iterable[Envelope], squares: list[CompiledQuadraticDual]) -> None:
    for envelope in envelopes:
        envelope.evaluate()
    for square in squares:
        square.advance()
