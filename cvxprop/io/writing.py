"""Write a table whole or not at all, with its text kept as text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from cvxprop.io.cells import looks_numeric
from cvxprop.io.source import PathLike
from cvxprop.support.errors import InputError
from cvxprop.support.files import replacing

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_FORMULA = re.compile(r"\s*(=|[@+-].*[\w(])", re.DOTALL)


def write_table(
    table: pd.DataFrame,
    path: PathLike,
    *,
    separator: str = ",",
    decimal: str = ".",
    byte_order_mark: bool = False,
) -> None:
    """Write a table without its index, either whole or not at all.

    A cell that a spreadsheet would run as a formula is marked as text in xlsx, and gets a leading
    apostrophe in delimited text.

    Parameters
    ----------
    table : DataFrame
        The table.
    path : str or Path
        The file, which is replaced if it exists. Its suffix gives the format: `.csv`, `.tsv`,
        `.txt`, `.xlsx` or `.parquet`.
    separator : str, default=","
        The character between the cells of a `.csv` or `.txt` file.
    decimal : str, default="."
        The decimal mark in delimited text.
    byte_order_mark : bool, default=False
        Whether delimited text starts with a byte-order mark. The text is always UTF-8, but Excel
        sees that only from the mark.

    Examples
    --------
    >>> write_table(pd.DataFrame({"note": ["=1+1"], "size": [-2]}), folder / "out.csv")
    >>> (folder / "out.csv").read_text().split()
    ['note,size', "'=1+1,-2"]
    """
    file = checked_output(path)
    suffix = file.suffix.lower()
    try:
        with replacing(file) as scratch:
            if suffix == ".parquet":
                _with_one_type_per_column(table).to_parquet(scratch, index=False)
            elif suffix == ".xlsx":
                _write_workbook(table, scratch)
            else:
                texts = table.astype(object).map(lambda cell: _as_text(cell, decimal))
                texts.to_csv(
                    scratch,
                    sep="\t" if suffix == ".tsv" else separator,
                    header=[_as_text(name, decimal) for name in table.columns],
                    index=False,
                    encoding="utf-8-sig" if byte_order_mark else "utf-8",
                    lineterminator="\r\n",  # so that a cell holding either character is quoted
                )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{file} cannot be written: {getattr(error, 'strerror', 0) or error}"
        ) from None


def checked_output(path: PathLike) -> Path:
    """A path of a kind that can be written, in a folder that exists."""
    file = Path(path)
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"The name of {file} must end in one of {', '.join(SUFFIXES)}.")
    if not file.parent.is_dir() or file.is_dir():
        raise InputError(f"{file} cannot be written: it must be a file in a folder that exists.")
    return file


def _is_gap(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and pd.isna(cell)


def _as_text(cell: Any, decimal: str) -> str:
    if _is_gap(cell):
        return ""
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0").replace(".", decimal)
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not looks_numeric(text) else text


def _with_one_type_per_column(table: pd.DataFrame) -> pd.DataFrame:
    def settled(column: pd.Series) -> pd.Series:
        if (
            not pd.api.types.infer_dtype(column).startswith("mixed")
            or not column.map(pd.api.types.is_scalar).all()
        ):
            return column
        filled = column.mask(column == "").infer_objects()
        return filled.astype("string") if filled.dtype == object else filled

    return pd.concat([settled(column) for _, column in table.items()], axis=1).rename(columns=str)


def _write_workbook(table: pd.DataFrame, file: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(table) >= 2**20 or table.shape[1] > 2**14:
        raise ValueError("the table is larger than a worksheet. Write CSV instead.")
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def as_cell(value: Any) -> Any:
        if _is_gap(value) or (isinstance(value, str) and not value):
            return None
        if (
            pd.api.types.is_scalar(value)
            and not isinstance(value, str | bytes)
            and not getattr(value, "tzinfo", None)
        ):
            return value
        if len(str(value)) >= 2**15:
            raise ValueError("a cell is longer than a worksheet allows. Write CSV instead.")
        cell = WriteOnlyCell(
            sheet, ILLEGAL_CHARACTERS_RE.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value))
        )
        cell.data_type = "s"
        return cell

    rows = [
        [as_cell(value) for value in row] for row in [table.columns, *table.astype(object).values]
    ]
    for row in rows:
        sheet.append(row)
    workbook.save(file)
