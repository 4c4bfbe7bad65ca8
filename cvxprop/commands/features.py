"""Turn a table's columns into points, and say what was done to each."""

import re

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import OneHotEncoder

from cvxprop.io.cells import looks_numeric
from cvxprop.io.tables import Sheet
from cvxprop.learning.feature_scales import learn_feature_scales
from cvxprop.support.checks import Matrix
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError, warn

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|nr|no|key|index)\W*$|^(id|nr)[\W_]|^column 1$|^unnamed)|[a-z]I[Dd]$"
)
_QUANTITIES = {
    "dates or times": r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}-\d\d",
    "lists of numbers": r"[\[({]?\s*(-?[\d.]+(e[+-]?\d+)?[,;\s]+)+-?[\d.e+-]+\s*[\])}]?",
    "numbers with a unit or in brackets": r"[(<>~]?\s*-?\d[\d.,]*\s*(\)|[^\W\d]{1,7}|°.?|\S*/\D+)?",
}
_MOST_CATEGORIES = 100
_MOSTLY = 0.9
_FEW_ROWS = 5
_MOST_NAMED = 12


def encode(table: pd.DataFrame, sheet: Sheet) -> tuple[Matrix, dict[str, str], np.ndarray]:
    """Some of a sheet's columns as points; an account of each; and each coordinate's column."""
    blocks, account = {}, {}
    for position, name in enumerate(table):
        column = table[name].set_axis(sheet.cells.index)
        if name in sheet.categories:
            column = column.map(str, na_action="ignore")
        given, numeric = column.dropna(), pd.api.types.is_numeric_dtype(column)
        if given.nunique() < 2:
            account[name] = f"left out: {'constant' if len(given) else 'empty'}"
            continue
        if not numeric:
            _refuse_stray_text(given)
            _warn_of_quantities(given)
        if _is_identifier(given, numeric, position):
            account[name] = "left out: an identifier" + " or free text" * (not numeric)
            continue
        block, account[name], filler = _standardize(column) if numeric else _indicators(column)
        blocks[name] = block
        if len(given) < len(column):
            account[name] += f"; {len(column) - len(given):,} gap(s) filled with {filler}"
    if not blocks:
        raise InputError(
            "No column is left to compare the rows by: each is constant, an identifier or free "
            "text. Use --text COLUMN for documents, or --edges FILE for a network."
        )
    points = sp.hstack([sp.csr_array(block) for block in blocks.values()], format="csr")
    points = points.toarray() if points.nnz > 0.1 * np.prod(points.shape) else points
    return points, account, np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])


def scale_by_labels(
    points: Matrix, columns: np.ndarray, labels: np.ndarray, k: int
) -> tuple[Matrix, list[str]]:
    """The points in learned scales, and a note on the `columns` that make most of the distances."""
    points = points * learn_feature_scales(points, labels, k=min(k, len(labels) - 1), unlabeled=-1)
    variances = (points**2).mean(axis=0) - points.mean(axis=0) ** 2
    shares = pd.Series(variances / variances.sum()).groupby(columns).sum().nlargest(_MOST_NAMED)
    top = shares[shares.cumsum() - shares < _MOSTLY]
    named = ", ".join(f"{brief(name, 30)} {share:.0%}" for name, share in top.items())
    note = f"The columns that mattered, by their share of the learned distances: {named}."
    return points if isinstance(points, np.ndarray) else sp.csr_array(points), [note]


def _refuse_stray_text(given: pd.Series) -> None:
    """One typo must not silently turn a column of numbers into categories."""
    distinct = given.unique()
    words = [value for value in distinct if not looks_numeric(value)]
    stray = given[given.isin(words)]
    if words and len(distinct) > 2 * _FEW_ROWS and len(words) <= (1 - _MOSTLY) * len(distinct):
        raise InputError(
            f"The column {given.name!r} holds numbers, but line {stray.index[0]} has "
            f"{stray.iloc[0]!r}. Correct it, or pass --na with that value to make it a gap, or "
            "--ignore with the column's name."
        )


def _warn_of_quantities(given: pd.Series) -> None:
    distinct = pd.Series(given.unique()[:200], dtype=object).map(str)
    for kind, pattern in _QUANTITIES.items() if len(distinct) >= _FEW_ROWS else ():
        if distinct.str.fullmatch(pattern).mean() >= _MOSTLY:
            warn(
                f"The column {given.name!r} holds {kind}, such as {distinct[0][:40]!r}, which are "
                "not compared by their size. Save them as plain numbers, one in each column."
            )
            return


def _is_identifier(given: pd.Series, numeric: bool, position: int) -> bool:
    if given.nunique() < _MOSTLY * len(given) or len(given) < _FEW_ROWS:
        return False
    if not numeric:
        return True
    if (given != given.round()).any():
        return False
    counts_rows = given.is_unique and given.max() - given.min() == len(given) - 1
    return bool(_ID_NAME.search(str(given.name))) or (counts_rows and position == 0)


def _standardize(column: pd.Series) -> tuple[np.ndarray, str, str]:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        line = column.index[np.isinf(values).argmax()]
        raise InputError(
            f"The column {column.name!r} is infinite on line {line}. Correct or --ignore it."
        )
    values = values / np.nanmax(np.abs(values))  # so that no square overflows
    values = np.where(np.isnan(values), np.nanmedian(values), values)
    return (
        ((values - values.mean()) / (values.std() or 1.0))[:, None],
        "number, standardised",
        "the median",
    )


def _indicators(column: pd.Series) -> tuple[sp.csr_array, str, str]:
    folded = column.str.casefold()
    filled = folded.where(folded.notna(), folded.mode()[0]).to_numpy(dtype=object)
    block = OneHotEncoder(max_categories=_MOST_CATEGORIES).fit_transform(filled[:, None])
    pooled = ", the rarest pooled" if folded.nunique() > block.shape[1] else ""
    return block, f"{folded.nunique():,} categories, one-hot{pooled}", "the commonest"
