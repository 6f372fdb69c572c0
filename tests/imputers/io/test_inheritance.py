import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.io.inheritance import merge_detected_options
from imputers.recipe import ReadOptions, Recipe
from tests.fixtures.files import read_content
from tests.paths import FAULTS

LATER_FILES = {
    "dates": ("day_first_{}.csv", "Date", (pd.Timestamp("2026-02-01"), pd.Timestamp("2026-02-28")), {}),
    "decimal": ("decimal_comma_{}.xlsx", "Umsatz", (500, 25_000), {}),
    "sheet": ("month_sheet_{}.xlsx", "Menge", (1, 100), {"sheet": "Januar"}),
}


def get_paths(template):
    return FAULTS / template.format("january"), FAULTS / template.format("february")


@pytest.mark.parametrize(("template", "column", "limits", "options"), LATER_FILES.values(), ids=LATER_FILES)
def test_stored_recipe_and_fitted_recipe_apply_the_first_file(template, column, limits, options):
    first_path, later_path = get_paths(template)
    first_table = imputers.read(first_path, **options)
    recipe = Recipe.from_json(imputers.impute(first_table, "pmm").recipe.to_json())

    results = (
        imputers.run(imputers.read(later_path), recipe),
        imputers.fit(first_table, recipe).fill(imputers.read(later_path)),
        imputers.run(imputers.read(later_path, options=recipe.read, inherit=recipe.detected.read), recipe),
    )

    for result in results:
        assert result.completed()[column].between(*limits).all()
        assert "date_order" not in [question.type for question in result.questions]


@pytest.mark.parametrize("option", ["--recipe", "--fit-on"])
@pytest.mark.parametrize(("template", "column", "limits", "options"), LATER_FILES.values(), ids=LATER_FILES)
def test_command_applies_the_first_file(template, column, limits, options, option, tmp_path):
    first_path, later_path = get_paths(template)
    recipe_path, output_path = tmp_path / "recipe.json", tmp_path / "out.parquet"
    arguments = [
        "-o",
        str(output_path),
        "--method",
        "pmm",
        *(f"--{key}={value}" for key, value in options.items()),
    ]
    if option == "--recipe":
        assert main(["impute", str(first_path), *arguments, "--save-recipe", str(recipe_path)]) == 0

    source_path = recipe_path if option == "--recipe" else first_path
    assert main(["impute", str(later_path), *arguments, option, str(source_path)]) == 0

    assert imputers.read(output_path).frame[column].between(*limits).all()


def test_ambiguous_text_among_native_numbers_is_a_question():
    table = imputers.read(FAULTS / "decimal_comma_february.xlsx")

    assert [question.columns for question in table.questions if question.type == "decimal_mark"] == [
        ("Stück", "Umsatz")
    ]


def test_own_proof_overrides_inherited_options():
    inherited = ReadOptions(dates="day-first", decimal=",")

    frame = read_content("a,b,x\n01/25/2024,02/03/2024,1.5\n", inherit=inherited).frame

    assert (frame["b"][0].month, frame["x"][0]) == (2, 1.5)


def test_header_rows_are_inherited_by_a_short_file():
    first = read_content("Title\nk,x\n,kg\na,1\nb,2\nc,3\n")

    later = read_content("New title\nSecond,line\nk,x\n,kg\nd,4\n", inherit=first.source.detected_options)

    assert (later.schema.names, later.shape) == (("k", "x"), (1, 2))


def test_any_partition_may_prove_the_date_order():
    days = ("01/01/2024", "02/03/2024", "25/03/2024")

    merged = merge_detected_options(read_content(f"day,x\n{day},1\n").source.detected_options for day in days)

    assert merged.dates == "day-first"


def test_later_file_inherits_the_century_of_two_digit_years():
    first = imputers.read(b"hired,x\n14/03/31,1\n15/03/62,\n16/03/88,3\n")
    recipe = imputers.Recipe.from_json(imputers.impute(first, "mean").recipe.to_json())
    later_content = b"hired,x\n14/03/33,1\n15/03/04,\n16/03/57,4\n"

    later = imputers.read(later_content, inherit=recipe.detected.read)

    assert recipe.detected.read.years == (("hired", 1930, 1989),)
    assert later.frame["hired"].dt.year.tolist() == [1933, 2004, 1957]
    completed = imputers.run(imputers.read(later_content), recipe).completed()
    assert completed["hired"].dt.year.tolist() == [1933, 2004, 1957]


def test_declared_years_set_the_century():
    table = imputers.read(b"founded\n14/03/50\n15/03/99\n16/03/12\n", years=[("founded", 1850, 1949)])

    assert table.frame["founded"].dt.year.tolist() == [1850, 1899, 1912]
