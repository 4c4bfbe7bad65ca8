"""Places in the plane for the nodes of a graph."""

import numpy as np
import scipy.sparse as sp
from sklearn.manifold import TSNE

from cvxprop.numerics.structure import divide_rows

_BY_SPRINGS = 150
_FINE_UP_TO, _MOST_NODES = 500, 5000
_SKETCH = 64
_SMOOTHING_STEPS = 10


def embed(weights: sp.csr_array, keep: np.ndarray) -> np.ndarray:
    """An `n x 2` layout. A large graph is sampled, favouring `keep`; the other rows are NaN."""
    n, generator = weights.shape[0], np.random.default_rng(0)
    if n <= _BY_SPRINGS:
        import networkx

        graph = networkx.from_scipy_sparse_array(weights.sign())
        return np.array(list(networkx.spring_layout(graph, iterations=200, seed=0).values()))
    # Random values, smoothed along the edges, keep the distances between the nodes' random walks.
    walk, sketch = divide_rows(weights, weights.sum(axis=1)), generator.normal(size=(n, _SKETCH))
    for _ in range(_SMOOTHING_STEPS):
        sketch = (sketch + walk @ sketch) / 2
    sketch /= np.linalg.norm(sketch, axis=1, keepdims=True)
    shown = np.argsort(generator.random(n) - keep * (keep.sum() < _MOST_NODES / 2))[:_MOST_NODES]
    layout = np.full((n, 2), np.nan)
    coarse = {"angle": 0.9, "max_iter": 400} if n > _FINE_UP_TO else {"max_iter": 500}
    tsne = TSNE(perplexity=min(40, n // 4), random_state=0, **coarse)
    layout[shown] = tsne.fit_transform(sketch[shown])
    return layout
