"""Give a part of a statement a variable of its own, where that makes the rest readable.

An affine part, such as a mean that every entry reads, is tied to it by an equality, so no dense map
is formed. A loss under another function is bounded by it, as in CVXPY's own conic form.
"""

import cvxpy as cp

from cvxprop.compiler.affine.reader import is_linear, reduced_axes, substituted
from cvxprop.compiler.compiled import Compiled
from cvxprop.compiler.refusal import UnreadableError, atom_name

_MOST_READINGS = 20


def compile_problem(stated: cp.Problem, *, lifts_sums: bool = False) -> Compiled:
    """The statement's reading, or else the error that names the first term at fault.

    A few long sums of losses are better relaxed, so they are refused unless it `lifts_sums`.
    """
    problem, errors = stated, []
    definitions: dict[cp.Variable, cp.Expression] = {}
    while True:
        try:
            return Compiled(problem, stated=stated, definitions=definitions, lifts_sums=lifts_sums)
        except UnreadableError as error:
            errors.append(error.with_traceback(None))  # which holds the reading's arrays
        parts = {id(part): part for part in errors[-1].parts}
        new = {key: _variable_for(part) for key, part in parts.items()}
        known = dict(new)
        objective, *limits = (
            substituted(n, known) for n in (problem.objective, *problem.constraints)
        )
        used = set(cp.Problem(objective, limits).variables())
        if len(errors) > _MOST_READINGS or not (new and used.issuperset(new.values())):
            raise errors[0 if errors[-1].parts or len(errors) == 1 else -1]
        definitions = definitions | {new[key]: part for key, part in parts.items()}
        limits += [tie for key, part in parts.items() for tie in _ties(new[key], part)]
        problem = cp.Problem(objective, limits)


def _variable_for(part: cp.Expression) -> cp.Variable:
    """It keeps a loss's sign, on which the convexity of what is above it may rest."""
    sign = {"nonneg": True} if part.is_nonneg() else {"nonpos": True} if part.is_nonpos() else {}
    return cp.Variable(part.shape, **sign)


def _ties(variable: cp.Variable, part: cp.Expression) -> list[cp.Constraint]:
    if not is_linear(part):
        return [part <= variable if part.is_convex() else variable <= part]
    if atom_name(part) != "cumsum":
        return [variable == part]
    steps, sums = cp.reshape(part.args[0], part.shape, order="C"), variable
    if part.ndim == 2 and reduced_axes(part) == (1,):
        steps, sums = steps.T, sums.T
    return [sums[:1] == steps[:1], sums[1:] - sums[:-1] == steps[1:]]
