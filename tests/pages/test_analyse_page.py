import io

import docx
import pandas as pd

import imputers
from imputers.samples import SAMPLES


def test_word_document_holds_every_ticked_analysis(dashboard):
    dashboard.click_button("Open airquality")
    dashboard.upload_file("recipe.json", imputers.Recipe(method="pmm", m=2).to_json().encode())
    workspace = dashboard.open_page("analyse").click_button("Impute missing values").workspace
    workspace.add_analysis(imputers.Regression("Temp ~ Solar.R"), "Excluded")
    workspace.add_analysis(imputers.Correlations(("Ozone", "Wind")), "Correlations")
    dashboard.set_value("text_input", "Or type a formula", "Ozone ~ Wind")

    content = dashboard.set_value("checkbox", "Excluded", False).download_file("Word document")

    title = docx.Document(io.BytesIO(content)).core_properties.title
    assert title == "Correlations; Linear regression of Ozone"


def test_unanswered_question_about_weights_is_shown_beside_the_estimates(dashboard):
    frame = pd.read_csv(SAMPLES["airquality"].path).rename(columns={"Wind": "survey weight"})
    dashboard.upload_file("survey.csv", frame.to_csv(index=False).encode())

    dashboard.open_page("analyse").click_button("Impute missing values")
    assert "may be part of the study design" in dashboard.text

    dashboard.open_page("upload").click_button("Ordinary columns").open_page("analyse")
    assert "may be part of the study design" not in dashboard.text
