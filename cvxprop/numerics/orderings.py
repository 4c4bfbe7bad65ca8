"""Sums and maxima over all the orderings of some items, by a recursion over subsets.

An ordering *agrees* with a ranker on each pair that both put in the same strict order. Placing an
item next adds the pairs of it and the items still to come, whatever the order of those before it.
So the orderings are the paths from the empty set through the subsets, one item at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.special import comb
from scipy.stats import rankdata

from cvxprop.numerics.threads import ThreadPool

_CHUNK = 2**21  # entries that one thread keeps for its pass back


@dataclass(frozen=True)
class _Layer:
    """The subsets of one size, as rows of `items`, and the `parents` that lack each of those."""

    items: np.ndarray
    parents: np.ndarray
    to_parents: sp.csr_array


@lru_cache(2)
def _layers(n_items: int, top: int) -> list[_Layer]:
    def positions(subsets: np.ndarray) -> np.ndarray:  # in the combinatorial number system
        return comb(subsets, np.arange(subsets.shape[1]) + 1).sum(axis=1).round().astype(np.intp)

    layers = []
    for size in range(1, top + 1):
        items = np.array(list(combinations(range(n_items), size)))
        items = items[np.argsort(positions(items))]
        parents = np.column_stack([positions(np.delete(items, a, axis=1)) for a in range(size)])
        links = (np.ones(parents.size), (parents.ravel(), np.arange(parents.size)))
        layers.append(_Layer(items, parents, sp.csr_array(links)))
    return layers


class Orderings:
    """Those that put `top` items in order above the rest. `ranks` is cases x rankers x items."""

    def __init__(self, ranks: np.ndarray, top: int) -> None:
        cases, rankers, n_items = ranks.shape
        self._layers, self._top = _layers(n_items, top), top
        # Cases come last, so that each look-up moves a run of them.
        self._ranks = np.moveaxis(ranks, 0, -1).astype(np.int16, order="C")
        self._below = (n_items - rankdata(self._ranks, "max", axis=1)).astype(np.int16)
        step = max(1, _CHUNK // (rankers * sum(layer.items.size for layer in self._layers)))
        self._chunks = [(slice(start, start + step),) for start in range(0, cases, step)]

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of `exp(weights . agreements)`: each case's log sum and mean, and all the covariance."""
        if len(self._chunks) == 1:
            return self._moments(*self._chunks[0], weights)
        with ThreadPool() as pool:
            logs, means, spreads = zip(*pool.run(self._moments, self._chunks, weights), strict=True)
        return np.concatenate(logs), np.vstack(means), np.sum(spreads, axis=0)

    def best(self, weights: np.ndarray) -> np.ndarray:
        """For each case, the ranks of the items that make `weights . agreements` largest."""
        return np.vstack([self._best(cases, weights) for (cases,) in self._chunks])

    def _agreements(self, cases: slice) -> Iterator[tuple[_Layer, np.ndarray]]:
        """What each item of each subset adds as its last: rankers x subsets x items x cases."""
        ranks, added = self._ranks[..., cases], self._below[:, :, None, cases]
        yield self._layers[0], added
        for layer in self._layers[1:]:
            # It adds what it does in the subset without one other item, but for that pair.
            size = layer.items.shape[1]
            other, place = [size - 1] * (size - 1) + [0], np.r_[: size - 1, size - 2]
            earlier = added.reshape(len(ranks), -1, added.shape[-1])
            added = earlier.take(layer.parents[:, other] * (size - 1) + place, axis=1)
            added -= ranks.take(layer.items, axis=1) < ranks.take(layer.items[:, other], axis=1)
            yield layer, added

    def _moments(self, cases: slice, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        count = self._ranks[..., cases].shape[-1]
        logs, means = np.zeros((1, count)), np.zeros((len(weights), 1, count))
        passed: list[tuple[sp.csr_array | None, np.ndarray, np.ndarray]] = []
        for layer, added in self._agreements(cases):
            totals = added.astype(float)
            logits = logs[layer.parents] + np.einsum("j,jsic->sic", weights, totals)
            totals += means.take(layer.parents, axis=1)
            logs, means, chances = _merged(logits, totals)
            passed.append((layer.to_parents, chances, totals))
        logs, means, chances = _merged(logs[None], totals := means[:, None].copy())
        passed.append((None, chances, totals))

        # By the law of total variance, each merge adds its own spread times its chance.
        reach, covariance = np.ones((1, count)), np.zeros((len(weights),) * 2)
        for to_parents, chances, deviations in reversed(passed):
            chances *= reach[:, None]
            flat = deviations.reshape(len(weights), -1)
            covariance += np.einsum("in,jn->ij", flat * chances.ravel(), flat)
            reach = chances[0] if to_parents is None else to_parents @ chances.reshape(-1, count)
        return logs[0], means[:, 0].T, covariance

    def _best(self, cases: slice, weights: np.ndarray) -> np.ndarray:
        _, n_items, count = self._ranks[..., cases].shape
        values, choices = np.zeros((1, count)), []
        for layer, added in self._agreements(cases):
            options = values[layer.parents] + np.einsum("j,jsic->sic", weights, added)
            # Of equals, the item with the highest number goes last.
            choices.append(options.shape[1] - 1 - options[:, ::-1].argmax(axis=1))
            values = options.max(axis=1)
        subset, each = values.argmax(axis=0), np.arange(count)
        ranks = np.full((count, n_items), self._top)
        for rank in reversed(range(self._top)):
            layer, last = self._layers[rank], choices[rank][subset, each]
            ranks[each, layer.items[subset, last]], subset = rank, layer.parents[subset, last]
        return ranks


def _merged(logits: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the ways into each subset: the log sum, mean and chances. It centres `totals`."""
    largest = logits.max(axis=1)
    chances = np.exp(logits - largest[:, None])
    sums = np.einsum("sic->sc", chances)
    chances /= sums[:, None]
    means = np.einsum("sic,jsic->jsc", chances, totals)
    totals -= means[:, :, None]
    return largest + np.log(sums), means, chances
