"""Places in the plane for the nodes of a graph."""

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from cvxprop.numerics.structure import divide_rows

_BY_SPRINGS = 150
_MOST_NODES = 5000
_SKETCH = 64
_SMOOTHING_STEPS = 10
_NEIGHBOURS, _STRANGERS, _STEPS = 12, 8, 300


def embed(weights: sp.csr_array, keep: np.ndarray) -> np.ndarray:
    """An `n x 2` layout. A large graph is sampled, favouring `keep`; the other rows are NaN."""
    n, generator = weights.shape[0], np.random.default_rng(0)
    if n <= _BY_SPRINGS:
        import networkx

        graph = networkx.from_scipy_sparse_array(weights.sign())
        return np.array(list(networkx.spring_layout(graph, iterations=200, seed=0).values()))
    # Random values, smoothed along the edges, keep the distances between the nodes' random walks.
    steps = int(_SMOOTHING_STEPS * np.clip(n / _MOST_NODES, 1, 6))  # a sample's are further apart
    sketch = _smoothed(weights, generator.standard_normal((n, _SKETCH), np.float32), steps)
    sketch /= np.linalg.norm(sketch, axis=1, keepdims=True)
    shown = np.argsort(generator.random(n) - keep * (keep.sum() < _MOST_NODES / 2))[:_MOST_NODES]
    layout = np.full((n, 2), np.nan)
    layout[shown] = _neighbour_embedding(sketch[shown], generator)
    return layout


def _smoothed(weights: sp.csr_array, values: np.ndarray, steps: int) -> np.ndarray:
    walk = divide_rows(weights, weights.sum(axis=1)).astype(values.dtype)
    for _ in range(steps):
        values = (values + walk @ values) / 2
    return values


def _neighbour_embedding(points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Neighbours attract and random pairs repel, as in UMAP. A place is a complex number."""
    n, near = len(points), NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points)
    links = sp.csr_array(near.kneighbors_graph())
    first, second = (links := links + links.T).nonzero()
    starts, counts = np.searchsorted(first, np.arange(n)), np.bincount(first)
    # It starts near the spectral layout, which is not folded over.
    start = PCA(2, random_state=0).fit_transform(_smoothed(links, points[:, :16], _STEPS))
    start = 5 * start / start.std(axis=0).clip(1e-30) + 0.1 * generator.normal(size=(n, 2))
    z = (start @ [1, 1j]).astype(np.complex64)
    for left in np.linspace(1, 0, _STEPS, dtype=np.float32):
        apart = z[second] - z.repeat(counts)
        pull = np.add.reduceat(apart * (1 / (1 + np.abs(apart) ** 2)), starts)
        apart = z - z[generator.integers(n, size=(_STRANGERS, n))]
        squares = np.abs(apart) ** 2
        push = np.sum(apart * (1 / ((0.05 + squares) * (1 + squares))), axis=0)
        z += (left * 3 / counts.astype(np.float32)) * (pull + 8 * push)
    return np.column_stack([z.real, z.imag])
