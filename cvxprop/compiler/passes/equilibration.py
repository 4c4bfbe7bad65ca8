"""Find an origin and units for the variables, so that neither decides the outcome of a solve.

Rows need none: the solver weighs each by its own length.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from cvxprop.compiler.affine.entries import as_entries
from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.operand import Operand
from cvxprop.numerics.equilibration import natural_decades, unless_ordinary
from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Quadratic

Rows = tuple[sp.csr_array, np.ndarray]

_SAMPLE = 2000  # rows of each part, beyond a few for each unknown
_LEVEL = 1e3  # times the spread of the data: from here a common level costs digits
_MAJORITY = 0.6
_UNLIKE = 100.0


def origin_of(form: Form, layout: Layout, forms: Sequence[Affine]) -> np.ndarray | None:
    """An `X` that holds each variable's level, if most of some variable's data is near a large one.

    `forms` are the arguments of quadratic forms, which the Form has multiplied out.
    """
    if (centres := _centres(forms, layout)) is not None:
        return centres
    targets = [*forms, *(t.argument for t in form.terms)]
    targets += [c.argument for c in form.constraints if c.is_equality]
    limits = [c.argument for c in form.constraints if not c.is_equality]
    data = [form.centre, form.lower, form.upper, *(p.offset / p.factor for p in form.separables)]
    data += [a.offset for a in targets + limits]
    if max(np.max(np.abs(part), where=np.isfinite(part), initial=0) for part in data) < _LEVEL:
        return None
    owners, firm = _owners(layout), _rows(targets, _entry_targets(form), _SAMPLE)
    A, b = _stacked([firm, _rows(limits, _entry_limits(form), _SAMPLE)])
    sums, sizes = (sp.csr_array(matrix @ owners) for matrix in (A, abs(A)))
    sums = sp.csr_array(sums.multiply(abs(sums) > 1e-6 * sizes))  # a level cancels in a difference
    levels = np.zeros(owners.shape[1])
    for _ in range(3):  # one variable's level may show another's
        open_part = sp.coo_array(sums.multiply(levels == 0))
        open_part.eliminate_zeros()
        alone = np.bincount(open_part.row, minlength=len(b))[open_part.row] == 1
        rows, variables = open_part.row[alone], open_part.col[alone]
        wanted = -(b + sums @ levels)[rows] / open_part.data[alone]
        for variable in np.unique(variables[np.abs(wanted) > _LEVEL]):
            own = variables == variable
            levels[variable] = _level(wanted[own], has_target=rows[own].min() < len(firm[1]))
    return (owners @ levels).reshape(layout.shape) if levels.any() else None


def _centres(forms: Sequence[Affine], layout: Layout) -> np.ndarray | None:
    """Where the quadratic forms of single entries vanish, if multiplying out would cost digits."""
    centres = np.zeros(layout.shape)
    for affine in forms:
        if affine.offset.any() and (entries := as_entries(affine)) is not None:
            entries = entries[entries.factor != 0]
            centres.put(entries.places, -entries.offset / entries.factor)
    return centres if np.abs(centres).max() > _LEVEL else None


def units_of(form: Form, layout: Layout) -> np.ndarray | None:
    """An `X` of units, as powers of two, if they differ by orders of magnitude.

    On a graph each variable has one unit, which keeps its Laplacian one. So has a large one whose
    entries are read about equally, since finding a unit for each costs more than many a solve.
    """
    arguments = [term.argument for term in form.dualised]
    on_graph = any(q.graph for q in form.quadratics) or any(a.takes_differences for a in arguments)
    size = form.lower.size
    on_graph = on_graph or (size > _SAMPLE and not _has_unlike_columns(arguments))
    if (on_graph and len(layout.variables) == 1) or not _may_be_unlike(form):
        return None
    owners = _owners(layout) if on_graph else sp.eye_array(size, format="csr")
    entries = _stacked([_entry_targets(form), _entry_limits(form)])
    A, b = _rows(arguments, entries, _SAMPLE + 4 * owners.shape[1])
    shares = owners / np.maximum(owners.sum(axis=0), 1)
    curvature = form.curvature + sum(_diagonal(q, layout) for q in form.quadratics)
    A, counts = abs(A) @ owners, (A != 0) @ owners
    A = sp.csr_array(A.multiply(counts.power(-1.0)))
    P, q = sp.diags_array(curvature.ravel() @ shares).tocsr(), np.abs(form.linear).ravel() @ shares
    P.eliminate_zeros()
    decades = natural_decades(P, q, A, b, np.arange(len(b)), np.zeros(len(q), int))
    decades = (owners @ decades).reshape(layout.shape)
    decades = unless_ordinary(decades - np.median(decades[~form.fixed | form.fixed.all()]))
    if not decades.any():
        return None
    middles = np.median(decades, axis=1, keepdims=True)  # one unit to a row keeps `A @ X` as it is
    return 2.0 ** np.round(np.log2(10) * (middles + unless_ordinary(decades - middles)))


def _level(wanted: np.ndarray, *, has_target: bool) -> float:
    """One limit alone is no level: it may be far from the answer."""
    values = np.unique(wanted)
    middle = values[len(values) // 2]
    near = np.abs(values - middle) <= abs(middle) / _LEVEL
    is_common = near.mean() >= _MAJORITY and (has_target or near.sum() > 1)
    return float(middle) if is_common and abs(middle) > _LEVEL else 0.0


def _has_unlike_columns(arguments: Sequence[Affine]) -> bool:
    totals = sum((a.mapped(np.abs).adjoint(np.ones((1, 1))) for a in arguments), np.zeros((1, 1)))
    return bool(totals.max() > _UNLIKE**2 * np.min(totals, where=totals > 0, initial=np.inf))


def _may_be_unlike(form: Form) -> bool:
    maps = [term.argument for term in form.dualised]
    parts = [
        np.abs(part) for a in maps for part in (a.left.data, a.factor, a.right) if part is not None
    ]
    parts += [np.sqrt(q.matrix.diagonal().clip(0)) for q in form.quadratics if not q.graph]
    parts += [np.sqrt(form.curvature), np.abs(form.linear)]
    ranges = ((part.max(initial=0), np.min(part, where=part > 0, initial=np.inf)) for part in parts)
    is_joined = bool(maps or form.quadratics)
    return is_joined and any(largest > _UNLIKE * least for largest, least in ranges)


def _diagonal(quadratic: Quadratic, layout: Layout) -> np.ndarray:
    return (quadratic.matrix.diagonal().clip(0)[:, None] * quadratic.weights).reshape(layout.shape)


def _owners(layout: Layout) -> sp.csr_array:
    """A 1 at each entry of `X` and the variable that it belongs to."""
    places = [layout.entries(variable).ravel() for variable in layout.variables]
    columns = np.repeat(np.arange(len(places)), list(map(len, places)))
    shape = (layout.shape[0] * layout.width, len(places))
    return sp.csr_array((np.ones(len(columns)), (np.concatenate(places), columns)), shape=shape)


def _entry_targets(form: Form) -> Rows:
    known = [
        (np.flatnonzero(form.curvature), form.centre),
        (np.flatnonzero(form.fixed), form.lower),
    ]
    parts = [_entry_rows(at, values.take(at), values.size) for at, values in known]
    parts += [
        _entry_rows(p.entries, -p.offset / p.factor, form.lower.size) for p in form.separables
    ]
    return _stacked(parts)


def _entry_limits(form: Form) -> Rows:
    ends = (form.lower, form.upper)
    places = (np.flatnonzero(np.isfinite(end) & (np.abs(end) > 1e-290)) for end in ends)
    return _stacked(
        [_entry_rows(at, e.take(at), e.size) for at, e in zip(places, ends, strict=True)]
    )


def _entry_rows(places: np.ndarray, values: np.ndarray, size: int) -> Rows:
    picks = (np.ones(len(places)), places, np.arange(len(places) + 1))
    return sp.csr_array(picks, shape=(len(places), size)), -values


def _rows(affines: Sequence[Affine], entries: Rows, most: int) -> Rows:
    """About `most` rows of coefficients and offsets from each, spread evenly."""
    every = slice(None, None, len(entries[1]) // most + 1)
    parts = [(entries[0][every], entries[1][every])]
    for affine in affines:
        operand = Operand(plain := affine.ungrouped, plain.shape)
        positions = operand.positions()
        parts.append(operand.taken(positions[:: positions.size // most + 1]).rows())
    return _stacked(parts)


def _stacked(parts: Sequence[Rows]) -> Rows:
    matrices, offsets = zip(*parts, strict=True)
    matrix = sp.csr_array(sp.vstack(matrices, format="csr"))
    matrix.eliminate_zeros()
    return matrix, np.concatenate(offsets)
