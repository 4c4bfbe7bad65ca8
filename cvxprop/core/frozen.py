"""Objects that cannot be changed once they are made, and remember how they were made."""

import inspect
from abc import ABCMeta
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.support.checks import read_only
from cvxprop.support.errors import InputError

T = TypeVar("T")


class _FreezeAfterInit(ABCMeta):
    """A metaclass, so that a user's `__init__` has nothing to call."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__call__(*args, **kwargs)
        adopted = vars(made).pop("_adopted", [])

        def keep(value: Any) -> Any:
            for original, checked in adopted:
                if original is value:
                    return checked
            return _snapshot(value)

        kept = {id(value): keep(value) for value in (*args, *kwargs.values())}
        # An argument that __init__ stored as it came is still the caller's to change.
        vars(made).update({k: kept[id(v)] for k, v in vars(made).items() if id(v) in kept})
        vars(made)["_call"] = (
            [kept[id(v)] for v in args],
            {k: kept[id(v)] for k, v in kwargs.items()},
        )
        return made

    @property
    def __signature__(cls) -> inspect.Signature:
        return inspect.signature(cls.__init__.__get__(cls))  # type: ignore[misc]


def _snapshot(value: Any) -> Any:
    if type(value) in (list, tuple) and len(value) and not np.isscalar(value[0]):
        return type(value)(map(_snapshot, value))
    mutable = list | dict | np.ndarray | pd.Series | pd.DataFrame | pd.Categorical
    return value.copy() if isinstance(value, mutable) or sp.issparse(value) else value


class Frozen(metaclass=_FreezeAfterInit):
    """Attributes can be set in `__init__` only."""

    _call: tuple[list[Any], dict[str, Any]]

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse_change(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_change(name)
        super().__delattr__(name)

    def _refuse_change(self, name: str) -> None:
        if "_call" in vars(self):
            raise AttributeError(
                f"{type(self).__name__} is immutable; use replace({name}=...) to make another."
            )

    def __getstate__(self) -> tuple[dict[str, Any], list[str]]:
        arrays = {key: v for key, v in vars(self).items() if isinstance(v, np.ndarray)}
        return vars(self), [key for key, array in arrays.items() if not array.flags.writeable]

    def __setstate__(self, state: tuple[dict[str, Any], list[str]]) -> None:
        attributes, locked = state
        vars(self).update(attributes)
        for name in locked:  # pickle forgets the flag
            read_only(attributes[name])

    def _adopt(self, original: Any, checked: T) -> T:
        """Lock `checked` and let it stand for the argument `original`, to spare a second copy."""
        vars(self).setdefault("_adopted", []).append((original, checked))
        return read_only(checked)

    def _arguments(self) -> inspect.BoundArguments:
        args, kwargs = self._call
        return inspect.signature(self.__init__).bind(*args, **kwargs)  # type: ignore[misc]

    def _rebuilt(self, changes: dict[str, Any]) -> Self:
        bound = self._arguments()
        bound.apply_defaults()
        kinds = {name: p.kind for name, p in bound.signature.parameters.items()}
        extras = {}
        for name, value in changes.items():
            if name in kinds:
                bound.arguments[name] = value
            elif inspect.Parameter.VAR_KEYWORD in kinds.values():
                extras[name] = value
            else:
                raise InputError(
                    f"{type(self).__name__} has no argument {name!r}; it has {', '.join(kinds)}."
                )
        return type(self)(*bound.args, **bound.kwargs | extras)
