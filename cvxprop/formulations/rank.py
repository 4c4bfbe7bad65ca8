"""Rank propagation: rank a query's labels by the preferences of the examples that it resembles.

Each labelled example is a Markov chain `S_i` on the labels, which flows towards its own. The query
gets the chain `S` that is closest to them, and its labels are ranked by the stationary vector.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.registry import shortcut_for
from cvxprop.core.solution import Solution
from cvxprop.core.statement import call_user_function, require_convex
from cvxprop.numerics.structure import divide_rows
from cvxprop.numerics.transitions import (
    distinct_rows,
    label_transitions,
    stationary,
)
from cvxprop.support.checks import (
    Matrix,
    as_array,
    as_choice,
    as_matrix,
    as_number,
    check_nonnegative,
    in_order_of,
    read_only,
    refuse_entries,
    row_names,
)
from cvxprop.support.errors import InputError, UnreachedWarning, warn
from cvxprop.support.memory import require_memory
from cvxprop.support.tasks import run_tasks

Loss = str | Callable[[cp.Expression, np.ndarray], cp.Expression]
_WORTH_MERGING = 50
CHUNK = 2**22  # entries of a temporary array


class RankPropagation(Problem):
    """Rank one query's labels, by the Markov chain that is closest to those of its examples.

    Over `S >= 0` with unit column sums, minimise::

        "l1"         sum_i w_i ||S - S_i||_F^2
        "l2"         lambda_max(sum_i w_i (S - S_i)'(S - S_i))
        "spectral"   sum_i w_i ||S - S_i||_2^2
        a function   sum_i w_i loss(S, S_i), summed over its entries

    `x` is `S`, and the scores are its stationary vector.

    Parameters
    ----------
    weights : array_like
        The query's similarity to each example, which is not negative.
    Y : array_like
        The examples' labels, as a 0/1 matrix.
    loss : {"l1", "l2", "spectral"} or callable
        The distance between chains.
    a, b : float
        How much a label prefers one of its own kind, and an absent label a present one.
    form : {"sdp", "compact"}
        How "l2" is stated: with a cone for each example, or with one in all.

    Attributes
    ----------
    weights : ndarray
        The `w_i`, scaled to sum to 1.
    examples : ndarray
        The label sets, or the preferences given to `from_preferences`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    equations 4.16 to 4.28.

    Examples
    --------
    >>> cx.RankPropagation([3, 1], [[1, 1, 0], [0, 1, 1]]).solve().scores.argsort()
    array([2, 0, 1])
    """

    @shares_arguments
    def __init__(
        self,
        weights: Any,
        Y: Any,
        *,
        loss: Loss = "l1",
        a: float = 1.0,
        b: float = 10.0,
        form: str = "sdp",
    ) -> None:
        self.a, self.b = _read_strengths(a, b)
        self._set_up(in_order_of(row_names(Y), weights), read_only(_read_sets(Y)), loss, form)

    def _set_up(self, weights: Any, examples: np.ndarray, loss: Loss, form: str) -> None:
        self.loss = loss if callable(loss) else as_choice(loss, "loss", ("l1", "l2", "spectral"))
        self.form = as_choice(form, "form", ("sdp", "compact"))
        self.examples = examples
        given = as_array(weights, "weights", 1)
        _check_weights(given, len(examples))
        shares, lost = _as_shares(given[None])
        _warn_of_lost_queries(int(lost.sum()))
        self.weights = read_only(shares[0])

    @staticmethod
    def from_preferences(
        weights: Any, M: Any, *, loss: Loss = "l1", form: str = "sdp"
    ) -> "RankPropagation":
        """The problem for examples that have preferences of any kind.

        Parameters
        ----------
        weights : array_like
            The query's similarity to each example.
        M : array_like
            `n x C x C`, where `M[i, k, l]` is how much example `i` prefers label `k` to `l`.
        loss, form
            As for `RankPropagation`.

        Returns
        -------
        RankPropagation
            Whose `S_i` are the `M[i]`, with columns scaled to sum to 1.
        """
        return PreferencePropagation(weights, M, loss=loss, form=form)

    @classmethod
    def solve_many(
        cls,
        weights: Any,
        Y: Any,
        *,
        loss: Loss = "l1",
        a: float = 1.0,
        b: float = 10.0,
        form: str = "sdp",
        solver: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """The `q x C` scores of many queries.

        Parameters
        ----------
        weights : array_like or sparse matrix
            A row for each query, and a column for each example.
        Y, loss, a, b, form
            As for `RankPropagation`.
        solver : str, optional
            As for `solve`.
        n_jobs : int, optional
            Workers for a loss without a closed form, which costs a generic solve per query.

        Returns
        -------
        ndarray
            A row of scores for each query.

        Examples
        --------
        >>> cx.RankPropagation.solve_many(np.eye(2), [[1, 1, 0], [0, 0, 1]]).round(2)
        array([[0.5, 0.5, 0. ],
               [0. , 0. , 1. ]])
        """
        sets = _read_sets(Y)
        template = cls(np.ones(len(sets)), sets, loss=loss, a=a, b=b, form=form)
        if not (isinstance(weights, np.ndarray) and weights.ndim == 2 and weights.size):
            weights = as_matrix(weights, "weights")
        step = queries_per_chunk(template)
        starts = range(0, weights.shape[0], step)
        chunks = (_checked_chunk(weights, start, step, len(sets)) for start in starts)
        return score_queries(template, chunks, weights.shape[0], solver, n_jobs)

    @property
    def transitions(self) -> np.ndarray:
        """The `S_i`, as an `n x C x C` array."""
        return self._transitions_of(self.examples)

    def formulate(self) -> cp.Problem:
        """The statement."""
        S = cp.Variable((self.examples.shape[1],) * 2, name="x")
        stochastic = [S >= 0, cp.sum(S, axis=0) == 1]
        weights, transitions = self._distinct_examples
        if self.loss != "l2":
            terms = cp.hstack([self._distance(S, S_i) for S_i in transitions])
            return cp.Problem(cp.Minimize(weights @ terms), stochastic)

        t, identity = cp.Variable(name="t"), np.eye(S.shape[0])
        if self.form == "compact":
            mean, V = self.moments
            cones = [cp.bmat([[t * identity - V, (S - mean).T], [S - mean, identity]]) >> 0]
        else:
            A = [cp.Variable(S.shape, name=f"A{i}", symmetric=True) for i in range(len(weights))]
            cones = [sum(w * A_i for w, A_i in zip(weights, A, strict=True)) << t * identity]
            for A_i, S_i in zip(A, transitions, strict=True):
                cones.append(cp.bmat([[A_i, (S - S_i).T], [S - S_i, identity]]) >> 0)
        return cp.Problem(cp.Minimize(t), stochastic + cones)

    def _distance(self, S: cp.Variable, S_i: np.ndarray) -> cp.Expression:
        if not callable(self.loss):
            return cp.sum_squares(S - S_i) if self.loss == "l1" else cp.sigma_max(S - S_i) ** 2
        term = call_user_function(self.loss, "loss", S, S_i)
        require_convex(term, "Your loss")
        return cp.sum(term)

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """For "l2": `A_i = (x - S_i)'(x - S_i)`, and `t`, `lambda_max` of their mean."""
        if self.loss != "l2":
            return {}
        weights, transitions = self._distinct_examples
        A = (x - transitions).mT @ (x - transitions)
        named = {f"A{i}": A_i for i, A_i in enumerate(A)} if self.form == "sdp" else {}
        return named | {"t": np.linalg.eigvalsh(np.tensordot(weights, A, 1))[-1]}

    def make_solution(self, plain: Solution) -> Solution:
        """Scores the labels by the stationary vector."""
        return dataclasses.replace(plain, scores=stationary(plain.x))

    @cached_property
    def _distinct_examples(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the `S_i`, with equal examples merged and those of weight 0 dropped."""
        used = np.flatnonzero(self.weights)
        first, group = distinct_rows(self.examples[used])
        merged = np.bincount(group, self.weights[used])
        return merged, self._transitions_of(self.examples[used[first]])

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean of the `S_i`, and `V = sum_i w_i (S_i - mean)'(S_i - mean)`."""
        if len(self.weights) > _WORTH_MERGING:
            weights, transitions = self._distinct_examples
        else:
            weights, transitions = self.weights, self.transitions
        mean = np.einsum("i,ikl->kl", weights, transitions)
        stacked = (np.sqrt(weights)[:, None, None] * (transitions - mean)).reshape(-1, len(mean))
        return mean, stacked.T @ stacked

    def _formula(self) -> str:
        objective = {
            "l1": "sum_i w_i ||S - S_i||_F^2",
            "l2": "lambda_max(sum_i w_i (S - S_i)'(S - S_i))",
            "spectral": "sum_i w_i ||S - S_i||_2^2",
        }.get(str(self.loss), "sum_i w_i loss(S, S_i)")
        return f"minimise  {objective}   subject to  each column of S on the simplex"

    def _transitions_of(self, examples: np.ndarray) -> np.ndarray:
        if examples.ndim == 3:
            return examples / examples.sum(axis=1, keepdims=True)
        work = f"{len(examples):,} transition matrices of {examples.shape[1]:,} labels"
        require_memory(24 * examples.size * examples.shape[1], work, "Use solve_many.")
        return label_transitions(examples, self.a, self.b)


class PreferencePropagation(RankPropagation):
    """What `RankPropagation.from_preferences` returns."""

    @shares_arguments
    def __init__(self, weights: Any, M: Any, *, loss: Loss = "l1", form: str = "sdp") -> None:
        preferences = as_array(M, "M", 3)
        check_nonnegative(preferences, "M")
        if preferences.shape[1] != preferences.shape[2]:
            raise InputError(f"M must be n x C x C, but its shape is {preferences.shape}.")
        if not preferences.any(axis=1).all():
            i, column = np.argwhere(~preferences.any(axis=1))[0]
            raise InputError(f"M[{i}, :, {column}] is all zero. Give it a positive diagonal entry.")
        self._set_up(weights, read_only(preferences), loss, form)


def queries_per_chunk(template: RankPropagation) -> int:
    """How many queries to score at once."""
    n, labels = template.examples.shape[:2]
    return max(1, CHUNK // max(n, labels**2))


def score_queries(
    template: RankPropagation,
    chunks: Iterable[Matrix],
    total: int,
    solver: str | None,
    n_jobs: int | None,
) -> np.ndarray:
    """The scores of the template with each row of each chunk as its weights."""
    lost = []

    def shares() -> Iterator[Matrix]:
        for chunk in chunks:
            scaled, empty = _as_shares(chunk)
            lost.append(empty.sum())
            yield scaled

    batch = shortcut_for(template, "batch")
    if batch is None or (scores := batch(template, shares(), solver)) is None:
        rows = (sp.csr_array(chunk[[i]]) for chunk in shares() for i in range(chunk.shape[0]))
        queries = (template.replace(weights=r.data, Y=template.examples[r.indices]) for r in rows)
        tasks = ((query, solver) for query in queries)
        scores = list(run_tasks(_scores_of, tasks, total, "queries", n_jobs))
    _warn_of_lost_queries(sum(lost))
    return np.vstack(scores)


def _scores_of(problem: RankPropagation, solver: str | None) -> np.ndarray:
    return problem.solve(solver).scores


def _read_sets(Y: Any) -> np.ndarray:
    sets = as_array(Y, "Y", 2)
    refuse_entries(sets, (sets != 0) & (sets != 1), "Y", "Labels must be 0 or 1.")
    return sets.astype(bool)


def _read_strengths(a: Any, b: Any) -> tuple[float, float]:
    if as_number(a, "a") >= as_number(b, "b"):
        raise InputError(f"a={a} must be less than b={b}, or no label would be preferred.")
    return float(a), float(b)


def _check_weights(weights: Matrix, n_examples: int, name: str = "weights") -> None:
    check_nonnegative(weights, name, "Clip cosine similarities at 0.")
    if weights.shape[-1] != n_examples:
        raise InputError(f"A query has {weights.shape[-1]} weights for {n_examples} examples.")


def _checked_chunk(weights: Matrix, start: int, step: int, n_examples: int) -> Matrix:
    name = f"weights[{start}:]" if start else "weights"
    chunk = as_matrix(weights[start : start + step], name)
    _check_weights(chunk, n_examples, name)
    return chunk


def _as_shares(weights: Matrix) -> tuple[Matrix, np.ndarray]:
    """Rows scaled to sum to 1, and a mask of those that were zero and are now even."""
    if sp.issparse(weights):
        sums = weights.sum(axis=1)
        if sums.all():
            return divide_rows(weights, sums), sums == 0
        weights = sp.csr_array(weights).toarray()
    largest = weights.max(axis=1, keepdims=True)
    scaled = np.divide(weights, largest, out=np.ones(weights.shape), where=largest > 0)
    return scaled / scaled.sum(axis=1, keepdims=True), largest[:, 0] == 0


def _warn_of_lost_queries(count: int) -> None:
    if count:
        subject = "A query is" if count == 1 else f"{count:,} queries are"
        warn(f"{subject} similar to no example, so the unweighted mean is used.", UnreachedWarning)
