"""The primal-dual step with the normal equations as its primal metric, which makes it ADMM.

A change of the unknowns' units, or of their basis, then changes no step. The quadratics and the
squares are minimised exactly, and the box and the separable parts get a dual of their own.
"""

import numpy as np

from cvxprop.numerics.forms.atoms.piecewise_quadratic import PiecewiseQuadratic
from cvxprop.numerics.forms.backends.backend import Backend
from cvxprop.numerics.forms.backends.plain import Dual, Primal, Shared, TermDual, entry_prox
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.methods.primal_dual.iterates import Iterates
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals, Iterate
from cvxprop.numerics.forms.model.normal_equations import NormalEquations
from cvxprop.numerics.forms.model.terms import Constraint, Term

_ENTRY_STEP, _LEAST_CONSTRAINT_STEP = 0.1, 1e-6  # of the entries' curvature


class FactoredIterates(Iterates):
    """`Iterates`, for a Form that has `NormalEquations`."""

    def __init__(self, form: Form, tables: Tabulation, start: Iterate, backend: Backend) -> None:
        (X, duals), shared, equations = start, backend.shared(form), NormalEquations(form)
        self._form, self._tables, self._shared, self._equations = form, tables, shared, equations
        squares = [t for t in form.terms if t.atom.second_derivative and equations.is_exact(t)]
        exact = [equations.of_quadratic(quadratic) for quadratic in form.quadratics]
        exact += [term.atom.second_derivative * equations.of_term(term) for term in squares]
        self._exact = [sum(exact[1:], exact[0])] if exact else []
        self.primal: _Primal = _Primal(form, X, shared, squares, equations)

        self._grams: list[np.ndarray] = []
        self._duals_of: dict[Term, TermDual] = {}
        curvature = 2 * form.curvature + sum(map(equations.diagonal, self._exact))
        secants = step_sizes.entry_secants(form, tables, X, step_sizes.extent(form, X))
        first, typical = [], float(secants.mean()) or 1.0
        self._typical = typical
        for part, dual in zip(form.dualised, duals.terms, strict=True):
            if part in squares:
                continue
            term, step, scale = part, 1.0, np.ones((1, 1))
            if isinstance(part, Constraint):
                term = step_sizes.weighted(part, curvature, float(curvature.mean()) or typical)
                scale = term.weights
            else:
                step = step_sizes.first_step(term, tables[term].near, _extent(term, X))
            self._grams.append(equations.of_term(term))
            majorant = equations.diagonal(self._grams[-1])
            self._duals_of[part] = backend.term_dual(
                term, dual / scale, shared, majorant, trial=False
            )
            shared.gradients[0, :, : X.shape[1]] += term.argument.adjoint(part.weights * dual)
            curvature = curvature + step * majorant
            first.append(step)
        self._curvature = np.where(curvature > 0, curvature, curvature.mean() or typical)
        self._terms = list(self._duals_of.values())
        self._entries = _EntryDual.of(form, self._curvature, shared)
        self.duals = [*self._terms, *self._entries]
        self.is_one_step = not self.duals
        self._mark()
        self.prepare(first + [_ENTRY_STEP] * len(self._entries))

    def prepare(self, steps: list[float]) -> None:
        form, tables, self._version = self._form, self._tables, self._tables.version
        for dual, step in zip(self._terms, steps, strict=False):
            dual.prepare(step, tables[dual.term].near)
        diagonal = 2 * form.curvature
        for entries in self._entries:
            entries.prepare(steps[-1], list(map(tables.confined, form.separables)))
            diagonal += entries.step * entries.majorant
        matrices = [step * gram for step, gram in zip(steps, self._grams, strict=False)]
        self._equations.factor(self._exact + matrices, diagonal, ~form.fixed)
        self.inverse_steps = self._curvature

    @property
    def penalties(self) -> list[np.ndarray]:
        duals = map(self._duals_of.get, self._form.dualised)
        return [
            dual.step * dual.term.weights if dual else term.atom.second_derivative * term.weights
            for term, dual in zip(self._form.dualised, duals, strict=True)
        ]

    def point(self) -> Iterate:
        X, duals = self.primal.state.copy(), []
        for term in self._form.dualised:
            if (dual := self._duals_of.get(term)) is None:
                duals.append(term.atom.subgradient(term.argument(X)))
            else:
                scale = 1.0 if term is dual.term else dual.term.weights
                duals.append(scale * dual.state.reshape(term.argument.shape))
        return Iterate(X, Duals(duals, [X] * len(self._form.quadratics)))

    def _primal_distance(self, dual: Dual, move: np.ndarray) -> float:
        if isinstance(dual, TermDual):
            return self._equations.squared_norm(self._grams[self._terms.index(dual)], move)
        return super()._primal_distance(dual, move)

    def _least_constraint_step(self, steps: list[float]) -> float:
        return _LEAST_CONSTRAINT_STEP


class _Primal(Primal):
    """`X`, with all that is quadratic in it."""

    def __init__(
        self,
        form: Form,
        X: np.ndarray,
        shared: Shared,
        squares: list[Term],
        equations: NormalEquations,
    ) -> None:
        super().__init__(form, X, shared)
        self._squares, self._equations = squares, equations

    def advance(self) -> float:
        form, shared, X = self._form, self._shared, self.state
        gradient = shared.gradients.sum(axis=0)[:, : shared.width] + form.linear
        gradient += 2 * form.curvature * (X - form.centre)
        gradient += sum(2 * quadratic.product(X)[0] for quadratic in form.quadratics)
        for term in self._squares:
            gradient += term.argument.adjoint(
                term.weights * term.atom.subgradient(term.argument(X))
            )
        move = -self._equations.solve(gradient)
        shared.extrapolated[:, : shared.width], shared.gradients[:] = X + 2 * move, 0.0
        shared.blend(X, X + move, self.anchor)
        return max(-float(np.vdot(move, gradient)), 0.0)


class _EntryDual(Dual):
    """The dual of the box and the separable parts. Its `majorant` is 0 where there are none."""

    def __init__(self, form: Form, majorant: np.ndarray, shared: Shared) -> None:
        super().__init__(np.zeros(majorant.shape), shared)
        self._form, self.majorant = form, majorant
        self._inverse = 1 / np.where(majorant > 0, majorant, np.inf)

    @classmethod
    def of(cls, form: Form, curvature: np.ndarray, shared: Shared) -> list["_EntryDual"]:
        needed = np.isfinite(form.lower) | np.isfinite(form.upper)
        for part in form.separables:
            needed.put(part.entries, True)
        needed &= ~form.fixed
        return [cls(form, needed * curvature, shared)] if needed.any() else []

    def prepare(self, step: float, atoms: list[PiecewiseQuadratic]) -> None:
        self.step, self._atoms = step, atoms

    def advance(self) -> float:
        shared, steps = self._shared, self._inverse / self.step
        pushed = shared.extrapolated[:, : shared.width] + steps * self.state
        nearest = entry_prox(self._form, self._atoms, pushed.copy(), steps.clip(1e-300))
        moved = self.step * self.majorant * (pushed - nearest)
        length = self.squared_norm(moved - self.state)
        shared.blend(self.state, moved, self.anchor)
        shared.gradients[0, :, : shared.width] += self.state
        return length / self.step

    def squared_norm(self, change: np.ndarray) -> float:
        return float(np.einsum("ij,ij,ij", self._inverse, change, change))


def _extent(term: Term, X: np.ndarray) -> float:
    """That at which the argument varies by its present size, whatever the units of `X`."""
    return (np.abs(term.argument(X)).mean() or 1.0) / (term.argument.row_norms.mean() or 1.0)
