"""A column of documents as points."""

import re
import unicodedata
from functools import cache
from typing import Any

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from cvxprop.support.errors import InputError

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f"


def encode_documents(column: pd.Series, as_counts: bool) -> tuple[Any, str]:
    """The counts or the tf-idf of the words, and an account of them."""
    documents = ["" if pd.isna(text) else str(text) for text in column]
    vectorizer = CountVectorizer(max_df=0.5) if as_counts else TfidfVectorizer(sublinear_tf=True)
    try:
        X = vectorizer.set_params(tokenizer=_words, token_pattern=None).fit_transform(documents)
    except ValueError:
        raise InputError(f"The column {column.name!r} has no words to compare by.") from None
    return X, f"documents, as {'counts' if as_counts else 'tf-idf'} of {X.shape[1]:,} words"


def _words(text: str) -> list[str]:
    """The words, or where there are no spaces, the characters and their pairs."""
    words: list[str] = []
    for found in _word_pattern().finditer(text):
        run = found[1]
        words += [*run, *map(str.__add__, run, run[1:])] if run else [found[0]]
    return words


@cache
def _word_pattern() -> re.Pattern[str]:
    # To `re`, the vowel signs of Indic scripts are no letters.
    marks = "".join(c for c in map(chr, range(0x300, 0xFE30)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"([{_UNSPACED}]+)|(?:(?![{_UNSPACED}])[\w{marks}]){{2,}}")
