"""What the fast paths that are one Laplacian solve have in common."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cvxprop.core.solution import Answer, Certificate
from cvxprop.graphs.graph import structure_of
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.labels.targets import per_entry
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.laplacian.walk import ROUNDING
from cvxprop.numerics.result import Result

_REFINED = 1e-9
_LEAST_UNIT = 1e-9  # of the values' magnitude, since float64 cannot hold them much more finely


def shape_of_targets(problem: Any) -> tuple[int, ...]:
    """The shape of an `x` that has a row per node and a column per class."""
    return problem.targets.shape


def columns_alike(labeled: np.ndarray) -> Iterator[tuple[Any, int]]:
    """Each set of columns that have the same gaps, and the first of them."""
    if labeled.ndim == 1:
        yield slice(None), 0
        return
    gaps = [np.packbits(column).tobytes() for column in labeled.T]
    for pattern in dict.fromkeys(gaps):
        yield np.array([other == pattern for other in gaps]), gaps.index(pattern)


def solve_for_targets(
    problem: GraphProblem,
    held: tuple[np.ndarray, np.ndarray],
    anchors: np.ndarray,
    tol: float,
    start: np.ndarray | None,
    method: str,
    n_jobs: int | None,
    scales: np.ndarray | None = None,
) -> Answer:
    """Solve a `DirichletProblem` that is `held` by a boundary and a pull, in the targets' units.

    Without `scales`, each entry is a weighted mean of the anchors, and lies in their range.
    """
    (low, high), (boundary, pull) = problem.target_range, map(per_entry, held)

    def minimize(anchors: np.ndarray, tol: float, start: np.ndarray | None) -> Result:
        groups, results = list(columns_alike(problem.labeled)), []
        for columns, first in groups:
            parts = (boundary[:, first], pull[:, first], 1.0 if scales is None else scales)
            energy = DirichletProblem(structure_of(problem.graph), *parts)
            near = None if start is None else start[:, columns]
            results.append(
                energy.minimize(tol, anchors[:, columns], None, near, method, n_jobs=n_jobs)
            )
        x = results[0].x if len(groups) == 1 else np.empty(anchors.shape)
        for (columns, _), result in zip(groups, results, strict=True):
            if result.x is not x:
                x[:, columns] = result.x
        if scales is None:
            x.clip(0, 1, out=x)
        bound = max(result.bound for result in results)
        return Result(x, min(bound, 1.0) if scales is None else bound, results[0].info)

    if not problem.has_values and low.min() >= 0 and high.max() <= 1:
        result = minimize(anchors, tol, start)
        result.x[problem.unreached] = problem.shares
        return Answer(result.x, Certificate(result.bound), result.info)

    # Each column is solved between 0 and 1, so that neither its level nor its size costs digits.
    magnitudes = np.maximum(np.abs(low), np.abs(high))
    levels, spans = (low, high - low) if scales is None else (0 * low, magnitudes)
    divisors = np.where(spans > 0, spans, 1.0)
    unit = max(spans.max(), _LEAST_UNIT * magnitudes.max()) or 1.0
    rounding = 2 * ROUNDING * magnitudes[spans > 0].max(initial=0.0)
    near = None if start is None else (start - levels) / divisors
    result = minimize((anchors - levels) / divisors, max(tol - rounding / unit, tol / 2), near)
    x = np.add(np.multiply(result.x, spans, out=result.x), levels, out=result.x)
    x[held[0]] = anchors[held[0]]
    return Answer(x, Certificate(result.bound * spans.max() + rounding, unit=unit), result.info)


def bound_by_refining(
    solver: Callable[..., Answer], problem: Any, x: np.ndarray
) -> tuple[np.ndarray, Certificate]:
    """`x` with the correction that its residual calls for, and the bound that this gives on `x`.

    The residual alone would give a bound too, but one that can be thousands of times the error.
    """
    refined = solver(problem, _REFINED, warm_start=x)
    assert refined.certificate is not None
    bound = np.abs(x - refined.x).max() + refined.certificate
    return refined.x, Certificate(bound, unit=refined.certificate.unit)
