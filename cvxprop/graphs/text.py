"""Term weights, and directed similarities between documents, from their term counts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.numerics.selection import strongest
from cvxprop.numerics.structure import divide_rows, entry_rows, with_values
from cvxprop.support.checks import Matrix, as_count, as_matrix, as_number, check_nonnegative
from cvxprop.support.memory import require_memory
from cvxprop.support.tasks import progress

# From the counts of some documents to their dense similarities with a corpus.
Measure = Callable[[sp.csr_array], np.ndarray]
_CHUNK = 2**22


def okapi_weights(counts: Any, *, k1: float = 1.2, b: float = 0.75) -> Any:
    """Weigh the terms of documents by Okapi BM25, for a graph of the documents.

    A term that a document has `f` times, and that `n_t` of the `n` documents have, gets::

        log(1 + (n - n_t + 0.5) / (n_t + 0.5))
            * f (k1 + 1) / (f + k1 (1 - b + b length / mean length))

    Parameters
    ----------
    counts : array-like or sparse matrix of shape (n_documents, n_terms)
        The term counts, such as scikit-learn's `CountVectorizer` gives.
    k1 : float, default=1.2
        How slowly the repeats of a term stop counting.
    b : float, default=0.75
        How much a long document's counts are discounted, from 0 to 1.

    Returns
    -------
    ndarray, csr_array or DataFrame
        The weights, none of them negative, in the form of `counts` and with its names.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007.
    See section 3.2.2.

    Examples
    --------
    >>> cx.okapi_weights([[1, 0], [1, 3]]).round(2)
    array([[0.24, 0.  ],
           [0.15, 0.97]])

    They are features, and not a graph. As an estimator's `graph=`, pass a function such as:

    >>> okapi_graph = lambda counts: cx.knn_graph(cx.okapi_weights(counts), metric="cosine")
    """
    corpus = read_counts(counts, "counts")
    k1, b = as_number(k1, "k1", closed="["), as_number(b, "b", 0, 1, closed="[]")
    lengths, having = corpus.sum(axis=1), np.bincount(corpus.indices)[corpus.indices]
    rarity = np.log1p((len(lengths) - having + 0.5) / (having + 0.5))
    damping = k1 * (1 - b + b * lengths[entry_rows(corpus)] / lengths.mean())
    weights = with_values(corpus, rarity * corpus.data * (k1 + 1) / (corpus.data + damping))
    if isinstance(counts, pd.DataFrame):
        return pd.DataFrame(weights.toarray(), counts.index, counts.columns)
    return weights if sp.issparse(counts) else weights.toarray()


def kl_similarity(
    counts: Any, *, scale: float = 1.0, smoothing: float = 0.1, k: int | None = None
) -> Matrix:
    """Measure the directed similarity of documents by the divergence of their term frequencies.

    The similarity of `i` to `j` is `exp(-scale * KL(p_i || q_j))`. `p` holds each document's term
    frequencies, and `q_j` is `p_j` mixed with those of the corpus. An empty document is similar to
    nothing.

    Parameters
    ----------
    counts : array-like or sparse matrix of shape (n_documents, n_terms)
        The term counts, such as scikit-learn's `CountVectorizer` gives.
    scale : float, default=1.0
        The factor on the divergence. A larger one favours the closest documents more.
    smoothing : float, default=0.1
        The corpus's share in `q`, above 0 and at most 1. It keeps the divergence finite.
    k : int, optional
        The number of most similar other documents that each row keeps. By default all are kept.

    Returns
    -------
    ndarray or csr_array of shape (n_documents, n_documents)
        The similarity of each row's document to each column's, for `walk_graph` or
        `similarity_graph`. It is sparse if `k` is given.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007.
    See equation 5.6, which has no smoothing.

    Examples
    --------
    >>> cx.kl_similarity([[1, 0], [1, 1]]).round(2)
    array([[0.97, 0.52],
           [0.36, 1.  ]])
    """
    corpus = read_counts(counts, "counts")
    return similarities(kl_measure(corpus, scale, smoothing), corpus, k)


def asymmetric_cosine(counts: Any, *, k: int | None = None) -> Matrix:
    """Measure the directed similarity of documents by a cosine over the first one's words.

    The similarity of `i` to `j` is the cosine of their counts over the words of `i` alone. It is 0
    if they share none.

    Parameters
    ----------
    counts : array-like or sparse matrix of shape (n_documents, n_terms)
        The term counts, such as scikit-learn's `CountVectorizer` gives.
    k : int, optional
        The number of most similar other documents that each row keeps. By default all are kept.

    Returns
    -------
    ndarray or csr_array of shape (n_documents, n_documents)
        The similarity of each row's document to each column's, for `walk_graph` or
        `similarity_graph`. It is sparse if `k` is given.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007.
    See equation 5.7.

    Examples
    --------
    >>> cx.asymmetric_cosine([[1, 0], [1, 1]]).round(2)
    array([[1.  , 1.  ],
           [0.71, 1.  ]])
    """
    corpus = read_counts(counts, "counts")
    return similarities(cosine_measure(corpus), corpus, k)


def read_counts(counts: Any, name: str) -> sp.csr_array:
    """A checked CSR copy of a documents x terms matrix."""
    matrix = as_matrix(counts, name)
    check_nonnegative(matrix, name, "Pass term counts, such as CountVectorizer gives.")
    return sp.csr_array(matrix)


def _frequencies(counts: sp.csr_array) -> sp.csr_array:
    return divide_rows(counts, counts.sum(axis=1))


def kl_measure(corpus: sp.csr_array, scale: float, smoothing: float) -> Measure:
    """The KL similarity to a corpus. Words that it never uses are ignored."""
    scale = as_number(scale, "scale")
    smoothing = as_number(smoothing, "smoothing", 0, 1, closed="]")
    totals = corpus.sum(axis=0)
    seen, has_words = totals > 0, corpus.sum(axis=1) > 0
    floor, own = smoothing * totals[seen] / totals.sum(), _frequencies(corpus[:, seen])
    # log q = log floor + lift, and the lift is zero wherever the document lacks the word.
    lift = with_values(own, np.log1p((1 - smoothing) * own.data / floor[own.indices])).T.tocsr()

    def measure(documents: sp.csr_array) -> np.ndarray:
        p = _frequencies(documents[:, seen])
        from_floor = with_values(p, p.data * np.log(p.data / floor[p.indices])).sum(axis=1)
        divergence = (from_floor[:, None] - (p @ lift).toarray()).clip(0)
        return np.exp(-scale * divergence) * np.outer(p.sum(axis=1) > 0, has_words)

    return measure


def cosine_measure(corpus: sp.csr_array) -> Measure:
    """The asymmetric cosine with a corpus."""
    by_word = _frequencies(corpus).T.tocsr()
    squares = by_word.power(2)

    def measure(documents: sp.csr_array) -> np.ndarray:
        p = _frequencies(documents)
        lengths = np.sqrt(p.power(2).sum(axis=1)[:, None] * (p.sign() @ squares).toarray())
        return np.divide((p @ by_word).toarray(), lengths, out=lengths, where=lengths > 0)

    return measure


def similarities(
    measure: Measure, corpus: sp.csr_array, k: int | None, queries: sp.csr_array | None = None
) -> Matrix:
    """The measure of the queries, or of the corpus itself, a chunk of rows at a time."""
    documents = corpus if queries is None else queries
    n, step = corpus.shape[0], max(1, _CHUNK // corpus.shape[0])
    if k is None:
        require_memory(16 * n**2, f"All similarities of {n:,} documents", "Pass k=.")
    parts = []
    for start in progress(range(0, documents.shape[0], step), "similarities"):
        part = measure(documents[start : start + step])
        if k is not None and queries is None:
            np.fill_diagonal(part[:, start:], 0.0)
        parts.append(part if k is None else strongest(part, as_count(k, "k")))
    return np.vstack(parts) if k is None else sp.vstack(parts, format="csr")
