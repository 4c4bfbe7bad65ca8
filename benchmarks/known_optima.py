"""Seeded problems whose optimum is known exactly, in disguises that must not change a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.special import softmax


@dataclass(frozen=True)
class Known:
    """`state(x)` gives the objective, and each constraint as `(left, relation, right)`.

    `other` is another feasible point.
    """

    state: Callable
    optimum: np.ndarray
    other: np.ndarray


def laplacian(rng, n):
    W = np.triu(rng.uniform(0.2, 2, (n, n)) * (rng.random((n, n)) < 0.3), 1) + np.eye(n, k=1)
    return np.diag((W + W.T).sum(axis=1)) - W - W.T


def least_squares(rng, n):
    A, b = rng.normal(size=(2 * n, n)), rng.normal(size=2 * n)
    best = np.linalg.lstsq(A, b, rcond=None)[0]
    return Known(lambda x: (cp.sum_squares(A @ x - b), []), best, rng.normal(size=n))


def smoothing_at_a_level(rng, n):
    L, z = laplacian(rng, n), rng.choice([0.0, 290.0]) + 3 * rng.normal(size=n)

    def state(f):
        return cp.quad_form(f, L, assume_PSD=True) + cp.sum_squares(f) - 2 * z @ f, []

    return Known(state, np.linalg.solve(L + np.eye(n), z), z)


def harmonic(rng, n):
    L, Y = laplacian(rng, n), np.eye(3)
    F = np.r_[Y, -np.linalg.solve(L[3:, 3:], L[3:, :3] @ Y)]

    def state(x):
        energy = sum(cp.quad_form(x[:, c], L, assume_PSD=True) for c in range(3))
        return energy, [(x[:3], "==", Y)]

    return Known(state, F, np.r_[Y, rng.random((n - 3, 3))])


def box(rng, n):
    b = rng.normal(0.5, 1, n)

    def state(x):
        return cp.sum_squares(x) - 2 * b @ x, [(0, "<=", x), (x, "<=", 1)]

    return Known(state, b.clip(0, 1), rng.random(n))


def lasso(rng, n):
    b = rng.normal(0, 2, n)
    best = np.sign(b) * (np.abs(b) - 1).clip(0)
    return Known(lambda x: (cp.sum_squares(x - b) / 2 + cp.norm1(x), []), best, b)


def exact_fit(rng, n):
    A, best = rng.normal(size=(2 * n, n)), rng.normal(size=n)
    return Known(lambda x: (cp.norm1(A @ x - A @ best), []), best, rng.normal(size=n))


def vertex(rng, n):
    A, best = rng.normal(size=(n, n)) + 3 * np.eye(n), rng.normal(size=n)
    cost, inside = -A.T @ rng.uniform(0.5, 2, n), best - np.linalg.solve(A, rng.uniform(1, 4, n))
    return Known(lambda x: (cost @ x, [(A @ x, "<=", A @ best)]), best, inside)


def ball(rng, n):
    c = rng.normal(size=n)
    return Known(lambda x: (c @ x, [(cp.norm(x), "<=", 2)]), -2 * c / np.linalg.norm(c), 0 * c)


def gibbs(rng, n):
    c = rng.normal(size=n)

    def state(x):
        return c @ x - cp.sum(cp.entr(x)), [(cp.sum(x), "==", 1)]

    return Known(state, softmax(-c), np.eye(n)[c.argmax()])


def barrier(rng, n):
    a, c = rng.uniform(0.5, 2, (2, n))
    return Known(lambda x: (c @ x - a @ cp.log(x), []), a / c, rng.uniform(3, 6, n))


def all_zero(rng, n):
    b = rng.uniform(-1, 1, n)

    def state(x):
        return cp.sum_squares(x - b) / 2 + 2 * cp.norm1(x), [(x, "<=", 1e6)]

    return Known(state, np.zeros(n), b)


def exact_penalty(rng, n):
    b, weight = rng.normal(size=n), 10.0 ** rng.integers(2, 7)

    def state(x):
        return cp.sum_squares(x - b) + weight * cp.abs(cp.sum(x)), []

    return Known(state, b - b.mean(), (other := rng.normal(size=n)) - other.mean())


def precision(rng, _):
    B = rng.normal(size=(8, 3))
    S = B.T @ B / 8

    def state(x):
        return cp.sum(cp.multiply(S, x)) - cp.log_det(x), [(x, "==", x.T)]

    return Known(state, np.linalg.inv(S), 4 * np.linalg.inv(S))


def huber(rng, n):
    b = rng.normal(0, 2, n)
    best = np.where(np.abs(b) <= 2, b / 2, b - np.sign(b))
    return Known(lambda x: (cp.sum(cp.huber(x, 1)) + cp.sum_squares(x - b), []), best, 2 * b)


def nearest_psd(rng, _):
    B = rng.normal(size=(4, 4))
    values, vectors = np.linalg.eigh(B := B + B.T)
    best = vectors * values.clip(0) @ vectors.T
    return Known(lambda x: (cp.sum_squares(x - B), [(x, ">>", 0)]), best, 4 * np.eye(4))


FAMILIES = [
    *(least_squares, smoothing_at_a_level, harmonic, box, lasso, exact_fit),
    *(vertex, ball, gibbs, barrier, huber, nearest_psd, all_zero, exact_penalty, precision),
]
DISGUISES = ("constant", "x", "objective", "constraint", "unrelated")
# Each adds something on which the right and the wrong answer agree.
AGREEMENTS = ("level", "large entries", "large cost", "large row", "repeat", "units")
_RELATIONS = {"==": "__eq__", "<=": "__le__", ">>": "__rshift__"}


def subtly_wrong(known, rng):
    """A few percent of the way to another feasible point, or with entries a few percent off."""
    best, spread = known.optimum, np.abs(known.other - known.optimum).mean()
    match rng.integers(3):
        case 0:
            return best + 0.03 * (known.other - best)
        case 1:
            return best + 0.02 * spread * rng.choice([-1, 1], best.shape)
    return best + 0.1 * spread * (np.arange(best.size) == rng.integers(best.size)).reshape(
        best.shape
    )


def disguised(known, rng, disguises):
    """The problem, and a function from a point of the plain one to a candidate for it."""
    unit, weight, factor = (
        10.0 ** rng.choice([-9, -6, -3, 3, 6, 9]) if name in disguises else 1.0
        for name in ("x", "objective", "constraint")
    )
    x = cp.Variable(known.optimum.shape, name="u")
    objective, sides = known.state(x / unit if unit != 1 else x)
    constraints = [
        getattr(cp.Constant(factor) * left, _RELATIONS[relation])(factor * right)
        for left, relation, right in sides
    ]
    objective = weight * objective
    if "constant" in disguises:
        objective += rng.choice([-1e9, 1e9, 1e3])
    if "unrelated" not in disguises:
        return cp.Problem(cp.Minimize(objective), constraints), lambda point: unit * point
    far, large = cp.Variable(2, name="far"), 10.0 ** rng.choice([6, 9])
    objective += cp.sum_squares(far - 2 * large) if rng.random() < 0.5 else -cp.sum(far)
    problem = cp.Problem(cp.Minimize(objective), [*constraints, far <= large])
    rest = {"far": np.full(2, large)} if rng.random() < 0.5 else {}
    return problem, lambda point: {x: unit * point} | rest


def _constraints(sides):
    return [getattr(left + cp.Constant(0), _RELATIONS[sign])(right) for left, sign, right in sides]


def with_agreement(known, rng, kind):
    """As `disguised`. What is added lies in the same variable, so that it cannot be told apart."""
    large, shape, n = 10.0 ** rng.integers(4, 11), known.optimum.shape, known.optimum.size
    level = large * (kind == "level")
    units = large ** (rng.choice([-1, 1]) * rng.random(n)) if kind == "units" else np.ones(n)
    rest = {"large entries": [large, -large], "large row": [large, -large], "large cost": [1.0]}
    rest = np.array(rest.get(kind, []))
    x = cp.Variable(n + len(rest), name="u")
    own, added = cp.reshape((x[:n] - level) / units, shape, order="C"), x[n:] if len(rest) else None
    objective, sides = known.state(own)
    if kind == "large entries":
        objective += cp.sum_squares(added - 2 * rest) / 2 + large * cp.norm1(added)
    elif kind == "large cost":  # a constraint that is never binding ties it to the others
        objective += large * added[0]
        sides = [*sides, (1, "<=", added), (cp.sum(own) - added[0], "<=", 1e4)]
    elif kind == "large row":
        sides = [(left, sign, right + cp.sum(added)) for left, sign, right in sides]
        sides.append((added, "==", rest))
    elif kind == "repeat":
        sides = sides * 3
    problem = cp.Problem(cp.Minimize(objective), _constraints(sides))
    return problem, lambda point: np.r_[units * point.ravel() + level, rest]


def agreeing_pair(seed, kind=None):
    """As `pair`, with one of the `AGREEMENTS`."""
    rng = np.random.default_rng(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    known = family(rng, int(rng.integers(5, 16)))
    wrong = subtly_wrong(known, rng)
    kind = kind or AGREEMENTS[seed // len(FAMILIES) % len(AGREEMENTS)]
    problem, candidate = with_agreement(known, rng, kind)
    return problem, candidate(known.optimum), candidate(wrong), f"{family.__name__} [{kind!r}]"


def pair(seed, disguises=None):
    """A disguised problem with a right and a wrong candidate, and a description."""
    rng = np.random.default_rng(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    known = family(rng, int(rng.integers(5, 16)))
    wrong = subtly_wrong(known, rng)
    if disguises is None:
        disguises = [name for name in DISGUISES if rng.random() < 0.4]
    problem, candidate = disguised(known, rng, disguises)
    return problem, candidate(known.optimum), candidate(wrong), f"{family.__name__} {disguises}"
