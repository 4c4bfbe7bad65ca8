"""A hash of a value that is the same in another process, and changes with the user's code.

The format-1 fingerprint sees data, estimators' arguments and plain functions. Where a value holds
no more than those, it is used, so stored trials keep their names. It cannot see all of a user's
class, module or instance; a value that reaches one is hashed by its `Inventory`.
"""

from typing import Any

import joblib

from cvxprop.evaluation.fingerprint import format1
from cvxprop.evaluation.fingerprint.inventory import Inventory


def fingerprint(value: Any) -> str:
    """The hash, in hexadecimal."""
    inventory = Inventory(value)
    if not inventory.exceeds_format_1:
        described = format1.describe(value)
        if " at 0x" not in described:  # with an address in it, no stored trial can match
            return str(joblib.hash(described))
    return str(joblib.hash([format1.hash_whole(leaf) for leaf in inventory.leaves]))
