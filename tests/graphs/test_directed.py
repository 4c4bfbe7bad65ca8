import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import rel_entr
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import cvxprop as cx
from cvxprop.estimators import DirectedTextClassifier

COUNTS = np.random.default_rng(0).poisson(0.7, (12, 9)) * (np.arange(9) < 8)


@pytest.mark.parametrize("n", [30, 900])
def test_the_walk_graph_with_dead_ends_loops_and_duplicate_arcs(n):
    arcs = np.random.default_rng(0).integers(n - 1, size=(2, 2 * n))
    A = sp.coo_array((np.ones(2 * n + 1), np.c_[arcs, arcs[:, 0]]), shape=(n, n))
    links = A.toarray() * (1 - np.eye(n))
    pi = nx.pagerank(nx.DiGraph(links), 0.9, tol=1e-14, max_iter=1000)
    flow = np.array(list(pi.values()))[:, None] * links / links.sum(axis=1, keepdims=True).clip(1)
    found = cx.walk_graph(A, teleport=0.1).weights.toarray()
    np.testing.assert_allclose(found, (flow + flow.T) / 2, rtol=1e-7)


@pytest.mark.parametrize("n", [4, 3000])
def test_a_periodic_walk(n):
    graph = cx.walk_graph(nx.cycle_graph(n, nx.DiGraph), teleport=0)
    np.testing.assert_allclose(graph.edge_weights, 1 / (2 * n))


def test_no_teleport_needs_strong_connection():
    with pytest.raises(cx.InputError, match="strongly connected"):
        cx.walk_graph([[0, 1], [0, 0]], teleport=0)


def test_similarities_follow_their_definitions():
    p = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    q = 0.8 * p + 0.2 * COUNTS.sum(axis=0) / COUNTS.sum()
    expected = np.exp(-2 * rel_entr(p[:, None], q[None]).sum(axis=2))
    np.testing.assert_allclose(cx.kl_similarity(COUNTS, scale=2, smoothing=0.2), expected)
    shared = COUNTS[1] * (COUNTS[0] > 0)
    cosine = COUNTS[0] @ shared / np.linalg.norm(COUNTS[0]) / np.linalg.norm(shared)
    assert cx.asymmetric_cosine(sp.csr_matrix(COUNTS))[0, 1] == pytest.approx(cosine)


@pytest.mark.parametrize("similarity", [cx.kl_similarity, cx.asymmetric_cosine])
def test_strongest_links_empty_documents_and_negative_counts(similarity):
    counts = np.vstack([COUNTS, np.zeros(9)])
    full, kept = similarity(counts), similarity(counts, k=3).toarray()
    assert not full[-1].any()
    assert not full[:, -1].any()
    np.fill_diagonal(full, 0)
    np.testing.assert_allclose(np.sort(kept)[:, -3:], np.sort(full)[:, -3:])
    assert np.count_nonzero(kept) == 36
    with pytest.raises(cx.InputError, match="Negative"):
        similarity(-counts)


def test_the_similarity_graph_of_cosines_is_the_knn_graph():
    X = np.random.default_rng(0).normal(size=(30, 4))
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    expected = cx.knn_graph(X, 20, metric="cosine", weights="similarity").weights.toarray()
    np.testing.assert_allclose(cx.similarity_graph(unit @ unit.T).weights.toarray(), expected)


@pytest.mark.parametrize("similarity", ["kl", "cosine"])
def test_text_in_a_pipeline(similarity):
    generator, topics = np.random.default_rng(0), np.arange(45) % 3
    words = np.array([f"word{i}" for i in range(30)])
    texts = [" ".join(words[(10 * t + generator.integers(12, size=15)) % 30]) for t in topics]
    classifier = DirectedTextClassifier(similarity=similarity, n_neighbors=8, n_components=10)
    model = make_pipeline(CountVectorizer(), classifier)
    with pytest.warns(cx.UnreachedWarning, match="1 of 46"):
        model.fit([*texts, ""], [*topics[:6], *[-1] * 40])
    np.testing.assert_array_equal(classifier.transduction_[:45], topics)
    assert model.predict(["word14 word15 word16 unheard"]).tolist() == [1]
    np.testing.assert_allclose(model.predict_proba(["unheard"]), 1 / 3)
