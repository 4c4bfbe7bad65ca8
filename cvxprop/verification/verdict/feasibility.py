"""Which conditions a point breaks by more than a small move of its entries could explain."""

from dataclasses import dataclass

import numpy as np

from cvxprop.compiler.constraints import MOST_ROUNDING
from cvxprop.support.probes import probe_generator
from cvxprop.verification.statement.conditions import Condition
from cvxprop.verification.statement.explicit import Explicit

_PROBES = 4
MARGIN = 1.5  # the probes are not quite the worst move


@dataclass(frozen=True)
class Breach:
    """A broken condition. Its `strain` is the violation in multiples of what is allowed."""

    name: str
    places: str
    violation: float
    strain: float

    def __str__(self) -> str:
        where = f", at {self.places}" * bool(self.places)
        return f"It is infeasible: it breaks {self.name} by {self.violation:.2g}{where}."


@dataclass(frozen=True)
class Feasibility:
    """The largest violation, the largest strain, and the breaches, worst first."""

    violation: float
    strain: float
    breaches: list[Breach]


def feasibility(
    explicit: Explicit,
    point: np.ndarray,
    moves: np.ndarray,
    tol: float,
    optimum: np.ndarray | None = None,
    most: tuple[np.ndarray, np.ndarray] | None = None,
) -> Feasibility:
    """Of a point whose entries may be off by the `moves`. Variables that are NaN have no say.

    It need not meet a condition more closely than the `optimum` does. A condition that the first
    moves of `most` change is allowed no more than both of them change it.
    """
    pairs = zip(explicit.variables, explicit.places, strict=True)
    unknown = {variable.id for variable, places in pairs if np.isnan(point[places]).any()}
    conditions = [
        condition
        for condition in explicit.conditions
        if not any(variable.id in unknown for variable in condition.constraint.variables())
    ]
    explicit.assign(point := np.nan_to_num(point))
    violations = {condition: condition.violations() for condition in conditions}
    broken = [condition for condition in conditions if violations[condition].any()]
    allowed = roundings = [condition.rounding() for condition in broken]
    if optimum is not None:
        explicit.assign(optimum)
        allowed = [a + condition.violations() for a, condition in zip(allowed, broken, strict=True)]
    found, worths = _fractions(explicit, point, tol), _worths(explicit, broken, point, moves)
    if most is not None:
        own, rest = (_worths(explicit, broken, point, m) for m in most)
        triples = zip(worths, own, rest, strict=True)
        worths = [np.where(a > 0, np.minimum(worth, a + b), worth) for worth, a, b in triples]
    for condition, least, rounding, worth in zip(broken, allowed, roundings, worths, strict=True):
        # A row that no variable moves has no size of its own, so it takes its neighbours'.
        limit = least + np.where(worth > 0, MARGIN * worth, min(rounding.max(), MOST_ROUNDING))
        violation = violations[condition]
        found.append(
            breach_of(condition, violation, np.where(violation > 0, violation / limit, 0.0))
        )
    found.sort(key=lambda breach: -breach.strain)
    return Feasibility(
        max((breach.violation for breach in found), default=0.0),
        found[0].strain if found else 0.0,
        [breach for breach in found if breach.strain > 1],
    )


def _worths(
    explicit: Explicit, conditions: list[Condition], point: np.ndarray, moves: np.ndarray
) -> list[np.ndarray]:
    """The most that such moves are seen to change each violation of each condition."""
    if not conditions:
        return []
    explicit.assign(point)
    levels = [condition.levels() for condition in conditions]
    rises = [condition.most_rise() for condition in conditions]
    changes = [np.zeros(level.shape) for level in levels]
    generator = probe_generator()
    shares = generator.uniform(0.5, 1, (_PROBES, len(point)))
    shares *= generator.choice([-1.0, 1.0], shares.shape)
    to_zero = -point.clip(-np.abs(moves), np.abs(moves))  # as at a cone's apex
    for move in (moves, np.abs(moves), -np.copysign(moves, point), to_zero, *(shares * moves)):
        explicit.assign(point + move)
        for condition, level, rise, change in zip(conditions, levels, rises, changes, strict=True):
            moved = condition.levels() - level
            seen = np.nan_to_num(np.abs(moved), posinf=0.0)
            seen = np.where(moved.real > 0, np.minimum(seen, rise), seen)
            np.maximum(change, seen, out=change)
    return list(map(Condition.worth, conditions, levels, changes))


def breach_of(condition: Condition, violations: np.ndarray, strains: np.ndarray) -> Breach:
    """Its worst entries. It has no name if no strain is above 1."""
    strains = np.nan_to_num(strains, nan=np.inf, posinf=np.inf)
    entries = np.flatnonzero(strains > 1)
    if not len(entries):
        return Breach("", "", float(violations.max()), float(strains.max()))
    entries = entries[np.argsort(-violations[entries], kind="stable")]
    worst = float(violations[entries[0]])
    return Breach(str(condition), condition.places(entries), worst, float(strains.max()))


def _fractions(explicit: Explicit, point: np.ndarray, tol: float) -> list[Breach]:
    """A breach for each variable with entries that should be integers."""
    fractions, found = np.abs(point - point.round()) * explicit.discrete, []
    for variable, places in zip(explicit.variables, explicit.places, strict=True):
        if worst := float(fractions[places].max()):
            place = np.unravel_index(fractions[places].argmax(), variable.shape)
            where = f"{variable.name()}{list(map(int, place))}" * bool(place)
            found.append(
                Breach(f"the need for integers in {variable.name()}", where, worst, worst / tol)
            )
    return found
