"""Simple changes that turn the optimum into the candidate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

_POWERS = {0.5: "multiplied by √d", -0.5: "divided by √d", 1: "multiplied by d", -1: "divided by d"}
_MOST_COLUMNS = 500


@dataclass(frozen=True)
class Lookalike:
    """What the candidate is right up to, and the `image` of the optimum under that change.

    A vague one has a free number for each row or column.
    """

    change: str
    image: np.ndarray
    factor: float | None = None
    is_vague: bool = False

    def __str__(self) -> str:
        return f"It is right up to {self.change}."


def lookalike(
    x: np.ndarray, optimum: np.ndarray, degrees: np.ndarray | None, sharpness: float
) -> Lookalike | None:
    """The simplest change that leaves only the share `sharpness` of the difference unexplained."""
    if not optimum.any() or (np.ptp(x) == 0 < np.ptp(optimum)):
        return None
    difference, size = np.linalg.norm(x - optimum), np.linalg.norm(x)
    detail = max(np.linalg.norm(x - x.mean()), 1e-3 * size if np.ptp(optimum) == 0 else 0.0)
    allowed = sharpness * min(difference, detail or size)
    changes = _changes(x, optimum, degrees)
    return next((c for c in changes if np.linalg.norm(c.image - x) < allowed), None)


def _changes(x: np.ndarray, optimum: np.ndarray, degrees: np.ndarray | None) -> Iterator[Lookalike]:
    yield Lookalike("its sign: it is minus the optimum", -optimum, -1.0)
    if x.size < 2:
        return
    if x.ndim == 2 and x.shape == x.T.shape:
        yield Lookalike("a transpose", optimum.T)
    if x.ndim == 2 and x.shape[1] <= _MOST_COLUMNS:
        order = linear_sum_assignment(cdist(x.T, optimum.T, "sqeuclidean"))[1]
        change = f"the order of the columns: it has the optimum's columns {order.tolist()}"
        yield Lookalike(change, optimum[:, order])
    factor = _factors(x, optimum).item()
    if f"{factor:.6g}" != "1":  # as where only a tiny entry is wrong
        change = f"a constant factor: it is {factor:.6g} times the optimum"
        yield Lookalike(change, factor * optimum, factor)
    shift = np.mean(x - optimum)
    yield Lookalike(f"a shift: it is the optimum {_plus(shift)}", optimum + shift)
    if x.size < 4:
        return
    if degrees is not None:
        yield from _by_degree(x, optimum, degrees)
    factor = _factors(x - x.mean(), optimum - optimum.mean()).item()
    shift = x.mean() - factor * optimum.mean()
    change = f"a factor and a shift: it is {factor:.6g} times the optimum {_plus(shift)}"
    yield Lookalike(change, factor * optimum + shift)
    if x.ndim == 2 and min(x.shape) > 1:
        yield from _by_line(x, optimum)


def _by_degree(x: np.ndarray, optimum: np.ndarray, degrees: np.ndarray) -> Iterator[Lookalike]:
    degrees = np.where(degrees > 0, degrees, 1.0).reshape(-1, *[1] * (x.ndim - 1))
    for power, words in _POWERS.items():
        scaled = degrees**power * optimum
        factor = _factors(x, scaled).item()
        also = f", and all by {factor:.6g}" * bool(abs(factor - 1) > 1e-3)
        change = f"a scaling of the rows: each is {words}, where d is its node's degree{also}"
        yield Lookalike(change, factor * scaled)


def _by_line(x: np.ndarray, optimum: np.ndarray) -> Iterator[Lookalike]:
    for axis, lines in ((0, "columns"), (1, "rows")):
        factors = _factors(x, optimum, axis)
        if np.mean(np.abs(factors - 1) > 1e-4) > 0.25:  # fewer are better named one by one
            unit = np.allclose(x.sum(axis=axis), 1)
            change = f"a scaling of the {lines}" + f": its {lines} sum to 1" * unit
            yield Lookalike(change, factors * optimum, is_vague=not unit)
        shifts = np.mean(x - optimum, axis=axis, keepdims=True)
        if axis == 0 or x.shape[1] > 2:
            yield Lookalike(f"a shift of each of the {lines}", optimum + shifts)


def _factors(x: np.ndarray, optimum: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Those that fit best. Where the optimum is zero, any does."""
    products, squares = (np.sum(a * optimum, axis=axis, keepdims=True) for a in (x, optimum))
    return np.divide(products, squares, out=np.ones_like(squares), where=squares > 0)


def _plus(shift: float) -> str:
    return f"{'plus' if shift > 0 else 'minus'} {abs(shift):.6g}"
