"""Quadratic forms under which a solver's gap proves nothing."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.quad_form import QuadForm

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.nodes import nodes_of
from cvxprop.compiler.passes.quadratics import is_semidefinite
from cvxprop.support.probes import probe_generator

_CANCELLED = 1e-12  # of the magnitudes of its products
_NOISE = 1e-5  # of the largest entry: what a matrix from float32 may be off by


def only_seems_convex(problem: cp.Problem) -> bool:
    """Whether a matrix is not symmetric and semidefinite, though tiny or `assume_PSD` says so."""
    for form in nodes_of(problem.objective, *problem.constraints):
        if isinstance(form, QuadForm) and form.args[0].variables() and form.args[1].is_real():
            matrix = sp.csr_array(form.args[1].value) * (1 if form.is_convex() else -1)
            noise = _NOISE * abs(matrix).max()
            shifted = matrix + noise * sp.eye_array(matrix.shape[0])
            if abs(matrix - matrix.T).max() > 10 * noise or not is_semidefinite(shifted, 1):
                return True
    return False


def cancels_its_argument(problem: cp.Problem) -> bool:
    """Whether the objective has a `quad_form(X @ v, L)` whose `L` takes a huge level out of `X`.

    The solver has a variable for `X @ v`, and its gap says nothing of a move as large as the level.
    """
    random = probe_generator()
    for form in filter(_is_form_of_a_map, nodes_of(problem.objective)):
        argument, matrix = form.args[0], form.args[1].value
        with assigned({v: np.zeros(v.shape) for v in argument.variables()}):
            origin = argument.value
        with assigned({v: random.normal(size=v.shape) for v in argument.variables()}):
            move = np.ravel(argument.value - origin)
        sizes = np.abs(move)
        if abs(move.conj() @ (matrix @ move)) < _CANCELLED * (sizes @ (abs(matrix) @ sizes)):
            return True
    return False


def _is_form_of_a_map(node: Any) -> bool:
    return isinstance(node, QuadForm) and bool(node.args[0].args) and node.args[1].is_constant()
