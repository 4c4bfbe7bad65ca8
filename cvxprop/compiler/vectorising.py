"""Write the terms that a Python loop has listed one by one as a single expression of arrays.

CVXPY and the compiler each spend about a millisecond on a term, whatever its size.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import reduce
from operator import add
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.nodes import with_shaped_value
from cvxprop.compiler.refusal import atom_name
from cvxprop.support.checks import dense
from cvxprop.support.probes import probe_generator

_MANY, _SAMPLE = 50, 5
_INDEXES = ("index", "special_index")
_ENTRYWISE = ("addexpression", "negexpression", "multiply", "divexpression")
_REDUCTIONS = {
    "sum": cp.sum,
    "norm1": cp.norm1,
    "norm_inf": cp.norm_inf,
    "max": cp.max,
    "min": cp.min,
    "log_sum_exp": cp.log_sum_exp,
}


class _UnlikeError(Exception):
    """The terms have no array form here, and stay as they are."""


def vectorised(problem: cp.Problem) -> cp.Problem:
    """The problem with the same variables and constraints, and its long sums as arrays."""
    objective = _rewritten(problem.objective, {})
    if objective is problem.objective:
        return problem
    short = cp.Problem(objective, problem.constraints)
    return short if objective.is_dcp() else problem  # an array has one sign for all its entries


def _rewritten(node: Any, known: dict[int, Any]) -> Any:
    if id(node) in known or not isinstance(node, cp.atoms.atom.Atom | cp.Minimize | cp.Maximize):
        return known.get(id(node), node)
    new, name = node, atom_name(node)
    if len(node.args) < _MANY:
        args = [_rewritten(arg, known) for arg in node.args]
        if any(arg is not old for arg, old in zip(args, node.args, strict=True)):
            new = node.copy(args)
        new = with_shaped_value(new)
    elif name == "addexpression" and not node.shape:
        groups = defaultdict(list)
        for term in node.args:
            groups[_pattern(term)].append(term)
        arrays = [(_as_array(terms), terms) for terms in groups.values()]
        if any(array is not None for array, _ in arrays):
            new = reduce(
                add, (t for a, terms in arrays for t in (terms if a is None else [a.sum()]))
            )
    elif name == "hstack" and node.shape == (len(node.args),):
        array = _as_array(node.args) if len(set(map(_pattern, node.args))) == 1 else None
        new = node if array is None else cp.vec(array, order="C")
    known[id(node)] = new
    return new


def _pattern(node: Any) -> Any:
    """Equal for trees that differ only in their numbers and in the entries that they pick."""
    if isinstance(node, cp.Constant):
        return node.shape
    if not isinstance(node, cp.atoms.atom.Atom):
        return id(node)
    settings = () if atom_name(node) in _INDEXES else map(_setting, node.get_data() or ())
    return type(node), node.shape, tuple(map(_pattern, node.args)), tuple(settings)


def _setting(value: Any) -> Hashable:
    if isinstance(value, cp.Constant) and value.size == 1:
        return float(np.sum(value.value))
    return (
        value if isinstance(value, Hashable) and not isinstance(value, cp.Expression) else id(value)
    )


def _as_array(terms: Sequence[cp.Expression]) -> cp.Expression | None:
    """Many terms of one pattern, if that agrees with CVXPY's values for a sample of them."""
    if len(terms) < _MANY:
        return None
    try:
        array = _stacked(terms)
    except _UnlikeError:
        return None
    generator = probe_generator()
    sample = generator.choice(len(terms), _SAMPLE)
    point = {variable: generator.random(variable.shape) for variable in array.variables()}
    with np.errstate(all="ignore"), assigned(point):
        if (values := array.value) is None:  # a Parameter is not set
            return None
        stated = np.ravel([terms[i].value for i in sample])
    return array if np.allclose(np.ravel(values)[sample], stated, 1e-9, 0, True) else None


def _stacked(nodes: Sequence[Any]) -> cp.Expression:
    """Scalars or vectors of one pattern, along a new first axis."""
    first, name = nodes[0], atom_name(nodes[0])
    if first.ndim > 1 or not first.size or any(node.is_complex() for node in nodes):
        raise _UnlikeError
    shape = (len(nodes), *first.shape)
    if isinstance(first, cp.Constant):
        return cp.Constant(np.array([dense(node.value) for node in nodes]))
    if name in _INDEXES or not isinstance(first, cp.atoms.atom.Atom):
        return _picked(nodes)
    if name == "quad_over_lin" and first.args[1].is_constant() and not first.args[1].parameters():
        squares, divisors = (_stacked([node.args[i] for node in nodes]) for i in (0, 1))
        if not np.all(divisors.value > 0):
            raise _UnlikeError
        return cp.multiply(1 / divisors.value.ravel(), _along_rows(cp.sum, cp.square(squares)))
    args = [_stacked(column) for column in zip(*(node.args for node in nodes), strict=True)]
    if name in _REDUCTIONS or (name == "norm" and first.p == 2):
        return cp.reshape(_along_rows(_REDUCTIONS.get(name, cp.norm2), args[0]), shape, order="C")
    if name == "mulexpression" and args[0].shape == args[1].shape:
        return _along_rows(cp.sum, cp.multiply(*args))
    if name in ("promote", "reshape"):
        return _widened(args[0], shape)
    if name in _ENTRYWISE or isinstance(first, Elementwise):
        return first.copy([_widened(arg, shape) for arg in args])
    raise _UnlikeError


def _along_rows(function: Any, array: cp.Expression) -> cp.Expression:
    return function(_widened(array, (array.shape[0], array.size // array.shape[0])), axis=1)


def _widened(array: cp.Expression, shape: tuple[int, ...]) -> cp.Expression:
    if array.size == np.prod(shape):
        return array if array.shape == shape else cp.reshape(array, shape, order="C")
    column = cp.reshape(array, (shape[0], 1), order="C")
    return column @ np.ones((1, shape[1]))


def _picked(nodes: Sequence[Any]) -> cp.Expression:
    """Entries of one variable or Parameter; by whole rows where they are, as an edge takes them."""
    leaf = nodes[0]
    while atom_name(leaf) in _INDEXES:
        leaf = leaf.args[0]
    if not isinstance(leaf, cp.Variable | cp.Parameter):
        raise _UnlikeError
    numbered = np.arange(leaf.size).reshape(leaf.shape)

    def places_of(node: Any) -> np.ndarray:
        return numbered if node is leaf else np.asarray(node.numeric([places_of(node.args[0])]))

    places = np.array([places_of(node).reshape(node.shape) for node in nodes])
    if leaf.ndim == places.ndim == 2 and np.array_equal(
        numbered[rows := places[:, 0] // leaf.shape[1]], places
    ):
        return _selection(rows, leaf.shape[0]) @ leaf
    entries = _selection(places.ravel(), leaf.size) @ cp.vec(leaf, order="C")
    return _widened(entries, places.shape)


def _selection(places: np.ndarray, size: int) -> sp.csr_array:
    picks = (np.ones(len(places)), places, np.arange(len(places) + 1))
    return sp.csr_array(picks, shape=(len(places), size))
