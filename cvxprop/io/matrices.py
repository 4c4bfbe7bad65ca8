"""Square matrices of weights, from Matrix Market's text or SciPy's archives."""

import re
from io import BytesIO
from pathlib import Path

import scipy.io
import scipy.sparse as sp

from cvxprop.io.source import check_size, lines_of, read_text, reading, unzipped_size
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory

_VALUE = r"(?:[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[ed][+-]?[0-9]+)?|[+-]?(?:inf|infinity|nan))"


def read_matrix_market(file: Path, encoding: str | None) -> sp.csr_array:
    """The matrix. SciPy reads a number only up to a strange character, so each is checked."""
    with reading(file, "Matrix Market"):
        lines = lines_of(read_text(file, encoding)[0].lower())
        lines[0] = lines[0].replace("%%matrixmarket", "%%MatrixMarket").replace("integer", "real")
        rows, columns, entries, layout, field, _ = scipy.io.mminfo(_as_file(lines))
        _require_square(file, (rows, columns), field == "complex")
        require_memory(50 * (rows + entries), f"The matrix in {file}", "Check its size line.")
        parts = ["[0-9]+"] * 2 * (layout == "coordinate") + [_VALUE] * (field != "pattern")
        entry = re.compile(r"\s+".join(parts))
        for number in [n for n, line in enumerate(lines) if line.strip()[:1] not in "%"][1:]:
            if not entry.fullmatch(line := lines[number].strip()):
                raise InputError(f"{file}, line {number + 1}: {brief(line)} is no {field} entry.")
            lines[number] = line.replace("d", "e")  # Fortran's exponent
        return sp.csr_array(scipy.io.mmread(_as_file(lines)), dtype=float)


def read_npz(file: Path, max_megabytes: float) -> sp.csr_array:
    """What `scipy.sparse.save_npz` wrote."""
    with reading(file, "a matrix that scipy.sparse.save_npz wrote"):
        check_size(file, unzipped_size(file), max_megabytes)
        matrix = sp.load_npz(file)
        _require_square(file, matrix.shape, matrix.dtype.kind == "c")
        require_memory(50 * matrix.shape[0], f"The matrix in {file}", "Check its shape.")
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return sp.csr_array(matrix, dtype=float)


def _as_file(lines: list[str]) -> BytesIO:
    return BytesIO("\n".join([*lines, ""]).encode())


def _require_square(file: Path, shape: tuple[int, ...], is_complex: bool) -> None:
    if shape != (shape[0],) * 2 or is_complex:
        found = " x ".join(map(str, shape)) + " and complex" * is_complex
        raise InputError(f"{file} is {found}. A network is square and real.")
