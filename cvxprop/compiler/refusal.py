"""Why a statement cannot be read, in the words of the term at fault."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, Self, TypeVar

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression

from cvxprop.compiler.nodes import nodes_of
from cvxprop.support.display import shorten
from cvxprop.support.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_OPERATORS = (
    (AddExpression, " + "),
    (multiply, " * "),
    (DivExpression, " / "),
    (MulExpression, " @ "),
    (cp.constraints.Equality, " == "),
    (cp.constraints.Inequality, " <= "),
)
_MOST_SHOWN = 6
# What CVXPY's atoms raise when they are built or evaluated in ways that it does not itself use.
ATOM_FAILURES = (
    ValueError,
    TypeError,
    AttributeError,
    IndexError,
    ArithmeticError,
    AssertionError,
    NotImplementedError,
    RecursionError,
)


class UnreadableError(InputError):
    """A part of a statement that no Form can hold, unless its `parts` get variables."""

    parts: Sequence[cp.Expression] = ()

    def __init__(self, term: Any, reason: str, hint: str = "") -> None:
        super().__init__(f"`{show(term)}` {reason}" + (f"; {hint}" if hint else ""))

    def unless_lifted(self, parts: Sequence[cp.Expression]) -> Self:
        """The same error, with these parts if it has none."""
        self.parts = self.parts or parts
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


def require_real(problem: cp.Problem) -> None:
    """Refuse complex data, on which most atoms that the rules build would raise."""
    for node in nodes_of(problem.objective, *problem.constraints):
        if isinstance(node, cp.Expression) and node.is_complex() and node.variables():
            raise UnreadableError(node, "is complex")


def read_all(read: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """What `read` gives for each. An error that lifting would mend has the parts of all such."""
    results, errors = [], []
    for item in items:
        try:
            results.append(read(item))
        except UnreadableError as error:
            if not error.parts:
                raise
            errors.append(error)
    if errors:
        errors[0].parts = [part for error in errors for part in error.parts]
        raise errors[0]
    return results


def show(term: Any, width: int = 120) -> str:
    """An expression or constraint on one short line, with each array as its shape."""
    return shorten(_text(term), width)


def atom_name(node: Any) -> str:
    """What CVXPY's users call the atom."""
    name = type(node).__name__.removesuffix("Approx").removesuffix("Atom")
    return {"QuadForm": "quad_form", "Pnorm": "norm", "normNuc": "normNuc"}.get(name, name.lower())


def traced_product(node: Any) -> tuple[Any, Any] | None:
    """`A` and `B` of `trace(A @ B)`, which CVXPY turns into `sum(multiply(A, B.T))`."""
    if not (isinstance(node, Sum) and node.axis is None and isinstance(node.args[0], multiply)):
        return None
    left, right = node.args[0].args
    return (left, right.args[0]) if isinstance(right, transpose) else None


def _text(node: Any, nested: bool = False) -> str:
    if isinstance(node, cp.Variable | cp.Parameter):
        return str(node.name())
    if isinstance(node, cp.Problem):
        return "..."
    if type(node).__name__ in ("Promote", "broadcast_to") or type(node).__name__.endswith("_wrap"):
        return _text(node.args[0], nested)
    if factors := traced_product(node):
        return f"trace({' @ '.join(_text(factor, True) for factor in factors)})"
    if isinstance(node, NegExpression) and node.size > 1:
        return "-" + _text(node.args[0], True)
    if isinstance(node, cp.Expression) and not node.variables():
        if node.size == 1 and node.value is not None and not node.parameters():
            return format(np.sum(node.value), ".6g")
        return f"[{' x '.join(map(str, node.shape))}]" if node.shape else str(node)
    args = node.args[:_MOST_SHOWN]
    more = ["..."] * (len(node.args) > _MOST_SHOWN)
    for kind, symbol in _OPERATORS:
        if isinstance(node, kind):
            parts = [_text(arg, issubclass(kind, MulExpression | DivExpression)) for arg in args]
            text = symbol.join(parts + more).replace("+ -", "- ")
            return f"({text})" if nested and kind is AddExpression else text
    if isinstance(node, NegExpression):
        return "-" + _text(args[0], True)
    if isinstance(node, transpose):
        return _text(args[0], True) + ".T"
    if isinstance(node, index | special_index):
        return f"{_text(args[0], True)}[{_key_text(node)}]"
    if isinstance(node, cp.atoms.quad_over_lin) and _text(args[1]) == "1":
        return f"sum_squares({_text(args[0])})"
    settings = [getattr(node, name) for name in ("p", "M") if hasattr(node, name)]
    parts = [_text(arg) for arg in args] + more
    parts += [_text(s) for s in settings if isinstance(s, cp.Expression)]
    parts += [f"{float(s):g}" for s in settings if isinstance(s, Real)]
    if getattr(node, "axis", None) is not None:
        parts.append(f"axis={node.axis}")
    return f"{atom_name(node)}({', '.join(parts)})"


def _key_text(node: index | special_index) -> str:
    """Plain indices and slices as they were written; "..." for arrays."""
    key = node.get_data()[-1]
    texts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            ends = [part.start, part.stop, *[part.step] * (part.step is not None)]
            texts.append(":".join("" if end is None else str(end) for end in ends))
        else:
            texts.append(str(part) if isinstance(part, int | np.integer) else "...")
    return ", ".join(texts)
