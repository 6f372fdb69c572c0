from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from imputers.arrays import Rng, Vector
from imputers.catalog._multilevel.cluster_level import fit_cluster_level_model, reconcile_cluster_values
from imputers.catalog._multilevel.layout import ClusterLayout
from imputers.catalog._multilevel.mixed_draws import fit_mixed_model, fit_nominal_model
from imputers.catalog._multilevel.responses import MAX_ORDINAL_CLASSES, is_discrete
from imputers.catalog._multilevel.time_features import create_time_features
from imputers.catalog._multilevel.visits import fit_visit_models
from imputers.catalog.auto import Auto
from imputers.catalog.pmm import MeanMatching
from imputers.design import DerivedFeatures, Rows, Task
from imputers.encoding import Encoding
from imputers.events.multilevel import SingleLevelFallback, SingleLevelReason
from imputers.method import About, Block, ColumnModel, Filler, Group, param, register

MAX_NOMINAL_LEVELS = 20


@dataclass
class _SelectionState:
    is_probit: bool | None = None
    single_level_method: ColumnModel | None = None


@register("multilevel")
@dataclass(frozen=True, kw_only=True)
class Multilevel(ColumnModel):
    """Impute clustered rows and repeated measures with mixed models and the subject's other visits."""

    about: ClassVar[About] = About(
        title="Multilevel",
        group=Group.RECOMMENDED,
        categories="Draws a level from a probit mixed model, or from the subject's other visits.",
        assumes="The observed values, including those in the cluster's other rows, explain why values are "
        "missing (MAR). Cluster effects are approximately normal.",
        variance="Preserves the variance between and within clusters, and gives valid pooled intervals.",
        use="For pupils in schools, patients with several visits, and other clustered rows.",
        source="Grund, Lüdtke & Robitzsch (2018), Organizational Research Methods 21(1), 111-149.",
        copies_values=True,
    )
    uses_structure: ClassVar[bool] = True
    uses_level_effects: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 2

    per_visit: bool = param(
        True, doc="On a common schedule, fit one regression per visit. If false, fit one mixed model to all."
    )

    @property
    def draws(self) -> bool:
        return True

    def create_derived_features(self, block: Block, encoding: Encoding) -> Sequence[DerivedFeatures]:
        return list(create_time_features(block, encoding))

    def reconcile_values(self, column: int, rows: Rows, values: Vector) -> Vector:
        if not rows.design.structure.cluster_columns or not ClusterLayout.from_design(
            rows.design
        ).is_cluster_level(column):
            return values
        return reconcile_cluster_values(column, rows, values)

    def fit(self, task: Task, rng: Rng) -> Filler:
        design, cluster_columns = task.known.design, task.structure.cluster_columns
        if not cluster_columns:
            return _fit_single_level_model(task, SingleLevelReason.NO_CLUSTERS, rng)
        layout = ClusterLayout.from_design(design)
        if layout.cluster_count in (1, len(layout.codes)):
            return _fit_single_level_model(task, SingleLevelReason.NO_CLUSTERS, rng)
        if task.column in cluster_columns:
            return _fit_single_level_model(task, SingleLevelReason.CLUSTER_LABEL, rng)
        if layout.is_cluster_level(task.column):
            return fit_cluster_level_model(task, layout, lambda y: Auto().select_method(y, task.kind)[0], rng)
        if not task.has_order:
            if task.classes is not None and len(task.classes) > MAX_NOMINAL_LEVELS:
                return _fit_single_level_model(task, SingleLevelReason.MANY_LEVELS, rng)
            return fit_nominal_model(task, layout, rng)
        if self.per_visit and not task.is_for_new_rows and (filler := fit_visit_models(task, layout, rng)):
            return filler
        state = task.get_warm_start_state(_SelectionState)
        if state.is_probit is None:
            state.is_probit = task.classes is not None or is_discrete(task.y, MAX_ORDINAL_CLASSES)
        return fit_mixed_model(task, layout, rng, is_probit=state.is_probit)


def _fit_single_level_model(task: Task, reason: SingleLevelReason, rng: Rng) -> Filler:
    state = task.get_warm_start_state(_SelectionState)
    if state.single_level_method is None:
        # Donors keep an imputed cluster number among the existing ones.
        is_label = reason == SingleLevelReason.CLUSTER_LABEL
        state.single_level_method = MeanMatching() if is_label else Auto().select_method(task.y, task.kind)[0]
        if len(task.unknown):
            task.record_event(SingleLevelFallback(state.single_level_method.name, reason))
    return state.single_level_method.fit(task, rng)
