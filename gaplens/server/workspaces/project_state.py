"""Converts a workspace to the contents of a project file, and back."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

import imputers
from gaplens.server.workspaces.analysis_list import AnalysisEntry, AnalysisList
from gaplens.server.workspaces.selection import ResultSelection
from gaplens.server.workspaces.table_state import TableState
from gaplens.server.workspaces.workspace import Workspace
from imputers.analysis.comparison import Comparison
from imputers.analysis.holdout.scoring import Score
from imputers.analysis.prediction import PredictionScore
from imputers.analysis.runtime_estimate import TableSize
from imputers.data.table import Table
from imputers.errors import GaplensError
from imputers.events import Progress
from imputers.models.pooling import Analysis
from imputers.project import Project, ProjectState, StoredAnalysis, open_project
from imputers.recipe import Recipe
from imputers.schema import Column, Role
from imputers.workflows.analysis_run import SensitivityRequest
from imputers.workflows.loading import finish_table

UNREADABLE_STATE_MESSAGE = (
    "Some saved choices, such as the comparison or an analysis, could not be read. Run those again."
)


class _StoredScore(msgspec.Struct):
    """JSON has no NaN, so it is stored as null."""

    value: float
    influence: list[float]
    metrics: dict[str, float | str | None]
    by_column: dict[str, float | None]
    by_model: dict[str, _StoredScore]


class _StoredComparison(msgspec.Struct):
    recipes: dict[str, Recipe]
    method_scores: dict[str, _StoredScore]
    failures: dict[str, str]
    notes: tuple[str, ...]
    caution: str


class _AnalysisOptions(msgspec.Struct):
    title: str = "Analysis"
    sensitivity: SensitivityRequest | None = None
    term: str | None = None
    null_value: float | None = None
    is_in_report: bool = True


class _PageSettings(msgspec.Struct, kw_only=True):
    """A project that the library or an earlier version saved has none of these."""

    columns: dict[str, Column] | None = None
    """The user's declarations. For prediction, those of the project's recipe also withhold the target."""
    shared_recipe: Recipe | None = None
    selection: ResultSelection | None = None
    comparison: _StoredComparison | None = None
    analysis_options: tuple[_AnalysisOptions, ...] = ()


@dataclass(frozen=True, eq=False)
class OpenedProject:
    project: Project
    table: Table
    """With the user's declarations."""
    settings: _PageSettings
    analyses: AnalysisList
    warnings: tuple[str, ...]


def build_save_arguments(workspace: TableState) -> dict[str, Any]:
    """Return the keywords of `save_project` for the selected result or, without one, for the table."""
    comparison, entries = workspace.get_comparison(), workspace.analyses.entries
    settings = _PageSettings(
        columns=workspace.recipe.columns,
        shared_recipe=workspace.recipe,
        selection=workspace.selection,
        comparison=_encode_comparison(comparison) if comparison else None,
        analysis_options=tuple(
            msgspec.convert(entry, _AnalysisOptions, from_attributes=True) for entry in entries
        ),
    )
    state = ProjectState(
        dismissed_questions=workspace.dismissed_questions,
        is_selection_automatic=workspace.selection.is_automatic,
        analyses=tuple(
            StoredAnalysis(type(entry.analysis).__name__, msgspec.to_builtins(entry.analysis))
            for entry in entries
        ),
        page_settings=msgspec.to_builtins(settings),
    )
    return {
        "recipe": workspace.selected_recipe,
        "goal": workspace.goal,
        "target": workspace.target,
        "state": state,
    }


def read_project(content: bytes, progress: Progress | None = None) -> OpenedProject:
    """Do the slow part of opening a project. It runs in a worker."""
    project = open_project(content, progress)
    warnings = [str(event) for event in project.events]
    try:
        settings = msgspec.convert(project.state.page_settings, _PageSettings)
    except msgspec.ValidationError:
        settings = _PageSettings()
        warnings.append(UNREADABLE_STATE_MESSAGE)
    table = project.result.table if project.result else project.table
    if project.target in table.user_declarations:
        declarations = (
            _restore_target(table, project.target) if settings.columns is None else settings.columns
        )
        table = table.replace_detection(replace(table.detection, user_declarations=declarations))
    analyses = AnalysisList(tuple(_decode_analyses(project.state, settings)))
    if len(analyses.entries) < len(project.state.analyses):
        warnings.append(UNREADABLE_STATE_MESSAGE)
    return OpenedProject(project, finish_table(table), settings, analyses, tuple(dict.fromkeys(warnings)))


def load_project(workspace: Workspace, opened: OpenedProject) -> None:
    project, settings = opened.project, opened.settings
    workspace.load_table(opened.table, settings.shared_recipe or project.recipe, project.goal)
    if settings.selection:
        workspace.selection = settings.selection
    else:
        workspace.selection = msgspec.structs.replace(
            workspace.selection, target=project.target, is_automatic=project.state.is_selection_automatic
        )
    workspace.analyses, workspace.dismissed_questions = opened.analyses, project.state.dismissed_questions
    if project.result:
        workspace.add_result(workspace.resolve_recipe(project.recipe), project.result)
    if settings.comparison:
        saved_selection = workspace.selection
        workspace.store_comparison(
            workspace.comparison_key, _decode_comparison(settings.comparison, workspace)
        )
        workspace.selection = saved_selection  # a recommendation must not replace the stored result
        # The file holds the imputed values of the selected result only.
        workspace.defer_imputations(
            workspace.build_recipe(name) for name in workspace.selection.compared_methods
        )


def _restore_target(table: Table, target: str) -> dict[str, Column]:
    """Return the declarations without the role that `exclude_target` gave to `target`."""
    declarations = table.user_declarations
    if declarations[target].role == Role.PASSTHROUGH:
        declarations[target] = msgspec.structs.replace(declarations[target], role=None)
    return declarations


def _decode_analyses(state: ProjectState, settings: _PageSettings) -> Iterator[AnalysisEntry]:
    """Yield the analyses whose class this version has, and whose settings are valid."""
    for index, stored in enumerate(state.analyses):
        options = (
            settings.analysis_options[index] if index < len(settings.analysis_options) else _AnalysisOptions()
        )
        analysis_type = getattr(imputers, stored.type, None)
        if isinstance(analysis_type, type) and issubclass(analysis_type, Analysis):
            with suppress(msgspec.ValidationError, GaplensError):
                analysis = msgspec.convert(stored.settings, analysis_type)
                yield AnalysisEntry(analysis, is_draft=False, **msgspec.structs.asdict(options))


def _encode_score(score: Score) -> _StoredScore:
    model_scores = score.by_model if isinstance(score, PredictionScore) else {}
    return _StoredScore(
        float(score.value),
        score.influence.tolist(),
        {key: value if isinstance(value, str) else float(value) for key, value in score.metrics.items()},
        {key: float(value) for key, value in score.by_column.items()},
        {model: _encode_score(model_score) for model, model_score in model_scores.items()},
    )


def _decode_score(stored: _StoredScore) -> Score:
    def restore_nans(values: dict[str, Any]) -> dict[str, Any]:
        return {key: np.nan if value is None else value for key, value in values.items()}

    fields = (
        stored.value,
        np.array(stored.influence),
        restore_nans(stored.metrics),
        restore_nans(stored.by_column),
    )
    model_scores = {model: _decode_score(score) for model, score in stored.by_model.items()}
    return PredictionScore(*fields, model_scores) if model_scores else Score(*fields)


def _encode_comparison(comparison: Comparison) -> _StoredComparison:
    scores = {name: _encode_score(score) for name, score in comparison.method_scores.items()}
    return _StoredComparison(
        dict(comparison.recipes), scores, dict(comparison.failures), comparison.notes, comparison.caution
    )


def _decode_comparison(stored: _StoredComparison, workspace: TableState) -> Comparison:
    assert workspace.table is not None
    return Comparison(
        goal=workspace.goal,
        target=workspace.target,
        recipes=stored.recipes,
        method_scores={name: _decode_score(score) for name, score in stored.method_scores.items()},
        failures=stored.failures,
        notes=stored.notes,
        table_size=TableSize.from_table(workspace.table),
        caution=stored.caution,
    )
