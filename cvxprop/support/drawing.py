"""What every plot needs of Matplotlib, which is an optional extra."""

from collections.abc import Sequence
from typing import Any

from cvxprop.support.display import shorten
from cvxprop.support.errors import import_extra

BESIDE = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
ABOVE = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3, "borderaxespad": 0}


def axes_or_new(ax: Any, size: tuple[float, float] | None = None) -> Any:
    """The given `Axes`, or those of a new figure."""
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def plain(text: Any) -> str:
    """The user's text, short, and safe from being typeset as mathematics."""
    return shorten(str(text), 40).replace("$", r"\$")


def add_legend(ax: Any, handles: Sequence[Any], names: Sequence[Any], **options: Any) -> None:
    """A legend that shows every name; Matplotlib would drop one that starts with an underscore."""
    legend = ax.legend(handles, ["x"] * len(handles), frameon=False, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(plain(name))
