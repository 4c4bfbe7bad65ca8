"""Rank propagation: accuracy on yeast, the closed form against the SDP, and memory on bibtex."""

import cvxpy as cp
import numpy as np

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import in_fresh_process, race, timed
from cvxprop.estimators import RankPropagationClassifier
from cvxprop.evaluation import compare, ranking_auc


def against_the_sdp(X, Y, queries=5):
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    times, gaps = [], []
    for query in unit[1500 : 1500 + queries]:
        cosines = unit[:1500] @ query
        top = np.argsort(-cosines)[:30]

        def solve(*solver, top=top, cosines=cosines, **options):
            return cx.RankPropagation(cosines[top], Y[top], loss="l2").solve(*solver, **options)

        fast, ours = race({"": solve}, repeats=50)[""]
        slow, theirs = timed(lambda: solve("SCS", eps_abs=1e-7, eps_rel=1e-7, tol=1e-5))
        times.append((fast, slow))
        gaps.append(abs(theirs.objective / ours.objective - 1))
    fast, slow = np.mean(times, axis=0)
    print(f"l2 per query: {1e3 * fast:.2f} ms, SCS {slow:.2f} s, {slow / fast:,.0f} times as fast;")
    print(f"the objectives differ by at most {max(gaps):.0e}")


def bibtex(folder):
    X, Y = data.multilabel(folder, "bibtex")
    model = RankPropagationClassifier()
    seconds, scores = timed(lambda: model.fit(X[:4880], Y[:4880]).decision_function(X[4880:]))
    return seconds, ranking_auc(Y[4880:], scores)


if __name__ == "__main__":
    folder = data.arguments(__doc__).data
    X, Y = data.multilabel(folder, "yeast")
    auc = compare({"": RankPropagationClassifier()}, X, Y, n_labeled=1500)["auc"]
    print(f"Yeast, 1,500 training rows, 10 splits: AUC {auc.mean():.3f} +- {auc.std():.3f}")
    against_the_sdp(X, Y)
    (seconds, auc), peak = in_fresh_process(bibtex, folder)
    print(f"Bibtex: {seconds:.1f} s, AUC {auc:.3f}, peak {peak:.2f} GB with reading the file")
    model = RankPropagationClassifier(loss=lambda S, S_i: cp.kl_div(S_i, S)).fit(X[:1500], Y[:1500])
    seconds, scores = timed(lambda: model.decision_function(X[1500:1550]))
    closed = model.set_params(loss="l1").fit(X[:1500], Y[:1500]).decision_function(X[1500:1550])
    aucs = [ranking_auc(Y[1500:1550], each) for each in (scores, closed)]
    print(f"A KL loss, 50 queries: {seconds:.1f} s, AUC {aucs[0]:.3f} (l1: {aucs[1]:.3f})")
