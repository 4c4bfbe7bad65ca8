"""Tables from delimited text, workbooks, Parquet, ARFF and svmlight files."""

import re
import zipfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cvxprop.io.arff import arff_table
from cvxprop.io.cells import GAPS, clean_text, looks_numeric, typed_columns
from cvxprop.io.delimited import Rows, split_rows
from cvxprop.io.networks import read_gml
from cvxprop.io.source import MAX_MEGABYTES, PathLike, check_size, checked_path, read_text, reading
from cvxprop.io.svmlight import svmlight_table
from cvxprop.support.checks import as_choice
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError

_HEADER_WITHIN = 50  # rows
_XML_PER_BYTE = 5  # a workbook's XML is about this much larger than the same table as text
_RATING_COLUMNS = {
    "user": "user|customer",
    "item": "item|movie|product|book|isbn",
    "rating": "rating|score",
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a table. None means that it is found out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    na_values: Collection[str] = ()
    max_megabytes: float = MAX_MEGABYTES


@dataclass(frozen=True)
class Sheet:
    """A table's `cells` as saved, by line number, and the `values` that they stand for."""

    cells: pd.DataFrame
    values: pd.DataFrame
    separator: str = ","
    decimal: str = "."
    plain_utf8: bool = True
    notes: list[str] = field(default_factory=list)


def read_table(path: PathLike, **options: Any) -> pd.DataFrame:
    """Read a table from CSV, TSV, xlsx, Parquet, ARFF or svmlight, or the nodes of a GML file.

    The encoding, the separator, the decimal mark and the header row are found out, unless an option
    gives them. In text and workbooks, a cell that is blank or holds a mark such as `?` or `NA` is a
    gap.

    Parameters
    ----------
    path : str or Path
        The file. Its suffix gives the format, and an unknown one is read as delimited text.
    **options
        - `separator` is the character between cells.
        - `decimal` is the decimal mark, "." or ",".
        - `encoding` is the name of the text's encoding.
        - `sheet` is the name of the worksheet to read.
        - `header` is True or False, for whether the table starts with the columns' names.
        - `na_values` holds more texts that stand for a gap.
        - `max_megabytes` is the size above which the file is refused, by default 200.

    Returns
    -------
    DataFrame
        The table. A column holds numbers if all its cells do, and otherwise text.

    Examples
    --------
    >>> _ = (folder / "sizes.csv").write_text("Sizes\\nname;size\\nfir;1,5\\noak;?\\n")
    >>> read_table(folder / "sizes.csv")["size"].tolist()
    [1.5, nan]
    """
    return read_sheet(path, Options(**options)).values


def read_ratings(path: PathLike, **options: Any) -> pd.DataFrame:
    """Read a table of ratings, in the form that the recommenders take.

    The columns are found by names such as `userId`, `movie` or `score`. Those that are not found
    are taken from the remaining columns, in order. Rows without a rating are dropped.

    Parameters
    ----------
    path : str or Path
        The file, in any format that `read_table` reads.
    **options
        The options of `read_table`.

    Returns
    -------
    DataFrame
        The columns `user`, `item` and `rating`.

    Examples
    --------
    >>> _ = (folder / "stars.csv").write_text("movieId,userId,rating\\n7,1,4.5\\n")
    >>> read_ratings(folder / "stars.csv").to_dict("records")
    [{'user': 1, 'item': 7, 'rating': 4.5}]
    """
    sheet = read_sheet(path, Options(**options))
    table = sheet.values
    found = [
        next((name for name in table if re.match(pattern, name, re.IGNORECASE)), None)
        for pattern in _RATING_COLUMNS.values()
    ]
    rest = [name for name in table if name not in found]
    if len(rest) < found.count(None):
        raise InputError(f"{path} needs three columns: user, item and rating.")
    ratings = table[[name or rest.pop(0) for name in found]].set_axis(list(_RATING_COLUMNS), axis=1)
    ratings = ratings.set_axis(sheet.cells.index).dropna(subset="rating")
    if not pd.api.types.is_numeric_dtype(ratings["rating"]):
        line = ratings["rating"].map(looks_numeric).idxmin()
        raise InputError(
            f"{path}, line {line}: the rating {ratings['rating'][line]!r} is no number."
        )
    if (nameless := ratings.isna().any(axis=1)).any():
        raise InputError(f"{path}, line {nameless.idxmax()}: a rating needs a user and an item.")
    whole = [
        name
        for name in ("user", "item")
        if ratings[name].dtype == float and not (ratings[name] % 1).any()
    ]
    return ratings.astype(dict.fromkeys(whole, "int64")).reset_index(drop=True)


def read_sheet(path: PathLike, options: Options, wanted: str | None = None) -> Sheet:
    """Read a table. A column that is `wanted` helps to find the header, and the worksheet."""
    file = checked_path(path, options.max_megabytes)
    if options.decimal is not None:
        as_choice(options.decimal, "decimal", (".", ","))
    suffix = file.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".zip", ".gz", ".npz", ".mat", ".json"):
        raise InputError(f"{suffix} files are not read as tables. Save {file.name} as CSV or xlsx.")
    if suffix in (".xlsx", ".xlsm"):
        rows, note = _workbook_rows(file, options, wanted)
        return _from_rows(file, rows, options, wanted, ",", False, note)
    readers = {
        ".parquet": _parquet_table,
        ".pq": _parquet_table,
        ".arff": arff_table,
        ".gml": _gml_table,
    }
    readers |= dict.fromkeys([".svmlight", ".libsvm", ".svm"], svmlight_table)
    if suffix in readers:
        return _from_frame(file, readers[suffix](file, options.max_megabytes), options)
    text, plain = read_text(file, options.encoding)
    with reading(file, "a table"):
        rows, separator = split_rows(file, text, options.separator)
    return _from_rows(file, rows, options, wanted, separator, plain, [])


def same_name(cell: object, name: str) -> bool:
    """Whether a cell spells a column's name, but for case and spaces."""
    return clean_text(cell).casefold() == clean_text(name).casefold()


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
    start = _first_table_row(rows, None if options.header is False else wanted)
    if start:
        notes = [*notes, f"Skipped {start} row(s) above the table."]
    (_, top), body = rows[start], rows[start + 1 :]
    named = wanted and not looks_numeric(wanted) and any(same_name(cell, wanted) for cell in top)
    if not (options.header if options.header is not None else named or _is_header(top, body)):
        width = max(_used(cells) for _, cells in rows[start:])
        top, body = [str(number + 1) for number in range(width)], rows[start:]
        notes = [*notes, "There is no header, so the columns are numbered from 1."]
    if not body:
        raise InputError(f"{file} has a header, but no rows below it.")
    width = len(top)
    for line, cells in body:
        if len(cells) > width and _used(cells) > width:
            raise InputError(
                f"{file}, line {line}: {_used(cells)} cells under a header of {width}. "
                f"Quote a cell that holds {separator!r}, or give --separator (separator=)."
            )
    width = max(_used(top), *(_used(cells) for _, cells in body))
    padded = [(cells + [""] * width)[:width] for _, cells in body]
    frame = pd.DataFrame(padded, [line for line, _ in body], top[:width], dtype=object)
    gaps = GAPS | set(options.na_values)
    values, decimal = typed_columns(
        file, _with_unique_names(frame), separator, options.decimal, gaps
    )
    return Sheet(frame, values, separator, decimal, plain, notes)


def _from_frame(file: Path, frame: pd.DataFrame, options: Options) -> Sheet:
    if frame.empty:
        raise InputError(f"{file} has no rows.")
    frame = frame.set_axis(range(1, len(frame) + 1))
    values = _with_unique_names(frame).reset_index(drop=True)
    gaps = {"", "?", *options.na_values}  # these formats have a gap of their own, so "NA" is text
    for name in values.select_dtypes(exclude="number"):
        text = values[name].astype(object).map(clean_text, na_action="ignore").astype(object)
        values[name] = text.where(text.notna() & ~text.isin(gaps), None)
    return Sheet(frame, values)


def _used(cells: list[Any]) -> int:
    """The number of cells, without the blank ones at the end."""
    count = len(cells)
    while count and not str(cells[count - 1]).strip():
        count -= 1
    return count


def _first_table_row(rows: Rows, wanted: str | None) -> int:
    top = [cells for _, cells in rows[:_HEADER_WITHIN]]
    filled = [sum(bool(str(cell).strip()) for cell in cells) for cells in top]
    full = [position for position, count in enumerate(filled) if count > max(filled) / 2]
    if wanted and not looks_numeric(wanted):
        for position in full:
            if any(same_name(cell, wanted) for cell in top[position]):
                return position
    return full[0]


def _is_header(top: list[Any], body: Rows) -> bool:
    """A first row is data if it has numbers, and has them wherever the rows below do."""
    numeric = [
        looks_numeric(cell) or clean_text(cell) in GAPS - {""}
        for position, cell in enumerate(top)
        if any(position < len(cells) and looks_numeric(cells[position]) for _, cells in body[:20])
    ]
    return not (numeric and all(numeric))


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
    with reading(file, "a workbook"):
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_size(file, unpacked / _XML_PER_BYTE, options.max_megabytes)
        grids = pd.read_excel(file, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheets = {
        name: [
            (line + 1, cells)
            for line, cells in enumerate(grid.fillna("").values.tolist())
            if _used(cells)
        ]
        for name, grid in grids.items()
    }
    if options.sheet is not None and options.sheet not in sheets:
        raise InputError(
            f"{file} has no sheet {options.sheet!r}. It has {brief(list(sheets), 200)}."
        )

    def merit(name: str) -> tuple[bool, bool]:
        top = (cell for _, cells in sheets[name][:_HEADER_WITHIN] for cell in cells)
        return any(same_name(cell, wanted) for cell in top) if wanted else False, len(
            sheets[name]
        ) > 1

    name = options.sheet or max(sheets, key=merit)
    return sheets[name], [f"Read the sheet {name!r}; --sheet picks another."] * (len(sheets) > 1)


def _parquet_table(file: Path, max_megabytes: float) -> pd.DataFrame:
    from pyarrow import parquet

    with reading(file, "Parquet"):
        metadata = parquet.read_metadata(file)
        check_size(file, 4 * metadata.num_rows * metadata.num_columns, max_megabytes)
        frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
        return frame.reset_index(drop=frame.index.names == [None])


def _gml_table(file: Path, max_megabytes: float) -> pd.DataFrame:
    return read_gml(file, max_megabytes=max_megabytes)[1].reset_index()
