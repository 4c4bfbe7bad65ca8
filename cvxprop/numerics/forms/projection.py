"""The nearest point that meets the constraints.

The objective is often settled long before the constraints hold to their finer tolerance. Steps on
the constraints alone are far cheaper, and far fewer.
"""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.form import Form
from cvxprop.numerics.forms.primal_dual import PrimalDual
from cvxprop.numerics.forms.rays import require_feasible
from cvxprop.numerics.forms.review import FEASIBLE, violation_at
from cvxprop.numerics.forms.starts import no_duals
from cvxprop.numerics.forms.tabulation import Tabulation
from cvxprop.numerics.threads import ThreadPool


def projected(
    form: Form, X: np.ndarray, metric: np.ndarray, tol: float, most_steps: int, pool: ThreadPool
) -> np.ndarray | None:
    """The point, if it is found in time. Raises `InfeasibleError` if there is none."""
    nearest = replace(
        form,
        linear=np.zeros(X.shape),
        curvature=metric,
        centre=X,
        quadratics=(),
        separables=(),
        terms=(),
    )
    vars(nearest)["is_small"] = form.is_small
    tables = Tabulation(nearest, form.lower, form.upper, tol)
    run = PrimalDual(
        nearest,
        tables,
        (X, no_duals(nearest, X)),
        float if tol < FEASIBLE or form.is_small else np.float32,
        pool,
    )
    earlier = run.iterates.point()[1].slopes
    while run.taken < most_steps:
        run.run_epoch(most_steps, 0.0, lambda _: None)
        X, duals = run.iterates.point()
        if violation_at(form, X := form.settled(X)) <= min(tol, FEASIBLE):
            return X
        require_feasible(
            form, X, [now - then for now, then in zip(duals.slopes, earlier, strict=True)]
        )
        earlier = duals.slopes
        if run.is_stuck and not run.refine():
            break
    return None
