"""Where each variable of a statement lies in the one matrix `X` of a Form."""

from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.compiler.affine.operand import Operand, as_matrix, matrix_shape
from cvxprop.compiler.refusal import UnreadableError
from cvxprop.numerics.forms.model.affine import Affine, compact

_READABLE_ATTRIBUTES = ("nonneg", "nonpos", "pos", "neg", "bounds")
_NARROW = 64  # columns; a wider variable with fewer rows than that is stored transposed
_MATRIX_PREFERENCE = 50  # a vector loses nothing in a wider `X`, but a matrix loses its columns


class Layout:
    """`X` is as wide as the largest matrix variable. The others fill rows of their own.

    The variables' entries are `origin + units * X`.
    """

    def __init__(
        self, variables: Sequence[cp.Variable], origin: Any = 0.0, units: Any = 1.0
    ) -> None:
        for variable in variables:
            _require_plain(variable)
        shapes = [matrix_shape(variable.shape) for variable in variables]
        rows, columns = max(shapes, key=lambda s: s[0] * s[1] * _MATRIX_PREFERENCE ** (min(s) > 1))
        self.width = rows if columns > max(rows, _NARROW) else columns
        self.origin, self.units = origin, units
        counts = [-(-variable.size // self.width) for variable in variables]
        self.shape = (sum(counts), self.width)
        starts = np.cumsum([0, *counts[:-1]]).tolist()
        self.variables = list(variables)
        self._operands = {v.id: self._place(v, s) for v, s in zip(variables, starts, strict=True)}

    def operand(self, variable: cp.Variable) -> Operand:
        """The variable as a function of `X`."""
        operand = self._operands[variable.id]
        if np.ndim(self.units):
            operand = operand.times(compact(self.units.take(self.entries(variable))))
        if np.ndim(self.origin):
            operand = operand.shifted(compact(self.origin.take(self.entries(variable))))
        return operand

    def to_form(self, values: np.ndarray) -> np.ndarray:
        """An array like `X`, from the variables' own origin and units to the Form's."""
        return (values - self.origin) / self.units if self.is_transformed else values

    def from_form(self, X: np.ndarray) -> np.ndarray:
        """The inverse, which a large origin makes lose digits."""
        return self.origin + self.units * X if self.is_transformed else X

    @property
    def is_transformed(self) -> bool:
        """Whether `X` has an origin or units of its own."""
        return bool(np.ndim(self.origin) or np.ndim(self.units))

    @property
    def level(self) -> Any:
        """The origin in the Form's units, which sets how finely a variable can hold `X`."""
        return np.abs(self.origin / self.units)

    def pack(self, values: Mapping[cp.Variable, Any], default: np.ndarray) -> np.ndarray:
        """A copy of `default` with these values in their places."""
        X = np.array(self.from_form(default))
        for variable, value in values.items():
            X.put(self.entries(variable), np.broadcast_to(value, variable.shape))
        return self.to_form(X)

    def unpack(self, X: np.ndarray) -> dict[cp.Variable, np.ndarray]:
        """The value of each variable."""
        X = self.from_form(X)
        return {variable: np.array(X.take(self.entries(variable))) for variable in self.variables}

    def entries(self, variable: cp.Variable) -> np.ndarray:
        """The place in `X.ravel()` of each entry of the variable."""
        operand = self._operands[variable.id]
        first = int(operand.affine.left.indices[0]) * (1 if operand.affine.flat else self.width)
        return operand.from_grid(np.arange(first, first + variable.size))

    def _place(self, variable: cp.Variable, start: int) -> Operand:
        rows, columns = matrix_shape(variable.shape)
        if self.width in (rows, columns):
            flipped = columns != self.width
            count = columns if flipped else rows
            affine = Affine(
                _selection(count, self.shape[0], start), (count, self.width), self.width
            )
            return Operand(affine, variable.shape, flipped)
        left = _selection(variable.size, self.shape[0] * self.width, start * self.width)
        return Operand.of_rows(left, as_matrix(0.0, ()), variable.shape, self.width)


def _selection(count: int, total: int, start: int) -> sp.csr_array:
    pointers = np.arange(count + 1, dtype=np.int32 if total < 2**31 else np.int64)
    return sp.csr_array((np.ones(count), pointers[:-1] + start, pointers), shape=(count, total))


def _require_plain(variable: cp.Variable) -> None:
    for name, setting in variable.attributes.items():
        if name not in _READABLE_ATTRIBUTES and setting is not None and setting is not False:
            raise UnreadableError(variable, f"is declared with {name}=")
    if not variable.size:
        raise UnreadableError(variable, "has no entries")
