"""One analysis under the selected imputation, compared with complete cases and with other imputations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from imputers.analysis.congeniality import AnalysisWarning, check_congeniality, check_imputation_count
from imputers.errors import GaplensError
from imputers.models.complete_cases import check_references, fit_complete_cases
from imputers.models.pooling import Analysis, PooledResult
from imputers.recipe import Recipe
from imputers.result import IDENTICAL_DATASETS_CAUTION, Imputation

COMPLETE_CASE_LABEL = "listwise"
MAX_FOREST_PANELS = 6


@dataclass(frozen=True, eq=False)
class ForestData:
    rows: pd.DataFrame
    """One per term and method: label, method, estimate, ci_low, ci_high, within, between, rows."""
    ratio_name: str | None


@dataclass(frozen=True, eq=False)
class PooledComparison:
    analysis: Analysis
    pooled: PooledResult
    """The analysis of the selected imputation."""
    recipe: Recipe
    row_count: int
    missing_counts: Mapping[str, int]
    """For each incomplete column of the analysis."""
    fits: Mapping[str, PooledResult]
    """By label: the complete cases, the selected imputation, and the others that can be pooled."""
    failures: Mapping[str, str]
    """The error message of each label that is not in `fits`."""
    warnings: tuple[AnalysisWarning, ...]
    imputation_count_warning: AnalysisWarning | None
    compatible_result: Imputation | None = None
    """The imputations that were pooled, if they were made for this analysis in place of the selected ones."""

    @property
    def main_terms(self) -> list[str]:
        """The slopes or differences that have finite estimates; all terms if there are none."""
        table = self.pooled.table
        is_main = table["p_value"].notna() & ~table.index.isin(["Intercept", *self.pooled.separated_terms])
        return list(table.index[is_main] if is_main.any() else table.index)

    def rank_terms(self, column_name: str) -> list[str]:
        """Sort the main terms by p-value, with those that contain `column_name` first."""
        p_values = self.pooled.table["p_value"].fillna(1)
        return sorted(self.main_terms, key=lambda term: (column_name not in term, p_values[term]))

    def build_forest_data(self, terms: Sequence[str] | None = None) -> ForestData:
        """`terms` defaults to the main terms with the largest fraction of missing information."""
        if terms is None:
            largest_fmi = self.pooled.table.loc[self.main_terms, "fmi"].nlargest(MAX_FOREST_PANELS)
            terms = [term for term in self.main_terms if term in largest_fmi.index]
        records = [
            {"label": self.pooled.labels[term], "method": label, "rows": fit.row_count}
            | fit.table.loc[term, ["estimate", "ci_low", "ci_high", "within", "between"]].to_dict()
            for term in terms
            for label, fit in self.fits.items()
            if term in fit.table.index and term not in fit.separated_terms
        ]
        return ForestData(pd.DataFrame(records), self.pooled.ratio_name)


def _explain_identical_datasets(pooled: PooledResult) -> PooledResult:
    """Identical estimates need no caution if the analysis reads only complete columns."""
    if IDENTICAL_DATASETS_CAUTION not in pooled.cautions:
        return pooled
    cautions = tuple(caution for caution in pooled.cautions if caution != IDENTICAL_DATASETS_CAUTION)
    return replace(pooled, cautions=cautions, notes=(*pooled.notes, "No value in this analysis was imputed."))


def compare_pooled_results(
    analysis: Analysis, results: Mapping[str, Imputation], selected_label: str
) -> PooledComparison:
    """Pool `analysis` on each of `results`, which are imputations of one table, by label."""
    selected_result = results[selected_label]
    result = selected_result.for_analysis(analysis)
    pooled = result.analyse(analysis)
    if not result.methods.keys() & set(result.schema.get_names(analysis.get_columns(result.schema))):
        pooled = _explain_identical_datasets(pooled)

    def fit_label(label: str) -> PooledResult:
        if label == COMPLETE_CASE_LABEL:
            fit = pooled.complete_cases or fit_complete_cases(result.table, analysis)
        else:
            fit = pooled if label == selected_label else results[label].analyse(analysis)
        return check_references(fit, pooled)

    fits, failures = {}, {}
    for label in dict.fromkeys([COMPLETE_CASE_LABEL, selected_label, *results]):
        try:
            fits[label] = fit_label(label)
        except GaplensError as error:
            failures[label] = str(error)

    schema, missing_mask = result.schema, result.table.missing
    missing_counts = {
        schema.names[column]: missing_count
        for column in analysis.get_columns(schema)
        if (missing_count := int(missing_mask[:, column].sum()))
    }
    count_warning = check_imputation_count(result, pooled)
    if count_warning and result.is_imported:  # only the program that made the file can add datasets
        count_warning = replace(count_warning, remedy_label=None, remedy_recipe=None)
    return PooledComparison(
        analysis=analysis,
        pooled=pooled,
        recipe=result.recipe,
        row_count=len(missing_mask),
        missing_counts=missing_counts,
        fits=fits,
        failures=failures,
        warnings=tuple(check_congeniality(result, analysis)),
        imputation_count_warning=count_warning,
        compatible_result=None if result.recipe == selected_result.recipe else result,
    )
