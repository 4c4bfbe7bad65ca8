"""Put each summand where a solver handles it best, and make the Form."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from cvxprop.compiler.affine.entries import Box, Entries, as_entries
from cvxprop.compiler.affine.operand import submatrix
from cvxprop.compiler.affine.reader import is_constant
from cvxprop.compiler.constraints import Constraints
from cvxprop.compiler.objective import ObjectiveReader
from cvxprop.compiler.passes import merging, quadratics
from cvxprop.compiler.refusal import UnreadableError, atom_name, show
from cvxprop.compiler.rules.parts import QuadraticForm, Summand
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.piecewise_quadratic import PiecewiseQuadratic
from cvxprop.numerics.forms.atoms.tabulated import Tabulated
from cvxprop.numerics.forms.model.affine import Affine, compact, rows_of
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Quadratic, Separable, Term
from cvxprop.numerics.structure import scaled_rows
from cvxprop.support.errors import InfeasibleError

_SQUARE = PiecewiseQuadratic(np.zeros(1), np.zeros(1), np.zeros(1), (2.0, 2.0))
_ROUNDING = 4 * np.finfo(float).eps
_FLOAT32_SUM = 1e-7  # of a sum's terms: what their rounding to float32 can miss it by
_INSIDE = 1e-300  # keeps 0 * log(x) a number for CVXPY


class Assembly:
    """The parts of a Form, and `descriptions`: what each summand was read as."""

    def __init__(
        self, objective: ObjectiveReader, constraints: Constraints, box: Box, level: np.ndarray
    ) -> None:
        self._constant, self._linear, self._box = objective.constant, objective.linear, box
        self._curvature, self._centre = np.zeros((2, *box.lower.shape))
        self._level = np.broadcast_to(level, box.lower.shape)
        self._quadratics: list[Quadratic] = []
        self._separables: list[Separable] = []
        self._terms: list[Term] = []
        self._expanded: list[tuple[np.ndarray, float]] = []
        self._has_loss = np.zeros(box.lower.size, dtype=bool)

        summands = merging.by_columns(objective.summands)
        for summand in summands:
            self._confine_to_domain(summand)
        box.close()
        # A loss that is steep at the end of its domain needs its exact proximal map the most.
        summands.sort(key=lambda s: not _has_domain(s.atom))
        self.descriptions = [(summand.nodes, self._place(summand)) for summand in summands]
        found = [self._without_ground(q) for q in quadratics.summed(self._quadratics)]
        expanded = sum(constant for _, constant in self._expanded)
        is_expanded = self._expanded or any(map(_is_part_of_a_divergence, summands))
        floor = (-np.inf if self._linear.any() else -expanded) if is_expanded else None
        self.form = Form(
            lower=box.lower,
            upper=box.upper,
            linear=sum((linear for linear, _ in self._expanded), self._linear),
            curvature=self._curvature,
            centre=self._centre,
            constant=self._constant + expanded,
            quadratics=tuple(found),
            separables=_merged(self._separables),
            terms=merging.by_rows(self._terms),
            constraints=constraints.terms,
            expanded_floor=floor,
        )
        _require_reachable_sums(self.form)

    def _confine_to_domain(self, summand: Summand) -> None:
        loss, node = summand.atom, summand.nodes[0]
        if not np.isfinite(summand.argument.offset).all():
            raise UnreadableError(node, "holds NaN or infinite values")
        if _has_domain(loss) and (entries := as_entries(summand.argument)) is not None:
            # Stay inside by the rounding of CVXPY's own evaluation, which would give NaN.
            sizes = np.abs(entries.offset) + np.abs(entries.factor) * self._level.take(
                entries.places
            )
            if loss.is_elementwise:  # a pole need not be at 0: that of log1p is at -1
                ends = np.array([end for end in loss.domain if np.isfinite(end)])
                sizes = sizes + np.max(np.abs(ends), where=np.isinf(loss(ends)), initial=0.0)
            margin = _ROUNDING * sizes * (entries.factor != 0)
            low, high = loss.domain[0] + margin, loss.domain[1] - margin
            self._box.confine(entries, low, high, f"the domain of `{show(node)}`")
            if 0 in loss.domain and (not loss.is_elementwise or np.isinf(loss(np.zeros(1))).item()):
                box, places = self._box, entries.places[entries.offset == 0]
                lower, upper = box.lower.take(places), box.upper.take(places)
                box.lower.put(places[(lower == 0) & (upper > 0)], _INSIDE)

    def _place(self, summand: Summand) -> str:
        loss, affine, weights = summand.atom, summand.argument, summand.weights
        if isinstance(loss, QuadraticForm):
            if not quadratics.is_semidefinite(loss.matrix, np.sign(weights.sum())):
                reason = "has a matrix that is not positive semidefinite"
                raise UnreadableError(summand.nodes[0], reason)
            return self._place_quadratic_form(loss, affine, weights)
        if not loss.is_elementwise:
            self._add_term(loss, self._without_level(loss, affine, weights), weights)
            return f"{loss.description} of each row of {_describe(affine)}"
        entries = as_entries(affine)
        if _is_parabola(loss):
            self._place_parabola(loss, affine, weights, entries)
            return f"squares of {_describe(affine)}"
        if entries is None:
            self._require_no_hidden_constraint(summand)
        elif isinstance(loss, PiecewiseQuadratic | Tabulated):  # it has pieces to search
            weights = self._add_separable(loss, entries, _every(weights, affine))
            weights = compact(weights.reshape(affine.shape))
        self._add_term(loss, affine, weights)
        return f"{loss.description} of {_describe(affine)}"

    def _without_level(self, loss: Atom, affine: Affine, weights: np.ndarray) -> Affine:
        """A level under a maximum is a constant, which must not count in the gap's scale."""
        levels = affine.offset.mean(axis=1, keepdims=True)
        if loss.is_tabulated or not (levels.any() and loss.dual_domain.fixes_sum):
            return affine
        total = loss.dual_domain.project(np.zeros((1, affine.shape[1]))).sum()
        self._constant += float(total * np.mean(weights * levels)) * affine.shape[0]
        return replace(affine, offset=affine.offset - levels)

    def _place_quadratic_form(
        self, loss: QuadraticForm, affine: Affine, weights: np.ndarray
    ) -> str:
        self._quadratics += quadratics.of_form(loss.matrix, affine, weights[:1])
        if affine.offset.any():
            offset = np.broadcast_to(affine.offset, affine.shape)
            image = weights[:1] * (loss.matrix @ offset)
            self._expanded.append((2 * affine.adjoint(image), float(np.sum(image * offset))))
        return f"a quadratic form with {loss.matrix.nnz:,} coefficients"

    def _place_parabola(
        self, loss: PiecewiseQuadratic, affine: Affine, weights: np.ndarray, entries: Entries | None
    ) -> None:
        level, slope, half = loss.values[0], loss.slopes[0], loss.curvatures[0] / 2
        if not half:
            self._linear += affine.adjoint(slope * weights)
            self._constant += float(np.mean(weights * (level + slope * affine.offset))) * _size(
                affine
            )
            return
        self._constant += (level - slope**2 / (4 * half)) * float(np.mean(weights)) * _size(affine)
        shift, weights = slope / (2 * half), half * weights
        affine = replace(affine, offset=affine.offset + shift)
        if entries is not None:
            self._add_squares(
                replace(entries, offset=entries.offset + shift), _every(weights, affine)
            )
        elif quadratic := quadratics.of_squares(affine, weights):
            self._quadratics.append(quadratic)
        else:
            self._add_term(_SQUARE, affine, weights)

    def _add_squares(self, entries: Entries, weights: np.ndarray) -> None:
        """Keep the sum as one square about a centre, since an expanded one would cancel."""
        places, shape = entries.places, self._curvature.shape

        def totals(values: np.ndarray) -> np.ndarray:
            return np.bincount(places, values, self._curvature.size).reshape(shape)

        curvature = self._curvature + totals(weights * entries.factor**2)
        if entries.offset.any() or self._centre.any():
            moment = self._curvature * self._centre - totals(
                weights * entries.factor * entries.offset
            )
            centre = moment / np.where(curvature > 0, curvature, 1.0)
            misfits = entries.factor * centre.take(places) + entries.offset
            self._constant += float(np.sum(self._curvature * (centre - self._centre) ** 2))
            self._constant += float(np.sum(weights * misfits**2))
            self._centre = centre
        self._curvature = curvature

    def _add_separable(self, loss: Atom, entries: Entries, weights: np.ndarray) -> np.ndarray:
        """Add the loss of the unknowns that have no other, and return the weights that are left."""
        varying, held = (entries.factor != 0) & (weights > 0), (entries.factor == 0) & (weights > 0)
        places = entries.places[varying]
        if np.bincount(places, minlength=1).max() > 1:
            return weights
        varying[varying] = ~self._has_loss[places]
        kept = entries[varying]
        self._has_loss[kept.places] = True
        self._constant += float(np.sum(weights[held] * loss(entries.offset[held])))
        if varying.any():
            part = Separable(loss, kept.places, kept.factor, kept.offset, weights[varying])
            self._separables.append(part)
        return np.where(varying | held, 0.0, weights)

    def _add_term(self, loss: Atom, affine: Affine, weights: np.ndarray) -> None:
        if not weights.any():
            return
        if affine.keeps_rows and not (used := weights.any(axis=1)).all():
            rows = np.flatnonzero(used)
            affine, weights = (
                submatrix(affine, rows, np.arange(affine.shape[1])),
                rows_of(weights, rows),
            )
        if loss.is_homogeneous and affine.keeps_rows:  # rows of one length take the longest steps
            lengths = compact(abs(affine.left) @ np.ones((affine.left.shape[1], 1)) / 2)
            lengths = np.where(lengths > 0, lengths, 1.0)
            if len(lengths) > 1:
                left, offset = scaled_rows(affine.left, 1 / lengths[:, 0]), affine.offset
                offset = offset / lengths if offset.any() else offset
                affine, weights = replace(affine, left=left, offset=offset), weights * lengths
        self._terms.append(Term(loss, affine, weights))

    def _require_no_hidden_constraint(self, summand: Summand) -> None:
        """Refuse a domain that may bind, where the loss is no barrier to keep iterates inside."""
        loss, box = summand.atom, self._box
        if not _has_domain(loss):
            return
        low, high = summand.argument.reach_in(box.lower, box.upper)
        ends = np.array(loss.domain)[[low < loss.domain[0], high > loss.domain[1]]]
        if np.isfinite(loss(ends)).any() or (ends.size and not summand.weights.all()):
            raise UnreadableError(
                summand.nodes[0],
                f"is infinite on part of its range, beyond {ends[0] + 0:g}, which constrains it",
                "for a power of a difference, take cp.abs first",
            )

    def _without_ground(self, quadratic: Quadratic) -> Quadratic:
        quadratic, ground = quadratics.split_laplacian(quadratic)
        if np.any(ground):
            size = self._curvature.size
            everything = Entries(np.arange(size), np.ones(size), np.zeros(size))
            self._add_squares(everything, np.ravel(ground))
        return quadratic


def _is_part_of_a_divergence(summand: Summand) -> bool:
    return any(atom_name(n) == "kl_div" and any(map(is_constant, n.args)) for n in summand.nodes)


def _has_domain(loss: Atom | QuadraticForm) -> TypeGuard[Atom]:
    return isinstance(loss, Atom) and bool(np.isfinite(loss.domain).any())


def _is_parabola(loss: Atom) -> TypeGuard[PiecewiseQuadratic]:
    return (
        isinstance(loss, PiecewiseQuadratic)
        and len(loss.points) == 1
        and loss.curvatures[0] == loss.curvatures[1]
    )


def _require_reachable_sums(form: Form) -> None:
    for sums in form.row_sums.values():
        least, most = (np.einsum("ij->i", end)[sums.rows] for end in (form.lower, form.upper))
        below, above = (
            _FLOAT32_SUM * (np.einsum("ij->i", np.abs(end))[sums.rows] + np.abs(sums.totals))
            for end in (form.lower, form.upper)
        )
        if (wrong := (least > sums.totals + below) | (most < sums.totals - above)).any():
            total, low, high = (part[wrong][0] + 0 for part in (sums.totals, least, most))
            raise InfeasibleError(
                f"The problem is infeasible: a row must add up to {total:g}, but its bounds keep "
                f"its sum from {low:g} to {high:g}."
            )


def _size(affine: Affine) -> int:
    return affine.shape[0] * affine.shape[1]


def _every(weights: np.ndarray, affine: Affine) -> np.ndarray:
    return np.broadcast_to(weights, affine.shape).ravel()


def _merged(separables: list[Separable]) -> tuple[Separable, ...]:
    groups: dict[object, list[Separable]] = {}
    for separable in separables:
        groups.setdefault(separable.atom.key, []).append(separable)
    parts = ("entries", "factor", "offset", "weights")
    return tuple(
        Separable(
            group[0].atom, *(np.concatenate([getattr(s, part) for s in group]) for part in parts)
        )
        for group in groups.values()
    )


def _describe(affine: Affine) -> str:
    size = " x ".join(f"{length:,}" for length in affine.shape)
    if as_entries(affine) is not None:
        return f"{size} entries"
    return f"{size} {'differences' if affine.takes_differences else 'linear combinations'}"
