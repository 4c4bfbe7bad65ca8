"""The quadratic energy of a matrix on a graph, as a CVXPY expression."""

import cvxpy as cp
import scipy.sparse as sp


def quadratic_energy(F: cp.Expression, laplacian: sp.csr_array) -> cp.Expression:
    """`trace(F' L F)`, in a form that is DCP and runs no eigensolver."""
    L = cp.Constant(laplacian)  # one copy, and one test of its symmetry
    return sum(cp.quad_form(F[:, c], L, assume_PSD=True) for c in range(F.shape[1]))
