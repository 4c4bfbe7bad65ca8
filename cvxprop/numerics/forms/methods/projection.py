"""The nearest point that meets the constraints.

The objective is often settled long before the constraints hold to their finer tolerance. Steps on
the constraints alone are far cheaper, and far fewer.
"""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.budget import Budget
from cvxprop.numerics.forms.certificate.convergence import FEASIBLE, violation_at
from cvxprop.numerics.forms.certificate.rays import require_feasible
from cvxprop.numerics.forms.methods.method import Context
from cvxprop.numerics.forms.methods.primal_dual.halpern import Halpern
from cvxprop.numerics.forms.methods.starts import zero_duals
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Iterate

_FEW = 0.5
_EXTRA_STEPS = 100  # beyond as many as the solve has taken


def projected(context: Context, X: np.ndarray, metric: np.ndarray) -> np.ndarray | None:
    """The point, if it is found in time. Raises `InfeasibleError` if there is none."""
    if not context.form.constraints:  # it is a loss's domain that is broken
        return None
    form, tol, rows = context.form, context.evaluator.tol, _rows_read(context.form)
    nearest, X = _nearest_point(form, X, metric, rows), X.copy()
    backend = context.backend
    backend = replace(backend, dtype=float if tol < FEASIBLE or backend.is_plain else np.float32)
    budget = Budget(context.budget.taken + _EXTRA_STEPS, context.budget.deadline)
    start = Iterate(X[rows], zero_duals(nearest, X[rows]))
    run = Halpern(nearest, context.evaluator.tables, start, backend, budget)
    earlier, violation = start.duals.terms, np.inf
    while budget.left:
        run.run_epoch(0.0)
        X[rows], duals = run.iterates.point()
        before, violation = violation, violation_at(form, X := form.settled(X))
        if violation <= min(tol, FEASIBLE):
            return X
        if violation > before / 2:
            ray = [now - then for now, then in zip(duals.terms, earlier, strict=True)]
            require_feasible(form, X, ray)
        earlier = duals.terms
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
    return Form(*box, linear, metric[rows], centre, constraints=constraints)
