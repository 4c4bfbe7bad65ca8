"""Newton's method, damped by backtracking."""

from collections.abc import Callable

from numpy import ndarray

MOST_STEPS = 100


def damped_newton(
    objective: Callable[[ndarray], float],
    step: Callable[[ndarray], tuple[ndarray, float]],
    x: ndarray,
    negligible: Callable[[float], float],
    most_halvings: int = 1100,  # by then any move has underflowed to zero
) -> tuple[ndarray, ndarray, float, int]:
    """The last point, the move and the fall that `step` predicts there, and the steps taken.

    It halves each move until Armijo's rule holds, and ends at a fall within `negligible(value)`.
    `step` is only ever asked about the point that `objective` was last given.
    """
    value, (move, fall), taken = objective(x), step(x), 0
    while fall > negligible(value) and taken < MOST_STEPS:
        for length in (0.5**halvings for halvings in range(most_halvings)):
            if (reached := objective(trial := x + length * move)) <= value - length * fall / 4:
                break
        else:
            break
        x, value, (move, fall), taken = trial, reached, step(trial), taken + 1
    return x, move, fall, taken
