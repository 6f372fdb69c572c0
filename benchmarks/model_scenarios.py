"""Simulated tables with a known estimand, for the benchmarks of the pooled models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

import imputers
from imputers.arrays import Rng
from imputers.engine.api import prepare_table
from imputers.models.pooling import PooledResult
from imputers.workflows.analysis_run import impute_for_analysis

SURVEY_STRUCTURE = {"stratum": "stratum", "psu": "cluster", "weight": "weight"}


@dataclass(frozen=True)
class ModelScenario:
    draw_table: Callable[[Rng], pd.DataFrame]
    formula: str
    term: str
    true_value: float
    r_fit: str
    """R code that fits the same model to the data frame `d`."""
    structure: Mapping[str, str] = field(default_factory=dict)
    """What a user would have to declare; everything else is detected."""
    family: str = "gaussian"

    def impute_and_pool(self, frame: pd.DataFrame, m: int, seed: int) -> PooledResult:
        """Impute without knowing the analysis, as `impute` and then `analyse` do."""
        result = imputers.run(frame, self._build_recipe(m, seed))
        return result.analyse(imputers.Regression(self.formula, self.family))

    def pool_directly(self, frame: pd.DataFrame, m: int, seed: int) -> PooledResult:
        """Return the same result as `gaplens pool` computes it, with the analysis known from the start."""
        recipe, analysis = self._build_recipe(m, seed), imputers.Regression(self.formula, self.family)
        return impute_for_analysis(prepare_table(frame, recipe), recipe, analysis).analyse(analysis)

    def _build_recipe(self, m: int, seed: int) -> imputers.Recipe:
        columns = {name: {"structure": structure} for name, structure in self.structure.items()}
        return imputers.Recipe().replace(m=m, seed=seed, columns=columns)


def draw_cohort(rng: Rng) -> pd.DataFrame:
    """1,500 rows; `x` is 45% missing, depending on `z` and the event; `w` is 20% missing at random."""
    z, x_noise, w = rng.standard_normal((3, 1500))
    x = 0.5 * z + x_noise
    event_times, censoring_times = rng.exponential(np.exp(-x - 0.5 * z)), rng.exponential(2, len(z))
    died = (event_times <= censoring_times).astype(int)
    return pd.DataFrame(
        {
            "years": np.minimum(event_times, censoring_times),
            "died": died,
            "x": np.where(rng.random(len(z)) < expit(0.7 * z + died - 0.85), np.nan, x),
            "z": z,
            "w": np.where(rng.random(len(z)) < 0.2, np.nan, w),
        }
    )


def draw_schools(rng: Rng, incomplete_column: str, slope_deviation: float) -> pd.DataFrame:
    """60 schools of 15 pupils; one of `x` and `y` is about 35% missing, depending on the other."""
    school = np.arange(900) // 15
    x = 0.6 * rng.standard_normal(60)[school] + 0.8 * rng.standard_normal(900)
    slopes = 0.5 + slope_deviation * rng.standard_normal(60)[school]
    y = slopes * x + 0.7 * rng.standard_normal(60)[school] + rng.standard_normal(900)
    frame = pd.DataFrame({"school": school + 1, "x": x, "y": y})
    cause = x if incomplete_column == "y" else y
    frame.loc[rng.random(900) < expit(cause / cause.std() - 0.75), incomplete_column] = np.nan
    return frame


def draw_survey(rng: Rng) -> pd.DataFrame:
    """20 strata of 3 PSUs. Selection and nonresponse depend on a size that only the weight reveals."""
    psu = np.arange(1800) // 30
    # Sampling in proportion to exp(size / 2) moves a standard normal size up by one half.
    size, x = rng.standard_normal(1800) + 0.5, rng.standard_normal(1800)
    stratum_effects = np.linspace(-0.5, 0.5, 20)[psu // 3]
    y = size + 0.5 * x + stratum_effects + 0.4 * rng.standard_normal(60)[psu] + rng.standard_normal(1800)
    return pd.DataFrame(
        {
            "stratum": psu // 3 + 1,
            "psu": psu % 3 + 1,
            "weight": 100 * np.exp(-size / 2),
            "x": x,
            "y": np.where(rng.random(1800) < expit(0.5 * x - 0.7 * size - 0.4), np.nan, y),
        }
    )


SCENARIOS = {
    "Cox": ModelScenario(
        draw_cohort, "Surv(years, died) ~ x + z + w", "x", 1.0, "coxph(Surv(years, died) ~ x + z + w, d)"
    ),
    "Random intercept, predictor missing": ModelScenario(
        lambda rng: draw_schools(rng, "x", 0.0),
        "y ~ x + (1 | school)",
        "x",
        0.5,
        "lmer(y ~ x + (1 | school), d)",
    ),
    "Random slope, outcome missing": ModelScenario(
        lambda rng: draw_schools(rng, "y", 0.3),
        "y ~ x + (1 + x | school)",
        "x",
        0.5,
        "lmer(y ~ x + (1 + x | school), d)",
    ),
    "Random slope, predictor missing": ModelScenario(
        lambda rng: draw_schools(rng, "x", 0.3),
        "y ~ x + (1 + x | school)",
        "x",
        0.5,
        "lmer(y ~ x + (1 + x | school), d)",
    ),
    "Survey mean": ModelScenario(
        draw_survey,
        "y ~ 1",
        "Intercept",
        0.0,
        "svyglm(y ~ 1, svydesign(~psu, strata = ~stratum, weights = ~weight, data = d, nest = TRUE))",
        SURVEY_STRUCTURE,
    ),
}
