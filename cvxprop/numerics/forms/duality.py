"""The certificate: how far a point can be above the minimum, by weak duality.

Replace each term by the tangent that its dual names, and each quadratic by its tangent at a
*pivot*. What remains takes the entries one by one, so it is minimised exactly over the box. The gap
is summed from parts that are each at least 0, so no constant in the objective can drown it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.numerics.forms.enclosure import enclosure
from cvxprop.numerics.forms.energy import GraphEnergy
from cvxprop.numerics.forms.form import Form, Separable, Term, weighted_sum
from cvxprop.numerics.forms.losses import EntryLoss, Norm
from cvxprop.numerics.forms.tabulation import Tabulation

FEASIBLE = 4e-7  # of a constraint's size; safely within the 1e-6 that is promised
_ROUNDING = 1e-14
_CANCELLED = 1e-3  # of its parts: an objective smaller than that is no unit
_JITTER = 1e-8  # of the largest entry: an objective that this would change is as good as zero


@dataclass(frozen=True)
class Duals:
    """A slope for each entry of each term and constraint, and a pivot for each quadratic."""

    slopes: list[np.ndarray]
    pivots: list[np.ndarray]


@dataclass(frozen=True)
class Review:
    """A point of the box, its `value` without the constant, and what is known of it.

    Entries without bounds may have excess forces, which nothing balances. The `inner_gap` leaves
    them out, and the `excess_gap` is what they are worth over a move of the point's own size.
    `violation` is relative to the constraints' sizes, and `drift` is what it may be worth.
    """

    X: np.ndarray
    value: float
    unit: float
    inner_gap: float
    excess_gap: float
    violation: float
    drift: float
    forces: np.ndarray
    multipliers: list[np.ndarray]

    @property
    def gap(self) -> float:
        """A true bound on how far the value is above the minimum."""
        return np.inf if self.excess_gap else self.inner_gap

    @property
    def local_gap(self) -> float:
        """The same, for the minimum among points of about this size."""
        return self.inner_gap + self.excess_gap

    def gap_shortfall(self, tol: float) -> float:
        """How many times too large the local gap is."""
        gap = max(self.local_gap, self.drift)
        return gap / max(tol * self.unit, 1e-300) if np.isfinite(gap + self.value) else np.inf

    def is_feasible(self, tol: float) -> bool:
        """Whether the constraints hold as closely as is promised, and within the tolerance."""
        return self.violation <= min(FEASIBLE, tol)

    def meets(self, tol: float) -> bool:
        """Whether the point is feasible, with a true gap within the tolerance."""
        return self.is_feasible(tol) and not self.excess_gap and self.gap_shortfall(tol) <= 1


class Judge:
    """Reviews the points of one Form."""

    def __init__(self, form: Form, tol: float, start: np.ndarray) -> None:
        self.form, self.tol = form, tol
        self.lower, self.upper = enclosure(form)
        self.energy = GraphEnergy.of(form)
        self.tables = Tabulation(form, self.lower, self.upper, tol)
        self._noise, self._noise_at = 0.0, np.inf
        self._floor = (-1, -np.inf)
        parts: tuple[Term | Separable, ...] = (*form.terms, *form.separables)
        for part in parts:
            if isinstance(part.loss, EntryLoss) and not part.loss.curve:
                self.tables.fit(part, part.argument(start), np.inf, np.inf)

    def review(self, X: np.ndarray, duals: Duals, *, rounding: float = 0.0) -> Review:
        """Judge the nearest point in the box. Excess forces up to `rounding` count as none."""
        form, count = self.form, len(self.form.terms)
        X = form.settled(X.astype(float, copy=False))
        arguments = [term.argument(X) for term in form.dualised]
        losses = [
            weighted_sum(t.loss, t.weights, a) for t, a in zip(form.terms, arguments, strict=False)
        ]
        products = [quadratic.product(X) for quadratic in form.quadratics]
        parts = [*form.entry_parts(X), *losses, *(value for _, value in products)]
        value, size = sum(parts), float(np.abs(parts).sum())
        unit, height = self._unit(X, value, size, arguments)

        forces, gap = form.linear.copy(), _ROUNDING * size
        for term, argument, slopes, loss in zip(
            form.terms, arguments, duals.slopes, losses, strict=False
        ):
            slopes = self.tangent(term, slopes)
            conjugate = weighted_sum(self._conjugate(term), term.weights, slopes)
            slopes *= term.weights
            gap += loss + conjugate - np.einsum("ij,ij", slopes, argument)
            forces += term.argument.adjoint(slopes)
        violation = drift = 0.0
        for term, argument, slopes in zip(
            form.constraints, arguments[count:], duals.slopes[count:], strict=True
        ):
            slopes = self.tangent(term, slopes)
            gap -= np.einsum("ij,ij", slopes, argument)
            forces += term.argument.adjoint(slopes)
            excess = term.excess(argument)
            drift += np.einsum("ij,ij", np.abs(slopes), excess)
            violation = max(violation, relative_violation(term, excess, X))
        firm = np.zeros((1, 1))
        slopes = forces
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
        gap += self._entry_gap(X, borne, firm, self.lower, self.upper)
        if borne is not slopes and (excess := np.abs(slopes - borne)).any():
            if excess.max() <= rounding:
                gap += np.sum(excess * np.abs(X))
            else:
                excess_gap = (np.ptp(X) or np.abs(X).max() or 1.0) * excess.sum()
        if gap + excess_gap > height / 2:
            unit = max(unit, self._noise_level(X, value, height))
        figures = map(float, (value, unit, gap, excess_gap, violation, drift))
        return Review(X, *figures, forces, duals.slopes[count:])  # type: ignore[call-arg, arg-type]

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

    def _conjugate(self, term: Term) -> Callable[[np.ndarray], np.ndarray]:
        entrywise = isinstance(term.loss, EntryLoss)
        return self.tables[term].below.conjugate if entrywise else term.loss.conjugate  # type: ignore[union-attr]

    @cached_property
    def _is_open(self) -> bool:
        return not (np.isfinite(self.upper - self.lower) | (self.form.curvature > 0)).all()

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
        if not self._is_open or (self.form.fixed | (self.form.curvature + firm > 0)).all():
            return slopes
        return np.where(firm > 0, slopes, self.bearable(slopes))

    def _entry_gap(
        self,
        X: np.ndarray,
        slopes: np.ndarray,
        firm: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
    ) -> float:
        """How much the entries' own parts can fall, under these forces and this added curvature."""
        form = self.form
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

    def _unit(
        self, X: np.ndarray, value: float, size: float, arguments: list[np.ndarray]
    ) -> tuple[float, float]:
        """What the gap is relative to, and the objective's height above its obvious floor."""
        form = self.form
        if not np.isfinite(value):
            return 0.0, 0.0
        for _ in range(2):  # coarse tables blur the floor
            version, height = self.tables.version, value - self._least()
            height = max(height, 0.0) if np.isfinite(height) else size
            unit = min(height, max(abs(value + form.constant), _CANCELLED * min(height, size)))
            unit = max(unit, 1e-9 * size, self._noise)
            for term, argument in zip(form.terms, arguments, strict=False):
                self.tables.fit(term, argument, unit, height)
            for part in form.separables:
                self.tables.fit(part, part.argument(X), unit, height)
            if self.tables.version == version:
                break
        return unit, height

    def _least(self) -> float:
        """The sum of the least values of the terms and of the entries' own parts."""
        form = self.form
        if self._floor[0] != self.tables.version:
            nothing, X = np.zeros((1, 1)), form.centre.clip(self.lower, self.upper)
            for part in form.separables:  # where the loss is finite
                middle = (
                    self.tables[part]
                    .near.minimizer(*np.zeros((2, 1)))
                    .clip(*self.tables.reach(part))
                )
                entries = np.nan_to_num(
                    (middle - part.offset) / part.factor, posinf=1.0, neginf=-1.0
                )
                X.put(part.entries, entries)
            X = X.clip(self.lower, self.upper)
            floor = sum(form.entry_parts(X)) - self._entry_gap(
                X, form.linear, nothing, self.lower, self.upper
            )
            for term in form.terms:
                if isinstance(term.loss, EntryLoss):
                    curve = self.tables[term].below
                    point = curve.minimizer(*np.zeros((2, 1)))
                    point = point if np.isfinite(point) else point.clip(*self.tables.reach(term))
                    floor += (
                        term.total_weight * curve(point).item() if np.isfinite(point) else -np.inf
                    )
                elif not isinstance(term.loss, Norm):
                    floor = -np.inf
            self._floor = (self.tables.version, floor)
        return self._floor[1]

    def _noise_level(self, X: np.ndarray, value: float, height: float) -> float:
        """What a tiny move is worth, which is the unit where the optimum may be on the floor."""
        if height < self._noise_at / 100:
            jitter = _JITTER * np.abs(X).max() * np.random.default_rng(0).uniform(-1, 1, X.shape)
            moved = self.form.objective(self.form.settled(X + jitter)) - self.form.constant
            self._noise, self._noise_at = (
                float(np.nan_to_num(abs(moved - value), posinf=0.0)),
                height,
            )
        return self._noise


def violation_at(form: Form, X: np.ndarray) -> float:
    """The largest `relative_violation` of any constraint."""
    return max(relative_violation(c, c.excess(c.argument(X)), X) for c in form.constraints)


def relative_violation(constraint: Term, excess: np.ndarray, X: np.ndarray) -> float:
    """The largest excess of a constraint's entry, relative to the size of what it compares."""
    if not excess.any():
        return 0.0
    argument, magnitudes = constraint.argument, np.abs(X)
    sizes = np.maximum(argument.magnitudes.linear(magnitudes), np.abs(argument.offset))
    sizes = np.maximum(sizes, magnitudes.max() * argument.typical_coefficients)
    return float(np.max(excess / sizes.clip(1e-300)))


def _within_rounding(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The values, with those that only rounding puts beyond the ends moved inside them."""
    inside = values.clip(*ends)
    return np.where(np.abs(inside - values) <= 1e-14 * np.abs(inside), inside, values)
