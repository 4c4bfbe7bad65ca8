"""From the command's arguments to an estimator, with the `X` and `y` to fit it on."""

import difflib
import re
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from cvxprop import estimators
from cvxprop.commands.features import encode
from cvxprop.commands.network import read_graph
from cvxprop.commands.targets import Amounts, Target, read_amounts, read_target
from cvxprop.io.cells import looks_numeric
from cvxprop.io.networks import WITH_ATTRIBUTES
from cvxprop.io.tables import Options, Sheet, read_sheet, same_name
from cvxprop.support.checks import as_count, as_number
from cvxprop.support.display import Table, brief
from cvxprop.support.errors import InputError
from cvxprop.support.folds import holds_values

_ADDED = ("predicted", "confidence", "unreached", "doubted", "margin", "label_next", "plausible")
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
_MATTERS, _MOST_NAMED = 0.9, 12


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
    is_network = Path(options.file).suffix.lower() in WITH_ATTRIBUTES
    edges = options.edges or (options.file if is_network else None)
    _check_flags(options, edges)
    sheet = read_sheet(options.file, _reading_options(options), options.target)
    table, notes = sheet.values, list[str]()
    name = _column(table, options.target, "--target")
    labels = (table[name], _cells(sheet, name), options.unlabeled)
    target = (
        read_amounts(*labels, sheet.decimal)
        if options.numeric
        else read_target(*labels, options.label_case)
    )
    estimator = _estimator(options, target)
    account = {_column(table, each, "--ignore"): "left out, as asked" for each in options.ignore}
    account |= dict.fromkeys(_from_earlier_runs(table), "left out: from an earlier run")
    account[name] = "the labels"
    X: Any
    if edges:
        ids = _column(table, options.id, "--id") if options.id else table.columns[0]
        X, notes = read_graph(edges, _cells(sheet, ids), options)
        account[ids] = f"names the nodes of {X.n_edges:,} edges"
        estimator.set_params(graph="precomputed")
    elif options.text:
        column = _column(table, options.text, "--text")
        X, account[column] = _documents(table[column], options.method == "directed-text")
        estimator.set_params(metric="cosine")
    else:
        learning = (target.y, estimator.n_neighbors) if options.learn_scales else ()
        features = table.drop(columns=list(account))
        X, encoded, shares = encode(features, sheet.cells.index, sheet.categories, *learning)
        notes = [] if shares is None else [_what_mattered(shares)]
        account |= encoded
    title = f"{Path(options.file).name}: {len(table):,} rows, {target}"
    summary = Table(title, _treatments(table, account), notes=sheet.notes + target.notes + notes)
    return Job(sheet, target, estimator, X, summary)


def _what_mattered(shares: pd.Series) -> str:
    shares = shares.sort_values(ascending=False, kind="stable")
    top = shares[shares.cumsum() - shares < _MATTERS][:_MOST_NAMED]
    named = ", ".join(f"{brief(name, 30)} {share:.0%}" for name, share in top.items())
    return f"The columns that mattered, by their share of the learned distances: {named}."


def _reading_options(options: Namespace) -> Options:
    names = ("separator", "decimal", "encoding", "sheet", "header", "max_megabytes")
    gaps = list(options.na)
    if options.numeric and options.unlabeled not in (None, "none"):
        gaps += [options.unlabeled] * (not looks_numeric(options.unlabeled))
    return Options(na_values=gaps, **{name: getattr(options, name) for name in names})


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


def _from_earlier_runs(table: pd.DataFrame) -> list[str]:
    """The columns that `label` added. Those of one run have the same number after their names."""
    names, found = list(table), list[str]()
    for position, name in enumerate(names):
        number = re.fullmatch(r"predicted(_\d+|)", name)
        if number and f"unreached{number[1]}" in names:
            added = [base + number[1] for base in _ADDED]
            found += takewhile(added.__contains__, names[position:])  # they were added side by side
    return found


def _check_flags(options: Namespace, edges: str | None) -> None:
    coverage = getattr(options, "coverage", None)
    for wrong, message in (
        (edges and options.text, "--edges and --text each give the graph: choose one."),
        (not edges and (options.directed or options.id), "--directed and --id need --edges."),
        (
            not edges and (options.weight or options.edges_encoding),
            "--weight and --edges-encoding need --edges.",
        ),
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
        (
            options.learn_scales and (edges or options.text or options.numeric),
            "--learn-scales needs classes and features: no --edges, --text or --numeric.",
        ),
        (coverage is not None and options.numeric, "--coverage is for classes, not --numeric."),
        (coverage is not None and not 0 < coverage < 1, "--coverage must be between 0 and 1."),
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


def _treatments(table: pd.DataFrame, account: dict[str, str]) -> list[tuple[str, str]]:
    rows = [(name, account.get(name, "not used")) for name in table]
    if len(rows) <= _LISTED_ONE_BY_ONE:
        return rows
    alike = defaultdict(list)
    for name, treatment in rows:
        alike[treatment].append(name)
    return [
        (f"{brief(', '.join(names), 50)} ({len(names)})", what) for what, names in alike.items()
    ]
