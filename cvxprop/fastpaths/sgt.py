"""The Spectral Graph Transducer's global optimum, certified by the dual bound."""

import numpy as np
import scipy.sparse as sp

from cvxprop.core.registry import fast_path
from cvxprop.core.solution import Answer, Certificate
from cvxprop.formulations.sgt import SGT
from cvxprop.numerics.laplacian.inverse import rough_inverse
from cvxprop.numerics.sphere import minimize_on_centred_sphere, minimize_on_sphere
from cvxprop.numerics.structure import Structure
from cvxprop.numerics.threads import Team

_DENSE = 500
_DENSE_RESCUE = 4000  # Lanczos can stall where many components have no label


def _needs_a_small_basis(problem: SGT) -> str | None:
    too_large = problem.n_components is None and problem._n > _DENSE
    return f"n_components is None on more than {_DENSE} nodes" if too_large else None


def _needs_the_full_problem(problem: SGT) -> str | None:
    return None if problem.n_components is None else "it is for n_components=None"


@fast_path(SGT, applies=_needs_a_small_basis)
def secular(problem: SGT) -> Answer:
    """Solve the secular equation in the eigenbasis."""
    G, b, constant = problem.quadratic
    optimum = minimize_on_sphere(G, b, problem._n)
    unit = problem._gap_unit(optimum.v @ G @ optimum.v - 2 * b @ optimum.v + constant)
    info = {"hard_case": optimum.hard_case, "multiplier": optimum.multiplier}
    return Answer(problem.eigenvectors @ optimum.v, Certificate(optimum.gap, "gap", unit), info)


@fast_path(SGT, applies=_needs_the_full_problem)
def lanczos(problem: SGT, tol: float) -> Answer:
    """Solve the secular equation in a growing Krylov subspace."""
    weights, pull, b = problem._sparse_quadratic()
    structure = Structure(weights)
    G = sp.csr_array(sp.diags_array(structure.degrees + pull) - weights)
    # The gap is quadratic in the error of z, so ask for far less than tol.
    wanted = 1e-4 * tol * min(problem._gap_unit(0.0), structure.degrees.sum())
    x = np.zeros(problem.graph.n_nodes)
    with Team() as team:
        inverse = rough_inverse(structure, pull + 1e-6 * structure.degrees, team)
        x[problem._linked], gap = minimize_on_centred_sphere(G, b, inverse, wanted)
    certificate = Certificate(gap, "gap", problem._gap_unit(problem._objective(x)))
    if not certificate.meets(tol) and problem._n <= _DENSE_RESCUE:
        return secular(problem)
    return Answer(x, certificate)
