"""Finished trials on disk, one JSON file each, named by a hash of all that decides the result."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cvxprop.evaluation.fingerprint import fingerprint
from cvxprop.support.errors import InputError
from cvxprop.support.files import replacing

_FORMAT = 1


class TrialCache:
    """A folder of results; without a folder it remembers nothing."""

    def __init__(self, folder: str | Path | None) -> None:
        self._folder = None if folder is None else Path(folder)
        if self._folder is not None:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"cache must be a folder that can be written: {error}") from None

    def key(self, *parts: Any) -> str:
        """A name for these inputs that is the same in another process."""
        return "" if self._folder is None else fingerprint(parts)

    def load(self, key: str) -> dict[str, Any] | None:
        """The result stored under `key`; a missing or damaged file is simply run again."""
        if self._folder is None:
            return None
        try:
            stored = json.loads((self._folder / f"{key}.json").read_bytes())
            return dict(stored["result"]) if stored["format"] == _FORMAT else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, key: str, result: Mapping[str, Any]) -> None:
        """Store a result, whole or not at all."""
        if self._folder is not None:
            with replacing(self._folder / f"{key}.json") as scratch:
                scratch.write_text(json.dumps({"format": _FORMAT, "result": result}))
