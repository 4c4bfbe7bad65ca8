"""A Form that is total variation between two given levels: a minimum cut for each column."""

from typing import Self

import numpy as np

from cvxprop.numerics.forms.methods.method import Check, Context, Method
from cvxprop.numerics.forms.model.affine import rows_of
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Duals, Iterate


class MinimumCuts(Method):
    """It gives the optimum if no bound binds, with the flows as its duals."""

    name, is_direct = "minimum cuts", True

    def __init__(self, context: Context, is_loose: np.ndarray, levels: np.ndarray) -> None:
        self._context, self._is_loose, self._levels = context, is_loose, levels

    @classmethod
    def start(cls, context: Context, iterate: Iterate) -> Self | None:
        form = context.form
        if context.backend.is_plain or not _is_total_variation(form):
            return None
        ends, fixed = form.terms[0].argument.left.indices.reshape(-1, 2), form.fixed
        is_loose = np.asarray(~fixed.all(axis=1))
        is_loose = is_loose[ends[:, 0]] | is_loose[ends[:, 1]]
        bordering = np.zeros((len(fixed), 1), dtype=bool)
        bordering[ends[is_loose]] = True
        bordering = bordering & fixed
        lows = np.min(form.lower, axis=0, where=bordering, initial=np.inf)
        highs = np.max(form.lower, axis=0, where=bordering, initial=-np.inf)
        between = bordering & (lows < form.lower) & (form.lower < highs)
        has_two_levels = np.isfinite(lows).all() and not between.any()
        return cls(context, is_loose, np.array([lows, highs])) if has_two_levels else None

    def advance(self) -> Check:
        from cvxprop.numerics.flows.network import Network  # imports Numba

        form, lows, highs = self._context.form, self._levels[0], self._levels[1]
        (term,), left = form.terms, form.terms[0].argument.left
        # The loss rises at one slope when the first end is the higher, and else at the other.
        least, largest = term.atom.dual_domain.bounds
        coefficients = left.data[::2] * term.argument.factor[:, 0] * term.weights[:, 0]
        rates = np.outer([least, largest], coefficients)
        sources = form.fixed & (form.lower >= highs)
        capacities = np.column_stack([rates.max(axis=0), -rates.min(axis=0)])
        network, arcs = Network.of_edges(left.indices.reshape(-1, 2), capacities, len(sources))
        sides, duals = np.empty(sources.shape, bool), np.empty(term.argument.shape)

        def cut(c: int) -> None:
            terminals = (sources[:, c], form.fixed[:, c] & ~sources[:, c])
            sides[:, c], room, _ = network.cut(*terminals, conserved=True)
            duals[:, c] = network.flows(room, arcs)

        self._context.backend.pool.run(cut, [(c,) for c in range(sources.shape[1])])
        duals /= np.where(coefficients == 0, 1.0, coefficients)[:, None]
        # Between two fixed nodes the dual is the loss's own slope, whichever of them is a source.
        held = np.flatnonzero(~self._is_loose)
        differences = (left[held] @ form.lower.clip(-1e300)) * rows_of(term.argument.factor, held)
        duals[held] = np.where(differences > 0, largest, least)
        self._iterate = Iterate(np.where(sides, highs, lows), Duals([duals], []))
        return Check.GAP

    def iterate(self) -> Iterate:
        return self._iterate


def _is_total_variation(form: Form) -> bool:
    if len(form.dualised) != 1 or not form.terms or form.quadratics or form.separables:
        return False
    atom, argument = form.terms[0].atom, form.terms[0].argument
    if not (atom.is_elementwise and atom.is_homogeneous and atom.grows_with_magnitude):
        return False
    return bool(
        np.isfinite(atom.dual_domain.bounds).all()
        and argument.joins_pairs
        and argument.takes_differences
        and argument.factor.shape[1] == form.terms[0].weights.shape[1] == 1
        and not (argument.offset.any() or form.linear.any() or form.curvature.any())
    )
