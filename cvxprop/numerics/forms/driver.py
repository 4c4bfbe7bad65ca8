"""Minimise a Form: run each method that suits it, check its points, and stop when one will do."""

import math
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter

import numpy as np

from cvxprop.numerics.forms.backends.backend import Backend
from cvxprop.numerics.forms.budget import Budget
from cvxprop.numerics.forms.certificate.convergence import ConvergenceInfo, combined
from cvxprop.numerics.forms.certificate.gap import GapEvaluator
from cvxprop.numerics.forms.certificate.rays import require_bounded
from cvxprop.numerics.forms.certificate.repair import repaired
from cvxprop.numerics.forms.methods.augmented_lagrangian.method import AugmentedLagrangian
from cvxprop.numerics.forms.methods.laplacian_solve import LaplacianSolve, may_be_one_solve
from cvxprop.numerics.forms.methods.method import Check, Context, Method
from cvxprop.numerics.forms.methods.minimum_cuts import MinimumCuts
from cvxprop.numerics.forms.methods.primal_dual.method import FactoredPrimalDual, PrimalDual
from cvxprop.numerics.forms.methods.projection import projected
from cvxprop.numerics.forms.methods.square_roots import SquareRoots
from cvxprop.numerics.forms.methods.starts import cold_start, warm_duals, zero_duals
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals, Iterate
from cvxprop.numerics.forms.model.reordering import Reordering
from cvxprop.numerics.forms.result import Optimum, Progress
from cvxprop.numerics.forms.settings import Settings
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.errors import OverflowedError, SolveError
from cvxprop.support.memory import require_memory
from cvxprop.support.tasks import progress_bar

Callback = Callable[[Progress, np.ndarray], bool]

SETTINGS = Settings()
METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        LaplacianSolve,
        MinimumCuts,
        SquareRoots,
        FactoredPrimalDual,
        AugmentedLagrangian,
        PrimalDual,
    )
}
_FEW_LINKS = 8  # products for each entry; with more, the graph is not worth a look
_BYTES_PER_DUAL, _BYTES_PER_ENTRY = 48, 300
_NOT_FINITE = {
    "time_limit": " before it ran out of time.",
    "stopped": " before the callback stopped it.",
    "inaccurate": ". The problem may be infeasible, with constraints that keep a loss outside its "
    "domain, or may need more steps.",
}


def minimize(
    form: Form,
    tol: float,
    max_iter: int,
    start: np.ndarray | None = None,
    duals: Duals | None = None,
    *,
    deadline: float = math.inf,
    callback: Callback | None = None,
    checks_often: bool = False,
    late_limit: Callable[[], int] | None = None,
) -> Optimum:
    """The best point that `max_iter` steps reach before `perf_counter` reads `deadline`.

    The callback gets each row of the history and its point, and stops the solve by returning True.
    A solve that `checks_often` does so after every advance of a method, and so may end sooner.
    """
    size = _BYTES_PER_DUAL * sum(t.size for t in form.dualised) + _BYTES_PER_ENTRY * form.lower.size
    require_memory(size, "The structured solver", "Use fewer neighbours, or fewer classes.")
    is_large = form.lower.size > SETTINGS.most_unordered_entries
    if reordering := Reordering.of(form) if is_large and not is_one_solve(form) else None:
        form, start = reordering.form, None if start is None else start[reordering.order]
    restored = reordering.restored if reordering else np.asarray
    report = callback and np.errstate(**np.geterr())(lambda row, X: callback(row, restored(X)))
    X = cold_start(form) if start is None else form.settled(start)
    try:
        with np.errstate(all="ignore"), ThreadPool() as pool, progress_bar("steps") as bar:
            evaluator = GapEvaluator(form, tol, X, SETTINGS)  # an overflow shows in its figures
            backend = Backend(evaluator.is_plain, _number_type(evaluator), pool)
            budget = Budget(max_iter, deadline, bar.update, late_limit)
            context = Context(form, SETTINGS, evaluator, backend, budget, start is not None)
            found = _Driver(context, report, checks_often).run(X, duals)
    except OverflowedError as error:
        raise SolveError(f"The structured solver failed: {error}.") from None
    if not np.isfinite(found.best.value):
        reason = _NOT_FINITE.get(found.status, _NOT_FINITE["inaccurate"])
        raise SolveError(
            f"The structured solver found no point where the objective is finite{reason}"
        )
    if not reordering:
        return found
    constraint_duals = reordering.restored_duals(found.best.constraint_duals)
    best = replace(found.best, X=restored(found.x), constraint_duals=constraint_duals)
    return replace(found, best=best, bound_duals=restored(found.bound_duals), reordering=reordering)


def normalized_gap(form: Form, X: np.ndarray, gap: float, tol: float) -> tuple[float, float]:
    """Another solver's gap at this point, and what our own would be relative to."""
    with np.errstate(all="ignore"):
        return GapEvaluator(form, tol, X, SETTINGS).normalize(X, gap)


def is_one_solve(form: Form) -> bool:
    """Whether one Laplacian solve may be all that the Form needs."""
    return may_be_one_solve(form, SETTINGS)


def step_seconds(form: Form) -> float:
    """About how long a primal-dual step takes."""
    parts = 1 + len(form.dualised) + len(form.quadratics) + 3 * len(form.separables)
    slow = (t for t in form.dualised if not (t.atom.has_kernel or t.atom.part_width))
    searches = sum(term.atom.cost * (2e-5 + 1e-8 * term.size) for term in slow)
    if SETTINGS.is_plain(form.work, form.lower.shape[1]):
        return 5e-5 * parts + 1e-8 * form.work + searches
    return 1e-5 * parts + 1e-9 * form.work + searches


def _number_type(evaluator: GapEvaluator) -> type:
    """float32 where it can: on a long path, neighbours differ by less than it resolves."""
    form = evaluator.form
    if evaluator.is_plain or evaluator.tol < SETTINGS.least_float32_tol:
        return float
    graph = form.find_graph() if form.work < _FEW_LINKS * form.lower.size else None
    return float if graph and graph.is_thin else np.float32


class _Driver:
    """One solve. It is over once it has a status."""

    def __init__(self, context: Context, callback: Callback | None, checks_often: bool) -> None:
        self._context, self._callback, self._checks_often = context, callback, checks_often
        self._evaluator, self._tol = context.evaluator, context.evaluator.tol
        self._best: ConvergenceInfo | None = None
        self._previous: ConvergenceInfo | None = None
        self._history: list[Progress] = []
        self._status = ""
        self._repair_below, self._project_after = context.settings.first_repair, 0

    def run(self, X: np.ndarray, earlier: Duals | None) -> Optimum:
        context, form, name = self._context, self._context.form, "warm start"
        tables, self._first_X = self._evaluator.tables, X
        duals = warm_duals(form, tables, X, earlier) if context.is_warm else zero_duals(form, X)
        self._latest, warm = Iterate(X, duals), None
        for kind in map(METHODS.__getitem__, context.settings.methods):
            if context.is_warm and not (kind.is_direct or self._history):
                self._conclude(warm := self._evaluate(self._latest))
            if self._status:
                break
            if self._best and np.isfinite(self._best.value):
                X = self._best.X
            if (method := kind.start(context, Iterate(X, self._latest.duals))) is None:
                continue
            if warm:
                method.resume(warm.gap_ratio(self._tol), warm.scale)
            try:
                self._follow(method)
            except OverflowedError:
                if kind.name == context.settings.methods[-1]:
                    raise
            name = method.name
            del method  # before the next one takes its memory
        best = self._best or self._evaluate(self._latest)
        return Optimum(
            best=best,
            tol=self._tol,
            status=self._status or "inaccurate",
            method=name,
            iterations=context.budget.taken,
            history=tuple(self._history),
            bound_duals=self._evaluator.bound_duals(best),
            duals=self._latest.duals,
        )

    def _follow(self, method: Method) -> None:
        """Until the solve is over, or the method gives up."""
        budget = self._context.budget
        while not self._status:
            asked, gap_ratio = method.advance(), np.inf
            if asked is Check.GAP or self._checks_often or not budget.left:
                info = self._evaluate(method.iterate())
                if (asked is Check.GAP or not budget.left) and not method.is_direct:
                    gap_ratio = self._try_to_finish(method, info)
            elif asked is Check.SCALE:
                info = self._evaluator.evaluate(method.iterate().X, None)
            else:
                continue
            if self._status:
                budget.spend(method.steps)
            self._conclude(info)
            if self._status or asked is Check.NOTHING:
                continue
            if not method.adapt(gap_ratio, info.scale):
                return

    def _evaluate(self, iterate: Iterate) -> ConvergenceInfo:
        """Find the iterate's gap, and keep what is best of it."""
        if not np.isfinite(iterate.X).all():
            raise OverflowedError("its iterates overflowed")
        self._latest = iterate
        self._keep(info := self._evaluator.evaluate(*iterate))
        return info

    def _keep(self, info: ConvergenceInfo) -> None:
        self._best = combined(self._best, info, self._tol) if self._best else info
        if self._best.meets(self._tol):
            self._status = "optimal"

    def _try_to_finish(self, method: Method, info: ConvergenceInfo) -> float:
        """Mend the point's feasibility and its duals. Say how many times too large its gap is."""
        context, tol, duals = self._context, self._tol, self._latest.duals
        gap_ratio, previous, self._previous = info.gap_ratio(tol), self._previous, info
        if self._status or context.budget.is_late:
            return gap_ratio
        if not info.is_feasible(tol) and context.budget.taken >= self._project_after:
            is_lasting = previous and info.violation > max(previous.violation / 1.2, 1e-3)
            if gap_ratio <= 1 or is_lasting or self._may_repair(info, gap_ratio):
                self._project_after = int(1.3 * context.budget.taken)
                if (nearest := projected(context, info.X, method.inverse_steps())) is not None:
                    info = self._evaluate(Iterate(nearest, duals))
        if info.residual_gap and info.is_feasible(tol) and not self._status:
            is_growing = not previous or np.abs(info.X).max() > 1.05 * np.abs(previous.X).max()
            if is_growing and not self._evaluator.has_floor:
                origin = previous.X if previous else self._first_X
                require_bounded(context.form, info.X, info.X - origin)
            if self._may_repair(info, gap_ratio):
                penalties, last = method.penalties(), context.settings.last_repair
                self._keep(repaired(self._evaluator, info, duals, penalties, context.backend.pool))
                if gap_ratio <= last:
                    self._status = self._status or "inaccurate"
                self._repair_below = max(gap_ratio / 5, last)
            gap_ratio /= self._repair_below
        return max(gap_ratio, 1.5)

    def _may_repair(self, info: ConvergenceInfo, gap_ratio: float) -> bool:
        """Whether only the duals' residual keeps the gap open, and that is small enough to mend."""
        is_rest_closed = info.partial_gap <= self._tol * info.scale
        return bool(info.residual_gap and is_rest_closed and gap_ratio <= self._repair_below)

    def _conclude(self, info: ConvergenceInfo) -> None:
        """Add a row to the history, and stop if the callback or the budget says so."""
        budget, best = self._context.budget, self._best or info
        objective = best.value + self._context.form.constant
        bound = objective - best.gap if np.isfinite(best.gap + objective) else -np.inf
        self._history.append(
            Progress(budget.taken, perf_counter(), objective, bound, best.violation)
        )
        is_stopped = self._callback is not None and self._callback(self._history[-1], best.X)
        if is_stopped and not self._status:
            self._status = "stopped"
        elif self._best and not budget.left and not self._status:
            self._status = "time_limit" if budget.is_late else "iteration_limit"
