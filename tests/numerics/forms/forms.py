"""Small Forms, made without the compiler, and their optima by hand."""

import numpy as np
import scipy.sparse as sp

from cvxprop.compiler.rules.piecewise import Piecewise
from cvxprop.numerics.forms.atoms.indicator import Indicator
from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Constraint, Term

T = Piecewise.line(0.0, 1.0)
ABS = T.maximum(T * -1.0).atom()
ONE = np.ones((1, 1))


def affine(matrix, width=1, offset=0.0, **parts):
    left = sp.csr_array(np.atleast_2d(matrix).astype(float))
    columns = 1 if parts.get("flat") else np.shape(parts.get("right", np.eye(width)))[1]
    return Affine(left, (left.shape[0], columns), width, offset=offset * ONE, **parts)


def constraint(feasible, argument):
    return Constraint(Indicator(feasible), argument, ONE)


def nearest(centre, *, lower=-np.inf, upper=np.inf, curvature=1.0, linear=0.0, **parts):
    """`curvature * |X - centre|^2`, and any other parts."""
    centre = np.array(centre, dtype=float).reshape(len(centre), -1)
    arrays = (lower, upper, linear, curvature)
    return Form(*(np.broadcast_to(a, centre.shape).astype(float) for a in arrays), centre, **parts)


def fused(signal, atom=ABS, **parts):
    """For the signal 0, 0, 3, 3 and `abs`, the optimum is 2.75, at 0.25, 0.25, 2.75, 2.75."""
    width = np.shape(signal)[1] if np.ndim(signal) > 1 else 1
    differences = affine(np.diff(np.eye(len(signal)), axis=0), width)
    return nearest(signal, terms=(Term(atom, differences, ONE),), **parts)
