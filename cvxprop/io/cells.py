"""From cells as they were typed to numbers, text and gaps."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from cvxprop.support.errors import InputError

GAPS = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "#NV", "NaN", "nan", "NULL", "null", "<NA>", r"\N"]
)
TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")

_NUMBER = (  # {0} is the decimal mark, and {1} the thousands mark
    r"[+-]?(?=[{0}]?[0-9])(?:[1-9][0-9]{{0,2}}(?:[{1}][0-9]{{3}})+|[0-9]*)"
    r"(?:[{0}][0-9]*)?(?:[eE][+-]?[0-9]+)?"
)
_PATTERNS = {".": re.compile(_NUMBER.format(".", ",")), ",": re.compile(_NUMBER.format(",", "."))}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_CURRENCIES = "$€£¥"
_DECORATION = re.compile(rf"(?<=[0-9])[\s'’](?=[0-9]{{3}}(?![0-9]))|\s*[{_CURRENCIES}%]\s*")


def clean_text(cell: object) -> str:
    """A cell's text, without stray spaces, and with one spelling of each letter."""
    text = " ".join(str(cell).split())
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_FULL_WIDTH)


def as_number(text: str, decimal: str) -> float | None:
    """The number that the text spells with this decimal mark, if it does."""
    bare = _DECORATION.sub("", text).replace("−", "-")
    if not _PATTERNS[decimal].fullmatch(bare):
        return float(bare) if bare in ("inf", "-inf", "Inf", "-Inf") else None
    value = float(bare.replace("," if decimal == "." else ".", "").replace(",", "."))
    return value / 100 if "%" in text else value


def looks_numeric(cell: object) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return any(as_number(clean_text(cell), mark) is not None for mark in ".,")


def gap_numbers(gaps: Collection[str]) -> list[float]:
    """The whole numbers among the marks of a gap, so that -999 also stands for -999.0."""
    return [float(gap) for gap in gaps if re.fullmatch(r"-?[0-9]+(\.0+)?", str(gap))]


def whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    """The numbers, as integers if they all are."""
    is_whole = np.all(numbers == numbers.round()) and np.all(np.abs(numbers) < 2**53)
    return numbers.astype(np.int64) if is_whole else numbers


class _Column:
    """A column's distinct cells, and what each would be with either decimal mark."""

    def __init__(self, cells: pd.Series, gaps: Collection[str]) -> None:
        self.codes, distinct = pd.factorize(cells.to_numpy(dtype=object))
        self.texts = [clean_text(cell) for cell in distinct]
        self.missing = np.array([text in gaps for text in self.texts], dtype=bool)
        self.numbers = {
            mark: np.array(
                [
                    np.nan if gap else as_number(text, mark if isinstance(cell, str) else ".")
                    for cell, text, gap in zip(distinct, self.texts, self.missing, strict=True)
                ],
                dtype=float,
            )
            for mark in ".,"
        }
        for numbers in self.numbers.values():
            self.missing |= np.isin(numbers, gap_numbers(gaps))
        for numbers in self.numbers.values():
            numbers[self.missing] = np.nan
        self.marks = [m for m in ".," if (np.isnan(self.numbers[m]) == self.missing).all()]
        if len(set("".join(self.texts)) & set(_CURRENCIES)) > 1:  # then they are not one quantity
            self.marks = []

    def text(self) -> pd.Series:
        kept = [None if gap else text for text, gap in zip(self.texts, self.missing, strict=True)]
        return pd.Series(np.array([*kept, None], dtype=object)[self.codes], dtype=object)

    def values(self, mark: str) -> pd.Series:
        numbers = np.append(self.numbers[mark], np.nan)[self.codes]
        given = numbers[np.isfinite(numbers)]
        if np.all(given == given.round()) and np.abs(given).max(initial=0) >= 2**53:
            return self.text()  # long ids, which floats would merge
        return pd.Series(whole_if_possible(numbers))

    def disputed(self) -> str | None:
        """A cell that is a different number under each mark."""
        differ = (self.numbers["."] != self.numbers[","]) & ~self.missing
        return self.texts[differ.argmax()] if len(self.marks) == 2 and differ.any() else None


def typed_columns(
    file: Path, cells: pd.DataFrame, separator: str, decimal: str | None, gaps: Collection[str]
) -> tuple[pd.DataFrame, str]:
    """The columns as numbers where all their cells are, else as text; and the decimal mark."""
    columns = {name: _Column(cells[name], gaps) for name in cells}
    proven = {column.marks[0] for column in columns.values() if len(column.marks) == 1}
    usual = decimal or (next(iter(proven)) if len(proven) == 1 else None)
    typed = {}
    for name, column in columns.items():
        marks = [decimal] if decimal in column.marks else [] if decimal else column.marks
        if len(marks) == 2 and (cell := column.disputed()):
            customary = {(",", False): ".", (";", True): ","}.get((separator, "," in cell))
            if not (usual or (customary and not (separator == ";" and cell[0] in "$£"))):
                line = cells.index[column.codes == column.texts.index(cell)][0]
                raise InputError(
                    f"{file}, line {line}: {cell!r} in the column {name!r} may have a decimal or a "
                    "thousands mark. Give --decimal . or --decimal , (decimal= in Python)."
                )
            marks = [str(usual or customary)]
        typed[name] = column.values(marks[0]) if marks else column.text()
    return pd.DataFrame(typed), usual or ("," if separator == ";" else ".")
