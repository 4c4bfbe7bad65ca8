"""`verify`: check a fast path, or a user's own answer, against the statement."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.problem import Problem
from cvxprop.core.registry import shortcut_for
from cvxprop.core.solve.generic import check_solver_name
from cvxprop.core.solve.structured import STRUCTURED
from cvxprop.core.statement import one_reading
from cvxprop.support.checks import as_number
from cvxprop.support.errors import InputError, SolveError, TooLargeError
from cvxprop.verification.reference.references import failure_note
from cvxprop.verification.report import Report, Row
from cvxprop.verification.rows import diagnosed, row_for
from cvxprop.verification.statement.plain import Plain, left_as_found, solved_leaves
from cvxprop.verification.verdict.candidates import Candidate, candidates
from cvxprop.verification.verdict.verifier import Verifier


def verify(
    problem: Problem[Any] | cp.Problem,
    candidate: Any = None,
    *,
    solver: str = "generic",
    tol: float | None = None,
) -> Report:
    """Check `candidate`, or every fast path that applies, against the generic solver.

    Where no registered fast path applies, it checks the structured solver.

    A candidate is checked by the statement alone. Each entry has a margin of `tol` times its size.
    The candidate passes if moving the entries that differ from the reference, within their margins,
    accounts for all that it breaks and for all by which its objective is worse. What the two agree
    on earns no allowance. A failing report says first what is most likely wrong.

    Parameters
    ----------
    problem : Problem or cvxpy.Problem
        The statement to check against.
    candidate : array_like, dict, Solution, str or callable, optional
        A value of the main variable; a dict from variables, or their names, to values; a fast
        path's name; or a function of the problem that returns a value or a dict. Variables that
        are left out are minimised over.
    solver : str
        The CVXPY solver that gives the reference; "generic" for one that suits the problem; or
        "structured" to check by that solver's dual bound, at sizes beyond the others.
    tol : float, optional
        The tolerance. The default is 1e-6, a fast path's own, or what a `Solution` was solved to.

    Returns
    -------
    Report
        A verdict for each candidate.

    Examples
    --------
    >>> problem = cx.LocalGlobal(path, [0, -1, -1, -1, 1], alpha=0.9)
    >>> cx.verify(problem).ok
    True
    >>> L, mu = problem.graph.laplacian(normalized=True).toarray(), problem.mu
    >>> slip = np.linalg.solve(2 * L + mu * np.eye(5), mu * problem.targets)
    >>> print(cx.verify(problem, slip).rows[0].note.splitlines()[0])
    This is the optimum for alpha=0.947, not 0.9.
    """
    return report_on(problem, candidate, solver, tol, forgiving=candidate is None, diagnose=True)


def report_on(
    subject: Any, given: Any, solver: str, tol: float | None, *, forgiving: bool, diagnose: bool
) -> Report:
    """`verify`. If `forgiving`, a candidate that raises an exception fails."""
    if not isinstance(subject, Problem | cp.Problem):
        raise InputError(f"problem must be a cvxprop or CVXPY Problem, not {type(subject)}.")
    check_solver_name(solver, [STRUCTURED.name])
    tol = None if tol is None else as_number(tol, "tol")
    with ExitStack() as stack:
        if isinstance(subject, cp.Problem):
            stack.enter_context(left_as_found(solved_leaves(subject)))
        problem = Plain(subject) if isinstance(subject, cp.Problem) else subject
        stack.enter_context(one_reading(problem))
        found = candidates(problem, given, tol, forgiving=forgiving)
        cases = [case for candidate in found for case in _cases(candidate)]
        verifiers = _Verifiers(solver, diagnose)
        with np.errstate(all="ignore"):
            rows = tuple(map(verifiers.row, cases))
    nothing = "Nothing to check: no fast path applies (see explain()). Pass a candidate."
    local = any(case is not candidate for case, candidate in zip(cases, found, strict=False))
    return Report(type(subject).__name__, rows, verifiers.advice if rows else nothing, local)


def _cases(candidate: Candidate) -> Iterator[Candidate]:
    """For a problem solved by alternation, each step with the point that it should give."""
    steps = shortcut_for(candidate.problem, "steps")
    if candidate.fault or not steps:
        yield candidate
        return
    if candidate.x is None or candidate.others:
        raise InputError(f"{type(candidate.problem).__name__} takes a candidate for x alone.")
    for name, (step, x) in steps(candidate.problem, candidate.x).items():
        yield dataclasses.replace(candidate, name=f"{candidate.name}: {name}", problem=step, x=x)


class _Verifiers:
    """One verifier for each problem."""

    def __init__(self, solver: str, diagnose: bool) -> None:
        self._solver, self._diagnose, self.advice = solver, diagnose, ""
        self._by_problem: dict[int, Verifier] = {}

    def row(self, candidate: Candidate) -> Row:
        problem = candidate.problem
        bare = Row(candidate.name, "fail", seconds=candidate.seconds, x=candidate.x)
        bare = dataclasses.replace(bare, note=candidate.fault)
        if candidate.fault and not candidate.denies_an_optimum:
            return bare
        with one_reading(problem):
            try:
                if id(problem) not in self._by_problem:
                    self._by_problem[id(problem)] = Verifier(problem, self._solver, candidate)
                verifier = self._by_problem[id(problem)]
                if candidate.fault:
                    is_refuted = any(np.isfinite(o.gaps).all() for o in verifier.references)
                    return bare if is_refuted else dataclasses.replace(bare, verdict="inconclusive")
                found = verifier.verify(candidate)
            except (SolveError, TooLargeError) as error:
                note = failure_note(problem, self._solver, error)
                return dataclasses.replace(bare, verdict="inconclusive", note=note)
            row = row_for(verifier, candidate, found)
            self.advice = verifier.advice or self.advice
            if candidate.is_transposed:
                return _of_a_transpose(row)
            failed = row.verdict == "fail" and self._diagnose
            return diagnosed(verifier, found, row) if failed else row


def _of_a_transpose(row: Row) -> Row:
    shape = np.shape(row.x)  # type: ignore[arg-type]
    mismatch = f"has shape {shape[::-1]}, but the variable x has {shape}."
    if not row.ok:
        raise InputError(f"The candidate {mismatch} Its transpose does not pass either.")
    return dataclasses.replace(
        row, verdict="fail", note=f"It is right up to a transpose: it {mismatch}"
    )
