"""Where a candidate is wrong: on which nodes and classes, and how that goes with the degree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.stats import spearmanr

from cvxprop.core.problem import Problem
from cvxprop.core.solution import Solution
from cvxprop.core.statement import Statement
from cvxprop.graphs.graph import Graph
from cvxprop.labels.classification import ClassificationProblem
from cvxprop.support.display import brief

_NEGLIGIBLE = 1e-3  # of the largest
_MOST_NAMED, _MOST_CLASSES = 3, 6


@dataclass(frozen=True)
class Nodes:
    """What is known of the rows and columns of `x`. Anything may be None."""

    degrees: np.ndarray | None = None
    labeled: np.ndarray | None = None
    unreached: np.ndarray | None = None
    names: pd.Index | None = None
    classes: np.ndarray | None = None

    @classmethod
    def of(cls, problem: Problem[Any], statement: Statement, reference: Solution) -> "Nodes":
        """From the problem, or from a Laplacian in its statement."""
        shape, graph = statement.x.shape, getattr(problem, "graph", None)
        if isinstance(graph, Graph) and shape[:1] == (graph.n_nodes,):
            degrees: np.ndarray | None = graph.degrees
        else:
            degrees = _degrees_in(statement) if shape else None
        if not isinstance(problem, ClassificationProblem) or shape[:1] != problem.labeled.shape:
            return cls(degrees)
        by_class = shape[1:] == problem.classes.shape and not problem.has_values
        classes = problem.classes if by_class else None
        names = getattr(reference, "index", None)
        return cls(degrees, problem.labeled, problem.unreached, names, classes)

    def isolation(self, difference: np.ndarray) -> str | None:
        """Names the isolated nodes, if they hold all of a difference."""
        if self.degrees is None or self.degrees[wrong := _notable(_row_sizes(difference))].any():
            return None
        return f"It differs from the optimum only {self._listed(wrong, 'isolated ')}."

    def confinement(self, difference: np.ndarray) -> str | None:
        """Names the rows that hold all of a difference, if they are few or of one kind."""
        if not (difference.ndim and difference.any()):
            return None
        if (wrong := _notable(_row_sizes(difference))).all():
            return None
        kind = next((k for k, rows in self._kinds() if not (wrong & ~rows).any()), "")
        if not kind and wrong.sum() > max(_MOST_NAMED, 0.05 * len(wrong)):
            return None
        return f"It differs from the optimum only {self._listed(wrong, kind)}."

    def summary(self, residual: np.ndarray) -> str | None:
        """A residual by labelled and unlabelled rows, by class, and against the degree."""
        if not residual.ndim or not residual.any():
            return None
        sizes, parts = _row_sizes(residual), []
        if self.labeled is not None:
            groups = {"labelled": self.labeled, "unlabelled": ~self.labeled}
            largest = [(k, sizes[rows].max()) for k, rows in groups.items() if rows.any()]
            shown = [(k, size * _notable(np.r_[size, sizes])[0]) for k, size in largest]
            parts.append(" and ".join(f"{size:.2g} on the {k} rows" for k, size in shown))
        else:
            parts.append(f"{sizes.max():.2g}, in row {sizes.argmax()}")
        if self.classes is not None:
            by_class = np.abs(residual).max(axis=0)
            by_class *= _notable(by_class)
            worst = np.argsort(-by_class, kind="stable")[:_MOST_CLASSES]
            listed = ", ".join(f"{brief(self.classes[c], 20)}: {by_class[c]:.2g}" for c in worst)
            parts.append(f"by class, {listed}")
        return (
            "; ".join([f"Its residual reaches {parts[0]}", *parts[1:], *self._trend(sizes)]) + "."
        )

    def _trend(self, sizes: np.ndarray) -> list[str]:
        if self.degrees is None:
            return []
        rows = _notable(sizes)
        if (
            rows.sum() < 5
            or not np.ptp(self.degrees[rows])
            or np.ptp(sizes[rows]) < _NEGLIGIBLE * sizes.max()
        ):
            return []
        correlation = spearmanr(self.degrees[rows], sizes[rows]).statistic
        clear = abs(correlation) > max(0.3, 2.5 / np.sqrt(rows.sum()))
        trend = ("grows" if correlation > 0 else "falls") if clear else "has no clear trend"
        return [f"it {trend} with the degree (rank correlation {correlation:.2f})"]

    def _kinds(self) -> list[tuple[str, np.ndarray]]:
        if self.labeled is None or self.unreached is None:
            return []
        return [("unreached ", self.unreached), ("labelled ", self.labeled)]

    def _listed(self, rows: np.ndarray, kind: str) -> str:
        places = np.flatnonzero(rows)
        names = places if self.names is None else self.names[places]
        first = ", ".join(brief(name, 30) for name in names[:_MOST_NAMED])
        more = f" and {len(places) - _MOST_NAMED:,} more" * (len(places) > _MOST_NAMED)
        noun = "in row" if self.labeled is None and not kind else f"on the {kind}node"
        return f"{noun}{'s' * (len(places) > 1)} {first}{more}"


def _row_sizes(values: np.ndarray) -> np.ndarray:
    return np.abs(values).reshape(len(values), -1).max(axis=1)


def _notable(sizes: np.ndarray) -> np.ndarray:
    return sizes > _NEGLIGIBLE * sizes.max()


def _degrees_in(statement: Statement) -> np.ndarray | None:
    """The diagonal of a constant that is a Laplacian on the rows of `x`."""
    n = statement.x.shape[0]
    for constant in statement.problem.constants():
        if constant.shape == (n, n):
            matrix = sp.csr_array(constant.value)
            diagonal = matrix.diagonal()
            if diagonal.any() and (np.abs(matrix.sum(axis=1)) <= 1e-9 * diagonal).all():
                return diagonal
    return None
