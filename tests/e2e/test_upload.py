import io

import pandas as pd

import imputers
from tests.e2e.driver import get_visible_text

PNG_CONTENT = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4


def get_table_summary(app):
    """Return the sidebar's summary of the current table on one line."""
    return " ".join(get_visible_text(app.page.locator(".st-key-current")).split())


def assert_missing_count(app, expected):
    assert f" {expected} missing value" in get_table_summary(app)


def open_section(app, name):
    app.page.get_by_role("radio", name=name).click()
    return app.wait_until_idle()


def edit_cell(app, row_index, column_index):
    """The grid is a canvas, so navigate to the cell with the keyboard, from the first cell."""
    app.page.get_by_test_id("stDataFrame").first.click(position={"x": 20, "y": 50})
    for key in ["ArrowDown"] * row_index + ["ArrowRight"] * column_index + ["Enter"]:
        app.page.wait_for_timeout(200)
        app.page.keyboard.press(key)


def test_disguised_missing_values_are_accepted_per_column_and_can_be_undone(app):
    app.open_sample("pima")
    assert "A true zero, or not measured?" in app.text
    assert_missing_count(app, 0)
    assert_missing_count(app.click_button("Not measured"), 5)
    app.click_button("They are real")
    assert_missing_count(app.click_button("Treat all as missing").reload_page(), 617)
    assert "disguised missing values" not in app.text

    edit_cell(open_section(app, "Missing markers"), 0, 4)
    app.page.locator(".st-key-current").get_by_text("612 missing values").wait_for()


def test_unusable_file_does_not_replace_the_current_table(app):
    app.open_sample("airquality")
    for content, expected_message in [
        (b"", "is empty"),
        (b"a,b\n", "no rows"),
        (PNG_CONTENT, "bad.csv"),
        (b"a,b\nNA,NA\nNA,NA\n", "only missing values"),
        (b"a,b\n1,2\n3,4\n", "has no missing values"),
    ]:
        app.upload_file("bad.csv", content)
        assert expected_message in get_visible_text(app.page.get_by_test_id("stAlert").first)
        assert get_table_summary(app).startswith("airquality.csv")
    assert get_table_summary(app.click_button("Open it anyway")).startswith("bad.csv")

    assert "is empty" in app.upload_file("empty.csv", b"").text
    assert "is empty" not in app.reload_page().text
    assert get_table_summary(app.click_button("Go back to airquality")).startswith("airquality.csv")


def test_rules_are_suggested_entered_previewed_and_removed(app, cases):
    open_section(app.upload_file(cases / "derived_total.csv"), "Rules")
    assert "Rule 1: 'total' is the sum of" in app.click_button("Use it").text
    assert "Deduces 2 missing values" in app.text

    app.select_option("For the column", "part_b")
    assert "it ends where a value" in app.enter_text("It does not apply where", "part_c >").text
    assert "Marks 1 of" in app.enter_text("It does not apply where", "part_c = 4").text
    app.page.get_by_role("textbox", name="Such cells take the value").fill("7")  # the click commits it
    assert_missing_count(app.click_button("Add this rule"), 10)
    assert "and is 7 there" in app.text

    app.click_button("Remove").page.get_by_role("button", name="Remove this rule").first.dblclick(delay=200)
    assert "Rule 1" not in app.wait_until_idle().text
    assert_missing_count(app, 10)


def test_workbook_is_reread_from_another_sheet(app):
    sheets = {
        "first": pd.DataFrame({"a": [1, None, 3], "b": [1, 2, 3]}),
        "second": pd.DataFrame({"x": [1, 2], "y": [None, 2], "z": [5, 6]}),
    }
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for sheet_name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=sheet_name, index=False)

    app.upload_file("book.xlsx", buffer.getvalue()).click_button("Change how it is read")
    app.select_option("Sheet", "second").click_button("Read again")

    assert "2 rows × 3 columns" in get_table_summary(app)


def test_date_order_recipe_and_column_kind_are_applied(app):
    app.upload_file("visits.csv", b"day,n\n03/04/2025,1\n05/06/2025,\n07/08/2025,99\n01/02/2025,4\n")
    assert "3rd of April" in app.text
    assert "3rd of April" not in app.click_button("Month first").text

    recipe = imputers.Recipe(columns={"n": imputers.Column(missing=("99",))})
    assert_missing_count(app.upload_file("recipe.json", recipe.to_json().encode()), 2)

    edit_cell(open_section(app, "Columns"), 1, 1)
    app.page.get_by_role("option", name="category").click()
    app.page.locator("[data-testid=glide-cell-1-1]", has_text="category").wait_for(state="attached")
    app.wait_until_idle().click_text("Level order, bounds and predictors").select_option("Column", "n")
    assert "select them from lowest to highest" in app.text


def test_survey_is_declared_by_answering_questions(app):
    health = ["Refused", *["poor", "good", "fair"] * 20]
    rows = [
        f"{health[index]},yes,{index % 7 + 1}" if index % 2 else f"{health[index]},no," for index in range(60)
    ]
    app.upload_file("survey.csv", "\n".join(["health,drinks,days", *rows]).encode())
    assert_missing_count(app, 0)  # the skipped question is detected
    assert_missing_count(app.click_button("Treat as missing"), 1)
    assert "poor, fair, good" in app.text
    assert "What kind of column" not in app.click_button("Use this order").text

    open_section(app, "Rules").click_button("Set a value").enter_text("These cells take the value", "0")
    assert "and is 0 there" in app.text
