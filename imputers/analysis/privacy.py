"""Disclosure risks of an imputed table. These are heuristics for a person to review, not a guarantee."""

import re
from dataclasses import dataclass

import numpy as np

from imputers.catalog import methods
from imputers.data.table import Table
from imputers.formatting import format_names
from imputers.numerics.sampling import sample_indices
from imputers.result import Imputation
from imputers.schema import Kind

MIN_CELL_COUNT = 5
"""A report suppresses every nonzero count of rows that is smaller than this."""
MAX_SAMPLED_LEVELS = 50
_IDENTIFIER_NAME_PATTERNS = {
    "a person's name": r"^name$|\b(sur|first|last|full|given|family|patient|customer|user) ?name\b",
    "contact details": r"\b(e ?mail|(tele)?phone|address|street|post ?code|zip ?(code)?)\b",
    "an official number": r"\b(ssn|passport|mrn|iban|(security|account|card|nhs) (no|number))\b",
    "a date of birth": r"\b(dob|birth ?(date|day)|date of birth)\b",
}
_IDENTIFIER_VALUE_PATTERNS = {
    "e-mail addresses": re.compile(r"[^@\s]{1,64}@[\w-]{1,63}(\.[\w-]{1,63}){1,5}"),
    "IP addresses": re.compile(r"\d{1,3}(\.\d{1,3}){3}"),
    "social security numbers": re.compile(r"\d{3}-\d{2}-\d{4}"),
    "telephone numbers": re.compile(r"\+\d[\d ().-]{7,18}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}"),
}
_SENSITIVE_NAME = re.compile(
    r"\b(income|salary|wage|debt|hiv|diagnos\w*|disease|disab\w*|pregnan\w*|mental|depress\w*|drugs?|alcohol|"
    r"religio\w*|ethnic\w*|race|sexual\w*|politic\w*|convict\w*|criminal)\b"
)
_ANY_IDENTIFIER_NAME = re.compile("|".join(_IDENTIFIER_NAME_PATTERNS.values()))
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z\d])")


@dataclass(frozen=True)
class Privacy:
    identifiers: dict[str, str]
    """The columns that look like direct identifiers, each with the reason."""
    points: tuple[str, ...]


def privacy(table: Table, result: Imputation | None = None) -> Privacy:
    """List the disclosure risks of sharing a table after imputation.

    Parameters
    ----------
    table : Table
    result : Imputation, optional
        An imputation of `table`, to check for methods that copy observed values.

    Returns
    -------
    Privacy
        With `identifiers` (the reason for each suspected column) and `points` (sentences).

    Examples
    --------
    >>> import imputers
    >>> import pandas as pd
    >>> table = imputers.as_table(pd.DataFrame({"surname": ["a", "b", "a"], "score": [1.5, None, 2.5]}))
    >>> list(privacy(table).identifiers)
    ['surname']
    """
    identifiers, points = find_identifiers(table), []
    if identifiers:
        points.append(
            "Remove or recode what can identify a person before you share the table: "
            f"{format_names(identifiers)}."
        )
    if result is None:
        points.append(
            "Donor methods, such as pmm and random, copy one real person's value into another's row."
        )
    elif donor_methods := sorted(
        {name for name in result.methods.values() if methods()[name].about.copies_values}
    ):
        points.append(
            f"This result uses {format_names(donor_methods)}, which can copy one real person's value into "
            "another's row. A rare value can identify its donor, and remains if the donor's row is deleted."
        )
    incomplete_names = table.schema.get_names(table.get_incomplete_columns())
    sensitive_names = [name for name in incomplete_names if _SENSITIVE_NAME.search(_normalize_name(name))]
    points.append(
        "An imputed value estimates something that a person may have chosen not to tell. An accurate one "
        "discloses it, and an inaccurate one can be taken for fact."
        + (f" Take care with {format_names(sensitive_names)}." if sensitive_names else "")
    )
    points.append(
        "A was-missing column shows who did not answer or was not tested, which can be private in itself. So "
        "does an export of several imputed datasets, in which only the imputed values differ."
    )
    return Privacy(identifiers, tuple(points))


def find_identifiers(table: Table) -> dict[str, str]:
    """Return the columns whose kind, name or values suggest a direct identifier, each with the reason."""
    schema, reasons = table.schema, {}
    for column in np.flatnonzero(np.isin(schema.kinds, [Kind.IDENTIFIER, Kind.TEXT])).tolist():
        is_text = schema.kinds[column] == Kind.TEXT
        reasons[schema.names[column]] = (
            "Free text can name people." if is_text else "Nearly every row has its own value."
        )
    for name in schema.names:
        if _ANY_IDENTIFIER_NAME.search(words := _normalize_name(name)):
            description = next(
                description
                for description, pattern in _IDENTIFIER_NAME_PATTERNS.items()
                if re.search(pattern, words)
            )
            reasons[name] = f"Its name suggests {description}."
    for column, levels in schema.levels.items():
        if len(levels) < MIN_CELL_COUNT:
            continue
        labels = [str(label).strip() for label in levels[sample_indices(len(levels), MAX_SAMPLED_LEVELS)]]
        for description, pattern in _IDENTIFIER_VALUE_PATTERNS.items():
            if 2 * sum(bool(pattern.fullmatch(label)) for label in labels) > len(labels):
                reasons[schema.names[column]] = f"Its values look like {description}."
    return reasons


def _normalize_name(name: str) -> str:
    """Split a snake-case or camel-case column name into lowercase words."""
    return _WORD_BOUNDARY.sub(" ", name).strip().lower()
