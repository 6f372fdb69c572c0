import pandas as pd
import pytest

import imputers
from imputers import Declaration, When
from imputers.errors import InvalidParameterError

FRAME = pd.DataFrame({"sex": ["m", "f", "m", "f"], "births": [None, None, 0, 2], "age": [30, 40, 50, 60]})


def test_rule_preview_lists_deduced_cells_with_their_inputs():
    (preview,) = imputers.preview_rules(FRAME, [When("births", 'sex = "m"', 0)])
    assert preview.cells.to_numpy().tolist() == [[1, "births", "0", "sex = m"]]


def test_condition_preview_lists_empty_cells_and_cautions_about_observed_ones():
    preview = imputers.preview_declaration(FRAME, Declaration("births", "not_applicable", 'sex = "m"'))

    assert preview.cells.to_numpy().tolist() == [[1, "births", "not applicable", "sex = m"]]
    assert "1 such row" in preview.cautions[0]


def test_formula_preview_lists_computed_values():
    preview = imputers.preview_declaration(FRAME, Declaration("births", "derived", "age / 10"))
    assert (preview.count, preview.cells["value"].tolist()) == (2, ["3", "4"])


@pytest.mark.parametrize(
    "declaration", [Declaration("births", "derived", "births + 1"), Declaration("sex", "derived", "age + 1")]
)
def test_self_referential_or_mistyped_formula_raises(declaration):
    with pytest.raises(InvalidParameterError):
        imputers.preview_declaration(FRAME, declaration)
