"""One point against one optimum: it passes, it fails, or that optimum cannot tell.

A point that is worse than is allowed fails, if the optimum is surely feasible. Any other passes, if
the optimum is surely accurate.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.compiler.constraints import is_equality, is_inequality
from cvxprop.core.solve.structured import STRUCTURED
from cvxprop.core.solve.violations import visible_violation
from cvxprop.verification.statement.rounding import objective_rounding
from cvxprop.verification.verdict.allowance import is_zero
from cvxprop.verification.verdict.excess import Excess, excess_of
from cvxprop.verification.verdict.feasibility import Feasibility, feasibility
from cvxprop.verification.verdict.joint_breach import joint_breach
from cvxprop.verification.verdict.neighbourhood import SLACK, Neighbourhood

_SAFE = 1e3  # times the doubt, which is a mere estimate for an optimum that is not quite feasible
_CLEARLY = 10.0
_EXACT = 1e-11  # of a variable: how closely Clarabel meets well-conditioned linear rows
_FLOAT32 = 1e-7  # of an entry
_VISIBLE = 1e-2  # of the terms


@dataclass(frozen=True)
class Verdict:
    """The `word`, and why. It `is_final` if no better optimum could change it.

    A failure `is_beaten` if it is for the objective, and not for a constraint.
    """

    word: str
    reason: str = ""
    is_final: bool = False
    is_beaten: bool = False


class Comparison:
    """Judges points by the optimum that they are `near`."""

    def __init__(self, near: Neighbourhood) -> None:
        self.near, self._explicit = near, near.explicit
        self._tol, self._solver = near.standard.tol, near.optimum.solver

    @cached_property
    def theirs(self) -> Feasibility:
        """Of the optimum itself."""
        return self._of_optimum(self._tol * self._explicit.largest(self.near.magnitudes))

    def feasibility(self, point: np.ndarray) -> Feasibility:
        """Of a point, which may have NaN for some variables."""
        near, tol, most = self.near, self._tol, None
        move = np.nan_to_num(near.best - point)
        margins = whole = near.margins(point)
        if not near.standard.as_a_whole:  # an optimum far from the point tells little of its size
            own = np.fmax(tol * np.abs(point), SLACK * margins)
            margins = np.where(is_zero(move, margins), margins, np.minimum(own, margins))
            # A small entry's size is a guess, which must not swamp a condition's other terms.
            most = (
                tol / SLACK * near.magnitudes * ~near.is_small,
                near.rounding + near.standard.error,
            )
        margins = margins * ~(self._explicit.discrete & (point == point.round()))  # these are exact
        moves = move.clip(-margins, margins) + np.copysign(near.rounding, move)
        excused = None if self.theirs.breaches else near.best
        found = feasibility(self._explicit, point, moves, tol, excused, most)
        if found.breaches or np.isnan(point).any() or not (np.abs(move) > whole).any():
            return found
        breach = joint_breach(self._explicit, point, whole, near.best)
        return Feasibility(found.violation, breach.strain, [breach]) if breach else found

    def if_only_rounding(self, point: np.ndarray, found: Feasibility) -> Verdict | None:
        """On a point so far above the optimum that its own rounding may be all that it breaks."""
        near, own = self.near, _FLOAT32 * np.abs(point)
        if np.isnan(point).any() or not (SLACK * np.abs(point) > near.magnitudes).any():
            return None
        if feasibility(self._explicit, point, own + near.rounding, self._tol).breaches:
            return None
        if (verdict := self.verdict(point, 0.0)).word == "fail":
            return verdict
        reason = f"It misses a constraint by {found.violation:.2g}, but is so large that this"
        return Verdict("inconclusive", f"{reason} may be rounding. Centre it.", is_final=True)

    def verdict(self, point: np.ndarray, strain: float) -> Verdict:
        """On a complete point, which strains its conditions by no more than is allowed."""
        if not np.isfinite(self._explicit.values(point)).all():
            return Verdict("fail", "It is outside the domain of the objective.", is_final=True)
        if self._is_broken or not np.isfinite(self.near.terms).all():
            return Verdict("inconclusive", f"The answer of {self._solver} is infeasible.")
        excess = excess_of(point, self.near)
        return (
            self._if_worse(point, excess)
            or self._if_better(excess, strain)
            or self._if_as_good(point, excess)
            or self._too_rough(excess)
        )

    def settled(self, point: np.ndarray) -> np.ndarray:
        """A mask of the entries that agree, if the optimum is accurate enough to vouch for them."""
        near = self.near
        move, margins = point - near.best, near.margins(point)
        resolution = near.allowance(np.nan_to_num(move), margins).resolution
        agrees = (np.abs(move) <= margins) & ~near.too_many_small(move, margins)
        is_off = self._is_visibly_off(np.where(agrees, point, near.best))
        return agrees & (near.doubt <= resolution and not (is_off or self.theirs.breaches))

    def shifted_by(self, point: np.ndarray, held: np.ndarray) -> float:
        """What holding these entries of a point can pass on to the others, through constraints.

        A linear one passes on only what the point misses it by, if that is more than rounding.
        """
        near = self.near
        rounding = float(np.max(near.optimum.row_rounding * ~held))
        if self._is_flat and not self._breaks_more_than_rounding(point):
            return rounding
        return rounding + float(np.abs(near.changes(np.where(held, point - near.best, 0.0))).sum())

    def _if_worse(self, point: np.ndarray, excess: Excess) -> Verdict | None:
        worse, solver = excess.unexcused, self._solver
        if not (worse > 0 and (worse > _SAFE * excess.doubt or self._is_feasible(excess))):
            return None
        if self._is_only_nearly_feasible():
            reason = f"{solver} finds a better point, but one that misses a constraint slightly."
            return Verdict("inconclusive", reason)
        worse_by = f"worse by {excess.low:.2g}"
        if not self._is_flat and worse <= min(excess.agreeing, self.near.close_gap):
            reason = f"It is {worse_by}, but {solver} may be off along a curved constraint."
            return Verdict("inconclusive", f"{reason} Try a larger tol=.", is_final=True)
        if worse <= excess.agreeing and self._is_tied(point, excess):
            return None
        is_slight = worse <= self.near.share_of_terms(_VISIBLE)
        if is_slight and worse <= self._rounding_at(point, excess):
            reason = f"It is {worse_by}, but so large that this may be rounding. Centre it."
            return Verdict("inconclusive", reason, is_final=True)
        reason = f"Its objective is {worse_by}; {excess.allowed:.2g} is allowed."
        return Verdict("fail", reason, is_final=True, is_beaten=True)

    def _if_better(self, excess: Excess, strain: float) -> Verdict | None:
        gain, solver, least = -excess.gap, self._solver, _CLEARLY * excess.resolution
        if min(gain, -excess.apart) - excess.rounding - excess.doubt > least:
            if strain > SLACK and gain > _SAFE * excess.doubt:
                reason = f"It is infeasible: it gains {gain:.2g} by breaking a constraint slightly."
                return Verdict("fail", reason, is_final=True)
            return Verdict("inconclusive", f"It beats {solver} by {gain:.2g}; try solver=.")
        if min(gain, excess.apart) > least:
            reason = f"It gains {gain:.2g} where it agrees with {solver}, and loses elsewhere."
            return Verdict("inconclusive", f"{reason} Try a smaller tol=.")
        return None

    def _if_as_good(self, point: np.ndarray, excess: Excess) -> Verdict | None:
        doubt = max(excess.doubt, excess.rounding)
        is_known = min(doubt, excess.low + doubt) <= excess.needed
        if not (excess.unexcused <= 0 and is_known) or self.near.optimum.is_rough:
            return None
        if self._is_visibly_off(point):
            reason = (
                f"Its objective and that of {self._solver} may differ by over 1% of their terms."
            )
            return Verdict("inconclusive", f"{reason} Centre the variables, or lower tol=.")
        if excess.margins.any() and self._needs_many_margins(point, excess.gap):
            reason = f"It is worse by {excess.gap:.2g}, which only many margins together excuse."
            return Verdict("inconclusive", f"{reason} Try a smaller tol=.")
        is_final = excess.low + doubt <= max(excess.allowed, SLACK * excess.needed)
        return Verdict("pass", is_final=is_final and not self._hides_small_terms(doubt))

    def _needs_many_margins(self, point: np.ndarray, gap: float) -> bool:
        """An optimum of 0 has no value to take a share of, so there the margins are counted."""
        near = self.near
        if math.isfinite(most := near.share_of_value(_CLEARLY * self._tol)):
            return gap > most
        move = point - near.best
        small = near.changes(move * near.too_many_small(move, near.margins(point))).sum()
        return bool(min(gap, small) > max(_CLEARLY * near.doubt, gap / 2))

    def _hides_small_terms(self, doubt: float) -> bool:
        """Whether a few huge terms set the accuracy, so that a start at the point need not move."""
        sizes = np.abs(self.near.terms[self.near.terms != 0])
        if self._solver != STRUCTURED.name or not len(sizes):
            return False
        ordinary = sizes.clip(max=np.quantile(sizes, 0.9, method="lower") / SLACK).sum()
        return bool(_CLEARLY * ordinary < sizes.sum() and doubt > self._tol * ordinary)

    def _too_rough(self, excess: Excess) -> Verdict:
        doubt = max(excess.doubt, excess.rounding)
        known = f"only to {doubt:.2g}" if math.isfinite(doubt) else "with no bound"
        reason = f"{self._solver} finds the optimum {known}, and {excess.allowed:.2g} is allowed."
        return Verdict("inconclusive", f"{reason} Try a larger tol=, or another solver=.")

    def _is_visibly_off(self, point: np.ndarray) -> bool:
        most = self.near.share_of_terms(max(_VISIBLE, self._tol / SLACK))
        return abs(self.near.gap(point)) + self.near.doubt / SLACK > most

    def _of_optimum(self, margins: np.ndarray) -> Feasibility:
        return feasibility(self._explicit, self.near.best, margins + self.near.rounding, self._tol)

    @cached_property
    def _is_broken(self) -> bool:
        self._explicit.assign(self.near.best)
        return bool(visible_violation(self._explicit.problem.constraints) or self.theirs.breaches)

    def _is_feasible(self, excess: Excess) -> bool:
        """Whether the optimum owes nothing to a broken constraint, beside the excess's margins.

        Where a curved constraint barely meets another, a breach is worth its square root. In a cone
        it can be a higher root, of what is only rounding.
        """
        if self._is_flat or excess.unexcused > _CLEARLY * excess.doubt:
            return not self._of_optimum(SLACK * excess.margins).breaches
        best = self.near.best
        own = np.minimum(self.near.rounding, _EXACT * self._explicit.largest(np.abs(best)))
        return not (self._has_cones or feasibility(self._explicit, best, own, self._tol).breaches)

    def _rounding_at(self, point: np.ndarray, excess: Excess) -> float:
        """That of the rows, and what the objective has more of far along a flat direction."""
        own, theirs = (objective_rounding(self._explicit, at) for at in (point, self.near.best))
        of_rows = np.max(self.near.optimum.row_rounding * (excess.margins > 0))
        return float(_CLEARLY * ((own - _CLEARLY * theirs).clip(0).sum() + of_rows))

    def _is_tied(self, point: np.ndarray, excess: Excess) -> bool:
        """Whether the optimum's gain needs its own values of the entries that agree, too."""
        return self._breaks_more_than_rounding(np.where(excess.margins > 0, self.near.best, point))

    def _breaks_more_than_rounding(self, point: np.ndarray) -> bool:
        return bool(feasibility(self._explicit, point, self.near.rounding, self._tol).breaches)

    def _is_only_nearly_feasible(self) -> bool:
        """Whether Clarabel misses linear rows by more than it need, as on `diff(x, 3) == 0`.

        Such rows are so nearly dependent that the point may be far from all that meet them.
        """
        if self._solver != "CLARABEL" or not self._is_flat:
            return False
        margins = _EXACT * self._explicit.largest(self.near.magnitudes)
        return bool(self._of_optimum(margins).breaches)

    @cached_property
    def _has_cones(self) -> bool:
        constraints = self._explicit.problem.constraints
        return not all(is_equality(c) or is_inequality(c) for c in constraints)

    @cached_property
    def _is_flat(self) -> bool:
        constraints = self._explicit.problem.constraints
        return not self._has_cones and all(c.expr.is_pwl() for c in constraints)
