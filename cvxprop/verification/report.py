"""What `verify` found."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.core.solution import Solution
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.labels.value_solution import ValueSolution
from cvxprop.support.checks import as_count
from cvxprop.support.display import Displayed, Table
from cvxprop.support.errors import InputError
from cvxprop.verification.diagnosis.residual import Residual


@dataclass(frozen=True)
class Row:
    """One candidate against the reference, which the generic or the structured solver finds.

    Attributes
    ----------
    name : str
        The candidate's name.
    verdict : {"pass", "fail", "inconclusive"}
        The verdict, which `note` explains: a line for each finding, the likeliest cause first.
    objective, gap : float
        Its objective, and how much worse that is than the reference's.
    violation : float
        Its worst violation of a constraint.
    distance : float
        The largest difference between entries of the two answers.
    labels_differ : int or None
        How many nodes the two answers label differently.
    seconds, generic_seconds : float
        How long the candidate and the reference took.
    factor : float or None
        Set when the candidate is the reference times a constant.
    x : ndarray
        The candidate's point.
    reference : Solution
        The optimum that the candidate is compared with.
    """

    name: str
    verdict: str
    objective: float = math.nan
    gap: float = math.nan
    violation: float = math.nan
    distance: float = math.nan
    labels_differ: int | None = None
    seconds: float = math.nan
    generic_seconds: float = math.nan
    factor: float | None = None
    note: str = ""
    x: np.ndarray | None = field(default=None, repr=False, compare=False)
    reference: Solution | None = field(default=None, repr=False, compare=False)
    _residual: Residual | None = field(default=None, repr=False, compare=False)

    @property
    def residual(self) -> np.ndarray | None:
        """As `Report.residual`, for this candidate."""
        return None if self._residual is None else self._residual.value

    @property
    def ok(self) -> bool:
        """Whether the candidate passed."""
        return self.verdict == "pass"


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """What `verify` found. It is true if it is `ok`.

    `reference`, `difference`, `residual` and `worst` are about the first candidate that did not
    pass, or else about the first.

    Attributes
    ----------
    problem : str or Problem
        The name of the problem's class; from `falsify`, the failing problem itself.
    rows : tuple of Row
        A verdict, with its figures, for each candidate.
    note : str
        What concerns all rows, such as why nothing was checked.
    local : bool
        Whether only local optimality was checked.
    code : str
        From `falsify`, a few lines that rebuild the failing problem.

    Examples
    --------
    >>> report = cx.verify(cx.Harmonic(path, [0, -1, -1, -1, 1]), np.zeros((5, 2)))
    >>> report.verdict, report.rows[0].violation
    ('fail', 1.0)
    """

    problem: Any
    rows: tuple[Row, ...]
    note: str = ""
    local: bool = False
    code: str = ""

    @property
    def ok(self) -> bool:
        """Whether something was checked, and all of it passed."""
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.ok

    @property
    def verdict(self) -> str:
        """One of "pass", "fail" and "inconclusive"."""
        verdicts = {row.verdict for row in self.rows}
        if "fail" in verdicts:
            return "fail"
        return "pass" if verdicts == {"pass"} else "inconclusive"

    @property
    def reference(self) -> Solution | None:
        """The optimum that the candidate is compared with."""
        return focus_of(self).reference if self.rows else None

    @property
    def difference(self) -> np.ndarray | None:
        """The candidate's `x` minus the reference's."""
        if self.reference is None or (x := focus_of(self).x) is None:
            return None
        return x - self.reference.x

    @property
    def residual(self) -> np.ndarray | None:
        """How far each entry of the candidate's `x` is from stationary.

        For a smooth objective to minimise, this is its gradient. In general it is the smallest
        subgradient that the constraints leave unbalanced, and is huge where one is broken. It is
        None where the problem is not convex.
        """
        return focus_of(self).residual if self.rows else None

    def worst(self, n: int = 5) -> pd.DataFrame:
        """The entries of `x` where the candidate is furthest from the reference.

        Parameters
        ----------
        n : int
            How many to list.

        Returns
        -------
        DataFrame
            The place of each entry, both values and their difference.
        """
        reference, difference = self.reference, self.difference
        if reference is None or difference is None:
            raise InputError(f"There are no two answers to compare.\n{self!r}")
        size = np.nan_to_num(np.abs(difference.ravel()), nan=np.inf)
        order = np.argsort(-size, kind="stable")[: as_count(n, "n")]
        places = np.unravel_index(order, difference.shape or (1,))
        if isinstance(reference, ClassificationSolution) and (
            difference.shape == reference.scores.shape
        ):
            where = {"node": reference.index[places[0]], "class": reference.classes[places[1]]}
        elif isinstance(reference, ValueSolution) and difference.shape == reference.scores.shape:
            columns = reference.to_frame().columns
            where = {"node": reference.index[places[0]], "column": columns[places[1]]}
        else:
            where = {"entry": [tuple(map(int, place)) for place in zip(*places, strict=True)]}
        values = {
            "candidate": np.asarray(focus_of(self).x),
            "reference": reference.x,
            "difference": difference,
        }
        return pd.DataFrame(where | {key: np.ravel(v)[order] for key, v in values.items()})

    def to_frame(self) -> pd.DataFrame:
        """The rows as a DataFrame.

        Returns
        -------
        DataFrame
            A row for each candidate.
        """
        names = [column.name for column in dataclasses.fields(Row) if column.repr]
        return pd.DataFrame([[getattr(row, n) for n in names] for row in self.rows], columns=names)

    def _table(self) -> Table:
        def cell(value: float | None, form: str) -> str:
            return "-" if value is None or math.isnan(value) else format(value, form)

        rows = [
            [
                row.name,
                row.verdict,
                cell(row.objective, ".8g"),
                *(cell(value, ".1e") for value in (row.gap, row.violation, row.distance)),
                cell(row.labels_differ, "d"),
                *(cell(value, ".3f") for value in (row.seconds, row.generic_seconds)),
            ]
            for row in self.rows
        ]
        header = ["candidate", "verdict", "objective", "gap", "violation", "distance"]
        header += ["labels differ", "seconds", "reference seconds"]

        def notes(ok: bool) -> list[str]:
            rows = [row for row in self.rows if row.ok == ok]
            lines = [(row.name, line) for row in rows for line in row.note.splitlines()]
            return [f"{name}: " * (len(self.rows) > 1) + line for name, line in lines]

        name = self.problem if isinstance(self.problem, str) else type(self.problem).__name__
        against = f" against {self.reference.solver}" if self.reference else ""
        title = f"{name}{against}: {'ok' if self.ok else self.verdict}"
        title += " (local: no step of the method improves on it)" if self.local and self.ok else ""
        title += " (local check)" if self.local and not self.ok else ""
        closing = [*notes(ok=True), *self.note.splitlines()]
        found = notes(ok=False)
        return Table(
            title, rows, header, closing, findings=found, code=self.code, verdict=self.verdict
        )


def focus_of(report: Report) -> Row:
    """The first row that did not pass, or else the first."""
    return next((row for row in report.rows if not row.ok), report.rows[0])
