"""Quadratic forms that cancel more digits than a conic solver's residuals can show."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.quad_form import QuadForm

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.nodes import nodes_of

_CANCELLED = 1e-12  # of the magnitudes of its products


def cancels_its_argument(problem: cp.Problem) -> bool:
    """Whether the objective has a `quad_form(X @ v, L)` whose `L` takes a huge level out of `X`.

    The solver has a variable for `X @ v`, and its gap says nothing of a move as large as the level.
    """
    random = np.random.default_rng(0)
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
