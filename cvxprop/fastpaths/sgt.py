"""The Spectral Graph Transducer's global optimum, certified by the dual bound."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.cost import require_semidefinite_memory
from cvxprop.core.solve.generic import Outcome
from cvxprop.core.solve.generic_answer import solve_as_stated
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.sgt import SGT
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.numerics.sphere import (
    complete_to_sphere,
    minimize_on_centred_sphere,
    minimize_on_sphere,
)
from cvxprop.numerics.structure import Structure
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.errors import SolveError
from cvxprop.support.memory import require_memory

_DENSE = 500
_DENSE_RESCUE = 4000  # Lanczos can stall on a graph of many components
_ON_SPHERE, _ROUNDING = 1e-5, 1e-11

shortcut(SGT, "shape")(lambda problem: (problem.graph.n_nodes,))
shortcut(SGT, "judge")(lambda problem, _: problem.unrelaxed())


@shortcut(SGT, "objective")
def objective(problem: SGT, x: np.ndarray) -> float:
    """The objective of the problem on the sphere."""
    rows = problem.labeled
    fit = problem.c * np.sum(problem.costs[rows] * (x - problem.gamma)[rows] ** 2)
    if problem.n_components is None:
        return edge_energy(problem.graph.weights, x[:, None]) + fit
    v = problem.coordinates @ x
    return v @ problem.smoothness @ v + fit


def _needs_a_small_basis(problem: SGT) -> str | None:
    too_large = problem.n_components is None and problem.linked.sum() > _DENSE
    return f"n_components is None on more than {_DENSE} nodes" if too_large else None


def _needs_the_full_problem(problem: SGT) -> str | None:
    return None if problem.n_components is None else "it is for n_components=None"


def _answer(problem: SGT, x: np.ndarray, gap: float, info: Mapping[str, Any]) -> Answer:
    value = objective(problem, x)
    return Answer(x, Certificate(gap, "gap", gap_unit(value, problem.scale)), info, objective=value)


@fast_path(SGT, applies=_needs_a_small_basis)
def secular(problem: SGT) -> Answer:
    """Solve the secular equation in the eigenbasis."""
    found = minimize_on_sphere(*problem.quadratic[:2], problem.linked.sum())
    return _answer(problem, problem.eigenvectors @ found.x, found.bound, found.info)


@shortcut(SGT, "certificate", applies=_needs_a_small_basis)
def certificate(problem: SGT, x: np.ndarray) -> Certificate | None:
    """For a point on the sphere, its gap to the dual bound of the secular equation."""
    v, n = problem.coordinates @ x, problem.linked.sum()
    if abs(v @ v / n - 1) > _ROUNDING or np.abs(problem.eigenvectors @ v - x).max() > _ROUNDING * n:
        return None
    best = secular(problem)
    gap = objective(problem, x) - objective(problem, best.x) + float(best.certificate or 0.0)
    return _answer(problem, x, gap, {}).certificate


@fast_path(SGT, applies=_needs_the_full_problem)
def lanczos(problem: SGT, tol: float) -> Answer:
    """Solve the secular equation in a growing Krylov subspace."""
    linked = problem.linked
    structure = Structure(problem.graph.weights[linked][:, linked])
    pull = problem.c * problem.costs[linked]
    G = sp.csr_array(sp.diags_array(structure.degrees + pull) - structure.weights)
    # The gap is quadratic in the error of z, so ask for far less than tol.
    wanted = 1e-4 * tol * min(gap_unit(0.0, problem.scale), structure.degrees.sum())
    nearby = LaplacianSystem(structure, pull + 1e-6 * structure.degrees, np.zeros(len(pull), bool))
    with ThreadPool() as pool:
        inverse = nearby.rough_inverse(pool, 1e-3)
        found = minimize_on_centred_sphere(G, pull * problem.gamma[linked], inverse, wanted)
    x = np.zeros(len(linked))
    x[linked] = found.x
    answer = _answer(problem, x, found.bound, found.info)
    assert answer.certificate is not None
    stalled = not answer.certificate.meets(tol) and structure.size <= _DENSE_RESCUE
    return secular(problem) if stalled else answer


@shortcut(SGT, "generic")
def completed(problem: SGT, solver: str, options: Mapping[str, Any]) -> Outcome:
    """Solve the relaxation, and move its answer to the sphere."""
    n = int(problem.linked.sum())
    rank = problem.n_components or n - 1
    require_semidefinite_memory([rank + 1] * (problem.form == "sdp"), solver.upper())
    work = f"A generic solve on {n:,} nodes and {rank:,} components"
    require_memory(300 * n * rank, work, "Use the fast path.")
    outcome = solve_as_stated(problem, solver, options)
    v = problem.coordinates @ outcome.x
    if not problem.extra_terms:
        x = problem.eigenvectors @ complete_to_sphere(*problem.quadratic[:2], n, v)
        return dataclasses.replace(outcome, x=x)
    if abs(v @ v / n - 1) > _ON_SPHERE:  # completing could break the user's terms
        raise SolveError(
            f"With the extra terms the relaxation is loose: its answer has v'v = {v @ v:.6g}, "
            f"not {n}. It gives only a lower bound on the objective, {outcome.value:.8g}."
        )
    return outcome
