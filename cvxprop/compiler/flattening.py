"""Nodes that hold constraints or a problem, as plain terms and constraints."""

from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
from cvxpy.transforms.partial_optimize import PartialProblem

from cvxprop.compiler.nodes import NESTED, is_opaque, nodes_of, rewritten

_FOR_CLARABEL = SimpleNamespace(
    solver_name="CLARABEL",
    solver_supported_constraints={cp.Zero, cp.NonNeg, cp.SOC, cp.PSD, cp.ExpCone, cp.PowCone3D},
    solver_supports_bounds=False,
    dir_cone_kinds=frozenset(),
)


def with_flat_objective(problem: cp.Problem) -> cp.Problem:
    """The same problem, with no indicator or partial minimum in its objective.

    CVXPY drops some kinds of constraint from an indicator, and trips over others.
    """
    is_nested = any(isinstance(node, NESTED) for node in nodes_of(problem.objective))
    if not (is_nested and problem.objective.is_dcp()):
        return problem
    needs: list[cp.Constraint] = []
    return cp.Problem(flattened(problem.objective, needs), [*problem.constraints, *needs])


def flattened(node: Any, constraints: list[cp.Constraint]) -> Any:
    """The tree without its opaque nodes. What they stand for joins the `constraints`.

    The DCP rules admit a partial minimum or an epigraph only where a smaller value is better, so
    its variables can be minimised over with all the others.
    """

    def visit(part: Any) -> Any:
        # CVXPY evaluates a support function by a rough solve.
        if not (is_opaque(part) or isinstance(part, SuppFuncAtom)):
            return part
        if isinstance(part, PartialProblem):
            value, needs = part.args[0].objective.expr, part.args[0].constraints
        elif isinstance(part, cp.transforms.indicator):
            value, needs = cp.Constant(0.0), part.args
        elif part.is_constant():
            return cp.Constant(part.value)
        else:
            reduction = Dcp2Cone()
            reduction.solver_context = _FOR_CLARABEL
            value, needs = reduction.canonicalize_tree(part, False)
            needs = [_unpacked(c) if type(c).__name__ == "SvecPSD" else c for c in needs]
        constraints.extend([flattened(need, constraints) for need in needs])
        return flattened(value, constraints)

    if type(node).__name__ == "NonPos":  # CVXPY deprecates the class, and warns of each copy
        node = node.args[0] <= 0
    return rewritten(node, visit)


def _unpacked(cone: Any) -> cp.Constraint:
    """From Clarabel's triangle, whose entries off the diagonal are times the root of 2."""
    order = cone.cone_sizes()[0]
    places = np.zeros((order, order), dtype=int)
    places[np.tril_indices(order)] = range(cone.size)
    matrix = cone.args[0][np.maximum(places, places.T)]
    return cp.multiply(np.where(np.eye(order), 1, 0.5**0.5), matrix) >> 0
