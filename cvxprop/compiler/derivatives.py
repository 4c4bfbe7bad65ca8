"""The gradient of CVXPY expressions in their Parameters, in one pass down the tree.

At a kink the slope is the solver's dual, which no rule can give. So each argument of such an atom
gets a *probe*: a variable that is held at 0, and whose own dual is that slope.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from cvxprop.compiler.affine.reader import REARRANGEMENTS, exponent, reduced_axes, sources
from cvxprop.compiler.atom_derivatives import summed_to, through_atom
from cvxprop.compiler.fitted_atom import FittedAtom
from cvxprop.compiler.refusal import atom_name, show
from cvxprop.compiler.rules.scalar_function import own_domain
from cvxprop.support.checks import dense
from cvxprop.support.errors import InputError

_SMOOTH = (
    *("exp", "log", "log1p", "logistic", "xexp", "entr", "kl_div", "rel_entr", "huber"),
    *("quad_over_lin", "quad_form", "log_sum_exp"),
)
_STEP = 1e-4  # of an atom's own constant, such as Huber's threshold

Gradients = dict[cp.Parameter, np.ndarray]


def with_probes(problem: cp.Problem) -> tuple[cp.Problem, dict[cp.Constraint, cp.Expression]]:
    """The same problem with probes; and each probe's constraint, with its argument."""
    probes: dict[cp.Constraint, cp.Expression] = {}
    known: dict[int, Any] = {}

    def probed(argument: cp.Expression) -> cp.Expression:
        sign = {"nonpos": True} if argument.is_nonneg() else {"nonneg": argument.is_nonpos()}
        probe = cp.Variable(argument.shape, **sign)  # its sign keeps the argument's
        probes[probe == 0] = argument
        return argument - probe

    def rewritten(node: Any) -> Any:
        if id(node) not in known:
            known[id(node)] = node
            if node.args and node.parameters():
                args = list(map(rewritten, node.args))
                if _has_kink(node):
                    args = [probed(arg) if arg.parameters() else arg for arg in args]
                try:
                    known[id(node)] = node.copy(args)
                except ValueError:  # it takes only a constant there
                    raise InputError(
                        f"There is no rule for the gradient of `{show(node)}` in its Parameter."
                    ) from None
        return known[id(node)]

    objective, *constraints = map(rewritten, (problem.objective, *problem.constraints))
    return (cp.Problem(objective, [*constraints, *probes]) if probes else problem), probes


def pull_back(node: Any, weights: Any, gradients: Gradients) -> None:
    """Add the gradient of `sum(weights * node)` at the present values, down to any kink."""
    weights = np.broadcast_to(weights, node.shape)
    if isinstance(node, cp.Parameter):
        gradients[node] = gradients.get(node, 0.0) + weights
        return
    if not node.args or not node.parameters():
        return
    for setting in node.get_data() or ():
        if isinstance(setting, cp.Expression) and setting.parameters():
            pull_back(setting, _in_setting(node, setting, weights), gradients)
    for place, arg in enumerate(() if _has_kink(node) else node.args):
        if arg.parameters():
            pull_back(arg, _in_argument(node, place, weights), gradients)


def _has_kink(node: Any) -> bool:
    """The end of a domain is one too, unless the loss is steep there."""
    if not isinstance(node, cp.Expression) or isinstance(node, AffAtom) or not node.variables():
        return False
    if isinstance(node, FittedAtom):
        return not np.diff(node.spline.points).all()
    if (p := exponent(node)) is not None:
        return p > 1 and bool(own_domain(node)) and not node.args[0].is_nonneg()
    return atom_name(node) not in _SMOOTH


def _in_setting(node: Any, setting: cp.Expression, weights: np.ndarray) -> float:
    """By central differences."""
    values, sides = [arg.value for arg in node.args], []
    step = _STEP * (abs(at := float(setting.value)) or 1.0)
    for moved in (at + step, max(at - step, 0.0) if at >= 0 else at - step):
        data = [cp.Constant(moved) if item is setting else item for item in node.get_data()]
        sides.append((moved, type(node)(*node.args, *data).numeric(values)))
    (high, above), (low, below) = sides
    return float(np.sum(weights * (above - below))) / (high - low)


def _in_argument(node: Any, place: int, weights: np.ndarray) -> np.ndarray:
    name, arg = atom_name(node), node.args[place]
    other = node.args[place - 1]  # of two
    if name == "addexpression":
        return summed_to(weights, arg.shape)
    if name == "negexpression":
        return -weights
    if name == "multiply":
        return summed_to(weights * dense(other.value), arg.shape)
    if name == "divexpression":
        divisor = dense(node.args[1].value)
        return summed_to(weights / divisor * (-dense(node.value) if place else 1), arg.shape)
    if name == "mulexpression" and max(arg.ndim, other.ndim) <= 2:
        return _in_factor(node, place, weights)
    if name == "sum":
        return weights if weights.ndim == arg.ndim else np.expand_dims(weights, reduced_axes(node))
    if name == "cumsum":  # CVXPY's Jacobian is dense
        axis = 0 if node.axis is None else node.axis
        return np.flip(np.flip(weights, axis).cumsum(axis), axis).reshape(arg.shape)
    if name in REARRANGEMENTS:
        ends = np.cumsum([1] + [each.size for each in node.args])
        totals = np.bincount(sources(node).ravel() + 1, weights.ravel(), ends[-1])
        return totals[ends[place] : ends[place + 1]].reshape(arg.shape)
    if name == "quad_form" and place:
        return weights * np.outer(other.value, other.value)
    if name == "quad_over_lin" and not place and weights.ndim == arg.ndim - 1 > 0:
        return 2 * arg.value / other.value * np.expand_dims(weights, reduced_axes(node))
    if name.endswith("_wrap"):
        return weights
    return through_atom(node, place, weights)


def _in_factor(node: Any, place: int, weights: np.ndarray) -> np.ndarray:
    first, second = node.args
    grid = weights.reshape(first.shape[0] if first.ndim == 2 else 1, -1)
    if place:
        matrix = first.value if first.ndim == 2 else np.reshape(first.value, (1, -1))
        return np.reshape(matrix.T @ grid, second.shape)
    matrix = second.value if second.ndim == 2 else np.reshape(second.value, (-1, 1))
    if not grid.strides[1] and isinstance(matrix, np.ndarray):  # a sum over the columns
        return np.outer(grid[:, 0], np.einsum("ij->i", matrix)).reshape(first.shape)
    return np.reshape((matrix @ grid.T).T, first.shape)
