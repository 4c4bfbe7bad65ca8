"""Fast paths derived from the user's losses alone, and the exact one for the minimum cut."""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxprop.compiler import Compiled
from cvxprop.core.solution import FIRST_ORDER_TOL, Answer, Certificate, gap_unit
from cvxprop.core.solve.structured import reading_of, structured
from cvxprop.core.statement import remembered, statement_of
from cvxprop.fastpaths.laplacian import shape_of_targets, solve_for_targets
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.min_cut import MinCut
from cvxprop.formulations.propagation import Propagation, present_weights
from cvxprop.labels.targets import per_entry
from cvxprop.numerics.blocks import by_blocks
from cvxprop.numerics.cuts import minimum_cuts
from cvxprop.numerics.forms import Form
from cvxprop.numerics.forms.atoms.euclidean_norm import EuclideanNorm
from cvxprop.numerics.structure import inverse_roots
from cvxprop.support.errors import InfeasibleError, SolveError

_ROUNDING = 1e-12

shortcut(Propagation, "shape")(shape_of_targets)


def _form(problem: Propagation) -> Form | None:
    compiled = reading_of(problem)
    return compiled.form if isinstance(compiled, Compiled) else None


def _quadratic_pull(problem: Propagation) -> np.ndarray | None:
    """Each node's weight of `(F - Y)^2` relative to `d^2`, if the losses are of that form."""
    form, graph = _form(problem), problem.graph
    if form is None or form.dualised or form.separables or form.linear.any():
        return None
    if len(form.quadratics) != (graph.n_edges > 0):
        return None
    weight, curvature = 1.0, form.curvature
    for quadratic in form.quadratics:
        laplacian = graph.laplacian(normalized=problem.normalized)
        weight = quadratic.matrix.trace() / laplacian.trace()
        misfit = np.abs((quadratic.matrix - weight * laplacian).data).max(initial=0.0)
        if (
            quadratic.flat
            or np.ptp(quadratic.weights)
            or misfit > _ROUNDING * quadratic.matrix.data.max()
        ):
            return None
    shares = (problem.fitted.T * (weights := present_weights(problem))).T / weights.max()
    pull = curvature.max() / shares.max() * shares
    plain = (np.abs(curvature - per_entry(pull)) <= _ROUNDING * per_entry(pull)).all()
    misses = np.abs((form.centre - problem.fitted_targets)[curvature > 0])
    centred = misses.max(initial=0.0) <= _ROUNDING * np.abs(problem.target_range).max()
    return pull / weight if plain and centred and (pull.any() or not problem.label_loss) else None


def _needs_plain_squares(problem: Propagation) -> str | None:
    if remembered(problem, "pull", lambda: _quadratic_pull(problem)) is None:
        return "the losses are not multiples of the plain squared differences"
    bounds, low, high = problem.bounds, problem.target_range.min(), problem.target_range.max()
    if bounds and (problem.normalized or bounds[0] > low or bounds[1] < high):
        return "the bounds may bind"
    return None


def plain_pull(problem: Propagation) -> np.ndarray | None:
    """Each node's pull to its target, if the problem is one Laplacian system."""
    if _needs_plain_squares(problem):
        return None
    return remembered(problem, "pull", lambda: _quadratic_pull(problem))


@fast_path(Propagation, applies=_needs_plain_squares)
def laplacian(
    problem: Propagation,
    tol: float,
    warm_start: np.ndarray | None = None,
    method: str = "auto",
    n_jobs: int | None = None,
) -> Answer:
    """With squared losses, the optimum is one Laplacian solve."""
    form, pull = _form(problem), plain_pull(problem)
    assert form is not None
    assert pull is not None
    scales = inverse_roots(problem.graph.degrees) if problem.normalized else None
    anchors = problem.fitted_targets
    if problem.unreached.any():
        anchors = np.where(per_entry(problem.unreached), problem.boundary_values, anchors)
    held = (problem.boundary, pull)
    answer = solve_for_targets(problem, held, anchors, tol, warm_start, method, n_jobs, scales)
    F = answer.x if problem.bounds is None else answer.x.clip(*problem.bounds)
    return replace(answer, x=F, objective=form.objective(F))


def _needs_plain_losses(problem: Propagation) -> str | None:
    """Where the structured solver is the default at any size. The rest go by their size."""
    if (form := _form(problem)) is None:
        reading = reading_of(problem)
        return str(reading).rstrip(".") if isinstance(reading, Exception) else "a loss is of a sum"
    if problem.bounds is None:
        return "it needs bounds"
    if not problem.graph.n_edges:
        return "the graph has no edges"
    for term in form.terms:
        argument, domain = term.argument, term.atom.domain
        is_plain = term.atom.is_elementwise or isinstance(term.atom, EuclideanNorm)
        if argument.flat or argument.mixes_columns or not is_plain:
            return "a loss is not elementwise, nor the 2-norm of a row"
        if (
            argument.shape[0] == problem.graph.n_edges
            and len(argument.offset) > 1
            and problem.label_loss is None
        ):
            return "edge_loss has constants that differ between edges"
        low, high = argument.reach(*problem.bounds)
        if low < domain[0] or high > domain[1]:
            return f"a loss is infinite on part of its range, from {low:g} to {high:g}"
    return None


fast_path(Propagation, name="primal_dual", applies=_needs_plain_losses, tol=FIRST_ORDER_TOL)(
    structured
)


@fast_path(MinCut)
def max_flow(problem: MinCut, n_jobs: int | None = None) -> Answer:
    """One maximum flow per class. The flows' values certify the cuts."""
    two, weights = len(problem.classes) == 2, problem.graph.weights
    sides = problem.targets[:, 1:] if two else problem.targets
    cuts = by_blocks(partial(minimum_cuts, weights, problem.labeled), [sides], n_jobs)
    # With two classes one cut serves both columns, and leaves no node on neither side.
    F = np.hstack([1 - cuts.x, cuts.x]) if two else cuts.x
    F[problem.unreached] = problem.shares
    gap, value = ((1 + two) * cuts.info[name] for name in ("gap", "value"))
    return Answer(F, Certificate(gap, "gap", gap_unit(value, problem.scale)), objective=value)


@shortcut(Propagation, "hint")
def likely_cause(problem: Propagation, error: SolveError) -> str:
    """Why a generic solve failed, in the user's own terms."""
    if not problem.extra_terms and statement_of(problem).problem.objective.expr.domain:
        losses = "edge_loss" if problem.label_loss is None else "edge_loss or label_loss"
        return (
            f"Your {losses} may be infinite where the labels force it to be evaluated. "
            "For a power of a difference, take cp.abs first."
        )
    unbounded = not isinstance(error, InfeasibleError) and problem.bounds is None
    return "Check that your losses are bounded below." * unbounded
