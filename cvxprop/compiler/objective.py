"""Read an objective as a sum of weighted losses.

The walk goes down from the root with the weight that each entry of a node has in the total. So it
passes through any nesting of sums and products without forming a matrix.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.operand import Operand, as_matrix, matrix_shape, same_matrix, submatrix
from cvxprop.compiler.affine.reader import (
    REARRANGEMENTS,
    LinearReader,
    constant,
    constant_matrix,
    exponent,
    is_constant,
    is_linear,
    reduced_axes,
    scaling,
    sources,
)
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.elementwise import read_entrywise
from cvxprop.numerics.forms.atoms.base import EntryLoss, EuclideanNorm, LogSumExp, MaxNorm, RowLoss
from cvxprop.numerics.forms.model.affine import Affine, compact, rows_of

_MOST_KINDS = 200
_HINTS = {
    "max": "for a loss of each row, use cp.norm(..., 2, axis=1), 'inf' or cp.log_sum_exp",
    "norm": "sum the powers, as in cp.sum(cp.abs(...) ** p), or use the 1-, 2- or inf-norm",
    "sigma_max": "cp.norm of a matrix is its largest singular value; 'fro' is fast",
    "sum_largest": "write it as k * t + cp.sum(cp.pos(... - t)), with a scalar variable t",
}
_MATRIX_NORM = "cp.norm(M, 1) of a matrix is its largest column sum; cp.sum(cp.abs(M)) is fast"


@dataclass(frozen=True, eq=False)
class QuadraticForm:
    """The loss `t' matrix t` of each column `t` of its argument."""

    key: Hashable
    matrix: sp.csr_array


@dataclass(frozen=True, eq=False)
class Summand:
    """`sum(weights * loss(argument))`, and the expressions that it was read from."""

    loss: EntryLoss | RowLoss | QuadraticForm
    argument: Affine
    weights: np.ndarray
    nodes: tuple[cp.Expression, ...]


class ObjectiveReader:
    """Collects a `constant`, the `linear` part, and the `summands`."""

    def __init__(self, linear: LinearReader) -> None:
        self._linear = linear
        self._last_form: tuple[cp.Expression, QuadraticForm] | None = None
        self.constant = 0.0
        self.linear = np.zeros(linear.layout.shape)
        self.summands: list[Summand] = []

    def add(self, node: cp.Expression, weights: np.ndarray) -> None:
        """Add `sum(weights * node)`; the weights broadcast to the node's shape."""
        if node.ndim > 2:
            raise UnreadableError(node, "has more than two dimensions")
        weights = compact(np.broadcast_to(weights, node.shape))
        name = atom_name(node)
        if is_constant(node):
            self._add_constant(weights * constant(node) if node.size else np.zeros(1), node.size)
        elif isinstance(node, AddExpression):
            self._add_sum(node, weights)
        elif scaled := scaling(node):
            self._descend(scaled[1], weights * scaled[0], node)
        elif isinstance(node, Sum):
            self.add(node.args[0], _unreduced(weights, node))
        elif isinstance(node, MulExpression) and any(map(is_constant, node.args)):
            self.add(*_through_product(node, weights))
        elif is_linear(node):
            operand = self._linear(node)
            grid = operand.to_grid(weights)
            self.linear += operand.affine.adjoint(grid)
            self._add_constant(grid * operand.affine.offset, node.size)
        elif name in REARRANGEMENTS:
            self._add_rearranged(node, weights)
        elif name == "trace":
            self.add(node.args[0], weights * np.eye(node.args[0].shape[0]))
        elif (respelled := _respelled(node)) is not None:
            self._add_as(respelled, weights, node)
        elif isinstance(node, Elementwise):
            self._add_elementwise(node, weights)
        elif isinstance(node, cp.QuadForm):
            self._add_quadratic_form(node, weights)
        else:
            self._add_row_loss(node, weights)

    def _add_constant(self, values: np.ndarray, size: int) -> None:
        self.constant += float(np.mean(values)) * size

    def _descend(self, arg: cp.Expression, weights: np.ndarray, node: cp.Expression) -> None:
        """Add an argument that `node` may broadcast."""
        if arg.shape != node.shape:
            padded = (1,) * (node.ndim - arg.ndim) + arg.shape
            axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
            weights = np.broadcast_to(weights, node.shape).sum(axes).reshape(arg.shape)
        self.add(arg, weights)

    def _add_as(self, respelled: cp.Expression, weights: np.ndarray, node: cp.Expression) -> None:
        """Add an equal expression, but keep the user's own for messages."""
        known = len(self.summands)
        self.add(respelled, weights)
        self.summands[known:] = [replace(part, nodes=(node,)) for part in self.summands[known:]]

    def _add_sum(self, node: cp.Expression, weights: np.ndarray) -> None:
        varying = [arg for arg in node.args if not is_constant(arg)]
        if node.size > 1 and len(varying) > 1 and not is_linear(node):
            with suppress(UnreadableError):  # one loss is cheaper than several
                return self._add_entrywise(node, weights, most_kinds=1)
        for arg in node.args:
            self._descend(arg, weights, node)

    def _add_rearranged(self, node: cp.Expression, weights: np.ndarray) -> None:
        sizes = [arg.size for arg in node.args]
        every = np.broadcast_to(weights, node.shape).ravel()
        totals = np.bincount(sources(node).ravel() + 1, every, sum(sizes) + 1)[1:]
        for arg, part in zip(node.args, np.split(totals, np.cumsum(sizes)[:-1]), strict=True):
            self.add(arg, part.reshape(arg.shape))

    def _add_elementwise(self, node: cp.Expression, weights: np.ndarray) -> None:
        name = atom_name(node)
        if (
            name in ("maximum", "minimum")
            and len(node.args) == 2
            and all(map(is_linear, node.args))
        ):
            with suppress(UnreadableError):
                return self._add_entrywise(node, weights, most_kinds=1)
            first, second = node.args
            hinge = cp.pos(first - second) if name == "maximum" else -cp.neg(first - second)
            self._descend(second, weights, node)
            return self._add_as(hinge, weights, node)
        self._add_entrywise(node, weights, _MOST_KINDS)

    def _add_entrywise(self, node: cp.Expression, weights: np.ndarray, most_kinds: int) -> None:
        sign = 1.0 if node.is_convex() else -1.0
        read = read_entrywise(node, sign, self._linear, most_kinds)
        affine, weights = read.argument.affine, sign * read.argument.to_grid(weights)
        if weights.min() < 0:
            raise UnreadableError(node, "is not convex with the weights that it has")
        for kind, loss in enumerate(read.losses):
            part = _masked(affine, weights, read.kinds == kind)
            self.summands.append(Summand(loss, *part, (node,)))

    def _add_quadratic_form(self, node: cp.Expression, weight: np.ndarray) -> None:
        vector, matrix = node.args
        if not is_constant(matrix):
            raise UnreadableError(node, "has a matrix that is not constant")
        while isinstance(matrix, Wrap):
            matrix = matrix.args[0]
        if self._last_form is None or self._last_form[0] is not matrix:
            # Each column of a variable may come with its own copy of the one symmetric matrix.
            entries = constant_matrix(
                matrix, transposed=getattr(matrix.value, "format", "") == "csc"
            )
            known = self._last_form and same_matrix(self._last_form[1].matrix, entries)
            loss = self._last_form[1] if known else QuadraticForm(id(node), _symmetric(entries))  # type: ignore[index]
            self._last_form = (matrix, loss)
        column = _as_rows(self._linear(vector), (vector.size, 1))
        self.summands.append(Summand(self._last_form[1], column, weight.reshape(1, 1), (node,)))

    def _add_row_loss(self, node: cp.Expression, weights: np.ndarray) -> None:
        name, inner = atom_name(node), node.args[0]
        loss: RowLoss
        if name == "norm" and node.p == 2:
            loss = EuclideanNorm()
        elif name == "norm_inf" or (name == "max" and atom_name(inner) == "abs"):
            loss = MaxNorm()
        elif name == "log_sum_exp":
            loss = LogSumExp()
        else:
            of_norms = name == "max" and atom_name(inner) == "norm1"
            hint = _MATRIX_NORM if of_norms else _HINTS.get(name, "")
            uses = f"the {float(node.p):g}-norm" if name == "norm" else name
            raise UnreadableError(node, f"is not elementwise: it uses {uses}", hint)
        if atom_name(inner) == "abs" and loss.is_homogeneous:
            inner = inner.args[0]
        operand, axes = self._linear(inner), reduced_axes(node)
        if len(axes) == inner.ndim:
            rows = _as_rows(operand, (1, inner.size))
        else:
            operand = operand.transposed() if axes == (0,) else operand
            rows = _as_rows(operand, matrix_shape(operand.shape))
        self.summands.append(Summand(loss, rows, weights.reshape(-1, 1), (node,)))


def summands_of(expression: cp.Expression) -> list[Summand]:
    """The losses in the sum of an expression's entries."""
    if not expression.variables():
        return []
    reader = ObjectiveReader(LinearReader(Layout(expression.variables())))
    reader.add(expression, np.ones(()))
    return reader.summands


def _symmetric(matrix: sp.csr_array) -> sp.csr_array:
    """The symmetric matrix of the same quadratic form; CVXPY may not have checked."""
    probe = np.random.default_rng(0).uniform(0.5, 1, matrix.shape[0])
    sizes = np.abs(matrix.diagonal())
    even = (np.abs(matrix @ probe - probe @ matrix) <= 1e-13 * sizes).all()
    return matrix if even else sp.csr_array((matrix + matrix.T) / 2)


def _unreduced(weights: np.ndarray, node: cp.Expression) -> np.ndarray:
    """The weights of a sum's result, as those of its argument."""
    kept = weights.ndim == node.args[0].ndim
    return weights if kept else np.expand_dims(weights, reduced_axes(node))


def _through_product(node: cp.Expression, weights: np.ndarray) -> tuple[cp.Expression, np.ndarray]:
    """The varying factor of a matrix product, and its weights."""
    on_left = is_constant(node.args[0])
    fixed, varying = node.args if on_left else node.args[::-1]
    grid = as_matrix(weights, node.shape)
    grid = grid if on_left or node.ndim < 2 else grid.T
    if fixed.ndim < 2:
        pulled = np.broadcast_to(constant(fixed), fixed.shape).reshape(-1, 1) * grid.reshape(1, -1)
    else:
        matrix = constant_matrix(fixed, transposed=not on_left)
        pulled = matrix.T @ np.broadcast_to(grid, (matrix.shape[0], grid.shape[1]))
    return varying, pulled[:, 0] if varying.ndim < 2 else pulled if on_left else pulled.T


def _respelled(node: cp.Expression) -> cp.Expression | None:
    """The same expression in terms of elementwise atoms of one argument, if it has that form."""
    name, inner = atom_name(node), node.args[0]
    if name == "norm1":
        return _sum_of((lambda t: t) if inner.is_nonneg() else cp.abs, node)
    if (p := exponent(node)) and atom_name(inner) == "norm1" and inner.args[0].size == 1:
        return cp.sum(cp.abs(inner.args[0]) ** p)
    if name == "quad_over_lin" and is_constant(node.args[1]) and constant(node.args[1]).min() > 0:
        return _sum_of(cp.square, node) / constant(node.args[1]).item()
    if atom_name(inner) == "norm" and inner.p > 1 and p == inner.p:
        return _sum_of(cp.square if p == 2 else lambda t: cp.abs(t) ** p, inner)
    if name in ("kl_div", "rel_entr"):
        first, second = node.args
        difference = second - first if name == "kl_div" else np.zeros(node.shape)
        if (is_constant(first) and constant(first).min() >= 0) or (
            is_constant(second) and constant(second).min() > 0
        ):
            return difference - cp.entr(first) - cp.multiply(first, cp.log(second))
    return None


def _sum_of(
    function: Callable[[cp.Expression], cp.Expression], node: cp.Expression
) -> cp.Expression:
    """The sum of a function of the entries, along the same axis as `node`."""
    inner, axis = node.args[0], getattr(node, "axis", None)
    while axis is None and atom_name(inner) in ("reshape", "transpose"):
        inner = inner.args[0]
    return cp.sum(function(inner), axis=axis, keepdims=getattr(node, "keepdims", False))


def _as_rows(operand: Operand, grid: tuple[int, int]) -> Affine:
    """The entries, in C order, as an affine of this shape."""
    if operand.shape != grid and (operand.flipped or operand.affine.shape != grid):
        operand = operand.taken(operand.positions().reshape(grid))
    if operand.flipped:
        operand = Operand.of_rows(*operand.rows(), grid, operand.affine.width)
    return operand.affine


def _masked(affine: Affine, weights: np.ndarray, mask: np.ndarray) -> tuple[Affine, np.ndarray]:
    """The entries in a compact mask, and their weights."""
    if mask.all():
        return affine, weights
    mask = np.broadcast_to(mask, affine.shape)
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not affine.flat and mask.sum() == len(rows) * len(columns):
        return submatrix(affine, rows, columns), rows_of(rows_of(weights, rows).T, columns).T
    operand = Operand(affine, affine.shape).taken(np.flatnonzero(mask))
    chosen = np.broadcast_to(weights, affine.shape)[mask]
    return _as_rows(operand, (len(chosen), 1)), chosen[:, None]
