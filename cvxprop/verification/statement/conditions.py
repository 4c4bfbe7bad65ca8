"""All that a point must meet: constraints, variables' attributes, and atoms' domains."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.constraints import Equality, Inequality, NonNeg, Zero

from cvxprop.compiler.evaluation import adjoint, evaluable
from cvxprop.compiler.refusal import show
from cvxprop.compiler.rules.scalar_function import domain_of
from cvxprop.core.solve.attainment import marked
from cvxprop.support.checks import dense
from cvxprop.verification.statement.cones import distances, worths
from cvxprop.verification.statement.rewriting import substituted

_ENTRYWISE = Equality | Inequality | NonNeg | Zero
_ROUNDING = 4 * float(np.finfo(float).eps)
_VISIBLE = 1e-2  # of an inequality's sides
_ZERO_SIDE = 1e-2  # of its violation: a side so small tells no size
_MOST_NAMED = 3


@dataclass(frozen=True, eq=False)
class Condition:
    """A constraint, and what to call it. A `title` may have `{}` for the constraint's text."""

    constraint: cp.Constraint
    title: str = "the constraint `{}`"

    @cached_property
    def _evaluable(self) -> cp.Constraint:
        return evaluable(self.constraint)

    def __str__(self) -> str:
        return self.title.replace("{}", show(self.constraint), 1)

    def levels(self) -> np.ndarray:
        """What it restricts, at the variables' present values."""
        constraint = self._evaluable
        sides = [constraint.expr] if isinstance(constraint, _ENTRYWISE) else constraint.args
        return np.concatenate([dense(side.value).ravel() for side in sides])

    def violations(self) -> np.ndarray:
        """By how much each entry is broken now; for cones, each one or the whole."""
        constraint = self._evaluable
        if isinstance(constraint, Equality | Zero):
            excess = np.abs(self.levels())
        elif isinstance(constraint, _ENTRYWISE):
            excess = (-self.levels() if isinstance(constraint, NonNeg) else self.levels()).clip(0)
        else:
            excess = distances(constraint)
        return np.nan_to_num(excess, nan=np.inf, posinf=np.inf)

    def most_rise(self) -> np.ndarray | float:
        """How much of a rise in its `levels` may stand for a fall. Noise only raises a norm."""
        constraint = self._evaluable
        if not isinstance(constraint, Inequality) or constraint.expr.is_affine():
            return np.inf
        least = np.minimum(*(np.abs(dense(side.value)) for side in constraint.args)).ravel()
        return np.where(least > _ZERO_SIDE * np.abs(self.levels()), _VISIBLE * least, np.inf)

    def worth(self, levels: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """The violations that these changes of the `levels` can cause."""
        constraint = self._evaluable
        return (
            changes if isinstance(constraint, _ENTRYWISE) else worths(constraint, levels, changes)
        )

    def rounding(self) -> np.ndarray:
        """The violations that rounding its two sides can cause now."""
        constraint = self._evaluable
        sizes = np.abs(levels := self.levels())
        if isinstance(constraint, _ENTRYWISE):
            sizes = np.ravel(sum(np.abs(dense(side.value)) for side in constraint.args))
        return self.worth(levels, _ROUNDING * np.nan_to_num(sizes, posinf=0.0))

    def places(self, entries: np.ndarray) -> str:
        """Names some entries: as those of a variable, if one side only picks from it."""
        name, shape = "entry ", self.constraint.shape
        if not isinstance(self.constraint, _ENTRYWISE) or not shape:
            return ""
        picks = [side for side in self.constraint.args if not side.is_constant()]
        if len(picks) == 1 and picks[0].shape == shape and (variable := _picked(picks[0])):
            numbers = cp.Constant(np.arange(variable.size).reshape(variable.shape))
            entries = dense(substituted(picks[0], {variable.id: numbers}).value).take(entries)
            name, shape = variable.name(), variable.shape
        first = np.transpose(np.unravel_index(entries[:_MOST_NAMED].astype(int), shape))
        more = f" and {len(entries) - len(first):,} more" * (len(entries) > len(first))
        return ", ".join(f"{name}{place.tolist()}" for place in first) + more


def declared(variable: cp.Variable, plain: cp.Expression) -> Iterator[Condition]:
    """What the variable's attributes, other than being integer, demand of a stand-in for it."""
    for name, setting in variable.attributes.items():
        if setting is not None and setting is not False:
            title = f"the attribute `{name}` of {variable.name()}"
            yield from (Condition(c, title) for c in _demands(name, variable, plain))


def domains(expressions: list[Any]) -> Iterator[Condition]:
    """CVXPY evaluates an atom outside its domain without complaint: `inv_pos(-1)` is -1."""
    for constraint in domain_of(*expressions):
        holds = isinstance(constraint, Inequality) and constraint.expr.is_nonpos()
        if constraint.variables() and constraint.size and not holds:
            yield Condition(constraint, "an atom's domain, `{}`")


def _demands(attribute: str, variable: cp.Variable, x: cp.Expression) -> list[cp.Constraint]:
    match attribute:
        case "nonneg" | "pos":
            return [x >= 0]
        case "nonpos" | "neg":
            return [x <= 0]
        case "bounds":
            ends = (dense(getattr(end, "value", end)) for end in variable.bounds)
            return _between(x, *ends)
        case "boolean":
            mask = marked(variable, attribute)
            return _between(x, np.where(mask, 0, -np.inf), np.where(mask, 1, np.inf))
        case "symmetric" | "hermitian":
            return [x == adjoint(x)]
        case "PSD" | "NSD":
            return [x == adjoint(x), x >> 0 if attribute == "PSD" else x << 0]
        case "imag":
            return [cp.real(x) == 0]
        case "diag" | "sparsity":
            absent = np.ones(x.shape, dtype=bool)
            present = np.diag_indices(x.shape[0]) if attribute == "diag" else variable.sparse_idx
            absent[tuple(present)] = False
            return [x[absent] == 0] if absent.any() else []
    return []


def _between(x: cp.Expression, lower: np.ndarray, upper: np.ndarray) -> list[cp.Constraint]:
    constraints = []
    for end, compare in ((lower, cp.Expression.__ge__), (upper, cp.Expression.__le__)):
        end = np.broadcast_to(end.astype(float), x.shape)
        if (finite := np.isfinite(end)).any():
            constraints.append(compare(x, end) if finite.all() else compare(x[finite], end[finite]))
    return constraints


def _picked(side: cp.Expression) -> cp.Variable | None:
    while isinstance(side, index | special_index) or type(side).__name__.endswith("_wrap"):
        side = side.args[0]
    return side if isinstance(side, cp.Variable) else None
