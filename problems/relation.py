"""Relation propagation (chapter 3 of the thesis), with the Kronecker product written out.

    minimise    vec(F)' (I - S_1 (x) ... (x) S_t) vec(F)
    subject to  F = values where they are observed

Each S is normalised as D^-1/2 S D^-1/2, and vec runs in C order. With (K1, K2), for whole observed
rows, the other rows are V1 alpha V2', for the top eigenvectors of the uu block of S_1 and of S_2.
"""

import cvxpy as cp
import numpy as np


def build(similarities, values, K=None):
    """One dense similarity per axis of values, which is NaN where unobserved."""
    S = [M / np.sqrt(np.outer(M.sum(axis=1), M.sum(axis=1))) for M in similarities]
    A = np.ones((1, 1))
    for factor in S:
        A = np.kron(A, factor)
    F = cp.Variable(values.shape, name="x")
    f, seen = cp.vec(F, order="C"), ~np.isnan(values.ravel())
    constraints = [f[seen] == values.ravel()[seen]]
    if K is not None:
        u = np.isnan(values[:, 0])
        V1, V2 = np.linalg.eigh(S[0][u][:, u])[1][:, -K[0] :], np.linalg.eigh(S[1])[1][:, -K[1] :]
        constraints.append(F[u] == V1 @ cp.Variable(K) @ V2.T)
    return cp.Problem(
        cp.Minimize(cp.quad_form(f, np.eye(len(A)) - A, assume_PSD=True)), constraints
    )


if __name__ == "__main__":
    import cvxprop as cx

    generator = np.random.default_rng(0)
    similarities = [M + M.T for M in (generator.random((6, 6)), generator.random((3, 3)))]
    values = np.where(generator.random((6, 3)) < 0.4, generator.random((6, 3)), np.nan)
    print(
        cx.verify(build(similarities, values), cx.RelationPropagation(similarities, values).solve())
    )
