"""The compiled maximum flow, in `MinCut` and under the structured solver."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from cvxprop.numerics import cuts
from cvxprop.numerics.flows import network
from tests.cases import blobs, islands

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")


def case(seed):
    if seed == 0:
        return islands()
    X, y, _ = blobs(150, 2 + seed % 3, labels=(1, 4, 20)[seed // 3 % 3], seed=seed)
    W = cx.knn_graph(X, 5, weights="binary" if seed % 2 else "gaussian").weights
    return W * 10.0 ** (seed % 5 * 4 - 8), y


@pytest.mark.parametrize("patience", [0, 1, 100])  # push-relabel alone, after the trees, or never
@pytest.mark.parametrize("seed", range(12))
def test_all_flows_find_the_same_cut(monkeypatch, seed, patience):
    monkeypatch.setattr(network, "_PATIENCE", patience)
    by_integers = cx.MinCut(*case(seed)).solve()
    monkeypatch.setattr(cuts, "SMALL", 0)
    by_pushes = cx.MinCut(*case(seed)).solve()
    assert by_pushes.certificate.meets(1e-9)
    np.testing.assert_array_equal(by_pushes.x, by_integers.x)


@pytest.mark.parametrize("loss", [cp.abs, lambda d: cp.maximum(3 * d, -d), lambda d: cp.neg(2 * d)])
@pytest.mark.parametrize("seed", range(6))
def test_total_variation_is_solved_by_cuts(compiled, seed, loss):
    problem = cx.Propagation(*case(seed), edge_loss=loss)
    solution = problem.solve()
    assert solution.info["method"] == "minimum cuts"
    assert cx.verify(problem, solution.x).ok
