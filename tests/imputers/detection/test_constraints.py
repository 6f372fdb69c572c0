"""Totals, products, inequalities and one-hot blocks are detected, and hold in every imputation."""

import pickle

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.events.engine import FormulaMismatch
from tests.paths import FAULTS

METHOD_NAMES = ["auto", "bayes", "regression", "knn", "random"]


def impute_long(data, method="auto", **options):
    return imputers.impute(data, method, m=3, **options).long().query("`.imp` > 0")


@pytest.mark.parametrize("method", METHOD_NAMES)
@pytest.mark.parametrize("rules", [(), [imputers.Total("total_spend", ("rent", "food", "other"))]])
def test_parts_add_up_to_the_observed_total(method, rules):
    imputed = impute_long(imputers.read(FAULTS / "refused_parts.csv"), method, rules=rules)

    np.testing.assert_allclose(imputed[["rent", "food", "other"]].sum(axis=1), imputed["total_spend"])


def test_unconstrained_run_reports_the_totals_that_do_not_add_up():
    result = imputers.impute(imputers.read(FAULTS / "refused_parts.csv"), constrained=False)
    assert any(isinstance(event, FormulaMismatch) for event in result.events)


def test_skipped_part_counts_as_nothing():
    imputed = impute_long(imputers.read(FAULTS / "skipped_part.csv"))

    assert imputed["wage"].isna().equals(imputed["employed"] == 2)
    np.testing.assert_allclose(imputed[["wage", "benefits", "other"]].sum(axis=1), imputed["total"])


def test_product_is_solved_for_any_unknown():
    imputed = impute_long(imputers.read(FAULTS / "product_rule.xlsx"))

    assert set(imputed.query("Umsatz == 504.48 and Menge == 16")["Preis"]) == {31.53}
    np.testing.assert_allclose(imputed["Menge"] * imputed["Preis"], imputed["Umsatz"], atol=0.005)
    assert (imputed["Menge"] % 1 == 0).all()


@pytest.mark.parametrize("formula", ["a / (b / 100) ^ 2", "a - 2 * b + 5", "mean(a, b)", "-a * b"])
def test_declared_formula_holds_with_one_or_two_unknown_inputs(formula):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(70, 9, 100), "b": rng.normal(170, 8, 100), "c": np.nan})
    columns = {"c": {"derived": formula}}
    complete = imputers.impute(frame, columns=columns).completed()
    incomplete = complete.copy()
    incomplete.loc[:19, "a"] = incomplete.loc[10:29, "b"] = np.nan

    imputed = imputers.impute(incomplete, columns=columns).completed()

    recomputed = imputers.impute(imputed.assign(c=np.nan), columns=columns).completed()
    np.testing.assert_allclose(recomputed["c"], complete["c"])
    pd.testing.assert_frame_equal(imputed.drop(range(10, 20)), complete.drop(range(10, 20)))


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_part_is_not_above_its_whole(method):
    imputed = impute_long(imputers.read(FAULTS / "part_not_above_whole.csv"), method)
    assert (imputed["seeds_germinated"] <= imputed["seeds_sown"]).all()


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_one_hot_block_has_exactly_one_1(method):
    regions = impute_long(imputers.read(FAULTS / "one_hot_block.csv"), method).filter(like="region")

    assert regions.isin([0, 1]).all(axis=None)
    assert (regions.sum(axis=1) == 1).all()


def test_one_hot_draws_keep_unequal_proportions():
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(rng.choice(list("abc"), 2000, p=[0.7, 0.2, 0.1])).astype(float)
    frame.loc[:999] = np.nan

    imputed = imputers.impute(frame.assign(x=rng.normal(size=2000))).completed()

    np.testing.assert_allclose(imputed.loc[:999, list("abc")].mean(), frame.mean(), atol=0.05)


def test_constraints_of_a_complete_training_table_hold_in_new_rows_after_pickling():
    rng = np.random.default_rng(0)
    training = pd.DataFrame(rng.integers(10, 90, (100, 2)), columns=["net", "tax"]).eval("gross = net + tax")
    new_rows = pd.DataFrame({"net": [np.nan, 20], "tax": np.nan, "gross": [130, 50]})

    imputed = pickle.loads(pickle.dumps(imputers.fit(training))).fill(new_rows).completed()

    assert (imputed["net"] + imputed["tax"]).tolist() == [130, 50]


def test_common_word_alone_is_not_an_inequality():
    table = imputers.read(FAULTS / "wind_direction.csv").complete_detection()
    assert not table.detection.findings["constraints"].columns


def test_inequality_needs_another_numeric_column():
    frame = pd.DataFrame({"a": [1.0, None, 3.0], "b": list("xyz")})
    with pytest.raises(imputers.errors.InvalidParameterError):
        imputers.impute(frame, columns={"a": {"at_most": ["b"]}})


def test_draws_under_an_inequality_keep_the_slope():
    rng = np.random.default_rng(0)
    sown = rng.integers(1, 41, 4000)
    frame = pd.DataFrame({"seeds_sown": sown, "seeds_up": rng.binomial(sown, rng.beta(8, 2, 4000))})

    imputed = imputers.impute(frame.mask(rng.random(frame.shape) < 0.3)).completed()

    assert (imputed["seeds_up"] <= imputed["seeds_sown"]).all()
    slope, expected_slope = (np.polyfit(*table.to_numpy(float).T, 1)[0] for table in (imputed, frame))
    assert slope == pytest.approx(expected_slope, abs=0.01)


@pytest.mark.parametrize("file_name", ["capped_percent.csv", "product_rule.xlsx"])
def test_constant_marker_ignores_detected_constraints_and_bounds(file_name):
    table = imputers.read(FAULTS / file_name)
    names = table.schema.get_names(np.flatnonzero(table.schema.is_numeric))

    imputed = imputers.impute(table, "constant", value=-1).completed()

    pd.testing.assert_frame_equal(imputed[names], table.frame[names].fillna(-1))


LINKED_TOTALS = {
    "nested": {"ab": "a + b", "cd": "c + d", "total": "ab + cd"},
    "overlapping": {"ab": "a + b", "bc": "b + c"},
    "margins": {"ab": "a + b", "cd": "c + d", "ac": "a + c", "bd": "b + d"},
    "two breakdowns": {"ab": "a + b", "cd": "c + d", "total": "ab + cd", "ac": "a + c", "bd": "b + d"},
}


@pytest.mark.parametrize("method", ["auto", "knn"])
@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("formulas", LINKED_TOTALS.values(), ids=LINKED_TOTALS)
def test_linked_totals_all_hold(formulas, decimals, method):
    rng = np.random.default_rng(0)
    parts = rng.gamma(9, 5, (200, 1)) * rng.gamma(5, 0.2, (200, 4))
    frame = pd.DataFrame(parts.round(decimals), columns=list("abcd"))
    for name, formula in formulas.items():
        frame[name] = frame.eval(formula)

    imputed = impute_long(frame.mask(rng.random(frame.shape) < 0.3), method)

    assert imputed.min(axis=None) >= 0
    for name, formula in formulas.items():
        np.testing.assert_allclose(imputed[name], imputed.eval(formula), rtol=1e-6)


@pytest.mark.parametrize("method", ["auto", "knn"])
def test_total_equals_each_of_its_two_breakdowns(method):
    rng = np.random.default_rng(0)
    total = rng.integers(50, 500, 200)
    women, young = rng.binomial(total, 0.5), rng.binomial(total, rng.uniform(0.1, 0.5, 200))
    frame = pd.DataFrame(
        {"total": total, "women": women, "men": total - women, "young": young, "old": total - young}
    )

    imputed = impute_long(frame.mask(rng.random(frame.shape) < 0.3), method)

    np.testing.assert_allclose(imputed["women"] + imputed["men"], imputed["total"])
    np.testing.assert_allclose(imputed["young"] + imputed["old"], imputed["total"])
    assert imputed["young"].mean() == pytest.approx(young.mean(), rel=0.05)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_dummies_without_their_reference_level_have_at_most_one_1(method):
    rng = np.random.default_rng(0)
    dummies = pd.get_dummies(rng.choice(list("abcd"), 400), prefix="region", drop_first=True, dtype=float)
    frame = dummies.mask(rng.random(dummies.shape) < 0.3).assign(x=rng.normal(size=400))

    imputed = impute_long(frame, method)[dummies.columns]

    assert set(imputed.sum(axis=1)) == {0, 1}
    if method == "auto":
        np.testing.assert_allclose(imputed.mean(), dummies.mean(), atol=0.035)
