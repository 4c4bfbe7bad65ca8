"""The Moreau envelope of a term: a smooth loss that depends on the term's duals."""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.backends.backend import Backend
from cvxprop.numerics.forms.backends.plain import Shared
from cvxprop.numerics.forms.model.terms import Term
from cvxprop.numerics.structure import with_values

_LARGEST_PENALTY = 100.0  # times the first
_BLUR = 1e-3  # of the entries' extent: a kink this near counts in the curvature


class Envelope:
    """At the argument `t`, its gradient is the atom's `conjugate_prox` of `duals + penalty * t`.

    Wherever that equals the duals, it is a subgradient of the atom itself. A larger penalty moves
    the duals faster, but slows the descent.
    """

    def __init__(
        self, term: Term, duals: np.ndarray, penalty: float, shared: Shared, backend: Backend
    ) -> None:
        self.term, self.first_penalty, self.penalty = term, penalty, penalty
        argument = self._argument = term.argument
        linear = replace(term, argument=replace(argument, offset=np.zeros((1, 1))))
        self._dual = backend.term_dual(linear, duals, shared, np.ones((1, 1)), trial=True)
        self._centre, self._number = np.empty_like(self.duals), np.dtype(float)
        if argument.joins_pairs:  # its rounding only shifts the duals a little
            self._number = self.duals.dtype
            left = with_values(argument.left, argument.left.data.astype(self._number))
            self._argument = replace(argument, left=left)

    @property
    def duals(self) -> np.ndarray:
        """The gradient of the last evaluation; not a copy."""
        return self._dual.state

    def raise_penalty(self, factor: float) -> None:
        """From the next centre on."""
        self.penalty = min(factor * self.penalty, _LARGEST_PENALTY * self.first_penalty)

    def centre(self, X: np.ndarray, atom: Atom) -> None:
        """Centre on the latest duals, and count moves from `X`."""
        shift, self._atom = self._argument(X.astype(self._number)), atom
        self._centre[:] = self.duals
        shift *= self.penalty
        np.add(self._centre, shift, out=self._dual.anchor)
        self._dual.prepare(self.penalty, atom)

    def evaluate(self) -> None:
        """Set the duals at the shared move, and add to the gradient."""
        self._dual.advance()

    def dual_change(self) -> float:
        """The squared move of the duals from the centre, over the penalty. Ask once for each."""
        change = np.subtract(self.duals, self._centre, out=self._centre)
        return self._dual.squared_norm(change) / self.penalty

    def curvatures(self, extent: float) -> np.ndarray:
        """About the second derivative at the centre, for each entry."""
        pushed, penalty = self._dual.anchor.astype(float), self.penalty
        reach = _BLUR * extent * self.term.argument.row_norms * penalty + 1e-300
        if not self._atom.is_elementwise:  # it may be flat along a whole row's level
            reach = reach * (-1) ** np.arange(pushed.shape[1])
        above, below = (self._atom.conjugate_prox(pushed + s * reach, penalty) for s in (1, -1))
        return (penalty * (above - below) / (2 * reach)).clip(0)

    def secants(self, rows: slice) -> np.ndarray:
        """For these rows of the product, its gradients over their arguments, at the centre."""
        level = self._atom.subgradient(np.zeros((1, self.duals.shape[1]))).astype(self.duals.dtype)
        parts = (self._centre, self._dual.anchor, np.broadcast_to(level, self.duals.shape))
        centre, anchor, level = (self._argument.by_product_rows(part)[rows] for part in parts)
        duals, pushed = (
            np.einsum("ij->i", np.abs(y - level), dtype=float) for y in (centre, anchor)
        )
        shares = np.divide(duals, pushed, np.full(len(duals), np.nan), where=pushed > 0)
        return self.penalty * shares.clip(max=1)
