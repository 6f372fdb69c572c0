import pandas as pd

from imputers.samples import SAMPLES


def test_chickweight_goes_from_upload_to_export_with_defaults(app):
    app.upload_file(SAMPLES["chickweight"].path)
    assert "50 subjects" in app.text

    app.open_page("Compare").click_button("Run and compare")
    exported = pd.read_csv(app.open_page("Export").download_file("Download the imputed data"))

    assert exported.groupby(".imp").size().unique().tolist() == [600]
    assert exported.loc[exported[".imp"] > 0, "weight"].notna().all()
