"""Lists what detection did to a table, by kind and column."""

from collections import defaultdict
from dataclasses import dataclass

from imputers.data.detection import Findings
from imputers.data.table import Table
from imputers.events.constraints import DetectedFact
from imputers.schema import DetectionKind


@dataclass(frozen=True)
class ColumnFinding:
    kind: DetectionKind
    column: str
    description: str
    is_applied: bool
    """False if the user has turned `kind` off for the column."""


def list_findings(table: Table) -> list[ColumnFinding]:
    """Return the findings in effect and the undone ones, in order of kind and then of column."""
    declarations = table.user_declarations
    listed_findings = []
    for kind in table.detection.kinds:
        descriptions = _describe_columns(table.detection.findings.get(kind, Findings()))
        skipped_names = {name for name, column in declarations.items() if kind in column.skip_detection}
        listed_findings += [
            ColumnFinding(kind, name, descriptions.get(name, ""), name not in skipped_names)
            for name in sorted(skipped_names | descriptions.keys(), key=table.schema.get_index)
        ]
    return listed_findings


def _describe_columns(findings: Findings) -> dict[str, str]:
    """Describe each column by its events or, without any, by its rules and declarations."""
    facts: dict[str, list[str]] = defaultdict(list)
    messages: dict[str, list[str]] = defaultdict(list)
    for name, column in findings.columns.items():
        facts[name] += [
            f"{field_name.replace('_', ' ').capitalize()}: {value}."
            for field_name, value in column.get_declared_fields().items()
        ]
    for rule in findings.rules:
        facts[rule.column].append(f"{rule}.")
    for event in findings.events:
        if event.column is not None:
            messages[event.column].append(
                event.format_fact() if isinstance(event, DetectedFact) else event.message
            )
    return {name: " ".join(sentences) for name, sentences in (facts | messages).items()}
