"""A Form that is total variation between two given levels: a minimum cut for each column."""

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss
from cvxprop.numerics.forms.certificate.convergence import Duals
from cvxprop.numerics.forms.model.affine import rows_of
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.threads import ThreadPool


def solve_by_cuts(form: Form, pool: ThreadPool) -> tuple[np.ndarray, Duals] | None:
    """The optimum if no bound binds, with the flows as its duals; or None for another Form."""
    if form.is_small or not _is_total_variation(form):
        return None
    (term,), fixed = form.terms, form.fixed
    left, weights = term.argument.left, term.weights[:, 0]
    ends = left.indices.reshape(-1, 2)
    is_loose, bordering = np.asarray(~fixed.all(axis=1)), np.zeros((len(fixed), 1), dtype=bool)
    bordering[ends[is_loose[ends[:, 0]] | is_loose[ends[:, 1]]]] = True
    bordering = bordering & fixed
    lows = np.min(form.lower, axis=0, where=bordering, initial=np.inf)
    highs = np.max(form.lower, axis=0, where=bordering, initial=-np.inf)
    if (
        not np.isfinite(lows).all()
        or (bordering & (lows < form.lower) & (form.lower < highs)).any()
    ):
        return None
    from cvxprop.numerics.flows import Network  # imports Numba

    # The loss rises at one of its two slopes when the first end is the higher, and at the other.
    least, largest = term.loss.curve.slopes[[0, -1]]  # type: ignore[union-attr]
    coefficients = left.data[::2] * term.argument.factor[:, 0] * weights
    rates = np.array([least * coefficients, largest * coefficients])
    network = Network(ends, len(fixed), rates.max(axis=0), -rates.min(axis=0))
    X, slopes = np.empty(fixed.shape), np.empty(term.argument.shape)

    def solve_column(c: int) -> None:
        sources = fixed[:, c] & (form.lower[:, c] >= highs[c])
        side, flows, _ = network.cut(sources, fixed[:, c] & ~sources)
        X[:, c] = np.where(side, highs[c], lows[c])
        slopes[:, c] = flows / np.where(coefficients == 0, 1.0, coefficients)

    pool.run(solve_column, [(c,) for c in range(fixed.shape[1])])
    # Between two fixed nodes the slope is the loss's own, whichever of them is a source.
    between = np.flatnonzero(~(is_loose[ends[:, 0]] | is_loose[ends[:, 1]]))
    differences = (left[between] @ form.lower.clip(-1e300)) * rows_of(term.argument.factor, between)
    slopes[between] = np.where(differences > 0, largest, least)
    return X, Duals([slopes], [])


def _is_total_variation(form: Form) -> bool:
    if len(form.dualised) != 1 or not form.terms or form.quadratics or form.separables:
        return False
    loss, argument = form.terms[0].loss, form.terms[0].argument
    if not (isinstance(loss, EntryLoss) and loss.curve and loss.is_homogeneous):
        return False
    return bool(
        loss.curve.bends == (0, 0)
        and loss.curve.slopes[0] <= 0 <= loss.curve.slopes[-1]
        and argument.joins_pairs
        and argument.takes_differences
        and argument.factor.shape[1] == form.terms[0].weights.shape[1] == 1
        and not (argument.offset.any() or form.linear.any() or form.curvature.any())
    )
