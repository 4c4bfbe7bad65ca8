"""A function that a user passes as `graph=`: a builder of one argument, or a kernel of two."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cvxprop.formulations.b_matching import b_matching_graph
from cvxprop.formulations.locally_linear import locally_linear_graph
from cvxprop.graphs.builders import epsilon_graph, knn_graph, rbf_graph
from cvxprop.graphs.trees import spanning_tree_graph

_REQUIRED = inspect.Parameter.empty
_BY_METRIC = (
    knn_graph,
    epsilon_graph,
    rbf_graph,
    spanning_tree_graph,
    b_matching_graph,
    locally_linear_graph,
)


def call_builder(function: Callable[..., Any], X: Any) -> Any:
    """What a user's function of the rows, or their kernel, gives for them."""
    rows = np.asarray(X) if isinstance(X, list) else X
    return function(rows, rows) if _second_default(function) is _REQUIRED else function(rows)


def _second_default(function: Callable[..., Any]) -> Any:
    """The default of a function's second argument, or False if it has none."""
    try:
        second = list(inspect.signature(function).parameters.values())[1]
    except (IndexError, ValueError):
        return False
    return second.default if second.kind <= second.POSITIONAL_OR_KEYWORD else False


def is_kernel(function: Callable[..., Any], rows: Any) -> bool:
    """Whether it compares two sets of rows. An optional second argument may be anything else."""
    if (default := _second_default(function)) is not None:
        return default is _REQUIRED
    try:
        return function(rows[:1], rows).shape == (1, rows.shape[0])
    except Exception:
        return False


def is_foreign(graph: Any, metric: str) -> bool:
    """Whether `graph=` has a function that may link rows by something other than the metric."""
    if isinstance(graph, Mapping | list | tuple):
        parts = graph.values() if isinstance(graph, Mapping) else graph
        return any(is_foreign(part, metric) for part in parts)
    options, function = getattr(graph, "keywords", {}), getattr(graph, "func", graph)
    agrees = options.get("metric", "euclidean") == metric and "length_scale" not in options
    return callable(graph) and not (agrees and function in _BY_METRIC)
