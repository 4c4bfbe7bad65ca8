"""One point against one optimum: it passes, it fails, or that optimum cannot tell.

Each entry has a margin. Entries within theirs agree with the optimum and are set aside, and the
allowance is what moving the others by their margins changes in the objective.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.compiler.constraints import is_equality, is_inequality
from cvxprop.core.solve.violations import visible_violation
from cvxprop.verification.reference.levels import LEVEL
from cvxprop.verification.reference.optima import Optimum
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.verdict import sizes
from cvxprop.verification.verdict.allowance import Allowance, is_zero
from cvxprop.verification.verdict.feasibility import Feasibility, feasibility
from cvxprop.verification.verdict.joint_breach import joint_breach

_SLACK = 1e-2  # a strain below which a point counts as feasible outright
_SAFE = 1e3  # times the doubt, which is a mere estimate for an optimum that is not quite feasible
_EXACT = 1e-11  # of a variable: how closely Clarabel meets well-conditioned linear rows
_MOST_SMALL = 10  # entries that each earn an allowance
_VISIBLE = 1e-2  # of the terms
_MOST = 10.0  # times `tol` of the terms: the most that a point which differs may be worse by
_TOO_GOOD = 10.0  # allowances by which a point may beat the optimum


@dataclass(frozen=True)
class Standard:
    """What a candidate is held to.

    A solver promises its tolerance for its answer `as_a_whole`, and not for each small entry. It
    may also promise no more than a `gap` in the objective, or an `error` in each entry.
    """

    tol: float
    as_a_whole: bool = False
    gap: float = 0.0
    error: float = 0.0


@dataclass(frozen=True)
class Verdict:
    """The `word`, and why. It `is_final` if no better optimum could change it.

    A failure `is_beaten` if it is for the objective, and not for a constraint.
    """

    word: str
    reason: str = ""
    is_final: bool = False
    is_beaten: bool = False


@dataclass(frozen=True)
class _Excess:
    """A point's objective above the optimum's: in all, and `apart` from the entries that agree.

    Of the gap, `own` is in the terms that the entries which differ touch. The `margins` are those
    entries'. The others change the terms by `agreeing` in all.
    The optimum's value is known to the `doubt`, and a pass needs it to what is `needed`.
    """

    gap: float
    apart: float
    own: float
    agreeing: float
    allowed: float
    resolution: float
    needed: float
    doubt: float
    rounding: float
    margins: np.ndarray

    @property
    def low(self) -> float:
        """Constraints can tie what agrees to what differs, so no gap decides alone."""
        return float(np.fmin.reduce([self.gap, self.apart, self.own]))


class Comparison:
    """Compares points with one optimum, which is `best` once it is inside the domain."""

    def __init__(
        self, explicit: Explicit, optimum: Optimum, units: np.ndarray, standard: Standard
    ) -> None:
        self._explicit, self._optimum, self._units = explicit, optimum, units
        self._standard, self._everywhere = standard, np.ones(explicit.size, dtype=bool)
        own = sizes.magnitudes(explicit, optimum.point, units, self._everywhere)
        self.magnitudes = explicit.largest(own) if standard.as_a_whole else own
        self.best = self.inside_domain(optimum.point)
        self._is_small = np.abs(self.best) < _SLACK * self.magnitudes
        self._values = explicit.values(self.best)
        self._close_gap = standard.tol * float(np.abs(self._values).sum())
        # A promised gap may be that of another problem, such as the sum where this is the mean.
        self._gap = min(standard.gap, self._close_gap)
        self._rounding = sizes.entry_rounding(explicit, np.maximum(own, np.abs(self.best)), units)

    @cached_property
    def theirs(self) -> Feasibility:
        """Of the optimum itself."""
        margins = self._standard.tol * self._explicit.largest(self.magnitudes) + self._rounding
        return feasibility(self._explicit, self.best, margins, self._standard.tol)

    def feasibility(self, point: np.ndarray) -> Feasibility:
        """Of a point, which may have NaN for some variables."""
        move = np.nan_to_num(self.best - point)
        margins = whole = self.margins(point)
        tol, most = self._standard.tol, None
        if not self._standard.as_a_whole:  # an optimum far from the point tells little of its size
            own = np.fmax(tol * np.abs(point), _SLACK * margins)
            margins = np.where(np.abs(move) > margins, np.minimum(own, margins), margins)
            # A small entry's size is a guess, which must not swamp a condition's other terms.
            most = (
                tol / _SLACK * self.magnitudes * ~self._is_small,
                self._rounding + self._standard.error,
            )
        moves = move.clip(-margins, margins) + np.copysign(self._rounding, move)
        excused = None if self.theirs.breaches else self.best
        found = feasibility(self._explicit, point, moves, tol, excused, most)
        if found.breaches or np.isnan(point).any() or not (np.abs(move) > whole).any():
            return found
        breach = joint_breach(self._explicit, point, whole, self.best)
        return Feasibility(found.violation, breach.strain, [breach]) if breach else found

    def margins(self, point: np.ndarray) -> np.ndarray:
        """How far each entry of the point may be from the optimum's, and still agree with it."""
        standard, move = self._standard, np.nan_to_num(point - self.best)
        size = self.magnitudes
        if not standard.as_a_whole:
            moved = np.abs(move) > standard.tol**2 * size
            size = sizes.magnitudes(self._explicit, self.best, self._units, moved)
            size = np.minimum(size, LEVEL * self._spreads(move))
        margins, doubt = standard.tol * size, self._doubt(self._everywhere)
        small = move.clip(-margins, margins)
        for probe in (small, small * sizes.directions(len(move))[0]):  # its own may cancel
            most = sizes.unseen(self._explicit, self.best, probe, standard.tol, doubt, self._gap)
            margins = np.minimum(margins, most)
        return margins.clip(standard.error) + self._rounding

    def inside_domain(self, point: np.ndarray) -> np.ndarray:
        """The point, or one next to it where the statement is finite, if there is one."""
        return next(filter(self._explicit.is_finite, self._neighbours(point)), point)

    def verdict(self, point: np.ndarray, strain: float) -> Verdict:
        """On a complete point, which strains its conditions by no more than is allowed."""
        solver = self._optimum.solver
        if not np.isfinite(self._explicit.values(point)).all():
            return Verdict("fail", "It is outside the domain of the objective.", is_final=True)
        if self._is_broken or not np.isfinite(self._values).all():
            return Verdict("inconclusive", f"The answer of {solver} is infeasible.")
        excess = self._excess(point)
        low, gap, allowed, doubt = excess.low, excess.gap, excess.allowed, excess.doubt
        if (worse := low - excess.rounding - allowed) > 0 and (
            worse > _SAFE * doubt or self._is_feasible(excess.margins, worse > _TOO_GOOD * doubt)
        ):
            if self._is_only_nearly_feasible():
                reason = (
                    f"{solver} finds a better point, but one that misses a constraint slightly."
                )
                return Verdict("inconclusive", reason)
            if not self._is_flat and worse <= min(excess.agreeing, self._close_gap):
                reason = (
                    f"It is worse by {low:.2g}, but {solver} may be off along a curved constraint."
                )
                return Verdict("inconclusive", f"{reason} Try a larger tol=.", is_final=True)
            reason = f"Its objective is worse by {low:.2g}; {allowed:.2g} is allowed."
            return Verdict("fail", reason, is_final=True, is_beaten=True)
        if max(gap, excess.apart) + excess.rounding + doubt < -_TOO_GOOD * excess.resolution:
            if strain > _SLACK and -gap > _SAFE * doubt:
                reason = f"It is infeasible: it gains {-gap:.2g} by breaking a constraint slightly."
                return Verdict("fail", reason, is_final=True)
            return Verdict("inconclusive", f"It beats {solver} by {-gap:.2g}; try solver=.")
        if min(-gap, excess.apart) > _TOO_GOOD * excess.resolution:
            reason = f"It gains {-gap:.2g} where it agrees with {solver}, and loses elsewhere."
            return Verdict("inconclusive", f"{reason} Try a smaller tol=.")
        doubt = max(doubt, excess.rounding)
        if worse <= 0 and min(doubt, low + doubt) <= excess.needed and not self._optimum.is_rough:
            if self._is_visibly_off(point):
                reason = f"Its objective and that of {solver} may differ by over 1% of their terms."
                return Verdict("inconclusive", f"{reason} Centre the variables, or lower tol=.")
            if excess.margins.any() and gap > self._share_of_terms(_MOST * self._standard.tol):
                reason = f"It is worse by {gap:.2g}, which only many margins together account for."
                return Verdict("inconclusive", f"{reason} Try a smaller tol=.")
            return Verdict("pass", is_final=low + doubt <= max(allowed, _SLACK * excess.needed))
        known = f"only to {doubt:.2g}" if math.isfinite(doubt) else "with no bound"
        reason = f"{solver} finds the optimum {known}, and {allowed:.2g} is allowed."
        return Verdict("inconclusive", f"{reason} Try a larger tol=, or another solver=.")

    def settled(self, point: np.ndarray) -> np.ndarray:
        """A mask of the entries that agree, if the optimum is accurate enough to vouch for them."""
        move, margins = point - self.best, self.margins(point)
        resolution = self._allowance(np.nan_to_num(point - self.best), margins).resolution
        agrees, doubt = np.abs(move) <= margins, self._doubt(self._everywhere)
        is_off = self._is_visibly_off(np.where(agrees, point, self.best))
        return agrees & (doubt <= resolution and not (is_off or self.theirs.breaches))

    def gap(self, point: np.ndarray) -> float:
        """How much worse a point is."""
        return float(self._changes(point - self.best).sum())

    def shifted_by(self, point: np.ndarray) -> float:
        """What holding this point's entries can pass on to others, through a curved constraint."""
        return 0.0 if self._is_flat else float(np.abs(self._changes(point - self.best)).sum())

    def is_flat_towards(self, point: np.ndarray) -> bool:
        """Whether the objective is constant from the optimum to this point."""
        move = point - self.best
        resolution = self._allowance(
            move, min(self._standard.tol, 1e-6) * self.magnitudes
        ).resolution
        rounding = sizes.objective_rounding(self._explicit, point).sum()
        if abs(self.gap(point)) > _SLACK * resolution + rounding:
            return False
        if self._explicit.objective.is_pwl():
            return True
        move = np.where(np.abs(move) > 1e-6 * np.abs(move).max(), move, 0.0)
        other = move * np.random.default_rng(0).uniform(-1, 1, len(move))
        bends = [np.nansum(self._changes(m) / 2 - self._changes(m / 2)) for m in (move, other)]
        return bool(bends[0] <= 1e-13 * bends[1])

    @cached_property
    def _is_broken(self) -> bool:
        constraints = self._explicit.problem.constraints
        self._explicit.assign(self.best)
        return bool(visible_violation(constraints) or self.theirs.breaches)

    def _is_visibly_off(self, point: np.ndarray) -> bool:
        most = self._share_of_terms(max(_VISIBLE, self._standard.tol / _SLACK))
        return abs(self.gap(point)) + self._doubt(self._everywhere) / _SLACK > most

    def _share_of_terms(self, share: float) -> float:
        if self._standard.as_a_whole:  # a solver is held to its own promise
            return math.inf
        blur = _SLACK * self._standard.tol * self.magnitudes * self._is_small
        return sizes.share_of_terms(self._explicit, self.best, blur, share)

    def _is_feasible(self, margins: np.ndarray, is_beyond_doubt: bool) -> bool:
        """Whether the optimum owes nothing to a broken constraint, beside these margins.

        Where a curved constraint barely meets another, a breach is worth its square root. In a cone
        it can be a higher root, of what is only rounding.
        """
        if self._has_cones and not is_beyond_doubt:
            return False
        moves = _SLACK * margins * (is_beyond_doubt or self._is_flat) + self._rounding
        return not feasibility(self._explicit, self.best, moves, self._standard.tol).breaches

    def _is_only_nearly_feasible(self) -> bool:
        """Whether Clarabel misses linear rows by more than it need, as on `diff(x, 3) == 0`.

        Such rows are so nearly dependent that the point may be far from all that meet them.
        """
        if self._optimum.solver != "CLARABEL" or not self._is_flat:
            return False
        moves = _EXACT * self._explicit.largest(self.magnitudes) + self._rounding
        return bool(feasibility(self._explicit, self.best, moves, self._standard.tol).breaches)

    @cached_property
    def _has_cones(self) -> bool:
        return not all(
            is_equality(c) or is_inequality(c) for c in self._explicit.problem.constraints
        )

    @cached_property
    def _is_flat(self) -> bool:
        constraints = self._explicit.problem.constraints
        return not self._has_cones and all(c.expr.is_pwl() for c in constraints)

    def _excess(self, point: np.ndarray) -> _Excess:
        move, margins = point - self.best, self.margins(point)
        if (differs := np.abs(move) > margins).any():
            move = np.where(self._optimum.linked(differs), move, 0.0)
        apart, whole = self._changes(np.where(differs, move, 0.0)), self._changes(move)
        rounding = sizes.objective_rounding(self._explicit, self.best)
        counted = (apart != 0) | (np.abs(whole) > rounding)
        # Where no term differs, all that matters is that the optimum is accurate as a whole.
        is_same = not (np.abs(apart) > rounding).any()
        if not (is_same or self._standard.as_a_whole):  # the optimum's entries may be far larger
            own = sizes.magnitudes(self._explicit, point, self._units, differs)
            own = _TOO_GOOD * self._standard.tol * own + self._rounding + self._standard.error
            margins = np.where(is_zero(self.best, margins), margins, np.minimum(margins, own))
            # A small entry's size is a guess, and a long tail of them must not excuse the rest.
            if (count := np.sum(is_small := differs & self._is_small)) > _MOST_SMALL:
                margins = np.where(is_small, margins * _MOST_SMALL / count, margins)
        allowance = self._allowance(move, margins if is_same else margins * differs)
        allowed = allowance.for_changes(np.abs(whole) - rounding) + self._gap
        resolution = allowance.resolution + self._gap + is_same * rounding.sum()
        return _Excess(
            gap=float(whole[counted].sum()),
            apart=float(apart.sum()),
            agreeing=float(np.abs(whole - apart).sum()),
            own=float(whole[apart != 0].sum()),
            allowed=allowed,
            resolution=resolution,
            needed=allowed if (np.abs(apart) > allowance.reach + rounding).any() else resolution,
            doubt=self._doubt(differs | is_same),
            rounding=float(rounding[counted].sum()),
            margins=margins * differs,
        )

    def _allowance(self, move: np.ndarray, margins: np.ndarray) -> Allowance:
        spreads, tol = self._spreads(move), self._standard.tol
        return Allowance(self._changes, self._values, self.best, move, margins, spreads, tol)

    def _spreads(self, move: np.ndarray) -> np.ndarray:
        moved, doubt = np.abs(move) > self._rounding, self._doubt(self._everywhere)
        return sizes.spreads(self._explicit, self.best, moved, self._rounding, doubt)

    def _changes(self, move: np.ndarray) -> np.ndarray:
        """Of each term. Those that the move does not touch cancel exactly."""
        return self._explicit.values(self.best + move) - self._values

    def _doubt(self, entries: np.ndarray) -> float:
        """How far the optimum's value may be from the minimum, in the blocks of these entries."""
        doubt = self._optimum.gap_in(entries)
        return (
            min(doubt, abs(self._values.sum()))
            if self._explicit.summands.are_nonnegative
            else doubt
        )

    def _neighbours(self, point: np.ndarray) -> Iterator[np.ndarray]:
        """Rounding puts entries that are a hair from 0 or 1 exactly there."""
        yield point
        decades = 10.0 ** np.round(np.log10(self.magnitudes))
        for hair in np.geomspace(1e-14, max(1e-2 * self._standard.tol, 1e-8), 4):
            step = decades * 10.0 ** np.ceil(np.log10(hair))
            yield np.where(np.abs(point) < step, 0.0, point)
            yield np.where(np.abs(point) < step, np.abs(point), point)
            yield np.round(point / step) * step
            yield point + (self._optimum.point - point).clip(-step, step)
