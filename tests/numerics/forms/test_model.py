"""A Form as data: its maps, its value, and what it knows of its own structure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cvxprop.numerics.forms.atoms.interval import NONPOSITIVE, ZERO
from cvxprop.numerics.forms.model.reordering import Reordering
from cvxprop.numerics.forms.model.row_sums import RowSums
from cvxprop.numerics.forms.model.terms import Separable, Term
from tests.numerics.forms.forms import ABS, affine, constraint, fused, nearest

RANDOM = np.random.default_rng(0)
X, A, R = RANDOM.normal(size=(4, 3)), RANDOM.normal(size=(5, 4)), RANDOM.normal(size=(3, 2))
FLAT, FACTOR = RANDOM.normal(size=(5, 12)), RANDOM.normal(size=(5, 2))
MAPS = {
    "left": (affine(A, 3, 2.0), A @ X + 2),
    "both sides": (affine(A, 3, right=R, factor=FACTOR), FACTOR * (A @ X @ R)),
    "flat": (affine(FLAT, 3, flat=True), FLAT @ X.reshape(-1, 1)),
    "unlike columns": (affine(A * [1, 1e4, 1, 1e-4], 3), A * [1, 1e4, 1, 1e-4] @ X),
}


@pytest.mark.parametrize(("argument", "expected"), MAPS.values(), ids=MAPS)
def test_a_map_its_adjoint_and_its_majorant(argument, expected):
    assert_allclose(argument(X), expected)
    assert_allclose(argument.flattened()(X), expected)
    U = np.random.default_rng(1).random(argument.shape)
    assert np.vdot(argument.adjoint(U), X) == pytest.approx(np.vdot(U, argument.linear(X)))
    matrix = argument.flattened().left.toarray()
    roots = np.broadcast_to(Term(ABS, argument, U).majorant(), X.shape).ravel() ** -0.5
    assert 0.1 < np.linalg.norm(U.reshape(-1, 1) ** 0.5 * matrix * roots, 2) <= 1 + 1e-12


def test_the_objective_adds_up_its_parts():
    part = Separable(ABS, np.array([1, 3]), *np.array([[2.0, 1], [0, -1], [1, 10]]))
    form = fused([0, 0, 3, 3], linear=[[1], [0], [0], [0]], constant=7.0, separables=(part,))
    assert form.objective(np.array([[1.0], [2], [2], [5]])) == 7 + 1 + 10 + (4 + 40) + 4


def test_row_sums_are_known_in_any_spelling():
    spellings = [
        affine(2 * np.eye(4)[[1, 3]], 3, -4.0, right=np.ones((3, 1))),
        affine(np.kron(-np.eye(4)[[1, 3]], np.ones(3)), 3, 2.0, flat=True),
    ]
    for sums in map(RowSums.of, spellings):
        assert (sums.rows.tolist(), sums.totals.tolist()) == ([1, 3], [2, 2])
    assert RowSums.of(affine(np.eye(4), 3, right=np.array([[1.0], [1], [2]]))) is None
    assert RowSums.of(affine(np.eye(12)[2:5].sum(axis=0), 3, flat=True)) is None


def test_a_settled_point_is_in_the_box_and_on_its_simplices():
    sums = affine(np.eye(4)[:3], 3, -1.0, right=np.ones((3, 1)))
    form = nearest(X, lower=0, upper=0.6, constraints=(constraint(ZERO, sums),))
    settled = form.settled(X)
    assert_allclose(settled[:3].sum(axis=1), 1, rtol=1e-15)
    assert_allclose(settled[3], X[3].clip(0, 0.6))
    assert 0 <= settled.min() <= settled.max() <= 0.6
    at_most = nearest(X, lower=0, constraints=(constraint(NONPOSITIVE, sums),))
    assert_allclose(at_most.settled(X), X.clip(0))


def test_a_reordered_form_is_the_same_function():
    form = fused(X, constraints=(constraint(ZERO, affine(np.eye(4)[:3], 3, -1.0)),))
    reordering, point = Reordering(form, np.array([2, 0, 3, 1])), X**2
    moved = point[reordering.order]
    assert reordering.form.objective(moved) == pytest.approx(form.objective(point))
    assert_allclose(reordering.restored(moved), point)
    (values,) = reordering.restored_duals([reordering.form.constraints[0].argument(moved)])
    assert_allclose(values, form.constraints[0].argument(point))
