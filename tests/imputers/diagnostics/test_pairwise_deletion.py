import numpy as np
import pytest

import imputers
from imputers.diagnostics.em_estimates import FailureCause


def test_pairwise_matches_the_reference(single_case, load_case_frame):
    result = imputers.pairwise(load_case_frame(single_case))

    np.testing.assert_allclose(result.correlation, single_case["correlation"], rtol=1e-10, atol=1e-12)
    assert result.n.to_numpy().tolist() == single_case["n"]
    assert result.min_eigenvalue == pytest.approx(single_case["min_eigenvalue"])
    assert result.positive_semidefinite == (single_case["min_eigenvalue"] > 0)
    assert result.positive_semidefinite != any("not positive semi-definite" in note for note in result.notes)


def test_em_is_unbiased_under_mar_and_deletion_is_not(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(3), 5000, 2)
    frame.loc[frame.x0 > 0, "x1"] = np.nan

    means = imputers.pairwise(frame).side_by_side("mean").set_index("column").loc["x1"]

    assert means[["pairwise", "listwise", "em"]].tolist() == pytest.approx([-0.56, -0.56, 0], abs=0.1)


def test_em_failure_is_kept_as_a_field(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(4), 50, 2, 0.1).eval("total = x0 + x1")

    result = imputers.pairwise(frame)

    assert result.em is None
    assert result.em_error.cause is FailureCause.COLLINEAR_COLUMNS
