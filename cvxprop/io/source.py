"""Get at a file: its size limit, its text, and errors that name it."""

import codecs
import gzip
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4 import UnicodeDammit

from cvxprop.support.display import shorten
from cvxprop.support.errors import InputError, TooLargeError

MAX_MEGABYTES = 200.0
PathLike = str | Path
BINARY = {
    ".xls": "an old Excel workbook",
    ".ods": "an OpenDocument workbook",
    ".numbers": "a Numbers workbook",
    ".mat": "a MATLAB file",
    ".npz": "a matrix, which read_network reads",
    ".npy": "a NumPy array, which Graph.from_edges takes",
} | dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz"), "an archive")


def checked_path(path: PathLike, max_megabytes: float) -> Path:
    """The path of a file that exists, has content, and is within the limit."""
    file = Path(path)
    if not file.is_file():
        raise InputError(f"{file} {'is not a file' if file.exists() else 'does not exist'}.")
    if not file.stat().st_size:
        raise InputError(f"{file} is empty.")
    check_size(file, file.stat().st_size, max_megabytes)
    if _is_packed(file):
        with reading(file, "gzip"), gzip.open(file) as stream:
            while stream.read(2**20):
                check_size(file, stream.tell(), max_megabytes, "unpacks to over")
    return file


def suffix_of(file: Path) -> str:
    """The suffix that names the format, in lower case: that before any `.gz`."""
    return without_gz(file).suffix.lower()


def without_gz(file: Path) -> Path:
    """The name that the file has once it is unpacked."""
    return file.with_suffix("") if _is_packed(file) else file


def unzipped_size(file: Path) -> int:
    """The bytes that a zip archive declares."""
    with zipfile.ZipFile(file) as archive:
        return sum(member.file_size for member in archive.infolist())


def read_bytes(file: Path) -> bytes:
    """The content of a `checked_path`, unpacked."""
    return gzip.decompress(file.read_bytes()) if _is_packed(file) else file.read_bytes()


def _is_packed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def check_size(file: Path, n_bytes: float, max_megabytes: float, verb: str = "holds") -> None:
    """Refuse content above the limit."""
    if n_bytes > max_megabytes * 1e6:
        raise TooLargeError(
            f"{file} {verb} {n_bytes / 1e6:,.0f} MB, and the limit is {max_megabytes:g} MB. "
            "Raise it with --max-megabytes (max_megabytes= in Python)."
        )


def read_text(file: Path, encoding: str | None = None) -> tuple[str, str]:
    """The file's text, and its encoding, which is "utf-8-sig" if it has that byte-order mark."""
    data, text = read_bytes(file), None
    if encoding is None:
        decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
        encoding = str(decoded.original_encoding)
        is_usual = encoding.startswith(("utf-", "windows-1252"))
        if is_usual and not decoded.contains_replacement_characters:
            text = decoded.unicode_markup
    else:
        with reading(file, f"{encoding} text, which --encoding names"):
            text, encoding = data.decode(encoding), codecs.lookup(encoding).name
    if text is None or "\0" in text:
        if kind := BINARY.get(suffix_of(file)):
            raise InputError(f"{file} is {kind}, and no text. Save its rows as CSV.")
        raise InputError(
            f"{file} is not a text file in UTF-8, UTF-16 or Windows-1252. Name its encoding with "
            "--encoding, such as shift_jis (--edges-encoding for --edges; encoding= in Python)."
        )
    has_mark = data.startswith(codecs.BOM_UTF8)
    return text.removeprefix("\ufeff"), "utf-8-sig" if has_mark else encoding


def lines_of(text: str) -> list[str]:
    """The lines, however they end. `splitlines` would also break at characters inside a cell."""
    return re.split(r"\r\n|\r|\n", text)


@contextmanager
def reading(file: Path, kind: str) -> Iterator[None]:
    """Turn whatever another library's parser raises into an error about the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error) or type(error).__name__
        raise InputError(f"{file} cannot be read as {kind}: {shorten(reason, 300)}") from None
