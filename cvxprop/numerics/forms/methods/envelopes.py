"""The Moreau envelope of a term: a smooth loss that depends on the term's multipliers."""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.atoms.piecewise_quadratic import Curve
from cvxprop.numerics.forms.backends.compiled import CompiledTermDual
from cvxprop.numerics.forms.backends.plain import Shared
from cvxprop.numerics.forms.model.form import Term
from cvxprop.numerics.structure import with_values
from cvxprop.numerics.threads import ThreadPool

_STIFFEST = 100.0
_BLUR = 1e-3  # of the entries' extent: a kink this near counts in the curvature


class Envelope:
    """At the argument `t`, its slope is the loss's `dual_prox` of `multipliers + stiffness * t`.

    Wherever that slope equals the multipliers, it is a slope of the loss itself. The stiffness
    starts at `gentle`. More of it moves the multipliers faster, but slows the descent.
    """

    def __init__(
        self, term: Term, slopes: np.ndarray, gentle: float, shared: Shared, pool: ThreadPool
    ) -> None:
        self.term, self.gentle, self.stiffness = term, gentle, gentle
        argument = self._argument = term.argument
        linear = replace(term, argument=replace(argument, offset=np.zeros((1, 1))))
        self._dual = CompiledTermDual(linear, slopes, shared, np.ones((1, 1)), pool, trial=True)
        self._multipliers, self._number = np.empty_like(self.slopes), np.dtype(float)
        if argument.joins_pairs:  # its rounding only shifts the multipliers a little
            self._number = self.slopes.dtype
            left = with_values(argument.left, argument.left.data.astype(self._number))
            self._argument = replace(argument, left=left)

    @property
    def slopes(self) -> np.ndarray:
        """Those of the last evaluation; not a copy."""
        return self._dual.state

    def stiffen(self, factor: float) -> None:
        """From the next centre on."""
        self.stiffness = min(factor * self.stiffness, _STIFFEST * self.gentle)

    def centre(self, X: np.ndarray, curve: Curve | None) -> None:
        """Take the slopes as multipliers, and count moves from `X`."""
        stretch, self._curve = self._argument(X.astype(self._number)), curve
        self._multipliers[:] = self.slopes
        stretch *= self.stiffness
        np.add(self._multipliers, stretch, out=self._dual.anchor)
        self._dual.prepare(self.stiffness, curve)

    def evaluate(self) -> None:
        """Set the slopes at the shared move, and add their forces."""
        self._dual.advance()

    def lag(self) -> float:
        """The energy of the change from the multipliers to the slopes. Ask once for each centre."""
        change = np.subtract(self.slopes, self._multipliers, out=self._multipliers)
        return self._dual.squared_norm(change) / self.stiffness

    def curvatures(self, extent: float) -> np.ndarray:
        """The second derivative at the centre, for each entry."""
        if self._curve is None:
            return np.full((1, 1), self.stiffness / 2)
        prox, pushed = self._curve.dual_prox(self.stiffness), self._dual.anchor.astype(float)
        reach = _BLUR * extent * self.term.argument.row_norms * self.stiffness + 1e-300
        return self.stiffness * (prox(pushed + reach) - prox(pushed - reach)) / (2 * reach)

    def secants(self, rows: slice) -> np.ndarray:
        """For these rows, the ratio of the envelope's slopes to their arguments at the centre."""
        level = 0.0 if self._curve is None else np.mean(self._curve.slopes_at(np.zeros(1)))
        level = self.slopes.dtype.type(level)
        slopes, pushed = (
            np.einsum("ij->i", np.abs(part[rows] - level), dtype=float)
            for part in (self._multipliers, self._dual.anchor)
        )
        shares = np.divide(slopes, pushed, np.full(len(slopes), np.nan), where=pushed > 0)
        return self.stiffness * shares.clip(max=1)
