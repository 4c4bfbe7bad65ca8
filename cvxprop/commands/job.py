"""From the command's arguments to an estimator, with the `X` and `y` to fit it on."""

from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop import estimators
from cvxprop.commands.columns import added_earlier, named_column, treatments
from cvxprop.commands.documents import encode_documents
from cvxprop.commands.features import encode, scale_by_labels
from cvxprop.commands.flags import check_flags
from cvxprop.commands.network import join_network
from cvxprop.commands.targets import Amounts, Target, read_amounts, read_target
from cvxprop.io.cells import looks_numeric
from cvxprop.io.networks import WITH_ATTRIBUTES
from cvxprop.io.source import suffix_of
from cvxprop.io.tables import Options, Sheet, read_sheet
from cvxprop.support.checks import as_count, as_number
from cvxprop.support.display import Table
from cvxprop.support.folds import holds_values, is_known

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


@dataclass(frozen=True)
class Job:
    """A file made ready. `X` is points, or a `Graph` that may go on past the table's rows."""

    sheet: Sheet
    target: Target | Amounts
    estimator: Any
    X: Any
    summary: Table

    @property
    def y(self) -> np.ndarray:
        """The target, for every row or node of `X`."""
        given = self.target.y
        extra = getattr(self.X, "n_nodes", len(given)) - len(given)
        return np.pad(given, (0, extra), constant_values=np.nan if holds_values(given) else -1)


def prepare(options: Namespace) -> Job:
    """Read the files, and choose the features and the estimator."""
    is_network = suffix_of(Path(options.file)) in WITH_ATTRIBUTES
    edges = options.edges or (options.file if is_network else None)
    check_flags(options, edges)
    sheet = read_sheet(options.file, _reading_options(options), options.target)
    table, name = sheet.values, named_column(sheet.values, options.target, "--target")
    target = _target(sheet, name, options)
    estimator = _estimator(options, target)
    account = {
        named_column(table, each, "--ignore"): "left out, as asked" for each in options.ignore
    }
    account |= dict.fromkeys(added_earlier(table, options.numeric), "left out: from an earlier run")
    account[name] = "the labels"
    X: Any
    if edges:
        ids = named_column(table, options.id, "--id") if options.id else table.columns[0]
        X, sheet, notes = join_network(edges, sheet, ids, is_known(target.y), options)
        if len(sheet.values) > len(table):  # the other nodes became rows
            target = _target(sheet, name, options)
        used = {ids: f"names the nodes of {X.n_edges:,} edges"}
        estimator.set_params(graph="precomputed")
    elif options.text:
        column = named_column(table, options.text, "--text")
        X, treatment = encode_documents(table[column], options.method == "directed-text")
        used, notes = {column: treatment}, []
        estimator.set_params(metric="cosine")
    else:
        X, used, owners = encode(table.drop(columns=list(account)), sheet)
        notes = []
        if options.learn_scales:
            X, notes = scale_by_labels(X, owners, target.y, estimator.n_neighbors)
    title = f"{Path(options.file).name}: {len(table):,} rows, {target}"
    notes = sheet.notes + target.notes + notes
    return Job(
        sheet, target, estimator, X, Table(title, treatments(table, account | used), notes=notes)
    )


def _target(sheet: Sheet, name: str, options: Namespace) -> Target | Amounts:
    labels = (sheet.values[name], sheet.cells_of(name), options.unlabeled)
    if options.numeric:
        return read_amounts(*labels, sheet.decimal)
    return read_target(*labels, options.label_case)


def _reading_options(options: Namespace) -> Options:
    names = ("separator", "decimal", "encoding", "sheet", "header", "max_megabytes")
    gaps = list(options.na)
    if options.numeric and options.unlabeled not in (None, "none"):
        gaps += [options.unlabeled] * (not looks_numeric(options.unlabeled))
    return Options(
        na_values=gaps, keep_values=options.keep, **{name: getattr(options, name) for name in names}
    )


def _estimator(options: Namespace, target: Target | Amounts) -> Any:
    estimator: Any
    if options.numeric:
        estimator = estimators.PropagationRegressor()
    else:
        estimator = _CLASSIFIERS[options.method](unlabeled=-1)
    if options.method == "propagation":
        span = np.nanmax(target.y) - np.nanmin(target.y) if options.numeric else 1.0
        losses = {"abs": cp.abs, "square": cp.square}
        huber = partial(cp.huber, M=0.1 * float(span))
        estimator.set_params(edge_loss=losses.get(options.loss, huber))
    if options.alpha is not None:
        estimator.set_params(alpha=as_number(options.alpha, "--alpha", 0, 1))
    if options.neighbors is not None:
        estimator.set_params(n_neighbors=as_count(options.neighbors, "--neighbors"))
    return estimator
