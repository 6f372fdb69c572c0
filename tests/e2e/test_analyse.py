import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.samples import SAMPLES
from tests.paths import FAULTS


def search_and_select(app, label, option):
    combobox = app.page.get_by_role("combobox", name=label).first
    combobox.click()
    combobox.fill(option)
    app.page.get_by_role("option", name=option, exact=True).click()
    app.page.locator("h1").click()  # closes the list of a multiselect
    app.wait_until_idle()


def test_upload_to_pooled_estimates_and_tipping_point(app, tmp_path):
    rng = np.random.default_rng(0)
    dose, age = rng.normal(size=(2, 200)).round(2)
    ill = np.where(rng.logistic(size=200) < 0.3 * age + 1.5 * (dose > 0), "yes", "no")
    frame = pd.DataFrame({"ill": ill, "arm *new*": np.where(dose > 0, "treated", "control"), "age": age})
    frame.loc[(dose > 0) & (rng.random(200) < 0.4), "ill"] = None
    csv_path = tmp_path / "trial.csv"
    frame.to_csv(csv_path, index=False)

    app.upload_file(csv_path).open_page("Analyse").click_button("Impute missing values")
    search_and_select(app, "Outcome", "ill")
    search_and_select(app, "Predictors", "arm *new*")
    assert "Logistic regression of ill = yes" in app.text
    actual = pd.read_csv(app.download_file("All estimates"), index_col="term")
    expected = imputers.impute(imputers.read(csv_path), m=20).pool("ill ~ arm *new*", "binomial")
    assert actual[expected.columns].to_numpy() == pytest.approx(expected.to_numpy())

    app.click_button("Find the tipping point")
    assert "arm *new*: treated vs control lies above 1. That changes if the odds of 'yes'" in app.text
    app.page.locator(".st-key-tipping").get_by_text("Tipping point").wait_for()
    manuscript = app.reload_page().download_file("Web page").read_text("utf-8")
    assert "Odds ratio" in manuscript
    assert "times lower" in manuscript


def test_interaction_gets_compatible_imputations_by_default(app):
    app.upload_file(SAMPLES["airquality"].path).open_page("Analyse").click_button("Impute missing values")
    app.click_text("Reference levels, squares", exact=False)
    assert "Did you mean 'Wind'" in app.enter_text("Or type a formula", "Ozone ~ Wnd").text
    app.enter_text("Or type a formula", "Ozone ~ Solar.R * Wind")

    assert "imputed again to be compatible with this analysis" in app.text
    assert "does not include" not in app.text
    for method_name in ("listwise", "auto"):
        app.page.locator(".st-key-forest").get_by_text(method_name).first.wait_for()
    assert "After 20 iterations" in app.click_button("Run more iterations").text


def test_survival_and_mixed_models_need_no_formula(app, tmp_path):
    rng = np.random.default_rng(1)
    arm, age, clinic = rng.choice(["control", "drug"], 240), rng.normal(60, 8, 240), np.arange(240) // 8
    frame = pd.DataFrame(
        {
            "clinic": [f"C{code}" for code in clinic],
            "arm": arm,
            "age": np.where(rng.random(240) < 0.2, np.nan, age.round(1)),
            "score": (age / 10 + rng.normal(size=30)[clinic] + rng.normal(size=240)).round(2),
            "years": rng.exponential(np.where(arm == "drug", 8, 4)).round(2) + 0.01,
            "status": rng.choice(["died", "living"], 240, p=[0.7, 0.3]),
        }
    )
    csv_path = tmp_path / "cohort.csv"
    frame.to_csv(csv_path, index=False)
    result = imputers.impute(imputers.read(csv_path), m=20)

    def assert_estimates_match(analysis):
        actual = pd.read_csv(app.download_file("All estimates"), index_col="term")
        expected = result.analyse(analysis).table
        assert actual["std_error"].to_dict() == pytest.approx(expected["std_error"].to_dict())

    app.upload_file(csv_path).open_page("Analyse").click_button("Impute missing values")
    search_and_select(app, "Outcome", "score")
    search_and_select(app, "Predictors", "age")
    app.select_option("Model", "Linear mixed (clusters or repeats)")
    assert_estimates_match(imputers.Regression("score ~ age + (1 | clinic)"))

    app.click_text("Cox regression")
    search_and_select(app, "Follow-up time", "years")
    search_and_select(app, "Event column", "status")
    search_and_select(app, "Event value", "died")
    assert_estimates_match(imputers.Regression("Surv(years, status == 'died') ~ age"))

    app.click_text("Kaplan-Meier").click_text("Subgroup, weights", exact=False)
    search_and_select(app, "By group", "arm")
    app.enter_text("And this condition holds", "age > 55")
    app.page.locator(".st-key-survival").get_by_text("Number at risk").wait_for()
    app.click_text("Include counts under 5")  # otherwise the download omits the end of a curve
    assert_estimates_match(imputers.KaplanMeier("years", "status == 'died'", "arm", where="age > 55"))


def test_typed_formula_uses_the_model_control(app):
    app.upload_file(FAULTS / "half_missing_predictor.csv").open_page("Analyse")
    app.click_button("Impute missing values").click_text("Reference levels, squares", exact=False)

    assert "Logistic regression of ill" in app.enter_text("Or type a formula", "ill ~ bmi + arm").text
    assert "Linear regression of ill" in app.select_option("Model", "Linear (a measurement)").text
    assert app.page.get_by_role("combobox", name="model").count() == 1
