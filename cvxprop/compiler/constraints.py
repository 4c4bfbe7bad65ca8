"""Read constraints as bounds and terms, and give each its dual back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.entries import Box, Entries, as_entries
from cvxprop.compiler.affine.operand import Operand, as_column, matrix_shape, stacked
from cvxprop.compiler.affine.reader import LinearReader, addends, is_linear
from cvxprop.compiler.level_sets import Piece, pieces_of
from cvxprop.compiler.refusal import UnreadableError, read_all, show
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.indicator import Indicator
from cvxprop.numerics.forms.atoms.interval import NONPOSITIVE, ZERO
from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.row_sums import RowSums
from cvxprop.numerics.forms.model.terms import Constraint
from cvxprop.support.checks import dense

_SMALL = 100  # entries
_DENSE_ROW = 100  # coefficients; such rows get step lengths of their own
_ROUNDING = 1e-15
MOST_ROUNDING = 1e-9  # beside a huge constant, which may stand for no limit
_INEQUALITIES = ("Inequality", "NonNeg", "NonPos")  # by name, since CVXPY is dropping the last


@dataclass(frozen=True, eq=False)
class Reading:
    """The `operand` of a constraint must be in the `set`. A bound has its `entries`.

    A convex `original` is `stated` in pieces, and `back` makes a piece's dual a share of its own.
    """

    original: cp.Constraint
    stated: cp.Constraint
    sign: float
    operand: Operand
    set: ConvexSet
    entries: Entries | None = None
    back: Callable[[np.ndarray], np.ndarray] = np.asarray
    is_whole: bool = False

    @cached_property
    def rows(self) -> Affine:
        """The operand, with a row for each point of the set."""
        return self.operand.affine.in_rows(1) if self.is_whole else self.operand.affine

    @cached_property
    def description(self) -> str:
        """What it was read as."""
        if not self.set.is_elementwise:
            return "a convex set"
        if self.entries is not None:
            return "fixed entries" if self.set is ZERO else "bounds"
        if self.set is ZERO and RowSums.of(self.operand.affine):
            return "row sums"
        kind = "equalities" if self.set is ZERO else "inequalities"
        return f"{'dense' if _is_dense(self.operand.affine) else 'sparse'} linear {kind}"


class Constraints:
    """A statement's constraints. Bounds go into the box, and the rest are stacked into `terms`."""

    def __init__(self, stated: Sequence[cp.Constraint], linear: LinearReader, box: Box) -> None:
        self._copies = Counter(constraint.id for constraint in stated)
        distinct = {constraint.id: constraint for constraint in stated if constraint.size}
        readings = read_all(lambda constraint: _readings(constraint, linear), distinct.values())
        self.read = [part for parts in readings for part in parts]
        groups: dict[Any, list[Reading]] = defaultdict(list)
        for constraint in self.read:
            if constraint.entries is not None:
                cause = f"`{show(constraint.original)}`"
                box.confine(constraint.entries, *constraint.set.bounds, cause)
            else:
                affine = constraint.operand.affine
                plain = not affine.flat and affine.right is None
                kind = _kind(constraint)
                groups[constraint.set, kind, plain].append(constraint)
        self._groups = list(groups.values())
        self.terms = tuple(
            Constraint(Indicator(allowed), _stacked(group, plain), np.ones((1, 1)))
            for (allowed, _, plain), group in groups.items()
        )

    def values(self, X: np.ndarray) -> dict[int, np.ndarray]:
        """The expression of each constraint, by its id, as the Form computes it."""
        values = self._unstacked([term.argument(X) for term in self.terms])
        for constraint in self.read:
            if (entries := constraint.entries) is not None:
                value = entries.factor * X.take(entries.places) + entries.offset
                values[constraint.stated.id] = constraint.operand.from_grid(value)
        return {c.stated.id: c.sign * values[c.stated.id] for c in self.read}

    def duals(
        self, form: Form, term_duals: Sequence[np.ndarray], bound_duals: np.ndarray
    ) -> dict[int, np.ndarray]:
        """The dual of each constraint, by its id. The copies of one that is listed twice share it.

        The dual of the box at an entry goes to one constraint that makes that
        bound, and to an equality if there is one.
        """
        duals, bound_duals = self._unstacked(term_duals), bound_duals.ravel().copy()
        for constraint in sorted(self.read, key=lambda c: c.set is not ZERO):
            if (entries := constraint.entries) is None:
                continue
            lower, upper = entries.limits(*constraint.set.bounds)
            share = bound_duals[entries.places]
            binds = (share < 0) & np.isclose(lower, form.lower.take(entries.places), 1e-12, 1e-290)
            binds |= (share > 0) & np.isclose(upper, form.upper.take(entries.places), 1e-12, 1e-290)
            binds &= np.isfinite(np.where(share < 0, lower, upper)) & (entries.factor != 0)
            places = entries.places[binds]
            dual = np.zeros(len(share))
            dual[binds] = share[binds] / entries.factor[binds] / np.bincount(places)[places]
            bound_duals[places] = 0.0
            duals[constraint.stated.id] = constraint.operand.from_grid(dual)
        totals: dict[int, Any] = defaultdict(float)
        for part in self.read:
            key = part.original.id
            totals[key] += part.back(duals[part.stated.id]) / self._copies[key]
        return {key: np.asarray(total) for key, total in totals.items()}

    def _unstacked(self, arrays: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
        parts = {}
        for group, array in zip(self._groups, arrays, strict=True):
            ends = np.cumsum([constraint.stated.size for constraint in group])
            for constraint, part in zip(group, np.split(array.ravel(), ends[:-1]), strict=True):
                parts[constraint.stated.id] = constraint.operand.from_grid(part)
        return parts


def is_equality(stated: cp.Constraint) -> bool:
    """Whether it says that its expression is 0."""
    return isinstance(stated, cp.constraints.Equality | cp.constraints.Zero)


def is_inequality(stated: cp.Constraint) -> bool:
    """Whether it says that its `excess` is at most 0."""
    return type(stated).__name__ in _INEQUALITIES


def excess(stated: cp.Constraint) -> cp.Expression:
    """What an inequality keeps at or below 0."""
    return -stated.expr if isinstance(stated, cp.constraints.NonNeg) else stated.expr


def excess_and_size(stated: cp.Constraint) -> tuple[np.ndarray, np.ndarray]:
    """At the variables' values: how far it is broken, and the size of its terms that vary."""
    parts = addends(stated.expr, np.ones(()))
    size = sum(np.abs(factor * node.value) for factor, node in parts if not node.is_constant())
    over = np.abs(stated.expr.value) if is_equality(stated) else np.maximum(excess(stated).value, 0)
    return np.asarray(over), np.maximum(size, 1e-300)


def constant_of(stated: cp.Constraint) -> np.ndarray:
    """The magnitude of its terms that do not vary, such as a budget."""
    parts = addends(stated.expr, np.ones(()))
    return np.abs(sum(factor * dense(node.value) for factor, node in parts if node.is_constant()))


def is_rounded_zero(constants: np.ndarray) -> np.ndarray:
    """A mask of a constraint's constants that are only rounding beside its largest."""
    sizes = np.abs(constants)
    return (sizes > 0) & (sizes <= min(_ROUNDING * sizes.max(initial=0.0), MOST_ROUNDING))


def _readings(stated: cp.Constraint, linear: LinearReader) -> list[Reading]:
    if not is_equality(stated) and not is_inequality(stated):
        raise UnreadableError(stated, "is a cone that only the generic solver takes")
    if not is_inequality(stated) or is_linear(stated.expr):
        return [_read(stated, linear)]
    try:
        pieces = pieces_of(excess(stated), linear.lifts_sums)
        return [_of_piece(stated, piece, linear) for piece in pieces]
    except UnreadableError as error:
        refusal = UnreadableError(stated, "is not a constraint that has a projection")
        raise refusal.unless_lifted(error.parts) from None


def _of_piece(original: cp.Constraint, piece: Piece, linear: LinearReader) -> Reading:
    expr = piece.expr
    if piece.set is NONPOSITIVE:
        return replace(_read(cp.NonNeg(-expr), linear), original=original, back=piece.back)
    operand = linear(expr)
    if not np.isfinite(operand.affine.offset).all():
        raise UnreadableError(original, "holds NaN or infinite values")
    if operand.flipped and not piece.set.is_elementwise:
        operand = Operand(operand.in_grid(matrix_shape(expr.shape)), expr.shape)
    entries = as_entries(operand.affine) if piece.set.is_elementwise else None
    stated = cp.Zero(expr)
    return Reading(original, stated, 1.0, operand, piece.set, entries, piece.back, piece.is_whole)


def _read(stated: cp.Constraint, linear: LinearReader) -> Reading:
    sign = -1.0 if isinstance(stated, cp.constraints.NonNeg) else 1.0
    operand = linear(stated.expr) if sign > 0 else linear(stated.expr).times(sign)
    if (is_zero := is_rounded_zero(offset := operand.affine.offset)).any():
        is_zero = is_zero & (operand.affine.row_norms == 0)  # as in an isolated node's row
        operand = operand.changed(offset=np.where(is_zero, 0.0, offset))
    entries = as_entries(operand.affine)
    allowed = ZERO if is_equality(stated) else NONPOSITIVE
    if entries is None and allowed is not ZERO and (free := operand.affine.offset == -np.inf).any():
        factor, offset = operand.affine.factor * ~free, np.where(free, -1.0, operand.affine.offset)
        operand = operand.changed(factor=factor, offset=offset)
    if not np.isfinite(operand.affine.offset).all() and (entries is None or allowed is ZERO):
        raise UnreadableError(stated, "holds NaN or infinite values")
    return Reading(stated, stated, sign, operand, allowed, entries)


def _kind(constraint: Reading) -> Hashable:
    """Equal for those to stack. Large ones of rows stay apart, since a kernel may take them."""
    if constraint.set.is_elementwise:
        return constraint.description
    return (constraint.rows.shape[1],) if constraint.stated.size <= _SMALL else id(constraint)


def _is_dense(affine: Affine) -> bool:
    return affine.left.nnz > min(_DENSE_ROW, affine.left.shape[1] / 2) * affine.left.shape[0]


def _stacked(group: Sequence[Reading], plain: bool) -> Affine:
    affines = [constraint.operand.affine for constraint in group]
    first = affines[0]
    if not group[0].set.is_elementwise:
        return stacked([c.rows.flattened() for c in group]) if group[1:] else group[0].rows
    if len(affines) == 1 and first.expanded_size > 4 * first.left.shape[1] * first.width:
        return first
    return stacked(affines if plain else [as_column(affine) for affine in affines])
