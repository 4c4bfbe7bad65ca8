"""A statement beside its Form: from one's points to the other's, and the check that they agree."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.entries import Box
from cvxprop.compiler.affine.layout import Layout
from cvxprop.compiler.affine.operand import TooDenseError
from cvxprop.compiler.affine.reader import LinearReader, addends, constant
from cvxprop.compiler.constraints import Constraints, excess_and_size
from cvxprop.compiler.evaluation import evaluable
from cvxprop.compiler.objective import ObjectiveReader, limits_anything
from cvxprop.compiler.passes.assembly import Assembly
from cvxprop.compiler.passes.equilibration import origin_of, units_of
from cvxprop.compiler.refusal import UnreadableError, require_real, show
from cvxprop.compiler.rules.parts import QuadraticForm
from cvxprop.support.checks import dense
from cvxprop.support.errors import InfeasibleError
from cvxprop.support.probes import probe_generator

_AGREEMENT, _ROUNDING = 1e-9, 1e-15


class Compiled:
    """A DCP problem read into a `form`, which minimises `sense` times its objective.

    Raises `UnreadableError` for a term that it does not understand, and `InfeasibleError` for
    bounds that conflict. The problem may be the `stated` one with some parts lifted: `definitions`
    has the part that each new variable stands for.
    """

    def __init__(
        self,
        problem: cp.Problem,
        origin: Any = 0.0,
        units: Any = 1.0,
        *,
        stated: cp.Problem | None = None,
        definitions: Mapping[cp.Variable, cp.Expression] = {},
        lifts_sums: bool = False,
    ) -> None:
        self.problem, self.stated, self._definitions = problem, stated or problem, definitions
        self._lifting: dict[str, Any] = {
            "stated": stated,
            "definitions": definitions,
            "lifts_sums": lifts_sums,
        }
        self.sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
        if not problem.variables():
            raise UnreadableError(problem.objective.expr, "has no variable")
        self.layout = Layout(problem.variables(), origin, units)
        require_real(problem)
        linear, box = LinearReader(self.layout, lifts_sums=lifts_sums), _declared_box(self.layout)
        objective = ObjectiveReader(linear)
        try:
            objective.add(problem.objective.expr, np.array(float(self.sense)))
            self.constraints = Constraints(problem.constraints, linear, box)
            assembly = Assembly(objective, self.constraints, box, self.layout.level)
        except TooDenseError:
            raise UnreadableError(
                problem.objective.expr, "holds a map of too many entries"
            ) from None
        self.form, self._descriptions = assembly.form, assembly.descriptions
        self._forms = [s.argument for s in objective.summands if isinstance(s.atom, QuadraticForm)]
        X = self._random_point()
        held = (
            p.atom(p.argument(X)[self.form.fixed.take(p.entries)]) for p in self.form.separables
        )
        if not np.isfinite(self.form.constant + sum(map(np.sum, held))):
            raise InfeasibleError("The problem is infeasible: a loss is infinite at a fixed entry.")
        self.check(X)

    @property
    def equilibrated(self) -> "Compiled":
        """The problem read again, if its variables have a large level or unlike units."""
        return self._read_again or self

    @cached_property
    def _read_again(self) -> "Compiled | None":
        compiled = self
        with np.errstate(all="ignore"), suppress(UnreadableError, InfeasibleError, TooDenseError):
            if (origin := origin_of(self.form, self.layout, self._forms)) is not None:
                compiled = Compiled(self.problem, origin, **self._lifting)
            if (units := units_of(compiled.form, compiled.layout)) is not None:
                compiled = Compiled(self.problem, compiled.layout.origin, units, **self._lifting)
        return None if compiled is self else compiled  # a cycle would keep its arrays alive

    def pack(self, values: Mapping[cp.Variable, Any], default: np.ndarray) -> np.ndarray:
        """An `X` with these values, and each lifted part's own value where that is a number."""
        X = self.layout.pack(values, default)
        if not self._definitions:
            return X
        with np.errstate(all="ignore"), assigned(self.layout.unpack(X)):
            for variable, part in self._definitions.items():
                value = dense(part.value)
                variable.save_value(np.where(np.isfinite(value), value, variable.value))
            return self.layout.pack({v: v.value for v in self._definitions}, X)

    def unpack(self, X: np.ndarray) -> dict[cp.Variable, np.ndarray]:
        """The value of each stated variable."""
        return {v: x for v, x in self.layout.unpack(X).items() if v not in self._definitions}

    def measured(self, X: np.ndarray) -> tuple[float, float]:
        """The Form's value, and the violation that lifting hides, at the variables' values."""
        values, kept = self.unpack(X), set(map(id, self.problem.constraints))
        with np.errstate(all="ignore"), assigned(values):
            changed = (excess_and_size(c) for c in self.stated.constraints if id(c) not in kept)
            violations = [np.max(over / size) for over, size in changed]
            is_finite = all(np.isfinite(part.value).all() for part in self._unseen)
        worst = np.nan_to_num(np.max([0.0, *violations]), nan=np.inf) if is_finite else np.inf
        return self.form.value(self.pack(values, X)), float(worst)

    @property
    def is_rewritten(self) -> bool:
        """Whether the variables' values may be a slightly different point than the Form's."""
        return bool(self._definitions or self._unseen or np.any(self.layout.origin))

    @cached_property
    def _unseen(self) -> list[cp.Expression]:
        """The stated losses that the Form only bounds. A small violation may leave a domain."""
        bounded = [c.expr for c in self.stated.constraints if limits_anything(c.expr)]
        lifted = self._definitions
        return bounded + [
            part for part in lifted.values() if lifted.keys().isdisjoint(part.variables())
        ]

    def describe(self) -> list[tuple[str, str]]:
        """Each term and constraint, with what it was read as. Those that look alike are counted."""
        rows = Counter(
            (show(node), read_as) for nodes, read_as in self._descriptions for node in nodes
        )
        read = {(c.original.id, c.description): c for c in self.constraints.read}.values()
        rows.update((show(c.original), c.description) for c in read)
        return [(text + f" ({n} times)" * (n > 1), read_as) for (text, read_as), n in rows.items()]

    def check(self, X: np.ndarray, value: float | None = None) -> None:
        """Refuse the Form unless it agrees with CVXPY at a point of the box."""
        form, objective, largest = self.form, self.problem.objective, np.abs(X).max()
        # CVXPY evaluates at the origin's level, and loses digits there.
        agreement = _AGREEMENT + 100 * _ROUNDING * np.max(self.layout.level) / (largest or 1e-290)
        with np.errstate(all="ignore"), assigned(self.layout.unpack(X)):
            value = form.objective(X) if value is None else value
            stated = self.sense * float(np.sum(objective.expr.value))
            if np.isfinite(stated - value) and abs(stated - value) > agreement * abs(value):
                stated = self.sense * float(np.sum(evaluable(objective.expr).value))
                # Parts may cancel, so see how large the objective is nearby.
                nearby = form.settled(X * probe_generator().uniform(0.9, 1.1, X.shape))
                size = abs(form.objective(nearby) - value) + abs(form.constant)
                allowed = agreement * (size + np.abs(form.entry_parts(X)).sum())
                parts = addends(objective.expr, np.ones(()))  # their constants may cancel too
                allowed += 100 * _ROUNDING * sum(np.abs(f * p.value).sum() for f, p in parts)
                slips = _ROUNDING * np.abs(form.centre)  # a centre is a rounded mean of targets
                allowed += np.sum(form.curvature * slips * (2 * np.abs(X - form.centre) + slips))
                rounded = (form.settled(X * (1 + side * _ROUNDING)) for side in (-10, 10))
                allowed += np.ptp([*map(form.objective, rounded)])  # large beside a pole
                if abs(stated - value) > allowed:
                    reason = f"was misread: CVXPY gives {stated:.12g}, and the Form {value:.12g}"
                    raise UnreadableError(objective.expr, reason)
            values = self.constraints.values(X)
            for constraint in self.constraints.read:
                ours, theirs = values[constraint.stated.id], constraint.stated.expr.value
                theirs = np.where(np.isinf(theirs), ours, theirs)
                if np.abs(ours - theirs).max() > 0:  # rounding, most likely
                    affine = constraint.operand.affine
                    size = (largest or 1e-290) * affine.row_norms.max() + np.abs(affine.offset)
                    if (constraint.operand.to_grid(np.abs(ours - theirs)) > agreement * size).any():
                        raise UnreadableError(constraint.original, "was misread: CVXPY disagrees")

    def _random_point(self) -> np.ndarray:
        form, shares = self.form, probe_generator().uniform(0.1, 0.9, self.layout.shape)
        lower = np.where(np.isfinite(form.lower), form.lower, np.minimum(form.upper - 2, -1.0))
        return lower + shares * np.minimum(form.upper - lower, 2.0)


@contextmanager
def assigned(values: Mapping[cp.Variable, Any]) -> Iterator[None]:
    """Give variables these values for a while."""
    saved = {variable: variable.value for variable in values}
    try:
        for variable, value in values.items():
            variable.save_value(value)
        yield
    finally:
        for variable, value in saved.items():
            variable.save_value(value)


def _declared_box(layout: Layout) -> Box:
    """The bounds that are attributes of the variables. Places that no variable fills stay at 0."""
    box = Box(layout.shape)
    unused = np.ones(box.lower.size, dtype=bool)
    for variable in layout.variables:
        places = layout.entries(variable).ravel()
        unused[places] = False
        limits = [(0.0, None)] * variable.is_nonneg() + [(None, 0.0)] * variable.is_nonpos()
        for pair in [*limits, *filter(None, [variable.bounds])]:
            ends = (
                _bound(end, default) for end, default in zip(pair, (-np.inf, np.inf), strict=True)
            )
            box.tighten(places, *(np.broadcast_to(end, variable.shape).ravel() for end in ends))
    box.lower, box.upper = layout.to_form(box.lower), layout.to_form(box.upper)
    box.lower.ravel()[unused] = box.upper.ravel()[unused] = 0.0
    return box


def _bound(end: Any, default: float) -> np.ndarray:
    if isinstance(end, cp.Expression):
        return constant(end, finite=False)
    return np.asarray(default if end is None else dense(end), float)
