"""Made-up files in the layouts of common downloads, and tables that only resemble those layouts."""

import numpy as np
import pytest

import imputers
from imputers.errors import ReadError
from tests.fixtures.files import create_xlsx, get_kinds, read_content

COLORS = ("red", "green", "blue")


def repeat(template, count=12):
    return "".join(
        template.format(
            i=i, day=i + 1, x=round(10 + 7 * np.sin(i), 1), n=20 + i * 7 % 11, color=COLORS[i % 3]
        )
        + "\n"
        for i in range(count)
    )


LAYOUTS = {
    "long-comment-block": (
        "# Use of these data, and credit\n" * 150 + "day,x\n" + repeat("{day},{x}"),
        "day x",
    ),
    "commented-header": ("# Station 4\n# day,x,n\n" + repeat("{day},{x},{n}"), "#_day x n"),
    "buoy": ("#YY  MM DD WSPD\n#yr  mo dy m/s\n" + repeat("2024 01 {day:02} {x:4}"), "YY MM DD WSPD"),
    "commented-aligned-header": (
        "# Means\n#\n# year   mean  days\n" + repeat("  19{n}  {x:5}  {n:4}"),
        "year mean days",
    ),
    "gauge": (
        "# Provisional data\n#\nagency\tdate\tflow\n5s\t20d\t14n\n" + repeat("XY\t2024-01-{day:02}\t{x}"),
        "agency date flow",
    ),
    "header-block": (
        "-BEGIN HEADER-\nDaily data\nLocation: latitude 4.5, longitude 3\nT = Temperature\n-END HEADER-\n"
        "YEAR,DOY,T,RH\n" + repeat("2020,{day},{x},{n}"),
        "YEAR DOY T RH",
    ),
    "site-metadata": (
        "latitude,longitude,elevation,zone\n52.5,13.4,38.0,GMT\n\ntime,t,rh\n"
        + repeat("2024-01-{day:02},{x},{n}"),
        "time t rh",
    ),
    "site-metadata-narrower": (
        "latitude,longitude\n52.5,13.4\n\ntime,t,rh,k\n" + repeat("2024-01-{day:02},{x},{n},{color}"),
        "time t rh k",
    ),
    "logger-as-wide-as-table": (
        "TOA5,Plot,1234\nTIMESTAMP,RECORD,T\nTS,RN,Deg C\n,,Avg\n"
        + repeat("2024-01-{day:02} 10:00:00,{i},{x}"),
        "TIMESTAMP RECORD T",
    ),
    "survey-two-rows": (
        "Start,Id,Q1,Q2\nStart Date,Response ID,Which colour?,Your age?\n"
        + repeat("2024-01-{day:02},R_{i},{color},{n}"),
        "Start Id Q1 Q2",
    ),
    "survey-sub-header": (
        "Respondent,Start,Colour?,Age?\n,,Response,Open-Ended Response\n"
        + repeat("1{n}{i},2024-01-{day:02},{color},{n}"),
        "Respondent Start Colour? Age?",
    ),
    "survey-multiline-question": (
        'Start,Q1,Q2,Q3\nStart Date,"Which colours,\nif any?",2020,Why?\n'
        + ",".join(f'"{{""ImportId"":""q{index}""}}"' for index in range(4))
        + "\n"
        + repeat('2024-01-{day:02},"{color},black",{n},{color}'),
        "Start Q1 Q2 Q3",
    ),
    "wide-title": ("Mean temperature,January\nUnits: degrees\nyear,x\n" + repeat("19{n},{x}"), "year x"),
    "comment-header-before-gap": (
        "Source: Institute\n\n# STN, X, N\n\n" + repeat(" 260, {x}, {n}"),
        "#_STN X N",
    ),
    "aligned-units": (
        "Oxford\n   yyyy   tmax    sun\n          degC  hours\n" + repeat("   18{n}   {x:4}     {n}"),
        "yyyy tmax sun",
    ),
    "aligned-under-numeric-title": (
        "Station, 25m\nA month with over 2 missing days is marked by  ---.\n   yyyy   tmax    sun\n"
        + repeat("   18{n}   {x:4}     {n}", 11)
        + "   1899   10.5     21#\n",
        "yyyy tmax sun",
    ),
    "survey-without-numbers": (
        "Q1,Q2\nYour first colour?,Your second colour?\n" + repeat("{color},{color}ish"),
        "Q1 Q2",
    ),
    "metadata-footer": (
        "land,x,n\n"
        + repeat("L{i},{x},{n}")
        + ",,\nLast updated: today,,\nCode,License,Name\nSE,CC BY,Enrolment\n",
        "land x n",
    ),
    "years-under-titles": (
        "Table 3\nBy year,,\n\nland,2019,2020\n" + repeat("L{i},{x},{n}"),
        "land 2019 2020",
    ),
    "padded-key-values": (
        "Source,Example,,\nUpdated,2025-01-28,,\n,,,\nland,code,2019,2020\n" + repeat("L{i},C{i},{x},{n}"),
        "land code 2019 2020",
    ),
    "wavelengths": ("sample,400.5,401.0,401.5\n" + repeat("S{i},{x},{x},{n}"), "sample 400.5 401.0 401.5"),
    "doses": ("plant,5,10,100\n" + repeat("P{i},{x},{x},{n}"), "plant 5 10 100"),
    "blank-corner": (",x,n\n" + repeat("r{i},{x},{n}"), "column_1 x n"),
    "r-write-table": ('"x" "k"\n' + repeat('"{day}" {x} "{color}"'), "column_1 x k"),
    "r-write-table-3": ('"x" "n" "k"\n' + repeat('"{day}" {x} {n} "{color} one"'), "column_1 x n k"),
    "single-spaces": ("x n k\n" + repeat("{x} {n} {color}"), "x n k"),
    "fixed-width-blanks": (
        "city        x    n\n" + repeat("Oslo     {x:4}   {n}", 10) + "New York        21\nBern      1.5\n",
        "city x n",
    ),
    "spaces-and-tab": (repeat('{x}   {n}   307.0   {day}\t"car, {color}"'), 5),
    "headerless-labels": (repeat("{color},{color},y"), 3),
    "headerless-padded": (repeat("{n}, {color}, 77{i}16, <=50K"), 4),
    "headerless-increasing": (repeat("{day},{n},1{n}"), 3),
    "arff": (
        "% Notes\n@relation r\n@attribute x numeric\n@attribute 'n' real\n@attribute k {a,b}\n\n@data\n"
        + repeat("{x},{n},{color}"),
        "x n k",
    ),
    "database-client": ("k|x|n\n---+---+---\n" + repeat("{color}|{x}|{n}") + "(12 rows)\n", "k x n"),
    "dashed-rule": ("k,x,n\n-----,---,---\n" + repeat("{color},{x},{n}") + "\n(12 rows affected)\n", "k x n"),
    "footnotes": ("k,x,n\n" + repeat("{color},{x},{n}") + "\nSource: Office, 2024\n* Provisional\n", "k x n"),
    "legend": (
        "k,x,n,m\n" + repeat("{color},{x},{n},{i}") + ",,,\nSpecial value,,,\n:,not available,,\n",
        "k x n m",
    ),
    "footer-among-ids": ("id,x,n\n" + repeat("{day},{x},{n}") + "Confidential,,\n", "id x n"),
    "comment-between-rows": (
        "x,n\n" + repeat("{x},{n}", 6) + "# sensor replaced\n" + repeat("{x},{n}", 6),
        "x n",
    ),
    "section-headings": (
        "k,x,n\n" + "".join(f"{s},,\n" + repeat("{color},{x},{n}", 6) for s in ("North", "South")),
        "k x n",
    ),
    "concatenated": (("Logger 7\nt,x,n\ns,V,%\n" + repeat("{day},{x},{n}", 6)) * 2, "t x n"),
    "total-first": ("k,i\nAll regions,66\n" + repeat("{color},{i}"), "k i"),
    "unlabelled-total": ("k,i,day\n" + repeat("{color},{i},{day}") + ",66,78\n", "k i day"),
    "unlabelled-subtotals": (
        "g,k,i\n" + "".join(repeat(g + ",{color},{day}", 6) + f"{g},,21\n" for g in "AB"),
        "g k i",
    ),
    "summary-rows": ("k,i,day\n" + repeat("{color},{i},{day}") + "Mean,5.5,6.5\nMax,11,12\n", "k i day"),
    "side-table": ("k,x,,rate\n" + repeat("{color},{x},,0.19", 1) + repeat("{color},{x},,", 11), "k x"),
    "comma-keys-in-tsv": (
        "freq,unit,sex,geo\t2020 \n" + repeat("A,PC,T,L{i}\t{x} p"),
        "freq,unit,sex,geo 2020",
    ),
    "literal-quotes": ("k\tx\n" + repeat("{color}\t{x}", 9) + '"Big\t1\nsmall\t2\nend"\t3\n', "k x"),
    "total-as-name": ("k,x\n" + repeat("{color},{x}", 11) + "Total,9.5\n", "k x"),
    "total-as-level": ("land,sex,n\n" + repeat("L{i},F,{n}\nL{i},M,10\nL{i},Total,4{i}", 4), "land sex n"),
    "empty-last-record": ("name,x,n\n" + repeat("Ann {color},{x},{n}", 11) + "Bob Smith,,\n", "name x n"),
    "empty-first-record": ("id,x,n\nP0,,\n" + repeat("P{day},{x},{n}", 11), "id x n"),
    "non-detects-first": ("well,x,n\nW0,ND,ND\n" + repeat("W{day},{x},{n}", 11), "well x n"),
    "percent-name": ("% change,k\n" + repeat("{x},{color}"), "%_change k"),
    "count-name-over-text": ("# of kids,k\n" + repeat("some,{color}"), "#_of_kids k"),
    "numbered-columns": ("0,1\n" + repeat("{i},{i}"), "0 1"),
    "tick-boxes": ("Tea,Milk\n" + "Tea,\n,Milk\nTea,Milk\n" * 4, "Tea Milk"),
    "hash-values": ("#,color,x\n" + repeat("{day},#ff00{n},{x}"), "# color x"),
    "multiline-note": ("x,note\n" + repeat("{x},ok", 11) + '1,"See\n\nSource: the old book"\n', "x note"),
    "phrases": ("address\n" + repeat("{n} {color} street"), "address"),
    "timestamps": ("time\n" + repeat("2024-01-{day:02} 10:00"), "time"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_its_twelve_records(layout):
    text, names = LAYOUTS[layout]
    if isinstance(names, int):
        names = " ".join(f"column_{number}" for number in range(1, names + 1))

    table = read_content(text, detect=())

    assert [name.replace(" ", "_") for name in table.schema.names] == names.split()
    assert table.shape[0] == 12
    assert not table.parse_metadata.unparsed_cells or layout == "non-detects-first"


def test_blank_fixed_width_cells_are_missing():
    frame = read_content(LAYOUTS["fixed-width-blanks"][0]).frame

    assert frame["city"].tolist()[-2:] == ["New York", "Bern"]
    np.testing.assert_array_equal(frame[["x", "n"]].tail(2), [[np.nan, 21], [1.5, np.nan]])


@pytest.mark.parametrize("layout", ["footer-among-ids", "section-headings", "summary-rows", "legend"])
def test_keep_makes_records_of_every_row(layout):
    text, _ = LAYOUTS[layout]

    assert read_content(text, empty_rows="keep").shape[0] == text.count("\n") - 1


@pytest.mark.parametrize("last_line", ["red,1.5", "red", "Ann Lee,2"])
def test_short_last_record_is_not_a_footnote(last_line):
    with pytest.raises(ReadError, match="line 14"):
        read_content("k,x,n\n" + repeat("{color},{x},{n}") + last_line)


def test_declared_kind_does_not_change_the_rows():
    table = read_content(LAYOUTS["concatenated"][0], columns={"x": {"kind": "number"}})

    assert table.shape == (12, 3)


@pytest.mark.parametrize(
    ("first_sheet", "first_rows", "expected"),
    [
        ("Sheet1", [["variable", "meaning"], *[[f"v{i}", "text"] for i in range(20)]], "Data"),
        ("Read me", [["table", "page"], *[[f"t{i}", i] for i in range(20)]], "Data"),
        ("Sheet1", [["a", "b"], *[[i, i / 2] for i in range(20)]], "Sheet1"),
    ],
)
def test_documentation_sheet_is_passed_over(first_sheet, first_rows, expected):
    content = create_xlsx(**{first_sheet: first_rows, "Data": [["x", "y"], *[[i, i] for i in range(60)]]})

    table = imputers.read(content, detect=())

    assert table.source.understood.sheet == expected
    assert get_kinds(table) == ["number", "number"]


def test_unnamed_column_of_status_letters_is_not_imputed():
    titles = [["Dataset:", "Unemployment"], [], ["Sex", None, "Total"], []]
    records = [[f"L{index}", index + 0.5, "p" if index == 3 else None, index * 2.5] for index in range(12)]

    table = imputers.read(create_xlsx(Data=[*titles, ["TIME", "2019", None, "2020"], *records]))

    assert table.schema.get_names(np.flatnonzero(table.schema.is_predictor)) == ["2019", "2020"]


@pytest.mark.parametrize("zone", ["GMT+1", "EST", "UTC-03:30"])
def test_time_with_a_zone_name_is_a_local_time(zone):
    table = read_content("Timestamp,x\n" + repeat(f"2024/01/{{day:02}} 3:10:00 PM {zone},{{x}}"))

    assert str(table.frame["Timestamp"][0]) == "2024-01-01 15:10:00"
    assert table.format_values(0, table.values[:1, 0])[0].endswith(f":10:00 PM {zone}")


def test_many_values_with_a_unit_are_numbers_and_few_are_labels():
    table = read_content("height,dose\n" + repeat("17{i}.5 cm,10 mg", 10) + "150 cm,placebo\n,20 mg\n")

    assert get_kinds(table) == ["number", "category"]
    assert table.format_values(0, np.array([160.25])) == ["160.25 cm"]


@pytest.mark.parametrize(
    ("codes", "expected_counts", "question_count"),
    [("-200,-200\n" * 4, [4, 4], 0), ("-200,25\n" * 4, [0, 0], 1), ("-99,25\n", [1, 0], 0)],
)
def test_negative_code_of_an_instrument_is_found(codes, expected_counts, question_count):
    table = read_content("x,n\n" + repeat("{x},{n}", 40) + codes)

    assert (table.missing.sum(axis=0).tolist(), len(table.questions)) == (expected_counts, question_count)
