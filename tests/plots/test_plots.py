import io

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import cvxprop as cx
from cvxprop import plots
from tests.cases import blobs, ends, labelled_graph, lead, path

AWKWARD = [r"$\nonsense{$", "_hidden"]


@pytest.fixture
def ax():
    figure, axes = plt.subplots()
    yield axes
    figure.savefig(io.BytesIO())  # bad mathematics fails only when it is drawn
    plt.close(figure)


def legend(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("n", [30, 200])
def test_labels_are_embedded_and_their_names_stay_text(ax, n):
    X, y, _ = blobs(n, 2)
    graph = cx.knn_graph(X)
    solution = cx.Harmonic(graph, np.array([*AWKWARD, None])[y]).solve()
    assert plots.plot_labels(solution, graph, ax=ax) is ax
    assert legend(ax) == [*AWKWARD, "given"]
    assert sum(len(points.get_offsets()) for points in ax.collections[1:]) == n


def test_a_candidate_is_plotted_against_the_reference(ax):
    problem = cx.Harmonic(path(5), ends(5))
    plots.plot_comparison(cx.verify(problem, 2 * problem.solve().x), ax=ax)
    points, given = (each.get_offsets() for each in ax.collections)
    assert (len(points), len(given), legend(ax)) == (6, 4, ["equal", "unlabelled", "labelled"])
    np.testing.assert_allclose(points[:, 1], 2 * points[:, 0], atol=1e-7)


def test_losses_and_curves(ax):
    plots.plot_losses(dict.fromkeys(AWKWARD, cp.abs), ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.abs(ax.lines[0].get_xdata()))
    results = pd.DataFrame({"method": AWKWARD, "n_labeled": 3, "trial": 0, "accuracy": 0.5})
    assert legend(plots.plot_learning_curves(results, ax=ax)) == AWKWARD


def test_preferences(ax):
    plots.plot_preferences([[1, 10], [0, 1]], AWKWARD, ax=ax)
    assert ax.images[0].get_array()[0, 1] == 10


def test_lead(ax):
    solution = lead().solve()
    bars = plots.plot_graph_weights(solution, ax=ax).containers[0]
    np.testing.assert_allclose(bars.datavalues, solution.graph_weights)
    fell_back = plots.plot_margins(solution, ax=ax).containers[-1]
    assert sum(bar.get_height() for bar in fell_back) == solution.fallback.sum()


def test_every_one_of_many_classes_has_its_own_entry(ax):
    solution = cx.Harmonic(path(84), np.where(np.arange(84) % 2, -1, np.arange(84) // 2)).solve()
    plots.plot_labels(solution, positions=np.arange(168).reshape(84, 2), ax=ax)
    assert legend(ax) == [*map(str, range(42)), "given"]
    assert len({(line.get_marker(), *line.get_color()) for line in ax.lines[:42]}) == 42


def test_a_loss_is_drawn_only_inside_its_domain(ax):
    plots.plot_losses({"cube": lambda d: d**3, "inverse": lambda d: cp.inv_pos(d + 0.5)}, ax=ax)
    starts = [line.get_xdata()[np.isfinite(line.get_ydata())].min() for line in ax.lines]
    np.testing.assert_allclose(starts, [0, -0.5], atol=0.006)


def test_label_counts_of_different_sizes_get_a_logarithmic_axis(ax):
    results = pd.DataFrame({"method": "a", "n_labeled": [5, 50, 500], "trial": 0, "auc": 0.5})
    assert plots.plot_learning_curves(results, ax=ax).get_xscale() == "log"


def test_the_convergence_plot_shows_the_gap_of_each_check():
    problem = cx.Propagation(*labelled_graph(), edge_loss=lambda d: cp.huber(d, 0.1))
    solution = problem.solve(callback=id)
    history, gap = solution.history, cx.plots.plot_convergence(solution).lines[0]
    assert gap.get_xdata().tolist() == history["iteration"].tolist()
    assert gap.get_ydata()[-1] == pytest.approx(solution.certificate / solution.certificate.unit)
    direct = cx.plots.plot_convergence(cx.Harmonic(*labelled_graph()).solve(), against="seconds")
    assert direct.get_legend().get_texts()[0].get_text() == "relative error"


def test_a_fit_is_drawn_over_its_function(ax):
    loss = cx.FittedLoss(lambda d: np.log1p(d**2), span=(-2, 3))
    function, fit = plots.plot_fit(loss, ax=ax).lines
    assert np.allclose(function.get_ydata(), np.log1p(function.get_xdata() ** 2))
    assert np.allclose(fit.get_ydata()[1:-1], function.get_ydata(), atol=1e-4 * np.log(10))
    assert legend(ax) == ["function", "fit", "fit − function"]
    with pytest.raises(cx.InputError, match="plot_losses"):
        plots.plot_fit(cp.abs)
