"""Convex upper bounds on expressions that hold fitted losses, for convex-concave steps."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nonneg_wrap
from cvxpy.atoms.atom import Atom

from cvxprop.compiler.fitted_atom import FittedAtom, fitted_atoms
from cvxprop.compiler.refusal import atom_name
from cvxprop.support.errors import InputError


def convex_part(expression: cp.Expression) -> cp.Expression:
    """Without the concave parts of its fitted losses. It is convex if its `majorant` is."""
    return _replaced(expression, lambda atom: FittedAtom(atom.args[0], atom.spline.split()[0]))


def majorant(expression: cp.Expression) -> cp.Expression:
    """With each concave part replaced by its tangent at the variables' present values."""
    return _replaced(expression, _linearised)


def baseline(expression: cp.Expression) -> float:
    """How much of its present value is due to the fitted losses' minima not being 0."""
    atoms = list(fitted_atoms(expression))
    minima = [atom.spline.values.min() for atom in atoms]
    if not any(minima):
        return 0.0
    lowered = {id(atom): atom - least for atom, least in zip(atoms, minima, strict=True)}
    return float(np.nan_to_num(expression.value - expression.tree_copy(lowered).value))


def _replaced(node: Any, bound: Callable[[FittedAtom], cp.Expression]) -> Any:
    """Only under rising functions does a bound on a part give one on the whole."""
    if node.is_convex() or not isinstance(node, Atom):
        return node
    if isinstance(node, FittedAtom) and (node.args[0].is_affine() or _is_rising_in_norm(node)):
        return bound(node)
    args = [_replaced(arg, bound) if node.is_incr(i) else arg for i, arg in enumerate(node.args)]
    if (copy := node.copy(args)).is_convex():
        return copy
    # A square rises only where its argument is not negative, and a tangent hides that sign.
    pairs = zip(args, node.args, strict=True)
    return node.copy(
        [nonneg_wrap(new) if old.is_nonneg() and new is not old else new for new, old in pairs]
    )


def _is_rising_in_norm(atom: FittedAtom) -> bool:
    """Whether its argument is a 2-norm, in which its concave part falls and so stays concave."""
    norm = atom.args[0]
    if atom_name(norm) != "norm" or norm.p != 2 or not norm.args[0].is_affine():
        return False
    return FittedAtom(norm, atom.spline.split()[1]).is_concave()


def _linearised(atom: FittedAtom) -> cp.Expression:
    (argument,), (convex, concave) = atom.args, atom.spline.split()
    if (at := argument.value) is None:
        raise InputError(
            "A FittedLoss that is not convex needs the value of its argument, which may hold no "
            "variable of your own, and no Parameter without a value."
        )
    slopes, tangent = concave.derivative(at), argument
    if not argument.is_affine():
        inner, axis = argument.args[0], argument.axis
        lengths = np.linalg.norm(rows := inner.value, axis=axis, keepdims=True)
        directions = rows / np.where(lengths > 0, lengths, 1.0)
        tangent = cp.sum(cp.multiply(directions, inner), axis=axis, keepdims=argument.keepdims)
    return FittedAtom(argument, convex) + cp.multiply(slopes, tangent) + (concave(at) - slopes * at)
