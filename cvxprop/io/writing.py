"""Write a table whole or not at all, with its text kept as text."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from cvxprop.io.cells import looks_numeric
from cvxprop.io.source import PathLike
from cvxprop.io.workbooks import workbook_bytes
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
    apostrophe in delimited text. In xlsx, an infinity and an integer of over 15 digits are text
    too, because a spreadsheet would change them.

    Parameters
    ----------
    table : DataFrame
        The table.
    path : str or Path
        The file, which is replaced unless it is write-protected. Its suffix gives the format:
        `.csv`, `.tsv`, `.txt`, `.xlsx` or `.parquet`.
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
        with replacing(file.resolve()) as scratch:
            if suffix == ".parquet":
                _with_one_type_per_column(table).to_parquet(scratch, index=False)
            elif suffix == ".xlsx":
                scratch.write_bytes(workbook_bytes(table))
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
    except Exception as error:  # each library has errors of its own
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
    if file.exists() and not (os.access(file, os.W_OK) and file.stat().st_mode & 0o222):
        raise InputError(f"{file} cannot be written: it is write-protected.")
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
