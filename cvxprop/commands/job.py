"""From the command's arguments to an estimator, with the `X` and `y` to fit it on."""

import difflib
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from cvxprop import estimators
from cvxprop.commands.features import encode
from cvxprop.commands.targets import Amounts, Target, read_amounts, read_target
from cvxprop.graphs.directed import walk_graph
from cvxprop.graphs.graph import Graph
from cvxprop.io.cells import clean_text, looks_numeric
from cvxprop.io.networks import positions_among, read_edges, read_gml
from cvxprop.io.tables import Options, Sheet, read_sheet, same_name
from cvxprop.support.checks import as_count, as_number
from cvxprop.support.display import Table, brief
from cvxprop.support.errors import InputError

ADDED_COLUMNS = ("predicted", "confidence", "unreached", "doubted", "margin", "label_next")
_CLASSIFIERS = {
    "auto": estimators.AutoClassifier,
    "local-global": estimators.LocalGlobalClassifier,
    "harmonic": estimators.HarmonicClassifier,
    "poisson": estimators.PoissonClassifier,
    "propagation": estimators.PropagationClassifier,
    "sgt": estimators.SGTClassifier,
    "lead": estimators.LEADClassifier,
    "directed-text": estimators.DirectedTextClassifier,
}
_LISTED_ONE_BY_ONE = 40


@dataclass(frozen=True)
class Job:
    """A file, read and made ready. `X` is points, or a `Graph`."""

    sheet: Sheet
    target: Target | Amounts
    estimator: Any
    X: Any
    summary: Table


def prepare(options: Namespace) -> Job:
    """Read the files, and choose the features and the estimator."""
    edges = options.edges or (options.file if Path(options.file).suffix.lower() == ".gml" else None)
    _check_flags(options, edges)
    names = ("separator", "decimal", "encoding", "sheet", "header", "max_megabytes")
    gaps = list(options.na)
    if options.numeric and options.unlabeled not in (None, "none"):
        gaps += [options.unlabeled] * (not looks_numeric(options.unlabeled))
    reading = Options(na_values=gaps, **{name: getattr(options, name) for name in names})
    sheet = read_sheet(options.file, reading, options.target)
    table = sheet.values
    name = _column(table, options.target, "--target")
    target: Target | Amounts
    estimator: Any
    if options.numeric:
        target = read_amounts(table[name], _cells(sheet, name), options.unlabeled, sheet.decimal)
        estimator, span = (
            estimators.PropagationRegressor(),
            np.nanmax(target.y) - np.nanmin(target.y),
        )
    else:
        target = read_target(
            table[name], _cells(sheet, name), options.unlabeled, options.label_case
        )
        estimator, span = _CLASSIFIERS[options.method](unlabeled=-1), 1.0
    if options.method == "propagation":
        huber = partial(cp.huber, M=0.1 * float(span))
        estimator.set_params(
            edge_loss={"abs": cp.abs, "square": cp.square}.get(options.loss, huber)
        )
    if options.alpha is not None:
        estimator.set_params(alpha=as_number(options.alpha, "--alpha", 0, 1))
    if options.neighbors is not None:
        estimator.set_params(n_neighbors=as_count(options.neighbors, "--neighbors"))
    account = {
        _column(table, column, "--ignore"): "left out, as asked" for column in options.ignore
    }
    if {"predicted", "unreached"} <= set(table):
        added = ADDED_COLUMNS if "label_next" in table else ADDED_COLUMNS[:3]
        earlier = table.filter(regex=rf"^({'|'.join(added)})(_\d+)?$")
        account |= dict.fromkeys(earlier, "left out: from an earlier run")
    account[name] = "the labels"
    X: Any
    if edges:
        ids = _column(table, options.id, "--id") if options.id else table.columns[0]
        X = _network(edges, _cells(sheet, ids), options)
        account[ids] = f"names the nodes of {X.n_edges:,} edges"
        estimator.set_params(graph="precomputed")
    elif options.text:
        column = _column(table, options.text, "--text")
        X, account[column] = _documents(table[column], options.method == "directed-text")
        estimator.set_params(metric="cosine")
    else:
        X, encoded = encode(table.drop(columns=list(account)), sheet.cells.index)
        account |= encoded
    return Job(sheet, target, estimator, X, _summary(options.file, sheet, target, account))


def _check_flags(options: Namespace, edges: str | None) -> None:
    for wrong, message in (
        (edges and options.text, "--edges and --text each give the graph: choose one."),
        (not edges and (options.directed or options.id), "--directed and --id need --edges."),
        (options.method == "directed-text" and not options.text, "This method needs --text."),
        (
            options.alpha and options.method != "local-global",
            "--alpha needs --method local-global.",
        ),
        (options.loss and options.method != "propagation", "--loss needs --method propagation."),
        (
            options.numeric and options.method not in ("harmonic", "propagation"),
            "--numeric needs --method harmonic or propagation.",
        ),
        (
            getattr(options, "details", False)
            and (options.numeric or options.method in ("sgt", "lead", "directed-text")),
            "--details needs classes, and --method auto, local-global, harmonic, poisson or "
            "propagation.",
        ),
        (options.numeric and options.label_case, "--label-case is for classes, not --numeric."),
    ):
        if wrong:
            raise InputError(message)


def _column(table: pd.DataFrame, wanted: str, flag: str) -> str:
    matches = [wanted] if wanted in table else [name for name in table if same_name(name, wanted)]
    if len(matches) == 1 and not (flag == "--target" and f"{matches[0]} (2)" in table):
        return matches[0]
    if matches:
        raise InputError(f"{flag} {wanted!r} matches more than one column. Rename one.")
    close = difflib.get_close_matches(wanted, list(table), 1)
    raise InputError(
        f"{flag}: there is no column {wanted!r}."
        + (f" Did you mean {close[0]!r}?" if close else "")
        + f" The columns are {brief(', '.join(table), 400)}."
    )


def _cells(sheet: Sheet, name: str) -> pd.Series:
    return sheet.cells.iloc[:, sheet.values.columns.get_loc(name)]


def _documents(column: pd.Series, as_counts: bool) -> tuple[Any, str]:
    documents = ["" if pd.isna(text) else str(text) for text in column]
    vectorizer = CountVectorizer(max_df=0.5) if as_counts else TfidfVectorizer(sublinear_tf=True)
    try:
        X = vectorizer.fit_transform(documents)
    except ValueError:
        raise InputError(f"The column {column.name!r} has no words to compare by.") from None
    return X, f"documents, as {'counts' if as_counts else 'tf-idf'} of {X.shape[1]:,} words"


def _network(path: str, ids: pd.Series, options: Namespace) -> Graph:
    nodes = pd.Index([clean_text(cell) for cell in ids])
    if Path(path).suffix.lower() != ".gml":
        links = read_edges(
            path,
            directed=options.directed,
            nodes=nodes,
            decimal=options.decimal,
            max_megabytes=options.max_megabytes,
        )
        return walk_graph(links.weights) if links.directed else Graph(links.weights)
    links, attributes = read_gml(path, max_megabytes=options.max_megabytes)
    names = links.nodes.map(clean_text)
    if not names.isin(nodes).all() and "label" in attributes:
        names = pd.Index(attributes["label"].map(clean_text))
    rows, arcs = positions_among(nodes, names, lambda _: path), links.weights.tocoo()
    weights = sp.csr_array((arcs.data, (rows[arcs.row], rows[arcs.col])), shape=(len(nodes),) * 2)
    return walk_graph(weights) if links.directed or options.directed else Graph(weights)


def _summary(file: str, sheet: Sheet, target: Target | Amounts, account: dict[str, str]) -> Table:
    rows = [(name, account.get(name, "not used")) for name in sheet.values]
    if len(rows) > _LISTED_ONE_BY_ONE:
        alike = defaultdict(list)
        for name, treatment in rows:
            alike[treatment].append(name)
        rows = [
            (f"{brief(', '.join(names), 50)} ({len(names)})", what) for what, names in alike.items()
        ]
    title = f"{Path(file).name}: {len(target.y):,} rows, {target}"
    return Table(title, rows, notes=[*sheet.notes, *target.notes])
