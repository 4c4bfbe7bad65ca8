"""`BalancedCut`: its sizes, its local optimum, and its extra terms."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from tests.cases import balanced_cut, blobs, ends, path

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.DegenerateWarning")


@pytest.mark.parametrize("sizes", [[3, 9], [0.25, 0.75], {1: 9, 0: 3}])
def test_the_cut_falls_where_the_sizes_say(sizes):
    solution = cx.BalancedCut(path(12), ends(12), class_sizes=sizes).solve()
    assert solution.labels.tolist() == [0] * 3 + [1] * 9
    np.testing.assert_allclose(solution.x.sum(axis=0), [3, 9], atol=1e-8)
    assert "local gap" in repr(solution)


def test_the_sizes_default_to_the_labelled_shares():
    assert cx.BalancedCut(path(12), [0, 0, *[-1] * 9, 1]).class_sizes.tolist() == [8, 4]


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ([3, 3], "add up to 6"),
        ([0, 12], "gives 0 0 nodes, but it has 1 labels"),
        ([12], "2 entries"),
        ([-1, 13], "Negative"),
        ({"a": 6, "b": 6}, "name exactly the classes"),
    ],
)
def test_bad_sizes_are_refused(sizes, cause):
    with pytest.raises(cx.InputError, match=cause):
        cx.BalancedCut(path(12), ends(12), class_sizes=sizes)


@pytest.mark.parametrize("seed", range(8))
def test_the_certificate_bounds_the_gap_of_the_last_step(seed):
    generator = np.random.default_rng(seed)
    W = sp.random_array((25, 25), density=0.1, rng=generator).power(4) * 10.0 ** (3 * seed - 9)
    sizes = 1 + generator.multinomial(22, generator.dirichlet([0.5] * 3))
    problem = cx.BalancedCut(
        W + W.T + W.max() * path(25, 1e-3), blobs(25, labels=1)[1], class_sizes=sizes
    )
    solution = problem.solve()
    gap = solution.objective - problem.step(solution).solve("CLARABEL").objective
    assert gap <= solution.certificate + 1e-7 * problem.scale
    assert cx.verify(problem, solution.x, tol=1e-4).ok


def test_the_convex_optimum_and_a_breach_of_the_sizes_fail():
    problem = balanced_cut()
    assert not cx.verify(problem, problem.replace(s=0.0).solve().x, tol=1e-4).ok
    assert not cx.verify(problem, problem.replace(class_sizes=[10, 10, 10]).solve()).ok


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_extra_terms_go_into_every_step(solver):
    problem = balanced_cut().with_terms(
        penalty=lambda F: 0.01 * cp.sum_squares(F[:, 0]),
        constraints=lambda F: {"cap": F[9, 0] <= 0.2},
    )
    solution = problem.solve(solver)
    assert solution.x[9, 0] == pytest.approx(0.2, abs=1e-5)
    assert solution.duals["cap"] > 0
    plain = balanced_cut().objective(solution.x)
    assert solution.objective == pytest.approx(plain + 0.01 * np.sum(solution.x[:, 0] ** 2))
    assert cx.verify(problem, solution).ok


def test_every_node_labelled_and_a_warm_start():
    assert cx.BalancedCut(path(3), [0, 1, 0]).solve().labels.tolist() == [0, 1, 0]
    cold = balanced_cut().solve()
    warm = balanced_cut().solve(warm_start=cold)
    assert warm.info["iterations"] < 10
    np.testing.assert_array_equal(warm.labels, cold.labels)


@pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
def test_unreached_nodes_count_towards_the_sizes():
    two_paths = np.kron(np.eye(2), np.eye(6, k=1) + np.eye(6, k=-1))
    solution = cx.BalancedCut(
        two_paths, [0, -1, -1, -1, -1, 1] + [-1] * 6, class_sizes=[3, 9]
    ).solve()
    assert (np.bincount(solution.labels).tolist(), solution.unreached.sum()) == ([3, 9], 6)
