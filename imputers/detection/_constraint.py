"""A constraint that a search has found, and the limits that the searches share."""

from dataclasses import dataclass

from imputers.rule_types import Total
from imputers.schema import Column

MIN_TESTED_ROWS = 20
SCREENING_ROW_COUNT = 64


@dataclass(frozen=True)
class Constraint:
    columns: tuple[int, ...]
    """The column that declares it, then the others."""
    declaration: Column
    description: str
    row_count: int
    rule: Total | None = None
    """A further breakdown of a total that already has a formula."""
