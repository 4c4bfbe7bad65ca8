"""The vector operations of `numerics.compiled`, for the kernels of atoms.

They are looked up on first use, so that importing an atom does not import Numba.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # tools that walk sys.modules must not set off the import
        raise AttributeError(name)
    from cvxprop.numerics import compiled

    return getattr(compiled, name)
