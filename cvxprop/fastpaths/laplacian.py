"""What the fast paths that are one Laplacian solve have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxprop.core.solution import Answer, Certificate

_REFINED = 1e-9


def shape_of_targets(problem: Any) -> tuple[int, ...]:
    """The shape of an `x` that has a row per node and a column per class."""
    return problem.targets.shape


def bound_by_refining(
    solver: Callable[..., Answer], problem: Any, x: np.ndarray
) -> tuple[np.ndarray, Certificate]:
    """`x` with the correction that its residual calls for, and the bound that this gives on `x`.

    The residual alone would give a bound too, but one that can be thousands of times the error.
    """
    refined = solver(problem, _REFINED, warm_start=x)
    assert refined.certificate is not None
    bound = np.abs(x - refined.x).max() + refined.certificate
    return refined.x, Certificate(bound, unit=refined.certificate.unit)
