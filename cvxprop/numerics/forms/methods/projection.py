"""The nearest point that meets the constraints.

The objective is often settled long before the constraints hold to their finer tolerance. Steps on
the constraints alone are far cheaper, and far fewer.
"""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.certificate.convergence import FEASIBLE, violation_at
from cvxprop.numerics.forms.certificate.rays import require_feasible
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.methods.primal_dual import PrimalDual
from cvxprop.numerics.forms.methods.starts import no_duals
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.threads import ThreadPool

_FEW = 0.5


def projected(
    form: Form, X: np.ndarray, metric: np.ndarray, tol: float, most_steps: int, pool: ThreadPool
) -> np.ndarray | None:
    """The point, if it is found in time. Raises `InfeasibleError` if there is none."""
    rows = _rows_read(form)
    nearest, X = _nearest_point(form, X, metric, rows), X.copy()
    tables = Tabulation(nearest, form.lower, form.upper, tol)
    run = PrimalDual(
        nearest,
        tables,
        (X[rows], no_duals(nearest, X[rows])),
        float if tol < FEASIBLE or form.is_small else np.float32,
        pool,
    )
    earlier, violation = run.iterates.point()[1].slopes, np.inf
    while run.taken < most_steps:
        run.run_epoch(most_steps, 0.0, lambda _: None)
        X[rows], duals = run.iterates.point()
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


def _rows_read(form: Form) -> np.ndarray | slice:
    """The rows of `X` that the constraints read, or all if that is many."""
    read = np.any([c.argument.support.any(axis=1) for c in form.constraints], axis=0)
    return np.flatnonzero(read) if 0 < read.mean() < _FEW else slice(None)


def _nearest_point(form: Form, X: np.ndarray, metric: np.ndarray, rows: np.ndarray | slice) -> Form:
    """The Form whose optimum is these rows of the projection."""
    constraints, centre = form.constraints, X[rows]
    if not isinstance(rows, slice):
        constraints = tuple(replace(c, argument=c.argument.of_rows(rows)) for c in constraints)
    box, linear = (form.lower[rows], form.upper[rows]), np.zeros(centre.shape)
    return Form(*box, linear, metric[rows], centre, constraints=constraints, part_of=form)
