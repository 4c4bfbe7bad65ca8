"""Copies of CVXPY expressions with some nodes replaced."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.wraps import psd_wrap

from cvxprop.compiler.nodes import nsd_wrap, rewritten


def substituted(node: Any, leaves: Mapping[int, Any]) -> Any:
    """The tree with variables replaced by their `id`, and each Parameter by its present value."""

    def visit(leaf: Any) -> Any:
        if isinstance(leaf, cp.Parameter):
            value = cp.Constant(leaf.value)
            if leaf.is_real() and (leaf.attributes["PSD"] or leaf.attributes["NSD"]):
                return psd_wrap(value) if leaf.attributes["PSD"] else nsd_wrap(value)
            return value
        return leaves.get(leaf.id, leaf) if isinstance(leaf, cp.Variable) else leaf

    return rewritten(node, visit)
