import docx

from imputers.samples import SAMPLES


def test_table_one_and_the_analysis_go_into_the_word_document(app):
    app.upload_file(SAMPLES["airquality"].path).open_page("Analyse").click_button("Impute missing values")
    app.click_text("Reference levels, squares", exact=False)
    app.enter_text("Or type a formula", "Ozone ~ Wind")
    app.click_text("Add Table 1").select_option("A column for each level of", "Month")

    document = docx.Document(app.download_file("Word document"))

    assert document.tables[0].cell(0, 2).text.split() == ["5", "(n", "=", "31)"]
    assert len(document.inline_shapes) == 1
