from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.congeniality import WarningType, check_congeniality
from imputers.analysis.convergence import compute_r_hat, convergence
from imputers.engine.chained.stopping_rule import MAX_ITERATIONS
from imputers.models.regression import Regression
from imputers.result import Traces
from imputers.samples import SAMPLES


def test_r_hat_matches_gelman_and_rubin():
    chains = np.array([[1.0, 2, 3], [3, 4, 5]])[..., None]  # W = 1, B / n = 2

    assert compute_r_hat(chains) == pytest.approx(np.sqrt(2 / 3 + 2))


@pytest.mark.parametrize("seed", range(3))
def test_chains_that_the_stopping_rule_ends_are_reported_as_converged(seed):
    columns = {name: {"missing": ["0"]} for name in ("glucose", "pressure", "triceps", "insulin", "mass")}
    table = imputers.read(SAMPLES["pima"].path, columns=columns)

    result = imputers.impute(table, "bayes", m=10, seed=seed)

    assert result.traces.iteration_count < MAX_ITERATIONS
    assert convergence(result).is_converged


def test_wide_table_stops_after_few_iterations():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 3)) @ rng.normal(size=(3, 80)) + rng.normal(size=(600, 80))

    result = imputers.impute(pd.DataFrame(values).mask(rng.random(values.shape) < 0.1), "bayes")

    assert result.traces.iteration_count <= 7


def test_unconverged_column_is_named_and_gets_more_iterations(result):
    means = np.random.default_rng(0).normal(size=(20, 10, 2))
    unconverged_result = replace(result, traces=Traces(("y", "x"), means, np.ones_like(means), ("x",)))

    diagnosis = convergence(unconverged_result)
    (warning,) = check_congeniality(unconverged_result, Regression("y ~ x"))

    assert diagnosis.table["settled"].to_dict() == {"x": False, "y": True}
    assert "'x'" in diagnosis.verdict
    assert (warning.type, warning.subjects) == (WarningType.UNCONVERGED, ("x",))
    assert imputers.run(result.table, warning.remedy_recipe.replace(m=2)).traces.iteration_count == 20


def test_too_few_iterations_count_as_unconverged(incomplete_frame):
    assert not convergence(imputers.impute(incomplete_frame, m=2, iterations=2)).is_converged


def test_imputation_without_a_chain_counts_as_converged(complete_frame, incomplete_frame):
    univariate_result = imputers.impute(complete_frame.assign(y=incomplete_frame["y"]), m=2)

    for result in (univariate_result, imputers.impute(incomplete_frame, "mean")):
        diagnosis = convergence(result)
        assert diagnosis.is_converged
        assert diagnosis.traces is None
