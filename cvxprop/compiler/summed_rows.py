"""Rows that a small move can mend one by one, but not together, as on a fine grid.

A move that mends them all mends any weighted sum of them, in which their large terms may cancel.
A convex row lies above its tangent, which stands for it.
"""

from collections.abc import Iterable, Iterator, Mapping

import cvxpy as cp
import numpy as np
from scipy.ndimage import uniform_filter1d

from cvxprop.compiler.constraints import excess, is_equality, is_inequality
from cvxprop.compiler.derivatives import Gradients, pull_back
from cvxprop.compiler.nodes import is_opaque, nodes_of, rewritten
from cvxprop.support.checks import dense
from cvxprop.support.errors import InputError
from cvxprop.support.probes import probe_generator

_FEWEST_ROWS = 50
_WINDOWS, _PASSES = (8, 60), 6
_VISIBLE = 1e-3  # of the variables' size
_CANCELLED = 1e-2  # of what the same weights reach with random signs


def unfolded(constraint: cp.Constraint) -> cp.Constraint:
    """A bound on the largest or the least entry, as one on each."""
    if not isinstance(constraint, cp.constraints.Inequality) or constraint.size > 1:
        return constraint
    low, high = constraint.args
    if isinstance(low, cp.max | cp.norm_inf):
        return (low.args[0] if isinstance(low, cp.max) else cp.abs(low.args[0])) <= cp.sum(high)
    return cp.sum(low) <= high.args[0] if isinstance(high, cp.min) else constraint


def row_levels(constraint: cp.Constraint) -> np.ndarray | None:
    """Now, what it keeps at 0 or below, if it is convex and real."""
    if not (is_equality(constraint) or is_inequality(constraint)):
        return None
    nodes = nodes_of(rows := excess(constraint))
    if any(is_opaque(node) or node.is_complex() for node in nodes) or not constraint.is_dcp():
        return None
    return np.nan_to_num(dense(rows.value), posinf=0.0, neginf=0.0)


def smooth_weights(misses: np.ndarray) -> Iterator[np.ndarray]:
    """The misses without their noise, and tapered, so that differences along them cancel."""
    misses = np.atleast_1d(misses)
    length = misses.shape[axis := int(np.argmax(misses.shape))]
    taper = np.sin(np.pi * np.arange(1, length + 1) / (length + 1)) ** _PASSES
    for count in _WINDOWS:
        weights = np.moveaxis(misses, axis, -1)
        for _ in range(_PASSES):
            weights = uniform_filter1d(weights, length // count + 1)
        yield np.moveaxis(taper * weights, -1, axis)


def reach(weights: Mapping[cp.Constraint, np.ndarray], moves: Mapping[int, np.ndarray]) -> float:
    """The most that moves of these sizes from here, by the variables' ids, lower the rows' sum."""
    variables = {v.id: v for constraint in weights for v in constraint.variables()}
    stand_ins = {i: cp.Parameter(v.shape, value=dense(v.value)) for i, v in variables.items()}
    slopes: Gradients = {}

    def visit(node: cp.Expression) -> cp.Expression:
        if isinstance(node, cp.Parameter):
            return cp.Constant(node.value)
        return stand_ins[node.id] if isinstance(node, cp.Variable) else node

    try:
        for constraint, own in weights.items():
            pull_back(rewritten(excess(constraint), visit), own.reshape(constraint.shape), slopes)
    except InputError:  # an atom with no rule
        return np.inf
    return float(sum(np.sum(np.abs(slopes.get(p, 0.0)) * moves[i]) for i, p in stand_ins.items()))


def joint_violation(constraints: Iterable[cp.Constraint]) -> float:
    """At the variables' values: a visible share of their size that mending the rows takes, or 0."""
    worst = 0.0
    for stated in map(unfolded, constraints):
        if stated.size < _FEWEST_ROWS or (levels := row_levels(stated)) is None:
            continue
        if not (misses := levels if is_equality(stated) else levels.clip(0)).any():
            continue
        sizes = {v.id: np.abs(dense(v.value)).max(initial=0.0) for v in stated.variables()}
        for weights in smooth_weights(misses):
            total, most = np.sum(weights * levels), reach({stated: weights}, sizes)
            if total > _VISIBLE * most > 0:
                signs = probe_generator().choice([-1.0, 1.0], weights.shape)
                if most < _CANCELLED * reach({stated: signs * weights}, sizes):
                    worst = max(worst, total / most)
    return float(worst)
