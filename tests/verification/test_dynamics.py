"""Unstable dynamics blow rounding up, and a right trajectory must not fail for that."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx


def regulator(A, B, steps):
    """The problem, and its states and controls by Riccati's recursion."""
    X, U = cp.Variable((steps + 1, len(A)), name="X"), cp.Variable((steps, 1), name="U")
    cost = cp.Minimize(cp.sum_squares(X) + cp.sum_squares(U))
    P, gains, states, controls = np.eye(len(A)), [], [np.ones(len(A))], []
    for _ in range(steps):
        gains.append(B.T @ P @ A / (1 + B.T @ P @ B))
        P = np.eye(len(A)) + A.T @ P @ (A - B @ gains[-1])
        P = (P + P.T) / 2
    for gain in gains[::-1]:
        controls.append(-gain @ states[-1])
        states.append(A @ states[-1] + B @ controls[-1])
    problem = cp.Problem(cost, [X[0] == 1, X[1:] == X[:-1] @ A.T + U @ B.T])
    return problem, np.array(states), np.array(controls)


@pytest.mark.parametrize("steps", [104, 110, 120])
def test_the_decayed_tail_of_a_pendulum(steps):
    problem, X, U = regulator(np.array([[1, 0.05], [0.98, 1]]), np.array([[0], [0.05]]), steps)
    assert cx.verify(problem, {"X": X, "U": U}).ok


def test_rounded_controls_without_their_states():
    problem, _, U = regulator(np.array([[1.2]]), np.eye(1), 100)
    assert cx.verify(problem, {"U": U.astype(np.float32)}).ok
    assert cx.verify(problem, {"U": 1.01 * U}).verdict == "fail"


@pytest.mark.parametrize("seed", range(4))
def test_the_values_of_a_barely_discounted_chain_do_not_fail_for_rounding(seed):
    random, values = np.random.default_rng(seed), cp.Variable(8)
    steps, rewards = (1 - 1e-7) * random.dirichlet(np.ones(8), 8), random.random(8)
    problem = cp.Problem(cp.Minimize(cp.sum(values)), [values >= rewards + steps @ values])
    right = np.linalg.solve(np.eye(8) - steps, rewards)
    for shift in (-0.01, 0, 0.01):  # each changes a row by its last digit
        assert cx.verify(problem, right + shift).verdict != "fail"
    assert cx.verify(problem, 1.001 * right).verdict == "fail"


def test_an_objective_that_rests_on_a_tiny_entry_is_no_exact_fit():
    p, best = cp.Variable(10, nonneg=True), 0.1 ** np.arange(10)
    problem = cp.Problem(cp.Maximize(1e9 * p[-1]), [p[1:] <= 0.1 * p[:-1], cp.sum(p) == 1])
    assert cx.verify(problem, best / best.sum()).ok
    assert not cx.verify(problem, np.eye(10)[0]).ok
