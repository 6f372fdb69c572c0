"""The words in column names."""

import re


def separate_words(name: str) -> str:
    """Return `name` in lower case, with a space at each boundary of camel case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def has_common_word(name: str, other_name: str) -> bool:
    """Return whether two names share a word of at least three letters."""
    words, other_words = (re.findall(r"[^\W\d_]{3,}", separate_words(text)) for text in (name, other_name))
    return not set(words).isdisjoint(other_words)
