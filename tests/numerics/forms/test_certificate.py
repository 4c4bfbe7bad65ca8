"""The dual bound, on points and duals that no solver chose."""

import numpy as np
import pytest

from cvxprop.numerics.forms import Duals
from cvxprop.numerics.forms.atoms.interval import NONPOSITIVE, Interval
from cvxprop.numerics.forms.atoms.tabulated import Tabulated
from cvxprop.numerics.forms.certificate.gap import GapEvaluator
from cvxprop.numerics.forms.certificate.implied_bounds import implied_bounds
from cvxprop.numerics.forms.certificate.rays import require_bounded, require_feasible
from cvxprop.numerics.forms.certificate.repair import repaired
from cvxprop.numerics.forms.model.terms import Term
from cvxprop.numerics.forms.settings import Settings
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.errors import InfeasibleError, UnboundedError
from tests.numerics.forms.forms import ABS, ONE, affine, constraint, fused, nearest

SIGNAL, BEST, BEST_DUALS = [0, 0, 3, 3], [0.25, 0.25, 2.75, 2.75], [0.5, 1, 0.5]
SQUARE = Tabulated(np.square, "square", (-np.inf, np.inf))
TOTAL = affine([1, 1])
KNOWN_OPTIMA = {
    "fused": (fused(SIGNAL), 2.75),
    "boxed": (fused(SIGNAL, lower=1, upper=2), 5.0),
    "tabulated": (fused([0, 3], SQUARE), 3.0),
    "inequality": (nearest([1, 3], constraints=(constraint(NONPOSITIVE, TOTAL),)), 8.0),
    "not a cone": (nearest([1, 3], constraints=(constraint(Interval(-1, 2), TOTAL),)), 2.0),
}


def column(values):
    return np.array(values, dtype=float).reshape(-1, 1)


def evaluator(form, X):
    return GapEvaluator(form, 1e-6, column(X), Settings())


def evaluated(form, X, *duals):
    return evaluator(form, X).evaluate(column(X), Duals(list(map(column, duals)), []))


@pytest.mark.parametrize(("form", "optimum"), KNOWN_OPTIMA.values(), ids=KNOWN_OPTIMA)
def test_any_duals_give_a_true_bound_and_some_a_close_one(form, optimum):
    random, bounds = np.random.default_rng(0), []
    for _ in range(150):
        X, duals = 2 * random.normal(size=len(form.lower)), 2 * random.random(form.dualised[0].size)
        info = evaluated(form, X, duals * random.choice([-1, 1, 2.5]))
        assert info.value == pytest.approx(form.objective(info.X))
        bounds.append(info.value - info.gap)
    assert 0.9 * optimum < max(bounds) <= optimum


def test_the_gap_closes_at_the_optimum_and_is_exact_beside_it():
    assert evaluated(fused(SIGNAL), BEST, BEST_DUALS).gap < 1e-13
    beside = evaluated(fused(SIGNAL), SIGNAL, BEST_DUALS)
    assert (beside.gap, beside.meets(1e-2)) == (pytest.approx(0.25), False)


def test_a_constant_does_not_loosen_the_scale():
    scales = [evaluated(fused(SIGNAL, constant=c), BEST, BEST_DUALS).scale for c in (0, 1e9, -2)]
    assert scales == pytest.approx([2.75, 2.75, 0.75])


def test_an_infeasible_point_meets_no_tolerance():
    info = evaluated(KNOWN_OPTIMA["inequality"][0], [-0.9, 1.1], [4])
    assert (info.violation_cost, info.meets(1.0)) == (pytest.approx(0.8), False)


def test_a_dual_residual_is_no_bound_until_it_is_repaired():
    misfits = affine([[1], [1], [1]], offset=column([0, -1, -5]))
    form = nearest([0], curvature=0, terms=(Term(ABS, misfits, ONE),))
    duals, own = Duals([column([1, 1e-7, -1])], []), evaluator(form, [1])
    info = own.evaluate(column([1]), duals)
    assert (info.gap, info.residual_gap) == (np.inf, pytest.approx(1e-7))
    with ThreadPool() as pool:
        assert 0 <= repaired(own, info, duals, [ONE], pool).gap < 1e-7


def test_implied_bounds():
    assert [end.ravel().tolist() for end in implied_bounds(fused([1, 4]))] == [[1, 1], [4, 4]]
    budget = constraint(NONPOSITIVE, affine([1, 2], offset=-6.0))
    upper = implied_bounds(nearest([0, 0], lower=1, constraints=(budget,)))[1]
    assert upper.ravel().tolist() == [4, 2.5]


def test_only_true_rays_are_believed():
    def apart(by):
        limits = affine([[1, 1], [-1, -1]], offset=column([0, by]))
        return nearest([0, 0], constraints=(constraint(NONPOSITIVE, limits),))

    def tilted(slope):
        return fused([0, 0], curvature=0, linear=column([slope, -0.5]))

    with pytest.raises(InfeasibleError):
        require_feasible(apart(1), column([1, 2]), [column([1, 1])])
    assert require_feasible(apart(-1), column([1, 2]), [column([1, 1])]) is None
    assert require_feasible(apart(1), column([1, 2]), [column([1, 0.9])]) is None
    with pytest.raises(UnboundedError):
        require_bounded(tilted(0.4), column([1, 1]), column([1, 1]))
    assert require_bounded(tilted(0.5), column([1, 1]), column([1, 1])) is None
