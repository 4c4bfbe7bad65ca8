"""A Form that is one Laplacian system, with a Schur complement for a few equalities."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from cvxprop.numerics.forms.certificate.energy import GraphEnergy
from cvxprop.numerics.forms.methods.method import Check, Context, Method
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals, Iterate
from cvxprop.numerics.forms.settings import Settings

_MOST_EXTRA_COLUMNS = 16

Equalities = tuple[np.ndarray, np.ndarray]


class LaplacianSolve(Method):
    """It gives the optimum if no bound binds, and otherwise a start for the next method."""

    name, is_direct = "Laplacian solve", True

    def __init__(self, context: Context, iterate: Iterate, equalities: Equalities) -> None:
        self._context, self._iterate, self._equalities = context, iterate, equalities

    @classmethod
    def start(cls, context: Context, iterate: Iterate) -> Self | None:
        form, energy = context.form, context.evaluator.energy
        if not (energy and may_be_one_solve(form, context.settings) and _is_shared(form, energy)):
            return None
        equalities = _equalities(form, energy)
        return None if equalities is None else cls(context, iterate, equalities)

    def advance(self) -> Check:
        context, evaluator = self._context, self._context.evaluator
        assert evaluator.energy is not None
        start = self._iterate.X if context.is_warm else None
        accuracy = max(evaluator.tol / 10, 1e-13)
        self._iterate, info = _solve(
            context.form, evaluator.energy, self._equalities, accuracy, start
        )
        self.name, self.steps = info["method"], info["iterations"]
        return Check.GAP

    def iterate(self) -> Iterate:
        return self._iterate


def _solve(
    form: Form, energy: GraphEnergy, equalities: Equalities, tol: float, start: np.ndarray | None
) -> tuple[Iterate, Mapping[str, Any]]:
    """The answer, with each entry to `tol` of their range, and how the system was solved."""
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
    duals = [
        part.reshape(t.argument.shape) for t, part in zip(form.constraints, parts, strict=False)
    ]
    X = np.ascontiguousarray(X)
    return Iterate(X, Duals(duals, [X])), result.info


def may_be_one_solve(form: Form, settings: Settings) -> bool:
    """Whether the Form is a quadratic with a few equalities, or with bounds, which may not bind."""
    if not form.is_one_quadratic:
        return False
    if not form.constraints:
        return True
    bounded = (np.isfinite(form.lower) | np.isfinite(form.upper)) & ~form.fixed
    few = sum(term.size for term in form.constraints) <= settings.most_equalities
    return few and all(c.is_equality for c in form.constraints) and not bounded.any()


def _is_shared(form: Form, energy: GraphEnergy) -> bool:
    """Whether all columns have the energy's own system, and that has one solution."""
    quadratic, free = energy.quadratic, ~energy.boundary
    if energy.floating.any() or not quadratic.weights.all() or form.fixed[free].any():
        return False
    shared = energy.ground[free, None] * quadratic.weights
    return bool((np.abs(form.curvature[free] - shared) <= 1e-14 * shared).all())


def _equalities(form: Form, energy: GraphEnergy) -> Equalities | None:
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
