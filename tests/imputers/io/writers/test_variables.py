import pandas as pd
import pyreadstat
import pytest

import imputers
from tests.paths import EDGE_CASES, FAULTS


@pytest.mark.parametrize(("suffix", "reader"), [(".sav", pyreadstat.read_sav), (".dta", pyreadstat.read_dta)])
def test_labels_and_missing_codes_round_trip(suffix, reader, tmp_path):
    input_path, output_path = EDGE_CASES / f"questionnaire{suffix}", tmp_path / f"output{suffix}"
    expected_frame, expected_metadata = reader(input_path, user_missing=True)

    imputers.write(imputers.read(input_path), output_path)

    frame, metadata = reader(output_path, user_missing=True)
    pd.testing.assert_frame_equal(frame, expected_frame, check_dtype=False)
    for attribute in ("column_labels", "variable_value_labels", "missing_ranges", "missing_user_values"):
        assert getattr(metadata, attribute) == getattr(expected_metadata, attribute)


@pytest.mark.parametrize(
    ("suffix", "display_format", "numbers"),
    [
        (".sav", "TIME8", [131_400, 3600]),
        (".sav", "MOYR8", [13_928_630_400, 13_931_308_800]),
        (".dta", "%tcHH:MM:SS", [131_400_000, 3_600_000]),
        (".dta", "%tdDD/NN/CCYY", [23_436, 23_437]),
        (".dta", "%tm", [770, 771]),
    ],
)
def test_raw_dates_and_durations_come_back_with_their_formats(suffix, display_format, numbers, tmp_path):
    input_path, output_path = tmp_path / f"input{suffix}", tmp_path / f"output{suffix}"
    frame = pd.DataFrame({"when": [*numbers, None], "x": [1, None, 3]}, dtype=float)
    getattr(pyreadstat, f"write_{suffix[1:]}")(frame, input_path, variable_format={"when": display_format})

    imputers.write(
        imputers.impute(imputers.read(input_path), "random", columns={"when": {"role": "fill"}}), output_path
    )

    output, metadata = getattr(pyreadstat, f"read_{suffix[1:]}")(
        output_path, disable_datetime_conversion=True
    )
    assert output["when"][:2].tolist() == numbers
    assert output["when"][2] in numbers
    assert metadata.original_variable_types["when"] == display_format


def test_user_missing_date_keeps_its_code(tmp_path):
    frame = pd.DataFrame({"day": [13_928_630_400.0, 86_400.0]})
    pyreadstat.write_sav(
        frame, tmp_path / "in.sav", variable_format={"day": "DATE11"}, missing_ranges={"day": [86_400.0]}
    )

    imputers.write(imputers.read(tmp_path / "in.sav"), tmp_path / "out.sav")

    output, metadata = pyreadstat.read_sav(
        tmp_path / "out.sav", user_missing=True, disable_datetime_conversion=True
    )
    pd.testing.assert_frame_equal(output, frame)
    assert metadata.missing_ranges == {"day": [{"lo": 86_400, "hi": 86_400}]}


@pytest.mark.parametrize("m", [1, 2])
def test_spss_weight_is_kept(m, tmp_path):
    table = imputers.read(FAULTS / "weighted_cases.sav")

    imputers.write(imputers.impute(table, "random", m=m), tmp_path / "out.sav")

    assert table.source.weight_name is not None
    assert imputers.read(tmp_path / "out.sav").source.weight_name == table.source.weight_name
