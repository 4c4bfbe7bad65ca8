"""A Form that is one Laplacian system, with a Schur complement for a few equalities."""

import numpy as np

from cvxprop.numerics.forms.atoms.base import IS_ZERO
from cvxprop.numerics.forms.certificate.convergence import Duals
from cvxprop.numerics.forms.certificate.energy import GraphEnergy
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.result import Result

_MOST_EQUALITIES = 256
_MOST_EXTRA_COLUMNS = 16


def solve_quadratic(
    form: Form, energy: GraphEnergy, tol: float, start: np.ndarray | None
) -> tuple[Result, Duals] | None:
    """The optimum if no bound binds, with each entry to `tol` of their range; or None."""
    if not _is_one_system(form, energy) or (equalities := _equalities(form, energy)) is None:
        return None
    vectors, coefficients = equalities
    weights, boundary, width = energy.quadratic.weights, energy.boundary, form.lower.shape[1]
    diagonal = np.where(boundary, np.inf, energy.graph.degrees + energy.ground)[:, None]
    sources = -form.linear / (2 * weights * diagonal)
    values = sources + energy.ground[:, None] / diagonal * form.centre
    values[boundary] = form.lower[boundary]

    data = np.concatenate([values[boundary], form.centre[~boundary & (energy.ground > 0)]])
    size = max(np.ptp(data) or np.abs(data).max(), _response(sources, energy).max()) or 1.0
    vectors *= (scales := size / _response(vectors / diagonal, energy).clip(1e-300))
    coefficients /= scales[:, None]
    if start is not None:
        start = np.hstack([start, np.zeros(vectors.shape)])
    result = energy.system.solve(np.hstack([values, vectors / diagonal]), tol * size, start)
    X, responses = result.x[:, :width], result.x[:, width:]

    multipliers = np.zeros(0)
    if form.constraints:
        moves = np.einsum("iq,ir->qr", vectors, responses) @ coefficients / (2 * weights)
        schur = np.einsum("eqc,fqc->ef", coefficients, moves)
        misfits = np.concatenate([term.argument(X).ravel() for term in form.constraints])
        roots = 1 / np.sqrt(np.where(schur.diagonal() > 0, schur.diagonal(), 1.0))
        scaled = np.linalg.lstsq(roots[:, None] * schur * roots, roots * misfits, rcond=1e-12)[0]
        multipliers = roots * scaled
        X = X - np.einsum(
            "iq,qc->ic",
            responses,
            np.einsum("e,eqc->qc", multipliers, coefficients) / (2 * weights),
        )
    parts = np.split(multipliers, np.cumsum([term.size for term in form.constraints]))
    slopes = [
        part.reshape(t.argument.shape) for t, part in zip(form.constraints, parts, strict=False)
    ]
    X = np.ascontiguousarray(X)
    return Result(X, np.inf, result.info), Duals(slopes, [X])


def may_be_one_solve(form: Form) -> bool:
    """Whether the Form is a quadratic with a few equalities, or with bounds, which may not bind."""
    if form.terms or form.separables or len(form.quadratics) != 1 or form.quadratics[0].flat:
        return False
    if not form.constraints:
        return True
    bounded = (np.isfinite(form.lower) | np.isfinite(form.upper)) & ~form.fixed
    few = sum(term.size for term in form.constraints) <= _MOST_EQUALITIES
    return few and all(term.loss is IS_ZERO for term in form.constraints) and not bounded.any()


def _is_one_system(form: Form, energy: GraphEnergy) -> bool:
    quadratic, free = energy.quadratic, ~energy.boundary
    if not may_be_one_solve(form) or energy.floating.any() or not quadratic.weights.all():
        return False
    if form.fixed[free].any():
        return False
    shared = energy.ground[free, None] * quadratic.weights
    return bool((np.abs(form.curvature[free] - shared) <= 1e-14 * shared).all())


def _equalities(form: Form, energy: GraphEnergy) -> tuple[np.ndarray, np.ndarray] | None:
    """A few `vectors`, where equality `e` has the coefficients `vectors @ coefficients[e]`."""
    count = sum(term.size for term in form.constraints)
    vectors: list[np.ndarray] = []
    coefficients = np.zeros((count, _MOST_EXTRA_COLUMNS, form.lower.shape[1]))
    units = ((t.argument, unit) for t in form.constraints for unit in np.eye(t.size))
    for equality, (argument, unit) in enumerate(units):
        columns = argument.adjoint(unit.reshape(argument.shape))
        for column in np.flatnonzero(np.einsum("ij,ij->j", columns, columns)):
            vector = np.where(energy.boundary, 0.0, columns[:, column])
            if not (largest := vector[np.abs(vector).argmax()]):
                continue
            vector /= largest
            same = (q for q, known in enumerate(vectors) if np.abs(known - vector).max() < 1e-14)
            if (place := next(same, len(vectors))) == _MOST_EXTRA_COLUMNS:
                return None
            vectors += [vector] * (place == len(vectors))
            coefficients[equality, place, column] = largest
    return np.reshape(vectors, (len(vectors), len(form.lower))).T, coefficients[:, : len(vectors)]


def _response(values: np.ndarray, energy: GraphEnergy) -> np.ndarray:
    """A guess at the largest entry of the solution for each column of sources."""
    if not values.any():
        return np.zeros(values.shape[1])
    return np.abs(values).max(axis=0) + np.abs(values).mean(axis=0) * energy.witness.max()
