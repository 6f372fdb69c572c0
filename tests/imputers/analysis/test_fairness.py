import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.fairness import MISSING_GROUP_LABEL, fairness, get_group_columns
from imputers.errors import InvalidParameterError


@pytest.fixture(scope="module")
def incomes():
    """Group b has a higher mean, a larger variance and more missing values."""
    rng = np.random.default_rng(0)
    group = np.repeat(["a", "b", "tiny", None], [1000, 600, 8, 40])
    is_b = group == "b"
    income = rng.normal(10 * is_b, 1 + 2 * is_b)
    missing_mask = rng.random(len(group)) < 0.1 + 0.3 * is_b
    return pd.DataFrame({"group": group, "income": np.where(missing_mask, np.nan, income)})


def test_group_statistics_match_theory(incomes):
    result = imputers.impute(incomes, "mean")
    overall_mean, groups = incomes["income"].mean(), incomes["group"]
    expected_shifts = (
        result.completed()["income"].groupby(groups).mean() - incomes["income"].groupby(groups).mean()
    )
    expected_errors = [np.hypot(overall_mean, 1), np.hypot(10 - overall_mean, 3)]

    table = fairness(result, "group").table.set_index("level")

    assert table["small"].to_dict() == {"a": False, "b": False, "tiny": True, MISSING_GROUP_LABEL: False}
    assert table.loc["b", "missing"] == incomes["income"][groups == "b"].isna().mean()
    assert table["shift"][:3].tolist() == pytest.approx(expected_shifts.tolist())
    assert table["error"][:2].tolist() == pytest.approx(expected_errors, rel=0.08)


def test_disparities_name_the_worse_group_first(incomes):
    disparities = fairness(imputers.impute(incomes, "mean"), "group").disparities

    assert len(disparities) == 2
    assert all(" is b (" in sentence.partition("than")[0] for sentence in disparities)


def test_listwise_deletion_has_no_error_and_a_note_says_why(incomes):
    audit = fairness(imputers.impute(incomes, "listwise"), "group")

    assert audit.table["error"].isna().all()
    assert "could not be measured" in " ".join(audit.notes)


def test_only_columns_with_few_levels_are_groups(incomes):
    assert get_group_columns(imputers.as_table(incomes)) == ["group"]
    with pytest.raises(InvalidParameterError, match="`group`"):
        fairness(imputers.impute(incomes, "mean"), "income")
