"""`falsify`: look for the smallest problem on which a closed form is wrong."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cvxprop.graphs.graph import Graph
from cvxprop.strategies import labeled_graphs
from cvxprop.support.checks import as_count
from cvxprop.support.errors import InputError, import_extra
from cvxprop.verification.report import Report, Row
from cvxprop.verification.reproducer import reproducer
from cvxprop.verification.verify import report_on

Case = tuple[Graph, np.ndarray]

_DRAWS_PER_TRIAL = 3  # Hypothesis draws many a case more than once


def falsify(
    make: Callable[[Graph, np.ndarray], Any],
    candidate: Any,
    *,
    trials: int = 200,
    random_state: Any = 0,
) -> Report:
    """Try a closed form on many small problems, and shrink a failure to the smallest.

    The problems come from `cvxprop.strategies.labeled_graphs`. They have isolated nodes, several
    components, unequal degrees and weights, and from one label a class to one on every node. It
    needs the `falsify` extra.

    Parameters
    ----------
    make : callable
        From `(graph, y)` to a problem, as `cx.Harmonic` is. `y` has -1 for unknown. To leave a case
        out, return None or raise `InputError`.
    candidate : callable, str or None
        As for `verify`: a function of the problem, a fast path's name, or None for all that apply.
        An exception that it raises is a failure.
    trials : int
        How many problems to try.
    random_state : int, Generator or None
        Decides the problems.

    Returns
    -------
    Report
        On the smallest failing case, with the `problem` and the `code` that rebuilds it. Otherwise
        it is `ok`, unless most cases were inconclusive.

    Examples
    --------
    >>> def textbook(problem):
    ...     S, alpha = problem.graph.normalized().toarray(), problem.alpha
    ...     return (1 - alpha) * np.linalg.solve(np.eye(len(S)) - alpha * S, problem.targets)
    >>> report = cx.falsify(cx.LocalGlobal, textbook)
    >>> report.ok, report.problem.graph.degrees
    (False, array([0., 0.]))
    """
    hypothesis = import_extra("hypothesis", "falsify")
    if not callable(make):
        raise InputError("make must be a function of (graph, y), such as cx.Harmonic.")
    if not (candidate is None or callable(candidate) or isinstance(candidate, str)):
        raise InputError("candidate must be a function of the problem, since the problems vary.")
    search = _Search(make, candidate, trials := as_count(trials, "trials"), hypothesis.reject)
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=_DRAWS_PER_TRIAL * trials,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    random = Random(int(np.random.default_rng(random_state).integers(2**63)))
    with warnings.catch_warnings(action="ignore"), _temporary_storage():
        with suppress(hypothesis.errors.NoSuchExample, hypothesis.errors.Unsatisfiable):
            case = hypothesis.find(labeled_graphs(), search.fails, settings=settings, random=random)
            return search.failure(case)
        return search.summary()


@contextmanager
def _temporary_storage() -> Iterator[None]:
    """Keep Hypothesis from leaving its folder beside the user's notebook."""
    configuration = import_extra("hypothesis.configuration", "falsify")
    before = configuration.storage_directory(intent_to_write=False)
    with TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(getattr(before, "path", before))


class _Search:
    """The verdict on each case that was tried."""

    def __init__(
        self, make: Callable[..., Any], candidate: Any, trials: int, reject: Callable[[], Any]
    ) -> None:
        self._make, self._candidate, self._reject = make, candidate, reject
        self._reports: dict[bytes, Report | None] = {}
        self._refusal, self._left = "it returned None", float(trials)

    def fails(self, case: Case) -> bool:
        key = case[0].weights.toarray().tobytes() + case[1].tobytes()
        if key not in self._reports:
            if self._left <= 0:
                return False
            self._reports[key] = self._report(case)
            self._left -= self._reports[key] is not None
        if (report := self._reports[key]) is None:
            return bool(self._reject())
        if report.verdict == "fail":
            self._left = np.inf  # shrinking is not counted
        return report.verdict == "fail"

    def failure(self, case: Case) -> Report:
        problem = self._make(case[0], case[1].copy())
        report = self._verified(problem, diagnose=True)
        note = "This is the smallest failing problem that was found:"
        code = reproducer(self._make, problem, *case)
        return dataclasses.replace(report, problem=problem, note=note, code=code)

    def summary(self) -> Report:
        if not (reports := [report for report in self._reports.values() if report is not None]):
            raise InputError(f"make gave no problem to try: {self._refusal}")
        counts = Counter(report.verdict for report in reports)
        note = f"It passed on {counts['pass']} different problems."
        if unsure := [report for report in reports if not report.ok]:
            reasons = [row.note for row in unsure[0].rows if not row.ok] or [unsure[0].note]
            note += f"\n{len(unsure)} were inconclusive. The first: {reasons[0]}"
        verdict = "pass" if counts["pass"] > len(unsure) and not counts["fail"] else "inconclusive"
        names = dict.fromkeys(row.name.split(":")[0] for report in reports for row in report.rows)
        row = Row(", ".join(names) or "candidate", verdict, note=note)
        return Report(reports[0].problem, (row,), local=reports[0].local)

    def _report(self, case: Case) -> Report | None:
        try:
            problem = self._make(case[0], case[1].copy())
        except InputError as error:
            self._refusal = str(error)
            return None
        return None if problem is None else self._verified(problem, diagnose=False)

    def _verified(self, problem: Any, *, diagnose: bool) -> Report:
        try:
            return report_on(
                problem, self._candidate, "generic", None, forgiving=True, diagnose=diagnose
            )
        except InputError as error:  # a fast path that does not apply to this case
            if not isinstance(self._candidate, str):
                raise
            return Report(type(problem).__name__, (), str(error))
