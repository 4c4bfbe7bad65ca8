"""Read linear constraints as bounds, simplices and terms, and give each its dual back."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.entries import Box, Entries, as_entries
from cvxprop.compiler.affine.operand import Operand, as_column, stacked
from cvxprop.compiler.affine.reader import LinearReader, is_linear
from cvxprop.compiler.refusal import UnreadableError, show
from cvxprop.numerics.forms.atoms.base import IS_NOT_POSITIVE, IS_ZERO, EntryLoss
from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.numerics.forms.model.form import Form, Simplices, Term
from cvxprop.support.errors import InfeasibleError

_DENSE_ROW = 100  # coefficients; such rows get step lengths of their own
_EQUALITIES = (cp.constraints.Equality, cp.constraints.Zero)
_INEQUALITIES = (cp.constraints.Inequality, cp.constraints.NonPos, cp.constraints.NonNeg)


@dataclass(frozen=True, eq=False)
class Constraint:
    """`loss` says whether the `operand` is 0 or at most 0. A bound has its `entries`."""

    stated: cp.Constraint
    sign: float
    operand: Operand
    loss: EntryLoss
    entries: Entries | None

    @property
    def meaning(self) -> str:
        """What it was read as."""
        if self.entries is not None:
            return "fixed entries" if self.loss is IS_ZERO else "bounds"
        if _row_totals(self) is not None:
            return "row sums"
        kind = "equalities" if self.loss is IS_ZERO else "inequalities"
        return f"{'dense' if _is_dense(self.operand.affine) else 'sparse'} linear {kind}"


class Constraints:
    """A statement's constraints. Bounds go into the box, and the rest are stacked into `terms`."""

    def __init__(self, stated: Sequence[cp.Constraint], linear: LinearReader, box: Box) -> None:
        self.read = [_read(constraint, linear) for constraint in stated if constraint.size]
        groups = defaultdict(list)
        for constraint in self.read:
            if constraint.entries is not None:
                cause = f"`{show(constraint.stated)}`"
                box.confine(constraint.entries, *constraint.loss.domain, cause)
            else:
                affine = constraint.operand.affine
                plain = not affine.flat and affine.right is None
                groups[constraint.loss, constraint.meaning, plain].append(constraint)
        self._groups = list(groups.values())
        self.terms = tuple(
            Term(loss, _stacked(group, plain), np.ones((1, 1)))
            for (loss, _, plain), group in groups.items()
        )

    def simplices(self, box: Box) -> Simplices | None:
        """The rows that have a sum and lower bounds."""
        found = [pair for constraint in self.read if (pair := _row_totals(constraint)) is not None]
        if not found:
            return None
        rows, totals = map(np.concatenate, zip(*found, strict=True))
        rows, first = np.unique(rows, return_index=True)
        totals, least, most = (
            totals[first],
            box.lower[rows].sum(axis=1),
            box.upper[rows].sum(axis=1),
        )
        slack = 1e-9 * np.abs(totals).max(initial=1e-300)
        if (wrong := (least > totals + slack) | (most < totals - slack)).any():
            raise InfeasibleError(
                f"The problem is infeasible: a row must add up to {totals[wrong][0] + 0:g}, but "
                f"its bounds keep its sum from {least[wrong][0] + 0:g} to {most[wrong][0] + 0:g}."
            )
        bounded = np.isfinite(least)
        return Simplices(rows[bounded], totals[bounded]) if bounded.any() else None

    def values(self, X: np.ndarray) -> dict[int, np.ndarray]:
        """The expression of each constraint, by its id, as the Form computes it."""
        values = self._unstacked([term.argument(X) for term in self.terms])
        for constraint in self.read:
            if (entries := constraint.entries) is not None:
                value = entries.factor * X.take(entries.places) + entries.offset
                values[constraint.stated.id] = constraint.operand.from_grid(value)
        return {c.stated.id: c.sign * values[c.stated.id] for c in self.read}

    def duals(
        self, form: Form, multipliers: Sequence[np.ndarray], reactions: np.ndarray
    ) -> dict[int, np.ndarray]:
        """The dual of each constraint, by its id.

        `reactions` is the force of the box on each entry. It goes to one constraint that makes that
        bound, and to an equality if there is one.
        """
        duals, reactions = self._unstacked(multipliers), reactions.ravel().copy()
        for constraint in sorted(self.read, key=lambda c: c.loss is not IS_ZERO):
            if (entries := constraint.entries) is None:
                continue
            lower, upper = entries.limits(*constraint.loss.domain)
            force = reactions[entries.places]
            binds = (force < 0) & np.isclose(lower, form.lower.take(entries.places), 1e-12, 1e-290)
            binds |= (force > 0) & np.isclose(upper, form.upper.take(entries.places), 1e-12, 1e-290)
            binds &= np.isfinite(np.where(force < 0, lower, upper)) & (entries.factor != 0)
            places = entries.places[binds]
            dual = np.zeros(len(force))
            dual[binds] = force[binds] / entries.factor[binds] / np.bincount(places)[places]
            reactions[places] = 0.0
            duals[constraint.stated.id] = constraint.operand.from_grid(dual)
        return duals

    def _unstacked(self, arrays: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
        parts = {}
        for group, array in zip(self._groups, arrays, strict=True):
            ends = np.cumsum([constraint.stated.size for constraint in group])
            for constraint, part in zip(group, np.split(array.ravel(), ends[:-1]), strict=True):
                parts[constraint.stated.id] = constraint.operand.from_grid(part)
        return parts


def _read(stated: cp.Constraint, linear: LinearReader) -> Constraint:
    if not isinstance(stated, _EQUALITIES + _INEQUALITIES):
        raise UnreadableError(stated, "is not a linear constraint")
    if not is_linear(stated.expr):
        hint = "a penalty in the objective would be fast"
        if cp.abs in stated.expr.atoms():
            hint = "write cp.abs(e) <= c as two inequalities"
        raise UnreadableError(stated, "is not a linear constraint", hint)
    sign = -1.0 if isinstance(stated, cp.constraints.NonNeg) else 1.0
    operand = linear(stated.expr) if sign > 0 else linear(stated.expr).times(sign)
    entries = as_entries(operand.affine)
    loss = IS_ZERO if isinstance(stated, _EQUALITIES) else IS_NOT_POSITIVE
    if entries is None and loss is not IS_ZERO and (free := operand.affine.offset == -np.inf).any():
        factor, offset = operand.affine.factor * ~free, np.where(free, -1.0, operand.affine.offset)
        operand = operand.changed(factor=factor, offset=offset)
    if not np.isfinite(operand.affine.offset).all() and (entries is None or loss is IS_ZERO):
        raise UnreadableError(stated, "holds NaN or infinite values")
    return Constraint(stated, sign, operand, loss, entries)


def _is_dense(affine: Affine) -> bool:
    return affine.left.nnz > min(_DENSE_ROW, affine.left.shape[1] / 2) * affine.left.shape[0]


def _stacked(group: Sequence[Constraint], plain: bool) -> Affine:
    affines = [constraint.operand.affine for constraint in group]
    first = affines[0]
    if len(affines) == 1 and first.expanded_size > 4 * first.left.shape[1] * first.width:
        return first
    return stacked(affines if plain else [as_column(affine) for affine in affines])


def _row_totals(constraint: Constraint) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows of `X` whose sums an equality gives, and those sums."""
    affine, right = constraint.operand.affine, constraint.operand.affine.right
    if constraint.loss is not IS_ZERO or right is None or right.shape[1] > 1 or np.ptp(right):
        return None
    rows = as_entries(replace(affine, right=right[:1], width=1))
    if constraint.entries is not None or rows is None or not rows.factor.all():
        return None
    return rows.places, -rows.offset / rows.factor
