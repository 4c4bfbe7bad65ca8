"""The Lagrangian relaxation of a statement that bounds sums of losses, or takes a function of them.

Such a statement is written as

    minimise f(x) + h(u)  subject to  g(x) + a(u) <= 0,

where `f` and the few entries of `g` are sums that the compiler reads, and `u` is a few numbers. A
function of sums, such as their maximum, is taken of new entries of `u` that bound them. With a
multiplier for each row, `f + multipliers @ g` is a statement like any other.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.reader import addends, is_linear
from cvxprop.compiler.compiled import Compiled
from cvxprop.compiler.constraints import excess, is_equality, is_inequality
from cvxprop.compiler.level_sets import pieces_of
from cvxprop.compiler.lifting import compile_problem
from cvxprop.compiler.objective import MOST_SUMS, largest_size, summands_of
from cvxprop.compiler.refusal import UnreadableError, require_real, show
from cvxprop.compiler.rules.scalar_function import own_domain
from cvxprop.compiler.rules.table import is_matrix_norm

_FEW = 8
_UNSUITED = "does not bound a few long sums"


@dataclass(frozen=True, eq=False)
class Row:
    """The `parts` add up to at most 0. It stands for the `stated` constraint, if there is one."""

    parts: list[cp.Expression]
    shape: tuple[int, ...]
    stated: cp.Constraint | None = None


class Relaxation:
    """`f` and `g` of the `inner` variables, and `h` and `a` of the rest, which are the master's.

    Each side also has constraints of its own, and `domain` holds those of the functions of sums.
    `first` is the Lagrangian with multipliers of 1. Raises `UnreadableError` if there is nothing to
    relax, or too much.
    """

    def __init__(self, problem: cp.Problem) -> None:
        Layout(problem.variables())  # it refuses the variables that no Form takes
        require_real(problem)
        self.problem, self.sense = problem, 1 if isinstance(problem.objective, cp.Minimize) else -1
        self.copies = Counter(constraint.id for constraint in problem.constraints)
        self._bounded: list[Row] = []
        self._functions: list[cp.Expression] = []
        objective, plain = self._parts(self.sense * problem.objective.expr), []
        distinct = {c.id: c for c in problem.constraints if c.size}.values()
        for stated in distinct:
            if not (is_inequality(stated) or is_equality(stated)):
                raise UnreadableError(problem.objective.expr, _UNSUITED)
            if is_inequality(stated) and not _has_projection(stated):
                self._bound(excess(stated), stated)
            else:
                plain.append(stated)
        self.inner = self._inner_variables(objective, plain)
        if not self.inner.issuperset(v for node in self._functions for v in node.variables()):
            # The master's gap is local, so nothing may carry a function far from the sums' values.
            raise UnreadableError(problem.objective.expr, _UNSUITED)
        self.domain = [limit for node in self._functions for limit in own_domain(node)]
        self.inner_constraints = [c for c in plain if self._is_inner(c)]
        kept = {constraint.id for constraint in self.inner_constraints}
        self.outer_constraints = [c for c in distinct if c.id not in kept]
        mixed = [c for c in plain if not self._is_inner(c) and self.inner & set(c.variables())]
        rows = self._bounded + [Row(_addends(excess(c)), c.shape, c) for c in mixed]
        self.rows = [row for row in rows if any(map(self._is_inner, row.parts))]
        self.master_constraints = {c.id: c for c in plain if not self.inner & set(c.variables())}
        for row in rows:
            if row not in self.rows:
                limit = _total(row.parts, row.shape) <= 0
                self.master_constraints[(limit if row.stated is None else row.stated).id] = limit
        if all(is_linear(part) for row in self.rows for part in row.parts if self._is_inner(part)):
            raise UnreadableError(problem.objective.expr, _UNSUITED)
        self.f, self.h = map(cp.sum, self._sides(objective, ()))  # an objective may be 1 x 1
        self._g, a = zip(*(self._sides(row.parts, row.shape) for row in self.rows), strict=True)
        self.g, self.a = (cp.hstack([cp.vec(e, order="C") for e in side]) for side in (self._g, a))
        entries = sum(max(map(largest_size, row.parts)) for row in self.rows)
        most = min(MOST_SUMS, max(entries**0.5, _FEW))  # many short ones are better lifted
        if self.g.size > most:
            raise UnreadableError(problem.objective.expr, _UNSUITED)
        self.first = self.lagrangian(np.ones(self.g.size))
        self.form = self.first.form

    def lagrangian(self, multipliers: np.ndarray, level: float = 0, weight: float = 1) -> Compiled:
        """`weight * f + multipliers @ g + level`, under the inner constraints."""
        pairs = zip(self.by_row(multipliers), self._g, strict=True)
        total = weight * self.f + sum(cp.sum(cp.multiply(share, g)) for share, g in pairs) + level
        return compile_problem(cp.Problem(cp.Minimize(total), self.inner_constraints))

    def by_row(self, vector: np.ndarray) -> list[np.ndarray]:
        """A vector like `g`, in the shapes of the rows."""
        pieces = np.split(vector, np.cumsum([g.size for g in self._g])[:-1])
        return [piece.reshape(g.shape) for piece, g in zip(pieces, self._g, strict=True)]

    def describe(self) -> list[tuple[str, str]]:
        """Each term and constraint, with what it was read as."""
        nodes = [*self._functions, *(row.stated for row in self.rows if row.stated is not None)]
        return self.first.describe() + [(show(n), "a multiplier for each sum") for n in nodes]

    def _bound(self, expr: cp.Expression, stated: cp.Constraint | None = None) -> None:
        if expr.size + len(self._bounded) > 4 * MOST_SUMS:
            raise UnreadableError(expr, _UNSUITED)
        row = Row(self._parts(expr), expr.shape, stated)
        self._bounded.append(row)

    def _parts(self, expr: cp.Expression) -> list[cp.Expression]:
        return [cp.multiply(f, self._readable(node)) for f, node in addends(expr, np.ones(()))]

    def _readable(self, node: cp.Expression) -> cp.Expression:
        """The node, or else the same function of new variables that bound its arguments."""
        try:
            if not is_linear(node):
                summands_of(node if node.is_convex() else -node)
        except UnreadableError as error:
            if error.parts:  # the Lagrangian's own reading lifts them
                return node
            varying = [a for a in node.args if isinstance(a, cp.Expression) and not a.is_constant()]
            is_large = sum(arg.size for arg in varying) > MOST_SUMS
            if is_large or all(map(is_linear, varying)) or is_matrix_norm(node):
                raise
            self._functions.append(node)
            return node.copy([self._stand_in(node, place) for place in range(len(node.args))])
        return node

    def _stand_in(self, node: cp.Expression, place: int) -> cp.Expression:
        if (arg := node.args[place]).is_constant():
            return arg
        bound, sign = cp.Variable(arg.shape), 1 if node.is_convex() else -1
        side = sign * (node.is_incr(place) or -node.is_decr(place))
        for direction in [side] if side else [1, -1]:
            self._bound(direction * (arg - bound))
        return bound

    def _inner_variables(
        self, objective: list[cp.Expression], plain: list[cp.Constraint]
    ) -> set[cp.Variable]:
        """The large ones, those under a loss, and all that cannot be parted from them."""
        stated, parts = self.problem.variables(), [p for row in self._bounded for p in row.parts]
        inner = {v for v in stated if v.size > MOST_SUMS}
        curved = (part for part in objective + parts if not is_linear(part))
        inner |= {v for part in curved for v in part.variables()} & set(stated)
        for limit in plain:
            is_short = is_inequality(limit) and limit.size <= MOST_SUMS
            parts += _addends(excess(limit)) if is_short else [limit]
        groups = [set(part.variables()) for part in objective + parts]
        while grown := [group for group in groups if group & inner and not group <= inner]:
            inner = inner.union(*grown)
        return inner

    def _is_inner(self, node: cp.Expression | cp.Constraint) -> bool:
        return bool(variables := set(node.variables())) and variables <= self.inner

    def _sides(
        self, parts: list[cp.Expression], shape: tuple[int, ...]
    ) -> tuple[cp.Expression, cp.Expression]:
        return (
            _total(filter(self._is_inner, parts), shape),
            _total((part for part in parts if not self._is_inner(part)), shape),
        )


def _has_projection(stated: cp.Constraint) -> bool:
    try:
        pieces_of(excess(stated))
    except UnreadableError as error:
        return bool(error.parts)
    return True


def _addends(expr: cp.Expression) -> list[cp.Expression]:
    return [cp.multiply(factor, node) for factor, node in addends(expr, np.ones(()))]


def _total(parts: Iterable[cp.Expression], shape: tuple[int, ...]) -> cp.Expression:
    return sum(parts, cp.Constant(np.zeros(shape)))


def read_problem(problem: cp.Problem) -> Compiled | Relaxation:
    """One Form; or else a relaxation; or else one Form with a variable for each sum of losses."""
    for read in (compile_problem, Relaxation):
        with suppress(UnreadableError):
            return read(problem)
    return compile_problem(problem, lifts_sums=True)
