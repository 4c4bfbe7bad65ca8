"""From an examination to a row of the report: its figures, and what is most likely wrong."""

import dataclasses
import math

import numpy as np

from cvxprop.core.points import certificate_at
from cvxprop.core.registry import shortcut_for
from cvxprop.core.solution import Answer, Certificate, ClassificationSolution, Solution, gap_unit
from cvxprop.core.solving import solution_of
from cvxprop.core.structured import STRUCTURED
from cvxprop.verification.candidates import Candidate
from cvxprop.verification.examiner import Examination, Examiner
from cvxprop.verification.locations import Nodes
from cvxprop.verification.lookalikes import lookalike
from cvxprop.verification.report import Row
from cvxprop.verification.residual import residual_at
from cvxprop.verification.settings import other_setting

_VISIBLE = 1e-3  # of the largest entry
_SHARP, _ROUGH = 2e-3, 2e-2  # the share of a difference that an explanation may leave


def row_for(examiner: Examiner, candidate: Candidate, found: Examination) -> Row:
    """The verdict with its figures."""
    explicit, reference = examiner.explicit, _reference(examiner, found)
    x = explicit.x(found.point) if candidate.x is None else candidate.x
    is_whole = not np.isnan(found.point).any()
    objective = explicit.stated_value(found.point) if is_whole else math.nan
    gap = np.sum(explicit.values(found.point) - explicit.values(found.comparison.best))
    structured = examiner.references.solver == STRUCTURED.name
    row = Row(
        candidate.name,
        found.verdict.word,
        objective=objective,
        gap=float(gap) if is_whole else math.nan,
        violation=found.feasibility.violation,
        distance=float(np.abs(x - reference.x).max()),
        labels_differ=_labels_that_differ(examiner, x, reference),
        seconds=candidate.seconds,
        generic_seconds=reference.seconds,
        note=found.verdict.reason,
        x=x,
        reference=reference,
        _residual=residual_at(explicit, found.given, found.comparison.best, structured=structured),
    )
    return dataclasses.replace(row, note=_on_differences(row, found)) if row.ok else row


def diagnosed(examiner: Examiner, found: Examination, row: Row) -> Row:
    """A failing row, whose note begins with what is most likely wrong."""
    x, reference, problem = row.x, row.reference, examiner.problem
    if x is None or reference is None or not np.isfinite(x).all():
        return row
    optimum, factor = examiner.explicit.x(found.comparison.best), None
    nodes = Nodes.of(problem, examiner.explicit.statement, reference)
    sharpness = _ROUGH if reference.solver == STRUCTURED.name else _SHARP
    causes: list[str | None] = []
    if np.abs(x - optimum).max() > 1e-9 * np.abs(optimum).max():
        alike = lookalike(x, optimum, nodes.degrees, sharpness)
        factor = alike.factor if alike else None
        causes += [nodes.isolation(x - optimum), str(alike) if alike else None]
        if not examiner.explicit.discrete.any():
            causes.append(other_setting(problem, x, optimum, sharpness))
    if found.feasibility.breaches:
        lines = [*causes, row.note, None if any(causes) else nodes.confinement(x - optimum)]
    else:
        causes = causes if any(causes) else [nodes.confinement(x - optimum)]
        residual = None if shortcut_for(problem, "generic") else row.residual
        lines = [*causes, None if residual is None else nodes.summary(residual), row.note]
    return dataclasses.replace(row, note="\n".join(filter(None, lines)), factor=factor)


def _reference(examiner: Examiner, found: Examination) -> Solution:
    problem, explicit, optimum = examiner.problem, examiner.explicit, found.optimum
    x = explicit.x(optimum.point)
    value = explicit.stated_value(found.comparison.inside_domain(optimum.point))
    certificate = certificate_at(problem, x)
    if certificate is None:
        certificate = Certificate(np.sum(optimum.gaps), "gap", gap_unit(value, problem.scale))
    answer = Answer(x, certificate, {"status": "optimal"}, duals=optimum.duals, objective=value)
    solution = solution_of(problem, answer, optimum.solver, 0.0)
    return dataclasses.replace(solution, seconds=examiner.references.seconds)


def _labels_that_differ(examiner: Examiner, x: np.ndarray, reference: Solution) -> int | None:
    if not isinstance(reference, ClassificationSolution) or not np.isfinite(x).all():
        return None
    read = solution_of(examiner.problem, Answer(x, objective=0.0), "", 0.0)
    return int((read.labels != reference.labels).sum())


def _on_differences(row: Row, found: Examination) -> str:
    """What to say of a pass that is not the reference's own point."""
    assert row.reference is not None
    visible = row.distance > _VISIBLE * max(np.abs(row.reference.x).max(), found.comparison.noise)
    differences = [f"x differs by {row.distance:.2g}"] * bool(visible)
    differences += [f"{row.labels_differ} label(s) differ"] * bool(row.labels_differ)
    if not differences:
        return ""
    flat = visible and found.comparison.is_flat_towards(found.point)
    why = "the optimum is not unique" if flat else "at this tolerance it cannot tell them apart"
    return f"The objective is as good, but {' and '.join(differences)}: {why}."
