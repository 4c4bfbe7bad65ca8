"""Read constants and affine expressions from CVXPY's tree."""

import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap

from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.operand import (
    Operand,
    TooDenseError,
    matrix_shape,
    same_matrix,
    stacked,
)
from cvxprop.compiler.nodes import entries_in_use
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.numerics.dense import as_csr
from cvxprop.numerics.forms.model.affine import compact
from cvxprop.support.checks import dense, with_short_indices
from cvxprop.support.memory import fits_in_memory
from cvxprop.support.probes import probe_generator

_LONGEST_CUMSUM = 1500  # a longer triangle of ones costs more to read than many a solve
_BYTES_PER_COEFFICIENT = 100  # while CVXPY builds an atom's matrix

# Atoms whose entries are those of their arguments, or 0. They go by name, which versions agree on.
_BROADCASTS = ("promote", "broadcast_to")
REARRANGEMENTS = (
    *_BROADCASTS,
    *("index", "special_index", "reshape", "transpose", "diag_mat", "diag_vec", "upper_tri"),
    *("hstack", "vstack", "concatenate"),
)


def is_constant(node: cp.Expression) -> bool:
    """Whether an expression holds no variable."""
    return bool(node.is_constant())


def is_linear(node: cp.Expression) -> bool:
    """Whether an expression is affine in form; CVXPY says so of `0 * abs(x)` too."""
    if isinstance(node, cp.Variable) or is_constant(node):
        return True
    return (isinstance(node, AffAtom) or exponent(node) == 1) and all(map(is_linear, node.args))


def substituted(node: Any, known: dict[int, Any]) -> Any:
    """The tree with other nodes for those of these ids, to which it adds.

    CVXPY's `tree_copy` copies every branch, so that a part that two of them share becomes two.
    """
    if id(node) not in known:
        is_tree = isinstance(node, cp.atoms.atom.Atom | cp.Constraint | cp.Minimize | cp.Maximize)
        args = [substituted(arg, known) for arg in node.args] if is_tree else []
        known[id(node)] = node if all(map(operator.is_, args, node.args)) else node.copy(args)
    return known[id(node)]


def exponent(node: cp.Expression) -> float | None:
    """The `p` of `cp.power`, or None for another atom."""
    return float(getattr(node.p, "value", node.p)) if atom_name(node) == "power" else None


def constant(node: cp.Expression, *, finite: bool = True) -> np.ndarray:
    """A constant's value, as a compact array that broadcasts to its shape."""
    if atom_name(node) in _BROADCASTS:
        return constant(node.args[0], finite=finite)
    if isinstance(node, NegExpression):
        return -constant(node.args[0], finite=finite)
    value = _checked(node, dense(node.value), finite)
    return compact(value.reshape(node.shape) if value.size == node.size else value)


def constant_matrix(node: cp.Expression, *, transposed: bool = False) -> sp.csr_array:
    """A constant's value as a sparse matrix, or its transpose. A vector is a row either way."""
    value = node.value
    if node.ndim > 2:
        raise UnreadableError(node, "has more than two dimensions")
    if not sp.issparse(value):
        value = _checked(node, value, True)
    value = value.reshape(1, -1) if node.ndim < 2 else value.T if transposed else value
    matrix = with_short_indices(sp.csr_array(value)) if sp.issparse(value) else as_csr(value)
    matrix.data = _checked(node, matrix.data, True)
    if not matrix.has_canonical_format:  # SciPy would sort the user's own arrays in place
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _checked(node: cp.Expression, value: Any, finite: bool) -> np.ndarray:
    if value is None or np.iscomplexobj(value):
        raise UnreadableError(node, "has no real value")
    array = np.asarray(value, dtype=float)
    if not (np.isfinite(array) if finite else ~np.isnan(array)).all():
        raise UnreadableError(node, "holds NaN or infinite values")
    return array


def scaling(node: cp.Expression) -> tuple[np.ndarray, cp.Expression] | None:
    """For a constant times an expression, entry by entry: the two."""
    if isinstance(node, NegExpression):
        return np.array(-1.0), node.args[0]
    if isinstance(node, Wrap) or exponent(node) == 1:
        return np.array(1.0), node.args[0]
    if isinstance(node, DivExpression) and is_constant(node.args[1]):
        if not (divisor := constant(node.args[1])).all():
            raise UnreadableError(node, "divides by zero")
        return 1 / divisor, node.args[0]
    if isinstance(node, multiply):
        for factor, rest in (node.args, node.args[::-1]):
            if is_constant(factor):
                return constant(factor), rest
    return None


def addends(node: cp.Expression, factor: np.ndarray) -> Iterator[tuple[np.ndarray, cp.Expression]]:
    """The parts of a sum, each with its constant factor."""
    if isinstance(node, AddExpression):
        for arg in node.args:
            yield from addends(arg, factor)
    elif not is_constant(node) and (found := scaling(node)):
        yield from addends(found[1], factor * found[0])
    else:
        yield factor, node


def sources(node: cp.Expression) -> np.ndarray:
    """For a rearrangement: each entry's place among its arguments' entries in C order, or -1."""
    starts = np.cumsum([1] + [arg.size for arg in node.args])
    numbered = [
        np.arange(start, start + arg.size, dtype=float).reshape(arg.shape)
        for start, arg in zip(starts, node.args, strict=False)
    ]
    places = node.numeric(numbered)
    places = dense(places)
    return places.reshape(node.shape).astype(np.intp) - 1


def reduced_axes(node: cp.Expression) -> tuple[int, ...]:
    """The axes of its first argument that an atom such as a sum runs along."""
    ndim, axis = node.args[0].ndim, getattr(node, "axis", None)
    return tuple(range(ndim)) if axis is None else tuple(a % ndim for a in np.atleast_1d(axis))


class LinearReader:
    """Reads each affine expression once. If it `lifts_sums`, none is left to a relaxation."""

    def __init__(self, layout: Layout, *, lifts_sums: bool = False) -> None:
        self.layout, self.lifts_sums = layout, lifts_sums
        self._read: dict[int, tuple[cp.Expression, Operand]] = {}
        self._last_form: tuple[cp.Expression, sp.csr_array] | None = None

    def __call__(self, node: cp.Expression) -> Operand:
        """The expression as a function of `X`."""
        if id(node) not in self._read:
            try:
                self._read[id(node)] = node, self._operand(node)  # the node keeps its id taken
            except TooDenseError:
                raise self.too_dense(node) from None
        return self._read[id(node)][1]

    def symmetric(self, node: cp.Expression) -> sp.csr_array:
        """The matrix of a quadratic form. Each column's form may come with its own copy of one."""
        while isinstance(node, Wrap):
            node = node.args[0]
        last, value = self._last_form, node.value
        if last and isinstance(value, np.ndarray) and np.array_equal(last[0].value, value):
            return last[1]
        if last is None or last[0] is not node:
            matrix = constant_matrix(node, transposed=getattr(node.value, "format", "") == "csc")
            is_known = last is not None and same_matrix(last[1], matrix)
            last = self._last_form = (
                node,
                last[1] if last and is_known else symmetric_part(matrix),
            )
        return last[1]

    def too_dense(self, node: cp.Expression) -> UnreadableError:
        """The error for a node that repeats or multiplies long rows, with the parts to lift."""
        error = UnreadableError(node, "is a dense map of many entries")
        if atom_name(node) == "cumsum":
            return error.unless_lifted([node])
        varying = (arg for arg in node.args if is_linear(arg) and not is_constant(arg))
        lefts = ((arg, self(arg).affine.left) for arg in varying)
        return error.unless_lifted([arg for arg, left in lefts if np.diff(left.indptr).max() > 2])

    def _operand(self, node: cp.Expression) -> Operand:
        if isinstance(node, cp.Variable):
            return self.layout.operand(node)
        if is_constant(node):
            nothing = sp.csr_array((node.size, self.layout.shape[0] * self.layout.width))
            zero = Operand.of_rows(nothing, np.zeros((1, 1)), node.shape, self.layout.width)
            return zero.shifted(constant(node, finite=False))
        if isinstance(node, AddExpression):
            varying = [self(arg).broadcast(node.shape) for arg in node.args if not is_constant(arg)]
            offsets = [constant(arg, finite=False) for arg in node.args if is_constant(arg)]
            return reduce(Operand.shifted, offsets, reduce(Operand.plus, varying))
        if scaled := scaling(node):
            return self(scaled[1]).broadcast(node.shape).times(scaled[0])
        if isinstance(node, MulExpression) and not isinstance(node, multiply):
            return self._product(node)
        if isinstance(node, Sum):
            return _summed(self(node.args[0]), reduced_axes(node), node.shape)
        if atom_name(node) == "trace":
            square = self(node.args[0])
            return _summed(square.taken(square.positions().diagonal()), (0,), node.shape)
        if isinstance(node, transpose) and node.axes is None and node.ndim < 3:
            return self(node.args[0]).transposed()
        if atom_name(node) in REARRANGEMENTS:
            return self._rearranged(node)
        if atom_name(node) == "cumsum" and node.shape == node.args[0].shape and node.ndim < 3:
            return _cumulated(self(node.args[0]), reduced_axes(node)[0])
        if isinstance(node, AffAtom):
            return self._by_jacobian(node)
        raise UnreadableError(node, f"uses {atom_name(node)} where an affine expression is needed")

    def _product(self, node: cp.Expression) -> Operand:
        first, second = node.args
        if max(first.ndim, second.ndim) > 2:
            raise UnreadableError(node, "multiplies arrays of more than two dimensions")
        if is_constant(first):
            return _times_matrix(constant_matrix(first), self(second), node.shape)
        if not is_constant(second):
            raise UnreadableError(node, "multiplies two variables")
        matrix = constant_matrix(second, transposed=True)
        return _times_matrix(matrix, self(first).transposed(), node.shape[::-1]).transposed()

    def _by_jacobian(self, node: cp.Expression) -> Operand:
        """A rare atom, such as `kron` or `convolve`, whose matrix CVXPY gives."""
        if max(part.ndim for part in (node, *node.args)) > 2:
            raise UnreadableError(node, f"uses {atom_name(node)} on more than two dimensions")
        if atom_name(node) == "cumsum":  # of all the entries, which it takes in C order
            return _cumulated(self(cp.vec(node.args[0], order="C")), 0)
        if not fits_in_memory(_BYTES_PER_COEFFICIENT * math.prod(map(entries_in_use, node.args))):
            raise TooDenseError
        values = [
            np.broadcast_to(constant(arg) if is_constant(arg) else 0.0, arg.shape)
            for arg in node.args
        ]
        try:
            jacobians = node._grad(values)  # noqa: SLF001  `grad` goes on to the variables' values
        except NotImplementedError:  # as for the parts of a complex number
            raise UnreadableError(node, f"uses {atom_name(node)}") from None
        rows = np.arange(node.size).reshape(node.shape, order="F").ravel()
        parts = [
            _times_matrix(
                sp.csr_array(sp.csr_array(jacobian).T)[rows],
                self(cp.vec(arg, order="F")),
                (node.size,),
            )
            for arg, jacobian in zip(node.args, jacobians, strict=True)
            if not is_constant(arg)
        ]
        whole = reduce(Operand.plus, parts)
        level = dense(node.numeric(values)).reshape(node.shape)
        return whole.taken(whole.positions().reshape(node.shape)).shifted(compact(level))

    def _rearranged(self, node: cp.Expression) -> Operand:
        places, operands = sources(node), [self(arg) for arg in node.args]
        if len(operands) == 1 and places.min() >= 0:
            return operands[0].taken(np.asarray(operands[0].positions().take(places)))
        affines = [operand.affine for operand in operands]
        if places.min() >= 0 and not any(a.flat or a.right is not None for a in affines):
            whole = stacked(affines)
            starts = np.cumsum([0] + [arg.size for arg in node.args])
            in_grid = [o.positions().ravel() + s for o, s in zip(operands, starts, strict=False)]
            return Operand(whole, whole.shape).taken(np.concatenate(in_grid)[places])
        lefts, offsets = zip(*(operand.rows() for operand in operands), strict=True)
        left = sp.vstack([*lefts, sp.csr_array((1, lefts[0].shape[1]))], format="csr")
        offset, rows = np.concatenate([*offsets, [0.0]]), places.ravel()
        return Operand.of_rows(left[rows], offset[rows], node.shape, self.layout.width)


def _times_matrix(matrix: sp.csr_array, operand: Operand, shape: tuple[int, ...]) -> Operand:
    grid = (matrix.shape[0], matrix_shape(operand.shape)[1])
    if matrix_shape(shape) == grid:
        return operand.multiplied(matrix, shape)
    row = operand.multiplied(matrix, grid)
    return row.taken(row.positions().reshape(shape))


def _summed(operand: Operand, axes: tuple[int, ...], shape: tuple[int, ...]) -> Operand:
    if len(operand.shape) > 2:
        operand, axes = operand.along(axes), (1,)
    for axis in sorted(axes, key=lambda axis: axis == operand.flipped):  # the columns of X first
        part = operand.transposed() if axis else operand
        ones = sp.csr_array(np.ones((1, part.shape[0])))
        part = part.multiplied(ones, (1, *part.shape[1:]))
        operand = part.transposed() if axis else part
    return operand.taken(operand.positions().reshape(shape))


def _cumulated(operand: Operand, axis: int) -> Operand:
    part = operand.transposed() if axis else operand
    if (count := part.shape[0]) > _LONGEST_CUMSUM:
        raise TooDenseError
    part = _times_matrix(sp.csr_array(np.tri(count)), part, part.shape)
    return part.transposed() if axis else part


def symmetric_part(matrix: Any) -> Any:
    """The symmetric matrix of the same quadratic form; CVXPY may not have checked."""
    probe = probe_generator().uniform(0.5, 1, matrix.shape[0])
    sizes = np.abs(matrix.diagonal())
    even = (np.abs(matrix @ probe - probe @ matrix) <= 1e-13 * sizes).all()
    return matrix if even else sp.csr_array((matrix + matrix.T) / 2)
