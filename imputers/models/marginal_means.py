"""Marginal means of a regression, their contrasts, and the type III tests of its terms.

Searle, Speed & Milliken (1980), The American Statistician 34(4), 216-221.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.special import stdtrit
lazy from scipy.stats import studentized_range
lazy from statsmodels.stats.libqsturng import qsturng
lazy from statsmodels.stats.multitest import multipletests

from imputers.arrays import Matrix, Vector
from imputers.data.dataframe import make_unique_names
from imputers.errors import InvalidParameterError
from imputers.expressions.tokenizer import add_backticks
from imputers.formatting import format_list, format_names
from imputers.models.cell_counts import CellCounts
from imputers.models.formula import parse_formula
from imputers.models.grouping import MAX_GROUPS, Grouping
from imputers.models.model_matrix import Factor
from imputers.models.pooling import (
    RATIO_COLUMNS,
    Analysis,
    CompleteCases,
    Estimate,
    ImputedDatasets,
    PooledEstimates,
    PooledResult,
    PoolingError,
    convert_to_names,
    get_mean_df,
)
from imputers.models.regression import Regression
from imputers.models.regression_models import MODELS
from imputers.models.regression_models.base import RegressionEstimate
from imputers.models.regression_models.glm import GeneralisedLinearModel
from imputers.schema import Schema

ADJUSTMENTS = {"tukey": "Tukey's", "holm": "Holm's", "bonferroni": "Bonferroni's", "none": None}
MARGINAL_MEAN_FAMILIES = tuple(
    name for name, model in MODELS.items() if issubclass(model, GeneralisedLinearModel)
)
MAX_CONTRASTS = 500
ALPHA = 0.05
SEARLE_1980 = "Searle, Speed & Milliken (1980), The American Statistician 34(4), 216-221."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarginalMeansResult(PooledResult):
    """`table` has the means and then the contrasts, on the scale of the link; `tests` is the ANOVA table.

    With a link, the ratio columns hold each mean on the outcome's scale, and each contrast as a ratio.
    """

    mean_count: int
    mean_name: str

    @property
    def means(self) -> pd.DataFrame:
        return self.table.iloc[: self.mean_count]

    @property
    def contrasts(self) -> pd.DataFrame:
        """The pairwise differences. `p_adjusted` and the intervals allow for their number."""
        return self.table.iloc[self.mean_count :]


@dataclass(frozen=True)
class MarginalMeans(Analysis):
    """The adjusted mean of each group, with covariates at their means and other categories weighted equally.

    Parameters
    ----------
    formula : str
        As for `Regression`; it may have random effects.
    by : str or tuple of str
        The predictor whose levels are compared. With several, the first is compared within each combination
        of the others. If the first is a number, it enters as a category; write ``I(dose)`` to keep a slope.
    family : {"gaussian", "binomial", "poisson", "negative_binomial"}
    adjustment : {"tukey", "holm", "bonferroni", "none"}
        How the p-values and intervals of the pairwise contrasts allow for their number.
    robust, cluster, where, weighted
        As for `Regression`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import MarginalMeans, impute
    >>> frame = pd.DataFrame({"arm": [*"abababab"], "y": [2.1, 3.9, None, 8.2, 9.8, None, 14.1, 16]})
    >>> impute(frame, m=3).analyse(MarginalMeans("y ~ arm", by="arm")).table.index.tolist()
    ['arm = a', 'arm = b', 'arm = b vs a']
    """

    formula: str
    by: str | Sequence[str]
    family: str = "gaussian"
    adjustment: str = "tukey"
    _: KW_ONLY
    robust: bool | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", convert_to_names(self.by, "by"))
        object.__setattr__(self, "family", self.regression.family)
        if self.family not in MARGINAL_MEAN_FAMILIES:
            raise InvalidParameterError(
                f"Marginal means need one of the families {format_names(MARGINAL_MEAN_FAMILIES)}; got "
                f"'{self.family}'."
            )
        if self.adjustment not in ADJUSTMENTS:
            raise InvalidParameterError(
                f"`adjustment` must be one of {format_names(ADJUSTMENTS)}; got '{self.adjustment}'."
            )

    @property
    def regression(self) -> Regression:
        return Regression(
            self.formula, self.family, self.robust, self.cluster, where=self.where, weighted=self.weighted
        )

    def get_model_columns(self, schema: Schema) -> tuple[int, ...]:
        variables = parse_formula(self.formula, schema).variables
        predictors = dict.fromkeys(
            schema.names[index] for variable in variables for index in variable.columns
        )
        if not self.by or not set(self.by) <= predictors.keys() or len(set(self.by)) < len(self.by):
            raise InvalidParameterError(
                f"`by` must name distinct predictors of the formula ({format_names(predictors)}); got "
                f"{format_names(self.by) or 'none'}."
            )
        return self.regression.get_model_columns(schema)

    def pool_datasets(self, datasets: ImputedDatasets) -> MarginalMeansResult:
        self.get_model_columns(datasets.schema)
        regression, notes = self.regression, []
        if self._compares_number(datasets):
            regression = replace(regression, formula=f"{self.formula} + C({add_backticks(self.by[0])})")
            notes.append(f"The values of '{self.by[0]}' are treated as categories.")
        model = regression.resolve_model(datasets)
        assert isinstance(model, GeneralisedLinearModel)  # `__post_init__` checks the family
        row_masks = [cases.row_mask for cases in model.datasets.iter_complete_cases(model.required_columns)]
        datasets = model.datasets.select_rows(row_masks)
        layout = _Layout([Grouping.from_datasets(datasets, name) for name in self.by])
        fits = model.pool_fits()
        regression_result = regression.build_result(model, fits)

        mean_estimates, term_estimates = [], []
        for cases, fit in zip(datasets.iter_complete_cases(()), fits.estimates, strict=True):
            grid = _ReferenceGrid(model, cases)
            weights = layout.combinations @ np.array([grid.build_mean_row(cell) for cell in layout.cells])
            mean_estimates.append(_combine_coefficients(fit, weights, layout.terms))
            term_estimates.append(_combine_coefficients(fit, grid.build_effect_rows(), fit.names))
        pooled_terms = PooledEstimates(term_estimates, get_mean_df(term_estimates))
        table = PooledEstimates(mean_estimates, get_mean_df(mean_estimates)).build_table()

        is_mean = np.arange(len(table)) < len(layout.cells)
        table.loc[is_mean, "p_value"] = table["p_adjusted"] = np.nan
        table.loc[~is_mean, "p_adjusted"] = self._adjust_p_values(table[~is_mean], layout.level_count)
        if layout.level_count > 2 and self.adjustment != "none":
            contrasts = table[~is_mean]
            margins = contrasts["std_error"] * self._compute_critical_values(contrasts, layout.level_count)
            table.loc[~is_mean, "ci_low"] = contrasts["estimate"] - margins
            table.loc[~is_mean, "ci_high"] = contrasts["estimate"] + margins
        if model.ratio_name:
            limits = table[["estimate", "ci_low", "ci_high"]].to_numpy()
            with np.errstate(over="ignore"):
                table[RATIO_COLUMNS] = np.where(
                    is_mean[:, None], model.family.compute_mean(limits), np.exp(limits)
                )
        is_separated = weights[:, np.isin(list(model.labels), regression_result.separated_terms)].any(axis=1)
        by_label = format_list(self.by)
        result = replace(
            regression_result,
            title=f"Marginal means of {model.outcome_label} by {by_label}",
            description=f"{regression_result.description} and gave the marginal means by {by_label}",
            table=table,
            tests={
                name: pooled_terms.compute_joint_test(mask)
                for name, mask in model.get_term_masks().items()
                if name != "Intercept"
            },
            labels={term: term for term in layout.terms},
            references={},
            cell_counts=tuple(map(layout.map_cell_counts, regression_result.cell_counts)),
            separated_terms=tuple(table.index[is_separated]),
            sources=(*regression_result.sources, SEARLE_1980),
            notes=(*regression_result.notes, *notes, *self._describe_grid(model, layout)),
        )
        return MarginalMeansResult(**vars(result), mean_count=len(layout.cells), mean_name=model.mean_name)

    def _compares_number(self, datasets: ImputedDatasets) -> bool:
        """Whether the compared groups are numeric codes, whose means one slope would force onto a line."""
        formula, column = parse_formula(self.formula, datasets.schema), datasets.schema.get_index(self.by[0])
        variables = [variable for variable in formula.variables if column in variable.columns]
        is_plain_slope = all(variable.is_raw_column and not variable.is_categorical for variable in variables)
        has_random_slope = any(column in variable.columns for variable in formula.random_variables)
        return (
            is_plain_slope and not has_random_slope and len(datasets.collect_values(column, MAX_GROUPS)) > 2
        )

    def _adjust_p_values(self, contrasts: pd.DataFrame, level_count: int) -> Vector:
        """Adjust within each set of pairwise contrasts."""
        p_values = contrasts["p_value"].to_numpy()
        if level_count == 2 or self.adjustment == "none":
            return p_values
        if self.adjustment == "tukey":
            ranges = np.sqrt(2) * (contrasts["estimate"] / contrasts["std_error"]).abs()
            return np.maximum(studentized_range.sf(ranges, level_count, contrasts["df"]), p_values)
        families = p_values.reshape(-1, level_count * (level_count - 1) // 2)
        return np.concatenate([multipletests(family, method=self.adjustment)[1] for family in families])

    def _compute_critical_values(self, contrasts: pd.DataFrame, level_count: int) -> Vector:
        """Return multipliers for simultaneous intervals. Holm's test has none, so it takes Bonferroni's."""
        dfs = contrasts["df"].to_numpy()
        if self.adjustment == "tukey":
            # The tabulated quantile is within 0.1% of SciPy's, which takes 0.1 s for each contrast.
            return np.array([qsturng(1 - ALPHA, level_count, np.fmax(df, 1.0)) for df in dfs]) / np.sqrt(2)
        return stdtrit(dfs, 1 - ALPHA / (level_count * (level_count - 1)))

    def _describe_grid(self, model: GeneralisedLinearModel, layout: _Layout) -> list[str]:
        notes = []
        if any(set(variable.columns) - layout.cells[0].keys() for variable in model.formula.variables):
            notes.append("Other predictors are at their means, or averaged equally over their levels.")
        if model.formula.offsets:
            notes.append("The offset is 0.")
        if layout.level_count > 2 and (adjustment := ADJUSTMENTS[self.adjustment]):
            intervals = ", and their intervals Bonferroni's" if self.adjustment == "holm" else ""
            subject = "p-values" if intervals else "p-values and intervals"
            notes.append(f"The contrasts' {subject} have {adjustment} adjustment{intervals}.")
        return notes


class _Layout:
    """The cells whose means are estimated, and the pairs that are compared."""

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        compared, *others = groupings
        self.level_count = len(compared.values)
        pairs = list(combinations(range(self.level_count), 2))
        block_count = int(np.prod([len(grouping.values) for grouping in others]))
        if len(pairs) * block_count > MAX_CONTRASTS:
            raise PoolingError(
                f"`by` gives {len(pairs) * block_count:,} contrasts; the maximum is {MAX_CONTRASTS}. Use "
                "fewer columns, or merge levels."
            )
        columns = [grouping.column_index for grouping in (*others, compared)]
        self.cells = [
            dict(zip(columns, values, strict=True))
            for values in product(*(grouping.values for grouping in (*others, compared)))
        ]
        identity = np.eye(self.level_count)
        differences = np.array([identity[second] - identity[first] for first, second in pairs])
        self.combinations = np.vstack([np.eye(len(self.cells)), np.kron(np.eye(block_count), differences)])
        """The weight of each cell in each of `terms`."""
        suffixes = [
            " | " + ", ".join(labels) if labels else ""
            for labels in product(*(grouping.group_labels for grouping in others))
        ]
        pair_labels = [
            f"{compared.group_labels[second]} vs {compared.level_labels[first]}" for first, second in pairs
        ]
        self.terms = list(
            make_unique_names(
                label + suffix
                for labels in (compared.group_labels, pair_labels)
                for suffix in suffixes
                for label in labels
            )
        )

    def map_cell_counts(self, partition: CellCounts) -> CellCounts:
        """Replace the coefficients of each cell with the means and contrasts that select the cell."""
        cell_count = len(partition.counts)
        if not partition.levels:
            return replace(partition, terms=[self.terms] * cell_count)
        # A mean that averages over another predictor's levels describes none of them alone.
        is_selected = np.zeros((len(self.cells), cell_count), dtype=bool)
        if all(self.cells[0].keys() >= set(variable.columns) for variable in partition.levels):
            by_values = pd.DataFrame(self.cells)
            masks = [
                variable.evaluate(lambda index: by_values[index].to_numpy())[:, None] == values
                for variable, values in partition.levels.items()
            ]
            is_selected = np.all(masks, axis=0)
        is_dependent = (self.combinations != 0) @ is_selected
        return replace(partition, terms=[np.array(self.terms)[mask].tolist() for mask in is_dependent.T])


class _ReferenceGrid:
    """Averages the model matrix over a balanced grid of the predictors of one dataset."""

    def __init__(self, model: GeneralisedLinearModel, cases: CompleteCases) -> None:
        self._model, self._cases = model, cases
        self._weights = model.errors.get_weights(cases)
        self._typical_values: dict[int, Vector] = {}

    def _get_typical_values(self, column_index: int) -> Vector:
        """Return a number's mean; the levels of a category or of a column with two values."""
        if column_index not in self._typical_values:
            column = self._cases.get_column(column_index)
            values = pd.unique(column)
            is_discrete = len(values) <= 2 or self._model.schema.is_categorical[column_index]
            mean = np.array([self._weights @ column / len(column)])
            self._typical_values[column_index] = values if is_discrete else mean
        return self._typical_values[column_index]

    def _average_factor(self, factor: Factor, cell: Mapping[int, float]) -> float:
        variable, level = factor
        columns = variable.columns
        if level is not None:
            is_fixed = columns[0] in cell
            return float(cell[columns[0]] == level) if is_fixed else 1 / len(self._model.levels[variable])
        if variable.is_condition and not cell.keys() >= set(columns):
            return 0.5
        axes = np.meshgrid(
            *([cell[index]] if index in cell else self._get_typical_values(index) for index in columns)
        )
        return float(variable.evaluate(lambda index: axes[columns.index(index)].ravel()).mean())

    def build_mean_row(self, cell: Mapping[int, float]) -> Vector:
        """Return the weight of each coefficient in the mean at `cell`, which maps columns to values."""
        all_factors = self._model.matrix_spec.factors
        return np.array(
            [np.prod([self._average_factor(factor, cell) for factor in factors]) for factors in all_factors]
        )

    def build_effect_rows(self) -> Matrix:
        """Return each coefficient's effect averaged over the interactions that contain it, as weights."""
        factor_sets = list(map(frozenset, self._model.matrix_spec.factors))
        averages = {factor: self._average_factor(factor, {}) for factor in frozenset().union(*factor_sets)}
        return np.array(
            [
                [
                    np.prod([averages[factor] for factor in other - own]) if own <= other else 0
                    for other in factor_sets
                ]
                for own in factor_sets
            ]
        )


def _combine_coefficients(fit: RegressionEstimate, weights: Matrix, names: Sequence[str]) -> Estimate:
    covariance = weights @ fit.covariance @ weights.T
    return Estimate(names, weights @ fit.values, covariance, fit.compute_contrast_df(weights))
