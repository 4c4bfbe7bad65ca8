"""Finished trials on disk, one JSON file each, named by a hash of all that decides the result."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from cvxprop.graphs.graph import Graph
from cvxprop.support.errors import InputError, is_ours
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
        return "" if self._folder is None else joblib.hash(_fingerprint(parts, frozenset()))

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


def _fingerprint(value: Any, open_ids: frozenset[int]) -> str:
    """A hash of a value. The user's own functions count by their code, so an edit runs again."""
    if id(value) in open_ids:
        return "recursion"
    parts = _parts(value)
    if parts is None:
        try:
            return str(joblib.hash(value))
        except Exception:  # not picklable; its address makes it a miss next time, which is safe
            return repr(value)
    return f"({','.join(_fingerprint(part, open_ids | {id(value)}) for part in parts)})"


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, Graph):
        return [value.weights.data, value.weights.indices, value.weights.indptr]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType | type):
        if is_ours(value.__module__) or value.__module__.partition(".")[0] in ("sklearn", "cvxpy"):
            return [value.__name__]
        if isinstance(value, type):
            return [
                value.__name__,
                [v for v in vars(value).values() if isinstance(v, FunctionType)],
            ]
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used]
    if hasattr(value, "get_params"):
        return [type(value), value.get_params(deep=False)]
    return None


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]
