"""The last test of any solver's answer: the constraints as stated, whatever the solver saw."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.reader import exponent
from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.constraints import (
    constant_of,
    excess,
    excess_and_size,
    is_equality,
    is_inequality,
)
from cvxprop.compiler.evaluation import evaluable
from cvxprop.compiler.nodes import nodes_of
from cvxprop.compiler.summed_rows import joint_violation
from cvxprop.core.restatement.vacuous_rows import without_vacuous_rows
from cvxprop.support.checks import dense
from cvxprop.support.probes import probe_generator

_VISIBLE = 1e-3  # of a constraint's terms
_OF_CONES = 1e-5  # the same, where a limit gives a curved constraint a size
_PROBES = 8


def visible_violation(constraints: Sequence[cp.Constraint], *, from_cones: bool = False) -> float:
    """At the variables' values: the largest share of its terms by which one is visibly broken.

    An answer `from_cones` is looked at more closely, as the misses of many small cones add up.
    """
    comparisons = [evaluable(c) for c in constraints if is_equality(c) or is_inequality(c)]
    with np.errstate(all="ignore"):
        shares = [
            _of_linear(stated) if stated.expr.is_affine() else _of_curved(stated, from_cones)
            for stated in comparisons
            if stated.size and stated.variables()
        ]
    return max([0.0, *shares]) or joint_violation(comparisons)


def change_if_scaled(
    stated: cp.Constraint, variables: Sequence[cp.Variable], factor: float
) -> np.ndarray:
    """How far its expression moves if these variables are multiplied by a factor."""
    before = dense(stated.expr.value)
    with assigned({v: factor * v.value for v in variables}):
        return np.abs(dense(stated.expr.value) - before)


def _of_linear(stated: cp.Constraint) -> float:
    """Its terms cancel at an answer, and show their size at random points."""
    random, variables = probe_generator(), stated.variables()
    if any(v.attributes["sparsity"] for v in variables):
        return 0.0
    over, size = _miss(stated), np.zeros(())
    for _ in range(_PROBES):
        if not (over > _VISIBLE * size).any():
            return 0.0
        with assigned({v: _largest(v) * _noise_for(v, random) for v in variables}):
            size = np.maximum(size, np.abs(dense(stated.expr.value)))
    over = _miss(without_vacuous_rows(stated))
    return float(np.max(over / size, where=over > _VISIBLE * size, initial=0.0))


def _miss(stated: cp.Constraint) -> np.ndarray:
    levels = dense(excess(stated).value)
    return np.abs(levels) if is_equality(stated) else levels.clip(0)


def _of_curved(stated: cp.Constraint, from_cones: bool) -> float:
    """A conic form can hide a breach, where a heavy weight multiplies what a row is missed by."""
    over, size = excess_and_size(stated)
    # Without a limit to go by, terms that vanish are a solver's noise.
    noise = np.maximum(_VISIBLE * size, _VISIBLE**2 * max(map(_largest, stated.variables())))
    most = _VISIBLE * size
    if from_cones and (over > _OF_CONES * size).any():
        # This shows the terms that cancel inside an atom, as in a small ball around a large centre.
        change = change_if_scaled(stated, stated.variables(), 1 + _OF_CONES)
        most = np.fmin(most, np.maximum(_OF_CONES * size, change))
    most = np.where(constant_of(stated) > 0, most, noise)
    is_visible = (over > most) & np.isfinite(over)
    is_outside = any(map(_is_past_its_pole, nodes_of(stated)))
    return float(np.max(over / size, where=is_visible, initial=float(is_outside)))


def _largest(variable: cp.Variable) -> float:
    return float(np.abs(dense(variable.value)).max(initial=1.0))


def _noise_for(variable: cp.Variable, random: np.random.Generator) -> np.ndarray:
    real, imaginary = random.normal(size=(2, *variable.shape))
    return real + 1j * imaginary if variable.is_complex() else real


def _is_past_its_pole(node: Any) -> bool:
    """CVXPY evaluates `inv_pos(-1)` as -1, which meets any bound."""
    argument = node.args[0].value if (exponent(node) or 0) < 0 and node.variables() else None
    return argument is not None and bool(np.min(argument) < 0)
