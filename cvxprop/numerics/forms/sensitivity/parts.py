"""A Form's terms, constraints, separable losses and box, each as a term with duals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Constraint, Term

_PENALTY = 20.0  # times the dual step of the primal-dual method
_TABLE_ERROR = 1e-8
_ROUNDING, _LEAST_EXTENT = 1e-13, 1e-4  # of the data's size


@dataclass(eq=False)
class Part:
    """The `atom` stands for the term's own, as a table does."""

    term: Term
    atom: Atom
    duals: np.ndarray
    penalty: float

    def pushed(self, X: np.ndarray) -> np.ndarray:
        """Where the proximal map gives the duals back, if `X` is optimal."""
        return self.duals + self.penalty * self.term.argument(X)

    def next_duals(self, X: np.ndarray) -> np.ndarray:
        """The gradient of the term's Moreau envelope."""
        return self.atom.conjugate_prox(self.pushed(X), self.penalty)

    def gradient(self, duals: np.ndarray) -> np.ndarray:
        """What these duals add to that of the Lagrangian."""
        return self.term.argument.adjoint(self.term.weights * duals)

    @cached_property
    def squared_norms(self) -> np.ndarray:
        """Those of the argument's rows, if each takes one entry."""
        argument = self.term.argument
        return replace(argument, factor=argument.factor**2).row_norms


class Parts:
    """Those of a Form near its optimum `X`: the `dualised`, the `separables` and the `box`.

    `majorant` is the objective's usual curvature at each entry, and `extent` that of a move.
    """

    def __init__(self, form: Form, X: np.ndarray, duals: list[np.ndarray]) -> None:
        self.form, self.X, self.extent = form, X, extent_of(form, X)
        losses = [self._loss(term, dual) for term, dual in zip(form.terms, duals, strict=False)]
        singles = (part.as_term(X.shape) for part in form.separables)
        self.separables = [self._loss(term, np.zeros(term.argument.shape)) for term in singles]
        majorant = 2 * form.curvature + np.abs(form.linear) / self.extent
        majorant += sum(2 * quadratic.majorant(X.shape) for quadratic in form.quadratics)
        majorant += sum(p.penalty / _PENALTY * p.term.majorant() for p in losses + self.separables)
        typical = float(majorant.mean()) or 1.0
        self.majorant = np.where(majorant > 0, majorant, typical)
        self.dualised = losses
        for constraint, dual in zip(form.constraints, duals[len(losses) :], strict=True):
            term = step_sizes.weighted(constraint, self.majorant, typical)
            self.dualised.append(Part(term, term.atom, dual / term.weights, _PENALTY))
        entries = Affine(sp.eye_array(len(X), format="csr"), X.shape, X.shape[1])
        box = Term(_Box(form), entries, self.majorant)
        self.box = Part(box, box.atom, np.zeros(X.shape), _PENALTY)
        self._balance()

    @property
    def every(self) -> list[Part]:
        """All of them."""
        return [*self.dualised, *self.separables, self.box]

    def smooth_gradient(self, X: np.ndarray) -> np.ndarray:
        """That of what is no part: the linear term and the squares."""
        form = self.form
        squares = sum(2 * quadratic.product(X)[0] for quadratic in form.quadratics)
        return form.linear + 2 * form.curvature * (X - form.centre) + squares

    def gradient(self, parts: list[Part]) -> np.ndarray:
        """That of the Lagrangian at `X`, with only these parts."""
        return sum((part.gradient(part.duals) for part in parts), self.smooth_gradient(self.X))

    def constraint_duals(self, duals: list[np.ndarray]) -> list[np.ndarray]:
        """The constraints' own, from arrays like the duals of the `dualised`."""
        pairs = zip(self.dualised, duals, strict=True)
        return [p.term.weights * dual for p, dual in pairs if isinstance(p.term, Constraint)]

    @cached_property
    def has_own_pieces(self) -> bool:
        """Whether any entry that can move has a loss of its own, or a bound."""
        form = self.form
        has_bound = np.isfinite(form.lower) | np.isfinite(form.upper)
        return bool(self.separables) or bool((has_bound & ~form.fixed).any())

    def snap_to_kinks(self) -> None:
        """Put each entry on the bound or kink that holds it, and just off a kink that cannot."""
        if not self.has_own_pieces:
            return
        move = np.zeros(self.X.shape)
        for part in (*self.separables, self.box):
            shift = (part.duals - part.next_duals(self.X)) / part.penalty
            move += part.term.argument.adjoint(shift / part.squared_norms)
        self.X = self.form.settled(self.X + move)
        self._balance()
        if self.separables:
            downhill = -self.gradient(self.every) / (_PENALTY * self.majorant)
            self.X = self.form.settled(self.X + downhill)
            self._balance()

    def move_to(self, X: np.ndarray, duals: list[np.ndarray]) -> None:
        """Take this point, and these duals for the `dualised`."""
        self.X = X
        for part, dual in zip(self.dualised, duals, strict=True):
            part.duals = dual
        self._balance()

    def _loss(self, term: Term, duals: np.ndarray) -> Part:
        atom = term.atom
        if atom.is_tabulated:
            points = term.argument(self.X)
            margin = np.ptp(points) + 0.01 * np.abs(points).max() or 1.0
            low, high = np.clip([points.min() - margin, points.max() + margin], *atom.domain)
            values = atom(points.clip(low, high))
            values = values[np.isfinite(values)]
            # Finer cells would show the values' rounding as curvature.
            floor = 1e-4 * _TABLE_ERROR * max(np.ptp(values), 10 * np.abs(values).min())
            atom = atom.bracket(low, high, _TABLE_ERROR, floor or 1e-14).smooth
        penalty = _PENALTY * step_sizes.first_step(term, atom, self.extent)
        return Part(term, atom, duals.astype(float), penalty)

    def _balance(self) -> None:
        """The solver gives the entries' own parts no duals. They cancel the others' gradient."""
        gradient = self.gradient(self.dualised)
        for part in (*self.separables, self.box):
            strengths = part.term.weights * part.squared_norms
            part.duals = -part.term.argument.linear(gradient) / strengths
            part.duals = part.next_duals(self.X)
            gradient = gradient + part.gradient(part.duals)


def size_of_data(form: Form, X: np.ndarray) -> float:
    """The largest of an answer's entries, and of the places to which the losses draw them."""
    places = [X, form.centre, form.linear / np.where(form.curvature > 0, form.curvature, np.inf)]
    places += [term.argument.offset / (term.argument.row_norms.max() or 1) for term in form.terms]
    return max(float(np.abs(each).max()) for each in places)


def extent_of(form: Form, X: np.ndarray) -> float:
    """The spread of an answer, unless it is so nearly constant that moves would be rounding."""
    extent, size = step_sizes.extent(form, X), size_of_data(form, X)
    return size if extent < _ROUNDING * size else max(extent, _LEAST_EXTENT * size)


class _Box(Atom):
    """The indicator of the entries' own bounds. Those that are fixed never move, and need none."""

    is_elementwise = True

    def __init__(self, form: Form) -> None:
        self._lower = np.where(form.fixed, -np.inf, form.lower)
        self._upper = np.where(form.fixed, np.inf, form.upper)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(points.shape)

    def conjugate_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        return points - points.clip(step * self._lower, step * self._upper)
