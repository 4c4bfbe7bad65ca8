"""Which solver runs: a registered fast path, then the structured solver, then CVXPY."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cvxprop.compiler import UnreadableError
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.registry import FastPath, fast_paths, method_objection, shortcut_for
from cvxprop.core.solution import DEFAULT_TOL
from cvxprop.core.solve.cost import generic_seconds
from cvxprop.core.solve.generic import check_solver_name
from cvxprop.core.solve.points import shape_of
from cvxprop.core.solve.structured import (
    MAX_ITER,
    STRUCTURED,
    Reading,
    reading_of,
    steps_in,
    structured,
)
from cvxprop.core.statement import one_reading, remembered, statement_of
from cvxprop.numerics.forms import Form
from cvxprop.support.display import Table
from cvxprop.support.errors import InputError, PerformanceWarning, warn

OWN_ROUTE = "the problem has its own way with the generic solver"
_QUICK = 1.0  # seconds; up to here the generic solver's accuracy is worth the wait
_LONG, _HOPELESS = 5.0, 300.0
_PATIENCE = 0.25  # seconds that the structured solver gets beyond the generic solver's own time
_STEPS_ON_A_BAND = 300  # enough if the answer is local; if not, it needs about a step for each node
_MOST_TERMS_SHOWN = 20


def choose(
    problem: ProblemLike[Any],
    solver: str | None,
    options: Mapping[str, Any] = {},
    *,
    wants_steps: bool = False,
) -> FastPath | None:
    """The fast path to run, or None for a CVXPY solver, which cannot show its steps."""
    paths = {path.name: path for path in fast_paths(problem)}

    def obstacle(path: FastPath) -> str | None:
        return path.obstacle(
            problem, lambda copy: path.run(copy, path.tol or DEFAULT_TOL, **options)
        )

    if solver is None:
        automatic = (p for p in paths.values() if p.automatic and not obstacle(p))
        return next(automatic, None) or (None if _why_generic(problem, wants_steps) else STRUCTURED)
    paths.setdefault(STRUCTURED.name, STRUCTURED)
    check_solver_name(solver, list(paths))
    if solver in paths and (reason := obstacle(paths[solver])):
        raise InputError(f"The fast path {solver!r} does not apply: {reason}.")
    return paths.get(solver)


def applicable(problem: ProblemLike[Any]) -> list[FastPath]:
    """The registered fast paths that apply, or else the structured solver if it does."""
    paths = [path for path in fast_paths(problem) if not path.obstacle(problem)]
    if paths or has_own_route(problem) or STRUCTURED.obstacle(problem):
        return paths
    return [STRUCTURED]


def seconds_if_generic(problem: ProblemLike[Any]) -> float:
    """A guess at how long the generic solver would take."""
    return remembered(problem, "seconds", lambda: generic_seconds(statement_of(problem).problem))


def is_beyond_generic(problem: ProblemLike[Any]) -> bool:
    """Whether the generic solver would take too long to be worth a try."""
    return seconds_if_generic(problem) > _HOPELESS


def steps_before_hand_over(problem: ProblemLike[Any], form: Form) -> int:
    """As many as take the generic solver's time; or few, where a factorisation is cheap."""
    if is_beyond_generic(problem):
        return MAX_ITER
    steps, graph = steps_in(form, seconds_if_generic(problem) + _PATIENCE), form.find_graph()
    return min(steps, _STEPS_ON_A_BAND) if graph and graph.is_banded else steps


def warn_if_slow(problem: ProblemLike[Any], otherwise: str) -> None:
    """Before a generic solve that nobody asked for, name its cause: a term, or `otherwise`."""
    if has_own_route(problem) or (seconds := seconds_if_generic(problem)) < _LONG:
        return
    if isinstance(reading := reading_of(problem), UnreadableError | Reading):
        cause = reading if isinstance(reading, UnreadableError) else otherwise
        wait = "many seconds" if seconds < 60 else "minutes" if seconds < 3600 else "hours"
        warn(
            f"This goes to the generic solver, which may take {wait}, because {cause}. "
            'To go on without this warning, call solve("generic").',
            PerformanceWarning,
        )


def explain(problem: ProblemLike[Any], *, own_certify: bool) -> Table:
    """`Problem.explain`."""
    rows, notes = [], []
    with one_reading(problem):
        for path in fast_paths(problem):
            applies = "applies" if path.automatic else "applies, when named or in verify"
            reason = path.obstacle(problem)
            rows.append((path.name, f"does not apply: {reason}" if reason else applies))
        try:
            chosen = choose(problem, None)
        except InputError:  # the row of the structured solver says what is wrong
            chosen = None
        if has_own_route(problem) or (chosen and chosen.function is not structured):
            rows.append((STRUCTURED.name, "runs when named, if it can read the statement"))
        else:
            rows += _reading(problem, chosen)
        if own_certify:
            with suppress(InputError):  # as above
                x = np.zeros(shape_of(problem))
                if reason := method_objection(problem, type(problem).certify, x):
                    notes.append(f"certify() is not used: {reason}.")
    uses = repr(chosen.name) if chosen else "the generic solver"
    return Table(f"{type(problem).__name__}.solve() uses {uses}", rows, notes=notes)


def _reading(problem: ProblemLike[Any], chosen: FastPath | None) -> list[tuple[str, str]]:
    """The row of the structured solver, and one for each term as it reads it."""
    if reason := STRUCTURED.obstacle(problem):
        return [(STRUCTURED.name, f"does not apply: {reason}")]
    status = "applies" if chosen else f"applies, when named or in verify: {_why_generic(problem)}"
    if chosen and chosen is not STRUCTURED:
        status = f"applies; {chosen.name} is its name for the plain losses"
    reading = reading_of(problem)
    terms = [("", str(reading))] if isinstance(reading, Exception) else reading.describe()
    rows = [("", f"{text}: {read_as}".lstrip(": ")) for text, read_as in terms[:_MOST_TERMS_SHOWN]]
    more = [("", f"and {len(terms) - len(rows)} more")] * (len(terms) > len(rows))
    return [(STRUCTURED.name, status), *rows, *more]


def _why_generic(problem: ProblemLike[Any], at_any_size: bool = False) -> str | None:
    if has_own_route(problem):
        return OWN_ROUTE
    if not at_any_size and generic_seconds(statement_of(problem).problem, _QUICK) <= _QUICK:
        return "at this size the generic solver is quick, and more accurate"
    return STRUCTURED.obstacle(problem)


def has_own_route(problem: ProblemLike[Any]) -> bool:
    """Whether its answer is more than its statement's optimum, as that of a relaxation is."""
    return shortcut_for(problem, "generic") is not None
