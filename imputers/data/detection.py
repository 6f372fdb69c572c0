"""Runs the detectors of `imputers.detection`, and merges their findings with the user's declarations.

A detector is a module that is named after its `DetectionKind`. It defines `collect_findings(table)`, and
may define `find_questions(table)` for questions that are too slow to search for on every read.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from imputers.data.appended_columns import build_declared_table, select_appended_declarations
from imputers.data.structure import validate_structure
from imputers.events import Event
from imputers.events.structure import RecordedFactsApplied
from imputers.questions import Question
from imputers.recipe import Facts
from imputers.rule_types import Rule
from imputers.schema import UNDECLARED, Column, DetectionKind
from imputers.validation import validate_type

if TYPE_CHECKING:
    from imputers.data.table import Table

DEFERRED_KINDS = frozenset({DetectionKind.OUTLIERS, DetectionKind.CONSTRAINTS, DetectionKind.BOUNDS})
"""These do not change which cells are missing, so they run when the table is first imputed."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """One detector's output: what is clear as `columns` and `rules`, and what is ambiguous as `questions`."""

    columns: Mapping[str, Column] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    events: tuple[Event, ...] = ()
    questions: tuple[Question, ...] = ()

    @property
    def facts(self) -> Facts:
        return Facts(columns=dict(self.columns), rules=self.rules)


@dataclass(frozen=True, kw_only=True)
class Detection:
    """The inputs of a table's detection, and the findings of the kinds that have run."""

    user_declarations: Mapping[str, Column]
    kinds: tuple[DetectionKind, ...] = ()
    """The kinds that are turned on."""
    recorded: Mapping[DetectionKind, Facts] = field(default_factory=dict)
    """The facts of a recipe, which apply whether or not they are found again."""
    recorded_only_kinds: Collection[DetectionKind] = ()
    """The kinds whose detectors do not run."""
    findings: Mapping[DetectionKind, Findings] = field(default_factory=dict)

    @property
    def facts(self) -> dict[DetectionKind, Facts]:
        return {kind: findings.facts for kind, findings in self.findings.items()}

    def merge_declarations(self) -> dict[str, Column]:
        """Return the declarations that are in effect."""
        declared = dict(self.user_declarations)
        for kind, findings in self.findings.items():
            for name, detected in findings.columns.items():
                if kind not in (declaration := declared.get(name, UNDECLARED)).skip_detection:
                    declared[name] = merge_columns(declaration, detected)
        return {name: declaration for name, declaration in declared.items() if declaration != UNDECLARED}


def merge_columns(preferred: Column, other: Column) -> Column:
    """Take the fields that `preferred` omits from `other`. Missing-value codes are combined."""
    added_codes = [code for code in other.missing if code not in preferred.keep]
    fields = other.get_declared_fields() | preferred.get_declared_fields()
    fields["missing"] = tuple(dict.fromkeys([*preferred.missing, *added_codes]))
    return Column(**fields)


def parse_detection_kinds(kinds: Iterable[str] | None) -> tuple[DetectionKind, ...]:
    """Validate `kinds` and return them in execution order. None means all."""
    if kinds is None:
        return tuple(DetectionKind)
    selected = validate_type([kinds] if isinstance(kinds, str) else kinds, list[DetectionKind], "`detect`")
    return tuple(kind for kind in DetectionKind if kind in selected)


def detect_table(table: Table, kinds: Iterable[str] | None = None) -> Table:
    """Run the detectors of `kinds` on a table that a Source has just built."""
    detection = Detection(user_declarations=table.schema.declared, kinds=parse_detection_kinds(kinds))
    return restart_detection(table, detection)


def restart_detection(table: Table, detection: Detection) -> Table:
    """Discard the findings of `table`, and run every kind of `detection` that is not deferred."""
    table = _apply_detection(table, replace(detection, findings={}))
    return run_detectors(table, [kind for kind in detection.kinds if kind not in DEFERRED_KINDS])


def run_detectors(table: Table, kinds: Iterable[DetectionKind]) -> Table:
    """Run the detectors of `kinds` in turn, each on the table with the earlier findings applied."""
    for kind in kinds:
        detection, findings = table.detection, Findings()
        if kind not in detection.recorded_only_kinds and (detector := _load_detector(kind)):
            findings = detector.collect_findings(table)
        if kind in detection.recorded:
            findings = _merge_recorded_facts(findings, kind, table)
        table = _apply_detection(table, replace(detection, findings={**detection.findings, kind: findings}))
    return table


def collect_questions(table: Table) -> tuple[Question, ...]:
    """Return the questions of every kind that has run on `table`."""
    questions = table.source.find_questions(table)
    for kind, findings in table.detection.findings.items():
        questions += findings.questions
        find_questions = getattr(_load_detector(kind), "find_questions", None)
        if find_questions and kind not in table.detection.recorded_only_kinds:
            questions += find_questions(table)
    return tuple({question.identifier: question for question in questions}.values())


@cache
def _load_detector(kind: DetectionKind) -> ModuleType | None:
    module_name = f"imputers.detection.{kind}"
    return import_module(module_name) if find_spec(module_name) else None


def _merge_recorded_facts(findings: Findings, kind: DetectionKind, table: Table) -> Findings:
    recorded = table.detection.recorded[kind]
    if findings.facts == recorded:
        return findings
    if kind == DetectionKind.STRUCTURE:
        # A design is one decision, so two of them cannot be merged.
        declared = table.detection.user_declarations.values()
        if any(declaration.structure for declaration in declared) and _is_overridden(recorded, table):
            return findings
        findings = Findings(questions=findings.questions)
    columns, applied_names = dict(findings.columns), []
    for name, declaration in recorded.columns.items():
        if name in table.schema and columns.get(name) != declaration:
            columns[name] = merge_columns(declaration, columns.get(name, UNDECLARED))
            applied_names.append(name)
    rules = [rule for rule in recorded.rules if rule not in findings.rules and rule.column in table.schema]
    names = tuple(dict.fromkeys([*applied_names, *(rule.column for rule in rules)]))
    events = (*findings.events, RecordedFactsApplied(kind, names)) if names else findings.events
    return replace(findings, columns=columns, rules=(*findings.rules, *rules), events=events)


def _is_overridden(recorded: Facts, table: Table) -> bool:
    """Return whether the user has since declared a structure that conflicts with the recorded one."""
    recorded_structures = {declaration.structure for declaration in recorded.columns.values()}
    return any(
        declaration.structure and (name in recorded.columns or declaration.structure in recorded_structures)
        for name, declaration in table.detection.user_declarations.items()
    )


def _apply_detection(table: Table, detection: Detection) -> Table:
    """Return `table` with the declarations and events of `detection`, reparsing only if it is necessary."""
    old_event_ids = {id(event) for findings in table.detection.findings.values() for event in findings.events}
    table = replace(table, events=tuple(event for event in table.events if id(event) not in old_event_ids))
    schema, declared = table.schema, detection.merge_declarations()
    appended = select_appended_declarations(declared, table)
    if appended != select_appended_declarations(schema.declared, table) or any(
        declared.get(name, UNDECLARED).parse_settings != schema.declared.get(name, UNDECLARED).parse_settings
        for name in {*declared, *schema.declared}
    ):
        table = build_declared_table(table.source, declared, table)
    elif declared != schema.declared:
        table = replace(table, schema=schema.replace_declarations(declared))
    if table.schema.declared:
        validate_structure(table.schema)
    events = [event for findings in detection.findings.values() for event in findings.events]
    return replace(table, events=(*table.events, *events), detection_state=detection)
