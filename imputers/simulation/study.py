"""Simulation studies with known truth. Each repeat samples rows, amputes, imputes and estimates.

The performance measures are those of Morris, White & Crowther (2019), "Using simulation studies to evaluate
statistical methods", Statistics in Medicine 38(11), 2074-2102.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imputers.arrays import Mask, Matrix, Vector
from imputers.catalog import create_method
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.engine.api import run
from imputers.errors import ImputationError, InvalidParameterError
from imputers.events import Progress
from imputers.formatting import format_count, format_names
from imputers.numerics.threads import limit_blas_threads
from imputers.recipe import Recipe
from imputers.result import Imputation
from imputers.simulation.amputation import AmputationModel, create_amputation_model, find_most_correlated
from imputers.simulation.estimands import ESTIMANDS, MEAN, Estimand
from imputers.validation import validate_type

DEFAULT_METHODS = ("listwise", "mean", "regression", "stochastic", "auto")
MIN_OBSERVED_COUNT = 5


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of a simulation study. The arrays have shape (repeats, methods)."""

    methods: tuple[str, ...]
    truth: float
    estimates: Matrix
    ci_low: Matrix
    ci_high: Matrix
    variance_kept: Matrix
    """The completed column's variance over its variance in the same sample before amputation."""

    def __repr__(self) -> str:
        return (
            f"{format_count(len(self.estimates), 'repeat')}, truth {self.truth:.4g}\n{self.scores.round(3)}"
        )

    @property
    def coverage_mask(self) -> Mask:
        return (self.ci_low <= self.truth) & (self.truth <= self.ci_high)

    @property
    def scores(self) -> pd.DataFrame:
        """One row per method. `bias_error` is the Monte Carlo standard error of the bias."""
        errors = self.estimates - self.truth
        scores = {
            "bias": errors.mean(axis=0),
            "bias_error": errors.std(axis=0) / np.sqrt(len(errors)),
            "rmse": np.sqrt((errors**2).mean(axis=0)),
            "width": (self.ci_high - self.ci_low).mean(axis=0),
            "coverage": self.coverage_mask.mean(axis=0),
            "variance_kept": self.variance_kept.mean(axis=0),
        }
        return pd.DataFrame(scores, index=pd.Index(self.methods, name="method"))


@dataclass(frozen=True, eq=False)
class Experiment:
    """The specification of a study. Each repeat depends only on the seed and its own index."""

    population: Table
    amputation_model: AmputationModel
    covariate: int
    """The second column of a slope or a correlation."""
    estimand: Estimand
    recipes: Mapping[str, Recipe]
    sample_size: int
    seed: int

    def run_repeat(self, repeat_index: int) -> Matrix:
        """Return one row per method: the estimate, the bounds of its interval, and the variance ratio."""
        rng = np.random.default_rng([self.seed, repeat_index])
        sample = self.population.values[rng.integers(self.population.shape[0], size=self.sample_size)]
        amputed_table = replace(self.population, values=self.amputation_model.ampute_values(sample, rng))
        imputation_seed = int(rng.integers(2**32))
        true_variance = sample[:, self.amputation_model.column].var(ddof=1)
        statistics = np.empty((len(self.recipes), 4))
        with np.errstate(divide="ignore", invalid="ignore"):
            for method_statistics, recipe in zip(statistics, self.recipes.values(), strict=True):
                y, x = self._extract_columns(run(amputed_table, recipe.replace(seed=imputation_seed)))
                variance_ratio = y.var(axis=1, ddof=1).mean() / true_variance
                method_statistics[:] = *self.estimand.compute_interval(y, x), variance_ratio
        if not np.isfinite(statistics).all():
            raise ImputationError(
                f"In repeat {repeat_index + 1}, a column was constant, so the estimate is undefined. "
                "Increase `rows`, decrease `share`, or choose columns that vary more."
            )
        return statistics

    def build_study(self, repeat_statistics: NDArray[np.float64]) -> Study:
        """`repeat_statistics` stacks any number of results of `run_repeat`."""
        values = self.population.values
        truth = self.estimand.compute_interval(
            values[:, self.amputation_model.column], values[:, self.covariate]
        )
        return Study(tuple(self.recipes), truth.estimate, *repeat_statistics.transpose(2, 0, 1))

    def _extract_columns(self, result: Imputation) -> tuple[Matrix, Vector]:
        """Return the amputed column in each imputed dataset, and the covariate."""
        column = self.amputation_model.column
        y = np.array([result.get_completed_column(column, index) for index in range(result.m)])
        if column in result.dropped_columns or y.shape[1] > self.sample_size or np.isnan(y).any():
            raise InvalidParameterError(
                f"{result.recipe.method} does not give each row one value of "
                f"'{result.schema.names[column]}', so it cannot be scored here. Choose a method that "
                "imputes every missing value, or listwise."
            )
        return y, result.original_values[:, self.covariate]


def simulate(
    data: TableLike,
    column: str,
    methods: Iterable[str] | Mapping[str, Recipe] = DEFAULT_METHODS,
    *,
    estimate: str = "mean",
    against: str | None = None,
    rows: int = 200,
    repeats: int = 500,
    m: int = 5,
    share: float = 0.3,
    mechanism: str = "MCAR",
    driver: str | None = None,
    strength: float = 2.0,
    seed: int = 0,
    progress: Progress | None = None,
) -> Study:
    """Measure each method's bias, interval width and coverage in a simulation study.

    Parameters
    ----------
    data : Table, DataFrame or array
        A complete table, used as the population. The true value is its own value of `estimate`.
    column : str
        The numeric column to ampute.
    methods : iterable of str, or mapping from str to Recipe
        Method names, or recipes by label.
    estimate : {"mean", "slope", "correlation"}
        The mean of `column`, its slope on `against`, or its correlation with `against`.
    against : str, optional
        The default is the driver, or else the most correlated numeric column.
    rows : int
        The size of each repeat's sample, which is drawn with replacement.
    repeats : int
    m : int
        The number of imputed datasets to pool, for a stochastic method that is given by name.
    share, mechanism, driver, strength
        As for `ampute`.
    seed : int
    progress : callable, optional
        Called with the completed fraction and a status message.

    Returns
    -------
    Study
        Its `scores` has bias, bias_error, rmse, width, coverage and variance_kept by method.

    Examples
    --------
    >>> import pandas as pd
    >>> population = pd.DataFrame({"x": [0.5 * i for i in range(100)], "y": [1.5 * i for i in range(100)]})
    >>> study = simulate(population, "y", ["mean"], share=0.3, repeats=20)
    >>> round(float(study.scores.loc["mean", "variance_kept"]), 1)
    0.7
    """
    if (repeats := validate_type(repeats, int, "`repeats`")) < 1:
        raise InvalidParameterError(f"`repeats` must be at least 1; got {repeats}.")
    experiment = create_experiment(
        data, column, methods, estimate=estimate, against=against, rows=rows, m=m, share=share,
        mechanism=mechanism, driver=driver, strength=strength, seed=seed,
    )  # fmt: skip
    repeat_statistics = []
    with limit_blas_threads():
        for repeat_index in range(repeats):
            repeat_statistics.append(experiment.run_repeat(repeat_index))
            if progress:
                progress((repeat_index + 1) / repeats, f"Repeat {repeat_index + 1} of {repeats}")
    return experiment.build_study(np.array(repeat_statistics))


def create_experiment(
    data: TableLike,
    column: str,
    methods: Iterable[str] | Mapping[str, Recipe],
    *,
    estimate: str,
    against: str | None = None,
    rows: int,
    m: int = 5,
    share: float,
    mechanism: str,
    driver: str | None = None,
    strength: float = 0.0,
    seed: int,
) -> Experiment:
    """Validate the parameters of `simulate`, for a caller that runs the repeats in batches."""
    table = as_table(data)
    schema, amputed_column = table.schema, table.schema.get_index(column)
    incomplete_columns = np.flatnonzero(np.isnan(table.values).any(axis=0) & schema.is_predictor)
    if len(incomplete_columns):
        raise InvalidParameterError(
            "`data` must be complete, and has missing values in "
            f"{format_names(schema.get_names(incomplete_columns))}. Pass the complete cases, for example "
            "with dropna()."
        )
    if estimate not in ESTIMANDS:
        raise InvalidParameterError(f"`estimate` must be one of {format_names(ESTIMANDS)}; got '{estimate}'.")
    estimand = ESTIMANDS[estimate]
    model = create_amputation_model(table, amputed_column, share, mechanism, driver, strength)
    covariate = amputed_column if estimand is MEAN else _select_covariate(table, model, against)
    for index in (amputed_column, covariate):
        if not schema.is_numeric[index] or not np.ptp(table.values[:, index]) > 0:
            raise InvalidParameterError(f"Column '{schema.names[index]}' must be numeric and not constant.")
    sample_size = validate_type(rows, int, "`rows`")
    if sample_size - round(model.proportion * sample_size) < MIN_OBSERVED_COUNT:
        raise InvalidParameterError(
            f"`rows` = {sample_size} and `share` = {model.proportion:g} leave fewer than "
            f"{MIN_OBSERVED_COUNT} observed values."
        )
    base_recipe = Recipe().replace(m=m, seed=seed)
    recipes = _build_recipes(base_recipe, methods)
    return Experiment(table, model, covariate, estimand, recipes, sample_size, base_recipe.seed)


def _build_recipes(
    base_recipe: Recipe, methods: Iterable[str] | Mapping[str, Recipe]
) -> Mapping[str, Recipe]:
    if not isinstance(methods, Mapping):
        methods = {
            name: base_recipe.replace(method=name, m=base_recipe.m if create_method(name).draws else 1)
            for name in ([methods] if isinstance(methods, str) else methods)
        }
    if not methods:
        raise InvalidParameterError("`methods` must name at least one method, such as 'mean'.")
    return methods


def _select_covariate(table: Table, model: AmputationModel, against: str | None) -> int:
    schema = table.schema
    if against is not None:
        if schema.get_index(against) == model.column:
            raise InvalidParameterError(f"`against` must differ from `column`; both are '{against}'.")
        return schema.get_index(against)
    if model.driver is not None and model.driver != model.column and schema.is_numeric[model.driver]:
        return model.driver
    return find_most_correlated(table, model.column, [model.column, *np.flatnonzero(~schema.is_numeric)])
