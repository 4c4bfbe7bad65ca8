"""Atoms' values where CVXPY's are wrong: at the edge of a domain, or of float64's range."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.wraps import hermitian_wrap
from scipy.special import entr

from cvxprop.compiler.affine.reader import exponent
from cvxprop.compiler.nodes import rewritten, with_shaped_value
from cvxprop.compiler.refusal import atom_name
from cvxprop.compiler.rules.scalar_function import own_domain
from cvxprop.support.checks import dense

_EPS = float(np.finfo(float).eps)
_OF_SYMMETRIC = cp.lambda_max | cp.log_det | cp.tr_inv | cp.von_neumann_entr
_FINITE_AT_ZERO = ("entr", "geo_mean", "geomean", "kl_div", "rel_entr")
_HUGE = 1e250

_Rule = Callable[[Any, list[Any]], Any]  # from an atom and its arguments' values to its own


def evaluable(node: Any) -> Any:
    """The tree as it is best evaluated. Its domains must be checked apart from it."""

    def visit(atom: Any) -> Any:
        if isinstance(atom, cp.SOC):  # so that each of its cones is checked apart
            bound, vectors = atom.args
            axis = atom.axis if vectors.ndim > 1 else None
            return cp.norm(vectors, 2, axis=axis) <= bound
        if isinstance(atom, _OF_SYMMETRIC):  # they refuse a matrix that is a hair from it
            atom = atom.copy([_symmetric_part(arg) for arg in atom.args])
        if (rule := _rule_for(atom)) is None:
            return with_shaped_value(atom)
        mended = atom.copy()
        mended.numeric = partial(rule, atom)
        return mended

    return rewritten(node, visit)


def adjoint(matrices: cp.Expression) -> cp.Expression:
    """The conjugate transpose, of each matrix if there is a batch of them."""
    return matrices.H if matrices.ndim <= 2 else cp.conj(cp.swapaxes(matrices, -1, -2))


def _rule_for(atom: Any) -> _Rule | None:
    if isinstance(atom, cp.MatrixFrac):
        return _matrix_frac
    if isinstance(atom, cp.von_neumann_entr):
        return _matrix_entropy
    if isinstance(atom, cp.Pnorm) and atom.p != 2:
        return _pnorm
    if isinstance(atom, MulExpression) and not atom.is_affine():
        return _product
    is_root = isinstance(atom, cp.Expression) and (exponent(atom) or 0) > 0 and own_domain(atom)
    return _clipped if is_root or atom_name(atom) in _FINITE_AT_ZERO else None


def _clipped(atom: Any, values: list[Any]) -> Any:
    """Rounding can put an argument a hair below 0, where no rounding of the variables mends it."""
    return atom.numeric([dense(value).clip(0) for value in values])


def _matrix_entropy(atom: Any, values: list[Any]) -> Any:
    matrix = dense(values[0])
    return entr(np.linalg.eigvalsh(matrix).clip(0)).sum() if np.isfinite(matrix).all() else np.nan


def _pnorm(atom: Any, values: list[Any]) -> Any:
    """High powers overflow and underflow."""
    entries = dense(values[0]).clip(0) if atom.p < 1 else np.abs(dense(values[0]))
    size = entries.max() if atom.p > 0 else entries.min()
    size = size if 0 < size < np.inf else 1.0
    return size * atom.numeric([entries / size])


def _product(atom: Any, values: list[Any]) -> Any:
    """A weight of 0 beats an infinite loss."""
    pairs = list(zip(atom.args, values, strict=True))
    if not any(np.isinf(dense(value)).any() for arg, value in pairs if not arg.is_constant()):
        return atom.numeric(values)
    finite = [v if arg.is_constant() else dense(v).clip(-_HUGE, _HUGE) for arg, v in pairs]
    product = dense(atom.numeric(finite))
    return np.where(np.abs(product) > _HUGE**0.8, np.copysign(np.inf, product), product)


def _matrix_frac(atom: Any, values: list[Any]) -> Any:
    """At a singular matrix CVXPY gives noise. Here the eigenvalues are raised to their rounding."""
    X, P = map(dense, values)
    if not np.isfinite(P).all():
        return np.nan
    diagonal = np.abs(P.diagonal())
    roots = np.sqrt(np.where(diagonal > 0, diagonal, _EPS * diagonal.max() or 1.0))[:, None]
    eigenvalues, vectors = np.linalg.eigh((P + P.conj().T) / (2 * roots * roots.T))
    parts = np.abs(vectors.conj().T @ (X.reshape(len(P), -1) / roots)) ** 2
    return np.sum(parts / eigenvalues.clip(_EPS * len(P))[:, None])


def _symmetric_part(matrices: cp.Expression) -> cp.Expression:
    mean = (matrices + adjoint(matrices)) / 2
    return hermitian_wrap(mean) if mean.ndim == 2 else mean
