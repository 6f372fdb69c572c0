import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.discrete.discrete_model import Logit

import imputers
from imputers.errors import InvalidParameterError
from imputers.samples import SAMPLES
from imputers.simulation.amputation import MECHANISMS


@pytest.fixture(scope="module")
def population():
    x, noise, other = np.random.default_rng(0).standard_normal((3, 20_000))
    return pd.DataFrame({"other": other, "x": 5 + 3 * x, "y": 0.6 * x + 0.8 * noise})


@pytest.mark.parametrize(
    ("mechanism", "strength", "expected_slopes"),
    [("MCAR", 2, [0, 0, 0]), ("MAR", 2, [0, 2, 0]), ("mar", -1, [0, -1, 0]), ("MNAR", 1.5, [0, 0, 1.5])],
)
def test_logistic_regression_recovers_the_mechanism(population, mechanism, strength, expected_slopes):
    z_scores = ((population - population.mean()) / population.std()).assign(intercept=1.0)

    missing_mask = imputers.ampute(population, "y", mechanism=mechanism, strength=strength)["y"].isna()

    slopes = Logit(missing_mask, z_scores).fit(disp=0).params.iloc[:3]
    assert slopes.tolist() == pytest.approx(expected_slopes, abs=0.1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0, 0.8), st.sampled_from(MECHANISMS), st.floats(-5, 5), st.integers(0, 99))
def test_proportion_is_exact_and_a_larger_one_removes_a_superset(
    population, proportion, mechanism, strength, seed
):
    frame, options = population.iloc[:97], {"mechanism": mechanism, "strength": strength, "seed": seed}

    amputed = imputers.ampute(frame, "y", share=proportion, **options)
    sparser = imputers.ampute(frame, "y", share=proportion + 0.1, **options)

    assert amputed.isna().sum().tolist() == [0, 0, round(proportion * 97)]
    assert sparser["y"].isna()[amputed["y"].isna()].all()
    pd.testing.assert_frame_equal(amputed.fillna(frame), frame)


def test_ampute_preserves_categories_missing_values_and_the_index():
    frame = pd.read_csv(SAMPLES["penguins"].path).astype({"sex": "category"}).iloc[::-1]
    original = frame.copy()

    amputed = imputers.ampute(
        frame, ["sex", "species", "year"], share=0.5, mechanism="MAR", driver="body_mass"
    )

    pd.testing.assert_frame_equal(frame, original)
    pd.testing.assert_frame_equal(amputed.fillna(frame), frame, check_dtype=False)
    assert amputed["sex"].dtype == "category"
    assert amputed["sex"].count() == 333 - round(333 / 2)
    assert frame["body_mass"][amputed["year"].isna()].mean() > frame["body_mass"].mean() + 300
    assert not amputed["species"].isna().equals(amputed["year"].isna())


@pytest.mark.parametrize(
    ("columns", "options", "subject"),
    [
        ("z", {}, "'z'"),
        ([], {}, "`columns`"),
        ("y", {"share": 30}, "`share`"),
        ("y", {"share": "a lot"}, "`share`"),
        ("y", {"seed": -1}, "seed"),
        ("y", {"strength": np.nan}, "`strength`"),
        ("y", {"mechanism": "NMAR"}, "`mechanism`"),
        ("y", {"driver": "x"}, "`driver`"),
        (["x", "y"], {"mechanism": "MAR", "driver": "x"}, "`driver`"),
        (["x", "y", "other"], {"mechanism": "MAR"}, "'x'"),
    ],
)
def test_invalid_arguments_raise_an_error_that_names_them(population, columns, options, subject):
    with pytest.raises(InvalidParameterError, match=subject):
        imputers.ampute(population, columns, **options)
