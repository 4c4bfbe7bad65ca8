"""`fast_path` and `shortcut` for the built-in methods. `Applicability` says what that changes."""

from functools import partial

from cvxprop.core.registry import register_path, register_shortcut

fast_path = partial(register_path, built_in=True)
shortcut = partial(register_shortcut, built_in=True)
