"""Gather the quadratic forms of a statement, and recognise a Laplacian by its entries."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigvalsh_tridiagonal

from cvxprop.compiler.affine.operand import as_column, submatrix
from cvxprop.numerics.dense import (
    as_csr,
    cholesky,
    for_products,
    is_full,
    is_identity,
    matrix_product,
)
from cvxprop.numerics.forms.model.affine import Affine, compact
from cvxprop.numerics.forms.model.terms import Quadratic
from cvxprop.numerics.structure import Structure, entry_rows, links_of, scaled_rows, with_values
from cvxprop.support.probes import probe_generator

_ROUNDING = 4 * np.finfo(float).eps
_LANCZOS_STEPS = 60
_NEGLIGIBLE = 1e-9  # of the diagonal, for a negative eigenvalue
_FLOAT32 = 1e-6  # the same for a constant vector, which shows the rounding in the degrees


def of_squares(affine: Affine, weights: np.ndarray) -> Quadratic | None:
    """`sum(weights * affine^2)` as a matrix, where that is no larger than the affine itself."""
    if affine.offset.any() or np.diff(affine.left.indptr).max() > 2:
        return None
    weights, left = compact(weights * affine.factor**2), affine.left
    columns: np.ndarray | None
    if affine.flat:
        rows, columns = np.broadcast_to(weights, affine.shape).ravel(), np.ones(1)
    else:
        rows, columns = weights.max(axis=1), weights.max(axis=0) / (weights.max() or 1.0)
        if min(weights.shape) > 1 and not np.allclose(
            np.outer(rows, columns), weights, _ROUNDING, 0
        ):
            return None
        if (columns := _on_columns(affine, columns)) is None:
            return None
    return Quadratic(sp.csr_array(left.T) @ scaled_rows(left, rows), columns, affine.flat)


def of_form(matrix: sp.csr_array, affine: Affine, weights: np.ndarray) -> list[Quadratic]:
    """`sum_c weights[c] t_c' matrix t_c`, for the columns `t_c` of the affine's linear part."""
    weights = np.broadcast_to(weights, (1, affine.shape[1]))[0]
    if weights.max() <= 0:  # a concave form with a negative weight
        matrix, weights = -matrix, -weights
    factor = compact(affine.factor)
    if not affine.flat and min(factor.shape) == 1:
        scales = factor[0] ** 2 if len(factor) == 1 else 1.0
        if (columns := _on_columns(affine, weights * scales)) is not None:
            left = affine.left if len(factor) == 1 else scaled_rows(affine.left, factor[:, 0])
            return [Quadratic(_congruent(matrix, left), columns)]
    rows = np.arange(affine.shape[0])
    parts = [submatrix(affine, rows, np.array([c])) for c in range(affine.shape[1])]
    return [
        Quadratic(_congruent(matrix, as_column(part).left), np.array([weight]), flat=True)
        for part, weight in zip([affine] if affine.flat else parts, weights, strict=True)
    ]


def summed(quadratics: list[Quadratic]) -> list[Quadratic]:
    """One quadratic for each pattern of column weights, whose largest is 1."""
    totals: dict[tuple[bool, bytes], Quadratic] = {}
    for quadratic in quadratics:
        if (largest := quadratic.weights.max()) > 0 and quadratic.matrix.data.any():
            matrix, weights = quadratic.matrix, quadratic.weights / largest
            matrix = matrix if largest == 1 else with_values(matrix, largest * matrix.data)
            key = (quadratic.flat, weights.tobytes())
            matrix = matrix + totals[key].matrix if key in totals else matrix
            totals[key] = replace(quadratic, matrix=matrix, weights=weights)
    return list(totals.values())


def split_laplacian(quadratic: Quadratic) -> tuple[Quadratic, np.ndarray | float]:
    """A Laplacian and the diagonal beside it, if that is what the matrix is; or itself and 0."""
    matrix = quadratic.matrix
    if np.count_nonzero(matrix.data > 0) > matrix.shape[0]:
        return quadratic, 0.0
    graph = Structure(links_of(matrix))
    if graph.weights.data.min(initial=0.0) < 0:
        return quadratic, 0.0
    ground = matrix.diagonal() - graph.degrees
    ground[np.abs(ground) <= _ROUNDING * (np.diff(matrix.indptr) + 2) * graph.degrees] = 0.0
    if ground.min() < 0:
        return quadratic, 0.0
    if ground.any():
        rows = entry_rows(matrix)
        matrix = with_values(
            matrix, np.where(rows == matrix.indices, graph.degrees[rows], matrix.data)
        )
    return replace(quadratic, matrix=matrix, graph=graph), ground[:, None] * quadratic.weights


def is_semidefinite(matrix: sp.csr_array, sign: float) -> bool:
    """Of the matrix times a sign. `assume_PSD` can hide negative curvature."""
    diagonal, sums = sign * matrix.diagonal(), abs(matrix) @ np.ones(matrix.shape[0])
    if not sign or (sums <= (2 + 1e-12) * diagonal).all():  # as of a Laplacian
        return True
    if diagonal.min() < 0 or sums[diagonal == 0].any():
        return False
    roots = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    if is_full(matrix):
        scaled = matrix.toarray() * (sign * roots)
        scaled *= roots[:, None]
        np.einsum("ii->i", scaled)[:] += _NEGLIGIBLE
        return cholesky(scaled) is not None
    noise = probe_generator().normal(size=len(roots))
    # From noise, a few steps miss the smooth eigenvector of a shifted Laplacian on a wide graph.
    starts = ((noise, _NEGLIGIBLE), (1 / roots / np.max(1 / roots), _FLOAT32))
    return all(_least_ritz_value(matrix, sign, roots, start) > -slack for start, slack in starts)


def _least_ritz_value(
    matrix: sp.csr_array, sign: float, roots: np.ndarray, start: np.ndarray
) -> float:
    """Of the matrix scaled to a unit diagonal, by Lanczos. Its least eigenvalue is no larger."""
    vector, previous = start, 0.0
    middle: list[float] = []
    sides: list[float] = []
    while len(middle) < _LANCZOS_STEPS and (length := np.sqrt(np.sum(vector**2))) > 1e-7:
        sides.append(length)
        unit = vector / length
        vector = sign * roots * (matrix @ (roots * unit)) - length * previous
        middle.append(np.sum(unit * vector))
        vector, previous = vector - middle[-1] * unit, unit
    return float(eigvalsh_tridiagonal(middle, sides[1:])[0])


def _on_columns(affine: Affine, weights: np.ndarray) -> np.ndarray | None:
    """The weights of the affine's columns, moved to the columns of `X` that they select."""
    right, weights = affine.right, np.broadcast_to(weights, affine.shape[1])
    if right is None:
        return weights
    return None if affine.mixes_columns else right**2 @ weights


def _congruent(matrix: sp.csr_array, left: sp.csr_array) -> sp.csr_array:
    if is_identity(left):
        return matrix
    if isinstance(dense := for_products(left), np.ndarray):
        return as_csr(dense.T @ (for_products(matrix) @ dense))
    return matrix_product(sp.csr_array(left.T), matrix_product(matrix, left))
