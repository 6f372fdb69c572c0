"""Words that commonly denote a missing value."""

from functools import lru_cache

_MISSING_TOKENS = frozenset(
    [
        "na", "nan", "nat", "null", "nil", "none", "missing", "unknown", "unk", "undefined", "unspecified",
        "blank", "empty", "refused", "declined", "dontknow", "donotknow", "doesnotknow", "dk", "notknown",
        "noanswer", "noresponse", "nodata", "notanswered", "notavailable", "notapplicable", "notrecorded",
        "notreported", "notmeasured", "notspecified", "notstated", "notprovided", "prefernottosay",
        "prefernottoanswer", "unavailable", "tbd", "tbc", "ka", "keineangabe", "unbekannt",
        "inconnu", "desconocido", "notcompleted", "notasked", "nask", "asku", "navu",
    ]
)  # fmt: skip
_DELETE_PUNCTUATION = str.maketrans("", "", " _-./\\:#?'()[]<>\u2019\u2013\u2014")


@lru_cache(maxsize=4096)
def is_missing_token(text: str) -> bool:
    """Return whether `text`, ignoring case and punctuation, is a missing-value word or is empty."""
    normalized = text.lower().translate(_DELETE_PUNCTUATION)
    return normalized in _MISSING_TOKENS or not normalized or text == "\\N"
