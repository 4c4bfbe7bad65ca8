"""A balanced cut by projected gradients; or, for any extra terms, one convex step at a time."""

import numpy as np

from cvxprop.core.solution import FIRST_ORDER_TOL, Answer, Certificate, gap_unit
from cvxprop.core.solve.solving import solve
from cvxprop.fastpaths.laplacian import shape_of_targets
from cvxprop.fastpaths.local_optima import StepSolver, register_steps
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.balanced_cut import BalancedCut, CutStep
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.formulations.poisson import Poisson
from cvxprop.labels.values import SoftLabels
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.checks import as_count
from cvxprop.support.errors import SolveError
from cvxprop.support.tasks import progress

_ROUGH = 1e-2  # the tolerance of the stages that only lead to the last
_MOST_STEPS = 500

shortcut(BalancedCut, "shape")(shape_of_targets)
shortcut(CutStep, "shape")(lambda step: step.anchor.shape)


@shortcut(BalancedCut, "objective")
def objective(problem: BalancedCut, x: np.ndarray) -> float:
    """The energy, less the concave term."""
    return _value(problem, x, problem.s)


def _value(problem: BalancedCut, x: np.ndarray, s: float) -> float:
    graph = problem.graph
    return edge_energy(graph.weights, x) - s * np.einsum("i,ij,ij", graph.degrees, x, x)


def _unit(problem: BalancedCut, x: np.ndarray) -> float:
    """The cut itself: the concave term is mostly a constant."""
    return gap_unit(_value(problem, x, 0.0), problem.scale)


@fast_path(BalancedCut, tol=FIRST_ORDER_TOL)
def projected_gradient(
    problem: BalancedCut, tol: float, warm_start: np.ndarray | None = None, max_iter: int = 20_000
) -> Answer:
    """Take two starts through the first stage, and the one with the smaller cut to the end."""
    from cvxprop.numerics.balanced import BalancedDescent  # imports Numba

    s, known, most = problem.s, problem.labeled, as_count(max_iter, "max_iter")
    starts = _starts(problem) if warm_start is None else [warm_start.clip(1e-12, 1)]
    rows = (np.where(known[:, None], problem.targets, start) for start in starts)
    try:
        with ThreadPool() as pool:
            W, sizes = problem.graph.weights, problem.class_sizes
            best, *others = (BalancedDescent(W, X, known, sizes, pool) for X in rows)
            if others:
                for run in (best, *others):
                    run.run(s / 4, _ROUGH, most)
                best = min(best, *others, key=lambda run: _value(problem, run.X, s / 4))
                best.run(s / 2, _ROUGH, most)
            gap = best.run(s, tol / 2, most)
    except FloatingPointError as error:
        raise SolveError(f'Projected gradients failed: {error}. Try solve("steps").') from None
    certificate = Certificate(gap, "gap", _unit(problem, best.X))
    return Answer(best.X, certificate, {"iterations": best.taken, "local": True})


def _starts(problem: BalancedCut) -> list[np.ndarray]:
    """The harmonic function, and the labels of Poisson learning."""
    y = SoftLabels(np.where(problem.labeled[:, None], problem.targets, np.nan))
    smooth, sharp = (solve(method(problem.graph, y), tol=1e-3) for method in (Harmonic, Poisson))
    return [smooth.scores, np.eye(len(problem.classes))[sharp.scores.argmax(axis=1)]]


@fast_path(BalancedCut, tol=FIRST_ORDER_TOL, with_terms=True)
def steps(problem: BalancedCut, tol: float, warm_start: np.ndarray | None = None) -> Answer:
    """Solve each step as any statement is solved: if it is large, by the structured solver."""
    return _linearise(problem, lambda step, *rest: solve(step, None, *rest), tol, warm_start)


def _linearise(
    problem: BalancedCut,
    solve_step: StepSolver,
    tol: float,
    start: np.ndarray | None = None,
) -> Answer:
    """The convex-concave procedure, with each anchor a little ahead of the last answer."""
    s, taken = problem.s, 0
    stages = [(s / 4, _ROUGH), (s / 2, _ROUGH)] * (start is None) + [(s, tol)]
    first = problem.step(np.zeros(problem.targets.shape) if start is None else start)
    last = solve_step(first, max(tol, _ROUGH / 10), start)
    for weight, wanted in stages:
        stage, before, streak = problem.replace(s=weight), last.x, 0
        for _ in progress(range(_MOST_STEPS), "steps"):
            x, unit = last.x, _unit(problem, last.x)
            step = stage.step(x + streak / (streak + 3) * (x - before))
            found, value = solve_step(step, wanted / 20, last), step.objective(x)
            gain, taken = value - found.objective, taken + 1
            if not streak and abs(gain) <= wanted * unit / 2:
                break
            streak = streak + 1 if gain > wanted * unit / 2 else 0
            before, last = x, found
    gap = max(gain, 0.0) + found.certificate if not streak else np.inf
    info = {"iterations": taken, "local": True}
    return Answer(x, Certificate(gap, "gap", unit), info, duals=found.duals)


register_steps(BalancedCut, _linearise)
