import numpy as np
import pandas as pd
import pytest

import cvxprop as cx

BOTH_WAYS = np.array([[0, 1, 1, 2], [1, 0, 2, 1]])
FRAME = pd.DataFrame({"a": ["y", "x"], "b": ["x", "z"], "weight": [2.0, 3.0]})


@pytest.mark.parametrize(
    "edges", [BOTH_WAYS, BOTH_WAYS.T, BOTH_WAYS.tolist(), 1.0 * BOTH_WAYS, [(0, 1), (2, 1)]]
)
def test_positions_in_any_layout_count_each_edge_once(edges):
    graph = cx.Graph.from_edges(edges)
    assert (graph.degrees.tolist(), graph.nodes) == ([1, 2, 1], None)
    assert cx.Graph.from_edges(edges, nodes=4).n_nodes == 4
    assert cx.Graph.from_edges(edges, nodes=list("pqr")).degrees.tolist() == [1, 2, 1]


def test_names_and_weights():
    graph = cx.Graph.from_edges(FRAME)
    assert (graph.nodes.tolist(), graph.degrees.tolist()) == (["y", "x", "z"], [2, 5, 3])
    assert cx.Graph.from_edges(FRAME, nodes=list("wxyz")).degrees.tolist() == [0, 5, 2, 3]
    ids = pd.DataFrame({"n": [0.5, 1.0], "a": [2**60 + 1] * 2, "b": [2**60] * 2})
    graph = cx.Graph.from_edges(ids, "n")
    assert (graph.nodes.tolist(), graph.edge_weights.tolist()) == ([2**60, 2**60 + 1], [1.5])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((FRAME.assign(year=1),), "two columns of nodes.*year"),
        ((FRAME, "w"), "no column 'w'"),
        ((FRAME.assign(b=["x", None]),), "Edge 1 lacks a node"),
        ((FRAME[["a", "b"]], FRAME["weight"][::-1]), "index"),
        ((np.array([[0, 1], [2, 3]]),), "rows or in columns"),
        (([(0, 1, 2), (1, 2, 3)],), "weights="),
        ((BOTH_WAYS - 1,), "-1 is not one of the"),
        ((BOTH_WAYS, [1, 2]), "2 numbers for 4 edges"),
        ((BOTH_WAYS, [1, 1, -1, -1]), "negative"),
    ],
)
def test_a_doubt_is_an_error(arguments, words):
    with pytest.raises(cx.InputError, match=words):
        cx.Graph.from_edges(*arguments)


@pytest.mark.parametrize("edges", [FRAME, FRAME[["a", "b"]], BOTH_WAYS])
def test_the_constructor_points_here(edges):
    with pytest.raises(cx.InputError, match="Graph.from_edges"):
        cx.Graph(edges)
