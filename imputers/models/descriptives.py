"""Means and proportions, overall and by group, with the differences between groups and their tests."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Vector
from imputers.data.dataframe import make_unique_names
from imputers.errors import InvalidParameterError
from imputers.formatting import format_names
from imputers.models.grouping import OVERALL_GROUP, Grouping
from imputers.models.pooling import (
    Analysis,
    CompleteCases,
    Estimate,
    ImputedDatasets,
    PooledResult,
    PoolingError,
    convert_to_names,
    describe_excluded_rows,
    fit_and_pool,
)
from imputers.models.standard_errors import StandardErrors, select_errors
from imputers.numerics.rubin import FTest, compute_d1_test, compute_d2_test
from imputers.schema import Schema

MAX_LEVELS = 100
MIN_EXPECTED_COUNT = 5
MIN_VARIANCE = 1e-20
"""A proportion with less variance is 0 or 1, but for rounding."""


@dataclass(frozen=True)
class Descriptives(Analysis):
    """Means of numeric columns and proportions of categorical ones.

    The result's table has extra columns: `variable`, `row` and `group` locate each estimate in a
    cross-tabulation, `share` marks proportions, `n` is the number of rows behind it, `group_n` that of its
    group, and `sd` accompanies a mean. `count` is the unweighted number of rows at a level; for a number it
    is `n`, or the rows at the higher value if there are only two values.

    Parameters
    ----------
    variables : str or tuple of str
        The columns to describe.
    by : str, optional
        The grouping column. Each group is compared with the first.
    robust, where, weighted
        As for `Regression`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Descriptives, impute
    >>> frame = pd.DataFrame({"arm": [*"abababab"], "y": [2.1, 3.9, None, 8.2, 9.8, None, 14.1, 16]})
    >>> impute(frame, m=3).analyse(Descriptives(("y",), by="arm")).table.index.tolist()
    ['y', 'y | arm = a', 'y | arm = b', 'y | arm = b vs a']
    """

    variables: str | Sequence[str]
    by: str | None = None
    _: KW_ONLY
    robust: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", convert_to_names(self.variables, "variables"))

    def get_model_columns(self, schema: Schema) -> tuple[int, ...]:
        return tuple(schema.get_indices([*self.variables, *([] if self.by is None else [self.by])]).tolist())

    def pool_datasets(self, datasets: ImputedDatasets) -> PooledResult:
        names = [name for name in dict.fromkeys(self.variables) if name != self.by]
        if not names:
            raise InvalidParameterError(
                "Name at least one column to describe, other than the grouping column."
            )
        schema = datasets.schema
        group_columns = [] if self.by is None else [schema.get_index(self.by)]
        errors = select_errors(
            datasets, weighted=self.weighted, robust=self.robust, fixed_columns=group_columns
        )
        datasets = errors.select_rows(datasets)
        grouping = None if self.by is None else Grouping.from_datasets(datasets, self.by)
        shared_columns = [*group_columns, *errors.required_columns]
        grouped_cases = list(datasets.iter_complete_cases(shared_columns))
        grouped_row_counts = [cases.row_count for cases in grouped_cases]
        group_sizes = [np.mean(grouped_row_counts)]
        if grouping:
            group_sizes += [
                np.mean(
                    [
                        np.count_nonzero(cases.get_column(grouping.column_index) == value)
                        for cases in grouped_cases
                    ]
                )
                for value in grouping.values
            ]
        notes = list(datasets.describe_incomplete_rows(shared_columns, grouped_row_counts))

        summaries = {name: _ColumnSummary(datasets, name, grouping, errors) for name in names}
        tests, cautions = {}, []
        for name, summary in summaries.items():
            reason = f"'{name}' is empty, from its figures only"
            notes += describe_excluded_rows(grouped_row_counts, summary.row_counts, reason)
        if grouping:
            tests = {name: summary.compute_group_test() for name, summary in summaries.items()}
            if sparse_names := [name for name, summary in summaries.items() if summary.has_sparse_counts()]:
                cautions.append(
                    f"Some expected counts of {format_names(sparse_names)} are under {MIN_EXPECTED_COUNT}, "
                    "so the chi-square test is only approximate. Merge rare levels."
                )
        table = pd.concat([summary.build_table(group_sizes) for summary in summaries.values()])
        table.index = pd.Index(make_unique_names(table.index), name="term")
        title = "Means and proportions" + ("" if self.by is None else f" by {self.by}")
        options_clause = f", with {errors.description}," if errors.description else ""
        result = PooledResult(
            title=title,
            description=f"{title}{options_clause} were estimated in each imputed dataset",
            chi_square_tests=tuple(name for name in tests if summaries[name].uses_chi_square_test),
            table=table,
            m=datasets.m,
            row_count=max(min(summary.row_counts) for summary in summaries.values()),
            tests=tests,
            references={grouping.name: grouping.level_labels[0]} if grouping else {},
            labels={term: term for term in table.index},
            notes=tuple(notes),
            cautions=tuple(cautions),
        )
        return errors.annotate_result(result, datasets, shared_columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class _GroupMoments(Estimate):
    """One dataset's means, then the difference of each later group from the first.

    In the arrays below, group 0 is all rows together, and a numeric column has one level.
    """

    sizes: Vector
    """Of shape (groups,)."""
    means: Matrix
    """Of shape (groups, levels), as are the next three."""
    counts: Matrix
    sample_variances: Matrix
    squared_errors: Matrix
    difference_covariance: Matrix | None = None
    """Only robust standard errors give it."""


class _ColumnSummary:
    """The pooled moments of one column. The stacked arrays have the dataset as their first axis."""

    def __init__(
        self, datasets: ImputedDatasets, name: str, grouping: Grouping | None, errors: StandardErrors
    ) -> None:
        schema = datasets.schema
        self._name = name
        self._column_index = index = schema.get_index(name)
        self._grouping, self._errors = grouping, errors
        self._is_proportion = bool(schema.is_categorical[index])
        if not (self._is_proportion or schema.is_numeric[index]):
            raise InvalidParameterError(
                f"'{name}' is of kind {schema.get_kind(index)}. Only numbers and categories can be described."
            )
        self._levels, self._row_labels = np.zeros(1), [name]
        if self._is_proportion:
            self._levels = datasets.collect_values(index, MAX_LEVELS)
            self._row_labels = [f"{name}: {schema.describe_value(index, level)}" for level in self._levels]
        self._group_labels = [OVERALL_GROUP]
        if grouping:
            self._group_labels += [*grouping.group_labels, *grouping.difference_labels]
        self._terms = [
            row if group == OVERALL_GROUP else f"{row} | {group}"
            for group in self._group_labels
            for row in self._row_labels
        ]

        required_columns = [index, grouping.column_index] if grouping else [index]
        if errors.is_model_based:
            self._pooled = fit_and_pool(datasets, required_columns, self._compute_moments, self._compute_df)
        else:
            required_columns += errors.required_columns
            self._pooled = fit_and_pool(datasets, required_columns, self._linearise_moments)
        self.uses_chi_square_test = self._is_proportion and errors.is_model_based

        self.row_counts = self._pooled.row_counts
        self._sizes = np.array([moments.sizes for moments in self._pooled.estimates])
        self._means = np.array([moments.means for moments in self._pooled.estimates])

    def _compute_moments(self, cases: CompleteCases) -> _GroupMoments:
        column = cases.get_column(self._column_index)
        samples = [column]
        if self._grouping:
            group_column = cases.get_column(self._grouping.column_index)
            samples += [column[group_column == value] for value in self._grouping.values]
        sizes = np.array([len(sample) for sample in samples], dtype=float)
        means, variances = np.full((2, len(samples), len(self._levels)), np.nan)
        for group, sample in enumerate(samples):
            if not len(sample):
                continue
            if self._is_proportion:
                means[group] = np.bincount(
                    self._levels.searchsorted(sample), minlength=len(self._levels)
                ) / len(sample)
                variances[group] = means[group] * (1 - means[group])
            else:
                means[group] = sample.mean()
                variances[group] = sample.var(ddof=1) if len(sample) > 1 else np.nan
        squared_errors = variances / np.maximum(sizes, 1)[:, None]
        return _GroupMoments(
            self._terms,
            np.concatenate([means, means[2:] - means[1:2]]).ravel(),
            np.concatenate([squared_errors, squared_errors[2:] + squared_errors[1:2]]).ravel(),
            sizes=sizes,
            means=means,
            counts=self._count_rows(samples),
            sample_variances=variances,
            squared_errors=squared_errors,
        )

    def _count_rows(self, samples: Sequence[Vector]) -> Matrix:
        """Return the table's `count` for each sample. The first sample has all rows."""
        if self._is_proportion:
            codes = map(self._levels.searchsorted, samples)
            return np.array(
                [np.bincount(sample_codes, minlength=len(self._levels)) for sample_codes in codes], float
            )
        low, high = samples[0].min(initial=np.inf), samples[0].max(initial=-np.inf)
        is_binary = ((samples[0] == low) | (samples[0] == high)).all()
        return np.array(
            [[np.count_nonzero(sample == high) if is_binary else len(sample)] for sample in samples], float
        )

    def _linearise_moments(self, cases: CompleteCases) -> _GroupMoments:
        """Return weighted moments, with the covariance that the rows' influence gives."""
        if cases.row_count < 2:
            raise PoolingError(f"'{self._name}' must have at least 2 values; got {cases.row_count}.")
        column = cases.get_column(self._column_index)[:, None]
        values = (column == self._levels).astype(float) if self._is_proportion else column
        memberships = np.ones((1, cases.row_count), dtype=bool)
        if self._grouping:
            group_column = cases.get_column(self._grouping.column_index)
            memberships = np.vstack([memberships, self._grouping.values[:, None] == group_column])
        sizes = memberships.sum(axis=1).astype(float)
        weights = memberships * self._errors.get_weights(cases)
        shares = weights / np.where(sizes, weights.sum(axis=1), 1)[:, None]
        means = shares @ values
        deviations = values - means[:, None]
        influence = shares[:, :, None] * deviations
        variances = (influence * deviations).sum(axis=1) * (sizes / np.maximum(sizes - 1, 1))[:, None]
        influence = np.concatenate([influence, influence[2:] - influence[1:2]])
        covariance, df = self._errors.estimate_covariance(np.hstack(list(influence)), cases.row_mask)

        rows = np.flatnonzero(cases.row_mask)
        group_df = np.array(
            [
                min(df, self._errors.count_domain_df(np.bincount(rows, membership, len(cases.row_mask)) > 0))
                for membership in memberships
            ],
            dtype=float,
        )
        # A group within one cluster shows no variation between clusters.
        means[sizes == 0], variances[sizes < 2], group_df[group_df < 1] = np.nan, np.nan, np.nan
        term_df = np.append(group_df, np.minimum(group_df[2:] + group_df[1:2], df)).repeat(len(self._levels))
        term_variances = np.where(np.isnan(term_df), np.nan, covariance.diagonal())
        return _GroupMoments(
            self._terms,
            np.concatenate([means, means[2:] - means[1:2]]).ravel(),
            term_variances,
            term_df,
            sizes=sizes,
            means=means,
            counts=self._count_rows([column[membership, 0] for membership in memberships]),
            sample_variances=variances,
            squared_errors=term_variances[: means.size].reshape(means.shape),
            difference_covariance=covariance[means.size :, means.size :],
        )

    def _compute_group_df(self, estimates: Sequence[_GroupMoments]) -> Vector:
        mean_sizes = np.mean([moments.sizes for moments in estimates], axis=0)
        return np.full(len(mean_sizes), np.inf) if self._is_proportion else np.maximum(mean_sizes - 1, 1)

    def _compute_df(self, estimates: Sequence[_GroupMoments]) -> Vector:
        """The complete-data df of each term; for a difference, Welch and Satterthwaite's."""
        squared_errors = np.mean([moments.squared_errors for moments in estimates], axis=0)
        group_df = np.broadcast_to(self._compute_group_df(estimates)[:, None], squared_errors.shape)
        reference, others = squared_errors[1:2], squared_errors[2:]
        with np.errstate(divide="ignore", invalid="ignore"):
            difference_df = (reference + others) ** 2 / (
                reference**2 / group_df[1:2] + others**2 / group_df[2:]
            )
        return np.concatenate([group_df, np.nan_to_num(difference_df, nan=np.inf, posinf=np.inf)]).ravel()

    def build_table(self, group_sizes: Sequence[np.floating]) -> pd.DataFrame:
        table = self._pooled.build_table()
        level_count = len(self._levels)
        is_mean = np.arange(len(table)) < self._means[0].size
        sizes, total_sizes, counts, standard_deviations = np.full((4, len(table)), np.nan)
        counts[is_mean] = np.mean([moments.counts for moments in self._pooled.estimates], axis=0).ravel()
        total_sizes[is_mean] = np.repeat(group_sizes, level_count)
        sizes[is_mean] = np.repeat(self._sizes.mean(axis=0), level_count)
        table.loc[is_mean, "p_value"] = np.nan
        if self._is_proportion:
            table.loc[is_mean, ["ci_low", "ci_high"]] = _compute_wilson_interval(
                table[is_mean], self._pooled.rubin.critical_value[is_mean], sizes[is_mean]
            )
        else:
            variances = np.mean([moments.sample_variances for moments in self._pooled.estimates], axis=0)
            standard_deviations[is_mean] = np.sqrt(variances).ravel()
        return table.assign(
            variable=self._name,
            row=self._row_labels * len(self._group_labels),
            group=[group for group in self._group_labels for _ in range(level_count)],
            share=self._is_proportion,
            n=sizes,
            group_n=total_sizes,
            sd=standard_deviations,
            count=counts,
        )

    def compute_group_test(self) -> FTest:
        """Test whether the groups differ: Pearson's chi-square for a category, Welch's test for a number."""
        if not self._errors.is_model_based:
            return self._compute_adjusted_wald_test()
        groups, test_df = self._select_tested_groups()
        if test_df < 1:
            return FTest(np.nan, 0, np.nan)
        if self._is_proportion:
            observed, expected = self._compute_cell_counts(groups)
            chi_squares = ((observed - expected) ** 2 / np.where(expected, expected, 1)).sum(axis=(1, 2))
            return compute_d2_test(chi_squares, test_df)
        # Welch (1951), Biometrika 38, 330-336.
        estimates = self._pooled.estimates
        means = self._means[:, groups, 0]
        squared_errors = np.array([moments.squared_errors[groups, 0] for moments in estimates])
        covariances = squared_errors[:, 1:, None] * np.eye(test_df) + squared_errors[:, :1, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            weights = 1 / squared_errors.mean(axis=0)
            weight_variances = (1 - weights / weights.sum()) ** 2 / self._compute_group_df(estimates)[groups]
        correction = float(weight_variances.sum() / (test_df * (test_df + 2)))
        inflation = 1 + 2 * (test_df - 1) * correction
        return compute_d1_test(means[:, 1:] - means[:, :1], inflation * covariances, 1 / (3 * correction))

    def _compute_adjusted_wald_test(self) -> FTest:
        """Korn & Graubard (1990), The American Statistician 44(4), 270-276."""
        estimates, differences = self._pooled.estimates, slice(self._means[0].size, None)
        values = np.array([moments.values[differences] for moments in estimates])
        # Proportions sum to 1, so the first level is redundant.
        is_tested = np.arange(values.shape[1]) % len(self._levels) >= self._is_proportion
        test_df, design_df = (
            int(is_tested.sum()),
            float(np.asarray(self._pooled.df_complete)[differences].min()),
        )
        residual_df = design_df - test_df + 1
        if not (test_df and residual_df > 0):
            return FTest(np.nan, test_df, np.nan)
        covariances = np.array([moments.difference_covariance for moments in estimates])
        covariances = covariances[:, is_tested][:, :, is_tested] * (design_df / residual_df)
        return compute_d1_test(values[:, is_tested], covariances, residual_df)

    def has_sparse_counts(self) -> bool:
        groups, test_df = self._select_tested_groups()
        if not self.uses_chi_square_test or test_df < 1:
            return False
        _, expected = self._compute_cell_counts(groups)
        return bool(expected.mean(axis=0).min() < MIN_EXPECTED_COUNT)

    def _select_tested_groups(self) -> tuple[Index, int]:
        """Return the groups that have enough rows in every dataset, and the numerator df of their test."""
        min_size = 1 if self._is_proportion else 2
        groups = np.flatnonzero(self._sizes[:, 1:].min(axis=0) >= min_size) + 1
        return groups, (len(groups) - 1) * (len(self._levels) - 1 if self._is_proportion else 1)

    def _compute_cell_counts(self, groups: Index) -> tuple[Matrix, Matrix]:
        """Return the observed and expected counts, of shape (datasets, groups, levels)."""
        sizes = self._sizes[:, groups, None]
        observed = sizes * self._means[:, groups]
        return observed, sizes * observed.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)


def _compute_wilson_interval(table: pd.DataFrame, critical_values: Vector, sizes: Vector) -> Matrix:
    """Limits in [0, 1], shape (k, 2): Lott & Reiter (2020), The American Statistician 74(2), 109-115."""
    proportions, std_errors, within = table[["estimate", "std_error", "within"]].to_numpy().T
    variance_ratios = np.divide(std_errors**2, within, out=np.ones_like(within), where=within > MIN_VARIANCE)
    # The reciprocal of the effective sample size, which is the row count if the rows are independent.
    unit_variances = np.divide(
        within, proportions * (1 - proportions), out=1 / np.maximum(sizes, 1), where=within > MIN_VARIANCE
    )
    shrinkage = critical_values**2 * unit_variances * variance_ratios
    centres = proportions + shrinkage / 2
    margins = np.sqrt(shrinkage * proportions * (1 - proportions) + shrinkage**2 / 4)
    return np.column_stack([centres - margins, centres + margins]) / (1 + shrinkage)[:, None]
