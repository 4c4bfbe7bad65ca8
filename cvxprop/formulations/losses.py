"""Check a user's loss, and measure its size."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler import UnreadableError, summands_of
from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.fitted_atom import fitted_atoms
from cvxprop.core.statement import Statement, call_user_function, require_convex
from cvxprop.formulations.majorant import convex_part
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.support.errors import AccuracyWarning, InputError

_SLACK = 1e-4  # of a span: what a solver's own error may put outside it


def checked_loss(function: Any, name: str, argument: cp.Expression, *others: Any) -> cp.Expression:
    """The user's loss, convex but for fitted parts, with one value per entry or one per row."""
    if not callable(function):
        raise InputError(f"{name} must be a function of CVXPY expressions, such as cp.abs.")
    try:
        loss = call_user_function(function, name, argument, *others)
    except InputError as error:
        raise InputError(f"{error} A NumPy formula goes in cx.FittedLoss.") from None
    rows = argument.shape[0]
    if loss.shape not in (argument.shape, (rows,), (rows, 1)):
        raise InputError(
            f"Your {name} returned shape {loss.shape} for an argument of shape {argument.shape}. "
            "Return one value per entry or one per row, and do not sum them."
        )
    require_convex(convex_part(loss), f"Your {name}")
    return loss


def is_one_sided(loss: cp.Expression) -> bool:
    """Whether the domain of the loss of a variable ends at zero, as that of `d**3` does."""
    limits = [c for c in loss.domain if c.variables() and not c.expr.is_nonpos()]
    if not limits or any(parameter.value is None for parameter in loss.parameters()):
        return False

    def allows(value: float) -> bool:
        with assigned({variable: np.full(variable.shape, value) for variable in loss.variables()}):
            return not any(np.any(limit.violation()) for limit in limits)

    return allows(1e-9) != allows(-1e-9)


def typical_size(loss: cp.Expression, extent: float) -> float:
    """How much the loss of a variable varies within `extent` of 0, or 1 if that cannot be told."""
    try:
        summands = summands_of(convex_part(loss))
    except UnreadableError:
        return 1.0
    size = 0.0
    for summand in summands:
        points = np.abs(summand.argument.row_norms).max() * np.linspace(-extent, extent, 9)
        atom, spread = summand.atom, points[-1]
        if isinstance(atom, Atom):
            first = np.eye(1, 1 if atom.is_elementwise else summand.argument.shape[1])
            values = atom(points[:, None] * first + summand.argument.offset.mean())
            spread = np.ptp(values) if np.isfinite(values).all() else np.inf
        size = max(size, summand.weights.max() * spread)
    return float(size) if 0 < size < np.inf else 1.0


def span_warnings(statement: Statement, x: np.ndarray) -> list[Warning]:
    """One for each fitted loss whose argument leaves its span at this point."""
    messages = []
    with assigned({statement.x: x}):
        for atom in fitted_atoms(statement.problem.objective):
            if (arguments := atom.args[0].value) is None:  # it holds another variable
                continue
            (low, high), least, most = atom.spline.span, np.min(arguments), np.max(arguments)
            if max(low - least, most - high) > _SLACK * (high - low):
                messages.append(
                    f"A FittedLoss has span=({low:g}, {high:g}), but at this answer its argument "
                    f"runs from {least:.4g} to {most:.4g}. Outside its span the loss is a straight "
                    "line, and not your function. Widen the span."
                )
    return [AccuracyWarning(message) for message in messages]
