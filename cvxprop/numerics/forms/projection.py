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
        part_of=form,
    )
    tables = Tabulation(nearest, form.lower, form.upper, tol)
    run = PrimalDual(
        nearest,
        tables,
        (X, no_duals(nearest, X)),
        float if tol < FEASIBLE or form.is_small else np.float32,
        pool,
    )
    earlier, violation = run.iterates.point()[1].slopes, np.inf
    while run.taken < most_steps:
        run.run_epoch(most_steps, 0.0, lambda _: None)
        X, duals = run.iterates.point()
        before, violation = violation, violation_at(form, X := form.settled(X))
        if violation <= min(tol, FEASIBLE):
            return X
        if violation > before / 2:
            ray = [now - then for now, then in zip(duals.slopes, earlier, strict=True)]
            require_feasible(form, X, ray)
        earlier = duals.slopes
        if run.is_stuck and not run.refine():
            break
    return None
