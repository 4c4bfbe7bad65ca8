"""How far each entry of a point is from stationary.

It is the proximal step from the point, divided by the step size. As that shrinks, this becomes the
smallest subgradient that the constraints leave unbalanced: for a smooth objective, the gradient.
Smooth terms are replaced by their tangents, so that the size of the step does not blur their part.
"""

from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom

from cvxprop.compiler import compile_problem
from cvxprop.compiler.constraints import is_inequality
from cvxprop.compiler.derivatives import Gradients, pull_back
from cvxprop.compiler.nodes import rewritten
from cvxprop.compiler.rules.scalar_function import own_domain
from cvxprop.numerics.forms import first_point, minimize
from cvxprop.support.checks import dense
from cvxprop.support.errors import InputError, SolveError
from cvxprop.support.probes import probe_generator
from cvxprop.verification.reference.optima import Program
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.statement.rewriting import substituted

# Step sizes, in units of the inverse curvature. A kink or a rough solver needs a longer one.
_POLYHEDRAL, _CURVED, _STRUCTURED = 1e-4, 1e-3, 1e-2
_MOST_STEPS = 100
_MOST_ROWS = 1000  # CVXPY differentiates along an axis one row at a time
_SMOOTH = (
    AffAtom | cp.QuadForm | cp.quad_over_lin | type(cp.square(0)) | type(cp.huber(0))
    | cp.exp | cp.xexp | cp.logistic | cp.log_sum_exp | cp.log | cp.entr | cp.kl_div | cp.rel_entr
    | cp.log_det | cp.tr_inv | cp.MatrixFrac
)  # fmt: skip


class Residual:
    """Worked out when it is first asked for, or pickled."""

    def __init__(self, compute: Callable[[], np.ndarray | None]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> np.ndarray | None:
        """An array of the shape of `x`, or None where there is no such thing."""
        return self._compute()

    def __getstate__(self) -> dict[str, Any]:
        return {"value": self.value}


def residual_at(
    explicit: Explicit,
    given: np.ndarray,
    point: np.ndarray,
    optimum: np.ndarray,
    *,
    structured: bool,
) -> Residual:
    """What is `given` has NaN for the variables that are minimised over, as they are in `point`."""
    return Residual(partial(_residual, explicit, given, point, optimum, structured))


def _residual(
    explicit: Explicit, given: np.ndarray, point: np.ndarray, optimum: np.ndarray, structured: bool
) -> np.ndarray | None:
    if explicit.discrete.any() or not explicit.problem.is_dcp():
        return None
    held, near = ~np.isnan(given), np.where(np.isnan(point), optimum, point)
    pairs = list(zip(explicit.variables, explicit.places, strict=True))
    with np.errstate(all="ignore"):
        explicit.assign(near)
        terms = [(term, _tangent(term)) for term in _terms(explicit.objective)]
        # A variable that is minimised over must still follow where a kink or a constraint ties it.
        ties = [*explicit.problem.constraints, *(term for term, flat in terms if flat is None)]
        tied = {v.id for part in ties for v in part.variables()}
        loose = {v.id for v, at in pairs if np.isnan(given[at]).any() and v.id in tied}
        objective = sum(
            term if flat is None or loose & {v.id for v in term.variables()} else flat
            for term, flat in terms
        )
        stated = cp.Problem(cp.Minimize(objective), explicit.problem.constraints)
        share = _STRUCTURED if structured else _POLYHEDRAL if stated.is_qp() else _CURVED
        step = share / _curvature(explicit, optimum, near, held)
        objective += sum(
            cp.sum_squares(v - near[at].reshape(v.shape)) for v, at in pairs if v.id not in loose
        ) / (2 * step)
        try:
            if structured:
                moved = _structured_step(explicit, objective, near)
            else:
                moved = deque(Program(explicit, near, objective=objective).optima(), 1)[0].point
        except (SolveError, InputError):
            return None
    return explicit.x(np.where(held, near - moved, 0.0) / step)


def _terms(expression: cp.Expression) -> list[cp.Expression]:
    """Through sums, and their constant factors."""
    args = expression.args
    if isinstance(expression, AddExpression):
        return [term for arg in args for term in _terms(arg)]
    if isinstance(expression, cp.multiply) and args[0].is_constant():
        return [args[0] * term for term in _terms(args[1])]
    return [expression]


def _tangent(term: cp.Expression) -> cp.Expression | None:
    """At the variables' present values, less its constant; or None if the term may have a kink."""

    def is_smooth(node: Any) -> bool:
        known = isinstance(node, _SMOOTH) and not node.is_complex()
        if isinstance(node, cp.log_sum_exp) and node.size > _MOST_ROWS:
            return False
        if not node.args or node.is_constant():
            return not node.is_complex()
        if not (known and all(map(is_smooth, node.args))):
            return False
        # At the end of a domain there is no tangent.
        return all(np.all(c.expr.value) for c in own_domain(node) if is_inequality(c))

    if not is_smooth(term):
        return None
    # CVXPY's own gradient forms each Jacobian, which a large graph has no memory for.
    stand_ins = {v.id: cp.Parameter(v.shape, value=v.value) for v in term.variables()}
    slopes: Gradients = {}
    try:
        pull_back(substituted(rewritten(term, _with_flat_squares), stand_ins), 1.0, slopes)
    except (InputError, ValueError):
        return None
    if not all(np.isfinite(slope).all() for slope in slopes.values()):
        return None
    pairs = ((slopes.get(stand_ins[v.id], 0.0), v) for v in term.variables())
    return sum((cp.sum(cp.multiply(slope, v)) for slope, v in pairs), cp.Constant(0.0))


def _with_flat_squares(node: Any) -> Any:
    """CVXPY's gradient of a quadratic form is dense, and in 1.6 that of squares is out of order."""
    is_square = isinstance(node, cp.QuadForm | cp.quad_over_lin) and node.size == 1
    if not is_square or not node.args[1].is_constant():
        return node
    x, second = dense(node.args[0].value), node.args[1].value
    half = second @ x if isinstance(node, cp.QuadForm) else x / second
    return cp.sum(cp.multiply(2 * half, node.args[0])) - np.sum(half * x)


def _curvature(
    explicit: Explicit, optimum: np.ndarray, point: np.ndarray, held: np.ndarray
) -> float:
    """How much the summands change over a move of the entries' own spread, by its square."""
    size = max(optimum[held].std(), (point - optimum)[held].std(), 1e-3 * np.abs(point).max())
    move = (size or 1.0) * held * probe_generator().uniform(-1, 1, len(point))
    changes = explicit.values(optimum + move) - explicit.values(optimum)
    return float(np.sum(np.abs(changes), where=np.isfinite(changes)) / (move @ move)) or 1.0


def _structured_step(explicit: Explicit, objective: cp.Expression, near: np.ndarray) -> np.ndarray:
    compiled = compile_problem(cp.Problem(cp.Minimize(objective), explicit.problem.constraints))
    pairs = list(zip(explicit.variables, explicit.places, strict=True))
    start = {variable: near[places].reshape(variable.shape) for variable, places in pairs}
    X = compiled.pack(start, first_point(compiled.form))
    values = compiled.unpack(minimize(compiled.form, 1e-12, _MOST_STEPS, X).x)
    return np.concatenate([np.ravel(values[variable]) for variable, _ in pairs])
