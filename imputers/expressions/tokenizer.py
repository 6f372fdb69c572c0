"""The tokenizer of conditions, derived-column formulas and model formulas."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_IDENTIFIER = r"[^\W\d][\w.]*"
_OPERATOR = r"%in%|\*\*|[<>=!]=|<>|&&|\|\||[-+*/^%<>=!~&|:,)\]\u2264\u2265\u2260\u00d7\u00f7\u2212]"
_KEYWORDS = frozenset({"and", "or", "not", "in", "is"})
_BOOLEANS = frozenset({"true", "false"})
_TOKEN = re.compile(
    rf"""
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
    | (?P<name>{_IDENTIFIER})
    | `(?P<column>(?:[^`]|``)*)`
    | (?P<string>"(?:[^"]|"")*"|'(?:[^']|'')*'
        | [\u201c\u201e][^\u201c\u201d]*[\u201c\u201d]|\u2018[^\u2019]*\u2019)
    | (?P<operator>{_OPERATOR}|[(\[.])
    | (?P<invalid>\w[\w.]*|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_WHITESPACE = re.compile(r"\s*")
_AFTER_OPERAND = re.compile(rf"\s*(?:\Z|{_OPERATOR})|\s+(?i:{'|'.join(sorted(_KEYWORDS))})\b")
_OPERAND_END_KINDS = frozenset({"number", "name", "column", "string", "boolean", ")", "]", "."})
_CANONICAL_OPERATORS = {
    "=": "==", "is": "==", "<>": "!=", "\u2260": "!=", "\u2264": "<=", "\u2265": ">=", "%in%": "in",
    "**": "^", "\u00d7": "*", "\u00f7": "/", "\u2212": "-",
    "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not",
}  # fmt: skip


@dataclass(frozen=True)
class Token:
    """`kind` is a canonical operator, or number, string, boolean, name, column, invalid or end."""

    kind: str
    text: str
    """As it is written, but without quotes."""
    start: int
    end: int


def quote_name(name: str) -> str:
    """Return a column name as an expression spells it: in backticks, unless it is an identifier."""
    is_identifier = re.fullmatch(_IDENTIFIER, name) and name.lower() not in _KEYWORDS | _BOOLEANS
    return name if is_identifier else add_backticks(name)


def add_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quote_string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def index_unquoted_names(text: str, column_names: Iterable[str]) -> dict[str, str]:
    """Map each spelling that occurs in `text` to its column name, which may have surrounding whitespace."""
    candidates = [name for name in column_names if name.strip() and name.strip() in text and "`" not in name]
    names_by_spelling: dict[str, str] = {}
    for name in sorted(candidates, key=lambda name: (-len(name.strip()), len(name))):
        names_by_spelling.setdefault(name.strip(), name)
    return names_by_spelling


def tokenize_text(text: str, unquoted_names: Mapping[str, str] | None = None) -> list[Token]:
    """Split `text` into tokens, the last of kind `end`. Unrecognised input gives tokens of kind `invalid`.

    `unquoted_names`, from `index_unquoted_names`, lists columns that need no backticks even if their names
    contain spaces or operators. Where an operand is expected, the longest such name becomes one token.
    """
    # A name of digits remains a number token, because only the grammar can tell the two apart.
    special_names = {
        spelling: name
        for spelling, name in (unquoted_names or {}).items()
        if quote_name(name) != name and not spelling.isdecimal()
    }
    tokens: list[Token] = []
    position = _skip_whitespace(text, 0)
    while position < len(text):
        expects_operand = not tokens or tokens[-1].kind not in _OPERAND_END_KINDS
        name_token = _match_special_name(text, position, special_names) if expects_operand else None
        tokens.append(name_token or _match_token(text, position))
        position = _skip_whitespace(text, tokens[-1].end)
    return [*tokens, Token("end", "", len(text), len(text))]


def _skip_whitespace(text: str, position: int) -> int:
    match = _WHITESPACE.match(text, position)
    return match.end() if match else position


def _match_special_name(text: str, start: int, special_names: Mapping[str, str]) -> Token | None:
    for spelling, name in special_names.items():
        end = start + len(spelling)
        if text.startswith(spelling, start) and _AFTER_OPERAND.match(text, end):
            return Token("column", name, start, end)
    return None


def _match_token(text: str, start: int) -> Token:
    match = _TOKEN.match(text, start)
    assert match is not None  # the `invalid` group matches any character
    kind = str(match.lastgroup)
    content = match[kind]
    if kind == "operator" or (kind == "name" and content.lower() in _KEYWORDS):
        kind = _CANONICAL_OPERATORS.get(content.lower(), content.lower())
    elif kind == "name" and content.lower() in _BOOLEANS:
        kind = "boolean"
    elif kind == "string":
        content = content[1:-1].replace(content[0] * 2, content[0])
    elif kind == "column":
        content = content.replace("``", "`")
    return Token(kind, content, start, match.end())


class TokenStream:
    """A cursor over tokens, which never moves beyond the final `end` token."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._index = 0

    def peek_token(self, offset: int = 0) -> Token:
        return self._tokens[min(self._index + offset, len(self._tokens) - 1)]

    def consume_token(self) -> Token:
        token = self.peek_token()
        self._index += 1
        return token

    def accept_token(self, kind: str) -> bool:
        """Consume the next token if it is of this kind, and return whether it was."""
        is_match = self.peek_token().kind == kind
        if is_match:
            self._index += 1
        return is_match
