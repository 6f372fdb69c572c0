"""Questions: ambiguities in a table that only the user can resolve, as serialisable data."""

import shlex
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, Literal

import msgspec

from imputers.recipe import Recipe
from imputers.rule_types import Rule
from imputers.schema import Column, DetectionKind, Kind, Structure


class QuestionType(StrEnum):
    """What a question is about. Members are in the order in which they should be answered."""

    DATE_ORDER = "date_order"
    DECIMAL_MARK = "decimal_mark"
    DISGUISED_MISSING = "disguised_missing"
    CENSORING = "censoring"
    STRUCTURE = "structure"
    OUTLIER = "outlier"
    NOT_APPLICABLE = "not_applicable"
    RULE = "rule"
    COLUMN_KIND = "column_kind"


class _Edit(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """A change to a recipe. Edits are incremental, so the answers to several questions compose."""

    def apply_to(self, recipe: Recipe) -> Recipe:
        raise NotImplementedError

    @property
    def cli_arguments(self) -> tuple[str, ...] | None:
        """The equivalent command-line arguments, or None if only a recipe file can express the edit."""
        return None


def _update_column(recipe: Recipe, name: str, **fields: Any) -> Recipe:
    column = msgspec.structs.replace(recipe.columns.get(name, Column()), **fields)
    return recipe.replace(columns=recipe.columns | {name: column})


class SetDateOrder(_Edit, frozen=True):
    order: Literal["day-first", "month-first"]

    def apply_to(self, recipe: Recipe) -> Recipe:
        return recipe.replace(read=msgspec.structs.replace(recipe.read, dates=self.order))

    @property
    def cli_arguments(self) -> tuple[str, ...]:
        return "--dates", self.order


class SetDecimalMark(_Edit, frozen=True):
    mark: Literal[".", ","]

    def apply_to(self, recipe: Recipe) -> Recipe:
        return recipe.replace(read=msgspec.structs.replace(recipe.read, decimal=self.mark))

    @property
    def cli_arguments(self) -> tuple[str, ...]:
        return "--decimal", self.mark


class AddMarkers(_Edit, frozen=True):
    """Append `values` to `Column.missing`, or to `Column.keep` if `is_missing` is false."""

    column: str
    values: tuple[str, ...]
    is_missing: bool

    def apply_to(self, recipe: Recipe) -> Recipe:
        field = "missing" if self.is_missing else "keep"
        declared_values = getattr(recipe.columns.get(self.column, Column()), field)
        merged_values = tuple(dict.fromkeys([*declared_values, *self.values]))
        return _update_column(recipe, self.column, **{field: merged_values})

    @property
    def cli_arguments(self) -> tuple[str, ...]:
        option = "--missing" if self.is_missing else "--keep"
        return tuple(argument for value in self.values for argument in (option, f"{self.column}={value}"))


class SetKind(_Edit, frozen=True):
    """Declare a column's kind, and the order of its levels if `levels` is not empty."""

    column: str
    kind: Kind
    levels: tuple[str, ...] = ()

    def apply_to(self, recipe: Recipe) -> Recipe:
        level_fields = {"levels": self.levels} if self.levels else {}
        return _update_column(recipe, self.column, kind=self.kind, **level_fields)

    @property
    def cli_arguments(self) -> tuple[str, ...] | None:
        return None if self.levels else ("--kind", f"{self.column}={self.kind}")


class SetExpression(_Edit, frozen=True):
    """Declare a column's not-applicable condition or its formula."""

    column: str
    field: Literal["not_applicable", "derived"]
    text: str

    def apply_to(self, recipe: Recipe) -> Recipe:
        return _update_column(recipe, self.column, **{self.field: self.text})

    @property
    def cli_arguments(self) -> tuple[str, ...]:
        return f"--{self.field.replace('_', '-')}", f"{self.column}={self.text}"


class SetStructure(_Edit, frozen=True):
    column: str
    structure: Structure

    def apply_to(self, recipe: Recipe) -> Recipe:
        return _update_column(recipe, self.column, structure=self.structure)

    @property
    def cli_arguments(self) -> tuple[str, ...]:
        return "--structure", f"{self.column}={self.structure}"


class SkipDetection(_Edit, frozen=True):
    """Turn one kind of detection off for a column."""

    column: str
    kind: DetectionKind

    def apply_to(self, recipe: Recipe) -> Recipe:
        skipped_kinds = recipe.columns.get(self.column, Column()).skip_detection
        return _update_column(
            recipe, self.column, skip_detection=tuple(dict.fromkeys([*skipped_kinds, self.kind]))
        )

    @property
    def cli_arguments(self) -> tuple[str, ...]:
        return "--skip-detection", f"{self.column}={self.kind}"


class AddRule(_Edit, frozen=True):
    rule: Rule

    def apply_to(self, recipe: Recipe) -> Recipe:
        return recipe if self.rule in recipe.rules else recipe.replace(rules=(*recipe.rules, self.rule))

    @property
    def cli_arguments(self) -> tuple[str, ...]:
        return "--rule", msgspec.json.encode(self.rule).decode()


type RecipeEdit = (
    SetDateOrder
    | SetDecimalMark
    | AddMarkers
    | SetKind
    | SetExpression
    | SetStructure
    | SkipDetection
    | AddRule
)


class Answer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One possible answer. An answer without `edits` keeps the default, and only dismisses the question."""

    identifier: str
    """Unique within its question."""
    label: str
    edits: tuple[RecipeEdit, ...] = ()
    is_partial: bool = False
    """Whether the answer covers only one of the values that the question lists."""

    @property
    def cli_option(self) -> str | None:
        """The shell-quoted options that give this answer, or None if there are none."""
        arguments: list[str] = []
        for edit in self.edits:
            if edit.cli_arguments is None:
                return None
            arguments += edit.cli_arguments
        return shlex.join(arguments) or None


class Question(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An ambiguity in a table, with its evidence and the possible answers.

    Attributes
    ----------
    identifier : str
        Stable across runs and independent of wording, so that a dismissal can be stored.
    type : QuestionType
    columns : tuple of str
        The columns that the question is about.
    text, evidence : str
        The question and the reason for asking it, as plain text.
    answers : tuple of Answer
        The first accepts the finding and the last rejects it.

    Examples
    --------
    >>> import imputers
    >>> table = imputers.read(b"day,x\\n03/04/2025,1\\n05/06/2025,2\\n")
    >>> question = imputers.detect_questions(table)[0]
    >>> question.identifier, question.answers[0].cli_option
    ('date_order', '--dates day-first')
    """

    identifier: str
    type: QuestionType
    columns: tuple[str, ...]
    text: str
    evidence: str
    answers: tuple[Answer, ...]

    def __str__(self) -> str:
        return f"{self.text} {self.evidence}"


def apply_answers(recipe: Recipe, answers: Iterable[Answer]) -> Recipe:
    """Apply the edits of answers to a recipe, in order.

    Parameters
    ----------
    recipe : Recipe
    answers : iterable of Answer
        Taken from the `answers` of the questions that `detect_questions` returns.

    Returns
    -------
    Recipe

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Recipe, apply_answers, detect_questions
    >>> (question,) = detect_questions(pd.DataFrame({"age": [*range(20, 60), 0]}))
    >>> apply_answers(Recipe(), [question.answers[0]]).columns["age"].missing
    ('0',)
    """
    for answer in answers:
        for edit in answer.edits:
            recipe = edit.apply_to(recipe)
    return recipe
