"""Minimise an explicit statement with a generic solver, in whatever units it is written."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.solve.cost import require_generic_memory
from cvxprop.core.solve.far_points import is_beaten_far_away
from cvxprop.core.solve.generic import solve_statement
from cvxprop.core.solve.solver_call import SolverCall, tolerances
from cvxprop.core.solve.units import in_own_units
from cvxprop.core.statement import Statement
from cvxprop.numerics.conic import ConicProgram
from cvxprop.support.errors import SolveError
from cvxprop.support.probes import probe_generator
from cvxprop.verification.reference.levels import LEVEL, levels
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.statement.rewriting import substituted
from cvxprop.verification.statement.rounding import EPS

_COMPARISON = cp.constraints.Equality | cp.constraints.Inequality
_TIGHT = tolerances("CLARABEL", 1e-12)
_SOLVED = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
_CAUTIOUS = {"max_step_fraction": 0.7}  # long steps can cycle on a degenerate problem


@dataclass(frozen=True)
class Optimum:
    """A point, and how far off its value is: for the whole, or in the `blocks` of its entries.

    One that `is_rough` may be far from the optimum, so its entries' sizes excuse nothing.
    `row_rounding` is what the duals make of the rounding in the rows of each entry's block.
    """

    point: np.ndarray
    gaps: np.ndarray
    solver: str
    duals: Mapping[Any, Any] = field(default_factory=dict)
    blocks: np.ndarray | None = None
    is_rough: bool = False
    row_rounding: np.ndarray | float = 0.0

    def linked(self, entries: np.ndarray) -> np.ndarray:
        """A mask of the entries that share a block with these."""
        if self.blocks is None:
            return np.ones(len(entries), dtype=bool)
        return np.isin(self.blocks, self.blocks[entries])

    def gap_in(self, entries: np.ndarray) -> float:
        """How far the value may be from its minimum, in the blocks of these entries."""
        gaps = self.gaps if self.blocks is None else self.gaps[np.unique(self.blocks[entries])]
        return float(gaps.sum())


class Program:
    """The statement, or another `objective` under its conditions, over entries not `held`.

    The point `near` gives the held entries their values, and says how large the others may be.
    If it `is_centred`, the solver counts from that point, and so sees past any offsets.
    """

    def __init__(
        self,
        explicit: Explicit,
        near: np.ndarray,
        held: np.ndarray | None = None,
        objective: cp.Expression | None = None,
        constraints: tuple[cp.Constraint, ...] = (),
        is_centred: bool = False,
    ) -> None:
        self._explicit, self._near = explicit, np.nan_to_num(near, nan=1.0)
        pairs = list(zip(explicit.variables, explicit.places, strict=True))
        self._free = [(v, places) for v, places in pairs if held is None or not held[places].all()]
        free = {variable.id for variable, _ in self._free}
        constants = {
            v.id: cp.Constant(near[at].reshape(v.shape)) for v, at in pairs if v.id not in free
        }
        self._levels = self._near if is_centred else levels(explicit, self._near)
        # A residual may vanish at the point itself, and then tells nothing of its unit.
        shares = probe_generator().random(len(near))
        probe = self._levels + (self._near - self._levels) * (0.5 + shares)
        explicit.assign(np.where(explicit.discrete, self._near + shares, probe))
        self._constraints = {
            id(c): substituted(in_own_units(c), constants)
            for c in [*explicit.problem.constraints, *constraints]
            if any(variable.id in free for variable in c.variables())
        }
        objective = explicit.objective if objective is None else objective
        self._objective = substituted(in_own_units(objective), constants)

    def optima(self, solver: str = "generic", fixed: np.ndarray | None = None) -> Iterator[Optimum]:
        """Ever better optima. Only one with integer variables is found by the `solver` named.

        The entries that are `fixed` stay at `near`, so that their terms drown no smaller ones.
        """
        if any(self._explicit.discrete[places].any() for _, places in self._free):
            yield self._mixed_integer(solver)
        else:
            yield from self.continuous_optima(fixed)

    def continuous_optima(self, fixed: np.ndarray | None = None) -> Iterator[Optimum]:
        """The same, with no entry held to the integers."""
        require_generic_memory(self._problem, "CLARABEL")
        call = self._call

        def solve(P: Any, q: np.ndarray, A: Any, b: np.ndarray) -> tuple[Any, Any, Any]:
            scaled = {"P": sp.csc_array(P), "c": q, "A": sp.csc_array(A), "b": b}
            if call.read(raw := call.run(scaled)).status not in _SOLVED:
                call.read(raw := call.run(scaled, **_CAUTIOUS))
            return np.array(raw.x), np.array(raw.s), np.array(raw.z)

        fixed = np.zeros(len(self._near), dtype=bool) if fixed is None else fixed
        origin = np.where(fixed, self._near, self._levels)
        conic = self._counted_from(origin, fixed)
        blocks = self._spread(conic.blocks, np.zeros(len(self._near), dtype=int))
        costs = np.abs(conic.q) + abs(conic.P).sum(axis=0)
        has_cost = np.bincount(conic.blocks[: len(costs)], costs, conic.blocks.max() + 1) > 0
        for iterate in conic.refinements(solve):
            point, duals = origin + ~fixed * self._spread(iterate.v, self._near - origin), {}
            if named := self._explicit.named:
                call.unpack(call.as_result(iterate.v, iterate.s, iterate.z))
                solved = {name: self._constraints.get(id(c)) for name, c in named.items()}
                duals = {name: c.dual_value for name, c in solved.items() if c is not None}
            self._explicit.assign(point)
            gaps = iterate.gaps * has_cost
            is_rough = call.has_no_gap or is_beaten_far_away(self._problem, gaps.sum())
            gaps += np.inf if is_rough else 0.0
            rows = np.abs(iterate.z) * (abs(conic.A) @ np.abs(np.nan_to_num(self._columns(point))))
            rows *= np.sqrt(np.diff(conic.A.indptr))  # the errors of a long sum add up
            rounding = EPS * np.bincount(conic.blocks[len(costs) + conic.cones], rows, len(gaps))
            yield Optimum(point, gaps, "CLARABEL", duals, blocks, is_rough, rounding[blocks])

    @property
    def is_rescaled(self) -> bool:
        """Whether the solver sees other units than those stated."""
        return bool((self._call.program.units != 1).any())

    def units_at(self, optimum: np.ndarray) -> np.ndarray:
        """The natural unit of each entry. Constraints that are slack there have no say."""
        conic, explicit = self._call.program, self._explicit
        binding = conic if explicit.discrete.any() else conic.without_slack(self._columns(optimum))
        return self._spread(np.minimum(binding.units, conic.units), np.ones(explicit.size))

    def _counted_from(self, origin: np.ndarray, fixed: np.ndarray) -> ConicProgram:
        """The columns of `fixed` entries are empty, and the rows that they leave empty hold."""
        if not origin.any() and not fixed.any():
            return self._call.program
        conic, v = self._call.program, np.nan_to_num(self._columns(origin))
        free = self._columns(fixed) != 1
        P, A = sp.csr_array(conic.P * free * free[:, None]), sp.csr_array(conic.A * free)
        for matrix in (P, A):
            matrix.eliminate_zeros()
        empty = np.bincount(conic.cones, np.diff(A.indptr))[conic.cones] == 0
        slack = np.arange(len(empty)) >= self._call.data["dims"].zero
        b = np.where(empty & conic.is_linear & fixed.any(), slack, conic.b - conic.A @ v)
        return ConicProgram(P, (conic.q + conic.P @ v) * free, A, b, conic.cones)

    @cached_property
    def _problem(self) -> cp.Problem:
        problem = cp.Problem(cp.Minimize(self._objective), list(self._constraints.values()))
        used = {variable.id for variable in problem.variables()}
        unused = sum(0 * cp.sum(v) for v, _ in self._free if v.id not in used)
        return cp.Problem(cp.Minimize(self._objective + unused), problem.constraints)

    @cached_property
    def _call(self) -> SolverCall:
        return SolverCall(self._problem, "CLARABEL", _TIGHT | {"ignore_dpp": True})

    def _columns(self, point: np.ndarray) -> np.ndarray:
        """A point in the conic program's order, with NaN for that program's own variables."""
        starts = self._call.data["param_prob"].var_id_to_col
        v = np.full(len(self._call.program.q), np.nan)
        for variable, places in self._free:
            entries = point[places].reshape(variable.shape).ravel(order="F")
            v[starts[variable.id] :][: variable.size] = entries
        return v

    def _spread(self, by_column: np.ndarray, default: np.ndarray) -> np.ndarray:
        """From the conic program's order to that of a point."""
        starts, spread = self._call.data["param_prob"].var_id_to_col, default.copy()
        for variable, places in self._free:
            entries = by_column[starts[variable.id] :][: variable.size]
            spread[places] = entries.reshape(variable.shape, order="F").ravel()
        return spread

    def _mixed_integer(self, solver: str) -> Optimum:
        """Its solvers' tolerances are absolute, so bring all that is not an integer near 1.

        Large integers count from the point `near`, or their squares would drown a step of 1.
        """
        explicit, stand_ins = self._explicit, {}
        centres = np.where(explicit.discrete & (np.abs(self._near) > LEVEL), self._near.round(), 0)
        all_units = self._spread(self._call.program.units, np.ones(explicit.size))
        for variable, places in self._free:
            discrete = explicit.discrete[places].reshape(variable.shape)
            units = all_units[places].reshape(variable.shape)
            whole, rest = cp.Variable(variable.shape, integer=True), cp.Variable(variable.shape)
            if centres[places].any():
                whole = whole + centres[places].reshape(variable.shape)
            mixed = cp.multiply(discrete, whole) + cp.multiply(units * ~discrete, rest)
            stand_ins[variable.id] = (
                whole if discrete.all() else mixed if discrete.any() else units.max() * rest
            )
        probes = probe_generator().uniform(0.5, 1, (3, len(self._near)))
        probes *= np.where(explicit.discrete, 1.0, all_units)

        def size(expression: cp.Expression) -> float:
            values = []
            for probe in probes:
                explicit.assign(centres + probe)
                values.append(expression.value)
            spread = float(np.nan_to_num(np.ptp(values, axis=0), posinf=0.0).max())
            return spread if spread and not 1e-2 < spread < 1e4 else 1.0

        constraints = [
            c.copy([side / size(c.expr) for side in c.args]) if isinstance(c, _COMPARISON) else c
            for c in self._constraints.values()
        ]
        problem = cp.Problem(
            cp.Minimize(substituted(self._objective, stand_ins)),
            [substituted(constraint, stand_ins) for constraint in constraints],
        )
        statement = Statement(problem, problem.variables()[0], {})
        outcome = solve_statement(statement, solver, size(self._objective), {})
        if not outcome.accurate:  # its point may be infeasible, and so better than the optimum
            raise SolveError(f"The answer of {outcome.solver} could not be confirmed.")
        point = self._near.copy()
        for variable, places in self._free:
            point[places] = np.ravel(stand_ins[variable.id].value)
        point = np.where(explicit.discrete, point.round(), point)  # 1e-7 times a big M is not 0
        return Optimum(point, np.array(0.0), outcome.solver)
