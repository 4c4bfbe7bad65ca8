"""The stack's few weights, by Newton's method."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import log_softmax

from cvxprop.core.solution import Certificate, gap_unit
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.stack import Stack, blend
from cvxprop.numerics.newton import MOST_STEPS, damped_newton

_FINE = 1e-14

shortcut(Stack, "shape")(lambda problem: problem.held_out.shape[:1])


@shortcut(Stack, "objective")
def objective(problem: Stack, w: np.ndarray) -> float:
    """The cross-entropy and the penalties."""
    rows = problem.counted
    logits = np.einsum("t,tik->ik", w, problem.held_out[:, rows]) + np.log(problem.shares)
    loss = -np.sum(problem.targets[rows] * log_softmax(logits, axis=1))
    return loss + problem.spread * np.sum((w - w.mean()) ** 2) + (w.sum() - problem.total) ** 2


def _derivatives(problem: Stack, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    H, Y = problem.held_out[:, problem.counted], problem.targets[problem.counted]
    P = blend(w, H, problem.shares)
    centred = ((H - np.einsum("tik,ik->ti", H, P)[..., None]) * np.sqrt(P)).reshape(len(w), -1)
    penalty = 2 * problem.spread * (np.eye(len(w)) - 1 / len(w)) + 2
    gradient = np.einsum("tik,ik->t", H, P - Y) + penalty @ w - 2 * problem.total
    return gradient, centred @ centred.T + penalty


@shortcut(Stack, "certificate")
def certificate(problem: Stack, w: np.ndarray) -> Certificate:
    """The penalties are strongly convex, so the gradient bounds the gap."""
    gradient, least = _derivatives(problem, w)[0], 2 * min(problem.spread, len(w))
    move = np.maximum(-gradient / least, -w)
    gap = -move @ (gradient + least / 2 * move) if w.min() >= -1e-8 else np.inf
    return Certificate(gap, "gap", gap_unit(objective(problem, w), problem.scale))


@fast_path(Stack)
def newton(problem: Stack, warm_start: np.ndarray | None = None) -> np.ndarray:
    """Each step minimises the quadratic model over `w >= 0`, and is halved until it helps."""

    def step(w: np.ndarray) -> tuple[np.ndarray, float]:
        gradient, hessian = _derivatives(problem, w)
        root = np.linalg.cholesky(hessian + _FINE * np.diag(hessian.diagonal()))
        move = nnls(root.T, root.T @ w - np.linalg.solve(root, gradient))[0] - w
        return move, -gradient @ move

    start = np.zeros(len(problem.held_out)) if warm_start is None else warm_start.clip(0)
    w, move, _, taken = damped_newton(
        lambda w: objective(problem, w), step, start, lambda value: _FINE * max(value, 1.0)
    )
    return w + move if taken < MOST_STEPS else w
