"""Excel workbooks, read cell by cell and written so that no value changes."""

import re
from decimal import Decimal
from io import BytesIO
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from cvxprop.io.delimited import Rows, used
from cvxprop.io.source import check_size, reading, unzipped_size

WORKBOOKS = (".xlsx", ".xlsm")
_XML_PER_BYTE = 5  # a workbook's XML is about this much larger than the same table as text
_ILLEGAL = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")  # in XML, which also loses \r
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_")
_DIGITS = 15  # that a spreadsheet keeps


def read_worksheets(file: Path, max_megabytes: float) -> dict[str, Rows]:
    """The rows that are not empty, by the name of their sheet."""
    with reading(file, "a workbook"):
        check_size(file, unzipped_size(file) / _XML_PER_BYTE, max_megabytes)
        grids = pd.read_excel(file, sheet_name=None, header=None, dtype=object, na_filter=False)
    return {
        name: [
            (line, list(map(_unescaped, cells)))
            for line, cells in enumerate(grid.fillna("").values.tolist(), start=1)
            if used(cells)
        ]
        for name, grid in grids.items()
    }


def _unescaped(cell: Any) -> Any:
    return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), cell) if isinstance(cell, str) else cell


def workbook_bytes(table: pd.DataFrame) -> bytes:
    """One sheet. Text stays text, and so does a number that a spreadsheet would change."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(table) >= 2**20 or table.shape[1] > 2**14:
        raise ValueError("the table is larger than a worksheet. Write CSV instead.")
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def as_cell(value: Any) -> Any:
        is_scalar = pd.api.types.is_scalar(value)
        if is_scalar and (pd.isna(value) or value == ""):
            return None
        is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
        is_text = not is_scalar or isinstance(value, str | bytes) or getattr(value, "tzinfo", None)
        if not (is_number or is_text):
            return value
        text = _ILLEGAL.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        text.encode()  # a lone surrogate would fail halfway through the sheet
        if len(text) >= 2**15:
            raise ValueError("a cell is longer than a worksheet allows. Write CSV instead.")
        cell = WriteOnlyCell(sheet, text)  # openpyxl would round a number to 16 digits
        cell.data_type = "n" if is_number and _is_kept(value) else "s"
        return cell

    rows = [list(map(as_cell, row)) for row in [table.columns, *table.astype(object).values]]
    for row in rows:
        sheet.append(row)
    workbook.save(saved := BytesIO())
    return saved.getvalue()


def _is_kept(number: Any) -> bool:
    exact = Decimal(str(number))
    is_short = len(exact.as_tuple().digits) <= _DIGITS
    return exact.is_finite() and (is_short or isinstance(number, float))
