"""Whether a Form is one for the method of multipliers."""

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss, LogSumExp
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.model.form import Form, Term
from cvxprop.numerics.forms.model.row_sums import RowSums
from cvxprop.numerics.laplacian.system import SMALL

_FEW = 0.25  # of the entries of `X`
_CELLS = 500  # of the argument's likely range
_KINK = 0.3  # of the slope's rise over that range: so much of it within two cells is a kink


def suits_multipliers(form: Form, tables: Tabulation, X: np.ndarray) -> bool:
    """It needs a graph, and few kinks and constraints: each costs the descent some steps."""
    joining = [term for term in form.terms if term.argument.joins_pairs]
    squares = len(X) > SMALL and any(quadratic.joins_rows for quadratic in form.quadratics)
    if form.is_small or not (joining or squares):  # on few nodes, squares take few steps anyway
        return False
    if any(t.argument.flat and not isinstance(t.loss, EntryLoss) for t in form.terms):
        return False  # no kernel has it
    extent = step_sizes.extent(form, X)
    rough = [term for term in form.terms if not _is_smooth(term, tables, extent)]
    rough += [constraint for constraint in form.constraints if not RowSums.of(constraint)]
    return sum(term.size for term in rough) <= _FEW * X.size


def _is_smooth(term: Term, tables: Tabulation, extent: float) -> bool:
    if not isinstance(term.loss, EntryLoss):
        return isinstance(term.loss, LogSumExp)
    curve, size = tables[term].smooth, extent * term.argument.row_norms.mean() / 4
    middle = float(np.mean(term.argument.offset))
    if not term.loss.domain[0] < middle - size < middle + size < term.loss.domain[1]:
        return False
    points = middle + size * np.linspace(-1, 1, _CELLS + 1)
    slopes = curve.slopes_at(points)[0]
    return bool((slopes[2:] - slopes[:-2]).max() <= _KINK * (slopes[-1] - slopes[0]))
