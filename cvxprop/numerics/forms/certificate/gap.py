"""The certificate: how far a point can be above the minimum, by weak duality.

Replace each term by the tangent that its dual names, and each quadratic by its tangent at a
*pivot*. What remains takes the entries one by one, so it is minimised exactly over the box. The gap
is summed from parts that are each at least 0, so no constant in the objective can drown it.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss
from cvxprop.numerics.forms.certificate.convergence import Duals, Review, violation_at
from cvxprop.numerics.forms.certificate.energy import GraphEnergy
from cvxprop.numerics.forms.certificate.implied_bounds import enclosure
from cvxprop.numerics.forms.certificate.normalizer import Yardstick
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.model.form import Form, Separable, Term, weighted_sum

_ROUNDING = 1e-14
_FAR = 1e3  # times the largest entry: a bound beyond it gives a useless gap, and a repair is better


class Judge:
    """Reviews the points of one Form."""

    def __init__(self, form: Form, tol: float, start: np.ndarray) -> None:
        self.form, self.tol = form, tol
        self.lower, self.upper = self._box = enclosure(form)
        self.energy = GraphEnergy.of(form)
        self.tables = Tabulation(form, self.lower, self.upper, tol)
        self._yardstick = Yardstick(form, self.tables, tol)
        parts: tuple[Term | Separable, ...] = (*form.terms, *form.separables)
        for part in parts:
            if isinstance(part.loss, EntryLoss) and not part.loss.curve:
                self.tables.fit(part, part.argument(start), np.inf, np.inf)

    def review(self, X: np.ndarray, duals: Duals, *, rounding: float = 0.0) -> Review:
        """Judge the nearest point in the box. Excess forces up to `rounding` count as none."""
        form, count = self.form, len(self.form.terms)
        X = form.settled(X.astype(float, copy=False))
        self._ignore_far_bounds(largest := np.abs(X).max() or 1.0)
        arguments = [term.argument(X) for term in form.dualised]
        pairs = zip(form.terms, arguments, strict=False)
        losses = [weighted_sum(term.loss, term.weights, argument) for term, argument in pairs]
        products = [quadratic.product(X) for quadratic in form.quadratics]
        parts = [*form.entry_parts(X), *losses, *(value for _, value in products)]
        unit, height = self._yardstick.measure(X, parts, arguments)

        forces, gap, drift = form.linear.copy(), sum(losses), 0.0
        for position, (term, argument) in enumerate(zip(form.dualised, arguments, strict=True)):
            slopes = self.tangent(term, duals.slopes[position])
            if position < count:
                gap += weighted_sum(self._conjugate(term), term.weights, slopes)
                slopes *= term.weights
            else:
                drift += np.einsum("ij,ij", np.abs(slopes), term.excess(argument))
            gap -= np.einsum("ij,ij", slopes, argument)
            forces += term.argument.adjoint(slopes)

        firm, slopes = np.zeros((1, 1)), forces
        for quadratic, (image, _), pivot in zip(
            form.quadratics, products, duals.pivots, strict=True
        ):
            lag = np.where(form.fixed, 0.0, X - pivot)
            lag_image, lag_energy = quadratic.product(lag) if lag.any() else (0.0, 0.0)
            forces += 2 * (image - lag_image)
            gap += lag_energy
            if self.energy and quadratic is self.energy.quadratic and not rounding:
                firm, firm_lag = self.energy.curvature, lag
        if firm.any():
            slopes = forces + 2 * firm * firm_lag
            gap -= np.einsum("ij,ij,ij", firm, firm_lag, firm_lag)

        borne, excess_gap = self._borne(slopes, firm), 0.0
        gap += self._entry_gap(X, borne, firm)
        if borne is not slopes and (excess := np.abs(slopes - borne)).any():
            if excess.max() <= rounding:
                gap += np.sum(excess * np.abs(X))
            else:
                excess_gap = np.sum(excess * self._own_sizes(X, largest))
        if not gap + excess_gap < height / 2 and np.isfinite(
            height
        ):  # the floor may be the minimum
            unit = max(unit, self._yardstick.noise(X, sum(parts), height))
            if height <= self.tol * unit / 2:
                gap, excess_gap, drift = height, 0.0, 0.0
        return Review(
            X=X,
            value=sum(parts),
            unit=float(unit),
            inner_gap=float(gap + _ROUNDING * np.abs(parts).sum()),
            excess_gap=float(excess_gap),
            violation=violation_at(form, X),
            drift=float(drift),
            forces=forces,
            multipliers=duals.slopes[count:],
        )

    def unit_at(self, X: np.ndarray) -> float:
        """What the gap of a review would be relative to. It makes the tables fine enough too."""
        form, X = self.form, self.form.settled(X)
        arguments = [term.argument(X) for term in form.terms]
        pairs = zip(form.terms, arguments, strict=True)
        parts = [weighted_sum(term.loss, term.weights, argument) for term, argument in pairs]
        parts += [*form.entry_parts(X), *(quadratic.product(X)[1] for quadratic in form.quadratics)]
        return self._yardstick.measure(X, parts, arguments)[0]

    def least_gap(self, X: np.ndarray, duals: Duals) -> float:
        """A part of the gap that needs no look at a term's table, or 0 if that saves nothing."""
        form = self.form
        if form.constraints or form.quadratics or not any(t.is_tabulated for t in form.terms):
            return 0.0
        pairs = zip(form.terms, duals.slopes, strict=True)
        forces = form.linear + sum(t.argument.adjoint(t.weights * slopes) for t, slopes in pairs)
        gap = self._entry_gap(form.settled(X), forces, np.zeros((1, 1)))
        return gap if np.isfinite(gap) else 0.0

    def reactions(self, review: Review) -> np.ndarray:
        """The force of the box on each entry: what would push it through a bound, were it there."""
        form, reactions = self.form, np.zeros(review.X.shape)
        for bound, side in ((form.lower, 1), (form.upper, -1)):
            X = np.where(np.isfinite(bound), bound, review.X)
            push = side * (review.forces + 2 * form.curvature * (X - form.centre))
            for part in form.separables:
                slopes = np.array(self.tables[part].near.slopes_at(part.argument(X)))
                inward = (side * part.weights * part.factor * slopes).max(axis=0)
                push.put(part.entries, push.take(part.entries) + inward)
            reactions -= side * np.where(np.isfinite(bound), push.clip(0), 0.0)
        return reactions

    def needy(self, forces: np.ndarray, margin: float) -> np.ndarray:
        """A mask of the entries whose forces are in excess, or within a margin of it."""
        least, largest = self._bearable
        return (forces <= least + margin) | (forces >= largest - margin)

    def bearable(self, forces: np.ndarray) -> np.ndarray:
        """The nearest forces under which no entry runs off to infinity."""
        return forces.clip(*self._bearable)

    def tangent(self, term: Term, slopes: np.ndarray) -> np.ndarray:
        """The nearest slopes that the term's loss has, as a float64 copy."""
        slopes = slopes.astype(float)
        if isinstance(term.loss, EntryLoss):
            return np.clip(slopes, *self.tables[term].below.conjugate.domain, out=slopes)
        return term.loss.project(slopes)

    def _own_sizes(self, X: np.ndarray, largest: float) -> np.ndarray | float:
        """The largest entry; or more, for an entry whose coefficients are far below the others'."""
        arguments = [term.argument for term in self.form.dualised]
        if self.form.quadratics or all(argument.entry_units is None for argument in arguments):
            return largest
        sizes = np.full(X.shape, np.inf)
        for argument in arguments:  # the term that reads an entry most strongly decides
            own: np.ndarray | float = largest
            if (units := argument.entry_units) is not None:
                own = units * np.max(np.abs(X) / np.where(units > 0, units, np.inf))
            np.minimum(sizes, np.maximum(own, largest), out=sizes, where=argument.support)
        return np.where(np.isinf(sizes), largest, sizes)

    def _conjugate(self, term: Term) -> Callable[[np.ndarray], np.ndarray]:
        entrywise = isinstance(term.loss, EntryLoss)
        return self.tables[term].below.conjugate if entrywise else term.loss.conjugate  # type: ignore[union-attr]

    @cached_property
    def _farthest_bound(self) -> float:
        return max(np.max(np.abs(end), where=np.isfinite(end), initial=0.0) for end in self._box)

    def _ignore_far_bounds(self, largest: float) -> None:
        self.lower, self.upper = lower, upper = self._box
        if self._farthest_bound > _FAR * largest:
            self.lower = np.where(lower < -_FAR * largest, -np.inf, lower)
            self.upper = np.where(upper > _FAR * largest, np.inf, upper)

    @property
    def _bearable(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the largest force under which each entry does not run off to infinity."""
        least, largest = np.zeros((2, *self.lower.shape))
        for part in self.form.separables:
            ends = -np.outer(self.tables[part].below.conjugate.domain, part.weights * part.factor)
            least.put(part.entries, ends.min(axis=0))
            largest.put(part.entries, ends.max(axis=0))
        curved = self.form.curvature > 0
        least[curved | np.isfinite(self.upper)] = -np.inf
        largest[curved | np.isfinite(self.lower)] = np.inf
        return least, largest

    def _borne(self, slopes: np.ndarray, firm: np.ndarray) -> np.ndarray:
        if (np.isfinite(self.upper - self.lower) | (self.form.curvature + firm > 0)).all():
            return slopes
        return np.where(firm > 0, slopes, self.bearable(slopes))

    def _entry_gap(self, X: np.ndarray, slopes: np.ndarray, firm: np.ndarray) -> float:
        """How much the entries' own parts can fall, under these forces and this added curvature."""
        form, lower, upper = self.form, self.lower, self.upper
        curvature = form.curvature + firm
        slopes = slopes + 2 * form.curvature * (X - form.centre)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            moves = np.where(slopes == 0, 0.0, -slopes / (2 * curvature))
            moves = np.minimum(np.maximum(moves, lower - X), upper - X)
            gap = 0.0
            for part in form.separables:
                at, below = part.entries, self.tables[part].below
                here, strength = part.argument(X), part.weights * part.factor
                stiffness = 2 * curvature.take(at) / (strength * part.factor)
                pull = stiffness * here - slopes.take(at) / strength
                pull = np.where(stiffness > 0, pull, _within_rounding(pull, below.conjugate.domain))
                best = below.minimizer(stiffness, pull)
                move = ((best - here) / part.factor).clip(
                    (lower - X).take(at), (upper - X).take(at)
                )
                moves.put(at, move)
                falls = part.loss(here) - below(here + part.factor * move)
                gap += np.einsum("i,i", part.weights, falls)
            gap -= np.einsum("ij,ij", moves, slopes + curvature * moves)
        return float(gap) if gap > -np.inf else np.inf


def _within_rounding(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The values, with those that only rounding puts beyond the ends moved inside them."""
    inside = values.clip(*ends)
    return np.where(np.abs(inside - values) <= 1e-14 * np.abs(inside), inside, values)
