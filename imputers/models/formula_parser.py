"""The grammar of model formulas, in R's notation: text to a syntax tree.

A column needs no quotes, whatever characters its name has: the longest matching name is taken, and backticks
resolve any ambiguity. Function arguments are parsed by `imputers.expressions.parser`.

A new kind of term needs a node class, a branch in `_FormulaParser._parse_call` or `_parse_atom`, and a case
in `imputers.models.formula`.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

from imputers.expressions.parser import Node, ParseError, check_text_length, parse_tokens
from imputers.expressions.tokenizer import Token, TokenStream, index_unquoted_names, tokenize_text

MAX_NESTING_DEPTH = 20
_CATEGORY_FUNCTIONS = frozenset({"C", "factor", "as.factor", "relevel"})
_NAME_TERMINATORS = frozenset({"+", "-", "*", ":", "^", "~", "(", ")", ",", "or", "end"})
_QUOTED_KINDS = frozenset({"column", "string"})
_DEGREES = frozenset("23456789")


@dataclass(frozen=True)
class ColumnNode:
    name: str


@dataclass(frozen=True)
class ExpressionNode:
    """A value computed from columns, such as `log(x)`."""

    text: str
    tree: Node


@dataclass(frozen=True)
class CategoryNode:
    """`C(column, ref=level)`."""

    column: ColumnNode
    reference_level: str | None


@dataclass(frozen=True)
class OffsetNode:
    """`offset(variable)`."""

    variable: VariableNode


@dataclass(frozen=True)
class StrataNode:
    """`strata(a, b)`."""

    columns: tuple[ColumnNode, ...]


@dataclass(frozen=True)
class RandomEffectNode:
    """`(terms | group)`, or `(terms || group)` for uncorrelated effects."""

    terms: SumNode
    groupings: tuple[tuple[ColumnNode, ...], ...]
    """`a/b` has the two groupings `a` and `a:b`."""
    is_correlated: bool


@dataclass(frozen=True)
class SurvivalNode:
    """`Surv(duration, event)`."""

    duration: VariableNode
    event: VariableNode


@dataclass(frozen=True)
class OtherColumnsNode:
    """`.`"""


@dataclass(frozen=True)
class InterceptNode:
    """`1` or `0`."""

    is_present: bool


@dataclass(frozen=True)
class RemovalNode:
    """`- operand`, within a sum."""

    operand: TermNode


@dataclass(frozen=True)
class SumNode:
    """`a + b - c`."""

    operands: tuple[TermNode | InterceptNode | RemovalNode, ...]


@dataclass(frozen=True)
class CrossingNode:
    """`a * b`."""

    operands: tuple[TermNode, ...]


@dataclass(frozen=True)
class InteractionNode:
    """`a:b`."""

    operands: tuple[TermNode, ...]


@dataclass(frozen=True)
class PowerNode:
    """`x^2` or `(a + b)^2`."""

    base: TermNode
    degree: int


type VariableNode = ColumnNode | ExpressionNode
type OutcomeNode = VariableNode | CategoryNode | SurvivalNode
type TermNode = (
    VariableNode
    | CategoryNode
    | OffsetNode
    | StrataNode
    | RandomEffectNode
    | OtherColumnsNode
    | SumNode
    | CrossingNode
    | InteractionNode
    | PowerNode
)


@dataclass(frozen=True)
class FormulaNode:
    outcome: OutcomeNode
    terms: SumNode


def parse_formula_syntax(text: str, column_names: Iterable[str]) -> FormulaNode:
    """Parse `text`. `column_names` only delimits unquoted names; whether a column exists is checked later."""
    check_text_length(text)
    return _FormulaParser(text, column_names).parse_formula()


def _merge_patsy_quotes(tokens: list[Token]) -> list[Token]:
    """Replace patsy's `Q("name")` with one column token."""
    merged: list[Token] = []
    for token in tokens:
        merged.append(token)
        match merged[-4:]:
            case [Token("name", "Q") as function, Token("("), Token("string" | "column", name), Token(")")]:
                merged[-4:] = [Token("column", name, function.start, token.end)]
    return merged


def _strip_patsy_calls(tokens: list[Token]) -> list[Token]:
    """Drop the `I` of `I(...)` and the `np.` of `np.log(...)`. The last token must be of kind `end`."""
    stripped = []
    for token, next_token in pairwise(tokens):
        if token.kind != "name" or next_token.kind != "(":
            stripped.append(token)
        elif token.text != "I":
            stripped.append(replace(token, text=token.text.removeprefix("np.")))
    return [*stripped, tokens[-1]]


class _FormulaParser:
    """Recursive descent, with one method for each level of precedence."""

    def __init__(self, text: str, column_names: Iterable[str]) -> None:
        self._text = text
        self._unquoted_names = index_unquoted_names(text, column_names)
        self._stream = TokenStream(_merge_patsy_quotes(tokenize_text(text, self._unquoted_names)))

    def parse_formula(self) -> FormulaNode:
        if "~" not in self._text:
            raise ParseError("it has no '~'. Write it as outcome ~ predictor + predictor")
        outcome = self._parse_outcome()
        terms = self._parse_sum(depth=0)
        self._expect_token("end")
        return FormulaNode(outcome, terms)

    def _parse_outcome(self) -> OutcomeNode:
        outcome: OutcomeNode
        if self._accept_prefix(("Surv",), "("):
            outcome = self._parse_survival()
        elif self._accept_prefix(_CATEGORY_FUNCTIONS, "("):
            outcome = self._parse_category()
        else:
            return self._parse_variable(terminator="~")
        self._expect_token("~")
        return outcome

    def _parse_survival(self) -> SurvivalNode:
        try:
            return SurvivalNode(self._parse_variable(terminator=","), self._parse_variable(terminator=")"))
        except ParseError as error:
            raise ParseError(f"{error}. Surv() takes two arguments, as in Surv(years, died)") from None

    def _parse_sum(self, depth: int) -> SumNode:
        if depth > MAX_NESTING_DEPTH:
            raise ParseError(f"its parentheses are nested more than {MAX_NESTING_DEPTH} levels deep")
        stream = self._stream
        operands: list[TermNode | InterceptNode | RemovalNode] = []
        # Only the intercept can be subtracted at the start of a sum.
        is_subtracted = stream.peek_token(1).text == "1" and stream.accept_token("-")
        while True:
            if self._is_at_intercept():
                operands.append(InterceptNode((stream.consume_token().text == "1") != is_subtracted))
            else:
                operand = self._parse_crossing(depth)
                operands.append(RemovalNode(operand) if is_subtracted else operand)
            is_subtracted = stream.accept_token("-")
            if not is_subtracted and not stream.accept_token("+"):
                return SumNode(tuple(operands))

    def _is_at_intercept(self) -> bool:
        """A bare 0 or 1 is the intercept, unless a column has that name."""
        token = self._stream.peek_token()
        return (
            token.kind == "number"
            and token.text in ("0", "1")
            and token.text not in self._unquoted_names
            and self._stream.peek_token(1).kind in ("+", "-", ")", "or", "end")
        )

    def _parse_crossing(self, depth: int) -> TermNode:
        operands = [self._parse_interaction(depth)]
        while self._stream.accept_token("*"):
            operands.append(self._parse_interaction(depth))
        return operands[0] if len(operands) == 1 else CrossingNode(tuple(operands))

    def _parse_interaction(self, depth: int) -> TermNode:
        operands = [self._parse_power(depth)]
        while self._stream.accept_token(":"):
            operands.append(self._parse_power(depth))
        return operands[0] if len(operands) == 1 else InteractionNode(tuple(operands))

    def _parse_power(self, depth: int) -> TermNode:
        base = self._parse_atom(depth)
        if not self._stream.accept_token("^"):
            return base
        degree = self._stream.consume_token()
        if degree.kind != "number" or degree.text not in _DEGREES:
            raise ParseError("an exponent must be an integer from 2 to 9. Put any other inside I()")
        return PowerNode(base, int(degree.text))

    def _parse_atom(self, depth: int) -> TermNode:
        stream = self._stream
        if stream.accept_token("("):
            terms = self._parse_sum(depth + 1)
            node = self._parse_random_effect(terms) if stream.peek_token().text in ("|", "||") else terms
            self._expect_token(")")
            return node
        if stream.peek_token(1).kind in _NAME_TERMINATORS and stream.accept_token("."):
            return OtherColumnsNode()
        token = stream.peek_token()
        is_function_name = token.kind == "name" or (token.kind == "not" and token.text.isalpha())
        if is_function_name and stream.peek_token(1).kind == "(":
            return self._parse_call()
        return self._parse_column()

    def _parse_random_effect(self, terms: SumNode) -> RandomEffectNode:
        is_correlated = self._stream.consume_token().text == "|"
        columns: list[ColumnNode] = []
        groupings = []
        while True:
            columns.append(self._parse_column(_NAME_TERMINATORS | {"/"}))
            if self._stream.accept_token(":"):
                continue
            groupings.append(tuple(columns))
            if not self._stream.accept_token("/"):
                return RandomEffectNode(terms, tuple(groupings), is_correlated)

    def _parse_call(self) -> TermNode:
        function, opening = self._stream.consume_token(), self._stream.consume_token()
        if function.text in _CATEGORY_FUNCTIONS:
            return self._parse_category()
        if function.text == "offset":
            return OffsetNode(self._parse_variable(terminator=")"))
        if function.text == "strata":
            columns = [self._parse_column()]
            while self._stream.accept_token(","):
                columns.append(self._parse_column())
            self._expect_token(")")
            return StrataNode(tuple(columns))
        if function.text == "cluster":  # the survival package's spelling of (1 | column)
            column = self._parse_column()
            self._expect_token(")")
            return RandomEffectNode(SumNode(()), ((column,),), is_correlated=True)
        arguments, closing = self._consume_until(")")
        text = f"{function.text}({self._get_source(arguments)})"
        return self._parse_expression(text, [function, opening, *arguments, closing])

    def _parse_category(self) -> CategoryNode:
        column = self._parse_column()
        if self._stream.peek_token().kind == "(":
            raise ParseError('C() takes the name of a column, as in C(region, ref="north")')
        reference_level = self._parse_reference_level() if self._stream.accept_token(",") else None
        self._expect_token(")")
        return CategoryNode(column, reference_level)

    def _parse_reference_level(self) -> str:
        """Parse `level` or `ref=level`, either of which may be inside patsy's `Treatment()`."""
        stream = self._stream
        has_treatment = self._accept_prefix(("Treatment",), "(")
        self._accept_prefix(("ref", "reference"), "==")
        if stream.peek_token().kind in _QUOTED_KINDS:
            level = stream.consume_token().text
        else:
            tokens = []
            while stream.peek_token().kind not in (")", "end"):
                tokens.append(stream.consume_token())
            if not tokens:
                raise self._make_unexpected_token_error()
            level = self._get_source(tokens)
        if has_treatment:
            self._expect_token(")")
        return level

    def _accept_prefix(self, names: Container[str], next_kind: str) -> bool:
        is_match = self._stream.peek_token().text in names and self._stream.peek_token(1).kind == next_kind
        if is_match:
            self._stream.consume_token()
            self._stream.consume_token()
        return is_match

    def _parse_column(self, terminators: Container[str] = _NAME_TERMINATORS) -> ColumnNode:
        """Take all the text before the next formula operator, so that a misspelt name is reported whole."""
        tokens = []
        # The keyword `or` has the kind of `|`, but may be a word of a name.
        while (token := self._stream.peek_token()).kind not in terminators or token.text.isalpha():
            tokens.append(self._stream.consume_token())
        if not tokens:
            raise self._make_unexpected_token_error()
        return self._match_column(tokens) or ColumnNode(self._get_source(tokens))

    def _parse_variable(self, terminator: str) -> VariableNode:
        """Parse a column or an expression, and consume the `terminator` that follows it."""
        tokens, _ = self._consume_until(terminator)
        return self._match_column(tokens) or self._parse_expression(self._get_source(tokens), tokens)

    def _match_column(self, tokens: list[Token]) -> ColumnNode | None:
        if len(tokens) == 1 and tokens[0].kind in _QUOTED_KINDS:
            return ColumnNode(tokens[0].text)
        name = self._unquoted_names.get(self._get_source(tokens))
        return None if name is None else ColumnNode(name)

    def _parse_expression(self, text: str, tokens: list[Token]) -> ExpressionNode:
        end_token = Token("end", "", tokens[-1].end, tokens[-1].end)
        return ExpressionNode(text, parse_tokens(_strip_patsy_calls([*tokens, end_token]), self._text))

    def _consume_until(self, terminator: str) -> tuple[list[Token], Token]:
        """Return the tokens before the first `terminator` outside parentheses, and that terminator."""
        tokens: list[Token] = []
        depth = 0
        while (token := self._stream.consume_token()).kind != terminator or depth:
            if token.kind == "end":
                raise ParseError("a parenthesis or a quote is not closed")
            depth += {"(": 1, ")": -1}.get(token.kind, 0)
            tokens.append(token)
        if not tokens:
            raise ParseError(f"a column is expected before '{terminator}'")
        return tokens, token

    def _get_source(self, tokens: list[Token]) -> str:
        return self._text[tokens[0].start : tokens[-1].end]

    def _expect_token(self, kind: str) -> None:
        if not self._stream.accept_token(kind):
            raise self._make_unexpected_token_error()

    def _make_unexpected_token_error(self) -> ParseError:
        token = self._stream.peek_token()
        if token.kind == "end":
            return ParseError("it ends where a column or a closing parenthesis is expected")
        return ParseError(
            f"the syntax is invalid at '{self._text[token.start :].strip()[:20]}'. Join columns with +, * or "
            ":, and put arithmetic inside I()"
        )
