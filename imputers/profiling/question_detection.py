"""Converts the findings of every detector into `Question` objects."""

from collections.abc import Collection, Sequence

from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.expressions.compiler import compile_expression
from imputers.profiling.code_questions import build_code_questions
from imputers.profiling.column_profile import Profile, profile
from imputers.profiling.kind_suggestions import KindSuggestion
from imputers.questions import (
    AddRule,
    Answer,
    Question,
    QuestionType,
    SetExpression,
    SetKind,
)
from imputers.rule_types import Declaration, Rule
from imputers.rules.suggestions import Suggestion, suggest_rules
from imputers.schema import DetectionKind, Kind

_KIND_WORDING = {
    Kind.IDENTIFIER: ("Is '{}' an identifier?", "An identifier"),
    Kind.CATEGORY: ("Does '{}' hold category codes?", "Category codes"),
    Kind.ORDERED: ("Are the levels of '{}' ordered?", "Use this order"),
}


def detect_questions(
    data: TableLike,
    rules: Sequence[Rule] = (),
    *,
    dismissed: Collection[str] = (),
    table_profile: Profile | None = None,
    rule_suggestions: Sequence[Suggestion] | None = None,
) -> list[Question]:
    """List the ambiguities in a table that only the user can resolve.

    Parameters
    ----------
    data : Table or DataFrame
    rules : sequence of rules
        Rules already in use, which are not suggested again.
    dismissed : collection of str
        Identifiers of the questions to omit.
    table_profile : Profile, optional
        The result of `profile`, if it is already computed.
    rule_suggestions : sequence of Suggestion, optional
        The result of `suggest_rules`, if it is already computed. An empty sequence skips that search.

    Returns
    -------
    list of Question
        In the order of `QuestionType`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import detect_questions
    >>> question = detect_questions(pd.DataFrame({"age": [*range(20, 60), 0]}))[0]
    >>> question.identifier, question.answers[0].cli_option
    ('disguised_missing:age', '--missing age=0')
    """
    table = as_table(data)
    if table_profile is None:
        table_profile = profile(table)
    if rule_suggestions is None:
        rule_suggestions = suggest_rules(table, rules)
    questions = build_code_questions(table_profile.suspects)
    table = table.complete_detection()
    for suggestion in (*table_profile.not_applicable_suggestions, *rule_suggestions):
        if suggestion.proposal not in rules and _is_open(suggestion.proposal, table):
            questions.append(_build_rule_question(suggestion))
    questions += table.questions
    questions += map(_build_kind_question, table_profile.kind_suggestions)
    questions.sort(key=lambda question: list(QuestionType).index(question.type))
    # Several searches report the same codes and not-applicable conditions.
    unique_questions = {question.identifier: question for question in questions}
    return [question for identifier, question in unique_questions.items() if identifier not in dismissed]


def _is_open(proposal: Rule | Declaration, table: Table) -> bool:
    """Return False if the defaults already act on the column in this way, or the user has undone that."""
    declaration = table.schema.get_column(table.schema.get_index(proposal.column))
    if isinstance(proposal, Declaration) and proposal.field == "not_applicable":
        if declaration.not_applicable or DetectionKind.NOT_APPLICABLE in declaration.skip_detection:
            return False
        # A code may already mark every row in which the condition holds or is unknown.
        is_marked = table.not_applicable.get(table.schema.get_index(proposal.column), False)
        outcomes = compile_expression(proposal.text, table.schema).evaluate(
            lambda index: table.values[:, index]
        )
        return not ((outcomes == 0) | is_marked).all()
    return not (declaration.derived or DetectionKind.CONSTRAINTS in declaration.skip_detection)


def _build_rule_question(suggestion: Suggestion) -> Question:
    proposal = suggestion.proposal
    edit: SetExpression | AddRule
    if isinstance(proposal, Declaration):
        subtype, edit = str(proposal.field), SetExpression(proposal.column, proposal.field, proposal.text)
    else:
        subtype, edit = str(proposal.__struct_config__.tag), AddRule(proposal)
    if subtype == "not_applicable":
        question_type, prefix = QuestionType.NOT_APPLICABLE, subtype
        accept_label, reject_label = "Does not apply", "They are missing"
    else:
        question_type, prefix = QuestionType.RULE, f"{QuestionType.RULE}:{subtype}"
        accept_label, reject_label = "Use it", "Not a rule"
    return Question(
        identifier=f"{prefix}:{proposal.column}",
        type=question_type,
        columns=(proposal.column,),
        text=f"{suggestion.text}.",
        evidence=suggestion.evidence,
        answers=(Answer("accept", accept_label, (edit,)), Answer("reject", reject_label)),
    )


def _build_kind_question(suggestion: KindSuggestion) -> Question:
    name = suggestion.column
    template, accept_label = _KIND_WORDING[suggestion.kind]
    reject_label, current_kind = (
        ("No order", Kind.CATEGORY) if suggestion.kind == Kind.ORDERED else ("Amounts", Kind.NUMBER)
    )
    return Question(
        identifier=f"{QuestionType.COLUMN_KIND}:{name}",
        type=QuestionType.COLUMN_KIND,
        columns=(name,),
        text=template.format(name),
        evidence=suggestion.reason,
        answers=(
            Answer("accept", accept_label, (SetKind(name, suggestion.kind, suggestion.levels),)),
            Answer("reject", reject_label, (SetKind(name, current_kind),)),
        ),
    )
