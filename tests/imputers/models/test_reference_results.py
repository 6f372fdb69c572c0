"""Each case of pooled.json, which R pooled over the same five imputed datasets."""

import json

import pytest

import imputers
from imputers.models.marginal_means import MarginalMeans

CASE_NAMES = [
    "cox",
    "cox_stratified",
    "marginal_means",
    "random_intercept",
    "random_slope",
    "ordinal",
    "multinomial",
    "negative_binomial",
    "survey_mean",
    "survey_logistic",
]
TOLERANCE = 0.01
"""As a fraction of the standard error."""


def convert_to_r_name(term):
    name = term.replace("Intercept", "(Intercept)").replace("[T.", "").replace("]", "")
    return name.rpartition(" = ")[2]


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_pooled_estimates_match_r(shared, case_name):
    cases = json.loads((shared / "structured" / "pooled.json").read_text())
    case = cases[case_name]
    columns = {name: {"structure": structure} for name, structure in case.get("structure", {}).items()}
    result = imputers.read_imputations(shared / "structured" / f"{case['table']}.long.csv", columns=columns)

    if "by" in case:
        pooled = result.analyse(MarginalMeans(case["formula"], case["by"]))
        table = pooled.means
    else:
        pooled = result.analyse(
            imputers.Regression(case["formula"], case["family"], reference=case.get("reference"))
        )
        table = pooled.table

    assert list(cases) == CASE_NAMES
    table = table.rename(index=convert_to_r_name)
    assert set(table.index) == {expected["term"] for expected in case["terms"]}
    for expected in case["terms"]:
        assert table.loc[expected["term"], ["estimate", "std_error"]].tolist() == pytest.approx(
            [expected["estimate"], expected["std_error"]], abs=TOLERANCE * expected["std_error"]
        )
    if expected_components := case.get("variance_components"):
        components = list(pooled.parameters.values())[: len(expected_components)]
        assert components == pytest.approx(expected_components, rel=1e-3)
