"""L-BFGS on the square roots of the entries, for a Form with a divergence.

Its curvature is about one over the entries, which may span many decades, so no one step length
suits them all. In their square roots it is nearly a Laplacian's, which is the preconditioner, and
neither the bounds nor the rows' sums constrain those.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.forms.methods.method import Check, Context, Method
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals, Iterate
from cvxprop.numerics.forms.model.terms import weighted_sum
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.numerics.structure import Structure, links_of

_MEMORY, _FIRST_STEPS, _MOST_STEPS, _MOST_TRIALS = 8, 8, 40, 30
_INSET = 1e-2  # of a row's mean: a root of 0 has no gradient
_NUDGE, _GAIN = 1e-3, 0.1


class _Point(NamedTuple):
    roots: np.ndarray
    iterate: Iterate
    value: float
    gradient: np.ndarray  # in the roots


class SquareRoots(Method):
    """It goes on while the gap halves within three checks. A kink makes it give way."""

    name = "L-BFGS"

    def __init__(self, context: Context, X: np.ndarray) -> None:
        self._context, form = context, context.form
        self._rows, totals = form.simplices
        self._masses = (totals - form.lower[self._rows].sum(axis=1)).clip(0)[:, None]
        self._inverse_widths = 1 / np.where(form.fixed, np.inf, form.upper - form.lower)
        self._inverse_widths[self._rows] = 0.0
        above = X - form.lower
        if not context.is_warm or not above[~form.fixed].min(initial=1) > 1e-100:
            above = above + _INSET * (above.mean() or 1.0)
        roots = np.sqrt(above / (1 - above * self._inverse_widths).clip(_INSET)) * ~form.fixed
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._version, self._point = context.evaluator.tables.version, self._at(roots)
        self._enough, self._fall, self._ratios = np.inf, np.inf, [np.inf] * 3

    @classmethod
    def start(cls, context: Context, iterate: Iterate) -> Self | None:
        form = context.form
        if not any(term.atom.has_pole for term in form.terms) or np.isinf(form.lower).any():
            return None
        only_sums = len(form.constraints) == len(form.row_sums) <= 1
        is_suited = only_sums and all(sums.are_distinct for sums in form.row_sums.values())
        return cls(context, iterate.X) if is_suited else None

    def advance(self) -> Check:
        context, tables = self._context, self._context.evaluator.tables
        if self._version != tables.version:
            self._version, self._point = tables.version, self._at(self._point.roots)
        invert = self._preconditioner()
        for step in range(min(_MOST_STEPS, context.budget.left)):
            self._fall = self._step(invert)
            context.budget.spend()
            is_due = step >= _FIRST_STEPS and self._fall < self._enough
            if is_due or not (self._fall and context.budget.left):
                break
        return Check.GAP

    def iterate(self) -> Iterate:
        return self._point.iterate

    def adapt(self, gap_ratio: float, scale: float) -> bool:
        self._enough = self._fall / min(gap_ratio, 1e6) / 2
        self._ratios.append(gap_ratio)
        return bool(self._fall and gap_ratio < max(self._ratios[-4:-1]) / 2)

    def inverse_steps(self) -> np.ndarray:
        return np.ones(self._point.roots.shape)

    def penalties(self) -> list[np.ndarray]:
        return [term.weights for term in self._context.form.dualised]

    def _step(self, invert: Callable[[np.ndarray], np.ndarray]) -> float:
        """Take one, and say how far the value fell."""
        old, shares = self._point, []
        direction = -old.gradient
        for move, change, product in reversed(self._pairs):
            shares.append(np.einsum("ij,ij", move, direction) / product)
            direction -= shares[-1] * change
        direction = invert(direction)
        for (move, change, product), share in zip(self._pairs, reversed(shares), strict=True):
            direction += (share - np.einsum("ij,ij", change, direction) / product) * move
        slope = np.einsum("ij,ij", direction, old.gradient)
        for length in 0.3 ** np.arange(_MOST_TRIALS if slope < 0 else 0):
            new = self._at(old.roots + length * direction)
            if new.value < old.value + 1e-4 * length * slope:
                move, change, self._point = new.roots - old.roots, new.gradient - old.gradient, new
                if (product := np.einsum("ij,ij", move, change)) > 0:
                    self._pairs.append((move, change, product))
                return old.value - new.value
        had_pairs = bool(self._pairs)
        self._pairs.clear()
        return self._step(invert) if had_pairs else 0.0

    def _at(self, roots: np.ndarray) -> _Point:
        """The entries are `lower + s / (1 + s / width)` of the squares `s`, or their shares."""
        form, rows, squares = self._context.form, self._rows, roots**2
        rates = 1 / (1 + squares * self._inverse_widths)
        rates[rows] = self._masses / squares[rows].sum(axis=1, keepdims=True).clip(1e-300)
        above = squares * rates
        X = form.lower + above
        value, gradient, duals = self._joined(X)
        own_value, own_gradient = self._own(X)
        gradient += own_gradient
        means = np.zeros((len(X), 1))
        means[rows] = np.einsum("ij,ij->i", above, gradient)[rows, None] / self._masses.clip(1e-300)
        duals += [
            -means[s.rows].reshape(s.coefficients.shape) / s.coefficients
            for s in form.row_sums.values()
        ]
        gradient = 2 * roots * rates * (1 - above * self._inverse_widths) * (gradient - means)
        iterate = Iterate(X, Duals(duals, [X] * len(form.quadratics)))
        return _Point(roots, iterate, value + own_value, gradient)

    def _joined(self, X: np.ndarray) -> tuple[float, np.ndarray, list[np.ndarray]]:
        """The value and the gradient of the terms and the quadratics, and the terms' duals."""
        form, value, gradient, duals = self._context.form, 0.0, np.zeros(X.shape), []
        for term in form.terms:
            atom, argument = self._context.evaluator.tables[term].smooth, term.argument(X)
            duals.append(atom.subgradient(argument))
            weighted = term.weights * duals[-1]
            if atom.is_homogeneous:  # Euler's identity
                value += np.einsum("ij,ij", weighted, argument)
            else:
                value += weighted_sum(atom, term.weights, argument)
            gradient += term.argument.adjoint(weighted)
        for image, energy in (quadratic.product(X) for quadratic in form.quadratics):
            value, gradient = value + energy, gradient + 2 * image
        return value, gradient, duals

    def _own(self, X: np.ndarray) -> tuple[float, np.ndarray]:
        """The same of the parts that take the entries one by one."""
        form, moved = self._context.form, X - self._context.form.centre
        value = np.sum(form.linear * X + form.curvature * moved**2)
        gradient = form.linear + 2 * form.curvature * moved
        for part in form.separables:
            atom, points = self._context.evaluator.tables[part].smooth, part.argument(X)
            value += np.einsum("i,i", part.weights, atom(points))
            gradient.ravel()[part.entries] += part.weights * part.factor * atom.subgradient(points)
        return float(value), gradient

    def _preconditioner(self) -> Callable[[np.ndarray], np.ndarray]:
        """The Laplacian of the divergences, with the entries' own curvature as its ground."""
        form, X = self._context.form, self._point.iterate.X
        above, free = X - form.lower, ~form.fixed
        rise = self._own(X + _NUDGE * above)[1] - self._own(X)[1]
        links, ground = _laplacian(form)
        ground = ground + np.mean(rise.clip(0), axis=1) / _NUDGE
        graph, held = Structure(links), np.asarray(~free.any(axis=1))
        ground += 1e-6 * (np.mean(graph.degrees + ground) or 1.0)
        system = LaplacianSystem(graph, ground, held, small=self._context.backend.is_plain)
        invert = system.rough_inverse(self._context.backend.pool, _GAIN)
        return lambda gradient: invert(gradient) * free / 4


def _laplacian(form: Form) -> tuple[sp.csr_array, np.ndarray]:
    """The links of the divergences between rows, and the diagonal of the other parts."""
    size, width = form.lower.shape
    links, ground = sp.csr_array((size, size)), np.zeros(size)
    for term in form.terms:
        argument = term.argument
        if term.atom.has_pole and argument.group == 2 and argument.right is None:
            differences = argument.left[::2] - argument.left[1::2]
            weighted = sp.csr_array(differences * term.weights)
            links = links + abs(links_of(sp.csr_array(differences.T @ weighted)))
        else:
            ground += term.majorant().mean(axis=1) / 2
    for quadratic in form.quadratics:
        ground += quadratic.majorant(form.lower.shape).mean(axis=1) / width
    return links, ground
