"""What a generic solve would cost, guessed from its statement before any of it is spent."""

import math
from collections.abc import Iterable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import MulExpression

from cvxprop.compiler.affine.reader import exponent
from cvxprop.compiler.fitted_atom import FittedAtom
from cvxprop.compiler.nodes import nodes_of
from cvxprop.core.solve.repeated_rows import repeated_coefficients
from cvxprop.numerics.structure import Structure, coupling_graph
from cvxprop.support.checks import count_nonzero
from cvxprop.support.memory import require_memory

_MATRIX_ATOMS = (cp.lambda_max, cp.sigma_max, cp.normNuc, cp.log_det)
_BYTES_PER_FACTOR_ENTRY, _BYTES_PER_COEFFICIENT = 32, 150
_SECONDS_PER_ENTRY, _SECONDS_PER_REPEAT, _SECONDS_PER_CUBE = 1.5e-5, 4e-6, 2.2e-9
_STANDARD_GAIN = 5.0  # a general linear or quadratic program costs so much less for each entry
_DENSE_ROW, _BLOCK_GAIN = 100, 10.0  # and so does a dense quadratic form, factored as one block
_HUB, _MOST_HUBS = 10.0, 100  # neighbours, in roots of the size, as minimum degree counts them
_ALWAYS_FITS = 1000  # entries of the largest sparse matrix


def generic_seconds(problem: cp.Problem, enough: float = math.inf) -> float:
    """How long Clarabel would take, by a fit to graph problems that is good to a factor of five.

    It may leave out the factorisation, if the rest takes `enough` already.
    """
    every = nodes_of(problem.objective, *problem.constraints)
    nodes = [n for n in every if isinstance(n, cp.Expression) and not n.is_constant()]
    atoms = [node for node in nodes if node.args and not isinstance(node, AffAtom)]
    matrices = {(m.shape, count_nonzero(m)): m for m in _factors(nodes)}
    columns = max((min(v.shape) if v.ndim > 1 else 1 for v in problem.variables()), default=1)
    forms = _factors(atom for atom in atoms if isinstance(atom, cp.QuadForm))
    blocks = {
        (m.shape, count) for m in forms if (count := count_nonzero(m)) > _DENSE_ROW * m.shape[0]
    }
    gains = {key: _BLOCK_GAIN if key in blocks else 1.0 for key in matrices}
    entries = max(
        columns * sum(key[1] / gain for key, gain in gains.items()),
        2 * sum(map(_cone_entries, atoms)),
    )
    seconds = _SECONDS_PER_ENTRY * (
        entries + sum(variable.size for variable in problem.variables())
    )
    is_standard = all(isinstance(atom, cp.QuadForm) for atom in atoms)
    if is_standard and any(map(_has_overlapping_rows, _factors(nodes_of(*problem.constraints)))):
        seconds /= _STANDARD_GAIN
    # Where columns are joined, the classes are factored together.
    factor = max(columns**2 / 2, 1) if any(map(_joins_columns, nodes)) else 1.0
    equalities = all(isinstance(c, cp.constraints.Equality) for c in problem.constraints)
    factor /= 10 if equalities and all(map(_is_square, atoms)) else 1  # it is one linear solve
    if matrices and factor * seconds <= enough:
        largest = matrices[key := max(matrices, key=lambda key: key[1])]
        is_large = sp.issparse(largest) and largest.nnz >= _ALWAYS_FITS
        if is_large and (graph := _without_hubs(largest)):
            seconds += _SECONDS_PER_CUBE * columns * np.sum(graph.separator_sizes**3) / gains[key]
    return float(factor * seconds + _SECONDS_PER_REPEAT * repeated_coefficients(problem))


def lifted_entries(problem: cp.Problem) -> int:
    """How many entries its conic form has for parts that grow with the square of their size."""
    nodes = list(nodes_of(problem.objective, *problem.constraints))
    pairs = sum(n.args[0].size * n.args[1].size for n in nodes if isinstance(n, cp.dotsort))
    cones = sum(_semidefinite_order(node) ** 2 // 2 for node in nodes)
    return pairs + cones + repeated_coefficients(problem)


def require_generic_memory(problem: cp.Problem, solver: str) -> None:
    """Refuse a statement on which the solver would run out of memory."""
    nodes = list(nodes_of(problem.objective, *problem.constraints))
    require_semidefinite_memory([o for node in nodes if (o := _semidefinite_order(node))], solver)
    require_memory(
        _BYTES_PER_COEFFICIENT * repeated_coefficients(problem),
        "A generic solve, with a long sum in each of many rows,",
        "A sum that rows share can have a variable of its own, as in `m == cp.mean(x)`.",
    )
    matrices = [n.value for n in nodes if isinstance(n, cp.Constant) and sp.issparse(n.value)]
    matrix = max(matrices, key=lambda matrix: matrix.nnz, default=None)
    if matrix is None or matrix.nnz < _ALWAYS_FITS or (graph := _without_hubs(matrix)) is None:
        return
    columns = max(max(variable.size for variable in problem.variables()) / graph.size, 1.0)
    # Each row of an incidence matrix becomes variables and cones, as a Laplacian's do not.
    per_entry = 100 if matrix.shape[0] == matrix.shape[1] else 500
    require_memory(
        columns * (_BYTES_PER_FACTOR_ENTRY * graph.factor_entries + per_entry * matrix.nnz),
        f"A generic solve on {graph.size:,} nodes",
        "Use a fast path (see explain()), or a smaller graph.",
    )


def require_semidefinite_memory(orders: list[int], solver: str) -> None:
    """Refuse semidefinite cones of these orders if the solver would run out of memory."""
    entries = [order * (order + 1) // 2 for order in orders]
    # An interior-point method factors a dense block per cone; SCS only projects.
    needed = sum(1000 * size if solver == "SCS" else 56 * size**2 for size in entries)
    if orders:
        work = f"{solver} on a {max(orders)} x {max(orders)} semidefinite constraint"
        require_memory(
            needed, work, 'Use a fast path, or form="compact" where the problem has one.'
        )


def _without_hubs(matrix: sp.sparray) -> Structure | None:
    """Its coupling graph. A few unknowns that touch most others are factored last, with no fill."""
    if (graph := coupling_graph(matrix)) is None:
        return None
    is_kept = np.diff(graph.weights.indptr) <= _HUB * math.sqrt(graph.size)
    has_few = 0 < np.count_nonzero(~is_kept) <= _MOST_HUBS
    return Structure(graph.weights[is_kept][:, is_kept]) if has_few else graph


def _cone_entries(atom: cp.Expression) -> int:
    pieces = len(atom.spline.points) if isinstance(atom, FittedAtom) else 1
    return getattr(atom.args[0], "size", 1) * pieces


def _factors(nodes: Iterable[Any]) -> list[Any]:
    """The constant matrices that multiply variables."""
    products = [n for n in nodes if type(n) is MulExpression or isinstance(n, cp.QuadForm)]
    sides = (side for node in products if not node.is_constant() for side in node.args)
    return [side.value for side in sides if side.is_constant() and side.ndim == 2]


def _has_overlapping_rows(matrix: Any) -> bool:
    """Whether it is a general program's, and not one of edges or of disjoint groups."""
    if not sp.issparse(matrix) or matrix.nnz < _ALWAYS_FITS:
        return False
    matrix = sp.csr_array(matrix)
    long = matrix[np.diff(matrix.indptr) > 2]
    return bool(long.nnz > 1.5 * np.count_nonzero(np.bincount(long.indices)))


def _joins_columns(node: cp.Expression) -> bool:
    inner = node.args[0] if node.args else None
    if not isinstance(inner, cp.Expression) or inner.ndim < 2 or inner.is_constant():
        return False
    return getattr(node, "axis", None) == 1 or type(node) is MulExpression


def _is_square(atom: cp.Expression) -> bool:
    return isinstance(atom, cp.QuadForm | cp.quad_over_lin) or exponent(atom) == 2


def _semidefinite_order(node: Any) -> int:
    if isinstance(node, cp.Variable) and (node.attributes["PSD"] or node.attributes["NSD"]):
        return int(node.shape[-1])
    if isinstance(node, cp.constraints.PSD | cp.lambda_max):
        return int(node.args[0].shape[-1])
    return sum(node.args[0].shape) if isinstance(node, _MATRIX_ATOMS) else 0
