import io
import json
import re

import openpyxl
import pandas as pd

DOWNLOAD_BUTTON = "Download the imputed data"


def build_workbook(title, rows):
    workbook = openpyxl.Workbook()
    for row in ([title], [], ["Kundennr.", "Menge", "Umsatz"], *rows):
        workbook.active.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def download_worksheet(app, button_name):
    return openpyxl.load_workbook(io.BytesIO(app.download_file(button_name).read_bytes())).active


def test_export_downloads_data_recipe_and_cell_origins(app):
    content = b"note;x;y\n=1+1;1,50;1\nb;;2\nb;2,50;3\nb;3,00;4\nb;4,25;5\nb;5,00;6\nb;6,50;7\n"
    app.upload_file("marks.csv", content).open_page("Export").click_button("Impute missing values")
    assert "Still missing" in app.text

    # A cell looks like a formula, so Excel is the default format.
    sheet = download_worksheet(app, DOWNLOAD_BUTTON)
    assert (sheet["C2"].value, sheet["C2"].data_type) == ("=1+1", "s")

    assert "would run it as a formula" in app.click_text("CSV").text
    lines = app.download_file(DOWNLOAD_BUTTON).read_text().splitlines()
    assert lines[:3] == [".imp,.id,note,x,y", "0,1,=1+1,1.5,1", "0,2,b,,2"]
    recipe = json.loads(app.download_file("Download the recipe").read_text())
    assert len(lines) == 1 + 7 * (recipe["m"] + 1)
    origins = pd.read_csv(app.download_file("Download cell origins"))
    assert (origins["x"] == "observed").tolist() == [True, False, *[True] * 5]

    app.click_text("Preview the first rows").click_text("Show the origin of each cell")
    app.page.locator("[data-testid=glide-cell-1-0]", has_text="observed").first.wait_for(state="attached")

    app.upload_file("more.csv", b"note,x,y\nb,,3\nb,1.5,4\n")
    new_data = pd.read_csv(app.download_file("Download the other file"))
    assert new_data["x"].notna().all()


def test_european_workbook_keeps_its_format_and_imputes_a_later_file(app):
    rows = [
        [100200 + 7 * quantity, quantity, f"{quantity * 10 + quantity % 2},50 €"] for quantity in range(1, 21)
    ]
    rows[4][2] = rows[6][0] = None
    assert "decimal comma" in app.upload_file("Januar.xlsx", build_workbook("Januar", rows)).text
    app.open_page("Compare").click_text("Closest values")
    app.open_page("Export").click_button("Impute missing values")

    sheet = download_worksheet(app, DOWNLOAD_BUTTON)
    assert (sheet["A1"].value, sheet["C4"].value, sheet["A10"].value) == ("Januar", "11,50 €", None)
    assert re.fullmatch(r"5[0-2],\d{2,4} €", sheet["C8"].value)

    app.upload_file("Februar.xlsx", build_workbook("Februar", [[100901, 9, None], [100902, 2, "20,00 €"]]))
    sheet = download_worksheet(app, "Download the other file")
    assert re.fullmatch(r"9[0-2],\d{2,4} €", sheet["C4"].value)
