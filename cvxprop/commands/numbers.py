"""Numbers in place of the text that spelled them, for a workbook."""

import re

import pandas as pd

from cvxprop.io.cells import as_number, clean_text
from cvxprop.io.tables import Sheet

# A leading zero or plus, a unit, a bare exponent or a sixteenth digit says more than the number.
_PLAIN = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,\s][0-9]+)*([eE][+-][0-9]+)?")


def with_numbers(table: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """The sheet's cells and the predictions, as numbers in each column that loses nothing."""
    columns, width = [column for _, column in table.items()], sheet.values.shape[1]
    for position, (_, values) in enumerate(sheet.values.items()):
        if values.dtype.kind in "iuf":
            columns[position] = _as_numbers(columns[position], values.set_axis(table.index))
    found = columns[width].map(lambda cell: as_number(str(cell), sheet.decimal))
    if found.notna().all():
        columns[width] = _as_numbers(columns[width], found)
    return pd.concat(columns, axis=1)


def _as_numbers(cells: pd.Series, numbers: pd.Series) -> pd.Series:
    is_text = cells.map(lambda cell: isinstance(cell, str)).astype(bool) & numbers.notna()
    texts = cells[is_text].map(clean_text).unique()
    if len(texts) > numbers[is_text].nunique() or not all(map(_PLAIN.fullmatch, texts)):
        return cells
    return cells.astype(object).mask(is_text, numbers.astype(object))
