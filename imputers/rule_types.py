"""Rules that determine a missing value deductively. `str(rule)` describes a rule in English."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from imputers.formatting import format_names
from imputers.schema import RecipeStruct, format_label


class Between(RecipeStruct, frozen=True, tag_field="rule", tag="between"):
    """Deduce a missing value where the nearest values before and after it in its group are equal.

    Parameters
    ----------
    column : str
        The column to deduce.
    group : tuple of str
        The columns that identify a group, such as a person. If empty, the table is one group.
    order : str, optional
        The column that orders a group's rows. None keeps the order of the file.

    Examples
    --------
    >>> from imputers import Between
    >>> print(Between("children", ("person",), "year"))
    'children' is the same before and after within 'person', in order of 'year'
    """

    column: str
    group: tuple[str, ...] = ()
    order: str | None = None

    def __str__(self) -> str:
        group_clause = f" within {format_names(self.group)}" if self.group else ""
        order_clause = f", in order of '{self.order}'" if self.order else ""
        return f"'{self.column}' is the same before and after{group_clause}{order_clause}"


class Lookup(RecipeStruct, frozen=True, tag_field="rule", tag="lookup"):
    """Deduce a missing value from the observed rows that have the same key.

    Parameters
    ----------
    column : str
        The column to deduce.
    keys : tuple of str
        The columns that determine it.
    agreement : float in (0.5, 1]
        The fraction of a key's observed rows that must agree. Below 1, exact rules are applied first.

    Examples
    --------
    >>> from imputers import Lookup
    >>> print(Lookup("city", ("postcode",)))
    'city' follows from 'postcode'
    """

    column: str
    keys: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    agreement: Annotated[float, msgspec.Meta(gt=0.5, le=1)] = 1.0

    def __str__(self) -> str:
        key_names = format_names(self.keys)
        if self.agreement == 1:
            return f"'{self.column}' follows from {key_names}"
        return f"'{self.column}' is suggested by {key_names}, where {self.agreement:.0%} or more agree"


class Total(RecipeStruct, frozen=True, tag_field="rule", tag="total"):
    """Deduce a total from its parts, or one part from the total and the other parts.

    Parameters
    ----------
    column : str
        The total.
    parts : tuple of str
        At least two numeric columns that add up to it.

    Examples
    --------
    >>> from imputers import Total
    >>> print(Total("gross", ("net", "tax")))
    'gross' is the sum of 'net', 'tax'
    """

    column: str
    parts: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]

    def __str__(self) -> str:
        return f"'{self.column}' is the sum of {format_names(self.parts)}"


class When(RecipeStruct, frozen=True, tag_field="rule", tag="when"):
    """Set a missing value to a constant where a condition holds.

    Parameters
    ----------
    column : str
        The column to deduce.
    condition : str
        A condition on other columns.
    value : str or float
        A number, a date or the label of a level.

    Examples
    --------
    >>> from imputers import When
    >>> print(When("job", "age < 15", "none"))
    if age < 15, then 'job' is none
    """

    column: str
    condition: str
    value: str | float

    def __str__(self) -> str:
        return f"if {self.condition}, then '{self.column}' is {format_label(self.value)}"


Rule = Between | Lookup | Total | When


@dataclass(frozen=True)
class Declaration:
    """A condition or formula that is proposed for a column, as by ``table.declare(column, **{field: text})``.

    Parameters
    ----------
    column : str
    field : {"not_applicable", "derived"}
        The field of `Column` to set.
    text : str
        The condition or formula.

    Examples
    --------
    >>> from imputers import Declaration
    >>> print(Declaration("insulin", "not_applicable", "age > 70"))
    'insulin' does not apply where age > 70
    """

    column: str
    field: Literal["not_applicable", "derived"]
    text: str

    def __str__(self) -> str:
        verb = "does not apply where" if self.field == "not_applicable" else "is derived as"
        return f"'{self.column}' {verb} {self.text}"
