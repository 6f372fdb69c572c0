import numpy as np
import pandas as pd

from imputers.samples import SAMPLES

AIRQUALITY_PATH = SAMPLES["airquality"].path
DOWNLOAD_BUTTON = "Download the imputed datasets"
HAS_FOCUS_SCRIPT = """name => document.activeElement.matches('a, button')
    && document.activeElement.innerText.trim().endsWith(name)"""
MAX_TAB_PRESSES = 80


def assert_valid_export(path, original):
    """Check for the original and 20 imputed datasets, with observed values intact and varying imputations."""
    long_frame = pd.read_csv(path)
    datasets = long_frame[original.columns].to_numpy().reshape(21, *original.shape)
    observed_mask = original.notna().to_numpy()

    assert long_frame[".imp"].tolist() == np.repeat(range(21), len(original)).tolist()
    np.testing.assert_array_equal(datasets[0], original)
    assert (datasets[:, observed_mask] == original.to_numpy()[observed_mask]).all()
    imputed_values = datasets[1:, ~observed_mask]
    assert (imputed_values > 0).all()
    assert (imputed_values.std(axis=0) > 0).all()


def activate_with_keyboard(app, name):
    for _ in range(MAX_TAB_PRESSES):
        app.page.keyboard.press("Tab")
        if app.page.evaluate(HAS_FOCUS_SCRIPT, name):
            app.page.keyboard.press("Enter")
            return
    raise AssertionError(f"{name!r} did not get the focus in {MAX_TAB_PRESSES} presses of Tab")


def test_upload_through_five_pages_to_export(app):
    app.upload_file(AIRQUALITY_PATH)
    assert "44 missing values" in app.text

    assert app.open_page("Patterns").page.get_by_test_id("stPlotlyChart").count()
    assert "35.1" in app.open_page("Mechanism").text

    app.open_page("Compare").click_button("Run and compare")
    legend_labels = set(app.page.locator(".legendtext").all_text_contents())
    assert {"auto", "pmm", "cart"} <= legend_labels

    assert_valid_export(app.open_page("Export").download_file(DOWNLOAD_BUTTON), pd.read_csv(AIRQUALITY_PATH))


def test_sample_to_export_takes_six_clicks(app):
    """Of the samples, pima takes the most clicks, because its missing values are coded as zeros."""
    app.page.evaluate(
        "clickCount = 0; addEventListener('click', event => clickCount += event.isTrusted, true)"
    )
    app.open_sample("pima").click_button("Treat all as missing")
    app.open_page("Compare").click_button("Run and compare")
    export_path = app.open_page("Export").download_file(DOWNLOAD_BUTTON)
    assert app.page.evaluate("clickCount") == 6

    pima = pd.read_csv(SAMPLES["pima"].path).drop(columns="diabetes")
    missing_codes = dict.fromkeys(["glucose", "pressure", "triceps", "insulin", "mass"], 0)
    assert_valid_export(export_path, pima.replace(missing_codes, np.nan))


def test_compare_warns_of_disguised_missing_values(app):
    app.open_sample("pima").open_page("Compare")

    assert "'insulin', 'mass' may be disguised missing values" in app.text


def test_main_workflow_is_keyboard_accessible(app):
    activate_with_keyboard(app, "Open airquality")
    app.page.locator(".st-key-current").wait_for()
    for name, expected_text in [
        ("Patterns", "Where are the missing values?"),
        ("Compare", "Run and compare"),
        ("Run and compare", "Recommended:"),
        ("Export", DOWNLOAD_BUTTON),
    ]:
        activate_with_keyboard(app.wait_until_idle(), name)
        app.page.get_by_text(expected_text).filter(visible=True).first.wait_for()
    app.wait_until_idle()
    with app.page.expect_download() as download_info:
        activate_with_keyboard(app, DOWNLOAD_BUTTON)
    assert_valid_export(download_info.value.path(), pd.read_csv(AIRQUALITY_PATH))
