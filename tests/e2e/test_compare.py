import re
import shutil

from imputers.samples import SAMPLES

ALL_FIGURES_RENDERED_SCRIPT = (
    "[...document.querySelectorAll('figure')].every(figure => figure.querySelector('.main-svg'))"
)


def measure_brightness(locator):
    """Return the sum of the RGB channels of an element's text, times its opacity."""
    color = locator.locator("p").evaluate("element => getComputedStyle(element).color")
    red, green, blue, *alpha = map(float, re.findall(r"[\d.]+", color))
    return (red + green + blue) * (alpha or [1])[0]


def assert_selected_is_not_fainter(app, role, selected_name, other_name):
    selected, other = (
        app.page.get_by_role(role, name=name, exact=True) for name in (selected_name, other_name)
    )
    assert measure_brightness(selected) >= measure_brightness(other) > 3 * 128


def test_upload_to_recommendation_and_offline_report(open_browser_tab, tmp_path):
    app = open_browser_tab(color_scheme="dark")
    app.upload_file(SAMPLES["airquality"].path).open_page("Compare").click_button("Run and compare")
    assert "Recommended: auto" in app.text
    assert app.page.get_by_role("radio", name="auto (recommended)").is_checked()
    assert "are extrapolated and cannot be checked" in app.text
    for view in ("Variance", "Correlations", "Scatter"):
        app.click_text(view).page.locator(f".st-key-compare-{view.lower()} .scatterlayer").first.wait_for()
    assert_selected_is_not_fainter(app, "radio", "Scatter", "Variance")
    app.click_text("Fairness").select_option("Groups", "Month")
    assert "'Ozone' is missing more often where Month is 6" in app.text
    assert "Recommended: auto" in app.reload_page().text

    app.open_page("Analyse").click_text("Reference levels, squares", exact=False)
    app.enter_text("Or type a formula", "Ozone ~ Wind").click_button("Find the tipping point")

    download_path = app.open_page("Export").download_file("Download the report")
    assert_selected_is_not_fainter(app, "tab", "Another file", "Command")
    report_path = shutil.copy(download_path, tmp_path / "report.html")
    offline_context = app.context.browser.new_context(offline=True)
    page, requested_urls, errors = offline_context.new_page(), [], []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.goto(report_path.as_uri())
    page.wait_for_function(ALL_FIGURES_RENDERED_SCRIPT)
    assert page.locator("figure").count() >= 5
    report_text = page.inner_text("body")
    assert "as the comparison recommends" in report_text
    assert "Linear regression of Ozone, on 153 rows in each of 20 imputed datasets" in report_text
    assert "the 95% interval for Wind lies below 0" in report_text
    assert requested_urls == [report_path.as_uri()]
    assert errors == []
    offline_context.close()


def test_changing_the_goal_hides_results_that_used_the_target(app):
    app.open_sample("airquality").open_page("Export").click_button("Impute missing values").open_page(
        "Compare"
    )
    assert "Side by side" in app.text

    app.click_text("Prediction").select_option("Column to predict", "Ozone")
    assert "Side by side" not in app.text

    app.click_button("Run and compare")
    assert "on 'Ozone', where chance is 0" in app.text
    best_method = re.search(r"Recommended: (\w+)", app.text)[1]
    assert best_method != "regression"  # first in the list, and so selected until the scores arrive
    assert f"The next steps use {best_method}." in app.text
    app.click_text(f"Use {best_method} in scikit-learn, and this figure in a notebook")
    assert f"Imputer(method='{best_method}'" in app.text
    assert "Left empty Ozone (37 cells)" in app.click_text("Events").text
