"""Join the summands that a statement lists one by one, so that a solver sees a few large ones."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from cvxprop.compiler.affine.operand import as_column, joined, same_matrix, stacked, submatrix
from cvxprop.compiler.rules.parts import QuadraticForm, Summand
from cvxprop.numerics.forms.model.affine import rows_of
from cvxprop.numerics.forms.model.terms import Term

_SMALL = 1000  # entries of a term


def by_columns(summands: Sequence[Summand]) -> list[Summand]:
    """Join those that take one loss of one map, each on other columns of `X`."""
    groups: dict[Hashable, list[Summand]] = defaultdict(list)
    for summand in summands:
        affine, key = summand.argument, None
        is_by_column = isinstance(summand.atom, QuadraticForm) or summand.atom.is_elementwise
        if affine.right is not None and is_by_column:
            left = affine.left
            key = (summand.atom.key, left.shape, left.nnz, left.indices[:8].tobytes())
            if key in groups and not same_matrix(left, groups[key][0].argument.left):
                key = None
        groups[key or id(summand)].append(summand)
    return [_side_by_side(group) for group in groups.values()]


def _side_by_side(group: Sequence[Summand]) -> Summand:
    first, affines = group[0], [summand.argument for summand in group]
    if len(group) == 1:
        return first
    shapes, right = [a.shape for a in affines], np.hstack([np.asarray(a.right) for a in affines])
    whole = replace(
        first.argument,
        right=right,
        shape=(shapes[0][0], right.shape[1]),
        factor=joined([a.factor for a in affines], shapes, 1),
        offset=joined([a.offset for a in affines], shapes, 1),
    )
    order = np.argsort(np.abs(right).argmax(axis=0), kind="stable")
    weights = joined([summand.weights for summand in group], shapes, 1)
    return Summand(
        first.atom,
        submatrix(whole, np.arange(whole.shape[0]), order),
        rows_of(weights.T, order).T,
        tuple(node for summand in group for node in summand.nodes),
    )


def by_rows(terms: Sequence[Term]) -> tuple[Term, ...]:
    """Stack the small terms that have one loss."""
    groups: dict[Hashable, list[Term]] = defaultdict(list)
    for term in terms:
        width = 1 if term.atom.is_elementwise else term.argument.shape[1]
        groups[(term.atom.key, width) if term.size <= _SMALL else id(term)].append(term)
    return tuple(_one_below_another(group) for group in groups.values())


def _one_below_another(group: Sequence[Term]) -> Term:
    atom, affines = group[0].atom, [term.argument for term in group]
    if len(group) == 1:
        return group[0]
    weights = [term.weights for term in group]
    if any(not affine.keeps_rows or affine.right is not None for affine in affines):
        if atom.is_elementwise:
            pairs = zip(weights, affines, strict=True)
            weights = [np.broadcast_to(w, affine.shape).reshape(-1, 1) for w, affine in pairs]
        affines = [as_column(a) if atom.is_elementwise else a.flattened() for a in affines]
    return Term(atom, stacked(affines), joined(weights, [affine.shape for affine in affines], 0))
