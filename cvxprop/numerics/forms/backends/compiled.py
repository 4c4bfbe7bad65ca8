"""The parts of `steps`, on the compiled `kernels` and on several threads."""

from typing import Any

import numpy as np

from cvxprop.numerics.compiled import aligned_zeros, interpolation_table, padded_width
from cvxprop.numerics.forms.atoms.base import EntryLoss, EuclideanNorm, LogSumExp, MaxNorm
from cvxprop.numerics.forms.atoms.piecewise_quadratic import FEW_PIECES, Curve
from cvxprop.numerics.forms.backends import kernels
from cvxprop.numerics.forms.backends.plain import Primal, QuadraticDual, Shared, TermDual
from cvxprop.numerics.forms.model.affine import compact
from cvxprop.numerics.forms.model.form import Form, Quadratic, Term
from cvxprop.numerics.laplacian.coarsening import unsigned
from cvxprop.numerics.threads import ThreadPool, even_ranges

_CELL_BITS = {4: 8, 8: 12}  # of a look-up's cells per octave, by the bytes of a number
_BALLS: dict[type, Any] = {EuclideanNorm: kernels.Ball, MaxNorm: kernels.Diamond}


def can_compile(term: Term) -> bool:
    """Whether a kernel has this term's loss, on rows of this arrangement."""
    return isinstance(term.loss, EntryLoss) or not term.argument.flat


class CompiledPrimal(Primal):
    """`Primal`."""

    def __init__(self, form: Form, X: np.ndarray, shared: Shared, pool: ThreadPool) -> None:
        super().__init__(form, X, shared)
        self._pool, threads = pool, len(shared.forces)
        lanes = shared.extrapolated.shape[1]
        (x, self.state), (anchor, self.anchor) = (_padded(X, lanes, shared.mix.dtype) for _ in "xa")
        nodes = np.zeros((5, *x.shape), x.dtype)
        self._nodes, self._settings = nodes.reshape(5, -1), nodes[..., : shared.width]
        nodes[2], self._settings[3], self._settings[4] = 1.0, form.lower, form.upper
        self._forces = shared.forces.reshape(threads, -1)
        self._blocks = tuple(
            array.ravel() for array in (x, anchor, shared.extrapolated, shared.mix)
        )
        self._ranges = even_ranges(np.arange(len(x) + 1) * lanes, threads, 1)
        self._ranges = [(start * lanes, stop * lanes) for start, stop in self._ranges]

    def prepare(self, inertia: np.ndarray, curves: list[Curve]) -> None:
        """Set the entries' inertia, and the curve of each separable part."""
        super().prepare(inertia, curves)
        form, settings = self._form, self._settings
        settings[0], settings[1], settings[2] = self._keep, self._shift, self._steps
        self._separables = []
        for part, curve in zip(form.separables, curves, strict=True):
            box = (end.take(part.entries) for end in (form.lower, form.upper))
            places = _places(part.entries, self._shared).view(np.uintp)
            arrays = (places, part.factor, part.offset, self._stiffness(part), *box)
            table = (curve.points, curve.slopes, np.append(curve.bends[0], curve.bends_after))
            ranges = even_ranges(np.arange(len(part.entries) + 1), len(self._forces), 20)
            self._separables.append((ranges, arrays, table))

    def advance(self) -> float:
        """Take a step under the forces, and clear them. Return the step's squared length."""
        run, arrays = self._pool.run, (self._nodes, self._forces)
        for ranges, part, table in self._separables:
            run(kernels.pin_separable, ranges, part, table, *arrays, self._blocks[0])
        return sum(run(kernels.move_entries, self._ranges, *arrays, self._blocks))


class CompiledTermDual(TermDual):
    """`TermDual`. Each step of a `trial` starts from the anchor, and not from the last."""

    def __init__(
        self,
        term: Term,
        slopes: np.ndarray,
        shared: Shared,
        inertia: np.ndarray,
        pool: ThreadPool,
        *,
        trial: bool = False,
    ) -> None:
        dtype, argument = shared.mix.dtype, term.argument
        super().__init__(term, slopes[:0], shared, inertia)
        self._pool, self._right = pool, None
        self._map: Any = None
        x, forces, left, width = (
            shared.extrapolated,
            shared.forces,
            argument.left,
            argument.shape[1],
        )
        factor, offset, weights = parts = (argument.factor, argument.offset, term.weights)
        indices = left.indices
        if argument.flat:
            x, forces, width = x.reshape(-1, 1), forces.reshape(len(forces), -1, 1), 1
            columns = (np.broadcast_to(part, argument.shape).reshape(-1, 1) for part in parts)
            (factor, offset, weights), indices = map(compact, columns), _places(indices, shared)
        elif argument.right is not None:
            self._right = np.zeros((x.shape[1], padded_width(width)), dtype)
            self._right[: shared.width, :width] = argument.right
            x = np.empty((len(x), self._right.shape[1]), dtype)
            forces = np.zeros((len(forces), *x.shape), dtype)
        lanes = x.shape[1]
        abreast = kernels.ROWS_ABREAST
        blocks = [_padded(slopes.reshape(-1, width), lanes, dtype, abreast) for _ in range(2)]
        self.state, self.anchor = (view.reshape(argument.shape) for _, view in blocks)

        # What is the same along a row goes into the matrix and the rows' weights.
        values, row_weights, one = left.data, np.ones(left.shape[0], dtype), np.ones((1, 1))
        if factor.shape[1] == 1:
            repeats = np.diff(left.indptr) if len(factor) > 1 else 1
            values, factor = values * factor[:, 0].repeat(repeats), one
        if weights.shape[1] == 1:
            row_weights[:], weights = weights[:, 0], one
        self._by_entry = None
        if factor is not one or weights is not one or offset.any():
            by_entry = (np.broadcast_to(p, (len(p), width)) for p in (factor, offset, weights))
            self._by_entry = tuple(_padded(part, lanes, dtype)[0] for part in by_entry)
        self._matrix = (unsigned(left.indptr), unsigned(indices), values.astype(dtype))
        self._x, self._forces = x, forces
        self._blocks = (x, blocks[0][0], blocks[1][0], row_weights)
        ranges = even_ranges(left.indptr, len(forces), lanes + 2)
        cuts = [start // abreast * abreast for start, _ in ranges] + [left.shape[0]]
        self._ranges = list(zip(cuts, cuts[1:], forces, strict=False))
        wide = abreast if isinstance(term.loss, EntryLoss) else lanes
        self._layout = (
            True if (np.diff(left.indptr) == 2).all() else None,
            (0,) * lanes,
            (0,) * wide,
            trial or None,
        )

    def prepare(self, step: float, curve: Curve | None) -> None:
        """Set the length of the step, and the curve of a loss of one number."""
        number = self.state.dtype.type
        if isinstance(self.term.loss, LogSumExp):
            self._map = _softmax(step, self.state.shape[1], self._layout[1], number)
        elif curve is None:
            self._map = _BALLS[type(self.term.loss)](number(1))
        elif self._map is None or not self.term.loss.is_homogeneous:  # else no step changes it
            self._map = _prox(curve, step, number)
        self.step, numbers = step, (number(step), self._shared.mix)
        self._arguments = (
            self._matrix,
            self._by_entry,
            self._map,
            self._blocks,
            numbers,
            *self._layout,
        )

    def advance(self) -> float:
        """Take a step, and add the new forces. Return the step's squared length."""
        if self._right is not None:
            np.matmul(self._shared.extrapolated, self._right, out=self._x)
        length = sum(self._pool.run(kernels.move_slopes, self._ranges, *self._arguments))
        if self._right is not None:
            self._shared.forces[0] += self._forces.sum(axis=0) @ self._right.T
            self._forces.fill(0)
        return length


class CompiledQuadraticDual(QuadraticDual):
    """`QuadraticDual`."""

    def __init__(
        self, quadratic: Quadratic, X: np.ndarray, shared: Shared, pool: ThreadPool
    ) -> None:
        super().__init__(quadratic, X, shared)
        matrix, dtype, lanes = quadratic.matrix, shared.mix.dtype, shared.extrapolated.shape[1]
        stacked = self.state.reshape(-1, shared.width)
        blocks = [_padded(stacked, lanes, dtype)[0].reshape(2, -1, lanes) for _ in range(2)]
        self.state, self.anchor = (block[..., : shared.width] for block in blocks)
        arrays = (shared.extrapolated, shared.forces[0], *blocks[0], *blocks[1])
        indptr, indices, weights = matrix.indptr, matrix.indices, quadratic.weights[None]
        if quadratic.flat:
            counts = _padded(np.diff(indptr).reshape(X.shape), lanes, indptr.dtype)[0]
            indptr, indices, lanes = np.append(0, counts.cumsum()), _places(indices, shared), 1
        self._blocks = (*map(quadratic.columns, arrays), _padded(weights, lanes, dtype)[0])
        self._matrix = (unsigned(indptr), unsigned(indices), matrix.data.astype(dtype))
        self._pool, self._lanes = pool, (0,) * lanes
        self._ranges = even_ranges(indptr, len(shared.forces), lanes // 2 + 2)

    def advance(self) -> float:
        """Take a step, and add the new forces. Return the step's squared length."""
        numbers = (self.state.dtype.type(self.step), self._shared.mix)
        arguments = (self._matrix, self._blocks, numbers, self._lanes)
        return max(sum(self._pool.run(kernels.move_pivots, self._ranges, *arguments)), 0.0)


def _padded(
    values: np.ndarray, lanes: int, dtype: Any, rows: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A copy with zeros up to this width and a multiple of `rows`, and the values' view of it."""
    block = aligned_zeros(-(-len(values) // rows) * rows, lanes, dtype)
    view = block[: len(values), : values.shape[1]]
    view[:] = values
    return block, view


def _places(entries: np.ndarray, shared: Shared) -> np.ndarray:
    """Where entries of `X.ravel()` are, once its rows are padded."""
    return entries + entries // shared.width * (shared.extrapolated.shape[1] - shared.width)


def _prox(curve: Curve, step: float, number: Any) -> kernels.Ramps | kernels.Lookup:
    line = curve.dual_prox(step)
    if len(curve.points) > 2 * FEW_PIECES and not any(line.ends):
        # The grid is finest at the slope at 0, where a kink is likely; unless that is a barrier's.
        centre, is_inside = (
            np.mean(curve.slopes_at(np.zeros(1))),
            curve.points[0] < 0 < curve.points[-1],
        )
        return _lookup(line.inputs, line.outputs, centre if is_inside else 0.0, number)
    start, stop, slope = line.ramps().T
    level = line(np.zeros(1)).item() - np.sum(slope * np.clip(0.0, start, stop))
    ramps = np.column_stack([slope, slope * start, slope * stop]).astype(number)
    return kernels.Ramps(number(level), tuple(map(tuple, ramps)) or ((number(0),) * 3,))


def _lookup(inputs: np.ndarray, outputs: np.ndarray, centre: Any, number: Any) -> kernels.Lookup:
    bits = _CELL_BITS[np.dtype(number).itemsize]
    table = interpolation_table(inputs - centre, outputs, bits, number)
    return kernels.Lookup(number(centre), *table)


def _softmax(step: float, width: int, lanes: kernels.Lanes, number: Any) -> kernels.Softmax:
    slopes = np.geomspace(1e-12, 2, 64 << _CELL_BITS[np.dtype(number).itemsize])
    bend = min(step, 1 / width)  # the slope at which the inverse turns from flat to straight
    inverse = _lookup(slopes + step * np.log(slopes), slopes, bend + step * np.log(bend), number)
    live = _padded(np.ones((1, width)), len(lanes), number)[0]
    return kernels.Softmax(inverse, number(step), live, lanes, number(np.finfo(number).eps ** 0.6))
