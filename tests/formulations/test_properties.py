"""Seeded properties that every method must have, on ordinary and on hard input."""

from fractions import Fraction

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from tests.cases import PAIRS, RANKED, RANKS, SETS, WEIGHTS, labelled_graph, path, relation, votes

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")

# Each method, and the accuracy of its scores at its default tolerance.
ON_GRAPHS = {
    "harmonic": (cx.Harmonic, 1e-6),
    "local-global": (cx.LocalGlobal, 1e-6),
    "poisson": (cx.Poisson, 1e-6),
    "min-cut": (cx.MinCut, 1e-6),
    "sgt": (lambda W, y: cx.SGT(W, y, n_components=8), 1e-6),
    "power": (lambda W, y: cx.Propagation(W, y, edge_loss=lambda d: cp.abs(d) ** 1.5), 1e-2),
}
on_graphs = pytest.mark.parametrize(("method", "accuracy"), ON_GRAPHS.values(), ids=ON_GRAPHS)


def same(first, second, accuracy=1e-6):
    np.testing.assert_allclose(first, second, atol=accuracy * np.abs(second).max())


@on_graphs
@pytest.mark.parametrize("seed", range(3))
def test_permuting_nodes_and_renaming_classes(method, accuracy, seed):
    graph, y = labelled_graph(40, 2, seed)
    order = np.random.default_rng(seed).permutation(40)
    renamed = np.array(["z", "a", None])[y][order]
    moved = method(graph.weights[order][:, order], renamed).solve()
    same(moved.scores[:, ::-1], method(graph, y).solve().scores[order], accuracy)


def with_wide_indices(W):
    wide = W.copy()
    wide.indices, wide.indptr = W.indices.astype(np.int64), W.indptr.astype(np.int64)
    return wide


def read_only(W):
    return np.broadcast_to(W.toarray(), W.shape)


@on_graphs
@pytest.mark.parametrize(
    "convert",
    [
        read_only,
        with_wide_indices,
        lambda W: W.astype(np.float32),
        lambda W: sp.coo_matrix(W, dtype=np.uint8),
    ],
)
def test_the_container_does_not_matter(method, accuracy, convert):
    graph, y = labelled_graph(40, 2)
    W = (200 * graph.weights).ceil()
    np.testing.assert_array_equal(method(convert(W), y).solve().x, method(W, y).solve().x)


@on_graphs
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_scaling_the_weights(method, accuracy, unit):
    graph, y = labelled_graph(40, 2)
    scaled = method(graph.weights * unit, y).solve().x * (unit if method is cx.Poisson else 1)
    same(scaled, method(graph, y).solve().x, accuracy)


def hard_graphs():
    pairs = sp.block_diag([path(3)] * 2500)
    yield "star", nx.to_scipy_sparse_array(nx.star_graph(6000)), [1, 2]
    yield "path", path(6000), [0, 5999]
    yield "components", pairs, list(range(0, 7500, 6)) + list(range(2, 7500, 6))


@pytest.mark.parametrize("method", [cx.Harmonic, cx.LocalGlobal, cx.Poisson, cx.MinCut])
@pytest.mark.parametrize(("W", "rows"), [pytest.param(W, r, id=n) for n, W, r in hard_graphs()])
def test_hard_shapes_are_certified(method, W, rows):
    y = np.full(W.shape[0], -1)
    y[rows] = np.arange(len(rows)) >= len(rows) / 2
    solution = method(W, y).solve()
    assert solution.certificate.meets(1e-6)
    if method is not cx.MinCut:
        direct = method(W, y).solve(method="direct")
        assert np.abs(solution.x - direct.x).max() <= solution.certificate + direct.certificate


def exact_harmonic(W, y):
    """The first class's scores, by elimination in rational arithmetic."""
    n = len(y)
    rows = [[-Fraction(w) for w in row] + [Fraction(0)] for row in W]
    for i in range(n):
        rows[i][i] = -sum(rows[i])
        if y[i] >= 0:
            rows[i] = [Fraction(j == i) for j in range(n)] + [Fraction(int(y[i] == 0))]
    for i in range(n):
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for j in set(range(n)) - {i}:
            rows[j] = [a - rows[j][i] * b for a, b in zip(rows[j], rows[i], strict=True)]
    return np.array([float(row[-1]) for row in rows])


@pytest.mark.parametrize("orders", [6, 16, 300])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
def test_no_certificate_is_below_the_true_error_however_wide_the_weights(orders, seed):
    generator, y = np.random.default_rng(seed), np.array([0, 1] + [-1] * 10)
    links = np.triu(generator.random((12, 12)) < 0.2, 1) | np.eye(12, k=1, dtype=bool)
    W = links * 10.0 ** generator.uniform(-orders / 2, orders / 2, (12, 12))
    W += W.T
    exact = exact_harmonic(W, y)
    same(cx.Harmonic(W, y).solve().x[:, 0], exact)
    for method in ("direct", "cg", "multigrid"):
        solution = cx.Harmonic(W, y).solve(method=method)
        assert np.abs(solution.x[:, 0] - exact).max() <= solution.certificate + 1e-16
    for other, _ in ON_GRAPHS.values():
        assert np.isfinite(other(W, y).solve().scores).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_other_problems_follow_permutations_and_scalings(seed):
    generator = np.random.default_rng(seed)
    rows, columns = generator.permutation(6), generator.permutation(4)
    ranked = cx.RankPropagation(1e200 * WEIGHTS[rows], SETS[rows][:, columns]).solve()
    same(ranked.scores, cx.RankPropagation(WEIGHTS, SETS).solve().scores[columns])

    (S1, S2), values = relation((6, 4), seed=seed)
    moved = [sp.csr_array(1e-150 * S1[rows][:, rows]), S2[columns][:, columns]]
    expected = cx.RelationPropagation([S1, S2], values).solve().x[rows][:, columns]
    same(cx.RelationPropagation(moved, values[rows][:, columns]).solve().x, expected, 1e-5)

    (U, y, _), order = votes(seed=seed), generator.permutation(30)
    swapped = cx.LEAD(-U[order], np.array([1, 0, -1])[y][order], baseline=None).solve()
    same(-swapped.decisions, cx.LEAD(U, y, baseline=None).solve().decisions[order], 1e-5)

    order = generator.permutation(24)
    points, pairs = sp.csr_array(RANKED[order]), np.argsort(order)[np.array(PAIRS)]
    same(cx.RankingSVM(points, pairs).solve().x, cx.RankingSVM(RANKED, PAIRS).solve().x, 1e-5)
    same(
        -cx.OrdinalSVM(points, 9 - RANKS[order]).solve().x,
        cx.OrdinalSVM(RANKED, RANKS).solve().x,
        1e-5,
    )
