"""A rough inverse of a sum of `A' W A`, for conjugate gradients."""

from collections.abc import Callable

import numpy as np

from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.normal_equations import NormalEquations
from cvxprop.numerics.forms.model.terms import Term
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.numerics.structure import Structure, links_of, scaled_rows
from cvxprop.numerics.threads import ThreadPool


def rough_inverse(
    form: Form,
    terms: list[Term],
    diagonal: np.ndarray,
    free: np.ndarray,
    pool: ThreadPool,
    gain: float,
    is_small: bool,
) -> Callable[[np.ndarray], np.ndarray]:
    """Of the Form's quadratics, these terms and a diagonal, on the `free` entries.

    It is a dense factor; or a solve with the parts that are Laplacians, and the rest's diagonal.
    """
    if equations := NormalEquations.of(form):
        matrices = [*map(equations.of_quadratic, form.quadratics), *map(equations.of_term, terms)]
        equations.factor(matrices, diagonal, free)
        return equations.solve
    links, diagonal = [], diagonal + np.zeros(free.shape)
    for quadratic in form.quadratics:
        if quadratic.graph is not None and not quadratic.flat:
            links.append(quadratic.graph.weights * (2 * quadratic.weights.mean()))
        else:
            diagonal += quadratic.majorant(free.shape)
    for term in terms:
        argument = term.argument
        if argument.takes_differences and not argument.flat and argument.right is None:
            rows = argument.by_product_rows(term.weights * argument.factor**2).mean(axis=1)
            links.append(links_of(argument.left.T.tocsr() @ scaled_rows(argument.left, rows)))
        elif not argument.has_long_rows:
            diagonal += argument.mapped(np.square).adjoint(term.weights)
        else:  # a dense row adds one large eigenvalue, and next to nothing elsewhere
            diagonal += 1e-3 * term.majorant()
    if not links:
        return lambda residual: residual / np.where(diagonal > 0, diagonal, np.inf)
    graph, held = Structure(sum(links[1:], links[0])), np.count_nonzero(free, axis=1) == 0
    ground = diagonal.mean(axis=1)
    is_held = graph.connected_to(held | (ground > 1e-9 * graph.degrees))
    ground += 1e-6 * (graph.degrees.mean() or 1.0) * ~is_held
    invert = LaplacianSystem(graph, ground, held, small=is_small).rough_inverse(pool, gain)
    return lambda residual: np.where(free, invert(residual), 0.0)
