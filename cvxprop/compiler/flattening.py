"""Nodes that hold constraints or a problem, as plain terms and constraints."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.lin_ops.lin_utils import get_id
from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
from cvxpy.transforms.partial_optimize import PartialProblem

from cvxprop.compiler.nodes import is_opaque, nodes_of, rewritten, with_variables
from cvxprop.compiler.refusal import atom_name
from cvxprop.support.errors import InputError, SolveError

_FOR_CLARABEL = SimpleNamespace(
    solver_name="CLARABEL",
    solver_supported_constraints={cp.Zero, cp.NonNeg, cp.SOC, cp.PSD, cp.ExpCone, cp.PowCone3D},
    solver_supports_bounds=False,
    dir_cone_kinds=frozenset(),
)


def flattened(node: Any, constraints: list[cp.Constraint], restate: Callable[[Any], Any]) -> Any:
    """The tree without its opaque nodes. What they stand for joins the `constraints`.

    The DCP rules admit a partial minimum or an epigraph only where a smaller value is better, so
    its variables can be minimised over with all the others. Each node that becomes cones here
    first goes through `restate`.
    """

    def visit(part: Any) -> Any:
        if not is_flattened(part):
            return part
        if isinstance(part, PartialProblem):
            value, needs = part.args[0].objective.expr, [*map(_renamed, part.args[0].constraints)]
        elif isinstance(part, cp.transforms.indicator):
            value, needs = cp.Constant(0.0), part.args
        elif part.is_constant():
            return cp.Constant(part.value)
        elif isinstance(part, SuppFuncAtom):
            y, region = part.args[0], part._parent  # noqa: SLF001
            inner: list[cp.Constraint] = []
            limits = [flattened(limit, inner, restate) for limit in region.constraints] + inner
            value, needs = _conic(cp.suppfunc(region.x, [rewritten(c, restate) for c in limits])(y))
        elif atom_name(part) == "perspective":
            value, needs = _perspective(part, restate)
        else:
            value, needs = _conic(part)
        constraints.extend([flattened(need, constraints, restate) for need in needs])
        return flattened(value, constraints, restate)

    if type(node).__name__ == "NonPos":  # CVXPY deprecates the class, and warns of each copy
        node = node.args[0] <= 0
    return rewritten(node, visit)


def is_flattened(node: Any) -> bool:
    """Whether `flattened` replaces it. CVXPY evaluates a support function by a rough solve."""
    return is_opaque(node) or isinstance(node, SuppFuncAtom)


def require_unshared_minima(problem: cp.Problem) -> None:
    """Refuse a partial minimum that is taken at two points, with one set of inner variables."""
    points: dict[int, set[int]] = {}
    pending = [(problem, set[int]())]
    for root, scales in pending:
        for node in nodes_of(root):
            if isinstance(node, PartialProblem):
                point = scales | {variable.id for variable in node.variables()}
                if points.setdefault(id(node.opt_vars), point) != point:
                    raise InputError(
                        "CVXPY shares the inner variables of a partial minimum that is used twice "
                        "inside other terms. Call partial_optimize again for each use."
                    )
            elif is_opaque(node) and atom_name(node) == "perspective":
                pending.append((node.f, scales | {node.args[0].id}))


def _renamed(constraint: cp.Constraint) -> cp.Constraint:
    """A copy with a new id, and so its own dual: the user's may be used outside too."""
    (copy := constraint.copy()).constr_id = get_id()
    return copy


def _conic(node: Any) -> tuple[Any, list[cp.Constraint]]:
    """With affine expressions for its atoms, and the cones that they need."""
    reduction = Dcp2Cone()
    reduction.solver_context = _FOR_CLARABEL
    value, needs = reduction.canonicalize_tree(node, False)
    return value, [_unpacked(c) if type(c).__name__ == "SvecPSD" else c for c in needs]


def _perspective(atom: Any, restate: Callable[[Any], Any]) -> tuple[Any, list[cp.Constraint]]:
    """The function's conic form, with each constant times `s`. CVXPY's own merges its cones."""
    inner: list[cp.Constraint] = []
    value, needs = _conic(rewritten(flattened(atom.f, inner, restate), restate))
    for limit, more in (_conic(rewritten(limit, restate)) for limit in inner):
        needs += [limit, *more]
    s, *arguments = atom.args
    given = {v.id: argument for v, argument in zip(atom.f.variables(), arguments, strict=True)}

    def scaled(affine: cp.Expression) -> cp.Expression:
        if any(variable.attributes["bounds"] for variable in affine.variables()):
            raise SolveError("CVXPY misreads bounds in a perspective. State them as constraints.")
        at_zero = with_variables(affine, lambda v: cp.Constant(np.zeros(v.shape))).value
        return with_variables(affine, lambda v: given.get(v.id, v)) + (cp.sum(s) - 1) * at_zero

    return scaled(value), [need.copy([scaled(side) for side in need.args]) for need in needs]


def _unpacked(cone: Any) -> cp.Constraint:
    """From Clarabel's triangle, whose entries off the diagonal are times the root of 2."""
    order = cone.cone_sizes()[0]
    places = np.zeros((order, order), dtype=int)
    places[np.tril_indices(order)] = range(cone.size)
    matrix = cone.args[0][np.maximum(places, places.T)]
    return cp.multiply(np.where(np.eye(order), 1, 0.5**0.5), matrix) >> 0
