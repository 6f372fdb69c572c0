"""Events of rule application."""

from imputers.events import Event, Topic
from imputers.formatting import format_count


def format_rule_name(rule_number: int | None, rule_column: str) -> str:
    """`rule_number` counts from 1, and is None for the sum that a column's declared formula implies."""
    return f"the formula of '{rule_column}'" if rule_number is None else f"rule {rule_number}"


def format_support(agreeing_count: int, tested_count: int) -> str:
    if not tested_count:
        return "No observed row can test it."
    if agreeing_count == tested_count:
        return f"It holds in every observed row that can test it ({tested_count:,})."
    # Rounded down, so that a violated rule never shows 100%.
    percentage = 1000 * agreeing_count // tested_count / 10
    return (
        f"It holds in {agreeing_count:,} of the {tested_count:,} observed rows that can test it "
        f"({percentage:g}%)."
    )


class _RuleEvent(Event, frozen=True):
    rule_number: int | None
    rule_column: str
    rule_text: str

    @property
    def rule_name(self) -> str:
        return format_rule_name(self.rule_number, self.rule_column)


class ValuesDeduced(_RuleEvent, frozen=True):
    """A rule determined `count` missing values."""

    topic = Topic.DEDUCED
    agreeing_count: int
    tested_count: int

    def format_message(self) -> str:
        support = format_support(self.agreeing_count, self.tested_count)
        return f"deduced by {self.rule_name}: {self.rule_text}. {support}"


class DeductionOutOfBounds(_RuleEvent, frozen=True):
    """A rule implied `count` values that the column cannot hold, so they were not used."""

    topic = Topic.CAUTION

    def format_message(self) -> str:
        return (
            f"not deduced, since {self.rule_name} ({self.rule_text}) gives a value out of bounds, or a "
            "negative part where none is observed. Check these rows, or declare wider bounds"
        )


class RuleViolation(_RuleEvent, frozen=True):
    """`count` values contradict a rule, and were kept."""

    topic = Topic.CAUTION
    row_numbers: tuple[int, ...]
    """The first few of their rows, counting from 1."""
    is_observed: bool
    """False if another rule deduced the values."""

    def format_message(self) -> str:
        noun = "row" if len(self.row_numbers) == 1 else "rows"
        rows = f"{noun} {', '.join(map(str, self.row_numbers))}"
        unlisted_count = (self.count or 0) - len(self.row_numbers)
        if unlisted_count > 0:
            rows += f" and {format_count(unlisted_count, 'other')}"
        return self._format_violation(rows)

    def format_redacted_message(self) -> str:
        return self._format_violation("some rows")

    def _format_violation(self, rows: str) -> str:
        status = (
            "observed, and kept as they are"
            if self.is_observed
            else "already deduced by another rule, which takes precedence"
        )
        return f"contrary to {self.rule_name} ({self.rule_text}) in {rows}; these cells are {status}"
