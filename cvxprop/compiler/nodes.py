"""Walks over CVXPY's expression trees."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.wraps import psd_wrap
from cvxpy.transforms.partial_optimize import PartialProblem

from cvxprop.support.checks import count_nonzero

NESTED = cp.transforms.indicator | PartialProblem
# By name, since they are not in every version.
_OF_VARIABLES = ("perspective", "PerspectiveAtom", "Not", "And", "Or", "Xor")


class nsd_wrap(psd_wrap):
    """Asserts that a matrix is negative semidefinite."""

    def is_psd(self) -> bool:
        """It is not."""
        return False

    def is_nsd(self) -> bool:
        """It is."""
        return True


def nodes_of(*roots: Any) -> Iterator[Any]:
    """Each node once, parents first."""
    seen: set[int] = set()
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            # A nested problem holds its constraints as a list.
            pending.extend(reversed(node if isinstance(node, list) else getattr(node, "args", ())))
            yield node


def is_nested_deeper(depth: int, *roots: Any) -> bool:
    """Whether more atoms than this, none of them affine, lie one inside the other."""
    deepest: dict[int, int] = {}
    pending = [(root, 0) for root in roots]
    while pending:
        node, above = pending.pop()
        if (args := getattr(node, "args", ())) and deepest.get(id(node), -1) < above:
            deepest[id(node)] = above
            above += isinstance(node, cp.Expression) and not isinstance(node, AffAtom)
            if above > depth:
                return True
            pending += [(arg, above) for arg in args]
    return False


def is_opaque(node: Any) -> bool:
    """Whether it holds a problem or constraints, or takes nothing but variables as arguments."""
    return isinstance(node, NESTED) or type(node).__name__ in _OF_VARIABLES


def entries_in_use(node: cp.Expression) -> int:
    """How many of its entries may be other than 0."""
    value = node.value if node.is_constant() else None
    return int(node.size) if value is None else count_nonzero(value)


def with_shaped_value(node: Any) -> Any:
    """The value of `upper_tri` lacks an axis of its shape, and so broadcasts wrongly."""
    return cp.reshape(node, node.shape, order="C") if isinstance(node, cp.upper_tri) else node


def rewritten(node: Any, visit: Callable[[Any], Any]) -> Any:
    """The tree with `visit` applied to each node, from the leaves up."""
    done: dict[int, Any] = {}

    def copy(node: Any) -> Any:
        if id(node) not in done:
            args = [] if is_opaque(node) else [copy(arg) for arg in node.args]
            same = all(new is old for new, old in zip(args, node.args, strict=False))
            done[id(node)] = visit(node if same else node.copy(args))
        return done[id(node)]

    return copy(node)


def with_variables(node: Any, stand_in: Callable[[cp.Variable], Any]) -> Any:
    """The tree with each variable replaced by its `stand_in`."""
    return rewritten(node, lambda leaf: stand_in(leaf) if isinstance(leaf, cp.Variable) else leaf)
