"""The certificate: how far a point can be above the minimum, by weak duality.

Replace each term by the minorant `<y, t> - f*(y)` that its dual names, and each quadratic by its
tangent at a linearisation point. That Lagrangian takes the entries one by one, so it is minimised
exactly over the box. The gap is summed from Fenchel-Young gaps, each at least 0, so no constant in
the objective can drown it.
"""

from functools import cached_property

import numpy as np

from cvxprop.numerics.forms.certificate.convergence import FEASIBLE, ConvergenceInfo, violation_at
from cvxprop.numerics.forms.certificate.energy import GraphEnergy
from cvxprop.numerics.forms.certificate.implied_bounds import implied_bounds
from cvxprop.numerics.forms.certificate.normalizer import GapNormalizer
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals
from cvxprop.numerics.forms.model.terms import Constraint, Term, weighted_sum
from cvxprop.numerics.forms.settings import Settings

_ROUNDING = 1e-14
_FAR = 1e3  # times the largest entry: a bound beyond it gives a useless gap, and a repair is better


class GapEvaluator:
    """Evaluates the points of one Form, in float64 and plain NumPy."""

    def __init__(self, form: Form, tol: float, start: np.ndarray, settings: Settings) -> None:
        self.form, self.tol = form, tol
        self.is_plain = settings.is_plain(form.work, start.shape[1])
        self._lower, self._upper = self._box = implied_bounds(form)
        self.energy = GraphEnergy.of(form, self.is_plain)
        self.tables = Tabulation(form, *self._box, settings.table_share * tol)
        self._normalizer = GapNormalizer(form, self._box, self.tables, tol)
        for part in form.terms + form.separables:
            if part.atom.is_tabulated:
                self.tables.fit(part, part.argument(start), np.inf, np.inf)

    def evaluate(
        self, X: np.ndarray, duals: Duals | None, *, rounding: np.ndarray | None = None
    ) -> ConvergenceInfo:
        """Of the nearest point in the box. A dual residual up to `rounding` counts as none.

        Without duals there is no gap, and it takes a third of the time.
        """
        form, count = self.form, len(self.form.terms)
        X = form.settled(X.astype(float, copy=False))
        arguments = [term.argument(X) for term in form.dualised]
        pairs = zip(form.terms, arguments, strict=False)
        losses = [weighted_sum(term.atom, term.weights, argument) for term, argument in pairs]
        products = [quadratic.product(X) for quadratic in form.quadratics]
        parts = [*form.entry_parts(X), *losses, *(value for _, value in products)]
        scale, height = self._normalizer.measure(X, parts, arguments)
        violation = violation_at(form, X, arguments[count:])
        if duals is None:
            return ConvergenceInfo(X=X, value=sum(parts), scale=scale, violation=violation)

        self._ignore_far_bounds(largest := np.abs(X).max() or 1.0)
        gradient, gap, violation_cost = self._linearised_terms(arguments, duals)
        gap += sum(losses)
        convexity, slopes = np.zeros((1, 1)), gradient
        for quadratic, (image, _), point in zip(
            form.quadratics, products, duals.linearisation_points, strict=True
        ):
            lag = np.where(form.fixed, 0.0, X - point)
            lag_image, lag_energy = quadratic.product(lag) if lag.any() else (0.0, 0.0)
            gradient += 2 * (image - lag_image)
            gap += lag_energy
            if self.energy and quadratic is self.energy.quadratic and rounding is None:
                convexity, energy_lag = self.energy.curvature, lag
        if convexity.any():  # the energy lies above its tangent by this much curvature
            slopes = gradient + 2 * convexity * energy_lag
            gap -= np.einsum("ij,ij,ij", convexity, energy_lag, energy_lag)

        feasible, residual_gap = self._without_residual(slopes, convexity), 0.0
        gap += self._entry_gap(X, feasible, convexity)
        if feasible is not slopes and (residual := np.abs(slopes - feasible)).any():
            if rounding is not None and (residual <= rounding).all():
                gap += np.sum(residual * np.abs(X))
            else:
                residual_gap = np.sum(residual * self._own_sizes(X, largest))
        error = gap + residual_gap + violation_cost + (blur := _ROUNDING * np.abs(parts).sum())
        if np.isfinite(sum(parts)) and not error < scale / 2:
            scale = max(scale, self._normalizer.noise(X, sum(parts), scale))
            if height <= self.tol * scale / 2:  # the floor is a bound too
                gap, residual_gap, violation_cost = height, 0.0, 0.0
        if _ROUNDING < violation <= FEASIBLE and max(gap, violation_cost) <= self.tol * scale:
            cost = self._value_nearer_feasibility(X, arguments[count:]) - sum(parts)
            violation_cost = max(violation_cost, np.nan_to_num(cost, posinf=0.0))
        return ConvergenceInfo(
            X=X,
            value=sum(parts),
            scale=float(scale),
            violation=violation,
            partial_gap=float(gap + blur),
            residual_gap=float(residual_gap),
            violation_cost=float(violation_cost),
            gradient=gradient,
            constraint_duals=duals.terms[count:],
        )

    @property
    def has_floor(self) -> bool:
        """Whether each part of the objective is known to have a minimum."""
        return bool(np.isfinite(self._normalizer.height(0.0)))

    def normalize(self, X: np.ndarray, gap: float) -> tuple[float, float]:
        """Another solver's gap at its point, or the height if that is less; and the gap scale.

        The height is that of the nearest point in the box, so what leaving the box is worth counts.
        """
        info = self.evaluate(X, None)
        # Duals miss what a root gains a hair outside the box.
        gain = info.value - self.form.value(X)
        gap = max(gap, np.nan_to_num(gain, posinf=0.0))
        if self.tol * info.scale < gap < info.scale / 2:  # finer tables may show it on the floor
            info = self.evaluate(X, None)
        if gap + _ROUNDING * abs(info.value) < info.scale / 2 or not np.isfinite(info.value):
            return gap, info.scale
        noise = self._normalizer.rough_noise(info.X, info.value)
        outside = np.nan_to_num(abs(gain), nan=0.0, posinf=0.0)
        height, scale = self._normalizer.height(info.value), max(info.scale, noise)
        height += _ROUNDING * np.abs(self.form.parts(info.X)).sum()  # they may cancel
        return min(gap, height + outside * (scale > 0)), scale  # fixed entries alone have no scale

    def least_gap(self, X: np.ndarray, duals: Duals) -> float:
        """A part of the gap that needs no look at a term's table, or 0 if that saves nothing."""
        form = self.form
        if form.constraints or form.quadratics or not any(t.atom.is_tabulated for t in form.terms):
            return 0.0
        pairs = zip(form.terms, duals.terms, strict=True)
        gradient = form.linear + sum(t.argument.adjoint(t.weights * dual) for t, dual in pairs)
        gap = self._entry_gap(form.settled(X), gradient, np.zeros((1, 1)))
        return gap if np.isfinite(gap) else 0.0

    def bound_duals(self, info: ConvergenceInfo) -> np.ndarray:
        """The dual of the box at each entry: its reduced cost, were it at a bound."""
        form, duals = self.form, np.zeros(info.X.shape)
        for bound, side in ((form.lower, 1), (form.upper, -1)):
            X = np.where(np.isfinite(bound), bound, info.X)
            cost = side * (info.gradient + 2 * form.curvature * (X - form.centre))
            for part in form.separables:
                ends = np.array(self.tables.pieces(part)[0].subdifferential(part.argument(X)))
                inward = (side * part.weights * part.factor * ends).max(axis=0)
                cost.put(part.entries, cost.take(part.entries) + inward)
            duals -= side * np.where(np.isfinite(bound), cost.clip(0), 0.0)
        return duals

    def feasible_duals(self, term: Term, duals: np.ndarray) -> np.ndarray:
        """The nearest at which the term's conjugate is finite, as a float64 copy."""
        return self.tables[term].minorant.dual_domain.project(duals.astype(float, copy=False))

    def gradient_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the largest gradient under which each entry has a finite minimum."""
        least, largest = np.zeros((2, *self._lower.shape))
        for part in self.form.separables:
            ends = -np.outer(
                self.tables[part].minorant.dual_domain.bounds, part.weights * part.factor
            )
            least.put(part.entries, ends.min(axis=0))
            largest.put(part.entries, ends.max(axis=0))
        curved = self.form.curvature > 0
        least[curved | np.isfinite(self._upper)] = -np.inf
        largest[curved | np.isfinite(self._lower)] = np.inf
        return least, largest

    def _linearised_terms(
        self, arguments: list[np.ndarray], duals: Duals
    ) -> tuple[np.ndarray, float, float]:
        """The gradient of the minorants, minus their value, and what the violations are worth."""
        form = self.form
        gradient, below, violation_cost = form.linear.copy(), 0.0, 0.0
        for term, argument, given in zip(form.dualised, arguments, duals.terms, strict=True):
            dual = self.feasible_duals(term, given)
            if not term.atom.is_homogeneous:
                below += weighted_sum(self.tables[term].minorant.conjugate, term.weights, dual)
            dual *= term.weights
            if isinstance(term, Constraint):
                violation_cost += np.einsum("ij,ij", np.abs(dual), term.set.violation(argument))
            below -= np.einsum("ij,ij", dual, argument)
            gradient += term.argument.adjoint(dual)
        return gradient, below, violation_cost

    def _value_nearer_feasibility(self, X: np.ndarray, arguments: list[np.ndarray]) -> float:
        """The value after a step towards the constraints, whose duals may not have grown yet."""
        form, move = self.form, np.zeros(X.shape)
        for constraint, argument in zip(form.constraints, arguments, strict=True):
            if constraint not in form.row_sums or not len(form.simplices[0]):
                lengths = constraint.argument.mapped(np.square).row_norms.clip(1e-300)
                move += constraint.argument.adjoint(
                    (constraint.set.project(argument) - argument) / lengths
                )
        return form.value(form.settled(X + move))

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

    @cached_property
    def _farthest_bound(self) -> float:
        return max(np.max(np.abs(end), where=np.isfinite(end), initial=0.0) for end in self._box)

    def _ignore_far_bounds(self, largest: float) -> None:
        self._lower, self._upper = lower, upper = self._box
        if self._farthest_bound > _FAR * largest:
            self._lower = np.where(lower < -_FAR * largest, -np.inf, lower)
            self._upper = np.where(upper > _FAR * largest, np.inf, upper)

    def _without_residual(self, slopes: np.ndarray, convexity: np.ndarray) -> np.ndarray:
        if (np.isfinite(self._upper - self._lower) | (self.form.curvature + convexity > 0)).all():
            return slopes
        return np.where(convexity > 0, slopes, slopes.clip(*self.gradient_limits()))

    def _entry_gap(self, X: np.ndarray, slopes: np.ndarray, convexity: np.ndarray) -> float:
        """How much the entries' own parts can fall, with these slopes and this added curvature."""
        form, lower, upper = self.form, self._lower, self._upper
        curvature = form.curvature + convexity
        slopes = slopes + 2 * form.curvature * (X - form.centre)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            moves = np.where(slopes == 0, 0.0, -slopes / (2 * curvature))
            moves = np.minimum(np.maximum(moves, lower - X), upper - X)
            gap = 0.0
            for part in form.separables:
                at, below = part.entries, self.tables.pieces(part)[1]
                here, strength = part.argument(X), part.weights * part.factor
                quadratic = 2 * curvature.take(at) / (strength * part.factor)
                linear = quadratic * here - slopes.take(at) / strength
                linear = np.where(
                    quadratic > 0, linear, _within_rounding(linear, below.dual_domain.bounds)
                )
                move = (below.minimizer(quadratic, linear) - here) / part.factor
                moves.put(at, move := move.clip((lower - X).take(at), (upper - X).take(at)))
                falls = part.atom(here) - below(here + part.factor * move)
                gap += np.einsum("i,i", part.weights, falls)
            gap -= np.einsum("ij,ij", moves, slopes + curvature * moves)
        return float(gap) if gap > -np.inf else np.inf


def _within_rounding(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The values, with those that only rounding puts beyond the ends moved inside them."""
    inside = values.clip(*ends)
    return np.where(np.abs(inside - values) <= 1e-14 * np.abs(inside), inside, values)
