"""The sandbox: ampute a complete table by any mechanism, and compare methods with the truth."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlencode

import numpy as np
import pandas as pd

from imputers.analysis import overlays
from imputers.catalog import methods
from imputers.catalog.constant import Constant
from imputers.data.dataframe import as_table
from imputers.diagnostics.little import little_test
from imputers.engine.api import impute
from imputers.errors import GaplensError, InvalidParameterError
from imputers.formatting import format_list
from imputers.lessons.base import Choice, Control, MultiChoice, RepeatResults, Slider
from imputers.lessons.panels import Scatter, Scene
from imputers.lessons.populations import POPULATION_LABELS, SIMULATED, Population, load_population
from imputers.lessons.query_parameters import parse_seed, parse_setting
from imputers.lessons.simulated_data import build_interval_stacks, format_p_statement
from imputers.method import Reshaper
from imputers.simulation.amputation import MECHANISMS, ampute
from imputers.simulation.study import Experiment, create_experiment

SAMPLE_SIZE, REPEAT_COUNT, IMPUTATION_COUNT = 200, 500, 5
FAST_METHODS = {
    *("listwise", "mean", "median", "mode", "random", "knn"),
    *("regression", "stochastic", "averaged", "bayes", "pmm", "residual", "auto"),
}
"""Methods that impute 200 rows fast enough to run on each slider change."""

MECHANISM = Choice(
    "mechanism",
    "Mechanism",
    dict(zip(MECHANISMS, MECHANISMS, strict=True)),
    "MAR",
    help=(
        "MCAR: values are missing by chance. MAR: missingness depends on the driver. MNAR: it depends on "
        "the missing value itself."
    ),
)
SHARE = Slider("share", "Percentage missing", 5, 70, 5, 30, "%")
STRENGTH = Slider(
    "strength",
    "Strength",
    -4,
    4,
    1,
    2,
    help="Log-odds of being missing per standard deviation. Below 0, low values are removed.",
)
VIEW = Choice(
    "view",
    "Show",
    {"fills": "Imputed values", "spread": "Distribution", "repeat": f"Repeat {REPEAT_COUNT} times"},
    "fills",
)
ESTIMATE = Choice(
    "estimate", "Estimate", {"mean": "Mean", "slope": "Slope", "correlation": "Correlation"}, "mean"
)


def create_column_control(population: Population) -> Choice:
    return Choice(
        "column",
        "Incomplete column",
        {name: name for name in population.numeric_columns},
        population.numeric_columns[0],
    )


def create_driver_control(population: Population, column: str) -> Choice:
    other_columns = [name for name in population.numeric_columns if name != column]
    help_text = (
        "It is the x axis, determines missingness under MAR, and is the second variable of a slope or "
        "correlation."
    )
    return Choice(
        "driver", "Driver", {name: name for name in other_columns}, other_columns[0], help=help_text
    )


def create_method_control() -> MultiChoice:
    """Offer listwise deletion, and every method that imputes a numeric column without further settings."""
    options = {
        name: name
        for name, method in methods().items()
        if method.is_complete_case
        or not (
            issubclass(method, Reshaper)
            or method.follows_row_order
            or method.accepts_analysis
            or method is Constant
        )
    }
    return MultiChoice(
        "methods", "Methods", options, ("listwise", "mean", "regression", "auto"), max_selections=5
    )


@dataclass(frozen=True, eq=False)
class SampleSummary:
    """Overlays and conclusions for one imputed sample."""

    imputation_scene: Scene
    distribution: overlays.Distribution
    variances: overlays.Variances
    variance_conclusion: str
    """The conclusion for the distribution and the variances."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Sandbox:
    population: Population
    column: str
    driver: str
    mechanism: str
    share: int
    strength: int
    methods: tuple[str, ...]
    seed: int
    estimate: str = "mean"

    @property
    def _amputation_parameters(self) -> dict[str, Any]:
        driver = self.driver if self.mechanism == "MAR" else None
        return {
            "share": self.share / 100,
            "mechanism": self.mechanism,
            "driver": driver,
            "strength": self.strength,
            "seed": self.seed,
        }

    @cached_property
    def truth(self) -> pd.DataFrame:
        rows = self.population.frame
        return (
            rows.sample(min(SAMPLE_SIZE, len(rows)), random_state=self.seed)
            .sort_index()
            .reset_index(drop=True)
        )

    @cached_property
    def amputed(self) -> pd.DataFrame:
        return ampute(self.truth, self.column, **self._amputation_parameters)

    def build_exercise(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the incomplete rows and the true rows, with whole numbers as integers."""
        integer_types = dict.fromkeys(self.truth.convert_dtypes().select_dtypes("integer"), "Int64")
        return self.amputed.astype(integer_types), self.truth.astype(integer_types)

    @property
    def description(self) -> str:
        """The source of the rows, and the title of each method."""
        titles = [f"**{name}**: {methods()[name].about.title}." for name in self.methods]
        return " ".join(
            [f"The {len(self.truth)} rows are drawn from {self.population.description}.", *titles]
        )

    def summarize_sample(self) -> SampleSummary:
        table, truth = as_table(self.amputed), as_table(self.truth)
        results = {name: impute(table, name, seed=self.seed) for name in self.methods}
        variances = overlays.variances(table, results, [self.column], truth)
        scatter = Scatter(
            title="",
            x_label=self.driver,
            y_label=self.column,
            x=self.truth[self.driver].to_numpy(float),
            y=self.truth[self.column].to_numpy(float),
            highlight_mask=self.amputed[self.column].isna().to_numpy(),
            imputed_values={
                name: result.imputed_values[0] for name, result in results.items() if result.imputed_count
            },
        )
        variance_texts = [f"{name} **{ratios[0, 0]:.0%}**" for name, ratios in variances.ratios.items()]
        return SampleSummary(
            Scene([scatter], self._describe_mcar_test()),
            overlays.distribution(table, results, self.column, truth),
            variances,
            f"Of the true variance, this sample keeps: {format_list(variance_texts)}. A method that is "
            "right should follow the truth, which need not look like the observed values.",
        )

    def _describe_mcar_test(self) -> str:
        true_mechanism = self.mechanism if self.strength else "MCAR"
        statement = f"The mechanism is really **{true_mechanism}**."
        try:
            p_value = little_test(self.amputed).p_value
        except GaplensError:
            return f"{statement} Little's test cannot be computed on these columns."
        if p_value < 0.05:
            meaning = (
                "a false alarm, as about 1 in 20 are"
                if true_mechanism == "MCAR"
                else "rightly, but it cannot say whether they are MAR or MNAR"
            )
            return f"{statement} Little's test **rejects MCAR** ({format_p_statement(p_value)}): {meaning}."
        meaning = (
            "as it should, though that proves nothing"
            if true_mechanism == "MCAR"
            else "it has missed the cause"
        )
        return (
            f"{statement} Little's test **does not reject MCAR** ({format_p_statement(p_value)}): {meaning}."
        )

    @cached_property
    def _experiment(self) -> Experiment:
        return create_experiment(
            self.population.frame, self.column, self.methods, estimate=self.estimate, against=self.driver,
            rows=len(self.truth), m=IMPUTATION_COUNT, **self._amputation_parameters,
        )  # fmt: skip

    def run_repeat(self, repeat_index: int) -> RepeatResults:
        return self._experiment.run_repeat(repeat_index)

    def build_coverage_scene(self, repeat_results: RepeatResults) -> Scene:
        study = self._experiment.build_study(repeat_results)
        scores = study.scores
        digits = max(0, 2 - int(np.floor(np.log10(scores["width"].max()))))
        subtitles = [
            f"Coverage {row.coverage:.0%}<br>Bias {row.bias:+z.{digits}f}<br>Width {row.width:.{digits}f}"
            for row in scores.itertuples()
        ]
        coverage = scores["coverage"].round(2)
        adequate_methods, inadequate_methods = (
            [f"**{name}**" for name in coverage.index[mask]] for mask in (coverage >= 0.9, coverage < 0.9)
        )
        verdicts = [
            f"At least 90% do so with {format_list(adequate_methods)}."
            if adequate_methods
            else "No method here reaches 90%."
        ]
        verdicts += (
            [f"Fewer do with {format_list(inadequate_methods)}."]
            if adequate_methods and inadequate_methods
            else []
        )
        return Scene(
            build_interval_stacks(study, subtitles, REPEAT_COUNT, ""),
            f"Each line is a 95% interval for the {self.estimate}, from {len(self.truth)} new rows. "
            f"Coverage is how many contain the truth. {' '.join(verdicts)}",
        )


def encode_exercise(settings: Mapping[str, Any]) -> str:
    """Encode the settings that determine the incomplete table, so that a URL does not display them."""
    names = ("table", "column", "driver", "mechanism", "share", "strength", "seed")
    return base64.urlsafe_b64encode(urlencode({name: settings[name] for name in names}).encode()).decode()


def decode_exercise(code: str) -> Sandbox:
    """Invert `encode_exercise`, or raise InvalidParameterError."""
    error = InvalidParameterError("This exercise link is incomplete or damaged. Ask for the link again.")
    try:
        query = dict(parse_qsl(base64.urlsafe_b64decode(code).decode()))
    except ValueError:
        raise error from None

    def get_setting(control: Control) -> Any:
        if control.name not in query or (value := parse_setting(query, control)) is None:
            raise error
        return value

    population = load_population(get_setting(Choice("table", "Table", POPULATION_LABELS, SIMULATED)))
    column = get_setting(create_column_control(population))
    controls = (create_driver_control(population, column), MECHANISM, SHARE, STRENGTH)
    if "seed" not in query or (seed := parse_seed(query)) is None:
        raise error
    settings = {control.name: get_setting(control) for control in controls}
    return Sandbox(population=population, column=column, methods=(), seed=seed, **settings)
