"""Tables from any kind of file: their cells, and the values that those stand for."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from cvxprop.io.arff import read_arff
from cvxprop.io.cells import (
    GAPS,
    TOTAL,
    clean_text,
    gap_numbers,
    looks_numeric,
    typed_columns,
    whole_if_possible,
)
from cvxprop.io.delimited import Rows, split_rows, used
from cvxprop.io.edge_list import EdgeOptions
from cvxprop.io.headers import (
    HEADER_WITHIN,
    check_second_row,
    first_table_row,
    is_header,
    same_name,
    with_row_names,
)
from cvxprop.io.networks import WITH_ATTRIBUTES, read_declared
from cvxprop.io.parquet import PARQUET, read_parquet
from cvxprop.io.source import (
    BINARY,
    MAX_MEGABYTES,
    PathLike,
    checked_path,
    read_text,
    reading,
    suffix_of,
)
from cvxprop.io.svmlight import is_svmlight, svmlight_table
from cvxprop.io.workbooks import WORKBOOKS, read_worksheets
from cvxprop.support.checks import as_choice
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError, warn
from cvxprop.support.moved import moved_to

__getattr__ = moved_to("cvxprop.io.ratings", "read_ratings")

_NOT_TABLES = (*BINARY, ".json", ".mtx", ".xml")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a table. None means that it is found out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    na_values: Collection[str] = ()
    keep_values: Collection[str] = ()
    max_megabytes: float = MAX_MEGABYTES


@dataclass(frozen=True)
class Sheet:
    """A table's `cells` as saved, by line number, and the `values` that they stand for.

    `categories` has the columns of whole numbers that the file declares to be categories.
    """

    cells: pd.DataFrame
    values: pd.DataFrame
    separator: str = ","
    decimal: str = "."
    plain_utf8: bool = True
    notes: list[str] = field(default_factory=list)
    categories: dict[str, pd.CategoricalDtype] = field(default_factory=dict)

    def cells_of(self, name: str) -> pd.Series:
        """A column's cells, by the name that it has among the `values`."""
        return self.cells.iloc[:, self.values.columns.get_loc(name)]


def read_table(path: PathLike, **options: Any) -> pd.DataFrame:
    """Read a table from CSV, TSV, xlsx, Parquet, ARFF or svmlight, or the nodes of GML or GraphML.

    The separator, the decimal mark and the header row are found out, unless an option gives them.
    In text and workbooks, a cell that is blank or holds a mark such as `?` or `NA` is a gap.

    Parameters
    ----------
    path : str or Path
        The file. Its suffix gives the format, and an unknown one is read as delimited text. Text
        may be packed as `.gz`.
    **options
        - `separator` is the character between cells.
        - `decimal` is the decimal mark, "." or ",".
        - `encoding` is the text's encoding, unless that is UTF-8, UTF-16 with a byte-order mark or
          Windows-1252. Bytes that it does not allow are an error.
        - `sheet` is the name of the worksheet to read.
        - `header` is True or False, for whether the table starts with the columns' names.
        - `na_values` holds more texts that stand for a gap.
        - `keep_values` holds texts such as `NA` that are no gap.
        - `text_columns` names columns to keep as they are spelled, such as ids with leading zeros.
        - `max_megabytes` is the size above which the file is refused, by default 200.

    Returns
    -------
    DataFrame
        The table. A column holds numbers if all its cells do, and otherwise text. A duration is
        its seconds. An ARFF attribute that lists three or more whole numbers is categorical.

    Examples
    --------
    >>> _ = (folder / "sizes.csv").write_text("Sizes\\nname;size\\nfir;1,5\\noak;?\\n")
    >>> read_table(folder / "sizes.csv")["size"].tolist()
    [1.5, nan]
    """
    as_text = options.pop("text_columns", ())
    sheet = read_sheet(path, Options(**options))
    table = sheet.values.astype(sheet.categories) if sheet.categories else sheet.values
    for name in [as_text] if isinstance(as_text, str) else as_text:
        as_choice(name, "text_columns", tuple(table))
        spelled = sheet.cells_of(name).map(clean_text).to_numpy(dtype=object)
        table[name] = pd.Series(np.where(table[name].isna(), None, spelled), dtype=object)
    return table


def read_sheet(path: PathLike, options: Options, wanted: str | None = None) -> Sheet:
    """Read a table. A column that is `wanted` helps to find the header, and the worksheet."""
    file = checked_path(path, options.max_megabytes)
    if options.decimal is not None:
        as_choice(options.decimal, "decimal", (".", ","))
    suffix = suffix_of(file)
    if suffix in _NOT_TABLES:
        raise InputError(f"{suffix} files are not read as tables. Save {file.name} as CSV or xlsx.")
    if suffix in WORKBOOKS:
        rows, note = _workbook_rows(file, options, wanted)
        return _from_rows(file, rows, options, wanted, ",", False, note)
    if suffix in PARQUET:
        return _from_frame(file, read_parquet(file, options.max_megabytes), options)
    if suffix == ".arff":
        return _from_frame(file, read_arff(file, options.encoding).table, options, declares=True)
    if suffix in WITH_ATTRIBUTES:
        limits = EdgeOptions(encoding=options.encoding, max_megabytes=options.max_megabytes)
        attributes = read_declared(file, limits)[1]
        return _from_frame(file, attributes.reset_index(allow_duplicates=True), options)
    text, encoding = read_text(file, options.encoding)
    is_delimited = options.separator or suffix in (".csv", ".tsv")
    if suffix in (".svmlight", ".libsvm", ".svm") or (not is_delimited and is_svmlight(text)):
        return _from_frame(file, svmlight_table(file, options.encoding), options)
    is_assumed = encoding == "windows-1252" and not options.encoding
    notes = ["Read as Windows-1252. If letters look wrong, give --encoding."] * is_assumed
    with reading(file, "a table"):
        rows, separator = split_rows(file, text, options.separator)
    rows = with_row_names(rows, separator, text.startswith('"'))
    return _from_rows(file, rows, options, wanted, separator, encoding == "utf-8", notes)


def _from_rows(
    file: Path,
    rows: Rows,
    options: Options,
    wanted: str | None,
    separator: str,
    plain: bool,
    notes: list[str],
) -> Sheet:
    if not rows:
        raise InputError(f"{file} has no rows.")
    start = first_table_row(file, rows, None if options.header is False else wanted)
    if start:
        notes = [*notes, f"Skipped {start} row(s) above the table."]
    (_, top), body = rows[start], rows[start + 1 :]
    named = wanted and not looks_numeric(wanted) and any(same_name(cell, wanted) for cell in top)
    if not (options.header if options.header is not None else named or is_header(file, top, body)):
        width = max(used(cells) for _, cells in rows[start:])
        top, body = [str(number + 1) for number in range(width)], rows[start:]
        notes = [*notes, "There is no header, so the columns are numbered from 1."]
    if not body:
        raise InputError(f"{file} has a header, but no rows below it.")
    check_second_row(file, body)
    if TOTAL.fullmatch(clean_text(body[-1][1][0])):
        warn(f"{file}, line {body[-1][0]}: the last row is read as data. If it is a total, cut it.")
    width = len(top)
    for line, cells in body:
        if len(cells) > width and used(cells) > width:
            raise InputError(
                f"{file}, line {line}: {used(cells)} cells under a header of {width}. "
                f"Quote a cell that holds {separator!r}, or give --separator (separator=)."
            )
    width = max(used(top), *(used(cells) for _, cells in body))
    padded = [(cells + [""] * width)[:width] for _, cells in body]
    frame = pd.DataFrame(padded, [line for line, _ in body], top[:width], dtype=object)
    gaps = (GAPS - set(options.keep_values)) | set(options.na_values)
    values, decimal = typed_columns(
        file, _with_unique_names(frame), separator, options.decimal, gaps
    )
    return Sheet(frame, values, separator, decimal, plain, notes)


def _from_frame(file: Path, frame: pd.DataFrame, options: Options, declares: bool = False) -> Sheet:
    if frame.empty:
        raise InputError(f"{file} has no rows.")
    values = _with_unique_names(frame).reset_index(drop=True)
    categories = {
        name: kind
        for name, kind in values.dtypes.items()
        if isinstance(kind, pd.CategoricalDtype) and kind.categories.dtype.kind == "i"
    }
    cells = frame.set_axis(range(1, len(frame) + 1))
    # These formats have a gap of their own, so "NA" is text. So is any value that ARFF declares.
    columns, marks = {}, {"", "?"} - set(options.keep_values)
    for name, column in values.items():
        is_declared = declares and isinstance(column.dtype, pd.CategoricalDtype)
        gaps = {*options.na_values, *(() if is_declared else marks)}
        columns[name] = _as_values(column, name in categories, gaps)
    return Sheet(cells, pd.DataFrame(columns), categories=categories)


def _as_values(column: pd.Series, holds_numbers: bool, gaps: set[str]) -> pd.Series:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif holds_numbers or (column.dtype == object and infer_dtype(column) == "decimal"):
        numbers = column.astype(object).to_numpy(dtype=float, na_value=np.nan)
        if not (np.abs(numbers) >= 2**53).any():  # long ids stay text
            column = pd.Series(whole_if_possible(numbers))
    if column.dtype.kind not in "iuf":
        text = column.astype(object).map(clean_text, na_action="ignore").astype(object)
        return text.where(text.notna() & ~text.isin(gaps), None)
    numbers = column.to_numpy(dtype=float, na_value=np.nan)
    is_gap = np.isnan(numbers) | np.isin(numbers, gap_numbers(gaps))
    return column.mask(is_gap) if is_gap.any() else column


def _with_unique_names(frame: pd.DataFrame) -> pd.DataFrame:
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for position, cell in enumerate(frame.columns):
        name = base = clean_text(cell) or f"column {position + 1}"
        while name in names:
            copies[base] += 1
            name = f"{base} ({copies[base] + 1})"
        names[name] = None
    return frame.set_axis(list(names), axis=1)


def _workbook_rows(file: Path, options: Options, wanted: str | None) -> tuple[Rows, list[str]]:
    sheets = read_worksheets(file, options.max_megabytes)
    if options.sheet is not None and options.sheet not in sheets:
        raise InputError(
            f"{file} has no sheet {options.sheet!r}. It has {brief(list(sheets), 200)}."
        )

    def merit(name: str) -> tuple[bool, bool]:
        top = (cell for _, cells in sheets[name][:HEADER_WITHIN] for cell in cells)
        return any(wanted and same_name(cell, wanted) for cell in top), len(sheets[name]) > 1

    name = options.sheet or max(sheets, key=merit)
    return sheets[name], [f"Read the sheet {name!r}; --sheet picks another."] * (len(sheets) > 1)
