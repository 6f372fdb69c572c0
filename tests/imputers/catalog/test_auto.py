import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import imputers
from benchmarks.scenarios import SCENARIOS
from imputers.events.compatibility import TermsFound
from imputers.events.methods import MethodSelected, SelectionReason


def test_auto_preserves_quantiles_of_skewed_outcome():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = np.exp(0.5 * x + 0.6 * rng.normal(size=len(x)))
    missing_mask = rng.random(len(x)) < expit(x - 0.5)
    frame = pd.DataFrame({"x": x, "y": np.where(missing_mask, np.nan, y)})
    probabilities = [0.05, 0.5, 0.9]
    expected = np.quantile(y[missing_mask], probabilities)

    imputed_values = imputers.impute(frame, m=4).imputed_values

    assert np.quantile(imputed_values, probabilities) == pytest.approx(expected, rel=0.1)


def test_auto_selects_method_by_column_distribution():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "measurement": rng.normal(size=300),
            "rare count": rng.poisson(0.6, 300),
            "zero inflated": rng.exponential(size=300) * (rng.random(300) < 0.4),
            "codes": rng.choice([10, 20, 55, 90], 300),
            "flag": rng.integers(2, size=300),
            "colour": rng.choice(list("rgb"), 300),
        }
    )
    expected = {
        "measurement": ("residual", SelectionReason.NUMERIC),
        "rare count": ("residual", SelectionReason.NUMERIC),
        "zero inflated": ("pmm", SelectionReason.POINT_MASS),
        "codes": ("pmm", SelectionReason.FEW_DISTINCT_VALUES),
        "flag": ("bayes", SelectionReason.CATEGORICAL),
        "colour": ("bayes", SelectionReason.CATEGORICAL),
    }

    result = imputers.impute(frame.mask(rng.random(frame.shape) < 0.1))

    assert result.recipe.record.methods == {column: name for column, (name, _) in expected.items()}
    selections = [event for event in result.events if isinstance(event, MethodSelected)]
    assert {event.column: (event.method_name, event.reason) for event in selections} == expected


def fit_last_slope(frame, last_term):
    design = np.column_stack([np.ones(len(frame)), frame["x"], frame["w"], frame.eval(last_term)])
    return np.linalg.lstsq(design, frame["y"])[0][-1]


@pytest.mark.parametrize("incomplete_name", ["x", "y"])
@pytest.mark.parametrize(("term", "expected_name"), [("x * w", "x:w"), ("x * x", "x^2")])
def test_exported_dataset_keeps_a_term_that_the_data_show(term, expected_name, incomplete_name):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 4)), columns=["x", "w", "z", "y"])
    frame["y"] += frame.eval(f"x + w + {term}")
    frame[incomplete_name] = frame[incomplete_name].mask(rng.random(1500) < 0.4)

    result = imputers.impute(frame)

    assert [(event.column, event.term_names) for event in result.events if isinstance(event, TermsFound)] == [
        ("y", (expected_name,))
    ]
    assert fit_last_slope(result.completed(), term) == pytest.approx(1, abs=0.1)


def test_linear_tables_rarely_get_terms_or_trees():
    rng, false_positive_count = np.random.default_rng(0), 0

    for column_count in [*range(2, 21), 70]:
        values = rng.normal(size=(800, column_count)) + rng.normal(size=(800, 1))
        result = imputers.impute(pd.DataFrame(values).mask(rng.random(values.shape) < 0.15), iterations=1)
        reasons = {event.reason for event in result.events if isinstance(event, MethodSelected)}
        false_positive_count += reasons != {SelectionReason.NUMERIC}

    assert false_positive_count <= 2  # the search tests each table at the 5% level


def test_auto_selects_trees_for_a_checkerboard():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, size=(1200, 2)), columns=["a", "b"])
    y = 5 * ((frame["a"] > 0.3) & (frame["b"] > -0.2)) + rng.normal(size=1200) / 5
    incomplete = frame.assign(y=y.mask(frame.index % 4 == 0))

    with_trees, without_trees = (
        (imputers.impute(incomplete, find_terms=False, trees=trees).completed()["y"] - y).abs().mean()
        for trees in (True, False)
    )

    assert with_trees < without_trees / 2


@pytest.mark.parametrize(
    ("method_name", "method_settings"), [("smcfcs", {"formula": "y ~ x"}), ("blend_draws", {})]
)
def test_skewed_outcome_that_is_missing_at_one_end_keeps_its_mean(method_name, method_settings):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = np.exp(0.5 * x + 0.3 * rng.normal(size=len(x)))
    missing_mask = rng.random(len(x)) < expit(3 * x - 1)
    frame = pd.DataFrame({"x": x, "y": np.where(missing_mask, np.nan, y)})

    result = imputers.impute(frame, method_name, m=8, **method_settings)

    assert result.imputed_values.mean() == pytest.approx(y[missing_mask].mean(), rel=0.06)


def test_log_normal_column_creates_no_term():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    y = np.where(rng.random(1500) < 0.3, np.nan, np.exp(x + rng.normal(size=1500)))

    assert imputers.impute(pd.DataFrame({"x": x, "y": y})).methods == {"y": "residual"}


def test_category_that_is_too_wide_for_the_screen_is_imputed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(size=150), "b": rng.normal(size=150), "code": rng.integers(50, size=150)}
    )
    frame["code"] = frame["code"].mask(frame.index % 10 == 0)

    assert imputers.impute(frame, columns={"code": {"kind": "category"}}).imputed_count == 15


def test_single_imputation_is_balanced_and_keeps_its_variance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 1)) + rng.normal(size=(300, 3))
    frame = pd.DataFrame(values).mask(rng.random(values.shape) < 0.3)

    def compute_moments(balance):
        datasets = [imputers.impute(frame, seed=seed, balance=balance).completed() for seed in range(12)]
        return np.var([data.mean() for data in datasets], axis=0).sum(), np.mean(
            [data.var() for data in datasets]
        )

    (balanced_error, balanced_variance), (error, variance) = compute_moments(True), compute_moments(False)

    assert balanced_error < 0.6 * error
    assert balanced_variance == pytest.approx(variance, rel=0.03)


def test_datasets_for_pooling_are_not_balanced():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3))).mask(lambda values: values > 1)

    default, unbalanced = (imputers.impute(frame, m=2, balance=balance) for balance in (True, False))

    np.testing.assert_array_equal(default.imputed_values, unbalanced.imputed_values)


@pytest.mark.parametrize(
    ("scenario_name", "min_count", "max_count"),
    [("square", 25, 30), ("outcome with chi-square errors", 0, 5)],
)
def test_square_is_told_from_skewed_errors_under_strong_mar(scenario_name, min_count, max_count):
    scenario, found_count = SCENARIOS[scenario_name], 0
    for run_index in range(30):
        columns, missing_mask = scenario.draw_sample(2.0, run_index)
        columns[scenario.incomplete_column][missing_mask] = np.nan
        result = imputers.impute(pd.DataFrame(columns), iterations=1, trees=False)
        found_count += any(isinstance(event, TermsFound) for event in result.events)

    assert min_count <= found_count <= max_count
