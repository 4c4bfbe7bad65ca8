"""Copies of CVXPY expressions with some nodes replaced."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import psd_wrap
from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
from cvxpy.transforms.partial_optimize import PartialProblem

from cvxprop.compiler.nodes import is_opaque, rewritten

_FOR_CLARABEL = SimpleNamespace(
    solver_name="CLARABEL", solver_supported_constraints=(), solver_supports_bounds=False
)


class nsd_wrap(psd_wrap):
    """Asserts that a matrix is negative semidefinite."""

    def is_psd(self) -> bool:
        """It is not."""
        return False

    def is_nsd(self) -> bool:
        """It is."""
        return True


def flattened(node: Any, constraints: list[cp.Constraint]) -> Any:
    """The tree without its opaque nodes. What they stand for joins the `constraints`.

    The DCP rules admit a partial minimum or an epigraph only where a smaller value is better, so
    its variables can be minimised over with all the others.
    """

    def visit(part: Any) -> Any:
        if not is_opaque(part):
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


def substituted(node: Any, leaves: Mapping[int, Any]) -> Any:
    """The tree with variables replaced by their `id`, and each Parameter by its present value."""

    def visit(leaf: Any) -> Any:
        if isinstance(leaf, cp.Parameter):
            value = cp.Constant(leaf.value)
            if leaf.is_real() and (leaf.attributes["PSD"] or leaf.attributes["NSD"]):
                return psd_wrap(value) if leaf.attributes["PSD"] else nsd_wrap(value)
            return value
        if isinstance(leaf, cp.QuadForm) and not leaf.variables():  # CVXPY 1.6 trips over it
            return cp.Constant(leaf.value)
        return leaves.get(leaf.id, leaf) if isinstance(leaf, cp.Variable) else leaf

    return rewritten(node, visit)
