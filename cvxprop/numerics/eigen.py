"""Extreme eigenpairs of symmetric matrices, with no copy of a repeated eigenvalue missed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from cvxprop.numerics.structure import Structure, normalize_symmetrically, symmetric_lu
from cvxprop.support.checks import read_only
from cvxprop.support.errors import SolveError
from cvxprop.support.memory import require_memory

Eigenpairs = tuple[np.ndarray, np.ndarray]

_DENSE = 600
_CHEAP_SEPARATOR = 2500
_SHIFT = 1e-7
_TOL = 1e-11
_LONG = 10_000  # from here, keeping Lanczos vectors orthogonal costs more than several products
_CUTOFF, _DEGREE = 0.9, 12


def top_eigenpairs(matrix: sp.csr_array, count: int, known: np.ndarray | None = None) -> Eigenpairs:
    """The `count` largest, largest first, of a matrix whose spectrum lies in [-1, 1].

    The unit eigenvector `known` is left out.
    """
    n = matrix.shape[0]
    skipped = np.zeros((n, 0)) if known is None else known[:, None]
    require_memory(40 * n * count, f"{count:,} eigenvectors of {n:,} nodes", "Lower n_components.")
    if n <= max(_DENSE, 5 * count):
        values, vectors = scipy.linalg.eigh(
            matrix.toarray() - 3 * skipped @ skipped.T, driver="evd"
        )
        return values[: -count - 1 : -1], vectors[:, : -count - 1 : -1].copy()
    for apply, trusted_above in _spreads(matrix):
        values, vectors = _lanczos(apply, skipped, count, _TOL)
        if values.min() > trusted_above:
            break
    # One Lanczos run sees one direction of each eigenspace, so look again beside what it found.
    while True:
        found = np.c_[skipped, vectors]
        if _lanczos(apply, found, 1, 1e-5)[0][0] <= np.sort(values)[-count] * (1 + 1e-9):
            break
        more_values, more = _lanczos(apply, found, min(count, 8), _TOL)
        values, vectors = np.append(values, more_values), np.c_[vectors, more]
    values = np.einsum("ij,ij->j", vectors, matrix @ vectors)
    best = np.argsort(-values, kind="stable")[:count]
    return values[best], vectors[:, best]


def _spreads(matrix: sp.csr_array) -> Iterator[tuple[Callable[[np.ndarray], np.ndarray], float]]:
    """Positive functions of the matrix, quickest first, and the value from which each increases."""
    n, structure = matrix.shape[0], Structure(matrix)
    if not structure.is_shallow and structure.separator_sizes.max() <= _CHEAP_SEPARATOR:
        # Long, thin graphs crowd their eigenvalues against 1, but are cheap to factor.
        yield symmetric_lu((1 + _SHIFT) * sp.eye_array(n) - matrix).solve, 0.0
    elif not structure.is_shallow and n >= _LONG:
        doubled = sp.csr_array((4 * matrix + 2 * (1 - _CUTOFF) * sp.eye_array(n)) / (1 + _CUTOFF))

        def chebyshev(vector: np.ndarray) -> np.ndarray:
            previous, current = vector, doubled @ vector / 2
            for _ in range(_DEGREE - 1):
                previous, current = current, doubled @ current - previous
            return current + 2 * vector

        yield chebyshev, 3.01
    yield (lambda vector: matrix @ vector + 2 * vector), 0.0


def _lanczos(
    apply: Callable[[np.ndarray], np.ndarray], skipped: np.ndarray, count: int, tol: float
) -> Eigenpairs:
    def project(vector: np.ndarray) -> np.ndarray:
        return vector - skipped @ (vector @ skipped)

    n = len(skipped)
    operator = LinearOperator((n, n), lambda v: project(apply(project(v))), dtype=float)
    start = project(np.random.default_rng(skipped.shape[1]).normal(size=n))
    try:
        return eigsh(operator, count, which="LA", v0=start, tol=tol, ncv=max(2 * count + 1, 40))
    except ArpackNoConvergence as error:
        raise SolveError(f"The eigensolver did not converge: {error}") from None


@dataclass(frozen=True)
class Basis:
    """`z = vectors @ v` and `v = coordinates @ z`; the roughness of `z` is `v' smoothness v`."""

    vectors: np.ndarray
    coordinates: np.ndarray
    smoothness: np.ndarray


def centred_basis(structure: Structure) -> Basis:
    """An orthonormal basis of the vectors that sum to 0 and vanish on isolated nodes."""
    require_memory(64 * structure.size**2, "A dense basis", "Use the fast path, or n_components.")
    linked = structure.degrees > 0
    vectors = np.zeros((structure.size, linked.sum() - 1))
    vectors[linked] = scipy.linalg.helmert(linked.sum()).T
    images = structure.degrees[:, None] * vectors - structure.weights @ vectors
    return Basis(read_only(vectors), vectors.T, vectors.T @ images)


def laplacian_basis(structure: Structure, count: int) -> Basis:
    """Eigenvectors 2 to `count + 1` of `L v = lambda D v` at unit length; the `a`th costs `a^2`.

    Equal eigenvalues share their mean `a^2` and get an orthonormal basis. A group of them that the
    count would split is dropped, or kept whole if it is the first. Isolated nodes get zero rows.
    """
    available = int(np.count_nonzero(structure.degrees)) - 1
    asked = count + 1
    while True:
        values, vectors = _lowest_pairs(structure, min(asked, available))
        ends = np.flatnonzero(np.diff(values) > 1e-12 + 1e-8 * values[1:]) + 1
        if len(values) == available:
            ends = np.append(ends, available)
        if len(ends):
            break
        asked = 2 * len(values)
    ends = ends[ends <= max(count, ends[0])]
    penalties = np.arange(1.0, ends[-1] + 1) ** 2
    for group in map(slice, np.append(0, ends), ends):
        vectors[:, group] = np.linalg.qr(vectors[:, group])[0]
        penalties[group] = penalties[group].mean()
    vectors[structure.degrees == 0] = 0.0
    vectors = np.ascontiguousarray(vectors[:, : ends[-1]])
    return Basis(read_only(vectors), np.linalg.pinv(vectors), np.diag(penalties))


def _lowest_pairs(structure: Structure, count: int) -> Eigenpairs:
    """At least `count` pairs, lowest first and without the constant, component by component."""
    n, degrees = structure.size, structure.degrees
    order = np.argsort(structure.components, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(structure.components))[:-1])
    groups = [nodes for nodes in groups if len(nodes) > 1]
    nulls = len(groups) - 1
    work = f"An eigenbasis of {n:,} nodes in {len(groups):,} component(s)"
    require_memory(32 * n * max(count, nulls), work, "Connect the graph, or use n_components=None.")

    wanted, found = max(count - nulls, 1), []
    S = normalize_symmetrically(structure.weights)
    for nodes in groups:
        root = np.sqrt(degrees[nodes] / degrees[nodes].sum())
        values, vectors = top_eigenpairs(S[nodes][:, nodes], min(wanted, len(nodes) - 1), root)
        found += [(1 - value, nodes, v / root) for value, v in zip(values, vectors.T, strict=True)]
    found = sorted(found, key=lambda triple: triple[0])[:wanted]

    basis = np.zeros((n, nulls + len(found)))
    volumes = np.array([degrees[nodes].sum() for nodes in groups])
    for nodes, levels in zip(groups, scipy.linalg.null_space(volumes[None]), strict=True):
        basis[nodes, :nulls] = levels  # constant on each component, and D-orthogonal to 1
    for column, (_, nodes, vector) in enumerate(found, start=nulls):
        basis[nodes, column] = vector / np.abs(vector).max()
    return np.append(np.zeros(nulls), [triple[0] for triple in found]), basis
