import numpy as np
import pytest
from pytest import approx
from scipy import stats

import imputers
from imputers import Correlations
from imputers.errors import InvalidParameterError

ANALYSIS = Correlations(("y", "x", "z"))


def test_single_dataset_matches_scipy(complete_frame, make_datasets):
    expected = stats.pearsonr(complete_frame["y"], complete_frame["x"])

    row = ANALYSIS.fit(make_datasets(complete_frame)).table.loc["y with x"]

    assert row[["estimate", "ci_low", "ci_high"]].tolist() == approx(
        [expected.statistic, *expected.confidence_interval()]
    )


def test_correlations_are_pooled_on_the_fisher_z_scale(result):
    fisher_z = [
        np.arctanh(result.completed(index)[["y", "x"]].corr().iloc[0, 1]) for index in range(result.m)
    ]
    expected = imputers.pool_scalar(fisher_z, [1 / 237] * result.m)

    assert result.analyse(ANALYSIS).table.loc["y with x", "ci_low"] == approx(np.tanh(expected.ci_low))


@pytest.mark.parametrize(("names", "cause"), [(("y",), "got 1"), (("y", "group"), "'group'")])
def test_invalid_columns_error_names_the_cause(result, names, cause):
    with pytest.raises(InvalidParameterError, match=cause):
        result.analyse(Correlations(names))


def test_empty_cells_exclude_rows_from_their_own_pairs_only(complete_frame, make_datasets):
    frame = complete_frame.assign(z=complete_frame["z"].mask(complete_frame["group"] == "a"))
    expected = frame[["y", "x", "z"]].corr().to_numpy()[np.triu_indices(3, 1)]

    table = ANALYSIS.fit(make_datasets(frame)).table

    assert table["estimate"].tolist() == approx(expected.tolist())
    assert table["n"].tolist() == [240, frame["z"].count(), frame["z"].count()]


def test_label_names_the_high_level_of_a_binary_column(complete_frame, make_datasets):
    pooled = Correlations(("ill", "x")).fit(make_datasets(complete_frame))

    assert pooled.labels == {"ill with x": "ill (yes vs no) with x"}
    assert pooled.table["estimate"].item() == approx(complete_frame["x"].corr(complete_frame["ill"] == "yes"))
