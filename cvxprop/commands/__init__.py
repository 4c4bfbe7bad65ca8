"""What the command's verbs do. Each takes the parsed arguments, and says whether all went well."""

from cvxprop.commands.digits import demo
from cvxprop.commands.verbs import label, verify

__all__ = ["demo", "label", "verify"]
