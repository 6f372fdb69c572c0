"""Detects the study design: clusters and time. Survey and survival columns are only asked about."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from imputers.data.detection import Findings, merge_columns
from imputers.data.stacked_layout import detect_stacked_layout
from imputers.data.table import Table
from imputers.detection import _name_hints as hints
from imputers.detection._cluster_search import ClusterEvidence, ClusterSearch, Verdict
from imputers.detection._design_candidates import Candidates
from imputers.detection._inapplicable_visits import (
    REDCAP_INSTRUMENT,
    find_other_instruments,
    find_visits_after_exit,
)
from imputers.detection._time_search import TimeSearch
from imputers.events.structure import StackedDatasetsFound, StructureDetected
from imputers.formatting import format_list
from imputers.questions import Answer, Question, QuestionType, SetStructure
from imputers.schema import UNDECLARED, Column, DetectionKind, Schema, Structure

MIN_ROW_COUNT = 6
MAX_WEIGHT_MEAN_DEVIATION = 0.2
"""Weights are often scaled to a mean of 1, which a subsample keeps only roughly."""


def collect_findings(table: Table) -> Findings:
    """Find the cluster and time columns that the user has not declared."""
    if layout := detect_stacked_layout(table):
        name = table.schema.names[layout.number_column]
        return Findings(events=(StackedDatasetsFound(len(layout.imputation_numbers), column=name),))
    if table.shape[0] < MIN_ROW_COUNT or table.shape[1] < 2:
        return Findings()
    schema = table.schema
    if REDCAP_INSTRUMENT in schema and schema.is_categorical[schema.get_index(REDCAP_INSTRUMENT)]:
        is_record_open = not (
            schema.get_column(0).structure or schema.get_structure_columns(Structure.CLUSTER)
        )
        structures, questions = {0: Structure.CLUSTER} if is_record_open else {}, list[Question]()
        inapplicable = find_other_instruments(table)
    else:
        structures, questions = _search_design(table)
        inapplicable = find_visits_after_exit(table, structures)
    weight_name = table.source.weight_name
    is_weight_open = weight_name in schema and not schema.get_structure_columns(Structure.WEIGHT)
    if weight_name and is_weight_open and not schema.declared.get(weight_name, UNDECLARED).structure:
        structures[schema.get_index(weight_name)] = Structure.WEIGHT
    is_detectable = table.get_detectable_mask(DetectionKind.STRUCTURE)
    structures = {column: structure for column, structure in structures.items() if is_detectable[column]}
    columns = dict(inapplicable.columns)
    for column, structure in structures.items():
        name = schema.names[column]
        columns[name] = merge_columns(Column(structure=structure), columns.get(name, UNDECLARED))
    events = [
        StructureDetected(structure, column=schema.names[column]) for column, structure in structures.items()
    ]
    return Findings(
        columns=columns,
        events=(*events, *inapplicable.events),
        questions=tuple(questions),
    )


def _search_design(table: Table) -> tuple[dict[int, Structure], list[Question]]:
    """Return the clear structure by column, and a question on an ambiguous cluster or time column."""
    schema, candidates = table.schema, Candidates(table)
    search, time_search = ClusterSearch(candidates), TimeSearch(candidates)
    declared_clusters = schema.get_structure_columns(Structure.CLUSTER)
    declared_time = next(iter(schema.get_structure_columns(Structure.TIME)), None)
    clusters: tuple[int, ...] = ()
    time, assessed = None, [] if declared_clusters else search.assess_clusters()
    if assessed and assessed[0].verdict == Verdict.CLEAR:
        second_level = search.find_second_level(assessed[0].column, assessed)
        clusters = (assessed[0].column,) if second_level is None else (assessed[0].column, second_level)
    if declared_time is None and (declared_clusters or clusters):
        time = time_search.find_visit_time(declared_clusters or clusters)
        if time is not None and time_search.is_event_counter(time, declared_clusters or clusters):
            return dict.fromkeys(sorted(clusters), Structure.CLUSTER), [_build_counter_question(schema, time)]
    if time is None and not declared_clusters and (series := time_search.find_series(declared_time)):
        series_time, keys = series
        if keys or not clusters:
            time, clusters = series_time if declared_time is None else None, keys
    structures = dict.fromkeys(sorted(clusters), Structure.CLUSTER)
    if time is not None:
        structures[time] = Structure.TIME
    ambiguous = [] if structures else assessed[:1]
    return structures, [_build_cluster_question(schema, evidence) for evidence in ambiguous]


def _build_counter_question(schema: Schema, column: int) -> Question:
    name = schema.names[column]
    return _build_question(
        f"Is '{name}' the number of a scheduled visit, so that subjects with fewer rows dropped out?",
        "It numbers each subject's rows consecutively, as a count of events would too. Until you answer, "
        "no rows are added for missed visits.",
        {name: Structure.TIME},
        "Scheduled visits",
        "A count of events",
    )


def _build_cluster_question(schema: Schema, evidence: ClusterEvidence) -> Question:
    name = schema.names[evidence.column]
    reason = "its name suggests a unit" if evidence.has_name_hint else "it may be an ordinary category"
    return _build_question(
        f"Are rows with the same '{name}' a cluster, as the pupils of one school are?",
        f"Its values repeat, the largest intraclass correlation of another column is "
        f"{max(evidence.correlation, 0):.2f}, and {reason}. Until you answer, the rows are independent.",
        {name: Structure.CLUSTER},
        "A cluster",
        "Independent rows",
    )


def find_questions(table: Table) -> Iterator[Question]:
    """Ask about columns that look like a survey design or a survival outcome, which no data can prove."""
    schema, structure = table.schema, table.structure
    is_open = table.get_detectable_mask(DetectionKind.STRUCTURE)

    def find_columns(has_hint: Callable[[str], bool]) -> list[int]:
        return [
            column
            for column, name in enumerate(schema.names)
            if (has_hint(name) or has_hint(schema.labels.get(name, "")))
            and is_open[column]
            and not schema.get_column(column).structure
        ]

    def is_nonnegative(column: int) -> bool:
        values = table.values[:, column]
        return bool(schema.is_numeric[column] and 0 <= np.fmin.reduce(values) < np.fmax.reduce(values))

    proposals: dict[Structure, list[int]] = {
        Structure.STRATUM: find_columns(hints.is_stratum_name) if structure.stratum_column is None else [],
        Structure.CLUSTER: [] if structure.cluster_columns else find_columns(hints.is_psu_name),
    }
    weights = []
    if structure.weight_column is None:
        weights = find_columns(hints.is_sampling_weight_name) + [
            column
            for column in filter(is_nonnegative, find_columns(hints.is_weight_name))
            if proposals[Structure.STRATUM]
            or abs(np.nanmean(table.values[:, column]) - 1) < MAX_WEIGHT_MEAN_DEVIATION
        ]
        weights = list(filter(is_nonnegative, weights))
    if weights or (structure.weight_column is not None and any(proposals.values())):
        design = {
            schema.names[columns[0]]: key
            for key, columns in ({Structure.WEIGHT: weights} | proposals).items()
            if columns
        }
        roles = {
            Structure.WEIGHT: "sampling weight",
            Structure.STRATUM: "stratum",
            Structure.CLUSTER: "primary sampling unit",
        }
        yield _build_question(
            "Is this a survey, with "
            + format_list(f"'{name}' as its {roles[key]}" for name, key in design.items())
            + "?",
            "The column names suggest it. Until you answer, estimates and standard errors ignore these "
            "columns' part in the design.",
            design,
            "A survey design",
            "Ordinary columns",
        )
    if structure.duration_column is None and structure.event_column is None:
        durations = list(filter(is_nonnegative, find_columns(hints.is_duration_name)))
        events = [column for column in find_columns(hints.is_event_name) if _is_binary(table, column)]
        if durations and events:
            duration_name, event_name = schema.names[durations[0]], schema.names[events[0]]
            yield _build_question(
                f"Are '{duration_name}' and '{event_name}' a survival outcome?",
                "They look like a follow-up time and an event indicator. If so, the other columns are "
                "imputed from the event and the cumulative hazard.",
                {duration_name: Structure.DURATION, event_name: Structure.EVENT},
                "A survival outcome",
                "Ordinary columns",
            )


def _is_binary(table: Table, column: int) -> bool:
    values = table.values[:, column]
    return len(np.unique(values[~np.isnan(values)])) == 2


def _build_question(
    text: str, evidence: str, structures: Mapping[str, Structure], accept_label: str, reject_label: str
) -> Question:
    first_name, first_structure = next(iter(structures.items()))
    return Question(
        identifier=f"{QuestionType.STRUCTURE}:{first_structure}:{first_name}",
        type=QuestionType.STRUCTURE,
        columns=tuple(structures),
        text=text,
        evidence=evidence,
        answers=(
            Answer("accept", accept_label, tuple(SetStructure(*pair) for pair in structures.items())),
            Answer("reject", reject_label, tuple(SetStructure(name, Structure.NONE) for name in structures)),
        ),
    )
