"""Minimise a Form: choose a method, review its points, and stop when one will do."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxprop.numerics.forms.certificate.convergence import Duals, Review, combined
from cvxprop.numerics.forms.certificate.gap import Judge
from cvxprop.numerics.forms.certificate.rays import require_bounded
from cvxprop.numerics.forms.certificate.repair import repaired
from cvxprop.numerics.forms.methods.iterates import Iterates
from cvxprop.numerics.forms.methods.laplacian_solve import may_be_one_solve, solve_quadratic
from cvxprop.numerics.forms.methods.minimum_cuts import solve_by_cuts
from cvxprop.numerics.forms.methods.primal_dual import PrimalDual
from cvxprop.numerics.forms.methods.projection import projected
from cvxprop.numerics.forms.methods.starts import first_point, no_duals, warm_duals
from cvxprop.numerics.forms.methods.suitability import suits_multipliers
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.reordering import Reordering
from cvxprop.numerics.result import Result
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.errors import SolveError
from cvxprop.support.memory import require_memory
from cvxprop.support.tasks import progress_bar

if TYPE_CHECKING:
    from cvxprop.numerics.forms.methods.augmented_lagrangian import Multipliers

_REMEASURED = 1e-5  # of the lag at which the unit was taken: by then it may be out of date
_MOST_CLOSINGS = 10
_FLOAT32_TOL = 2e-5
_FEW_LINKS = 8  # products for each entry; with more, the graph is not worth a look
_REVIEW_GROWTH = 2.5  # a review is due when the steps taken have grown by this factor
_FUTILE = 15.0  # steps that shrink so much without a better gap are on too rough a model
_FIRST_REPAIR, _LAST_REPAIR = 30.0, 0.05  # the local gaps, in tolerances, between which to try
_BYTES_PER_DUAL, _BYTES_PER_ENTRY = 48, 300


@dataclass(frozen=True, kw_only=True)
class Optimum(Result):
    """A result for a tolerance, with its review, and the force of the box on each entry.

    The `duals` are in the solver's own order, and good only for starting it again.
    """

    tol: float
    review: Review
    reactions: np.ndarray
    duals: Duals


def minimize(
    form: Form,
    tol: float,
    max_iter: int,
    start: np.ndarray | None = None,
    duals: Duals | None = None,
) -> Optimum:
    """The best point that `max_iter` steps reach; its review says whether it meets `tol`."""
    needed = (
        _BYTES_PER_DUAL * sum(t.size for t in form.dualised) + _BYTES_PER_ENTRY * form.lower.size
    )
    require_memory(needed, "The structured solver", "Use fewer neighbours, or fewer classes.")
    reordering = None if may_be_one_solve(form) else Reordering.of(form)
    if reordering:
        form, start = reordering.form, None if start is None else start[reordering.order]
    X = first_point(form) if start is None else form.settled(start)
    try:
        with np.errstate(all="ignore"), ThreadPool() as pool:  # an overflow shows in the review
            search = _Search(Judge(form, tol, X), pool)
            info = search.run(X, start is not None, duals, max_iter)
            best, reactions = search.best, search.judge.reactions(search.best)
    except FloatingPointError as error:
        raise SolveError(f"The structured solver failed: {error}.") from None
    if not np.isfinite(best.value):
        raise SolveError(
            "The structured solver found no point where the objective is finite. "
            "The problem may be infeasible, with constraints that keep a loss outside its domain."
        )
    if reordering:
        multipliers = reordering.restored_multipliers(best.multipliers)
        best = replace(best, X=reordering.restored(best.X), multipliers=multipliers)
        reactions = reordering.restored(reactions)
    return Optimum(
        best.X, best.gap, info, tol=tol, review=best, reactions=reactions, duals=search.duals
    )


def _number_type(form: Form, tol: float) -> type:
    """float32 where it can: on a long path, neighbours differ by less than it resolves."""
    if form.is_small or tol < _FLOAT32_TOL:
        return float
    graph = form.find_graph() if form.work < _FEW_LINKS * form.lower.size else None
    return float if graph and graph.is_thin else np.float32


class _Search:
    """One solve, and the `best` that it knows."""

    best: Review
    duals: Duals

    def __init__(self, judge: Judge, pool: ThreadPool) -> None:
        self.judge, self._form, self._tol, self._pool = judge, judge.form, judge.tol, pool
        self._earlier: Review | None = None
        self._repair_below, self._project_after = _FIRST_REPAIR, 0

    def run(
        self, X: np.ndarray, warm: bool, earlier: Duals | None, max_iter: int
    ) -> Mapping[str, Any]:
        form, judge = self._form, self.judge
        accuracy = max(self._tol / 10, 1e-13)
        solved = judge.energy and solve_quadratic(form, judge.energy, accuracy, X if warm else None)
        if solved:
            X, duals, info = solved[0].x, solved[1], solved[0].info
        elif cut := solve_by_cuts(form, self._pool):
            (X, duals), info = cut, {"method": "minimum cuts", "iterations": 0}
        else:
            duals, info = (
                warm_duals(judge, X, earlier) if warm else no_duals(form, X),
                {"iterations": 0},
            )
        self.duals, self._start = duals, X
        if solved or cut or warm:
            if self._keep(judge.review(X, duals)):
                return info
            X = self.best.X
        dtype, taken = _number_type(form, self._tol), 0
        if max_iter > 1 and suits_multipliers(form, judge.tables, X):
            taken, is_done = self._descend((X, duals), dtype, max_iter)
            if is_done:
                return {"method": "multipliers", "iterations": taken}
            if hasattr(self, "best") and np.isfinite(self.best.value):
                X, duals = self.best.X, self.duals
        run = PrimalDual(form, judge.tables, (X, duals), dtype, self._pool)
        self._iterate(run, max(max_iter - taken, 1))
        return {"iterations": taken + run.taken}

    def _descend(
        self, start: tuple[np.ndarray, Duals], dtype: type, max_iter: int
    ) -> tuple[int, bool]:
        """Rounds of multipliers, while they make headway: the steps, and whether that is all."""
        from cvxprop.numerics.forms.methods.augmented_lagrangian import Multipliers  # imports Numba

        judge, run = self.judge, Multipliers(self.judge, start, dtype, self._pool)
        allowed, balanced, measured_at = 0.0, np.inf, 0.0
        lags, shortfalls = [np.inf] * 4, [np.inf] * 2
        with progress_bar("multipliers") as bar, suppress(FloatingPointError):
            while True:
                was_closing = run.run_round(max_iter, allowed, balanced, bar.update)
                if not was_closing and run.lag < max(lags[-4:]) / 2 and run.taken < max_iter:
                    if not measured_at or run.lag < allowed < _REMEASURED * measured_at:
                        allowed, measured_at = self._tol * judge.unit_at(run.X), run.lag
                        # With a graph's energy, the bound is of second order in the forces.
                        balanced = np.inf if judge.energy else 0.75 * allowed
                    lags.append(run.lag)
                    continue
                shortfall = self._review(run, run.taken, last=True)
                if shortfall <= 1 or run.taken >= max_iter:
                    return run.taken, True
                if not (was_closing and shortfall < max(shortfalls[-2:]) / 2 + 1):
                    break
                shortfalls.append(shortfall)
                allowed, lags = allowed / min(shortfall, 10), [np.inf] * 4
                balanced = min(balanced, run.imbalance / min(shortfall, 10))
                if len(shortfalls) > _MOST_CLOSINGS:
                    break
        return run.taken, False

    def _iterate(self, run: PrimalDual, max_iter: int) -> None:
        """A review costs many steps, so the steps' length says when one may succeed."""
        enough, reviewed_at, closest, length_then = 0.0, 0, np.inf, 0.0
        with progress_bar("primal-dual") as bar:
            while True:
                run.run_epoch(max_iter, enough, bar.update)
                overdue = run.taken >= min(_REVIEW_GROWTH * reviewed_at + 40, max_iter)
                if run.length > 1.5 * enough and not overdue and not run.is_stuck:
                    continue
                version, reviewed_at = self.judge.tables.version, run.taken
                shortfall = self._review(
                    run.iterates, run.taken, last=run.taken >= max_iter or run.is_stuck
                )
                if shortfall <= 1 or run.taken >= max_iter:
                    return
                if shortfall < closest / 2 or version != self.judge.tables.version:
                    closest, length_then = shortfall, run.length
                elif run.is_stuck or run.length < length_then / _FUTILE:
                    if run.refine():
                        closest = np.inf
                    elif run.is_stuck:
                        return
                enough = 1.1 * run.length / shortfall
                gap = self.best.local_gap / max(self.best.unit, 1e-300)
                bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)

    def _review(self, iterates: "Iterates | Multipliers", taken: int, *, last: bool) -> float:
        """Try to finish from the run's point, and say how many times too long its steps are."""
        form, judge, tol = self._form, self.judge, self._tol
        X, duals = iterates.point()
        self.duals = duals
        if not np.isfinite(X).all():
            raise FloatingPointError("its iterates overflowed")
        allowed = tol * self._earlier.unit if self._earlier and not last else 0.0
        if allowed and (shortfall := judge.least_gap(X, duals) / allowed) > 1:
            return max(1.2 * shortfall, 1.5)
        review = judge.review(X, duals)
        if self._keep(review):
            return 0.0
        shortfall = review.gap_shortfall(tol)
        earlier, self._earlier = self._earlier, review
        if not review.is_feasible(tol) and taken >= self._project_after:
            lasting = (
                earlier is not None
                and review.violation > earlier.violation / 1.2
                and review.violation > 1e-3
            )
            if shortfall <= 1 or lasting:
                self._project_after = int(1.3 * taken)
                nearest = projected(form, review.X, iterates.inertia, tol, taken + 100, self._pool)
                if nearest is not None:
                    review = judge.review(nearest, duals)
                    if self._keep(review):
                        return 0.0
        if review.excess_gap and review.is_feasible(tol):
            if earlier is None or np.abs(review.X).max() > 1.05 * np.abs(earlier.X).max():
                require_bounded(form, review.X, review.X - (earlier.X if earlier else self._start))
            if shortfall <= self._repair_below and review.inner_gap <= tol * review.unit:
                mended = repaired(judge, review, duals, iterates.stiffness, self._pool)
                if self._keep(mended) or shortfall <= _LAST_REPAIR:
                    return 0.0
                self._repair_below = max(shortfall / 5, _LAST_REPAIR)
            shortfall /= self._repair_below
        return max(shortfall, 1.5)

    def _keep(self, review: Review) -> bool:
        """Note a review, and say whether the best point will do now."""
        self.best = combined(self.best, review, self._tol) if hasattr(self, "best") else review
        return self.best.meets(self._tol)
