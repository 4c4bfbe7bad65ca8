"""The one table of problems that drives every solver, and the small inputs the tests share."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import cvxpy as cp
import joblib
import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

import cvxprop as cx
import problems.b_matching
import problems.balanced_cut
import problems.cranking
import problems.expert_mixture
import problems.harmonic
import problems.lead
import problems.local_global
import problems.locally_linear
import problems.min_cut
import problems.ordinal_svm
import problems.poisson
import problems.propagation
import problems.rank_l1
import problems.rank_l2_sdp
import problems.ranking_svm
import problems.relation
import problems.sgt
import problems.stack
import problems.values


def path(n, weights=1.0):
    links = np.broadcast_to(weights, n - 1).astype(float)
    return sp.csr_array(sp.diags_array([links, links], offsets=[1, -1]))


def ends(n, first=0, last=1):
    return [first, *[-1] * (n - 2), last]


def blobs(n=40, classes=3, labels=2, seed=0, spread=1.5, features=2):
    """Points, labels of which only the first few of each class are known, and the truth."""
    generator = np.random.default_rng(seed)
    truth = np.arange(n) % classes
    angles = 2 * np.pi * truth / classes
    X = generator.normal(size=(n, features))
    X[:, :2] += spread * np.c_[np.cos(angles), np.sin(angles)]
    return X, np.where(np.arange(n) < classes * labels, truth, -1), truth


def labelled_graph(n=40, classes=3, seed=0, k=6):
    X, y, _ = blobs(n, classes, seed=seed)
    return cx.knn_graph(X, k), y


def islands():
    """A labelled path, a pair without labels, and two isolated nodes, one of them labelled."""
    W = sp.block_diag([path(5, [1, 2, 3, 4]), path(2), sp.csr_array((2, 2))])
    return cx.Graph(W), [0, -1, -1, 1, -1, -1, -1, -1, 1]


def dense(problem):
    return problem.graph.weights.toarray()


@dataclass(frozen=True)
class Case:
    """How to make a problem, and its second statement from the problem book."""

    make: Callable
    book: Callable | None = None
    unique: bool = True
    tol: float = 1e-6
    unit: float = 1.0  # of `x`


def harmonic_book(p):
    return problems.harmonic.build(dense(p), p.targets)


def local_global_book(p):
    return problems.local_global.build(dense(p), p.targets, p.alpha)


SETS = np.array(
    [[1, 1, 0, 0], [0, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 1]]
)
WEIGHTS = np.array([3.0, 2, 1, 1, 0.5, 0])


def rank_case(book, **arguments):
    return Case(
        lambda: cx.RankPropagation(WEIGHTS, SETS, b=4.0, **arguments),
        lambda p: book.build(WEIGHTS, SETS, b=4.0),
        unique=arguments["loss"] == "l1",
    )


def sgt_case(**arguments):
    def book(p):
        return problems.sgt.build(dense(p), p.targets @ [-1, 1], p.c, p.n_components)

    graph, y = labelled_graph(24, 2)
    y[4] = 0
    return Case(lambda: cx.SGT(graph, y, c=100.0, **arguments), book)


def votes(n=30, graphs=3, seed=0, labels=6):
    """Predictions that get worse from graph to graph, partial labels, and the truth."""
    truth = np.arange(n) % 2
    noise = np.random.default_rng(seed).normal(size=(n, graphs))
    U = np.tanh(np.outer(2 * truth - 1, np.linspace(1.5, 0, graphs)) + noise)
    return U, np.where(np.arange(n) < labels, truth, -1), truth


def lead():
    U, y, truth = votes()
    return cx.LEAD(U, y, baseline=truth, c2=0.1)


def svm_step_book(_):
    p = lead()
    return problems.lead.build(p.predictions, p.signs, c2=p.c2, yhat=np.resize([1, 1, -1], 24))


RANKS = np.arange(24) % 4
RANKED = np.random.default_rng(0).normal(size=(24, 3)) + np.outer(RANKS, [4, 1, 0])
PAIRS = [(i, j) for i in range(8) for j in range(8, 16) if (i + j) % 3]


def ordinal_case(ranks, **arguments):
    return Case(
        lambda: cx.OrdinalSVM(RANKED, ranks, **arguments),
        lambda p: problems.ordinal_svm.build(RANKED, ranks, p.c, p.margin),
    )


def loss_case(tol=1e-4, graph=labelled_graph, unique=True, **arguments):
    def book(p):
        options = (p.edge_loss, p.label_loss, p.label_weight, p.normalized, p.fit, p.bounds)
        return problems.propagation.build(dense(p), p.targets, *options)

    has_book = graph is labelled_graph
    return Case(
        lambda: cx.Propagation(*graph(), **arguments), book if has_book else None, unique, tol
    )


def squared_error(F, Y):
    return cp.square(F - Y)


def relation(shape, whole_rows=False, seed=0):
    """Sparse similarities, and values of which about a third are observed."""
    generator = np.random.default_rng(seed)
    links = [generator.random((n, n)) ** 4 * (generator.random((n, n)) < 0.5) for n in shape]
    similarities = [S + S.T + path(len(S)).toarray() for S in links]
    values = generator.normal(size=shape)
    hidden = np.arange(shape[0]) > 2 if whole_rows else generator.random(shape) < 0.7
    values[hidden] = np.nan
    return similarities, values


def relation_case(shape, whole_rows=False, n_components=None):
    inputs = relation(shape, whole_rows)
    return Case(
        lambda: cx.RelationPropagation(*inputs, n_components=n_components),
        lambda _: problems.relation.build(*inputs, n_components),
    )


def measurements(columns=None, ragged=False):
    """Values of which a third are known, on the nodes of `labelled_graph`."""
    generator = np.random.default_rng(0)
    v = 20 + 5 * generator.normal(size=(40, columns) if columns else 40)
    v[generator.random(v.shape if ragged else 40) < 0.67] = np.nan
    return v


def soft_labels():
    P = np.random.default_rng(0).dirichlet([1, 1, 1], 40)
    P[10:] = np.nan
    return cx.SoftLabels(P)


def values_case(v, weights=None, phi=None):
    def make():
        graph, y = labelled_graph()[0], cx.Values(v)
        fit = {} if weights is None else {"label_loss": squared_error, "label_weight": weights}
        if not (fit or phi):
            return cx.Harmonic(graph, y)
        return cx.Propagation(graph, y, edge_loss=phi or cp.square, **fit)

    def book(p):
        return problems.values.build(dense(p), v, weights, phi or cp.square)

    return Case(make, book, phi is None, 1e-6 if phi is None else 1e-4, np.nanmax(v) - np.nanmin(v))


def with_targets(method, y, book):
    return Case(lambda: method(labelled_graph()[0], y), book)


def held_out_scores():
    """Four learners, from good to harmful, and the labels of their rows."""
    y = np.arange(20) % 3
    noise = np.random.default_rng(0).normal(size=(4, 20, 3))
    return noise + np.multiply.outer([2, 1, 0, -3], np.eye(3)[y]), y


def balanced_cut():
    X, y, _ = blobs(30, spread=2.5)
    return cx.BalancedCut(cx.knn_graph(X, 6), y, class_sizes=[9, 10, 11])


def balanced_cut_book(p):
    return problems.balanced_cut.build(dense(p), p.targets, p.class_sizes, p.solve().x)


def noisy_rankings(cases=12, items=4, seed=0, steps=None):
    """Three rankers, from good to harmful, and the truth. Scores in few `steps` give ties."""
    generator = np.random.default_rng(seed)
    merit = generator.normal(size=(cases, 1, items))
    scores = merit * [[1.5], [0.5], [-0.5], [9]] + generator.normal(size=(cases, 4, items))
    scores = (
        scores if steps is None else (steps * scores / scores.std(axis=(0, 2))[:, None]).round()
    )
    ranks = rankdata(-scores, "min", axis=-1) - 1
    return ranks[:, :3], ranks[:, 3]


def cranking_case(steps=None, **arguments):
    inputs = noisy_rankings(steps=steps)
    return Case(
        lambda: cx.CRanking(*inputs, **arguments),
        lambda _: problems.cranking.build(*inputs, **arguments),
    )


def experts(documents=36, seed=0):
    """Three experts' scores, preferred pairs, and each document's query."""
    generator = np.random.default_rng(seed)
    merit, queries = generator.normal(size=documents), np.arange(documents) % 3
    scores = np.outer(merit, [1, 0.5, -0.2]) + generator.normal(size=(documents, 3))
    pairs = np.argwhere((merit[:, None] > merit) & (queries[:, None] == queries))
    return scores * (1 + 2 * queries[:, None]), pairs, queries


def per_query_mixture():
    scores, pairs, queries = experts()
    return cx.ExpertMixture(scores, pairs, queries=queries)


POINTS = blobs(20, features=5)[0]
NODE_WEIGHTS = np.resize([0.1, 3.0, 0.0, 1.0], 40)
ISLAND_VALUES = cx.Values([3.5, None, None, -2, None, None, None, None, 8])

CASES = {
    "cranking": cranking_case(),
    "cranking-ties": cranking_case(1, ridge=0.5),
    "cranking-top": cranking_case(1, top=2),
    "experts": Case(
        lambda: cx.ExpertMixture(*experts()[:2]),
        lambda _: problems.expert_mixture.build(*experts()[:2]),
    ),
    "experts-per-query": Case(per_query_mixture),
    "experts-step": Case(lambda: per_query_mixture().step([0.0, 0.1, 0.3])),
    "b-matching": Case(
        lambda: cx.BMatching(POINTS, 7), lambda _: problems.b_matching.build(POINTS, 7), False
    ),
    "locally-linear": Case(
        lambda: cx.LocallyLinear(POINTS, 4), lambda _: problems.locally_linear.build(POINTS, 4)
    ),
    "balanced-cut": Case(balanced_cut, balanced_cut_book, False, 1e-4),
    "balanced-cut-islands": Case(lambda: cx.BalancedCut(*islands()), None, False, 1e-4),
    "stack": Case(
        lambda: cx.Stack(*held_out_scores()), lambda _: problems.stack.build(*held_out_scores())
    ),
    "values": values_case(measurements()),
    "values-ragged": values_case(measurements(3, ragged=True)),
    "values-weighted": values_case(measurements(2), NODE_WEIGHTS),
    "values-weighted-ragged": values_case(measurements(3, ragged=True), NODE_WEIGHTS),
    "values-total-variation": values_case(measurements(), NODE_WEIGHTS, cp.abs),
    "values-huber-ragged": values_case(measurements(2, ragged=True), phi=cp.huber),
    "values-islands": Case(lambda: cx.Harmonic(islands()[0], ISLAND_VALUES)),
    "values-local-global": with_targets(
        cx.LocalGlobal, cx.Values(measurements(2, ragged=True)), local_global_book
    ),
    "values-local-global-islands": Case(lambda: cx.LocalGlobal(islands()[0], ISLAND_VALUES)),
    "soft-harmonic": with_targets(cx.Harmonic, soft_labels(), harmonic_book),
    "soft-local-global": with_targets(cx.LocalGlobal, soft_labels(), local_global_book),
    "soft-poisson": with_targets(
        cx.Poisson, soft_labels(), lambda p: problems.poisson.build(dense(p), p.targets)
    ),
    "huber": loss_case(edge_loss=lambda d: cp.huber(d, 0.1), unique=False),
    "elastic": loss_case(edge_loss=lambda d: 0.1 * cp.abs(d) + cp.square(d)),
    "wide-huber": loss_case(edge_loss=lambda d: cp.huber(d, 0.7)),
    "asymmetric": loss_case(edge_loss=lambda d: cp.maximum(3 * d, -d), unique=False),
    "row-norm": loss_case(edge_loss=lambda d: 2 * cp.norm(d, 2, axis=1), unique=False),
    "squares": loss_case(1e-6),
    "soft-squares": loss_case(1e-6, label_loss=squared_error, label_weight=0.3),
    "normalized-squares": loss_case(
        1e-6, label_loss=squared_error, normalized=True, fit="all", bounds=None
    ),
    "normalized-abs": loss_case(
        label_loss=lambda F, Y: cp.abs(F - Y), normalized=True, fit="all", label_weight=0.05
    ),
    "per-class": loss_case(
        edge_loss=lambda d: cp.multiply(np.array([[1, 2, 5]]), cp.huber(d, 0.2)), unique=False
    ),
    "loss-islands": loss_case(graph=islands, edge_loss=cp.abs, label_loss=squared_error, fit="all"),
    "squares-islands": loss_case(1e-6, graph=islands, label_loss=squared_error, fit="all"),
    "min-cut": Case(
        lambda: cx.MinCut(*labelled_graph()),
        lambda p: problems.min_cut.build(dense(p), p.targets),
        False,
    ),
    "min-cut-islands": Case(lambda: cx.MinCut(*islands()), unique=False),
    "poisson": Case(
        lambda: cx.Poisson(*labelled_graph()), lambda p: problems.poisson.build(dense(p), p.targets)
    ),
    "poisson-islands": Case(lambda: cx.Poisson(*islands())),
    "relation-rows": relation_case((9, 4), whole_rows=True),
    "relation-truncated": relation_case((9, 4), whole_rows=True, n_components=(3, 2)),
    "relation-cells": relation_case((7, 5)),
    "relation-three": relation_case((4, 3, 3)),
    "relation-one": relation_case((12,)),
    "rank-l1": rank_case(problems.rank_l1, loss="l1"),
    "rank-l2": rank_case(problems.rank_l2_sdp, loss="l2"),
    "rank-l2-compact": rank_case(problems.rank_l2_sdp, loss="l2", form="compact"),
    "sgt": sgt_case(n_components=6),
    "sgt-compact": sgt_case(n_components=6, form="compact"),
    "sgt-full": sgt_case(n_components=None),
    "sgt-full-compact": sgt_case(n_components=None, form="compact"),
    "sgt-islands": Case(lambda: cx.SGT(*islands(), c=10.0), unique=False),
    "sgt-full-islands": Case(lambda: cx.SGT(*islands(), c=10.0, n_components=None), unique=False),
    "lead": Case(lead, unique=False),
    "lead-svm-step": Case(lambda: lead().svm_step(np.resize([1, 1, -1], 24)), svm_step_book, False),
    "lead-label-step": Case(lambda: lead().label_step([1.0, -1.0, 0.5, 0.4])),
    "ranking-svm": Case(
        lambda: cx.RankingSVM(RANKED, PAIRS), lambda p: problems.ranking_svm.build(RANKED, PAIRS)
    ),
    "ordinal": ordinal_case(RANKS),
    "ordinal-crossed": ordinal_case(np.where(np.arange(24) == 3, 1, 2 * (RANKS > 1)), c=0.3),
    "harmonic": Case(lambda: cx.Harmonic(*labelled_graph()), harmonic_book),
    "harmonic-two": Case(lambda: cx.Harmonic(*labelled_graph(classes=2)), harmonic_book),
    "harmonic-islands": Case(lambda: cx.Harmonic(*islands())),
    "local-global": Case(lambda: cx.LocalGlobal(*labelled_graph()), local_global_book),
    "local-global-near": Case(
        lambda: cx.LocalGlobal(*labelled_graph(), alpha=0.6), local_global_book
    ),
    "local-global-islands": Case(lambda: cx.LocalGlobal(*islands())),
}


@contextmanager
def local_cluster():
    """Two Dask workers on this machine, as joblib's backend."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        yield
