import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.privacy import find_identifiers, privacy


def test_direct_identifiers_are_detected_by_name_kind_and_values():
    frame = pd.DataFrame(
        {
            "contact": [f"p{row % 6}@example.org" for row in range(20)],
            "LastName": ["x", "y"] * 10,
            "date_of_birth": [1990.0] * 20,
            "record": [f"R{row}" for row in range(20)],
            "drug_name": ["p", "q"] * 10,
            "zipper": [1.0] * 20,
        }
    )

    assert set(find_identifiers(imputers.as_table(frame))) == {
        "contact",
        "LastName",
        "date_of_birth",
        "record",
    }


@pytest.mark.parametrize(("method", "copies_values"), [("pmm", True), ("regression", False)])
def test_points_name_donor_methods_and_sensitive_columns(method, copies_values):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["age", "income"])
    frame.loc[::5, "income"] = np.nan
    result = imputers.impute(frame, method)

    text = " ".join(privacy(result.table, result).points)

    assert (f"'{method}'" in text) == copies_values
    assert "'income'" in text
    assert "'age'" not in text
