"""The constant that turns off a loss in LEAD's mixed-integer statement.

It must exceed each unlabelled node's loss at an optimum, under either label. No optimum is worse
than a feasible point, and that confines `(w, b)`.
"""

import cvxpy as cp
import numpy as np

from cvxprop.formulations.lead_steps import SVMStep, margin_loss_values
from cvxprop.support.errors import InputError


def big_m(step: SVMStep, supervised: SVMStep, unknown: np.ndarray) -> np.ndarray:
    """The constant for each `unknown` node. Only a user's own loss or terms cost any solve.

    The `step` has any feasible labels for those nodes, and `supervised` gives them no cost.
    """
    votes = step.features
    if step.loss is None and not step.extra_terms:
        even = np.append(np.ones(votes.shape[1]), 0.0)
        ceiling = min(step.objective(size * even) for size in (0.0, *2.0 ** np.arange(-8, 8)))
        # ||w||^2 / 2 is below the ceiling, and a bias that clears every margin gains nothing.
        reach = np.sqrt(2 * ceiling) * np.linalg.norm(votes, axis=1)
        return 2 + reach.max() + reach[unknown]
    extents = _extents(supervised.to_cvxpy(), step.solve().objective)
    reach = np.abs(votes[unknown]) @ extents[:-1] + extents[-1]
    M = np.maximum(*(margin_loss_values(step.loss, sign * reach) for sign in (1, -1)))
    grid = np.linspace(-reach.max(), reach.max(), 1001)
    if not np.isfinite(M).all() or margin_loss_values(step.loss, grid).min() < 0:
        raise InputError("The mixed-integer statement needs a finite loss that is not negative.")
    return M


def _extents(statement: cp.Problem, ceiling: float) -> list[float]:
    """How large each entry of `x` can be where the objective is below the ceiling."""
    below = [statement.objective.expr <= ceiling + 0.01 * abs(ceiling) + 1e-6]
    below += statement.constraints
    return [
        max(cp.Problem(cp.Maximize(sign * entry), below).solve("CLARABEL") for sign in (1, -1))
        for entry in statement.var_dict["x"]
    ]
