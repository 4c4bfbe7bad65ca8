"""Nodes whose best scores are equal, as far as the solver's accuracy can tell."""

import math

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics import conjugate_gradients
from cvxprop.numerics.blocks import WIDEST, row_batches
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.laplacian.system import SMALL
from cvxprop.numerics.structure import Structure

_BY_CHANCE = 1e-5  # a lead below this, over the number of nodes, is hardly ever a real one
_LADDER = 10.0 ** -np.arange(3, 10)
_UNCERTIFIED = 10  # small leads that it takes to suspect noise, where no accuracy is known
_LEAK, _QUICK_TO_FACTOR = 1e-6, 300


def best_classes(scores: np.ndarray, rows: np.ndarray, accuracy: float) -> np.ndarray:
    """A mask of the scores that equal their row's largest, in the `rows` where there are several.

    An inexact solver leaves noise on a tie. That shows as many leads below its relative `accuracy`,
    with few just above them.
    """
    best = np.zeros(scores.shape, dtype=bool)
    size = max(scores.max(), -scores.min())
    tops = _row_maxima(scores)[:, None]
    near_top = scores >= tops - 10 * _LADDER[0] * size
    close = np.flatnonzero(rows & (np.einsum("ij->i", near_top, dtype=np.int32) > 1))
    if not len(close):
        return best
    seconds = [
        np.partition(scores[part], -2, axis=1)[:, -2].copy() for part in row_batches(close, scores)
    ]
    leads = tops[close, 0] - np.concatenate(seconds)
    noise = 0.0
    for level in size * _LADDER[accuracy >= _LADDER][::-1]:
        below = np.count_nonzero(leads <= level)
        above = np.count_nonzero(leads <= 10 * level) - below
        if below > 3 * above + _UNCERTIFIED * math.isinf(accuracy):
            noise = level
    # Scores with signs cancel, where others fade.
    sizes = tops[close, 0].clip(-scores.min())
    margins = np.maximum(noise, _BY_CHANCE / len(scores) * sizes)
    tied, reach = close[leads <= margins], np.zeros(tops.shape)
    reach[close, 0] = margins
    for part in row_batches(tied, scores):
        best[part] = tops[part] - scores[part] <= reach[part]
    return best


def accuracy_of(bound: float, kind: str, unit: float) -> float:
    """About how far off a score may be, given a certificate. A gap is of second order in that."""
    return bound / (unit or 1.0) if kind == "error" else math.sqrt(bound / (unit or 1.0))


def neighbours_votes(weights: sp.csr_array, codes: np.ndarray, best: np.ndarray) -> np.ndarray:
    """For each tied node, the chance that a walk from it meets each class of untied node first."""
    tied, votes = np.einsum("ij->i", best), np.zeros(best.shape, np.float16)
    nodes = np.flatnonzero(tied | (weights @ tied > 0))
    around = Structure(
        weights if len(nodes) == len(tied) else sp.csr_array(weights[nodes][:, nodes])
    )
    free, voters = tied[nodes] & (around.degrees > 0), np.flatnonzero(~tied[nodes])
    walk = DirichletProblem(around, ~free, _LEAK * around.degrees * free)
    is_slow = len(nodes) <= SMALL and around.separator_sizes.max() > _QUICK_TO_FACTOR
    met = np.unique(codes[nodes[voters]])
    for classes in np.array_split(met, len(met) // WIDEST + 1) if len(met) else ():
        known = np.zeros((len(nodes), len(classes)))
        known[voters] = codes[nodes[voters], None] == classes
        if is_slow:
            known[free] = _harmonic_by_products(around, free, known)
        else:
            known = walk.minimize(1e-5, known).x
        # Rounded, so that noise does not decide where the neighbours are tied too.
        votes[nodes[:, None], classes] = known.round(3)
    return votes


def _harmonic_by_products(graph: Structure, free: np.ndarray, known: np.ndarray) -> np.ndarray:
    """On a small graph that is slow to factor. It needs no certificate, and waits for no kernel."""
    roots, links = np.sqrt(graph.degrees[free])[:, None], graph.weights[free]
    S = sp.csr_array(links[:, free] / roots / roots.T)
    sources = links @ known / roots
    targets = np.full(known.shape[1], 1e-6 * sources.max())
    return conjugate_gradients.solve(lambda P, _: (1 + _LEAK) * P - S @ P, sources, targets) / roots


def _row_maxima(scores: np.ndarray) -> np.ndarray:
    """Several times as fast as `max(axis=1)` on few columns."""
    return np.take_along_axis(scores, scores.argmax(axis=1)[:, None], axis=1)[:, 0]
