"""Restarted Halpern iteration on the primal-dual step, until the duality gap is small.

The restart rules and the balancing of the steps follow Lu and Yang, "Restarted Halpern PDHG for
Linear Programming". The blocks are independent, so each has its own, and its own thread.
"""

from threading import Lock
from typing import Any

import numpy as np

from cvxprop.numerics.primal_dual.block import Block, PlainSteps, Point
from cvxprop.numerics.primal_dual.tables import Table
from cvxprop.numerics.result import Result
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.tasks import progress_bar

_SMALL = 6000  # entries of u; up to here NumPy is done before the kernels would compile
_STEPS_PER_CHECK = 40
_ENTRIES_PER_TURN = 3e7  # about 0.1 s, after which the progress bar and Ctrl-C get their say
_SUFFICIENT, _NECESSARY, _OVERDUE = 0.2, 0.8, 0.36
_PRIMAL_BIAS = 1.5  # measured: the best fixed ratios are above the balanced one


def minimize(
    blocks: list[Block], start: np.ndarray, tol: float, floor: float, max_iter: int
) -> Result:
    """Iterate from `start` until the gap is within `tol * max(|objective|, floor)`."""
    compiled = len(blocks[0].weights) * start.shape[1] > _SMALL
    runs = [
        _Run(block, v, _steps_for(block, compiled, tol))
        for block, v in zip(blocks, np.hsplit(start, len(blocks)), strict=True)
    ]
    checks = max(1, min(int(_ENTRIES_PER_TURN / _STEPS_PER_CHECK / (runs[0].size + 1e3)), 6))
    with ThreadPool() as pool, progress_bar("primal-dual") as bar:
        while True:
            upper, lower = sum(run.upper for run in runs), sum(run.lower for run in runs)
            unit = max(min(abs(upper), abs(lower)) if upper * lower > 0 else 0.0, floor)
            share = tol * unit / len(runs)
            open_runs = [(run, share) for run in runs if run.gap > share and run.taken < max_iter]
            if upper - lower <= tol * unit or not open_runs:
                break
            # Short slices, in rotation, keep two threads busy on three blocks.
            if compiled and len(open_runs) > 1:
                pool.run(_Run.work, open_runs * checks)
            else:
                for task in open_runs * checks:
                    _Run.work(*task)
            bar.set_postfix_str(
                f"gap {(upper - lower) / max(abs(upper), floor):.1e}", refresh=False
            )
            bar.update(checks * _STEPS_PER_CHECK)
    info = {"iterations": max(run.taken for run in runs), "lower": lower}
    return Result(np.hstack([run.best for run in runs]), upper - lower, info)


def _steps_for(block: Block, compiled: bool, tol: float) -> Any:
    if not compiled:
        return PlainSteps(block)
    from cvxprop.numerics.primal_dual.kernels import CompiledSteps  # imports Numba

    return CompiledSteps(block, bits=8 if tol >= 5e-5 else 12)


class _Run:
    """The iteration on one block, with the best bounds that it has seen."""

    _since: int  # steps since the last restart
    _first: float  # the length of a step then
    _previous: float  # and at the last check

    def __init__(self, block: Block, v: np.ndarray, steps: Any) -> None:
        self._block, self._steps, self._lock = block, steps, Lock()
        v = np.ascontiguousarray(block.nodes.prox(v, np.zeros(len(v))))
        self._point = (v, np.zeros((len(block.weights), v.shape[1])))
        self.size, self.taken = self._point[1].size, 0
        self.best, self.upper, self.lower = v, np.inf, -np.inf
        loss, extent = block.edge_loss, np.ptp([block.nodes.low, block.nodes.high]) or 1.0
        steepest = np.abs(loss.slopes).max() if isinstance(loss, Table) else loss
        self._ratio = extent / (steepest or 1.0)
        self._balanced, self._balanced_at = self._point, 0
        self._check(self._point)
        self._restart(self._point)

    @property
    def gap(self) -> float:
        return self.upper - self.lower

    def work(self, allowed_gap: float) -> None:
        with self._lock:
            if self.gap > allowed_gap:
                self._advance()

    def _advance(self) -> None:
        self._steps.advance(self._point, self._anchor, self._since, _STEPS_PER_CHECK)
        self._since += _STEPS_PER_CHECK
        self.taken += _STEPS_PER_CHECK
        moved = self._steps.step(self._point)
        self._check(moved)
        primal, dual = self._distances(moved, self._point)
        residual = np.hypot(primal, self._ratio * dual)
        stalling = self._previous < residual <= _NECESSARY * self._first
        overdue = self._since >= _OVERDUE * self.taken
        self._previous = residual
        if residual <= _SUFFICIENT * self._first or stalling or overdue:
            if self.taken - self._balanced_at >= _OVERDUE * self.taken:
                self._rebalance(moved)
            self._restart(moved)

    def _check(self, point: Point) -> None:
        losses, conjugates, forces = self._steps.edge_bounds(point)
        fit, least = self._block.nodes.bounds(point[0], forces)
        self.lower = max(self.lower, least - conjugates)
        if losses + fit < self.upper:
            self.best, self.upper = point[0].copy(), losses + fit

    def _distances(self, first: Point, second: Point) -> tuple[float, float]:
        """How far apart the primal and the dual parts are, in the norms of the steps."""
        dv, du = first[0] - second[0], first[1] - second[1]
        primal = np.einsum("i,ij,ij", self._block.degrees, dv, dv)
        return np.sqrt(primal), np.sqrt(2 * np.einsum("i,ij,ij", self._block.weights, du, du))

    def _rebalance(self, point: Point) -> None:
        """Give the longer step to the side that has had further to go, over a long stretch."""
        primal, dual = self._distances(point, self._balanced)
        self._balanced, self._balanced_at = point, self.taken
        if primal > 0 and dual > 0:
            self._ratio *= np.clip(_PRIMAL_BIAS * primal / dual / self._ratio, 1e-3, 1e3) ** 0.5

    def _restart(self, point: Point) -> None:
        self._steps.set_ratio(self._ratio)
        self._anchor, self._point = point, (point[0].copy(), point[1].copy())
        primal, dual = self._distances(self._steps.step(point), point)
        self._first = self._previous = np.hypot(primal, self._ratio * dual)
        self._since = 0
