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
