"""Write a file whole, or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, which takes its place if the block ends without an error."""
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        if path.exists():
            scratch.chmod(path.stat().st_mode)
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
