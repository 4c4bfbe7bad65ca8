"""Take candidates through ever better optima of one problem, until each has its verdict."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.problem import Problem
from cvxprop.core.solve.assess import auxiliary_values
from cvxprop.core.solve.points import auxiliaries_at, unrelaxed_statement
from cvxprop.core.solve.structured import STRUCTURED
from cvxprop.support.errors import InfeasibleError, SolveError
from cvxprop.verification.reference.optima import Optimum, Program
from cvxprop.verification.reference.references import References, route_for
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.verdict.candidates import Candidate
from cvxprop.verification.verdict.comparison import Comparison, Verdict
from cvxprop.verification.verdict.feasibility import Feasibility
from cvxprop.verification.verdict.neighbourhood import SLACK, Neighbourhood


@dataclass(frozen=True)
class Verification:
    """A verdict, and what it rests on. The `point` is complete unless it is infeasible."""

    verdict: Verdict
    given: np.ndarray
    point: np.ndarray
    feasibility: Feasibility
    optimum: Optimum
    comparison: Comparison


def _uncertainty(found: Verification) -> tuple[bool, float]:
    return bool(found.comparison.theirs.breaches), float(np.sum(found.optimum.gaps))


class Verifier:
    """The optima are shared by all candidates, and found near the `first`."""

    def __init__(self, problem: Problem[Any], solver: str, first: Candidate) -> None:
        self.problem, self._asked, self._first = problem, solver, first
        self._solver = route_for(problem, solver)

    @property
    def advice(self) -> str:
        """What to tell the user about the choice of solver."""
        if self._solver != self._asked:
            return 'The generic solver would take many minutes, so this used solver="structured".'
        return self.references.advice

    @cached_property
    def explicit(self) -> Explicit:
        """The statement that points are checked against."""
        return Explicit(
            unrelaxed_statement(self.problem, self._first.x), self.problem.variable_offset
        )

    @cached_property
    def references(self) -> References:
        """The optima."""
        near, tol = self._given(self._first), self._first.standard.tol
        return References(self.problem, self.explicit, self._solver, tol, near)

    def verify(self, candidate: Candidate) -> Verification:
        """The first final verdict, or else the best. With no optimum, the solver's error."""
        given = self._given(candidate)
        found: list[Verification] = []
        for optimum in self.references:
            found.append(new := self._against(optimum, candidate, given))
            is_failed = new.verdict.is_final and new.verdict.word == "fail"
            last = new if is_failed else min(found[::-1], key=_uncertainty)
            # A first solve can miss small terms. The second is centred on it, and finds them.
            if is_failed or (last.verdict.is_final and (found[1:] or self._solver != "generic")):
                break
        if last.verdict.word == "inconclusive" and not last.verdict.is_final:
            last = next(self._with_settled_entries(last.comparison, candidate, given), last)
        # A gap can cover too little, but a better point is a proof.
        if last.verdict.word == "pass" and (second := self.references.second_opinion):
            other = self._against(second, candidate, last.point)
            has_own_sizes = second.solver == STRUCTURED.name and not second.is_rough
            is_rejected = other.verdict.is_final and other.verdict.word != "pass"
            if other.verdict.is_beaten or (has_own_sizes and is_rejected):
                return replace(other, given=given)
        asked = found[0].optimum
        if self._solver.upper() == asked.solver != last.optimum.solver and (
            self._is_optimal(asked.point, last.comparison)
        ):
            return replace(last, optimum=asked)
        return last

    def _with_settled_entries(
        self, comparison: Comparison, candidate: Candidate, given: np.ndarray
    ) -> Iterator[Verification]:
        """Verdicts against optima that hold the entries which agree, rounding and all."""
        settled = comparison.settled(given)
        held = np.where(settled, given, comparison.near.best)
        for optimum in self.references.around(held, settled):
            found = self._against(optimum, candidate, given)
            gap, word = abs(found.comparison.near.gap(found.point)), found.verdict.word
            # The constraints were judged before, by an optimum that took up no one's rounding.
            is_worse = word == "fail" and not found.feasibility.breaches
            if word == "pass" or (is_worse and gap >= comparison.shifted_by(given, settled)):
                yield found

    def _is_optimal(self, point: np.ndarray, comparison: Comparison) -> bool:
        point = comparison.near.inside_domain(point)
        found = comparison.feasibility(point)
        return not found.breaches and comparison.verdict(point, found.strain).word == "pass"

    def _given(self, candidate: Candidate) -> np.ndarray:
        """The candidate as a point, with NaN for what is left to be minimised over."""
        statement, values = self.explicit.statement, dict(candidate.others)
        if candidate.x is not None:
            known = {} if values else auxiliaries_at(self.problem, candidate.x)
            values |= auxiliary_values(statement, known) | {statement.x: candidate.x}
        return self.explicit.point(values)

    def _against(self, optimum: Optimum, candidate: Candidate, given: np.ndarray) -> Verification:
        units = self.references.units_at(optimum.point)
        comparison = Comparison(Neighbourhood(self.explicit, optimum, units, candidate.standard))
        feasibility, point = comparison.feasibility(given), given
        # A hair outside an atom's domain, a constraint has no value.
        if not np.isnan(given).any() and all(b.violation == math.inf for b in feasibility.breaches):
            inside = comparison.near.inside_domain(given)
            if inside is not given and not comparison.near.is_past_a_pole(given, inside):
                point, feasibility = inside, comparison.feasibility(inside)

        def concluded(verdict: Verdict, point: np.ndarray = given) -> Verification:
            return Verification(verdict, given, point, feasibility, optimum, comparison)

        if feasibility.breaches:
            lines = list(dict.fromkeys(map(str, feasibility.breaches)))  # atoms share domains
            broken = Verdict("fail", "\n".join(lines[:3]), True)
            return concluded(comparison.if_only_rounding(given, feasibility) or broken)
        if not np.isnan(given).any():
            return concluded(comparison.verdict(point, feasibility.strain), point)
        try:
            return concluded(*self._with_the_rest(given, comparison))
        except InfeasibleError:
            reason = "It is infeasible: no values of the other variables meet the constraints."
            return concluded(Verdict("fail", reason, is_final=True))
        except SolveError as error:
            reason = f"The other variables could not be minimised over. {error}"
            return concluded(Verdict("inconclusive", reason))

    def _with_the_rest(
        self, given: np.ndarray, comparison: Comparison
    ) -> tuple[Verdict, np.ndarray]:
        """The verdict on the best completion. A failure needs that to be known well enough."""
        verdict, point = Verdict("inconclusive", "The other variables could not be found."), given
        # Unstable dynamics blow up the rounding in controls, so a near point gets its margins too.
        near = comparison.near
        is_far = (SLACK * np.abs(given - near.best) > near.margins(given)).any()
        for rest in self._completions(given, comparison):
            completed = near.inside_domain(rest.point)
            if (found := comparison.feasibility(completed)).breaches:
                continue
            point, verdict = completed, comparison.verdict(completed, found.strain)
            if verdict.word != "fail":
                break
            gap, doubt = near.gap(point), np.sum(rest.gaps) / SLACK
            # A rough optimum gives no sizes by which to round the others back into a domain.
            is_sure = not near.optimum.is_rough
            if math.isfinite(gap):
                is_sure = doubt + near.bend(point, np.isnan(given)) < abs(gap)
            if not is_sure:
                verdict = Verdict("inconclusive", "The other variables were found too roughly.")
            elif is_far:
                break
        return verdict, point

    def _completions(self, given: np.ndarray, comparison: Comparison) -> Iterator[Optimum]:
        explicit, held = self.explicit, ~np.isnan(given)
        near = np.where(held, given, comparison.near.best)
        with suppress(SolveError):
            yield from Program(explicit, near, held).optima()
        # Rounding can leave an equality that ties the variables together with no solution.
        with suppress(SolveError):
            yield from self._within(near, held, 0.1 * comparison.near.margins(given)).optima()
        yield from self._within(near, held, comparison.near.margins(given)).optima()

    def _within(self, near: np.ndarray, held: np.ndarray, moves: np.ndarray) -> Program:
        """The statement, with the `held` variables kept within these moves."""
        explicit = self.explicit
        within = [
            cp.abs((v - near[at].reshape(v.shape)) / moves[at].reshape(v.shape)) <= 1
            for v, at in zip(explicit.variables, explicit.places, strict=True)
            if held[at].all()
        ]
        return Program(explicit, near, constraints=tuple(within))
