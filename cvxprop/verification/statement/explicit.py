"""A statement on plain variables, with every condition written out, as a function of one vector."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import wraps

from cvxprop.compiler.flattening import flattened, require_unshared_minima
from cvxprop.compiler.nodes import nsd_wrap
from cvxprop.core.restatement.complex_parts import require_kept_attributes
from cvxprop.core.restatement.exact_atoms import exact_node
from cvxprop.core.solve.attainment import marked
from cvxprop.core.statement import Statement, is_unnamed
from cvxprop.verification.statement.conditions import Condition, declared, domains
from cvxprop.verification.statement.rewriting import substituted
from cvxprop.verification.statement.summands import Summands

# What the DCP rules may need to know of a variable.
_PROPERTIES = {
    "is_nonneg": wraps.nonneg_wrap,
    "is_nonpos": wraps.nonpos_wrap,
    "is_psd": wraps.psd_wrap,
    "is_nsd": nsd_wrap,
}


class Explicit:
    """A *point* holds the entries of all `variables`, each at its `places`.

    It minimises the `objective` under the `stated` conditions. It is a copy, with the Parameters'
    present values, and nothing here touches the user's own variables. The size of an entry counts
    from its `origins`, which are the `offset` for the main variable.
    """

    def __init__(self, statement: Statement, offset: float = 0.0) -> None:
        self.statement, problem = statement, statement.problem
        require_kept_attributes(problem)
        require_unshared_minima(problem)
        nested: list[cp.Constraint] = []
        objective = flattened(problem.objective.expr, nested, exact_node)
        constraints = [(c, flattened(c, nested, exact_node)) for c in problem.constraints if c.size]
        pairs = [*constraints, *((c, c) for c in nested if c.size)]
        constraints = [(c, part) for c, flat in pairs for part in _with_choices(flat)]
        parts = (problem, objective, *nested, *(part for _, part in constraints))
        found = {v.id: v for part in parts for v in part.variables()}
        self.originals = [variable for variable in found.values() if variable.size]
        self.stated: list[Condition] = []
        self.variables = []
        stand_ins = {v.id: cp.Constant(np.zeros(v.shape)) for v in found.values() if not v.size}
        for original in self.originals:
            variable, plain = _plain(original, original is statement.x)
            self.variables.append(variable)
            self.stated += declared(original, plain)
            stand_ins[original.id] = _with_properties(plain, original)
        ends = np.cumsum([0, *(variable.size for variable in self.variables)])
        self.places, self.size = list(map(slice, ends[:-1], ends[1:])), int(ends[-1])
        self.origins = np.zeros(self.size)
        self.origins[self.places_of(statement.x)] = offset

        objective = substituted(objective, stand_ins)
        self.summands = Summands(objective, statement.sense)
        self.objective = statement.sense * objective
        names = {constraint.id: name for name, constraint in statement.named.items()}
        self.named: dict[Any, cp.Constraint] = {}
        for constraint, flat in constraints:
            copy = substituted(flat, stand_ins)
            name = names.get(constraint.id, getattr(constraint, "label", None))
            called = f", called {name!r}" * isinstance(name, str)
            self.stated.append(Condition(copy, Condition.title + called))
            if constraint.id in names:
                self.named[name] = copy

    @cached_property
    def problem(self) -> cp.Problem:
        """The `objective` under the `stated` conditions."""
        return cp.Problem(cp.Minimize(self.objective), [c.constraint for c in self.stated])

    @cached_property
    def conditions(self) -> list[Condition]:
        """The stated conditions, and those of the atoms' domains."""
        sides = [side for condition in self.stated for side in condition.constraint.args]
        return [*self.stated, *domains([self.objective, *sides])]

    @cached_property
    def discrete(self) -> np.ndarray:
        """A mask of the entries that must be integers."""
        mask = np.zeros(self.size, dtype=bool)
        for original, places in zip(self.originals, self.places, strict=True):
            if not original.is_complex():
                mask[places] = (marked(original, "integer") | marked(original, "boolean")).ravel()
        return mask

    @cached_property
    def owners(self) -> np.ndarray:
        """The position of each entry's variable."""
        return np.repeat(np.arange(len(self.variables)), [v.size for v in self.variables])

    @cached_property
    def columns(self) -> np.ndarray:
        """A number for each entry's column, which runs along the longest axis of its variable."""
        numbers, count = [np.zeros(0, dtype=int)], 0
        for variable in self.variables:
            shape = list(variable.shape or (1,))
            shape[int(np.argmax(shape))] = 1
            own = np.arange(np.prod(shape)).reshape(shape)
            numbers.append(count + np.broadcast_to(own, variable.shape or (1,)).ravel())
            count += own.size
        return np.concatenate(numbers)

    @property
    def main_name(self) -> str:
        """What the main variable is called."""
        return str(self.variables[self.owners[self.places_of(self.statement.x)][0]].name())

    def places_of(self, original: cp.Variable) -> slice:
        """Where a variable of the statement lies in a point."""
        return self.places[[variable.id for variable in self.originals].index(original.id)]

    def point(self, values: Mapping[cp.Variable, Any]) -> np.ndarray:
        """The point with these values of the statement's variables, and NaN for the others."""
        point = np.full(self.size, np.nan)
        for original, value in values.items():
            if not original.size:
                continue
            parts = [np.real(value), np.imag(value)] if original.is_complex() else value
            point[self.places_of(original)] = np.ravel(parts)
        return point

    def x(self, point: np.ndarray) -> np.ndarray:
        """The main variable's value."""
        x, entries = self.statement.x, point[self.places_of(self.statement.x)]
        if x.is_complex():
            entries = entries[: x.size] + 1j * entries[x.size :]
        return entries.reshape(x.shape).copy()

    def assign(self, point: np.ndarray) -> None:
        """Give the variables these values."""
        for variable, places in zip(self.variables, self.places, strict=True):
            variable.save_value(point[places].reshape(variable.shape))

    def values(self, point: np.ndarray) -> np.ndarray:
        """The summands of the objective."""
        self.assign(point)
        return self.summands.values()

    def violations(self, point: np.ndarray) -> list[np.ndarray]:
        """Of each condition."""
        self.assign(point)
        return [condition.violations() for condition in self.conditions]

    def is_finite(self, point: np.ndarray) -> bool:
        """Whether the objective and the stated conditions have values there."""
        finite = np.isfinite(self.values(point)).all()
        return bool(finite) and all(np.isfinite(c.violations()).all() for c in self.stated)

    def largest(self, sizes: np.ndarray) -> np.ndarray:
        """For each entry, the largest of these sizes in its variable."""
        return np.array([sizes[places].max(initial=0.0) for places in self.places])[self.owners]

    def stated_value(self, point: np.ndarray) -> float:
        """The objective as the user wrote it, with its constants and its sense."""
        return self.statement.sense * float(self.values(point).sum() + self.summands.constant)


def _with_choices(constraint: cp.Constraint) -> list[cp.Constraint]:
    """A `FiniteSet` with its boolean variable written out, which shows that it is discrete."""
    if not isinstance(constraint, cp.FiniteSet):
        return [constraint]
    entries, values = cp.vec(constraint.args[0], order="C"), constraint.args[1].value
    chosen = cp.Variable((entries.size, len(values)), name="chosen", boolean=True)
    return [cp.sum(chosen, axis=1) == 1, entries == chosen @ values]


def _plain(original: cp.Variable, is_main: bool) -> tuple[cp.Variable, cp.Expression]:
    """A real variable without attributes, and what stands for the original."""
    if not original.is_complex():
        name = "x" if is_main and is_unnamed(original) else original.name()
        variable = cp.Variable(original.shape, name=name)
        return variable, variable
    variable = cp.Variable((2, original.size), name=original.name())
    return variable, cp.reshape(variable[0] + 1j * variable[1], original.shape, order="C")


def _with_properties(plain: cp.Expression, original: cp.Variable) -> cp.Expression:
    if original.is_imag():
        return 1j * cp.imag(plain)
    if original.is_complex():  # CVXPY cannot split the other wraps into real and imaginary parts
        return (
            wraps.hermitian_wrap(plain) if original.ndim == 2 and original.is_hermitian() else plain
        )
    for test, wrap in _PROPERTIES.items():
        if getattr(original, test)() and (original.ndim == 2 or "sd" not in test):
            return wrap(plain)
    is_symmetric = original.attributes["symmetric"] and original.ndim == 2
    return wraps.symmetric_wrap(plain) if is_symmetric else plain
