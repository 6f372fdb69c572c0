from tests.imputers.analysis.test_trial import simulate_trial


def test_trial_goes_from_upload_to_the_forest_plot(app, tmp_path):
    simulate_trial(120).to_csv(tmp_path / "trial.csv", index=False)

    app.upload_file(tmp_path / "trial.csv").open_page("Analyse").click_text("Analyse as a trial with dropout")

    assert "The reference arm was placebo" in app.text
    assert app.page.locator(".js-plotly-plot").count() == 2
