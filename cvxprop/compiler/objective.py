"""Read an objective as a sum of weighted losses.

The walk goes down from the root with the weight that each entry of a node has in the total. So it
passes through any nesting of sums and products without forming a matrix.
"""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.operand import TooDenseError
from cvxprop.compiler.affine.reader import LinearReader, addends, constant, is_constant, is_linear
from cvxprop.compiler.refusal import UnreadableError, atom_name, read_all
from cvxprop.compiler.rules.parts import Linear, Summand, Weighted
from cvxprop.compiler.rules.scalar_function import own_domain
from cvxprop.compiler.rules.table import is_matrix_norm, refusal, rules_for
from cvxprop.numerics.forms.model.affine import compact

MOST_SUMS = 64


class ObjectiveReader:
    """Collects a `constant`, the `linear` part, and the `summands`."""

    def __init__(self, linear: LinearReader) -> None:
        self._linear = linear
        self.constant = 0.0
        self.linear = np.zeros(linear.layout.shape)
        self.summands: list[Summand] = []

    def add(
        self, node: cp.Expression, weights: np.ndarray, stated: cp.Expression | None = None
    ) -> None:
        """Add `sum(weights * node)`; the weights broadcast to the node's shape."""
        weights = compact(np.broadcast_to(weights, node.shape))
        if is_constant(node):
            if node.variables() and node.domain:
                raise UnreadableError(node, "is empty, yet has a domain")
            self.constant += node.size and float(np.mean(weights * constant(node))) * node.size
            return
        if not weights.any() and not limits_anything(node):
            return
        readings = (rule(node, weights, self._linear) for rule in rules_for(atom_name(node)))
        try:
            if (parts := next((parts for parts in readings if parts is not None), None)) is None:
                raise refusal(node)
        except TooDenseError:
            raise self._linear.too_dense(node) from None
        except UnreadableError as error:
            losses = losses_under(node if stated is None else stated, self._linear.lifts_sums)
            raise error.unless_lifted(losses) from None
        for part in parts:
            if isinstance(part, Summand):
                self.summands.append(part if stated is None else replace(part, nodes=(stated,)))
            elif isinstance(part, Linear):
                self.linear += part.argument.adjoint(part.weights)
                self.constant += float(np.mean(part.weights * part.argument.offset)) * node.size
        read_all(
            lambda part: self.add(
                part.node, part.weights, part.stated if stated is None else stated
            ),
            (part for part in parts if isinstance(part, Weighted)),
        )


def losses_under(node: cp.Expression, lifts_sums: bool) -> list[cp.Expression]:
    """The losses in its arguments, to give variables of their own."""
    losses = [arg for arg in node.args if isinstance(arg, cp.Expression) and not is_linear(arg)]
    if is_matrix_norm(node) or not (lifts_sums or all(map(is_tall, losses))):
        return []
    may_leave_domain = any(arg.is_convex() and not arg.is_nonneg() for arg in losses)
    if may_leave_domain and own_domain(node):
        return []
    return [part for arg in losses for _, part in addends(arg, np.ones(())) if not is_linear(part)]


def limits_anything(node: cp.Expression) -> bool:
    """Whether a domain in it constrains the variables, even at no weight."""
    if not isinstance(node, cp.atoms.atom.Atom):
        return not isinstance(node, cp.Variable | cp.Constant | cp.Parameter)
    return bool(own_domain(node)) or any(map(limits_anything, node.args))


def is_tall(expression: cp.Expression) -> bool:
    """Whether it has more entries than each of them takes in. A few long sums are relaxed."""
    return expression.size > MOST_SUMS or expression.size**2 >= largest_size(expression)


def largest_size(node: cp.Expression) -> int:
    """That of the largest loss or affine expression in it."""
    varying = (arg for arg in node.args if isinstance(arg, cp.Expression) and not is_constant(arg))
    return max([node.size, *map(largest_size, () if is_linear(node) else varying)])


def summands_of(expression: cp.Expression) -> list[Summand]:
    """The losses in the sum of an expression's entries."""
    if not expression.variables():
        return []
    reader = ObjectiveReader(LinearReader(Layout(expression.variables())))
    reader.add(expression, np.ones(()))
    return reader.summands
