"""One point against one optimum: it passes, it fails, or that optimum cannot tell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvxprop.verification.reference.optima import Optimum
from cvxprop.verification.reference.parts import Blocks
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.verdict.allowance import FLOOR, Landscape
from cvxprop.verification.verdict.feasibility import Feasibility, feasibility

_SLACK = 1e-2  # a strain below which a point counts as feasible outright
_TOO_GOOD = 10.0  # allowances by which a point may beat the optimum


@dataclass(frozen=True)
class Standard:
    """What a candidate is held to.

    A solver promises its tolerance for its answer `as_a_whole`, and not for each independent part
    or small entry. Its gap is relative to a unit of its own, the `least_variation`.
    """

    tol: float
    as_a_whole: bool = False
    least_variation: float = 0.0


@dataclass(frozen=True)
class Verdict:
    """The `word`, and why. A `narrow` pass has used the allowance twice: once for the reference."""

    word: str
    reason: str = ""
    narrow: bool = False

    @property
    def is_final(self) -> bool:
        """Whether no better optimum could change it."""
        return self.word != "inconclusive" and not self.narrow


class Comparison:
    """Judges points by the objective around one optimum."""

    def __init__(
        self, explicit: Explicit, optimum: Optimum, blocks: Blocks, standard: Standard
    ) -> None:
        self._explicit, self._optimum, self._blocks = explicit, optimum, blocks
        self._standard = standard
        sizes = optimum.point - explicit.origins
        self._scales, self._zero = blocks.scales(sizes, by_entry=not standard.as_a_whole)
        small = self._zero | standard.as_a_whole
        self.floors = np.where(small, self._scales, FLOOR * self._scales)
        self.noise = 1e-5 * explicit.x(self._scales).max()
        self.best = self.inside_domain(optimum.point)

    def feasibility(self, point: np.ndarray) -> Feasibility:
        """Of a point, which may have NaN for some variables."""
        standard = self._standard
        return feasibility(
            self._explicit,
            point,
            self._optimum.point,
            self.floors,
            standard.tol,
            floors_everywhere=standard.as_a_whole,
        )

    def inside_domain(self, point: np.ndarray) -> np.ndarray:
        """The point, or one next to it where the objective is finite, if there is one."""
        near = (p for p in self._neighbours(point) if np.isfinite(self._explicit.values(p)).all())
        return next(near, point)

    def verdict(self, point: np.ndarray, strain: float) -> Verdict:
        """On a complete point, which strains its conditions by no more than is allowed."""
        if not np.isfinite(self._explicit.values(point)).all():
            return Verdict("fail", "It is outside the domain of the objective.")
        theirs = self.feasibility(self.best)
        if theirs.breaches or not np.isfinite(self._explicit.values(self.best)).all():
            return Verdict("inconclusive", f"The answer of {self._optimum.solver} is infeasible.")
        whole = self._standard.as_a_whole
        parts = [np.ones(len(point), dtype=bool)] if whole else self._blocks.parts(self._scales)
        verdicts = [self._on_part(point, part, strain, theirs.strain) for part in parts]
        return min(verdicts, key=lambda v: (v.word != "fail", v.word == "pass", not v.narrow))

    def is_flat_towards(self, point: np.ndarray) -> bool:
        """Whether the objective is constant from the optimum to this point."""
        around = self._landscape(self.best, np.ones(len(point), dtype=bool))
        move = point - self.best
        allowed = around.allowances(min(self._standard.tol, 1e-6), move)[1]
        if abs(around.rise(move)) > _SLACK * allowed + around.rounding():
            return False
        if self._explicit.objective.is_pwl():
            return True
        move = np.where(np.abs(move) > 1e-6 * np.abs(move).max(), move, 0.0)
        other = move * np.random.default_rng(0).uniform(-1, 1, len(move))
        return around.bend(move) <= 1e-13 * around.bend(other)

    def _on_part(
        self, point: np.ndarray, part: np.ndarray, strain: float, their_strain: float
    ) -> Verdict:
        explicit, standard, move = self._explicit, self._standard, point - self.best
        around = self._landscape(self.best, part)
        gap = around.rise(move)
        doubt = self._optimum.gap_in(np.unique(self._blocks.solved[part]))
        if explicit.summands.are_nonnegative:
            doubt = min(doubt, around.height)
        if gap < 0:
            around = self._landscape(np.where(part, point, self.best), part)
            move = -move
        allowed, resolution = around.allowances(standard.tol, move, standard.least_variation)

        if gap - (doubt if their_strain > _SLACK else 0.0) > allowed:
            where = self._names(part) if not part.all() else ""
            reason = f"Its objective is worse by {gap:.2g}{where}; {allowed:.2g} is allowed."
            return Verdict("fail", reason)
        solver = self._optimum.solver
        if gap + doubt < -_TOO_GOOD * resolution:
            if strain > _SLACK:
                reason = f"It is infeasible: it gains {-gap:.2g} by breaking a constraint slightly."
                return Verdict("fail", reason)
            return Verdict("inconclusive", f"It beats {solver} by {-gap:.2g}; try solver=.")
        if gap <= allowed and min(doubt, gap + doubt) <= max(allowed, _SLACK * resolution):
            return Verdict("pass", narrow=gap + doubt > allowed)
        known = f"only to {doubt:.2g}" if math.isfinite(doubt) else "with no bound"
        reason = f"{solver} finds the optimum {known}, and {allowed:.2g} is allowed."
        return Verdict("inconclusive", f"{reason} Try a larger tol=, or another solver=.")

    def _landscape(self, centre: np.ndarray, part: np.ndarray) -> Landscape:
        return Landscape(self._explicit, centre, part, self._scales, self._zero)

    def _names(self, part: np.ndarray) -> str:
        pairs = zip(self._explicit.variables, self._explicit.places, strict=True)
        names = [
            ("" if part[places].all() else "some of ") + variable.name()
            for variable, places in pairs
            if part[places].any()
        ]
        return f" in the terms of {', '.join(names[:3])}"

    def _neighbours(self, point: np.ndarray) -> Iterator[np.ndarray]:
        """Rounding puts entries that are a hair from 0 or 1 exactly there."""
        yield point
        decades = 10.0 ** np.round(np.log10(self._scales))
        for hair in np.geomspace(1e-14, max(1e-2 * self._standard.tol, 1e-8), 4):
            step = decades * 10.0 ** np.ceil(np.log10(hair))
            yield np.where(np.abs(point) < step, 0.0, point)
            yield np.where(np.abs(point) < step, np.abs(point), point)
            yield np.round(point / step) * step
            yield point + (self._optimum.point - point).clip(-step, step)
