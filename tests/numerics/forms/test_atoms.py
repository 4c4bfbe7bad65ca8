"""Conformance: what every atom and every set promises, whichever it is."""

import importlib
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cvxprop.compiler.rules.piecewise import Piecewise
from cvxprop.numerics.compiled import apply, load, padded_width, store, zeros
from cvxprop.numerics.forms import atoms
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.epigraph import Epigraph
from cvxprop.numerics.forms.atoms.euclidean_norm import EuclideanBall, EuclideanNorm
from cvxprop.numerics.forms.atoms.indicator import Indicator
from cvxprop.numerics.forms.atoms.interval import LINE, NONPOSITIVE, ZERO, Interval
from cvxprop.numerics.forms.atoms.largest import CappedBall, LargestLosses
from cvxprop.numerics.forms.atoms.log_sum_exp import LogSumExp
from cvxprop.numerics.forms.atoms.max_norm import L1Ball, MaxNorm
from cvxprop.numerics.forms.atoms.of_norm import OfNorm
from cvxprop.numerics.forms.atoms.perspectives import (
    Divergence,
    DivergenceDuals,
    Ends,
    Paraboloid,
    SquareOverLinear,
)
from cvxprop.numerics.forms.atoms.power_norm import PowerBall
from cvxprop.numerics.forms.atoms.simplex import CappedSimplex, Simplex
from cvxprop.numerics.forms.atoms.spectral import SpectralSet
from cvxprop.numerics.forms.atoms.support_function import SupportFunction
from cvxprop.numerics.forms.atoms.tabulated import Tabulated
from cvxprop.numerics.forms.sensitivity.jacobian import spectrum_of

T = Piecewise.line(0.0, 1.0)
HUBER = T.huber(0.4).atom()
POWER = Tabulated(lambda t: np.abs(t) ** 1.5, "power", (-np.inf, np.inf))

SETS = {
    "zero": ZERO,
    "orthant": NONPOSITIVE,
    "line": LINE,
    "box": Interval(-0.5, 1.0),
    "half-line": Interval(0.3, np.inf),
    "ball": EuclideanBall(0.7),
    "1-ball": L1Ball(),
    "simplex": Simplex(),
    "capped simplex": CappedSimplex(1.5),
    "capped ball": CappedBall(2, 0.6),
    "1.5-ball": PowerBall(1.5),
    "4-ball": PowerBall(4),
    "nuclear ball": SpectralSet(L1Ball(), (3, 1)),
    "ends": Ends(ZERO, NONPOSITIVE),
}
ATOMS = {
    "abs": T.maximum(T * -1.0).atom(),
    "huber": HUBER,
    "shifted square": Piecewise.line(0.3, 2.0).squared().atom(),
    "hinge and square": T.maximum(Piecewise.line(0.2)).squared().atom(),
    "power": POWER,
    "kinked table": Tabulated(lambda t: np.exp(t) + np.abs(t - 0.31), "kinked", (-np.inf, np.inf)),
    "2-norm": EuclideanNorm(),
    "inf-norm": MaxNorm(),
    "log-sum-exp": LogSumExp(),
    "huber of a norm": OfNorm(HUBER, 3),
    "power of a norm": OfNorm(POWER, 3),
    "largest Huber loss": LargestLosses(HUBER, 1),
    "largest powers": LargestLosses(POWER, 2),
    "largest squares": LargestLosses(T.squared().atom(), 1.5),
    "largest dead zones": LargestLosses(
        (T.maximum(T * -1.0) + Piecewise.line(-0.2)).maximum(T * 0.0).atom(), 2
    ),
    "largest entries": SupportFunction(CappedSimplex(2), ""),
    **{f"in {name}": Indicator(feasible) for name, feasible in SETS.items()},
}
PERSPECTIVES = [Divergence(), SquareOverLinear()]  # of pairs, and infinite on most of them

each_set = pytest.mark.parametrize("feasible", SETS.values(), ids=SETS)
each_step = pytest.mark.parametrize("step", [0.05, 1.0, 30.0])


def points(seed=0, size=1.0):
    rows = size * np.random.default_rng(seed).normal(size=(200, 3)).clip(-2.5, 2.5)
    rows[:20] *= 1e-2
    rows[0] = 0.0
    return rows


def by_row(values):
    return values.sum(axis=1)


def inner(first, second):
    return by_row(first * second)


@pytest.fixture(params=ATOMS.values(), ids=ATOMS)
def stated(request):
    return request.param


@pytest.fixture
def atom(stated):
    """What a solver takes its steps on."""
    return stated.bracket(-4, 4, 1e-5, 1e-8).smooth


def test_no_atom_or_set_is_left_out():
    for module in pkgutil.iter_modules(atoms.__path__):
        importlib.import_module(f"{atoms.__name__}.{module.name}")

    def kinds(base):
        found = [c for c in base.__subclasses__() if c.__module__.startswith(atoms.__name__)]
        return [kind for child in found for kind in (child, *kinds(child))]

    tested = [*ATOMS.values(), *SETS.values(), *PERSPECTIVES, DivergenceDuals(), Paraboloid()]
    tested += [epigraph := Epigraph(ATOMS["2-norm"]), epigraph.barrier_cone]
    every = kinds(Atom) + kinds(ConvexSet)
    assert [kind for kind in every if not any(isinstance(each, kind) for each in tested)] == []


@each_step
def test_the_proximal_map_is_optimal(atom, step):
    def cost(t):
        return step * by_row(atom(t)) + inner(t - points(), t - points()) / 2

    best = atom.prox(points(), step)
    for seed, size in enumerate([1e-4, 1e-2, 1.0], start=1):
        other = atom.prox(best + points(seed, size), 1e-12)  # in the domain
        assert (cost(best) + inner(other - best, other - best) / 2 <= cost(other) + 1e-7).all()


@each_step
def test_moreaus_identity(atom, step):
    dual = atom.conjugate_prox(points() / step, 1 / step)
    assert_allclose(atom.prox(points(), step) + step * dual, points(), atol=1e-9)


@each_step
def test_the_fenchel_young_equality_holds_at_proximal_pairs_and_subgradients(atom, step):
    dual = atom.conjugate_prox(points(), step)
    t = (points() - dual) / step
    assert atom.dual_domain.violation(dual).max() < 1e-12
    for y in (dual, atom.subgradient(t)):
        assert_allclose(by_row(atom(t)) + by_row(atom.conjugate(y)), inner(t, y), atol=1e-6)


def test_the_conjugate_gives_minorants(stated):
    below, t = stated.bracket(-1, 1, 1e-2, 1e-4).minorant, points(size=3)
    t = stated.prox(t, 1.0) if isinstance(stated, Indicator) else t
    for seed in (1, 2, 3):
        y = below.dual_domain.project(points(seed, 2))
        assert (inner(t, y) - by_row(below.conjugate(y)) <= by_row(stated(t)) + 1e-12).all()


def test_a_bracket_is_as_close_as_was_asked(stated):
    t = points(size=0.8)
    for side in stated.bracket(-2, 2, 1e-4, 1e-6):
        assert_allclose(side(t), stated(t), rtol=3e-4, atol=3e-4)


def test_the_spectrum_is_that_of_the_proximal_maps_derivative(atom):
    t, direction = points()[20:], points(1)[20:]
    jacobian = spectrum_of(atom, t, 0.7)(lambda values: values)
    short, long = (
        (atom.conjugate_prox(t + h * direction, 0.7) - atom.conjugate_prox(t - h * direction, 0.7))
        / (2 * h)
        for h in (1e-7, 2e-5)
    )
    smooth = np.isclose(short, long, atol=1e-5).all(axis=1)  # no knot of a table is near
    assert smooth.mean() > 0.8
    assert_allclose(jacobian.apply(direction)[smooth], short[smooth], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("size", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("pair", PERSPECTIVES, ids=lambda atom: atom.description)
def test_a_perspective_is_the_support_function_of_its_duals(pair, size):
    given, t = points(size=size)[:, :2], np.abs(points(1)[20:, :2]) + 0.1
    duals, others = pair.conjugate_prox(given, 1.0), pair.dual_domain.project(points(2, 3)[:, :2])
    assert (inner(given - duals, others - duals) <= 1e-9 * max(size, 1) ** 2).all()
    assert (t @ duals.T <= pair(t) + 1e-12).all()
    assert_allclose(inner(t, pair.subgradient(t)), by_row(pair(t)), atol=1e-12)
    assert pair.dual_domain.violation(pair.subgradient(t)).max() < 1e-12


@pytest.mark.parametrize("slope", [0.03, 1.0])
@pytest.mark.parametrize("name", [name for name, atom in ATOMS.items() if atom.takes_many_steps])
def test_an_epigraph_projects_along_a_normal_that_its_support_function_prices(name, slope):
    stated = ATOMS[name]
    epigraph, given = Epigraph(stated, slope, reach=30), np.c_[points(), points(1)[:, 0] / slope]
    nearest = epigraph.project(given)
    assert (by_row(stated(nearest[:, :-1])) <= slope * nearest[:, -1] + 1e-9).all()
    inside = (nearest[:, :-1] > stated.domain[0] + 1e-6) & (
        nearest[:, :-1] < stated.domain[1] - 1e-6
    )
    normals = epigraph.barrier_cone.project(given - nearest)
    assert_allclose(normals[inside.all(1)], (given - nearest)[inside.all(1)], atol=1e-7)
    slack = by_row(epigraph.support(normals)) - inner(normals, nearest)
    assert slack.min() >= -1e-9
    assert (slack <= 1e-5 * (1 - normals[:, -1] / slope))[inside.all(1)].all()


def test_the_flags_are_true(stated):
    t = points()
    values = stated(t)
    assert values.shape == (t.shape if stated.is_elementwise else (len(t), 1))
    if stated.is_homogeneous:
        assert_allclose(stated(3 * t), 3 * values)
        assert not stated.conjugate(stated.dual_domain.project(t)).any()
    if stated.grows_with_magnitude:
        assert (stated(t * np.random.default_rng(1).random(t.shape)) <= values + 1e-15).all()
    low, high = stated.minimizers
    assert (stated(t.clip(low, high)) <= values + 1e-15).all()


@pytest.fixture(scope="module")
def compiled_map():
    import numba

    @numba.njit
    def run(function, block, lanes):
        for row in range(len(block)):
            moved = apply(function, load(block, row, lanes, None), zeros(block, lanes))
            store(block, row, moved, None)

    return run


@each_step
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_kernel_agrees_with_numpy(stated, step, dtype, compiled_map):
    atom = stated.bracket(-4, 4, 1e-5, 1e-8).near
    if not stated.has_kernel:
        with pytest.raises(NotImplementedError):
            atom.kernel(step, 3, dtype)
        return
    block = np.zeros((200, padded_width(3)), dtype)
    block[:, :3] = points()
    compiled_map(atom.kernel(step, 3, dtype), block, (0,) * block.shape[1])
    rounding = 1e-6 if dtype is np.float32 else 1e-13
    allowed = (
        {np.float32: 2e-3, np.float64: 2e-4}[dtype] if stated.kernel_is_approximate else rounding
    )
    assert_allclose(block[:, :3], atom.conjugate_prox(points(), step), rtol=0, atol=allowed)


def test_numba_can_tell_the_kernels_apart():
    smooth = [atom.bracket(-1, 1, 1e-4, 1e-6).smooth for atom in ATOMS.values() if atom.has_kernel]
    kernels = [atom.kernel(1.0, 3, np.float32) for atom in smooth]
    kinds = {
        type(part) for kernel in kernels for part in (kernel, *kernel) if hasattr(part, "apply")
    }
    assert len({kind.__name__ for kind in kinds}) == len(kinds)


@each_set
def test_the_projection_is_nearest_and_scales(feasible):
    nearest, others = feasible.project(points()), feasible.project(points(1, 3))
    assert (inner(points() - nearest, others - nearest) <= 1e-12).all()
    assert_allclose(feasible.project(3 * points(), 3.0), 3 * nearest, atol=1e-12)
    assert_allclose(feasible.violation(points()), np.abs(points() - nearest), atol=1e-15)
    assert feasible.violation(nearest).max() < 1e-15
    assert feasible.bounds[0] - 1e-15 <= others.min() <= others.max() <= feasible.bounds[1] + 1e-15


@each_set
def test_the_barrier_cone_is_the_polar_of_the_recession_cone(feasible):
    rays, normals = (
        feasible.recession_cone.project(points()),
        feasible.barrier_cone.project(points()),
    )
    assert_allclose(rays + normals, points())
    assert feasible.violation(feasible.project(points(1)) + 1e3 * rays).max() < 1e-12
    far = feasible.project(1e7 * normals)
    assert_allclose(by_row(feasible.support(normals)), inner(far, normals), atol=1e-6)


@each_set
def test_the_gauge_and_the_depth_keep_points_inside(feasible):
    if (gauge := feasible.gauge(points())) is not None:
        assert feasible.violation(points() / gauge.clip(1)).max() < 1e-15
        assert ((gauge > 1).any(axis=1) == (feasible.violation(points()) > 0).any(axis=1)).all()
    inside = feasible.project(points())
    depth, moves = feasible.depth(inside).clip(max=1), points(1) / 10
    if feasible.fixes_sum:
        moves -= (inner(depth, moves) / by_row(depth).clip(1e-300))[:, None]
    assert feasible.violation(inside + depth * moves).max() < 1e-15
