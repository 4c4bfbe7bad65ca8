"""Choose a search, and make its result exact."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.metrics.pairwise import manhattan_distances

from cvxprop.numerics.structure import divide_rows, with_values
from cvxprop.numerics.threads import thread_count
from cvxprop.support.checks import Matrix, dense, stored_values
from cvxprop.support.errors import import_extra
from cvxprop.support.tasks import progress

METRICS = ("euclidean", "manhattan", "cosine")

_SMALL = 10_000**2  # pairs; up to here a scan is done before the kernel would compile
_TREE_FEATURES = 10
_SPARE_CANDIDATES = 4
_MOST_TIES, _SAMPLE = 200, 2000
_CHUNK = 2**22  # entries of a temporary array
_TIE_BITS = 36  # distances that agree in this many bits are tied, whatever the order of summation
_FEW_ANSWERS = 5000  # take less time than starting threads

Neighbors = tuple[np.ndarray, np.ndarray]


def nearest(
    points: Matrix,
    k: int,
    metric: str,
    queries: Matrix | None = None,
    approximate: bool = False,
    part_of: int = 0,
) -> Neighbors:
    """The distances and indices of each query's `k` nearest points, nearest first.

    Without queries, each point's nearest others. Under the cosine a zero row has no direction, so
    it has no neighbour and is nobody's; a missing neighbour is at infinity. A search that is
    `part_of` one among so many points may use what that has paid for already.
    """
    if queries is not None and sp.issparse(queries) != sp.issparse(points):
        queries = sp.csr_array(queries) if sp.issparse(points) else queries.toarray()  # type: ignore[union-attr]
    if metric != "cosine":
        return _search(points, k, metric, queries, approximate, part_of)
    points, usable = unit_rows(points)
    queries, asked = (None, usable) if queries is None else unit_rows(queries)
    distances, indices = np.full((len(asked), k), np.inf), np.zeros((len(asked), k), dtype=np.intp)
    found = min(k, usable.sum() - (queries is None))
    if found > 0 and asked.any():
        subset = None if queries is None else queries[asked]
        chords, positions = _search(
            points[usable], found, "euclidean", subset, approximate, part_of
        )
        distances[asked, :found] = np.where(chords < 1e-15, 0.0, chords**2 / 2)
        indices[asked, :found] = np.flatnonzero(usable)[positions]
    return distances, indices


def unit_rows(points: Matrix) -> tuple[Matrix, np.ndarray]:
    """The rows scaled to length 1, and a mask of those that are not zero."""

    def divide(matrix: Matrix, by: np.ndarray) -> Matrix:
        if isinstance(matrix, np.ndarray):
            return matrix / np.where(by > 0, by, 1.0)[:, None]
        return divide_rows(matrix, by)

    largest = abs(points).max(axis=1)
    largest = largest.toarray().ravel() if sp.issparse(largest) else largest
    points = divide(points, largest)  # so that no square overflows
    return divide(points, np.sqrt(_squared_norms(points))), largest > 0


def pair_distances(
    left: Matrix, right: Matrix, rows: np.ndarray, columns: np.ndarray, metric: str
) -> np.ndarray:
    """The distance of each `left[row]` from its `right[column]`, from the differences."""
    distances = np.empty(len(rows))
    step = max(1, _CHUNK // 16 * right.shape[0] // max(stored_values(right).size, 1))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        differences = left[rows[part]] - right[columns[part]]
        if metric == "manhattan":
            distances[part] = abs(differences).sum(axis=1)
        else:
            distances[part] = np.sqrt(_squared_norms(differences))
    return distances


def _squared_norms(points: Matrix) -> np.ndarray:
    if isinstance(points, np.ndarray):
        return np.einsum("ij,ij->i", points, points)
    return with_values(points, points.data**2).sum(axis=1)


def _search(
    points: Matrix, k: int, metric: str, queries: Matrix | None, approximate: bool, part_of: int
) -> Neighbors:
    n, features = points.shape
    own = np.arange(n) if queries is None else None
    values = stored_values(points)
    largest = max(values.max(initial=0.0), -values.min(initial=0.0))
    if largest and not 1e-100 < largest < 1e100:  # squares would overflow or vanish
        unit = 2.0 ** (np.frexp(largest)[1] - 1)
        scaled = None if queries is None else queries / unit
        distances, indices = _search(points / unit, k, metric, scaled, approximate, part_of)
        return distances * unit, indices
    asked = points if queries is None else queries
    if max(n * asked.shape[0], part_of**2) > _SMALL:
        if features <= _TREE_FEATURES:
            return _by_tree(dense(points), k, metric, dense(asked), own)
        if approximate:
            return _by_index(dense(points), k, metric, dense(asked), own)
        if metric == "euclidean" and values.size > 0.1 * n * features:
            return _by_kernel(dense(points), k, None if queries is None else dense(queries))
    return _by_scan(points, k, metric, asked, own)


def _by_tree(
    points: np.ndarray, k: int, metric: str, queries: np.ndarray, own: np.ndarray | None
) -> Neighbors:
    count = k + (own is not None)
    kept = _without_crowds(points, count)
    tree = KDTree(points if kept is None else points[kept], balanced_tree=False)
    in_order = own is not None and kept is None  # then near queries run together
    order = tree.indices if in_order else np.arange(len(queries))
    distances, indices = np.empty((len(queries), count)), np.empty((len(queries), count), np.intp)
    workers = thread_count() if len(queries) * count > _FEW_ANSWERS else 1
    distances[order], indices[order] = tree.query(
        queries[order], range(1, count + 1), p=1 + (metric == "euclidean"), workers=workers
    )
    indices = indices if kept is None else kept[indices]
    if own is None:
        return distances, indices
    others = indices != own[:, None]
    others[others.all(axis=1), -1] = False  # among many duplicates, a point may not find itself
    return distances[others].reshape(-1, k), indices[others].reshape(-1, k)


def _without_crowds(points: np.ndarray, count: int) -> np.ndarray | None:
    """The first `count` copies of each row, if rows repeat much. A tree cannot split copies."""
    sample = points[:: len(points) // _SAMPLE + 1]
    if len(
        np.unique(np.einsum("ij,j", sample, np.sqrt(np.arange(sample.shape[1]) + np.pi)))
    ) > 0.99 * len(sample):
        return None
    order = np.lexsort(points.T)
    is_spare = (points[order[count:]] == points[order[:-count]]).all(axis=1)
    return np.sort(np.delete(order, count + np.flatnonzero(is_spare)))


def _by_kernel(points: np.ndarray, k: int, queries: np.ndarray | None) -> Neighbors:
    from cvxprop.numerics.neighbors.blocked import candidates  # imports Numba

    asked, count = points if queries is None else queries, len(points) - (queries is None)
    proposed, others_beyond = candidates(points, min(k + _SPARE_CANDIDATES, count), queries)
    distances, indices = _best_of(asked, points, proposed, k, "euclidean")
    unsure = np.flatnonzero(~(distances[:, -1] <= others_beyond))
    if len(unsure):
        own = unsure if queries is None else None
        distances[unsure], indices[unsure] = _by_scan(points, k, "euclidean", asked[unsure], own)
    return distances, indices


def _by_index(
    points: np.ndarray, k: int, metric: str, queries: np.ndarray, own: np.ndarray | None
) -> Neighbors:
    """Approximate search in a navigable small-world graph."""
    faiss = import_extra("faiss", "ann")
    centre = points.mean(axis=0)
    spread = max(np.ptp(points), np.finfo(float).tiny)
    kind = faiss.METRIC_L1 if metric == "manhattan" else faiss.METRIC_L2
    index = faiss.IndexHNSWFlat(points.shape[1], 16, kind)
    index.hnsw.efSearch = max(32, 2 * k)
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # for this thread only; a parallel build differs from run to run
    try:
        index.add(((points - centre) / spread).astype(np.float32))
    finally:
        faiss.omp_set_num_threads(threads)
    _, proposed = index.search(((queries - centre) / spread).astype(np.float32), k + 1)
    if own is not None:
        proposed[proposed == own[:, None]] = -1
    distances, indices = _best_of(queries, points, proposed, k, metric)
    short = np.flatnonzero(np.isinf(distances[:, -1]))
    if len(short):
        skipped = None if own is None else short
        distances[short], indices[short] = _by_scan(points, k, metric, queries[short], skipped)
    return distances, indices


def _by_scan(
    points: Matrix, k: int, metric: str, queries: Matrix, own: np.ndarray | None
) -> Neighbors:
    """Compare with every point in float64. `own` has the point that each query must skip."""
    n, features = points.shape
    right, left = points, queries
    if isinstance(points, np.ndarray) and metric == "euclidean":
        centre = points.mean(axis=0)
        right, left = points - centre, queries - centre
    right_norms, left_norms = _squared_norms(right), _squared_norms(left)
    transposed = right.T if isinstance(right, np.ndarray) else sp.csr_array(right.T)
    found = []
    for start in progress(range(0, queries.shape[0], max(1, _CHUNK // n)), "neighbours"):
        part = slice(start, start + max(1, _CHUNK // n))
        if metric == "manhattan":
            rough, own_size = manhattan_distances(left[part], right), np.zeros(1)
        else:
            rough, own_size = dense((-2 * left[part]) @ transposed), left_norms[part, None]
            rough += right_norms
            rough += own_size
        if own is not None:
            rough[np.arange(len(rough)), own[part]] = np.inf
        kth = np.partition(rough, k - 1, axis=1)[:, k - 1 : k]
        margin = abs(kth) * 2.0**-_TIE_BITS + 2e-15 * (features + 4) * (own_size + abs(kth))
        close = rough <= kth + margin
        # Of a crowd of true ties, as between documents with no word in common, the first will do.
        crowded = (close.sum(axis=1) > k + _MOST_TIES) & (margin < 1e-8 * kth).ravel()
        tied = close[crowded] & (rough[crowded] >= (kth - margin)[crowded])
        close[crowded] &= ~tied | (tied.cumsum(axis=1) <= k + _MOST_TIES)
        found.append(_best_of(queries[part], points, _marked_columns(close), k, metric))
    return np.vstack([pair[0] for pair in found]), np.vstack([pair[1] for pair in found])


def _marked_columns(mask: np.ndarray) -> np.ndarray:
    """The marked columns of each row, padded with -1."""
    counts = mask.sum(axis=1)
    columns = np.full((len(mask), counts.max()), -1)
    columns[np.arange(counts.max()) < counts[:, None]] = np.flatnonzero(mask) % mask.shape[1]
    return columns


def _best_of(
    queries: Matrix, points: Matrix, proposed: np.ndarray, k: int, metric: str
) -> Neighbors:
    """The `k` nearest of each row's candidates (-1 is none), with ties going to the lower index."""
    real = proposed >= 0
    distances = np.full(proposed.shape, np.inf)
    distances[real] = pair_distances(queries, points, np.nonzero(real)[0], proposed[real], metric)
    fraction, exponent = np.frexp(distances)
    rounded = np.ldexp(np.round(fraction * 2.0**_TIE_BITS), exponent - _TIE_BITS)
    best = np.lexsort((proposed, rounded), axis=1)[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(proposed, best, 1)
