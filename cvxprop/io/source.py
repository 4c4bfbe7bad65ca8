"""Get at a file: its size limit, its text, and errors that name it."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4 import UnicodeDammit

from cvxprop.support.display import shorten
from cvxprop.support.errors import InputError, TooLargeError

MAX_MEGABYTES = 200.0
PathLike = str | Path


def checked_path(path: PathLike, max_megabytes: float) -> Path:
    """The path of a file that exists, has content, and is within the limit."""
    file = Path(path)
    if not file.is_file():
        raise InputError(f"{file} {'is not a file' if file.exists() else 'does not exist'}.")
    if not file.stat().st_size:
        raise InputError(f"{file} is empty.")
    check_size(file, file.stat().st_size, max_megabytes)
    return file


def check_size(file: Path, n_bytes: float, max_megabytes: float) -> None:
    """Refuse content above the limit."""
    if n_bytes > max_megabytes * 1e6:
        raise TooLargeError(
            f"{file} holds {n_bytes / 1e6:,.0f} MB, and the limit is {max_megabytes:g} MB. "
            "Raise it with --max-megabytes (max_megabytes= in Python)."
        )


def read_text(file: Path, encoding: str | None = None) -> tuple[str, bool]:
    """The file's text, and whether it was plain UTF-8 without a byte-order mark."""
    with reading(file, "text"):
        data = file.read_bytes()
        given = [codecs.lookup(encoding).name] if encoding else []
        decoded = UnicodeDammit(data, given, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{file} is not a text file, or needs --encoding (encoding= in Python).")
    return text, decoded.original_encoding == "utf-8" and not data.startswith(codecs.BOM_UTF8)


@contextmanager
def reading(file: Path, kind: str) -> Iterator[None]:
    """Turn whatever another library's parser raises into an error about the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        try:
            reason = str(error) or type(error).__name__
        except Exception:  # liac-arff cannot format a message that quotes a percent sign
            reason = type(error).__name__
        raise InputError(f"{file} cannot be read as {kind}: {shorten(reason, 300)}") from None
