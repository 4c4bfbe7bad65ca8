"""A few lines of Python that rebuild a small problem."""

import inspect
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.problem import Problem
from cvxprop.graphs.graph import Graph
from cvxprop.support.errors import is_in_cvxprop


def reproducer(make: Callable[..., Any], problem: Any, graph: Graph, y: np.ndarray) -> str:
    """Defines `graph`, `y` and, if it can be spelled out, `problem`."""
    W = graph.weights.toarray()
    rows = ", ".join(f"[{', '.join(f'{weight:g}' for weight in row)}]" for row in W)
    call = _call(problem, graph, y)
    name = getattr(make, "__name__", "")
    last = (
        f"problem = {call}"
        if call
        else f"# problem = {name if name.isidentifier() else 'make'}(graph, y)"
    )
    imports = ["import cvxpy as cp"] * ("=cp." in last) + [
        "import numpy as np",
        "import cvxprop as cx",
    ]
    return "\n".join([*imports, f"graph = cx.Graph([{rows}])", f"y = np.array({y.tolist()})", last])


def _call(problem: Any, graph: Graph, y: np.ndarray) -> str | None:
    """The constructor of a built-in problem on this very case, if its arguments have literals."""
    cls = type(problem)
    if not isinstance(problem, Problem) or not is_in_cvxprop(cls.__module__) or problem.extra_terms:
        return None
    arguments = dict(problem._arguments().arguments)  # noqa: SLF001  not promised to users
    given = arguments.pop("graph", None)
    same_graph = isinstance(given, Graph) and given.n_nodes == graph.n_nodes
    if not same_graph or (given.weights != graph.weights).nnz:
        return None
    if not np.array_equal(arguments.pop("y", None), y):
        return None
    defaults, texts = inspect.signature(cls).parameters, ["graph", "y"]
    for name, value in arguments.items():
        if value is not defaults[name].default:
            if (text := _literal(value)) is None:
                return None
            texts.append(f"{name}={text}")
    return f"cx.{cls.__name__}({', '.join(texts)})"


def _literal(value: Any) -> str | None:
    if callable(value):
        name = getattr(value, "__name__", "")
        return f"cp.{name}" if getattr(cp, name, None) is value else None
    parts = value if isinstance(value, tuple) else (value,)
    is_plain = all(part is None or isinstance(part, int | float | str) for part in parts)
    return repr(value) if is_plain else None
