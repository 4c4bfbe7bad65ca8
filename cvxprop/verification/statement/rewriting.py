"""Copies of CVXPY expressions with some nodes replaced."""

from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import psd_wrap

from cvxprop.core.solve.units import rule_for

_OF_SYMMETRIC = cp.lambda_max | cp.log_det | cp.tr_inv | cp.von_neumann_entr
_ORDINARY = 100.0  # an argument within this factor of 1 is left as it is


class nsd_wrap(psd_wrap):
    """Asserts that a matrix is negative semidefinite."""

    def is_psd(self) -> bool:
        """It is not."""
        return False

    def is_nsd(self) -> bool:
        """It is."""
        return True


def rewritten(node: Any, visit: Callable[[Any], Any]) -> Any:
    """The tree with `visit` applied to each node, from the leaves up."""
    done: dict[int, Any] = {}

    def copy(node: Any) -> Any:
        if id(node) not in done:
            args = [copy(arg) for arg in node.args]
            if all(new is old for new, old in zip(args, node.args, strict=True)):
                done[id(node)] = visit(node)
            elif isinstance(node, cp.transforms.indicator):
                done[id(node)] = visit(cp.transforms.indicator(args))
            else:
                done[id(node)] = visit(node.copy(args))
        return done[id(node)]

    return copy(node)


def substituted(node: Any, leaves: Mapping[int, Any]) -> Any:
    """The tree with variables replaced by their `id`, and each Parameter by its present value."""

    def visit(leaf: Any) -> Any:
        if isinstance(leaf, cp.Parameter):
            value = cp.Constant(leaf.value)
            if leaf.attributes["PSD"] or leaf.attributes["NSD"]:
                return psd_wrap(value) if leaf.attributes["PSD"] else nsd_wrap(value)
            return value
        if isinstance(leaf, cp.QuadForm) and not leaf.variables():  # CVXPY 1.6 trips over it
            return cp.Constant(leaf.value)
        return leaves.get(leaf.id, leaf) if isinstance(leaf, cp.Variable) else leaf

    return rewritten(node, visit)


def evaluable(node: Any) -> Any:
    """The tree as it is best evaluated. Atoms that refuse an asymmetric matrix get its mean."""

    def visit(atom: Any) -> Any:
        if isinstance(atom, cp.SOC):  # so that each of its cones is judged apart
            bound, vectors = atom.args
            axis = atom.axis if vectors.ndim > 1 else None
            return cp.norm(vectors, 2, axis=axis) <= bound
        if not isinstance(atom, _OF_SYMMETRIC):
            return atom
        return atom.copy([(arg + arg.H) / 2 for arg in atom.args])

    return rewritten(node, visit)


def in_own_units(node: Any) -> Any:
    """The same function, with each atom whose cone holds a constant given an argument near 1.

    The arguments' sizes are read from the variables' present values.
    """

    def visit(atom: Any) -> Any:
        if not isinstance(atom, cp.Expression) or not (rule := rule_for(atom)):
            return atom
        size = float(np.abs(atom.args[0].value).max())
        if not 0 < size < np.inf or 1 / _ORDINARY < size < _ORDINARY:
            return atom
        return rule(size, atom.copy([atom.args[0] / size, *atom.args[1:]]))

    return rewritten(node, visit)
