import html
import re

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.reporting.report_data import build_report_data
from imputers.samples import SAMPLES
from viz.report import report

AIRQUALITY_PATH = SAMPLES["airquality"].path


def get_body_text(page):
    return html.unescape(page.partition("<body>")[2])


@pytest.fixture(scope="module")
def personal_result():
    """Has an identifier, a rare level, an extreme value and an unparsable cell that names a person."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "who": [f"person-{row}" for row in range(200)],
            "town": ["Rareham"] * 2 + ["Largeton", "Bigville", "Midborough"] * 66,
            "pay": rng.normal(100, 10, 200).round(2),
            "age": [*map(str, rng.integers(20, 70, 199)), "ask Jo Bloggs"],
        }
    )
    frame.loc[5, "pay"] = 987_654.25
    frame.loc[[0, *range(20, 60)], "pay"] = np.nan
    frame.loc[150:165, "town"] = None
    return imputers.impute(imputers.read(frame.to_csv(index=False).encode(), name="people.csv"), "median")


def test_report_omits_cell_text_and_small_groups_by_default(personal_result):
    text = get_body_text(report(personal_result, group="town"))

    assert "Jo Bloggs" in " ".join(map(str, personal_result.events))
    assert "Largeton" in text
    assert not re.search("Rareham|person-|Jo Bloggs|987654", text)


def test_include_rows_disables_suppression(personal_result):
    text = get_body_text(report(personal_result, group="town", include_rows=True))

    assert all(fragment in text for fragment in ("Rareham", "Jo Bloggs", "The imputed cells"))


def test_small_patterns_and_row_numbers_are_suppressed_by_default():
    result = imputers.impute(imputers.read(AIRQUALITY_PATH), "mean")

    redacted, full = build_report_data(result), build_report_data(result, include_rows=True)

    assert [row_count for _, row_count in full.patterns] == [111, 35, 5, 2]
    assert [row_count for _, row_count in redacted.patterns] == [111, 35]
    assert {"52", "61", "6"} <= set(re.findall(r"\d+", full.blind_spots[0]))
    assert re.findall(r"\d+", redacted.blind_spots[0]) == ["10"]  # only the missing count
    assert redacted.imputed_cells is None
    assert len(full.imputed_cells) == result.imputed_count


def test_report_escapes_column_names():
    name = "</script><img src=x onerror=alert(1)>{{ 7 * 191 }}"
    frame = pd.read_csv(AIRQUALITY_PATH).rename(columns={"Ozone": name})

    body = report(imputers.impute(frame, "pmm")).partition("<body>")[2]

    assert "<img" not in body
    assert name in html.unescape(body)
    assert body.count("<script") == body.count("</script>")


@pytest.mark.parametrize("method", ["listwise", "expand", "binned", "drop_columns"])
def test_report_accepts_a_reshaped_result(method):
    result = imputers.impute(imputers.read(SAMPLES["penguins"].path), method)

    assert f"<b>{method}</b>" in report(result, group="island", include_rows=True)
