"""Draw the README's picture: the digits' graph, labelled from thirty examples."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import cvxprop as cx

X, digits = load_digits(return_X_y=True)
graph = cx.knn_graph(X, k=10)
solution = cx.LocalGlobal(graph, cx.evaluation.hide_labels(digits, 30)).solve()
figure, ax = plt.subplots(figsize=(8, 5), layout="constrained")
cx.plots.plot_labels(solution, graph, ax=ax)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "digits.png", dpi=110)
