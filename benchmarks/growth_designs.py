"""The growth benchmark's workloads on clustered, serial, survival and survey tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import imputers
from benchmarks.measure import Workload
from benchmarks.series import simulate_series
from benchmarks.tables import ampute_mcar
from benchmarks.trial import VISIT_COUNT, simulate_trial
from imputers.models.pooling import Analysis

CLUSTER_SIZE = 20
STRATUM_COUNT = 2
IMPUTATION_COUNT = 3
CLUSTERS = {"cluster": "cluster"}
SURVEY = {"cluster": "cluster", "stratum": "stratum", "weight": "weight"}
SURVIVAL = {"years": "duration", "died": "event"}
COX_FORMULA = "Surv(years, died) ~ x + z + arm"


def simulate_study(columns: str, row_count: int) -> pd.DataFrame:
    """Return incomplete predictors `x`, `z` and `arm`, with the space-separated `columns`."""
    rng, cluster = np.random.default_rng(0), np.arange(row_count) // CLUSTER_SIZE
    x, z, noise = rng.standard_normal((3, row_count))
    arm = rng.integers(3, size=row_count)
    intercepts, slopes = rng.normal(0, 0.4, (2, cluster[-1] + 1))[:, cluster]
    predictor = intercepts + (0.5 + slopes / 2) * x + 0.3 * z + 0.2 * arm
    event_times, censoring_times = rng.exponential(np.exp(-predictor)), rng.exponential(2, row_count)
    grade = np.digitize(predictor + noise, [-1, 0, 1])
    optional_columns = {
        "cluster": cluster + 1,
        "stratum": cluster % STRATUM_COUNT + 1,
        "weight": rng.lognormal(3, 0.5, row_count),
        "y": predictor + noise,
        "passed": (grade > 1).astype(int),
        "grade": pd.Categorical.from_codes(grade, list("abcd"), ordered=True),
        "count": rng.negative_binomial(2, 2 / (2 + np.exp(predictor))),
        "years": np.minimum(event_times, censoring_times),
        "died": (event_times <= censoring_times).astype(int),
    }
    predictors = pd.DataFrame({"x": x, "z": z, "arm": pd.Categorical.from_codes(arm, list("abc"))})
    return ampute_mcar(predictors).assign(**{name: optional_columns[name] for name in columns.split()})


@dataclass(frozen=True)
class DesignWorkload:
    create_table: Callable[[int], pd.DataFrame]
    structure: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of `impute`."""
    analyse: Callable[[imputers.Imputation], object] | None = None
    """If it is given, only this call is timed."""


def define_imputation(columns: str, structure: Mapping[str, str], **settings: Any) -> DesignWorkload:
    return DesignWorkload(partial(simulate_study, columns), structure, {"iterations": 3, **settings})


def define_analysis(columns: str, analysis: Analysis | None, structure: Mapping[str, str]) -> DesignWorkload:
    """`analysis` None means Table 1."""
    return DesignWorkload(
        partial(simulate_study, columns),
        structure,
        {"method": "pmm", "iterations": 1},
        lambda result: result.analyse(analysis) if analysis else imputers.table_one(result, by="passed"),
    )


WORKLOADS = {
    "multilevel": define_imputation("cluster y", CLUSTERS, method="multilevel"),
    "time_series": DesignWorkload(
        lambda row_count: simulate_series(row_count, 4)[1], settings={"method": "time_series"}
    ),
    "reference_based": DesignWorkload(
        lambda row_count: simulate_trial(row_count // VISIT_COUNT),
        settings={"method": "reference_based", "outcome": "score", "arm": "arm", "reference": "placebo"},
    ),
    "auto for Cox": define_imputation("years died", SURVIVAL, formula=COX_FORMULA, family="cox"),
    "auto for a survey": define_imputation("cluster stratum weight y", SURVEY),
    "Cox": define_analysis("years died", imputers.Regression(COX_FORMULA), SURVIVAL),
    "Kaplan-Meier": define_analysis("years died", imputers.KaplanMeier("years", "died", by="arm"), SURVIVAL),
    "mixed": define_analysis("cluster y", imputers.Regression("y ~ x + z + (1 + x | cluster)"), CLUSTERS),
    "GEE": define_analysis(
        "cluster passed", imputers.Regression("passed ~ x + z + (1 | cluster)", "binomial"), CLUSTERS
    ),
    "ordinal": define_analysis("grade", imputers.Regression("grade ~ x + z + arm", "ordinal"), {}),
    "multinomial": define_analysis("grade", imputers.Regression("grade ~ x + z + arm", "multinomial"), {}),
    "negative binomial": define_analysis(
        "count", imputers.Regression("count ~ x + z + arm", "negative_binomial"), {}
    ),
    "survey": define_analysis("cluster stratum weight y", imputers.Regression("y ~ x + z + arm"), SURVEY),
    "marginal means": define_analysis("y", imputers.MarginalMeans("y ~ arm + x + z", by="arm"), {}),
    "Table 1": define_analysis("y passed grade count", None, {}),
}


def create_workload(name: str, incomplete: pd.DataFrame, settings: dict[str, Any]) -> Workload:
    workload = WORKLOADS[name]
    columns = {column: {"structure": structure} for column, structure in workload.structure.items()}
    impute = partial(imputers.impute, incomplete, m=IMPUTATION_COUNT, columns=columns, **workload.settings)
    return partial(workload.analyse, impute()) if workload.analyse else impute
