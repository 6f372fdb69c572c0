"""What a word or a value label says about a cell: that its value is missing, or that none applies."""

import re
from enum import Enum, auto

from imputers.io.parsing.missing_tokens import is_missing_token

_NOT_APPLICABLE_LABEL = re.compile(
    r"(?:not applicable|inapplicable|does ?n[o']t apply|(?:legitimate|valid) skip|not in universe|niu|iap|"
    r"trifft nicht zu|sans objet|no aplica)\b"
)
_NONRESPONSE_LABEL = re.compile(
    r"(?:refus(?:ed|al)|(?:do ?n[o']t|does ?n[o']t) know|can(?:no|')t choose|no answer|not ascertained|"
    r"keine angabe|k\. ?a|weiß nicht|verweigert|ne sait pas|no sabe|no contesta)(?:$|\.$| ?[/(,])"
)
_POSSIBLE_ZEROS = frozenset(["none", "nil", "empty", "blank"])


class CodeMeaning(Enum):
    MISSING = auto()
    NOT_APPLICABLE = auto()


def classify_label(label: str) -> CodeMeaning | None:
    """Return None if `label` may be a real answer, as "None" and "-" may."""
    text = re.sub(r"^[\W\d_]+", "", label.lower().replace("’", "'")).strip()
    if _NOT_APPLICABLE_LABEL.match(text):
        return CodeMeaning.NOT_APPLICABLE
    is_word = bool(text) and text not in _POSSIBLE_ZEROS and is_missing_token(text)
    return CodeMeaning.MISSING if is_word or _NONRESPONSE_LABEL.match(text) else None
