"""Read an elementwise expression as a loss of one number and the affine expression that it is of.

An expression is *elementwise* if its tree holds only one affine expression, constants, and atoms
that act entry by entry. Its shape cannot tell: `abs(d) + abs(d[::-1])` keeps the shape, and is not.
"""

import operator
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxprop.compiler.affine.operand import Operand
from cvxprop.compiler.affine.reader import LinearReader, constant, exponent, is_constant, is_linear
from cvxprop.compiler.fitted_atom import FittedAtom
from cvxprop.compiler.nodes import nodes_of
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.piecewise import Piecewise
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.piecewise_quadratic import PiecewiseQuadratic
from cvxprop.numerics.forms.atoms.tabulated import Tabulated
from cvxprop.numerics.forms.model.affine import compact

_ENTRYWISE = (Elementwise, AddExpression, NegExpression, multiply, DivExpression)
_MAGNITUDES = 2.0 ** np.arange(-60, 60, 0.25)
_PROBES = np.concatenate([-_MAGNITUDES[::-1], [0.0], _MAGNITUDES])


@dataclass(frozen=True)
class Entrywise:
    """`atoms[kinds]` of the `argument`. Entries that meet the same constants are of one kind."""

    argument: Operand
    atoms: list[Atom]
    kinds: np.ndarray


def read_entrywise(node: cp.Expression, sign: float, linear: LinearReader, most: int) -> Entrywise:
    """The convex `sign * node`, with no more kinds than `most`."""
    leaves = list({id(leaf): leaf for leaf in _leaves(node)}.values())
    varying = [leaf for leaf in leaves if not is_constant(leaf)]
    operands = [linear(leaf).broadcast(node.shape) for leaf in varying]
    argument = operands[0]
    if not all(argument.shares_map(operand) for operand in operands[1:]):
        raise UnreadableError(node, "is not elementwise: it joins two different affine expressions")
    if len(operands) > 1 and not argument.affine.factor.all():
        argument = replace(argument, affine=replace(argument.affine, factor=np.ones((1, 1))))

    # Each leaf is `level + slope * argument`.
    lines = {
        id(leaf): _line(operand, argument) for leaf, operand in zip(varying, operands, strict=True)
    }
    for leaf in filter(is_constant, leaves):
        lines[id(leaf)] = (argument.to_grid(constant(leaf)), np.zeros((1, 1)))
    arrays = [array for line in lines.values() for array in line]
    if (found := _kinds(arrays, most)) is None:
        hint = "only a factor and an offset of the innermost expression, and a weight, may"
        raise UnreadableError(node, "has constants that differ from entry to entry", hint)
    settings, kinds = found
    atoms = [
        _Function(node, sign, dict(zip(lines, setting.reshape(-1, 2).tolist(), strict=True))).atom()
        for setting in settings
    ]
    return Entrywise(argument, atoms, kinds)


def _kinds(arrays: list[np.ndarray], most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct tuples of the arrays' entries, and each entry's; or None if there are more."""
    kinds = np.zeros((1, 1), np.intp)
    for array in arrays:  # one at a time, since NumPy sorts rows a hundred times more slowly
        if len(values := np.unique(array)) > most:
            return None
        codes = kinds * len(values) + np.searchsorted(values, array)
        if len(used := np.unique(codes)) > most:
            return None
        kinds = np.searchsorted(used, codes)
    firsts = np.unique(kinds, return_index=True)[1]
    return np.stack([np.broadcast_to(a, kinds.shape).flat[firsts] for a in arrays], 1), kinds


def varying_leaves(node: cp.Expression) -> list[cp.Expression]:
    """The distinct expressions that the node is an elementwise function of."""
    if not isinstance(node, _ENTRYWISE) or is_linear(node):
        return [] if is_constant(node) else [node]
    return list({id(leaf): leaf for arg in node.args for leaf in varying_leaves(arg)}.values())


def _leaves(node: cp.Expression) -> Iterator[cp.Expression]:
    """The constants and the largest affine parts."""
    if is_linear(node):
        yield node
        return
    if not isinstance(node, _ENTRYWISE):
        raise UnreadableError(node, f"is not elementwise: it uses {atom_name(node)}")
    for limit in own_domain(node):
        if not limit.is_dcp() and not limit.expr.is_nonpos():
            raise UnreadableError(node, "has a domain that is not convex", "take cp.pos first")
    for arg in node.args:
        if arg.shape != node.shape and not is_linear(arg):
            raise UnreadableError(node, "is not elementwise: it broadcasts a loss")
        yield from _leaves(arg)


def own_domain(node: cp.Expression) -> list[cp.Constraint]:
    """The limits that an atom sets on its arguments."""
    if type(node).__name__ == "Power" and not (exponent(node) or 1) % 2 and node.p.value > 0:
        return []  # with `approx=False`, CVXPY solves an even power on the whole line
    return node._domain()  # noqa: SLF001  `domain` would include its arguments'


def domain_of(*roots: Any) -> Iterator[cp.Constraint]:
    """The limits of all their atoms. CVXPY's own `domain` trips over an indicator."""
    for node in nodes_of(*roots):
        if isinstance(node, cp.transforms.indicator):
            yield from node.args
        elif isinstance(node, cp.atoms.atom.Atom):
            yield from own_domain(node)


def _line(operand: Operand, argument: Operand) -> tuple[np.ndarray, np.ndarray]:
    if operand is argument:
        return np.zeros((1, 1)), np.ones((1, 1))
    ours, base = operand.affine, argument.affine
    slope = _evened(ours.factor / base.factor, 0.0)
    moved = slope * base.offset
    return _evened(ours.offset - moved, np.abs(moved).max()), slope


def _evened(array: np.ndarray, size: float) -> np.ndarray:
    """One number for all, if the entries differ only by the rounding of numbers of this size."""
    even = np.ptp(array) <= 4 * np.finfo(float).eps * max(size, np.abs(array).max())
    return array[:1, :1] if even else compact(array)


@dataclass(frozen=True)
class _Function:
    """`sign * root` of one number `t`, where each leaf is a line `(level, slope)` in `t`."""

    root: cp.Expression
    sign: float
    lines: Mapping[int, list[float]]
    _limits: dict[int, list[cp.Constraint]] = field(default_factory=dict)

    def atom(self) -> Atom:
        root, sign = self.root, self.sign
        if isinstance(root, FittedAtom) and self.lines.get(id(root.args[0])) == [0, 1]:
            fit = root.spline  # as it is: coefficients about 0 would round its narrow pieces
            return PiecewiseQuadratic(fit.points, sign * fit.slopes, sign * fit.values, (0.0, 0.0))
        if exact := self._piecewise(self.root):
            return (exact * self.sign).atom()
        return Tabulated(self, (self.sign, self._key(self.root)), self._interval())

    def __call__(self, points: np.ndarray) -> np.ndarray:
        values, inside = self._evaluate(points)
        return np.where(inside & np.isfinite(values), values, np.inf)

    def _evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and where the arguments are in their atoms' domains, which atoms ignore."""
        inside = np.ones(points.shape, dtype=bool)

        def value(node: cp.Expression) -> np.ndarray:
            if id(node) in self.lines:
                level, slope = self.lines[id(node)]
                return points if (level, slope) == (0, 1) else level + slope * points
            values = {id(arg): value(arg) for arg in node.args}
            if id(node) not in self._limits:
                self._limits[id(node)] = own_domain(node)
            for limit in self._limits[id(node)]:
                low, high = (values.get(id(side)) for side in limit.args)
                low = constant(limit.args[0]).item() if low is None else low
                high = constant(limit.args[1]).item() if high is None else high
                np.logical_and(inside, low <= high, out=inside)
            return node.numeric([values[id(arg)] for arg in node.args])

        with np.errstate(all="ignore"):
            return self.sign * np.asarray(value(self.root), dtype=float), inside

    def _interval(self) -> tuple[float, float]:
        """The domain, to the last bit."""
        values, is_inside = self._evaluate(_PROBES)
        inside = np.flatnonzero(is_inside)
        if np.isfinite(values[inside]).sum() < 2:
            raise UnreadableError(self.root, "is infinite almost wherever it was tried")
        first, last = inside[0], inside[-1]
        return (
            self._last_inside(*_PROBES[[first, first - 1]]) if first else -np.inf,
            self._last_inside(*_PROBES[[last, last + 1]]) if last + 1 < len(_PROBES) else np.inf,
        )

    def _last_inside(self, inner: float, outer: float) -> float:
        while inner and np.nextafter(inner, outer) != outer and abs(inner) > _MAGNITUDES[0]:
            points = np.linspace(inner, outer, 1025)
            inner, outer = points[np.argmin(self._evaluate(points)[1]) - 1 :][:2]
        if inner == 0 and self._evaluate(np.array([outer * 1e-200]))[1].item():
            raise UnreadableError(self.root, "has a domain that ends too close to 0 to find")
        return float(inner)

    def _key(self, node: cp.Expression) -> Hashable:
        if id(node) in self.lines:
            return tuple(self.lines[id(node)])
        settings = (str(getattr(setting, "value", setting)) for setting in node.get_data() or ())
        return (type(node).__name__, *settings, *map(self._key, node.args))

    def _piecewise(self, node: cp.Expression) -> Piecewise | None:
        if id(node) in self.lines:
            return Piecewise.line(*self.lines[id(node)])
        args = [part for arg in node.args if (part := self._piecewise(arg))]
        if len(args) < len(node.args):
            return None
        first, last, name = args[0], args[-1], atom_name(node)
        if isinstance(node, AddExpression):
            return reduce(operator.add, args)
        if isinstance(node, NegExpression):
            return first * -1.0
        if isinstance(node, DivExpression):
            return first * (1 / last.level) if last.level else None
        if isinstance(node, multiply):
            return first * last.level if last.level is not None else last * (first.level or 0.0)
        if name in ("maximum", "minimum"):
            sign = 1.0 if name == "maximum" else -1.0
            return reduce(Piecewise.maximum, [arg * sign for arg in args]) * sign
        if name == "abs":
            return first.maximum(first * -1.0)
        if exponent(node) == 1:
            return first
        if exponent(node) == 2 and first.is_linear:
            return first.squared()
        if name in ("huber", "huberatom") and first.is_linear:
            return first.huber(float(node.M.value))
        if isinstance(node, FittedAtom) and first.is_linear:
            return first.through(node.spline)
        return None
