"""Formulas as docstrings write them, such as `sum_e w_e ||F_i - F_j||^2`, typeset in HTML."""

import re
from html import escape

_GREEK = {"gamma": "γ", "lambda": "λ", "mu": "μ", "pi": "π", "sigma": "σ", "theta": "θ"}
_SIGNS = {"||": "‖", "<=": "≤", ">=": "≥", " - ": " − ", " . ": " · ", "'": "<sup>T</sup>"}
_PIECE = re.compile(
    r"(?P<sum>\bsum(?=_))|(?P<word>c\d|[A-Za-z]+(?:_(?:loss|weight|entropy))?|\d+(?:\.\d+)?)"
    r"|_(?P<below>\([^()]*\)|[A-Za-z0-9]+)|\^(?P<above>\d+)|(?P<sign>\|\||<=|>=| [-.] |')|.",
    re.DOTALL,
)


def typeset(formula: str) -> str:
    """The formula with symbols, subscripts and italic variables. All else is escaped."""
    return _PIECE.sub(_typeset_piece, formula)


def _typeset_piece(piece: re.Match[str]) -> str:
    text = piece[piece.lastgroup or 0]
    match piece.lastgroup:
        case "sum":
            return '<span style="font-size:140%">∑</span>'
        case "below":
            return f"<sub>{typeset(text)}</sub>"
        case "above":
            return f"<sup>{text}</sup>"
        case "sign":
            return _SIGNS[text]
        case "word" if re.fullmatch(r"[a-z]|[A-Z]{1,2}|ij|ti", text) or text in _GREEK:
            return f"<i>{_GREEK.get(text, text)}</i>"
        case "word" if re.fullmatch(r"c\d", text):
            return f"<i>c</i><sub>{text[1]}</sub>"
    return {"yhat": "<i>ŷ</i>", "sqrt": "√", "$": "<span>$</span>"}.get(text, escape(text))
