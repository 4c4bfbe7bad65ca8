"""A problem restated so that CVXPY hands a solver the same problem.

Left alone, it rounds exponents, drops a quadratic form's small pivots, and infers wrong bounds.
"""

from collections.abc import Iterator
from functools import partial
from operator import is_
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.wraps import psd_wrap
from cvxpy.atoms.atom import Atom
from cvxpy.reductions.solvers.defines import QP_SOLVERS

from cvxprop.compiler.affine.reader import exponent, symmetric_part
from cvxprop.compiler.flattening import flattened, is_flattened, require_unshared_minima
from cvxprop.compiler.nodes import (
    NESTED,
    is_opaque,
    nodes_of,
    nsd_wrap,
    rewritten,
    with_shaped_value,
)
from cvxprop.compiler.passes.quadratics import is_semidefinite
from cvxprop.compiler.rules.sums import repeated
from cvxprop.core.restatement.complex_parts import (
    lost_shape,
    require_kept_attributes,
    with_both_parts,
)
from cvxprop.core.restatement.vacuous_rows import (
    OF_SYMMETRIC,
    with_symmetric_argument,
    without_vacuous_rows,
)

_WITH_POWER_CONES = ("CLARABEL", "SCS")  # which also take no bounds
_WITH_QUADRATIC_OBJECTIVE = (*_WITH_POWER_CONES, *QP_SOLVERS)
_SAME_EXPONENT, _DENOMINATOR = 1e-12, 2**24
_ALIKE = 1e4  # the ratio of diagonal entries that needs no scaling


def with_exact_atoms(problem: cp.Problem, solver: str) -> cp.Problem:
    """The problem or a copy, whose variables and constraints keep their ids."""
    require_kept_attributes(problem)
    exact, problem = partial(exact_node, solver=solver), flat_problem(problem, solver)
    parts = [problem.objective, *problem.constraints]
    unfactored = set(map(id, _summed_forms(parts[0], solver)))
    objective = rewritten(parts[0], lambda n: _symmetric(n) if id(n) in unfactored else exact(n))
    limits = [rewritten(without_vacuous_rows(c), exact) for c in parts[1:]]
    limits += [limit for variable in problem.variables() for limit in lost_shape(variable)]
    is_same = len(limits) < len(parts) and all(map(is_, [objective, *limits], parts))
    return problem if is_same else cp.Problem(objective, limits)


def flat_problem(problem: cp.Problem, solver: str = "") -> cp.Problem:
    """The problem, or a copy with no nested terms. What they stand for follows its constraints."""
    if not (any(map(is_flattened, nodes_of(problem))) and problem.is_dcp()):
        return problem
    require_unshared_minima(problem)
    exact, nested = partial(exact_node, solver=solver), list[cp.Constraint]()
    parts = [flattened(part, nested, exact) for part in (problem.objective, *problem.constraints)]
    return cp.Problem(parts[0], parts[1:] + nested)


def with_flat_objective(problem: cp.Problem) -> cp.Problem:
    """With no indicator or partial minimum in its objective. Its constraints stay first."""
    is_nested = any(isinstance(node, NESTED) for node in nodes_of(problem.objective))
    if not (is_nested and problem.objective.is_dcp()):
        return problem
    flat = flat_problem(cp.Problem(problem.objective))
    return cp.Problem(flat.objective, [*problem.constraints, *flat.constraints])


def may_be_relaxed(problem: cp.Problem, solver: str) -> bool:
    """Whether a quadratic form is factored. That loses what is under 1e-10 of the rest of it."""
    unfactored = set(map(id, _summed_forms(problem.objective, solver)))
    nodes = [n for n in nodes_of(problem.objective) if id(n) not in unfactored]
    return any(isinstance(n, cp.QuadForm) for n in (*nodes, *nodes_of(*problem.constraints)))


def _summed_forms(objective: Any, solver: str) -> Iterator[cp.QuadForm]:
    """Those that the solver gets as a matrix."""
    pending = [objective.expr] * (solver in _WITH_QUADRATIC_OBJECTIVE)
    while pending:
        if isinstance(node := pending.pop(), AffAtom):
            pending += node.args
        elif isinstance(node, cp.QuadForm) and node.variables():
            yield node


def exact_node(node: Any, solver: str = "") -> Any:
    """One node restated, for this solver or for any."""
    node = with_shaped_value(with_both_parts(node))
    is_curved = isinstance(node, Atom) and not isinstance(node, AffAtom)
    if is_curved and not is_opaque(node) and exponent(node) == 0:
        return cp.Constant(np.ones(node.shape))  # in a constraint, CVXPY would make it one number
    if isinstance(node, cp.QuadForm) and not node.variables():  # CVXPY trips over it
        return cp.Constant(node.value)
    if not is_curved or is_opaque(node) or node.is_constant():
        return node
    if isinstance(node, cp.QuadForm):
        return _with_unit_diagonal(_symmetric(node))
    if isinstance(node, cp.kl_div | cp.rel_entr) and any(1 < a.size < node.size for a in node.args):
        node = node.copy([repeated(arg, node.shape) for arg in node.args])  # CVXPY's cones cannot
    if isinstance(node, cp.lambda_sum_largest) and node.k > node.args[0].shape[-1]:
        node = cp.lambda_sum_largest(node.args[0], node.args[0].shape[-1])  # or it is unbounded
    if isinstance(node, OF_SYMMETRIC):
        return with_symmetric_argument(node)
    if solver not in _WITH_POWER_CONES and _infers_bounds(type(node)):
        node = node.copy([_without_bounds(arg) for arg in node.args])
    if (power := exponent(node)) is None:
        return node
    rounded = getattr(node, "p_used", None) or getattr(node, "p_rational", 0)  # by CVXPY's version
    if abs(rounded - power) <= _SAME_EXPONENT:
        return node
    if solver in _WITH_POWER_CONES and type(node).__name__ == "PowerApprox":
        return cp.power(node.args[0], power, approx=False)
    return cp.power(node.args[0], power, _DENOMINATOR)


def _infers_bounds(kind: type) -> bool:
    return getattr(kind, "bounds_from_args", None) is not getattr(Atom, "bounds_from_args", None)


def _without_bounds(argument: cp.Expression) -> cp.Expression:
    """CVXPY bounds `2 * (A @ x)` by 0 on both sides, but infers nothing through a stack."""
    if not argument.args or argument.is_constant():
        return argument
    return cp.reshape(cp.hstack([argument]), argument.shape, order="F")


def _symmetric(form: cp.QuadForm) -> cp.QuadForm:
    """CVXPY takes a tiny matrix for symmetric, and then reads one triangle of it."""
    argument, matrix = form.args
    if not matrix.is_constant() or matrix.is_complex():
        return form
    if (even := symmetric_part(P := matrix.value)) is P:
        return form
    return cp.QuadForm(argument, psd_wrap(even) if form.is_convex() else nsd_wrap(even))


def _with_unit_diagonal(form: cp.QuadForm) -> cp.Expression:
    argument, matrix = form.args
    if not matrix.is_constant() or matrix.is_complex():
        return form
    diagonal = np.abs(np.ravel((P := matrix.value).diagonal()))
    if diagonal.max() <= _ALIKE * diagonal.min(where=diagonal > 0, initial=np.inf):
        return form
    if not is_semidefinite(sp.csr_array(P), sign := 1 if form.is_convex() else -1):
        return form  # its small entries are rounding
    roots = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    inverse = sp.diags_array(1 / roots)
    scaled = cp.multiply(roots, cp.vec(argument, order="F"))
    return sign * cp.quad_form(scaled, psd_wrap(sign * (inverse @ P @ inverse)))
