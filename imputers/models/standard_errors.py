"""Standard errors that allow for how the rows were sampled: in clusters, in a survey, or over time.

Each estimator takes the rows' influence on the estimates, so it serves every model.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy import fft

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.structure import DesignType, RowStructure
from imputers.formatting import format_list, format_names
from imputers.models.fitting.likelihood import sum_by_group
from imputers.models.pooling import CompleteCases, ImputedDatasets, PooledResult, PoolingError
from imputers.schema import Schema

MIN_RELIABLE_CLUSTERS = 20
MIN_COSINE_COUNT = 3
MAX_SPECTRUM_BIAS = 0.05
"""The fraction by which autocorrelation may make the long-run variance too small."""
SIGNIFICANT_AUTOCORRELATION = 4.0
"""In standard errors under independence."""
LIANG_ZEGER_1986 = "Liang & Zeger (1986), Biometrika 73(1), 13-22."
BINDER_1983 = "Binder (1983), International Statistical Review 51(3), 279-292."
LAZARUS_2018 = "Lazarus, Lewis, Stock & Watson (2018), J. of Business & Economic Statistics 36(4), 541-559."


class StandardErrors(ABC):
    """How the rows are weighted, and how the covariance of estimates is estimated."""

    description: str | None = None
    """A noun phrase for the methods paragraph."""
    sources: tuple[str, ...] = ()
    required_columns: tuple[int, ...] = ()
    has_independent_rows = False
    is_model_based = False
    """Whether a model should use its own covariance and not `estimate_covariance`."""

    def get_weights(self, cases: CompleteCases) -> Vector:
        """Return the rows' sampling weights, scaled to mean 1."""
        return np.ones(cases.row_count)

    def select_rows(self, datasets: ImputedDatasets) -> ImputedDatasets:
        """Deselect the rows that represent nobody."""
        return datasets

    @abstractmethod
    def estimate_covariance(
        self, influence: Matrix, row_mask: Mask, coefficient_count: int = 1
    ) -> tuple[Matrix, float]:
        """Return the covariance and its degrees of freedom. `influence` has the rows of `row_mask`."""

    def count_domain_df(self, row_mask: Mask) -> float:
        """Return an upper bound of the degrees of freedom of an estimate from the rows of `row_mask`."""
        return int(np.count_nonzero(row_mask)) - 1

    @abstractmethod
    def describe_sample(self, row_mask: Mask) -> str:
        """Return the note that tells the reader which standard errors these are."""

    def iter_cautions(self, row_mask: Mask) -> Iterator[str]:
        return iter(())

    def annotate_result[R: PooledResult](
        self, pooled: R, datasets: ImputedDatasets, required_columns: Sequence[int]
    ) -> R:
        """Add to `pooled` the note, the cautions and the sources of these standard errors."""
        row_mask = next(datasets.iter_complete_cases(required_columns)).row_mask
        return replace(
            pooled,
            notes=(*pooled.notes, *filter(None, [self.describe_sample(row_mask)])),
            cautions=(*pooled.cautions, *self.iter_cautions(row_mask)),
            sources=tuple(dict.fromkeys([*pooled.sources, *self.sources])),
        )


class HeteroscedasticErrors(StandardErrors):
    """For independent rows: HC1 if `corrects_df`, else HC0."""

    description: str | None = "robust standard errors"
    has_independent_rows = True

    def __init__(self, *, corrects_df: bool = True) -> None:
        self._corrects_df = corrects_df

    def estimate_covariance(
        self, influence: Matrix, row_mask: Mask, coefficient_count: int = 1
    ) -> tuple[Matrix, float]:
        df = len(influence) - coefficient_count
        return influence.T @ influence * (len(influence) / df if self._corrects_df else 1), df

    def describe_sample(self, row_mask: Mask) -> str:
        return "Standard errors are robust to heteroscedasticity."


class ModelBasedErrors(HeteroscedasticErrors):
    description = None
    is_model_based = True

    def describe_sample(self, row_mask: Mask) -> str:
        return ""


class ClusterErrors(StandardErrors):
    """CR1, on the number of clusters minus 1."""

    sources = (LIANG_ZEGER_1986,)

    def __init__(self, name: str, clusters: Index, required_columns: tuple[int, ...] = ()) -> None:
        self._name, self._clusters, self.required_columns = name, clusters, required_columns
        self.description = f"standard errors robust to clustering by {name}"

    def estimate_covariance(
        self, influence: Matrix, row_mask: Mask, coefficient_count: int = 1
    ) -> tuple[Matrix, float]:
        df, clusters, row_count = self.count_domain_df(row_mask), self._clusters[row_mask], len(influence)
        if df < 1:
            raise PoolingError(f"`cluster` must have at least 2 values; '{self._name}' has only one.")
        totals = sum_by_group(influence, clusters, int(clusters.max()) + 1)
        return totals.T @ totals * ((df + 1) / df * (row_count - 1) / (row_count - coefficient_count)), df

    def count_domain_df(self, row_mask: Mask) -> float:
        return _count_distinct(self._clusters[row_mask]) - 1

    def describe_sample(self, row_mask: Mask) -> str:
        return f"Standard errors allow for {self.count_domain_df(row_mask) + 1:,} clusters of '{self._name}'."

    def iter_cautions(self, row_mask: Mask) -> Iterator[str]:
        if self.count_domain_df(row_mask) + 1 < MIN_RELIABLE_CLUSTERS:
            yield (
                f"With fewer than {MIN_RELIABLE_CLUSTERS} clusters, cluster-robust intervals tend to be too "
                "narrow."
            )


class SurveyErrors(StandardErrors):
    """Taylor linearisation, with primary sampling units (PSUs) drawn with replacement within strata.

    Rows outside the analysis stay in the design with no influence, as a subpopulation requires.
    """

    sources = (BINDER_1983,)

    def __init__(self, schema: Schema, structure: RowStructure, row_count: int) -> None:
        self._schema, self._structure = schema, structure
        self._psus = structure.cluster_codes[0] if structure.cluster_codes else np.arange(row_count)
        row_strata, self._stratum_values = pd.factorize(
            np.zeros(row_count) if structure.strata is None else structure.strata, use_na_sentinel=False
        )
        self._psu_strata = np.zeros(self._psus.max() + 1, np.intp)
        self._psu_strata[self._psus] = row_strata
        self._psu_counts = np.bincount(self._psu_strata, minlength=len(self._stratum_values))
        self.required_columns = () if structure.weight_column is None else (structure.weight_column,)
        roles = {
            "weights": structure.weight_column,
            "strata": structure.stratum_column,
            "primary sampling units": next(iter(structure.cluster_columns), None),
        }
        self._design = format_list(
            f"{role} '{schema.names[column]}'" for role, column in roles.items() if column is not None
        )
        self.description = f"the survey design ({self._design}) and standard errors by Taylor linearisation"

    def select_rows(self, datasets: ImputedDatasets) -> ImputedDatasets:
        column = self._structure.weight_column
        if column is None:
            return datasets
        all_weights = [datasets.get_column(column, index) for index in range(datasets.m)]
        if any((weights < 0).any() for weights in all_weights):
            raise PoolingError(
                f"The weight '{self._schema.names[column]}' has negative values. Declare them as "
                "missing-value codes, or remove the column's structure."
            )
        return datasets.select_rows([weights != 0 for weights in all_weights])

    def get_weights(self, cases: CompleteCases) -> Vector:
        if self._structure.weight_column is None:
            return super().get_weights(cases)
        weights = cases.get_column(self._structure.weight_column)
        return weights / weights.mean()

    def estimate_covariance(
        self, influence: Matrix, row_mask: Mask, coefficient_count: int = 1
    ) -> tuple[Matrix, float]:
        df, counts = self.count_domain_df(row_mask), self._psu_counts
        if df < 1:
            raise PoolingError(
                f"The survey design ({self._design}) has no degrees of freedom: each stratum has one primary "
                "sampling unit in the rows used. Merge strata in pairs, or remove the stratum's structure."
            )
        totals = sum_by_group(influence, self._psus[row_mask], len(self._psu_strata))
        means = sum_by_group(totals, self._psu_strata, len(counts)) / np.maximum(counts, 1)[:, None]
        # The influence sums to 0, so this centres a lone PSU at the mean of all PSUs.
        means[counts == 1] = 0
        deviations = totals - means[self._psu_strata]
        factors = counts / np.maximum(counts - 1, 1)
        return (deviations.T * factors[self._psu_strata]) @ deviations, df

    def _count_units(self, row_mask: Mask) -> tuple[int, int]:
        """Return the numbers of PSUs and of strata that have a row in `row_mask`."""
        psus = np.flatnonzero(np.bincount(self._psus[row_mask]))
        return len(psus), _count_distinct(self._psu_strata[psus])

    def count_domain_df(self, row_mask: Mask) -> float:
        psu_count, stratum_count = self._count_units(row_mask)
        return psu_count - stratum_count

    def describe_sample(self, row_mask: Mask) -> str:
        return (
            f"Estimates and standard errors allow for the survey's {self._design}, on "
            f"{self.count_domain_df(row_mask):,} design degrees of freedom."
        )

    def iter_cautions(self, row_mask: Mask) -> Iterator[str]:
        column = self._structure.stratum_column
        lone_values = self._stratum_values[self._psu_counts == 1]
        if column is not None and len(lone_values):
            labels = (
                "empty" if np.isnan(value) else self._schema.format_value(column, value)
                for value in lone_values
            )
            yield (
                f"Only one primary sampling unit is in the stratum {format_names(labels)} of "
                f"'{self._schema.names[column]}', so its variance cannot be estimated. It was compared with "
                "the mean of all units, which is conservative. Merge it with a similar stratum."
            )


class AutocorrelationErrors(StandardErrors):
    """The equal-weighted cosine estimator of the long-run variance, on as many df as it has cosines.

    Rows at one time are summed first, so that they may be correlated too.
    """

    sources = (LAZARUS_2018,)

    def __init__(self, name: str, times: Vector) -> None:
        self._name = name
        # A row with no time is a period of its own, after the others.
        self._periods = np.unique(times, return_inverse=True, equal_nan=False)[1]
        self.description = f"standard errors robust to autocorrelation over {name}"

    def estimate_covariance(
        self, influence: Matrix, row_mask: Mask, coefficient_count: int = 1
    ) -> tuple[Matrix, float]:
        periods = self._periods[row_mask]
        has_rows = np.bincount(periods) > 0
        totals = sum_by_group(influence, periods, len(has_rows))[has_rows]
        if len(totals) < 2:
            raise PoolingError(f"Standard errors need at least 2 values of '{self._name}'; got 1.")
        cosine_count = _choose_cosine_count(totals)
        projections = fft.dct(totals, axis=0, norm="ortho")[1 : cosine_count + 1]
        return projections.T @ projections * (len(totals) / cosine_count), cosine_count

    def describe_sample(self, row_mask: Mask) -> str:
        return f"Standard errors allow for autocorrelation over '{self._name}'."


def _choose_cosine_count(totals: Matrix) -> int:
    """Lazarus et al.'s 0.4 T^(2/3), or fewer if an AR(1) as persistent as a column would bias that."""
    period_count = len(totals)
    square_sums = np.maximum((totals**2).sum(axis=0), np.finfo(float).tiny)
    persistence, lag = 0.0, 1
    # Longer lags reveal a slow component that noise hides at lag 1.
    while lag <= period_count // 4:
        autocorrelation = float(((totals[lag:] * totals[:-lag]).sum(axis=0) / square_sums).max())
        if autocorrelation * np.sqrt(period_count) < SIGNIFICANT_AUTOCORRELATION:
            break
        persistence, lag = max(persistence, autocorrelation ** (1 / lag)), 2 * lag
    count = 0.4 * period_count ** (2 / 3)
    if persistence:
        # Up to the frequency w, an AR(1) spectrum falls by rho w^2 / (3 (1 - rho)^2) on average.
        max_frequency = (1 - persistence) * np.sqrt(3 * MAX_SPECTRUM_BIAS / persistence)
        count = min(count, max_frequency * period_count / np.pi)
    return min(max(int(count), MIN_COSINE_COUNT), period_count - 1)


def _count_distinct(codes: Index) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _read_structure(datasets: ImputedDatasets, cluster_column: int | None, weighted: bool) -> RowStructure:
    """Return the structure of the first dataset, with `cluster_column` in place of its clusters."""
    schema = datasets.schema
    columns = [schema.get_index(name) for name, column in schema.declared.items() if column.structure]
    if not columns and cluster_column is None:
        return RowStructure()
    # Only these columns are read, so the memory of the others is never touched.
    values = np.empty((datasets.row_count, len(schema)), order="F")
    for column in columns if cluster_column is None else [*columns, cluster_column]:
        values[:, column] = datasets.get_column(column, 0)
    structure = RowStructure.from_values(values, schema)
    if cluster_column is not None:
        structure = replace(structure, cluster_columns=(cluster_column,), cluster_keys=()).encode_rows(values)
    return structure if weighted else replace(structure, weight_column=None, stratum_column=None)


def select_errors(
    datasets: ImputedDatasets,
    *,
    weighted: bool,
    robust: bool | None,
    cluster_column: int | None = None,
    fixed_columns: Collection[int] = (),
    corrects_df: bool = True,
) -> StandardErrors:
    """Choose the standard errors that the table's structure calls for.

    `fixed_columns` have an estimate for each of their levels, which leaves no variation between clusters.
    """
    schema = datasets.schema
    structure = _read_structure(datasets, cluster_column, weighted)
    if structure.weight_column is not None or structure.stratum_column is not None:
        if cluster_column is None and set(structure.cluster_columns[:1]) & set(fixed_columns):
            structure = replace(
                structure,
                cluster_columns=structure.cluster_columns[1:],
                cluster_codes=structure.cluster_codes[1:],
            )
        return SurveyErrors(schema, structure, datasets.row_count)
    if cluster_column is not None:
        return ClusterErrors(schema.names[cluster_column], structure.cluster_codes[0], (cluster_column,))
    if robust is False:
        return ModelBasedErrors()
    row_mask = next(datasets.iter_complete_cases(())).row_mask
    row_count = np.count_nonzero(row_mask)
    for column, clusters in zip(structure.cluster_columns, structure.cluster_codes, strict=True):
        cluster_count = _count_distinct(clusters[row_mask])
        if cluster_count == row_count:  # such as one visit of each subject
            break
        if cluster_count > 1 and column not in fixed_columns:
            return ClusterErrors(schema.names[column], clusters)
    else:
        time_column, times = structure.time_column, structure.times
        is_series = structure.design in (DesignType.SERIES, DesignType.STACKED_SERIES)
        if (
            is_series
            and time_column is not None
            and times is not None
            and time_column not in fixed_columns
            and len(np.unique(times[row_mask])) > MIN_COSINE_COUNT
        ):
            return AutocorrelationErrors(schema.names[time_column], times)
    return HeteroscedasticErrors(corrects_df=corrects_df) if robust else ModelBasedErrors()
