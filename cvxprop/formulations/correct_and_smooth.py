"""Correct and Smooth: two propagations in a row, which improve a model's predictions."""

import dataclasses
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.core.solution import Certificate, Solution
from cvxprop.core.solve.solving import solve
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.graphs.graph import as_graph
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.labels.targets import ClassTargets, read_targets
from cvxprop.labels.values import SoftLabels, Values
from cvxprop.support.checks import in_order_of
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError
from cvxprop.support.labels import UNKNOWN, Labels, as_label_series, encode

_CORRECTION_TOL = 1e-7


def correct_and_smooth(
    graph: Any, probabilities: Any, y: Any, *, alpha: float = 0.8, unlabeled: Any = UNKNOWN
) -> ClassificationSolution:
    """Improve a model's predictions `P` with a graph, and with the labels that are known.

    `Harmonic` spreads the model's errors `Y - P` from the labelled nodes, and they are added to
    `P`. The labelled rows are then `Y`. `LocalGlobal` smooths that matrix `G`::

        minimise  sum_e w_e ||F_i/sqrt(d_i) - F_j/sqrt(d_j)||^2 + mu ||F - G||^2

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    probabilities : array_like, DataFrame or SoftLabels
        A row for every node. The columns of an array are the sorted classes of `y`, as
        `predict_proba` gives them. Those of a DataFrame are named by their classes.
    y : array_like, Series or dict
        A label for each node. None, NaN, "" and -1 mean unknown.
    alpha : float
        How far the smoothing spreads, between 0 and 1; `mu` is `(1 - alpha) / alpha`.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Returns
    -------
    Solution
        With `labels`. `x` is `F`, and the scores are its rows, cut off at 0 and scaled to sum to 1.
        Nodes that no label reaches are smoothed, but not corrected. The certificate covers both
        solves.

    References
    ----------
    Huang, He, Singh, Lim and Benson, "Combining Label Propagation and Simple Models Out-performs
    Graph Neural Networks", 2021.

    Examples
    --------
    >>> P = [[0.4, 0.6], [0.45, 0.55], [0.6, 0.4], [0.2, 0.8], [0.1, 0.9]]
    >>> cx.correct_and_smooth(path, P, ["a", None, None, None, "b"]).labels.tolist()
    ['a', 'a', 'a', 'b', 'b']
    """
    started, graph = perf_counter(), as_graph(graph)
    soft = probabilities if isinstance(probabilities, SoftLabels) else SoftLabels(probabilities)
    model = read_targets(soft, graph.n_nodes, graph.nodes, None)
    assert isinstance(model, ClassTargets)
    if not model.known.all():
        missing = model.labels.index[~model.known][0]
        raise InputError(f"probabilities has no row for the node {brief(missing)}.")
    y = in_order_of(model.index, y)
    codes, classes = encode(as_label_series(y, "y", graph.n_nodes, graph.nodes), unlabeled)
    labels = ClassTargets(_among(model.labels, codes, classes))

    errors = np.where(labels.known[:, None], labels.matrix - model.matrix, np.nan)
    spread: Any = solve(Harmonic(graph, Values(errors)), tol=_CORRECTION_TOL)
    corrected = model.matrix + np.where(spread.unreached[:, None], 0.0, spread.values)
    corrected[labels.known] = labels.matrix[labels.known]
    smooth = solve(LocalGlobal(graph, Values(corrected), alpha=alpha))

    gain = max(np.einsum("ij->i", smooth.x).max(), 1.0)  # of the first solve's error
    bound = Certificate(smooth.certificate + gain * spread.certificate, unit=gain)
    fields = {field.name: getattr(smooth, field.name) for field in dataclasses.fields(Solution)}
    plain = dataclasses.replace(
        Solution(**fields), certificate=bound, seconds=perf_counter() - started
    )
    scores = smooth.scores.clip(0)
    shares = labels.matrix[labels.known].mean(axis=0)
    unreached = np.zeros(graph.n_nodes, dtype=bool)
    return labels.read_out(plain, scores / scores.sum(axis=1, keepdims=True), unreached, shares)


def _among(model: Labels, codes: np.ndarray, classes: np.ndarray) -> Labels:
    """The labels, as positions among the model's columns."""
    if not len(classes):
        raise InputError("y has no known label.")
    columns = pd.Index(model.classes, dtype=object)
    if columns.tolist() == list(range(len(classes))):  # unnamed, and one for each class
        return Labels(classes, codes, model.index)
    places = columns.get_indexer(pd.Index(classes, dtype=object))
    if (places < 0).any():
        raise InputError(
            f"y has the class {classes[places < 0].tolist()[0]!r}, but the probabilities are of "
            f"{brief(columns.tolist())}. Name them, with SoftLabels(P, classes=model.classes_)."
        )
    return Labels(model.classes, np.append(places, -1)[codes], model.index)
