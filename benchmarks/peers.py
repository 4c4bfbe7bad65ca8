"""The same problems, solved by other libraries. Each takes `W` and `y`, and returns `F`."""

import warnings

import approx_chol
import graphlearning
import maxflow
import numpy as np
import pyamg
import scipy.sparse as sp
from scipy.sparse.linalg import cg, splu
from sklearn.semi_supervised import LabelPropagation


def _fit(model, y):
    return model.fit(np.flatnonzero(y >= 0), y[y >= 0])


def graphlearning_laplace(W, y):
    return _fit(graphlearning.ssl.laplace(sp.csr_matrix(W)), y)


def graphlearning_randomwalk(W, y, alpha=0.99):
    return (1 - alpha) * _fit(graphlearning.ssl.randomwalk(sp.csr_matrix(W), alpha=alpha), y)


def graphlearning_poisson(W, y, **options):
    return _fit(graphlearning.ssl.poisson(sp.csr_matrix(W), **options), y)


def graphlearning_poisson_mbo(W, y, sizes):
    return _fit(graphlearning.ssl.poisson_mbo(sp.csr_matrix(W), sizes / sizes.sum()), y)


def scikit_learn(W, y):
    model = LabelPropagation(kernel=lambda *_: sp.csr_matrix(W, copy=True))
    with warnings.catch_warnings(action="ignore"):
        return model.fit(np.zeros((len(y), 1)), y).label_distributions_


def _harmonic(W, y, solve):
    F = (y[:, None] == np.arange(y.max() + 1)).astype(float)
    free = y < 0
    L = sp.csr_matrix(sp.diags_array(W.sum(axis=1)) - W)
    F[free] = solve(L[free][:, free], W[free] @ F)
    return F


def _preconditioned(W, y, prepare, tol):
    def solve(A, B):
        M = prepare(A)
        return np.column_stack([cg(A, b, rtol=tol, maxiter=300, M=M)[0] for b in B.T])

    return _harmonic(W, y, solve)


def pyamg_cg(W, y, tol=1e-7, kind="smoothed_aggregation"):
    hierarchy = getattr(pyamg, f"{kind}_solver")
    return _preconditioned(
        W, y, lambda A: hierarchy(A, coarse_solver="splu").aspreconditioner(), tol
    )


def approx_chol_cg(W, y, tol):
    return _preconditioned(W, y, approx_chol.factorize, tol)


def boykov_kolmogorov(W, y):
    """The minimum cut between two classes."""
    edges = sp.triu(W, format="coo")
    graph, nodes = maxflow.Graph[float](len(y), edges.nnz), np.arange(len(y))
    graph.add_nodes(len(y))
    graph.add_edges(edges.row, edges.col, edges.data, edges.data)
    graph.add_grid_tedges(nodes, *((y == label) * W.data.sum() for label in (0, 1)))
    graph.maxflow()
    return np.eye(2)[graph.get_grid_segments(nodes).astype(int)]


def scipy_splu(W, y):
    options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    return _harmonic(W, y, lambda A, B: splu(A.tocsc(), diag_pivot_thresh=0, **options).solve(B))
