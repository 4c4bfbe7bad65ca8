"""Read a user's loss from its CVXPY expression tree.

A loss is *elementwise* if its tree holds only the variable, constants, and atoms that act entry by
entry. Its shape cannot tell: `abs(d - mean(d))` keeps the shape, and is not. An elementwise tree
can be evaluated on any array of points, which is all that a fast path needs of it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxprop.core.statement import call_user_function, require_convex
from cvxprop.support.errors import InputError

_ENTRYWISE = (Elementwise, AddExpression, NegExpression, multiply, DivExpression)
_MOST_KINDS = 200


def checked_loss(function: Any, name: str, argument: cp.Expression, *others: Any) -> cp.Expression:
    """The user's loss, which must be convex, with one value per entry or one per row."""
    if not callable(function):
        raise InputError(f"{name} must be a function of CVXPY expressions, such as cp.abs.")
    loss = call_user_function(function, name, argument, *others)
    rows = argument.shape[0]
    if loss.shape not in (argument.shape, (rows,), (rows, 1)):
        raise InputError(
            f"Your {name} returned shape {loss.shape} for an argument of shape {argument.shape}. "
            "Return one value per entry or one per row, and do not sum them."
        )
    require_convex(loss, f"Your {name}")
    return loss


@dataclass(frozen=True)
class EntryLoss:
    """An elementwise loss. Entries that meet the same constants are of one kind.

    `kinds` broadcasts to the argument's shape, and `functions[kind]` evaluates that kind on an
    array, giving infinity outside its domain.
    """

    kinds: np.ndarray
    functions: list[Callable[[np.ndarray], np.ndarray]]
    is_quadratic: bool

    def parabolas(self) -> np.ndarray:
        """For a quadratic loss, each kind's coefficients of `t^2` and `t`."""
        left, middle, right = np.array([f(np.array([-1.0, 0, 1])) for f in self.functions]).T
        return np.column_stack([(left + right) / 2 - middle, (right - left) / 2])


def read_loss(loss: cp.Expression, variable: cp.Variable) -> EntryLoss | float | str:
    """The loss as an `EntryLoss`, as a multiple of the row norm, or else why it is neither."""
    factor, core = 1.0, loss
    while isinstance(core, multiply | DivExpression) and (split := _split_factor(core)):
        factor, core = factor * split[0], split[1]
    if isinstance(core, cp.Pnorm) and core.p == 2 and core.axis == 1 and core.args[0] is variable:
        return factor
    if isinstance(core, Sum) and core.axis == 1:
        loss = factor * core.args[0]

    nodes = list(_varying_nodes(loss))
    for node in nodes:
        if node is not variable and not (
            isinstance(node, _ENTRYWISE) and node.shape == variable.shape
        ):
            return f"is not elementwise: it uses {type(node).__name__}"
    if not nodes:
        return "does not depend on its argument"
    constants = [arg for node in nodes for arg in node.args if arg.is_constant()]
    if any(parameter.value is None for parameter in loss.parameters()):
        return "has a parameter without a value"
    arrays = np.broadcast_arrays(np.zeros((1, 1)), *map(_compact, constants))
    settings, kinds = np.unique(
        np.stack([a.ravel() for a in arrays], 1), axis=0, return_inverse=True
    )
    if len(settings) > _MOST_KINDS:
        return "has constants that differ from entry to entry"
    functions = [
        partial(_evaluate, loss, dict(zip(map(id, constants), setting[1:], strict=True)))
        for setting in settings
    ]
    is_quadratic = all(map(_is_linear_or_a_square, nodes))
    return EntryLoss(kinds.reshape(arrays[0].shape), list(functions), is_quadratic)


def typical_size(loss: cp.Expression, variable: cp.Variable) -> float:
    """How much the loss varies between -1 and 1, or 1 if that cannot be told."""
    read = read_loss(loss, variable)
    if isinstance(read, EntryLoss):
        values = np.array([function(np.linspace(-1, 1, 9)) for function in read.functions])
        read = float(np.ptp(values, axis=1).max()) if np.isfinite(values).all() else 1.0
    return read if isinstance(read, float) and read > 0 else 1.0


def _split_factor(product: cp.Expression) -> tuple[float, cp.Expression] | None:
    first, second = product.args
    constant, rest = (first, second) if first.is_constant() else (second, first)
    if constant.value is None or (value := _compact(constant)).size != 1:
        return None
    return (1 / value.item() if isinstance(product, DivExpression) else value.item()), rest


def _varying_nodes(node: cp.Expression) -> Iterator[cp.Expression]:
    if not node.is_constant():
        yield node
        for arg in node.args:
            yield from _varying_nodes(arg)


def _compact(constant: cp.Expression) -> np.ndarray:
    """A constant's value, with each axis along which it does not vary cut to length 1."""
    value = constant.value
    value = np.atleast_2d(value.toarray() if sp.issparse(value) else value).astype(
        float, copy=False
    )
    value = value[:1] if (value == value[:1]).all() else value
    return value[:, :1] if (value == value[:, :1]).all() else value


def _is_linear_or_a_square(node: cp.Expression) -> bool:
    if not isinstance(node, Elementwise) or isinstance(node, multiply):
        return True
    power = getattr(node, "p", None)  # CVXPY's own is_quadratic also accepts huber
    return getattr(power, "value", power) == 2 and node.args[0].is_affine()


def _evaluate(loss: cp.Expression, constants: dict[int, float], points: np.ndarray) -> np.ndarray:
    outside = np.zeros(points.shape, dtype=bool)

    def value(node: cp.Expression) -> np.ndarray:
        if id(node) in constants:
            return np.full(points.shape, constants[id(node)])
        if not node.args:
            return points
        values = [value(arg) for arg in node.args]
        # An atom's domain is where some of its arguments are not negative; it does not check.
        for constraint in node._domain():  # noqa: SLF001  `domain` would include its arguments'
            for arg, numbers in zip(node.args, values, strict=True):
                if any(arg is side for side in constraint.args):
                    outside[numbers < 0] = True
        return node.numeric(values)

    with np.errstate(all="ignore"):
        result = np.asarray(value(loss), dtype=float)
    return np.where(outside | ~np.isfinite(result), np.inf, result)
