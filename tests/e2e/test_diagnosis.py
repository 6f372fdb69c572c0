import numpy as np
import pandas as pd

from imputers.samples import SAMPLES


def test_patterns_and_mechanism_of_airquality(app):
    app.open_sample("airquality").open_page("Patterns")
    assert "72.5% of 153" in app.text
    matrix = app.page.locator(".js-plotly-plot").filter(has_text="Solar.R")
    assert matrix.bounding_box()["y"] < 768 / 2
    plot_area, toolbar = (matrix.locator(name).first.bounding_box() for name in (".nsewdrag", ".modebar-btn"))
    assert toolbar["x"] >= plot_area["x"] + plot_area["width"]  # the column names are above the plot area
    app.click_text("Some groups or periods have no observed value", exact=False)
    assert "'Ozone' has no observed value in rows 52 to 61" in app.text
    expected_text_by_view = {
        "By column": "24.2% (37)",
        "Frequent patterns": "4 of 4 patterns",
        "Correlations": "Clusters of columns",
        "By group or time": "same proportion in every group",
    }
    for view, expected_text in expected_text_by_view.items():
        app.click_text(view).page.get_by_text(expected_text).first.wait_for()
    assert b"<svg" in app.click_text("For papers").download_file("Download SVG").read_bytes()

    app.open_page("Mechanism").click_text("Compare pairwise deletion, listwise deletion and EM")
    for expected_text in ("35.11", "0.00142", "(MCAR) is rejected", "only the 111 complete cases"):
        assert expected_text in app.text
    assert "Download SVG" in app.open_page("Patterns").text


def test_collinear_columns_are_tested_on_a_subset(app):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(100, size=(120, 3)), columns=["a", "b", "<i>c</i>"])
    frame["total"] = frame.a + frame.b
    app.upload_file("sums.csv", frame.mask(rng.random(frame.shape) < 0.1).to_csv(index=False).encode())

    assert "it uses a subset" in app.open_page("Mechanism").text
    assert "'a', 'b', '<i>c</i>'." in app.text
    assert "p-value" in app.text


def test_chickweight_has_views_of_its_visits(app):
    app.upload_file(SAMPLES["chickweight"].path)

    assert "5 monotone" in app.open_page("Patterns").text
    assert "Dropout depends on the previous value of 'weight'" in app.open_page("Mechanism").text
