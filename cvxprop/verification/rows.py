"""From a verification to a row of the report: its figures, and what is most likely wrong."""

import dataclasses
import math

import numpy as np

from cvxprop.compiler.refusal import ATOM_FAILURES
from cvxprop.core.solution import Answer, Certificate, Solution, gap_unit
from cvxprop.core.solve.choice import has_own_route
from cvxprop.core.solve.points import certificate_at
from cvxprop.core.solve.solving import solution_of
from cvxprop.core.solve.structured import STRUCTURED
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.verification.diagnosis.locations import Nodes
from cvxprop.verification.diagnosis.lookalikes import Lookalike, lookalike
from cvxprop.verification.diagnosis.residual import residual_at
from cvxprop.verification.diagnosis.settings import other_setting
from cvxprop.verification.report import Row
from cvxprop.verification.verdict.candidates import Candidate
from cvxprop.verification.verdict.verifier import Verification, Verifier

_VISIBLE = 1e-3  # of the largest entry
_SHARP, _ROUGH = 2e-3, 2e-2  # the share of a difference that an explanation may leave


def row_for(verifier: Verifier, candidate: Candidate, found: Verification) -> Row:
    """The verdict with its figures."""
    explicit, reference = verifier.explicit, _reference(verifier, found)
    x = explicit.x(found.point) if candidate.x is None else candidate.x
    is_whole = not np.isnan(found.point).any()
    objective = explicit.stated_value(found.point) if is_whole else math.nan
    structured = verifier.references.solver == STRUCTURED.name
    row = Row(
        candidate.name,
        found.verdict.word,
        objective=objective,
        gap=found.comparison.near.gap(found.point) if is_whole else math.nan,
        violation=found.feasibility.violation,
        distance=float(np.abs(x - reference.x).max()),
        labels_differ=_labels_that_differ(verifier, x, reference),
        seconds=candidate.seconds,
        generic_seconds=reference.seconds,
        note=found.verdict.reason,
        x=x,
        reference=reference,
        _residual=residual_at(
            explicit, found.given, found.point, found.comparison.near.best, structured=structured
        ),
    )
    noise = 1e-5 * np.abs(explicit.x(found.comparison.near.magnitudes)).max()
    return dataclasses.replace(row, note=_on_differences(row, found, noise)) if row.ok else row


def diagnosed(verifier: Verifier, found: Verification, row: Row) -> Row:
    """A failing row, whose note begins with what is most likely wrong."""
    try:
        return _diagnosed(verifier, found, row)
    except ATOM_FAILURES as error:  # the verdict stands without it
        return dataclasses.replace(row, note=f"{row.note}\nThe search for a cause failed: {error}")


def _diagnosed(verifier: Verifier, found: Verification, row: Row) -> Row:
    x, reference, problem = row.x, row.reference, verifier.problem
    if x is None or reference is None or np.iscomplexobj(x) or not np.isfinite(x).all():
        return row
    optimum, alike = verifier.explicit.x(found.comparison.near.best), None
    nodes = Nodes.of(problem, verifier.explicit.statement, reference)
    sharpness = _ROUGH if reference.solver == STRUCTURED.name else _SHARP
    differing = _differing_variables(verifier, found)
    causes: list[str | None] = []
    if differing:
        causes.append(f"It differs from the optimum only in {', '.join(differing)}.")
    if differing and verifier.explicit.main_name not in differing:
        return dataclasses.replace(row, note=f"{causes[0]}\n{row.note}")
    if np.abs(x - optimum).max() > 1e-9 * np.abs(optimum).max():
        alike = lookalike(x, optimum, nodes.degrees, sharpness)
        causes += [nodes.isolation(x - optimum), _likeness(x, optimum, nodes, alike, sharpness)]
        if not verifier.explicit.discrete.any():
            causes.append(other_setting(problem, x, optimum, sharpness, scaled=not any(causes)))
    where = None if any(causes) else nodes.confinement(x - optimum)
    if found.feasibility.breaches:
        lines = [*causes, row.note, where]
    else:
        residual = None if has_own_route(problem) else row.residual
        lines = [*causes, where, None if residual is None else nodes.summary(residual), row.note]
    note = "\n".join(filter(None, lines))
    return dataclasses.replace(row, note=note, factor=alike.factor if alike else None)


def _differing_variables(verifier: Verifier, found: Verification) -> list[str]:
    """Of several that were given, those that are wrong, if some others are right."""
    explicit, best = verifier.explicit, found.comparison.near.best
    is_wrong = {
        variable.name(): np.abs(found.given - best)[at].max() > 1e-5 * np.abs(best[at]).max()
        for variable, at in zip(explicit.variables, explicit.places, strict=True)
        if not np.isnan(found.given[at]).any()
    }
    return [] if all(is_wrong.values()) else [name for name, wrong in is_wrong.items() if wrong]


def _likeness(
    x: np.ndarray, optimum: np.ndarray, nodes: Nodes, alike: Lookalike | None, sharpness: float
) -> str | None:
    """Where labels are clamped, a slip shows on the unlabelled rows alone."""
    labeled = nodes.labeled
    if (alike is None or alike.is_vague) and labeled is not None and not labeled.all():
        degrees = None if nodes.degrees is None else nodes.degrees[~labeled]
        rest = lookalike(x[~labeled], optimum[~labeled], degrees, sharpness)
        if rest and not rest.is_vague and np.allclose(x[labeled], optimum[labeled], atol=1e-7):
            return f"On the unlabelled rows, it is right up to {rest.change}."
    return str(alike) if alike else None


def _reference(verifier: Verifier, found: Verification) -> Solution:
    problem, explicit, optimum = verifier.problem, verifier.explicit, found.optimum
    x = explicit.x(optimum.point)
    value = explicit.stated_value(found.comparison.near.inside_domain(optimum.point))
    certificate = certificate_at(problem, x)
    if certificate is None:
        certificate = Certificate(np.sum(optimum.gaps), "gap", gap_unit(value, problem.scale))
    answer = Answer(x, certificate, {"status": "optimal"}, duals=optimum.duals, objective=value)
    solution = solution_of(problem, answer, optimum.solver)
    return dataclasses.replace(solution, seconds=verifier.references.seconds)


def _labels_that_differ(verifier: Verifier, x: np.ndarray, reference: Solution) -> int | None:
    if not isinstance(reference, ClassificationSolution) or not np.isfinite(x).all():
        return None
    read = solution_of(verifier.problem, Answer(x, objective=0.0), "")
    return int((read.labels != reference.labels).sum())


def _on_differences(row: Row, found: Verification, noise: float) -> str:
    """What to say of a pass that is not the reference's own point."""
    assert row.reference is not None
    visible = row.distance > _VISIBLE * max(np.abs(row.reference.x).max(), noise)
    differences = [f"x differs by {row.distance:.2g}"] * bool(visible)
    differences += [f"{row.labels_differ} label(s) differ"] * bool(row.labels_differ)
    if not differences:
        return ""
    flat = visible and found.comparison.near.is_flat_towards(found.point)
    why = "the optimum is not unique" if flat else "at this tolerance it cannot tell them apart"
    return f"The objective is as good, but {' and '.join(differences)}: {why}."
