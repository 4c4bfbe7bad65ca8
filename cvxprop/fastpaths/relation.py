"""Relation propagation without the product graph."""

import numpy as np

from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.relation import RelationPropagation
from cvxprop.numerics import conjugate_gradients
from cvxprop.numerics.product import fastest_form, mode_products, product_error_bound
from cvxprop.support.checks import Matrix
from cvxprop.support.memory import require_memory

_MOST_COLUMNS = 3000  # beyond it, diagonalising the second similarity costs more than it saves
_WITNESS_RESIDUAL = 0.3

shortcut(RelationPropagation, "shape")(lambda problem: problem.values.shape)


@shortcut(RelationPropagation, "objective")
def objective(problem: RelationPropagation, x: np.ndarray) -> float:
    """The energy, with one product per axis."""
    return float(np.sum(x * (x - mode_products(_factors(problem), x))))


def _factors(problem: RelationPropagation) -> list[Matrix]:
    return [fastest_form(S) for S in problem.normalized]


def _needs_the_full_problem(problem: RelationPropagation) -> str | None:
    return None if problem.n_components is None else "n_components restricts the problem"


def _needs_whole_rows(problem: RelationPropagation) -> str | None:
    if not problem.has_whole_rows:
        return "it needs two axes, with whole rows observed"
    if problem.values.shape[1] > _MOST_COLUMNS:
        return f"there are more than {_MOST_COLUMNS} columns"
    return _needs_the_full_problem(problem)


def _needs_components(problem: RelationPropagation) -> str | None:
    return "n_components is None" if problem.n_components is None else None


def _known(problem: RelationPropagation) -> np.ndarray:
    """The known entries, in units of the largest."""
    require_memory(80 * problem.values.size, "Relation propagation", "Use fewer rows or columns.")
    return problem.boundary_values / problem.variable_scale


def _certified(problem: RelationPropagation, F: np.ndarray, witness: np.ndarray) -> Answer:
    bound, unit = (
        product_error_bound(_factors(problem), F, witness, problem.free),
        problem.variable_scale,
    )
    x = np.where(problem.free, unit * F, problem.boundary_values)
    return Answer(x, Certificate(unit * bound, unit=unit))


@fast_path(RelationPropagation, applies=_needs_whole_rows)
def sylvester(problem: RelationPropagation, tol: float) -> Answer:
    """Diagonalise the second similarity, which leaves one shifted system per eigenvalue."""
    (S1, S2), F, rows = problem.normalized, _known(problem), problem.free_rows
    witness = np.zeros(F.shape)
    if len(rows):
        block = fastest_form(S1[rows][:, rows])
        loose = np.array([_WITNESS_RESIDUAL])
        times = conjugate_gradients.solve(
            lambda P, _: P - block @ P, np.ones((len(rows), 1)), loose
        )
        root = np.sqrt(problem.degrees[1] / problem.degrees[1].max())  # S2's top eigenvector
        witness[rows] = times * root
        shifts, Q = np.linalg.eigh(S2.toarray())
        target = 0.25 * tol * root[root > 0].min() / times.max() / np.sqrt(len(root))
        rotated = conjugate_gradients.solve(
            lambda P, columns: P - (block @ P) * shifts[columns],
            (S1 @ F)[rows] @ Q * shifts,
            np.full(len(root), max(target, 1e-16)),
        )
        F[rows] = rotated @ Q.T
    return _certified(problem, F, witness)


@fast_path(RelationPropagation, applies=_needs_the_full_problem)
def matrix_free(
    problem: RelationPropagation, tol: float, warm_start: np.ndarray | None = None
) -> Answer:
    """Conjugate gradients with one product per axis, for any pattern and any number of axes."""
    F, free, factors = _known(problem), problem.free, _factors(problem)

    def apply(column: np.ndarray, _: object = None) -> np.ndarray:
        G = column.reshape(F.shape)
        return ((G - mode_products(factors, G)) * free).reshape(-1, 1)

    def solve(column: np.ndarray, target: float) -> np.ndarray:
        return conjugate_gradients.solve(apply, column, np.array([max(target, 1e-16)])).reshape(
            F.shape
        )

    if warm_start is not None:
        F[free] = warm_start[free] / problem.variable_scale
    witness = solve(free.reshape(-1, 1) * 1.0, _WITNESS_RESIDUAL)
    F += solve(-apply(F), tol / 2 / max(witness.max(), 1.0))
    return _certified(problem, F, witness)


@fast_path(RelationPropagation, applies=_needs_components)
def truncated(problem: RelationPropagation) -> Answer:
    """A closed form: in the eigenvectors, each coordinate is a problem by itself."""
    F, rows, gap = problem.boundary_values, problem.free_rows, 0.0
    if problem.eigenpairs:
        (values1, V1), (values2, V2) = problem.eigenpairs
        curvature = (1 - np.outer(values1, values2)).clip(np.finfo(float).eps)
        alpha = values2 * (V1.T @ (problem.normalized[0][rows] @ F) @ V2) / curvature
        F[rows] = V1 @ alpha @ V2.T * problem.free[rows]
        slope = V1.T @ (F - mode_products(_factors(problem), F))[rows] @ V2
        gap = np.sum(slope**2 / curvature)
    value = objective(problem, F)
    return Answer(
        F,
        Certificate(gap + 1e-14 * np.sum(F**2), "gap", gap_unit(value, problem.scale)),
        objective=value,
    )
