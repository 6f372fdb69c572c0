"""The grammar of conditions and derived-column formulas: text to a syntax tree. No column is resolved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from imputers.errors import InvalidParameterError
from imputers.expressions.tokenizer import Token, TokenStream, tokenize_text

MAX_TEXT_LENGTH = 4000
MAX_DEPTH = 120
COMPARISON_OPERATORS = ("==", "!=", "<", "<=", ">", ">=")

_MAX_QUOTED_LENGTH = 80
_NOT_PRECEDENCE = 3
_COMPARISON_PRECEDENCE = 4
_SIGN_PRECEDENCE = 7
_BINARY_PRECEDENCE = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%": 6, "^": 8}
# After an operand, `not` can only be the start of `not in`.
_BINARY_PRECEDENCE |= dict.fromkeys((*COMPARISON_OPERATORS, "in", "not"), _COMPARISON_PRECEDENCE)
_CLOSING_BRACKETS = {"(": ")", "[": "]"}


@dataclass(frozen=True)
class Node:
    """`kind` is an operator, `call`, or a leaf: number, string, boolean, name or a quoted column."""

    kind: str
    text: str = ""
    operands: tuple[Node, ...] = ()
    depth: int = 0


class ParseError(InvalidParameterError):
    """The message is only the cause, as a clause; `add_error_context` completes the sentence."""


@contextmanager
def add_error_context(description: str, text: str) -> Iterator[None]:
    """Reraise an `InvalidParameterError` with `description` and the `text` that caused it."""
    try:
        yield
    except InvalidParameterError as error:
        excerpt = text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "..."
        cause = f"{error}." if isinstance(error, ParseError) else error
        raise InvalidParameterError(f"The {description} '{excerpt}' cannot be used: {cause}") from None


def check_text_length(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise ParseError(f"it is longer than {MAX_TEXT_LENGTH:,} characters. Shorten it")


def parse_expression(text: str) -> Node:
    check_text_length(text)
    return parse_tokens(tokenize_text(text), text)


def parse_tokens(tokens: list[Token], source_text: str) -> Node:
    """Parse `tokens`, which end with an `end` token and hold positions in `source_text`."""
    for token in tokens:
        if token.kind == "invalid":
            raise ParseError(
                f"the syntax is invalid at '{source_text[token.start :].strip()[:20]}'. Close every quote, "
                "put labels and dates in quotes, and put a column name with spaces or symbols in `backticks`"
            )
    return _ExpressionParser(tokens).parse_root()


def create_node(kind: str, *operands: Node, text: str = "") -> Node:
    """Create an inner node. The depth is limited because compilation and evaluation are recursive."""
    depth = 1 + max((operand.depth for operand in operands), default=0)
    _check_depth(depth)
    return Node(kind, text, operands, depth)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ParseError(f"it is nested more than {MAX_DEPTH} levels deep. Write a long sum as sum(a, b, c)")


class _ExpressionParser:
    """Precedence climbing."""

    def __init__(self, tokens: list[Token]) -> None:
        self._stream = TokenStream(tokens)

    def parse_root(self) -> Node:
        root = self._parse_binary(0, depth=0)
        self._expect_token("end")
        return root

    def _parse_binary(self, outer_precedence: int, depth: int) -> Node:
        """Parse an operand and every following operator that binds more tightly than `outer_precedence`."""
        _check_depth(depth)
        stream = self._stream
        left = self._parse_operand(depth)
        last_compared: Node | None = None
        while (precedence := _BINARY_PRECEDENCE.get(stream.peek_token().kind, 0)) > outer_precedence:
            token = stream.consume_token()
            operator = "!=" if token.text.lower() == "is" and stream.accept_token("not") else token.kind
            if operator in ("in", "not"):
                left = self._parse_membership(left, depth, is_negated=operator == "not")
                last_compared = None
                continue
            right = self._parse_binary(_SIGN_PRECEDENCE if operator == "^" else precedence, depth + 1)
            if last_compared is not None and operator in COMPARISON_OPERATORS:  # 18 <= age < 65
                left = create_node("and", left, create_node(operator, last_compared, right))
            else:
                left = create_node(operator, left, right)
            last_compared = right if operator in COMPARISON_OPERATORS else None
        return left

    def _parse_membership(self, element: Node, depth: int, *, is_negated: bool) -> Node:
        if is_negated:
            self._expect_token("in")
        opening = self._stream.consume_token()
        if (opening.kind, opening.text) == ("name", "c"):  # R's c("a", "b")
            opening = self._stream.consume_token()
        closing_kind = _CLOSING_BRACKETS.get(opening.kind)
        choices = self._parse_list(closing_kind, depth) if closing_kind else []
        if not choices:
            raise ParseError("'in' needs a list in parentheses, as in size in (1, 2, 3)")
        membership = create_node("or", *(create_node("==", element, choice) for choice in choices))
        return create_node("not", membership) if is_negated else membership

    def _parse_list(self, closing_kind: str, depth: int) -> list[Node]:
        items: list[Node] = []
        while not self._stream.accept_token(closing_kind):
            if items and not self._stream.accept_token(","):
                self._expect_token(closing_kind)
            items.append(self._parse_binary(0, depth + 1))
        return items

    def _parse_operand(self, depth: int) -> Node:
        token = self._stream.consume_token()
        match token.kind:
            case "name" if self._stream.accept_token("("):
                return create_node("call", *self._parse_list(")", depth), text=token.text.lower())
            case "number" | "string" | "boolean" | "name" | "column":
                return Node(token.kind, token.text)
            case "(":
                inner = self._parse_binary(0, depth + 1)
                self._expect_token(")")
                return inner
            case "not" | "~":
                return create_node("not", self._parse_binary(_NOT_PRECEDENCE, depth + 1))
            case "+":
                return self._parse_binary(_SIGN_PRECEDENCE, depth + 1)
            case "-":
                inner = self._parse_binary(_SIGN_PRECEDENCE, depth + 1)
                if inner.kind == "number" and not inner.text.startswith("-"):
                    return Node("number", "-" + inner.text)
                return create_node("negative", inner)
            case "end":
                raise ParseError("it ends where a value or a column is expected")
        raise ParseError(f"a value or a column is expected in place of '{token.text}'")

    def _expect_token(self, kind: str) -> None:
        if self._stream.accept_token(kind):
            return
        token = self._stream.peek_token()
        if token.kind == "end":
            raise ParseError(f"it ends where '{kind}' is expected")
        raise ParseError(
            f"'{token.text}' is unexpected. Check the parentheses and operators, and put a column name with "
            "spaces in `backticks`"
        )
