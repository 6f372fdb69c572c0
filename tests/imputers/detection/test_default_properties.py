"""The defaults on random tables with codes, skips, totals and outliers, and on tables with none."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import imputers
from imputers.events.constraints import DetectedFact, OutliersExcluded


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**16),
    row_count=st.integers(100, 300),
    part_count=st.integers(2, 4),
    code=st.sampled_from([-9, -99, -999, 99999, 9.9e37]),
    has_skipped_part=st.booleans(),
    has_outlier=st.booleans(),
    method=st.sampled_from(["auto", "auto", "pmm", "regression"]),
)
def test_random_table_is_imputed_consistently(
    seed, row_count, part_count, code, has_skipped_part, has_outlier, method
):
    rng = np.random.default_rng(seed)
    part_names = [f"cost_{letter}" for letter in "abcd"[:part_count]]
    size, is_owner = rng.normal(100, 15, row_count).round(1), rng.random(row_count) < 0.7
    parts = (size[:, None] * rng.gamma(8, 0.3, (row_count, part_count)) + 20).round()
    is_skipped = ~is_owner & has_skipped_part
    parts[is_skipped, 0] = np.nan
    frame = pd.DataFrame(parts, columns=part_names).assign(total=np.nansum(parts, axis=1))
    frame = frame.mask((rng.random(frame.shape) < 0.12) & frame.notna(), code)
    outlier_row = int(rng.integers(row_count))
    size[outlier_row] *= 1000 if has_outlier else 1
    frame = frame.assign(size=size, owner=np.where(is_owner, "yes", "no"))
    frame = frame[rng.permutation(frame.columns)]
    is_observed = frame.notna() & (frame != code)

    result = imputers.impute(frame, method, m=2, seed=seed)

    for imputed in map(result.completed, range(2)):
        pd.testing.assert_frame_equal(imputed.where(is_observed), frame.where(is_observed))
        assert imputed[part_names[0]].isna().tolist() == is_skipped.tolist()
        np.testing.assert_allclose(imputed[part_names].sum(axis=1), imputed["total"])
        assert 0 <= imputed[part_names].min(axis=None) <= imputed[part_names].max(axis=None) < 2000
    outlier_rows = [event.row_numbers for event in result.events if isinstance(event, OutliersExcluded)]
    assert outlier_rows == [(outlier_row + 1,)] * has_outlier


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**16), row_count=st.integers(20, 400), missing_fraction=st.floats(0.02, 0.4))
def test_plain_table_has_no_detected_facts(seed, row_count, missing_fraction):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(row_count, 1)) + rng.normal(size=(row_count, 12))
    columns = [
        latent[:, :3].round(2),
        np.exp(latent[:, 3:6] / 2 + 3).round(1),
        rng.poisson(np.exp(latent[:, 6:8] / 3 + 1)),
        np.digitize(latent[:, 8:10], [-1.5, -0.5, 0.5, 1.5]) + 1,
        latent[:, 10:] > 0,
    ]
    frame = pd.DataFrame(np.column_stack(columns)).mask(rng.random(latent.shape) < missing_fraction)

    table = imputers.as_table(frame).complete_detection()

    assert [event for event in table.events if isinstance(event, DetectedFact)] == []


def test_public_tables_have_only_true_findings(shared):
    findings = {}
    for path in shared.glob("data/*.csv"):
        table = imputers.read(path).complete_detection()
        for event in table.events:
            if isinstance(event, DetectedFact):
                findings.setdefault(path.stem, set()).add(getattr(event, "code", event.kind))

    assert findings == {
        "boys": {"constraints"},
        "sleep": {"constraints"},
        "riskfactors": {"-9", "-7", "not_applicable", "constraints", "bounds"},
    }
