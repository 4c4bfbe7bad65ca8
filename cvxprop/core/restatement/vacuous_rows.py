"""Linear conditions whose terms cancel, as in `sum(L @ x) == 0` or the symmetry of `A.T @ D @ A`.

Rounding leaves them tiny coefficients, which in natural units would be a real constraint.
"""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.wraps import symmetric_wrap

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.constraints import is_rounded_zero
from cvxprop.compiler.nodes import nodes_of
from cvxprop.support.checks import dense
from cvxprop.support.probes import probe_generator

OF_SYMMETRIC = cp.lambda_max | cp.MatrixFrac  # CVXPY adds equalities for their last argument
_FAR = 1e40 * np.array([1.0, 1.3, 1.7, 2.3])  # so far that no constant counts
_HUGE = 1e32  # but for one this large, which bends the rate by itself
_ERRATIC, _ROUNDING = 1e-2, 1e-13
_CLEAR = 100.0  # times the rounding


def without_vacuous_rows(constraint: cp.Constraint) -> cp.Constraint:
    """The constraint, with only a constant in the entries that no variable changes."""
    is_comparison = isinstance(constraint, cp.constraints.Equality | cp.constraints.Inequality)
    if not is_comparison or not (found := _vacuous(constraint.expr)):
        return constraint
    is_vacuous, constant = found
    kept = cp.multiply(1.0 - is_vacuous, constraint.expr) + is_vacuous * constant
    return constraint.copy([kept, cp.Constant(0.0)])


def with_symmetric_argument(atom: Any) -> Any:
    """The atom, whose matrix is declared symmetric if only rounding says otherwise."""
    *others, matrix = atom.args
    if matrix.ndim != 2 or matrix.is_symmetric() or not (found := _vacuous(matrix - matrix.T)):
        return atom
    is_symmetric = found[0].all() and not found[1].any()
    return atom.copy([*others, symmetric_wrap((matrix + matrix.T) / 2)]) if is_symmetric else atom


def with_empty_rows(
    A: sp.csr_array, b: np.ndarray, dims: Any, *, is_complex: bool
) -> tuple[sp.csr_array, np.ndarray]:
    """A conic program's rows, with `0 <= 1` for an infinite limit.

    A real equation among complex numbers leaves a row that is rounding beside the others of its
    columns, which becomes `0 = 0`.
    """
    rows = np.arange(len(b))
    is_empty = (b == np.inf) & (rows >= dims.zero) & (rows < dims.zero + dims.nonneg)
    b = np.where(is_empty, 1.0, b.clip(-1e300, 1e300))
    if is_complex:
        shares = abs(A) @ (1 / abs(A).sum(axis=0).clip(1e-300))
        is_rounding = (rows < dims.zero) & (shares <= _ROUNDING)
        is_rounding &= np.abs(b) <= _ROUNDING * np.abs(b[~is_rounding]).max(initial=0)
        b, is_empty = b * ~is_rounding, is_empty | is_rounding
    return sp.csr_array(A * ~is_empty[:, None]) if is_empty.any() else A, b


def _vacuous(expression: cp.Expression) -> tuple[np.ndarray, np.ndarray] | None:
    """A mask of the entries that do not grow in proportion along a ray, and their constants."""
    variables = expression.variables()
    has_product = any(type(node) is MulExpression for node in nodes_of(expression))
    is_special = any(v.is_complex() or v.attributes["sparsity"] for v in variables)
    if not (variables and has_product and expression.is_affine()) or is_special:
        return None
    random = probe_generator()
    ray = {v: random.normal(size=v.shape) for v in variables}
    ray |= {v: x + x.T for v, x in ray.items() if v.ndim == 2 and v.is_symmetric()}

    def at(length: float) -> np.ndarray:
        with assigned({v: length * x for v, x in ray.items()}), np.errstate(all="ignore"):
            return dense(expression.value)

    rates = np.array([at(length) / length for length in _FAR])
    if np.iscomplexobj(rates) or not np.isfinite(rates).all():
        return None
    noise = np.abs(rates).max(axis=0)
    is_vacuous = np.ptp(rates, axis=0) >= _ERRATIC * noise
    if not (is_vacuous & (noise > 0)).any():
        return None
    constant = at(0.0)
    is_zero = is_rounded_zero(constant)
    is_vacuous &= (np.abs(constant) < _HUGE * noise) | (noise == 0) | is_zero
    is_zero |= np.abs(constant) <= _CLEAR * noise * _largest_offset(expression)
    return (is_vacuous, constant * ~is_zero) if (is_vacuous & (noise > 0)).any() else None


def _largest_offset(expression: cp.Expression) -> float:
    """The size of `t` in `L @ (x - t)`, or 1 if that is more."""
    products = [node for node in nodes_of(expression) if type(node) is MulExpression]
    sums = [node for node in nodes_of(*products) if isinstance(node, AddExpression)]
    offsets = [arg for node in sums for arg in node.args if arg.is_constant()]
    return max([1.0, *(float(np.abs(dense(offset.value)).max()) for offset in offsets)])
