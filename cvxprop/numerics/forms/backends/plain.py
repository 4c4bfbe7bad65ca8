"""One primal-dual step, in plain NumPy. `kernels` has a fast twin of each part.

Each dualised part has a `step`, the length of its dual step. Times that, it adds its `inertia` to
the entries that it reads, and an entry's own step is one over its total inertia. That converges for
any lengths (Pock and Chambolle, "Diagonal Preconditioning for First Order Primal-Dual Algorithms").

A *mix* holds the shares of the old point, of its step and of the anchor in the new point, and
then whether the length of the step is wanted.
"""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss
from cvxprop.numerics.forms.atoms.piecewise_quadratic import Curve
from cvxprop.numerics.forms.model.affine import compact
from cvxprop.numerics.forms.model.form import Form, Quadratic, Separable, Term
from cvxprop.numerics.threads import thread_count

_MOST_THREADS = 8  # each has forces of its own, which must all be added up
_WORK_PER_THREAD = 300_000


@dataclass(frozen=True)
class Shared:
    """What the parts exchange. Each thread adds to `forces` of its own.

    For the kernels, rows are padded with zeros beyond the `width` of `X`.
    """

    extrapolated: np.ndarray
    forces: np.ndarray
    mix: np.ndarray
    width: int

    @classmethod
    def for_form(cls, form: Form, dtype: type) -> "Shared":
        """Zeros, with forces for as many threads as the Form has work for."""
        (rows, width), pads = form.lower.shape, not form.is_small
        threads = min(thread_count(), _MOST_THREADS, form.work // _WORK_PER_THREAD) * pads or 1
        blocks: np.ndarray = np.zeros((threads + 1, rows, width), dtype)
        if pads:
            from cvxprop.numerics.compiled import aligned_zeros, padded_width  # imports Numba

            blocks = aligned_zeros((threads + 1) * rows, padded_width(width), dtype).reshape(
                threads + 1, rows, -1
            )
        return cls(blocks[0], blocks[1:], np.zeros(4, dtype), width)

    def blend(self, state: np.ndarray, moved: np.ndarray, anchor: np.ndarray) -> None:
        """Set the state to the mix."""
        old, new, home, _ = self.mix
        state[:] = old * state + new * moved + home * anchor


class Primal:
    """`X`, with the box and the parts of the objective that take its entries one by one."""

    def __init__(self, form: Form, X: np.ndarray, shared: Shared) -> None:
        self._form, self._shared = form, shared
        self.state = X.astype(shared.mix.dtype)
        self.anchor = self.state.copy()

    def prepare(self, inertia: np.ndarray, curves: list[Curve]) -> None:
        """Set the entries' inertia, and the curve of each separable part."""
        form = self._form
        self._inertia, self._curves = inertia, curves
        self._steps = 1 / (inertia + 2 * form.curvature)
        self._keep = inertia * self._steps
        self._shift = self._steps * (2 * form.curvature * form.centre - form.linear)

    def advance(self) -> float:
        """Take a step under the forces, and clear them. Return the step's squared length."""
        form, shared, X = self._form, self._shared, self.state
        moved = self._keep * X + self._shift - self._steps * shared.forces.sum(axis=0)
        for part, curve in zip(form.separables, self._curves, strict=True):
            stiffness = self._stiffness(part)
            point = part.factor * moved.take(part.entries) + part.offset
            point = curve.minimizer(stiffness, stiffness * point)
            moved.put(part.entries, (point - part.offset) / part.factor)
        moved = np.minimum(np.maximum(moved, form.lower), form.upper)
        change = moved - X
        shared.extrapolated[:], shared.forces[:] = moved + change, 0.0
        shared.blend(X, moved, self.anchor)
        return float(np.vdot(change * self._inertia, change))

    def _stiffness(self, part: Separable) -> np.ndarray:
        return 1 / (self._steps.take(part.entries) * part.weights * part.factor**2)


class Dual:
    """The dual variable of one part."""

    inertia: np.ndarray
    step: float

    def __init__(self, state: np.ndarray, shared: Shared) -> None:
        self.state, self.anchor, self._shared = state, state.copy(), shared

    def prepare(self, step: float, curve: Curve | None) -> None:
        """Set the length of the step, and the curve of a loss of one number."""
        self.step = step

    def advance(self) -> float:
        """Take a step, and add the new forces. Return the step's squared length."""
        raise NotImplementedError

    def squared_norm(self, change: np.ndarray) -> float:
        """The squared length of a change in the state, for a step of length 1."""
        raise NotImplementedError


class TermDual(Dual):
    """A slope of the loss for each entry of a term's argument."""

    def __init__(self, term: Term, slopes: np.ndarray, shared: Shared, inertia: np.ndarray) -> None:
        super().__init__(slopes, shared)
        self.term, self.inertia = term, inertia

    def prepare(self, step: float, curve: Curve | None) -> None:
        """Set the length of the step, and the curve of a loss of one number."""
        self.step, self._prox = step, curve and curve.dual_prox(step)

    def advance(self) -> float:
        """Take a step, and add the new forces. Return the step's squared length."""
        term, shared, slopes = self.term, self._shared, self.state
        pushed = slopes + self.step * term.argument(shared.extrapolated[:, : shared.width])
        if isinstance(term.loss, EntryLoss):
            assert self._prox is not None
            moved = self._prox(pushed)
        else:
            moved = term.loss.dual_prox(pushed, self.step)
        length = self.squared_norm(moved - slopes) if shared.mix[3] else 0.0
        shared.blend(slopes, moved, self.anchor)
        shared.forces[0, :, : shared.width] += term.argument.adjoint(term.weights * slopes)
        return length / self.step

    def squared_norm(self, change: np.ndarray) -> float:
        """The squared length of a change in the slopes, for a step of length 1."""
        weights = self.term.weights.astype(change.dtype)
        if weights.shape[1] > 1:
            return float(
                np.einsum("ij,ij,ij", np.broadcast_to(weights, change.shape), change, change)
            )
        return float(np.sum(weights[:, 0] * np.einsum("ij,ij->i", change, change)))


class QuadraticDual(Dual):
    """For `X' Q X`: `P`, which tends to `2 X`, above `Q P`. So `Q` needs no square root."""

    def __init__(self, quadratic: Quadratic, X: np.ndarray, shared: Shared) -> None:
        state = 2 * np.stack([X, quadratic.product(X)[0]])
        super().__init__(state.astype(shared.mix.dtype), shared)
        self.quadratic, self.inertia = quadratic, quadratic_inertia(quadratic, X.shape)

    def advance(self) -> float:
        """Take a step, and add the new forces. Return the step's squared length."""
        shared, X = self._shared, self._shared.extrapolated
        pushed = self.state + self.step * np.stack([X, self.quadratic.product(X)[0]])
        moved = pushed / (1 + self.step / 2)
        length = self.squared_norm(moved - self.state)
        shared.blend(self.state, moved, self.anchor)
        shared.forces[0] += self.state[1]
        return length / self.step

    def squared_norm(self, change: np.ndarray) -> float:
        """The squared length of a change in the state, for a step of length 1."""
        return max(float(np.einsum("ij,ij", *change)), 0.0)


def term_inertia(term: Term) -> np.ndarray:
    """A diagonal above `A' W A`, as a compact array."""
    argument = term.argument
    if (units := argument.entry_units) is None:
        return argument.mapped(np.abs).adjoint(compact(term.weights * argument.row_norms))
    sums = argument.magnitudes.adjoint(term.weights * argument.magnitudes.linear(units))
    return sums / np.where(units > 0, units, 1.0)


def quadratic_inertia(quadratic: Quadratic, shape: tuple[int, ...]) -> np.ndarray:
    """A diagonal above the quadratic's matrix."""
    sums = abs(quadratic.matrix) @ np.ones((quadratic.matrix.shape[0], 1))
    return compact((sums * quadratic.weights).reshape(shape))
